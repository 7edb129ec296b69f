"""Running an encoder from a portable folder, with ONNX Runtime and without torch.

A model that uses such a folder keeps the original encoder's spec, with the folder for its name.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from everken.encoders.base import NetworkEncoder, Runtime
from everken.encoders.files import portable
from everken.encoders.files.pretrained import TOKENIZER
from everken.encoders.image.encoder import ImageEncoder
from everken.encoders.presets import PRESETS
from everken.encoders.runtimes.onnx_runtime import OnnxRuntime
from everken.encoders.spec import EncoderSpec, TextSettings
from everken.encoders.text.encoder import TextEncoder
from everken.encoders.text.tokens import TextTokenizer, read_tokenizer
from everken.errors import EverkenError, option


def runs(spec: EncoderSpec) -> bool:
    """Whether a `PortableEncoder` is the one to open."""
    return Path(spec.name).is_absolute() and portable.holds_portable_encoder(spec.name)


def at_origin(spec: EncoderSpec) -> EncoderSpec:
    """A model that comes back from a device, without its folder, finds its preset by the commit."""
    preset = next((one for one in PRESETS.values() if one.revision == spec.revision), None)
    return replace(spec, name=preset.name) if preset else spec


class PortableEncoder(NetworkEncoder):
    """Each file is read at its first use, so verbs that encode nothing need no folder."""

    is_written = False

    @cached_property
    def folder(self) -> portable.PortableFolder:
        folder = portable.read_portable(Path(self.spec.name))
        folder.graph_for(self.spec, self.spec.name)
        return folder

    @cached_property
    def device(self) -> str:
        if (device := self._requested_device) in (None, "cpu"):
            return "cpu"
        raise EverkenError(
            f"{self.spec.name}: a portable encoder runs on the device 'cpu' only; "
            f"for {device!r}, give the original in {option('encoder')}"
        )

    def checked_folder(self) -> Path:
        return self.folder.path

    def graph(self) -> Path:
        return self.folder.checked(self.folder.graph_for(self.spec, self.spec.name))

    def _start_graph(self) -> Runtime:
        return OnnxRuntime(self.graph(), may_saturate=self.spec.int8)


class PortableTextEncoder(PortableEncoder, TextEncoder):
    def locate(self) -> Path:
        return self.folder.checked(TOKENIZER).parent

    def batches(self, prepared: Sequence[np.ndarray]) -> Iterator[list[int]]:
        if self.spec.int8:  # an earlier release's 8-bit graph rounds a batch as one
            return ([row] for row in range(len(prepared)))
        return super().batches(prepared)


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
