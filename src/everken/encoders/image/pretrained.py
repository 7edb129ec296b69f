"""Vision backbones and image-text models from transformers, by Hub name or folder."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from everken.encoders.files import hub
from everken.encoders.files.cache import remembered
from everken.encoders.image.encoder import PhotoNetworkEncoder, with_preprocessing
from everken.encoders.presets import Backbone, Preset
from everken.encoders.spec import (
    NEWEST_DECODING,
    SPEC_VERSION,
    EncoderSpec,
    Preprocessing,
    TextSettings,
    fingerprint_of,
    with_fit,
)
from everken.encoders.text.descriptions import embed_descriptions
from everken.errors import EverkenError
from everken.forking import ForkSafeLock

if TYPE_CHECKING:
    import onnx

_PLAIN_POOLING = "pooled output or class token, unit length"


def identify_image_model(
    name: str, folder: Path, int8: bool, fit: str, preset: Preset | None
) -> EncoderSpec:
    revision = hub.revision_of(name, folder)
    hashes = [preset.weights] if preset else hub.weight_hashes(name, folder)
    if not preset and "text_config" in hub.read_json(folder / hub.CONFIG):
        with suppress(EverkenError):  # offline, it still reads photos
            hub.locate(name, revision, with_tokenizer=True)
    backbone = preset.backbone if preset and preset.backbone else _inspected(name, folder, hashes)
    spec = EncoderSpec(
        name,
        "transformers",
        fingerprint="",
        dim=backbone.dim,
        preprocessing=replace(backbone.preprocessing, fit=fit, decoding=NEWEST_DECODING),
        revision=revision,
        int8=int8,
        pooling=backbone.pooling,
        text=backbone.text,
    )
    return replace(spec, fingerprint=_fingerprint(spec, folder, hashes))


def plain_preprocessing(folder: Path) -> Preprocessing | None:
    """The side, mean and deviation that a processor's file names, its other settings aside.

    Version 1 did just this with every backbone, so it is the base of every fingerprint.
    """
    if not (folder / hub.PROCESSORS[0]).exists():
        return None
    processor = hub.read_json(folder / hub.PROCESSORS[0])
    try:
        size = processor.get("crop_size") or processor.get("size") or 224
        side = int(size if isinstance(size, int) else min(filter(None, size.values())))
    except (ValueError, TypeError, AttributeError):
        return None
    mean, std = processor.get("image_mean", [0.0] * 3), processor.get("image_std", [1.0] * 3)
    return Preprocessing(side, 3, mean, std)


def _fingerprint(spec: EncoderSpec, folder: Path, hashes: list[str]) -> str:
    assert spec.preprocessing is not None
    plain = plain_preprocessing(folder)
    model_type = hub.read_json(folder / hub.CONFIG).get("model_type")
    parts = [hashes, model_type, plain and plain.basics(), _PLAIN_POOLING, spec.int8]
    used = spec.preprocessing
    if replace(used.essentials(), fit="crop") != plain or spec.pooling:
        parts += [used.basics(), used.margin, used.bgr, spec.pooling]
    return with_fit(fingerprint_of(*parts), used.fit)


def _inspected(name: str, folder: Path, hashes: list[str]) -> Backbone:
    """Inspecting needs torch, which takes seconds to import, so its findings are kept."""
    settings = [hub.read_json(folder / file) for file in (hub.CONFIG, *hub.PROCESSORS)]
    key = fingerprint_of(SPEC_VERSION, hashes, settings, (folder / hub.TOKENIZER).exists())

    def inspect() -> dict[str, Any]:
        from everken.encoders.image.inspection import inspect_backbone

        return asdict(inspect_backbone(name, folder, plain_preprocessing(folder)))

    return Backbone.from_record(remembered("backbones", key, inspect))


class HubImageEncoder(PhotoNetworkEncoder):
    """An image-text model's text side is loaded by `describe` alone."""

    def __init__(self, spec: EncoderSpec, device: str | None = None) -> None:
        super().__init__(spec, device)
        self._embed_text: Callable[[str], np.ndarray] | None = None
        self._text_lock = ForkSafeLock()  # apart, so that photos need not wait for it

    def locate(self) -> Path:
        return hub.locate(self.spec.name, self.spec.revision)

    def fingerprint_in(self, folder: Path) -> str:
        return _fingerprint(self.spec, folder, hub.weight_hashes(self.spec.name, folder))

    def network(self, folder: Path, *, exporting: bool = False) -> Any:
        from everken.encoders.image.networks import Normalised, Pooled
        from everken.encoders.runtimes.loading import load_pretrained

        pooled = Pooled(*load_pretrained(folder, exporting=exporting), self.spec.pooling)
        return Normalised(pooled, self.preprocessing).eval()

    def describe(self, texts: Sequence[str]) -> np.ndarray:
        if self.spec.text is None:
            return super().describe(texts)
        with self._text_lock:
            if self._embed_text is None:
                self._embed_text = self._text_side(self.spec.text)
        workers = self.workers if self.is_fast else 1
        return embed_descriptions(texts, self.spec.text, self.spec.dim, self._embed_text, workers)

    def _text_side(self, settings: TextSettings) -> Callable[[str], np.ndarray]:
        hub.locate(self.spec.name, self.spec.revision, with_tokenizer=True)
        if self.is_fast:
            from everken.encoders.fast.text_side import FastTextSide

            return FastTextSide(self.spec, self.checked_folder(), settings)
        from everken.encoders.image.text_side import TextSide

        return TextSide(self.spec.name, self.checked_folder(), settings)

    def to_onnx(self) -> "onnx.ModelProto":
        import onnx

        return with_preprocessing(onnx.load(self.cached_graph()), self.preprocessing)
