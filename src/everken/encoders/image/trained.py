"""Encoders that everken trained: the bundled ones, and any encoder folder."""

from pathlib import Path
from typing import Any

from everken.encoders.base import Runtime
from everken.encoders.files.hub import existing_folder
from everken.encoders.files.portable import GRAPH
from everken.encoders.files.trained import identify_folder, load_backbone
from everken.encoders.image.encoder import ImageEncoder
from everken.encoders.presets import BUNDLED, BUNDLED_PORTABLE
from everken.errors import require_extra


class TrainedEncoder(ImageEncoder):
    """These are small. Only the bundled ones have a graph, as converting would not pay."""

    is_written = False

    @property
    def batch(self) -> int:
        return max(8, super().batch)

    def locate(self) -> Path:
        return BUNDLED.get(self.spec.name) or existing_folder(self.spec.name)

    def fingerprint_in(self, folder: Path) -> str:
        return identify_folder(self.spec.name, folder).fitted(self.spec.fit).fingerprint

    def network(self, folder: Path, *, exporting: bool = False) -> Any:
        from everken.encoders.image.networks import Normalised

        return Normalised(load_backbone(folder), self.preprocessing).float().eval()

    def graph(self) -> Path:
        self.checked_folder()
        return BUNDLED_PORTABLE[self.spec.name] / GRAPH

    def _graph(self) -> Any:
        if self.spec.name in BUNDLED:
            return super()._graph()
        require_extra(f"the encoder {self.spec.name}", "torch")
        from everken.encoders.runtimes.convert import to_onnx

        return to_onnx(self.network(self.checked_folder()), self.sample_inputs(2))

    def _start(self) -> Runtime:
        if self.spec.name in BUNDLED:
            return super()._start()
        require_extra(f"the encoder {self.spec.name}", "torch")
        return self._start_in_torch()
