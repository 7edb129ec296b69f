"""Text encoders saved by sentence-transformers, by Hub name or folder."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from everken.encoders.base import NetworkEncoder
from everken.encoders.files import hub
from everken.encoders.files.pretrained import CONFIG, TOKENIZER, read_json, reading, weight_hashes
from everken.encoders.graph.checkpoint import Checkpoint
from everken.encoders.presets import Preset
from everken.encoders.spec import EncoderSpec, fingerprint_of
from everken.encoders.text.descriptions import embed_descriptions
from everken.encoders.text.sentence_settings import read_layout, read_text_settings
from everken.encoders.text.tokens import TextTokenizer, padded_batch, read_tokenizer
from everken.errors import EverkenError

# Tokens in one run, padding included. A core gains nothing from more, and a GPU does.
_CPU_TOKENS, _GPU_TOKENS = 512, 16_384


def identify_text_model(
    name: str, folder: Path, preset: Preset | None, all_layers: bool
) -> EncoderSpec:
    revision = hub.revision_of(name, folder)
    layout = read_layout(name, folder)
    if not (hub.locate(name, revision, with_tokenizer=True) / TOKENIZER).exists():
        raise EverkenError(
            f"{name}: holds no {TOKENIZER}; saving it again with sentence-transformers adds one"
        )
    with reading(name):
        text = read_text_settings(name, folder)
    spec = EncoderSpec(
        name,
        "sentence-transformers",
        fingerprint="",
        dim=layout.dim,
        revision=revision,
        pooling="+".join(layout.poolings),
        text=text,
        residuals=any(layer.residual for layer in layout.dense),
        all_layers=all_layers,
    )
    hashes = [preset.weights] if preset else weight_hashes(name, folder)
    return replace(spec, fingerprint=_fingerprint(spec, folder, hashes))


def _fingerprint(spec: EncoderSpec, folder: Path, hashes: list[str]) -> str:
    """Settings that the spec records are taken from it, as they are when it embeds."""
    text = spec.text
    assert text is not None
    layout = read_layout(spec.name, folder)
    dense = [weight_hashes(spec.name, folder / layer.path) for layer in layout.dense]
    tokenizer = read_json(folder / TOKENIZER)
    model_type = read_json(folder / CONFIG).get("model_type")
    settings = {
        "poolings": layout.poolings,
        "dense": [{"path": layer.path, "activation": layer.activation} for layer in layout.dense],
        "dim": spec.dim,
        "max_tokens": text.max_tokens,
        "lowercase": text.lowercase,
    }
    # These count only where they are used, which leaves every other fingerprint as it was.
    if text.keeps_end:
        settings["keeps_end"] = True
    if spec.all_layers:
        settings["all_layers"] = True
    if spec.residuals:
        settings["residuals"] = [layer.residual for layer in layout.dense]
    return fingerprint_of(hashes, dense, model_type, tokenizer, settings, text.prefix, spec.int8)


class TextEncoder(NetworkEncoder):
    batch = 512
    """Enough texts to find ones of like length among them."""

    _tokenizer: TextTokenizer | None = None

    def fingerprint_in(self, folder: Path) -> str:
        return _fingerprint(self.spec, folder, weight_hashes(self.spec.name, folder))

    def network(self, folder: Path, *, exporting: bool = False) -> Any:
        from everken.encoders.text.networks import SentenceNetwork

        return SentenceNetwork(folder, self.spec, exporting).eval()

    def write(self, folder: Path) -> Any:
        from everken.encoders.graph.texts import text_graph

        spec, layout = self.spec, read_layout(self.spec.name, folder)
        dense = [
            (Checkpoint(folder / one.path), one.activation, one.residual and spec.residuals)
            for one in layout.dense
        ]
        with reading(folder):
            return text_graph(
                self.layers(folder), layout.poolings, dense, spec.dim, spec.all_layers
            )

    def tokenizer(self) -> TextTokenizer:
        assert self.spec.text is not None
        with self._lock:
            if self._tokenizer is None:
                self._tokenizer = read_tokenizer(self.spec.name, self.locate(), self.spec.text)
            return self._tokenizer

    def load(self) -> None:
        self.tokenizer()
        super().load()

    def prepare(self, content: Any, name: str) -> np.ndarray:
        return self.tokenizer()(content, name)

    def batches(self, prepared: Sequence[np.ndarray]) -> Iterator[list[int]]:
        most_tokens = _CPU_TOKENS if self.device.endswith("cpu") else _GPU_TOKENS
        # Padding may change the last bits of a sum, and rounding to 8 bits would magnify that.
        pads = not (self.spec.fast and self.device == "cpu")
        return batches_by_length([len(tokens) for tokens in prepared], most_tokens, pads)

    def inputs(self, prepared: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return padded_batch(prepared)

    def sample_inputs(self, count: int) -> dict[str, np.ndarray]:
        most = self.tokenizer().settings.max_tokens
        lengths = [min(3 + 2 * count + row, most) for row in range(count)]
        return padded_batch([np.arange(3, 3 + length) for length in lengths])

    def metadata(self) -> dict[str, str]:
        tokenize = self.tokenizer()
        settings = asdict(tokenize.settings)
        if not settings["keeps_end"]:
            del settings["keeps_end"]  # a graph of version 1 has no such key
        return {"text": json.dumps(settings), "tokenizer": tokenize.source.decode()}

    def describe(self, texts: Sequence[str]) -> np.ndarray:
        return embed_descriptions(texts, self.tokenizer(), self.encode, self.spec.dim)


def batches_by_length(
    lengths: Sequence[int], most_tokens: int, pads: bool = True
) -> Iterator[list[int]]:
    """Positions in `lengths`, grouped so as to need little padding, or none. No group is empty."""
    rows: list[int] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        is_full = (len(rows) + 1) * lengths[row] > most_tokens
        if rows and (is_full or (not pads and lengths[row] > lengths[rows[0]])):
            yield rows
            rows = []
        rows.append(row)
    if rows:
        yield rows
