"""What every encoder offers, and the part that all of everken's own networks share."""

import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from everken.encoders.files import hub
from everken.encoders.graph.checkpoint import Checkpoint, is_known
from everken.encoders.presets import measured_preset
from everken.encoders.runtimes import graph_cache
from everken.encoders.runtimes.onnx_runtime import OnnxRuntime
from everken.encoders.spec import EncoderSpec, require_same
from everken.errors import EverkenError, cause, is_installed, require_extra, warn
from everken.forking import ForkSafeLock
from everken.maths.cores import thread_count

if TYPE_CHECKING:
    import onnx

    from everken.encoders.graph.layers import Layers

Runtime = Callable[..., np.ndarray]
"""A loaded network, from one batch to its embeddings."""

Tuning = bytes | Callable[[], bytes] | None
"""The changes that a tuned spec names, or a way to fetch them if its graph is not in the cache."""


class Encoder(Protocol):
    """Up to `workers` threads each `prepare` up to `batch` examples and `encode` them."""

    spec: EncoderSpec

    @property
    def batch(self) -> int: ...

    @property
    def workers(self) -> int: ...

    def load(self) -> None:
        """Do now whatever slow work the first `encode` would do."""

    def prepare(self, content: Any, name: str) -> Any:
        """A photo's bytes, a Pillow image or a text, as the network's input, or `BadExample`."""

    def encode(self, prepared: Sequence[Any]) -> np.ndarray:
        """Float32 [N, D]."""

    def describe(self, texts: Sequence[str]) -> np.ndarray:
        """Unit rows [N, D] for labels or descriptions. Needed only if `spec.reads_names`."""

    def to_onnx(self) -> "onnx.ModelProto":
        """A graph to `embeddings`, with what `everken.prepare` needs in its metadata."""


