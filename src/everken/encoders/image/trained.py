"""Encoders that everken trained: the bundled ones, and any encoder folder."""

from pathlib import Path
from typing import Any

from everken.encoders.base import Runtime
from everken.encoders.files.hub import existing_folder
from everken.encoders.files.portable import GRAPH
from everken.encoders.files.trained import identify_folder, load_backbone
from everken.encoders.image.encoder import ImageEncoder
from everken.encoders.presets import BUNDLED, BUNDLED_PORTABLE
from everken.encoders.runtimes.onnx_runtime import OnnxRuntime


class TrainedEncoder(ImageEncoder):
    converts = False  # these are small, and converting would take longer than it saves

    def locate(self) -> Path:
        return BUNDLED.get(self.spec.name) or existing_folder(self.spec.name)

    def fingerprint_in(self, folder: Path) -> str:
        return identify_folder(self.spec.name, folder).fitted(self.spec.fit).fingerprint

    def network(self, folder: Path, *, exporting: bool = False) -> Any:
        from everken.encoders.image.networks import Normalised

        return Normalised(load_backbone(folder), self.preprocessing).float().eval()

    def _start(self) -> Runtime:
        if self.device != "cpu" or self.spec.name not in BUNDLED:
            return super()._start()
        self.checked_folder()
        return OnnxRuntime(BUNDLED_PORTABLE[self.spec.name] / GRAPH)  # it spares importing torch

    def _graph(self) -> Any:
        from everken.encoders.runtimes.convert import to_onnx

        return to_onnx(self.network(self.checked_folder()), self.sample_inputs(2))
