"""Vision backbones and image-text models from transformers, by Hub name or folder."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from everken.encoders.base import Runtime
from everken.encoders.files import hub
from everken.encoders.files.cache import remembered
from everken.encoders.files.pretrained import (
    CONFIG,
    PROCESSORS,
    TOKENIZER,
    plain_preprocessing,
    read_json,
    weight_hashes,
)
from everken.encoders.image.encoder import ImageEncoder
from everken.encoders.presets import Preset
from everken.encoders.spec import SPEC_VERSION, EncoderSpec, TextSettings, fingerprint_of, with_fit
from everken.encoders.text.tokens import TextTokenizer, read_tokenizer
from everken.errors import EverkenError

_PLAIN_POOLING = "pooled output or class token, unit length"


def identify_image_model(name: str, folder: Path, int8: bool, preset: Preset | None) -> EncoderSpec:
    revision = hub.revision_of(name, folder)
    hashes = [preset.weights] if preset else weight_hashes(name, folder)
    if not preset and "text_config" in read_json(folder / CONFIG):
        with suppress(EverkenError):  # offline, it still reads photos
            hub.locate(name, revision, with_tokenizer=True)
    found = preset.backbone if preset and preset.backbone else _inspected(name, folder, hashes)
    spec = replace(found, name=name, revision=revision, int8=int8)
    return replace(spec, fingerprint=_fingerprint(spec, folder, hashes))


def _fingerprint(spec: EncoderSpec, folder: Path, hashes: list[str]) -> str:
    assert spec.preprocessing is not None
    plain = plain_preprocessing(folder)
    model_type = read_json(folder / CONFIG).get("model_type")
    parts = [hashes, model_type, plain and plain.basics(), _PLAIN_POOLING, spec.int8]
    used = spec.preprocessing
    if replace(used, fit="crop", resample="bicubic") != plain or spec.pooling:
        parts += [used.basics(), used.margin, used.bgr, spec.pooling]
    return with_fit(fingerprint_of(*parts), used.fit)


def _inspected(name: str, folder: Path, hashes: list[str]) -> EncoderSpec:
    """Inspecting needs torch, which takes seconds to import, so its findings are kept."""
    settings = [read_json(folder / file) for file in (CONFIG, *PROCESSORS)]
    key = fingerprint_of(SPEC_VERSION, hashes, settings, (folder / TOKENIZER).exists())

    def inspect() -> str:
        from everken.encoders.image.inspection import inspect_backbone

        return inspect_backbone(name, folder, plain_preprocessing(folder)).to_json()

    return EncoderSpec.from_json(remembered("specs", key, inspect), name)


class HubImageEncoder(ImageEncoder):
    def fingerprint_in(self, folder: Path) -> str:
        return _fingerprint(self.spec, folder, weight_hashes(self.spec.name, folder))

    def network(self, folder: Path, *, exporting: bool = False) -> Any:
        from everken.encoders.image.networks import Normalised, Pooled
        from everken.encoders.runtimes.loading import load_pretrained

        pooled = Pooled(*load_pretrained(folder, exporting=exporting), self.spec.pooling)
        return Normalised(pooled, self.preprocessing).eval()

    def tokenizer(self, settings: TextSettings) -> TextTokenizer:
        folder = hub.locate(self.spec.name, self.spec.revision, with_tokenizer=True)
        return read_tokenizer(self.spec.name, folder, settings)

    def open_text_side(self, settings: TextSettings) -> tuple[TextTokenizer, Runtime]:
        """It never runs as a graph: a class is described once, and converting would not pay."""
        tokenize, folder = self.tokenizer(settings), self.checked_folder()
        if self.is_fast:
            from everken.encoders.fast.text_side import FastTextSide

            return tokenize, FastTextSide(self.spec, folder)
        from everken.encoders.image.networks import TextTower
        from everken.encoders.runtimes.torch_runtime import TorchRuntime

        return tokenize, TorchRuntime(TextTower(folder), "cpu")
