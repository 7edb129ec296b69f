"""Running an encoder from a portable folder, with ONNX Runtime and without torch.

A model that uses such a folder keeps the original encoder's spec, with the folder for its name.
"""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from everken.encoders.base import NetworkEncoder, Runtime
from everken.encoders.files import hub, portable
from everken.encoders.files.pretrained import TOKENIZER
from everken.encoders.image.encoder import ImageEncoder
from everken.encoders.presets import BUNDLED_PORTABLE, PRESETS
from everken.encoders.runtimes.onnx_runtime import OnnxRuntime
from everken.encoders.spec import EncoderSpec, TextSettings, require_same
from everken.encoders.text.encoder import TextEncoder
from everken.encoders.text.tokens import TextTokenizer, read_tokenizer
from everken.errors import EverkenError, is_installed, option, require_extra


def runs(spec: EncoderSpec) -> bool:
    """Whether a `PortableEncoder` is the one to open. Without torch, no other network could run."""
    if spec.kind == "vectors":
        return False
    if Path(spec.name).is_absolute() and portable.holds_portable_encoder(spec.name):
        return True
    return spec.kind != "plugin" and not is_installed("torch")


def at_origin(spec: EncoderSpec) -> EncoderSpec:
    """A model that comes back from a device, without its folder, finds its preset by the commit."""
    preset = next((one for one in PRESETS.values() if one.revision == spec.revision), None)
    return replace(spec, name=preset.name) if preset else spec


def require_torch(name: str) -> None:
    """Refuse an encoder that is not portable, unless this is the full install."""
    if Path(name).is_absolute() or name.startswith("."):
        hub.existing_folder(name)
    require_extra(f"the encoder {name}", "torch")


class PortableEncoder(NetworkEncoder):
    """Each file is read at its first use, so verbs that encode nothing need no folder."""

    is_fast = False

    @cached_property
    def folder(self) -> portable.PortableFolder:
        name = self.spec.name
        path = BUNDLED_PORTABLE.get(name, Path(name))
        if not (path / portable.MANIFEST).exists():
            require_torch(name)
        folder = portable.read_portable(path)
        require_same(self.spec, folder.spec.fitted(self.spec.fit), name)
        return folder

    @cached_property
    def device(self) -> str:
        if (device := self._requested_device) in (None, "cpu"):
            return "cpu"
        require_extra(f"the device {device!r}", "torch")
        raise EverkenError(
            f"{self.spec.name}: a portable encoder runs on the device 'cpu' only; "
            f"for {device!r}, give the original in {option('encoder')}"
        )

    def checked_folder(self) -> Path:
        return self.folder.path

    def graph_file(self) -> Path:
        return self.folder.checked(portable.GRAPH)


class PortableTextEncoder(PortableEncoder, TextEncoder):
    def locate(self) -> Path:
        return self.folder.checked(TOKENIZER).parent


class PortableImageEncoder(PortableEncoder, ImageEncoder):
    def open_text_side(self, settings: TextSettings) -> tuple[TextTokenizer, Runtime]:
        folder = self.folder
        if portable.NAMES_GRAPH not in folder.hashes:
            raise EverkenError(
                f"{self.spec.name}: cannot read class names, and this model uses them; "
                f"export the encoder again without {option('no_names')}"
            )
        graph, *_ = [folder.checked(name) for name in portable.NAMES_FILES]
        tokenize = read_tokenizer(self.spec.name, folder.path, settings, folder.padding_token)
        return tokenize, OnnxRuntime(graph)
