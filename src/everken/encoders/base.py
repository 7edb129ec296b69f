"""What every encoder offers, and the part that all of everken's own networks share."""

import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from everken.encoders import fast
from everken.encoders.files import hub
from everken.encoders.runtimes import graph_cache
from everken.encoders.runtimes.onnx_runtime import OnnxRuntime
from everken.encoders.spec import EncoderSpec, require_same
from everken.errors import EverkenError, cause, warn
from everken.forking import ForkSafeLock
from everken.maths.cores import thread_count

if TYPE_CHECKING:
    import onnx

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


class NetworkEncoder:
    """A network whose files lie in a folder. It is loaded at its first use."""

    converts: ClassVar[bool] = True
    """On a CPU it runs as a cached ONNX graph."""

    def __init__(self, spec: EncoderSpec, device: str | None = None) -> None:
        self.spec, self.workers = spec, thread_count()
        self._requested_device = device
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
        requested = self._requested_device
        if self.spec.int8 and requested not in (None, "cpu"):
            raise EverkenError(f"an int8 encoder runs on the device 'cpu' only, not {requested!r}")
        # Asking torch costs seconds, so ask only where the answer could be yes.
        may_have_gpu = sys.platform == "darwin" or shutil.which("nvidia-smi")
        if self.spec.int8 or requested or not may_have_gpu:
            return requested or "cpu"
        from everken.encoders.runtimes.torch_runtime import working_accelerator

        return working_accelerator() or "cpu"

    @cached_property
    def is_fast(self) -> bool:
        """Whether it takes the fast path here, which reads prepared examples as they are."""
        return self.device == "cpu" and fast.runs(self.spec)

    def checked_folder(self) -> Path:
        """Where its files are, provided that they are still the ones that the spec records."""
        folder = self.locate()
        found = replace(self.spec, fingerprint=self.fingerprint_in(folder))
        require_same(self.spec, found, self.spec.name)
        return folder

    def graph_file(self) -> Path:
        graph = graph_cache.graph_path(self.spec)
        # A Hub commit cannot change, so its graph is proof enough. A folder can.
        if not (graph.exists() and self.spec.revision):
            folder = self.checked_folder()
            if not graph.exists():
                graph_cache.convert(self.spec, folder)
        return graph

    def load(self) -> None:
        with self._lock:
            if self._runtime is None:
                self._runtime = self._start()

    def encode(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        self.load()
        assert self._runtime is not None
        embeddings = np.empty((len(prepared), self.spec.dim), np.float32)
        for rows in self.batches(prepared):
            batch = [prepared[row] for row in rows]
            inputs = [batch] if self.is_fast else self.inputs(batch).values()
            embeddings[rows] = self._run(self._runtime, *inputs)
        return embeddings

    def to_onnx(self) -> "onnx.ModelProto":
        graph = self._graph()
        for key, value in self.metadata().items():
            graph.metadata_props.add(key=key, value=value)
        return graph

    def _graph(self) -> "onnx.ModelProto":
        import onnx

        return onnx.load(self.graph_file())

    def _run(self, runtime: Runtime, *inputs: Any) -> np.ndarray:
        try:
            return runtime(*inputs).reshape(len(inputs[0]), self.spec.dim)  # fails at another width
        except (RuntimeError, ValueError) as error:
            raise EverkenError(f"the encoder {self.spec.name} failed ({cause(error)})") from error

    def _start(self) -> Runtime:
        if self.is_fast:
            if not self.spec.revision:
                self.checked_folder()
            return fast.open_network(self.spec, self.checked_folder)
        if self.device != "cpu" or not self.converts:
            return self._start_in_torch()
        try:
            return OnnxRuntime(self.graph_file())
        except graph_cache.NotConverted as error:
            if self.spec.int8:
                raise
            runtime = self._start_in_torch()
            warn(f"{error}; running it in torch")
            return runtime

    def _start_in_torch(self) -> Runtime:
        from everken.encoders.runtimes.torch_runtime import TorchRuntime

        return TorchRuntime(self.network(self.checked_folder()), self.device)
