"""Vision backbones and image-text models from transformers, by Hub name or folder."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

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
from everken.encoders.graph.checkpoint import VOCABULARY, Checkpoint
from everken.encoders.image.encoder import ImageEncoder
from everken.encoders.image.settings import read_backbone
from everken.encoders.presets import Preset
from everken.encoders.runtimes import graph_cache
from everken.encoders.spec import SPEC_VERSION, EncoderSpec, TextSettings, fingerprint_of, with_fit
from everken.encoders.text.tokens import TextTokenizer, read_tokenizer
from everken.errors import EverkenError, require_extra

_PLAIN_POOLING = "pooled output or class token, unit length"


def identify_image_model(name: str, folder: Path, preset: Preset | None) -> EncoderSpec:
    revision = hub.revision_of(name, folder)
    hashes = [preset.weights] if preset else weight_hashes(name, folder)
    if not preset and "text_config" in read_json(folder / CONFIG):
        with suppress(EverkenError):  # offline, it still reads photos
            hub.locate(name, revision, with_tokenizer=True)
    found = (
        (preset and preset.backbone) or read_backbone(folder) or _inspected(name, folder, hashes)
    )
    spec = replace(found, name=name, revision=revision)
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
        require_extra(f"the encoder {name}", "torch")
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

    def write(self, folder: Path) -> Any:
        from everken.encoders.graph.photos import photo_graph

        return photo_graph(self.layers(folder), self.preprocessing, self.spec.dim)

    def open_text_side(self, settings: TextSettings) -> tuple[TextTokenizer, Runtime]:
        tokenize, folder = self.tokenizer(settings), self.checked_folder()
        if not self.is_written:  # a class is described once, so converting would not pay
            require_extra(f"the encoder {self.spec.name}", "torch")
            from everken.encoders.image.networks import TextTower
            from everken.encoders.runtimes.torch_runtime import TorchRuntime

            return tokenize, TorchRuntime(TextTower(folder), "cpu")
        write = partial(self._write_names, folder, settings)
        runtime = graph_cache.start(
            partial(graph_cache.written, self.spec.untuned(), "names", write)
        )
        weights = Checkpoint(folder)
        return tokenize, lambda ids: runtime(weights.rows(VOCABULARY, ids[0].tolist())[None])

    def names_to_onnx(self, settings: TextSettings) -> Any:
        """Its text side, from one description's `input_ids`."""
        folder = self.checked_folder()
        if self.is_written:
            from everken.encoders.graph.photos import add_vocabulary

            graph = self._write_names(folder, settings)
            add_vocabulary(graph, Checkpoint(folder)[VOCABULARY])
            return graph
        require_extra(f"the encoder {self.spec.name}", "torch")
        from everken.encoders.image.networks import TextTower
        from everken.encoders.runtimes.convert import to_onnx

        tokens = np.arange(3, 3 + (settings.max_tokens if settings.padded else 4))[None]
        axes = {} if settings.padded else {1: "tokens"}
        return to_onnx(TextTower(folder), {"input_ids": tokens}, free_axes=axes)

    def _write_names(self, folder: Path, settings: TextSettings) -> Any:
        from everken.encoders.graph.photos import names_graph

        layers = HubImageEncoder(self.spec.untuned()).layers(folder, "text_config")
        return names_graph(layers, settings.max_tokens, self.spec.dim)