@cache
def _cores(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits no threads."""
    return ThreadPoolExecutor(thread_count(), "everken-run")


class NetworkEncoder:
    """A network whose files lie in a folder. It is loaded at its first use."""

    def __init__(self, spec: EncoderSpec, device: str | None = None, tuning: Tuning = None) -> None:
        self.spec, self.workers = spec, thread_count()
        self._requested_device, self._tuning = device, tuning
        self._runtime: Runtime | None = None
        self._lock = ForkSafeLock(threading.RLock)

    def locate(self) -> Path:
        """The folder that holds its files, downloaded if need be."""
        spec = self.spec
        return hub.locate(spec.name, spec.revision, with_tokenizer=spec.reads == "text")

    def fingerprint_in(self, folder: Path) -> str:
        """The fingerprint that the files there have, with this spec's settings."""
        raise NotImplementedError

    def network(self, folder: Path, *, exporting: bool = False) -> Any:
        """The torch module, from `inputs` to embeddings."""
        raise NotImplementedError

    def write(self, folder: Path) -> "onnx.ModelProto":
        """Its graph, from `inputs` to embeddings. Needed only if it `is_written`."""
        raise NotImplementedError

    def batches(self, prepared: Sequence[np.ndarray]) -> Iterable[Sequence[int]]:
        """The positions of the examples that run together."""
        raise NotImplementedError

    def inputs(self, prepared: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """One batch for the network, by the names that its graph gives its inputs."""
        raise NotImplementedError

    def sample_inputs(self, count: int) -> dict[str, np.ndarray]:
        """The `inputs` of made-up examples."""
        raise NotImplementedError

    def metadata(self) -> dict[str, str]:
        """What `everken.prepare` needs to make the `inputs` of an exported graph."""
        raise NotImplementedError

    @cached_property
    def device(self) -> str:
        """`cpu`, `torch-cpu` or a torch device. Unless told, the fastest one that works."""
        if self.spec.tuning:  # only its graph holds the changes
            return "cpu"
        # Asking torch costs seconds, so ask only where the answer could be yes.
        may_have_gpu = sys.platform == "darwin" or shutil.which("nvidia-smi")
        if self._requested_device or not (may_have_gpu and is_installed("torch")):
            return self._requested_device or "cpu"
        from everken.encoders.runtimes.torch_runtime import working_accelerator

        return working_accelerator() or "cpu"

    @cached_property
    def is_written(self) -> bool:
        """Whether everken writes its graph from its weights, and so needs no torch."""
        return bool(measured_preset(self.spec)) or is_known(self.locate())

    def checked_folder(self) -> Path:
        """Where its files are, provided that they are still the ones that the spec records."""
        folder, spec = self.locate(), self.spec.untuned()
        require_same(spec, replace(spec, fingerprint=self.fingerprint_in(folder)), spec.name)
        return folder

    def layers(self, folder: Path, part: str = "vision_config") -> "Layers":
        """Its checkpoint, ready to be written with its tuning and in its arithmetic."""
        from everken.encoders.graph.layers import Layers

        weights, spec = Checkpoint(folder), self.spec
        if spec.tuning:
            tuning = self._tuning() if callable(self._tuning) else self._tuning
            if tuning is None or spec.tuned(tuning) != spec:
                raise EverkenError(f"{spec}: the changes that tune this encoder are missing")
            weights.tune(tuning)
        return Layers(weights, part, measured_preset(spec) if spec.fast else None)

    def graph(self) -> Path | bytes:
        # A Hub commit cannot change, so its graph is proof enough. A folder can.
        folder = cache(self.checked_folder)
        if not self.spec.revision:
            folder()
        if self.is_written:
            return graph_cache.written(self.spec, "encoder", lambda: self.write(folder()))
        if self.spec.tuning:
            raise EverkenError(f"{self.spec}: this encoder cannot take a tuning")
        if not (graph := graph_cache.converted_path(self.spec)).exists():
            require_extra(f"the encoder {self.spec.name}", "torch")
            graph_cache.convert(self.spec, folder())
        return graph

    def load(self) -> None:
        with self._lock:
            if self._runtime is None:
                self._runtime = self._start()

    def encode(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        self.load()
        embeddings = np.empty((len(prepared), self.spec.dim), np.float32)

        def fill(rows: Sequence[int]) -> None:
            assert self._runtime is not None
            inputs = self.inputs([prepared[row] for row in rows])
            embeddings[rows] = self._run(self._runtime, *inputs.values())

        # A run keeps to one core, so a lone call's runs would otherwise leave the rest idle.
        batches = list(self.batches(prepared))
        is_shared = self.device == "cpu" and min(len(batches), self.workers) > 1
        list(_cores(os.getpid()).map(fill, batches) if is_shared else map(fill, batches))
        return embeddings

    def to_onnx(self) -> "onnx.ModelProto":
        graph = self._graph()
        for key, value in self.metadata().items():
            graph.metadata_props.add(key=key, value=value)
        return graph

    def _graph(self) -> "onnx.ModelProto":
        import onnx

        graph = self.graph()
        return onnx.load(graph) if isinstance(graph, Path) else onnx.load_from_string(graph)

    def _run(self, runtime: Runtime, *inputs: Any) -> np.ndarray:
        try:
            return runtime(*inputs).reshape(len(inputs[0]), self.spec.dim)  # fails at another width
        except (RuntimeError, ValueError) as error:
            raise EverkenError(f"the encoder {self.spec.name} failed ({cause(error)})") from error

    def _start(self) -> Runtime:
        if self.device != "cpu":
            require_extra(f"the device {self.device!r}", "torch")
            return self._start_in_torch()
        try:
            return self._start_graph()
        except graph_cache.NotConverted as error:
            runtime = self._start_in_torch()
            warn(f"{error}; running it in torch")
            return runtime

    def _start_graph(self) -> Runtime:
        return graph_cache.start(self.graph) if self.is_written else OnnxRuntime(self.graph())

    def _start_in_torch(self) -> Runtime:
        from everken.encoders.runtimes.torch_runtime import TorchRuntime

        return TorchRuntime(self.network(self.checked_folder()), self.device)
