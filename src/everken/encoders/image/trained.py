"""Encoders that everken trained: the bundled ones, and any encoder folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from everken.encoders import portable
from everken.encoders.base import Runtime
from everken.encoders.files import hub
from everken.encoders.files.portable import GRAPH
from everken.encoders.files.trained import SETTINGS, identify_folder, load_backbone
from everken.encoders.image.encoder import PhotoNetworkEncoder, with_preprocessing
from everken.encoders.runtimes.onnx_runtime import OnnxRuntime
from everken.encoders.spec import EncoderSpec
from everken.errors import EverkenError

if TYPE_CHECKING:
    import onnx

BUNDLED = {name: Path(__file__).parent / name for name in portable.BUNDLED}


def holds_trained_encoder(name: str) -> bool:
    return (Path(name) / SETTINGS).exists()


def names_trained_encoder(name: str) -> bool:
    return name in BUNDLED or holds_trained_encoder(name)


def identify_trained(name: str, int8: bool, fit: str) -> EncoderSpec:
    if int8:
        raise EverkenError(f"{name}: int8 is for transformers backbones only")
    return identify_folder(name, BUNDLED.get(name, Path(name)), fit)


class TrainedEncoder(PhotoNetworkEncoder):
    converts = False  # these are small, and converting would take longer than it saves

    def locate(self) -> Path:
        return BUNDLED.get(self.spec.name) or hub.existing_folder(self.spec.name)

    def fingerprint_in(self, folder: Path) -> str:
        return identify_folder(self.spec.name, folder, self.preprocessing.fit).fingerprint

    def network(self, folder: Path, *, exporting: bool = False) -> Any:
        from everken.encoders.image.networks import Normalised

        return Normalised(load_backbone(folder), self.preprocessing).float().eval()

    def _start(self) -> Runtime:
        if self.device != "cpu" or self.spec.name not in portable.BUNDLED:
            return super()._start()
        self.checked_folder()
        return OnnxRuntime(portable.BUNDLED[self.spec.name] / GRAPH)  # it spares importing torch

    def to_onnx(self) -> "onnx.ModelProto":
        from everken.encoders.runtimes.convert import encoder_graph

        graph = encoder_graph(self, self.network(self.checked_folder()))
        return with_preprocessing(graph, self.preprocessing)
