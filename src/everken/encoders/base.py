"""What every encoder offers, and the part that all of everken's own networks share."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from everken.encoders import fast
from everken.encoders.runtimes import devices, graph_cache
from everken.encoders.runtimes.onnx_runtime import OnnxRuntime
from everken.encoders.spec import EncoderSpec, require_same
from everken.errors import EverkenError, cause, warn
from everken.forking import ForkSafeLock
from everken.maths.cores import thread_count

if TYPE_CHECKING:
    import onnx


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
        """A graph to `embeddings`, with what `exported.prepare` needs in its metadata."""


class Runtime(Protocol):
    def __call__(self, *inputs: np.ndarray) -> np.ndarray: ...


class NetworkEncoder:
    """A torch network whose files lie in a folder. It is loaded at its first use."""

    converts: ClassVar[bool] = True
    """On a CPU it runs as a cached ONNX graph."""

    def __init__(self, spec: EncoderSpec, device: str | None = None) -> None:
        self.spec = spec
        self._requested_device = device
        self._runtime: Runtime | None = None
        self._fast_network: fast.Network | None = None
        self._lock = ForkSafeLock(threading.RLock)

    def locate(self) -> Path:
        """The folder that holds its files, downloaded if need be."""
        raise NotImplementedError

    def fingerprint_in(self, folder: Path) -> str:
        """The fingerprint that the files there have, with this spec's settings."""
        raise NotImplementedError

    def network(self, folder: Path, *, exporting: bool = False) -> Any:
        """The torch module, from prepared inputs to embeddings."""
        raise NotImplementedError

    def sample_inputs(self, count: int) -> dict[str, np.ndarray]:
        """A batch of inputs for the network, by the names that its graph gives them."""
        raise NotImplementedError

    def describe(self, texts: Sequence[str]) -> np.ndarray:
        raise EverkenError(f"the encoder {self.spec.name} cannot read names or descriptions")

    @property
    def workers(self) -> int:
        return thread_count()

    @cached_property
    def device(self) -> str:
        return devices.choose(self._requested_device, self.spec.int8)

    @cached_property
    def is_fast(self) -> bool:
        """Whether it takes the fast path here, and so needs no `Runtime`."""
        return self.device == "cpu" and fast.runs(self.spec)

    def checked_folder(self) -> Path:
        """Where its files are, provided that they are still the ones that the spec records."""
        folder = self.locate()
        found = replace(self.spec, fingerprint=self.fingerprint_in(folder))
        require_same(self.spec, found, self.spec.name)
        return folder

    def cached_graph(self) -> Path:
        graph = graph_cache.graph_path(self.spec)
        # A Hub commit cannot change, so its graph is proof enough. A folder can.
        if not (graph.exists() and self.spec.revision):
            folder = self.checked_folder()
            if not graph.exists():
                graph_cache.convert(self.spec, folder)
        return graph

    def load(self) -> None:
        with self._lock:
            if self.is_fast and self._fast_network is None:
                if not self.spec.revision:
                    self.checked_folder()
                self._fast_network = fast.open_network(self.spec, self.checked_folder)
            elif not self.is_fast and self._runtime is None:
                self._runtime = self._start()

    def run_fast(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        self.load()
        assert self._fast_network is not None
        return self._fast_network(prepared)

    def run(self, *inputs: np.ndarray) -> np.ndarray:
        self.load()
        assert self._runtime is not None
        try:
            return self._runtime(*inputs)
        except (RuntimeError, ValueError) as error:
            raise EverkenError(f"the encoder {self.spec.name} failed ({cause(error)})") from error

    def _start(self) -> Runtime:
        if self.device != "cpu" or not self.converts:
            return self._start_in_torch()
        try:
            return OnnxRuntime(self.cached_graph())
        except graph_cache.NotConverted as error:
            if self.spec.int8:
                raise
            runtime = self._start_in_torch()
            warn(f"{error}; running it in torch")
            return runtime

    def _start_in_torch(self) -> Runtime:
        from everken.encoders.runtimes.torch_runtime import TorchRuntime

        return TorchRuntime(self.network(self.checked_folder()), self.device)
