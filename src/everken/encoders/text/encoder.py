"""Text encoders saved by sentence-transformers, by Hub name or folder."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from everken.encoders.base import NetworkEncoder
from everken.encoders.files import hub
from everken.encoders.presets import Preset
from everken.encoders.spec import EncoderSpec, TextSettings, fingerprint_of
from everken.encoders.text.descriptions import embed_descriptions
from everken.encoders.text.sentence_settings import read_layout, read_text_settings
from everken.encoders.text.tokens import TextTokenizer, padded_batch, read_tokenizer
from everken.errors import EverkenError

if TYPE_CHECKING:
    import onnx

# Tokens in one run, padding included. A core gains nothing from more, and a GPU does.
_CPU_TOKENS, _GPU_TOKENS = 512, 16_384


def identify_text_model(name: str, folder: Path, int8: bool, preset: Preset | None) -> EncoderSpec:
    revision = hub.revision_of(name, folder)
    layout = read_layout(name, folder)
    if not (hub.locate(name, revision, with_tokenizer=True) / hub.TOKENIZER).exists():
        raise EverkenError(
            f"{name}: holds no {hub.TOKENIZER}; saving it again with sentence-transformers adds one"
        )
    spec = EncoderSpec(
        name,
        "sentence-transformers",
        fingerprint="",
        dim=layout.dim,
        revision=revision,
        int8=int8,
        pooling="+".join(layout.poolings),
        text=read_text_settings(name, folder),
        residuals=any(layer.residual for layer in layout.dense),
    )
    hashes = [preset.weights] if preset else hub.weight_hashes(name, folder)
    return replace(spec, fingerprint=_fingerprint(spec, folder, hashes))


def _fingerprint(spec: EncoderSpec, folder: Path, hashes: list[str]) -> str:
    """Settings that the spec records are taken from it, as they are when it embeds."""
    text = spec.text
    assert text is not None
    layout = read_layout(spec.name, folder)
    dense = [hub.weight_hashes(spec.name, folder / layer.path) for layer in layout.dense]
    tokenizer = hub.read_json(folder / hub.TOKENIZER)
    model_type = hub.read_json(folder / hub.CONFIG).get("model_type")
    settings = {
        "poolings": layout.poolings,
        "dense": [{"path": layer.path, "activation": layer.activation} for layer in layout.dense],
        "dim": spec.dim,
        "max_tokens": text.max_tokens,
        "lowercase": text.lowercase,
    }
    # These two count only where they are used, which leaves every other fingerprint as it was.
    if text.keeps_end:
        settings["keeps_end"] = True
    if spec.residuals:
        settings["residuals"] = [layer.residual for layer in layout.dense]
    return fingerprint_of(hashes, dense, model_type, tokenizer, settings, text.prefix, spec.int8)


class HubTextEncoder(NetworkEncoder):
    batch = 256
    """Enough texts to find ones of like length among them."""

    _tokenizer: TextTokenizer | None = None

    @property
    def settings(self) -> TextSettings:
        assert self.spec.text is not None
        return self.spec.text

    def locate(self) -> Path:
        return hub.locate(self.spec.name, self.spec.revision, with_tokenizer=True)

    def fingerprint_in(self, folder: Path) -> str:
        return _fingerprint(self.spec, folder, hub.weight_hashes(self.spec.name, folder))

    def network(self, folder: Path, *, exporting: bool = False) -> Any:
        from everken.encoders.text.networks import SentenceNetwork

        return SentenceNetwork(folder, self.spec, exporting).eval()

    def sample_inputs(self, count: int) -> dict[str, np.ndarray]:
        lengths = [min(3 + 2 * count + row, self.settings.max_tokens) for row in range(count)]
        return padded_batch([np.arange(3, 3 + length) for length in lengths])

    def tokenizer(self) -> TextTokenizer:
        with self._lock:
            if self._tokenizer is None:
                source = read_tokenizer(self.locate())
                self._tokenizer = TextTokenizer(self.spec.name, source, self.settings)
            return self._tokenizer

    def load(self) -> None:
        self.tokenizer()
        super().load()

    def prepare(self, content: Any, name: str) -> np.ndarray:
        return self.tokenizer()(content, name)

    def encode(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        embeddings = np.empty((len(prepared), self.spec.dim), np.float32)
        for rows in batches_by_length([len(tokens) for tokens in prepared], self._tokens_per_run()):
            texts = [prepared[row] for row in rows]
            if self.is_fast:
                embeddings[rows] = self.run_fast(texts)
            else:
                embeddings[rows] = self.run(*padded_batch(texts).values())
        return embeddings

    def _tokens_per_run(self) -> int:
        if self.spec.int8 and not self.is_fast:
            return 0  # its ranges would depend on the other texts
        return _CPU_TOKENS if self.device.endswith("cpu") else _GPU_TOKENS

    def describe(self, texts: Sequence[str]) -> np.ndarray:
        def embed(phrase: str) -> np.ndarray:
            return self.encode([self.prepare(phrase, f"the description {phrase[:40]!r}")])[0]

        return embed_descriptions(texts, self.settings, self.spec.dim, embed)

    def to_onnx(self) -> "onnx.ModelProto":
        import onnx

        return with_tokenizer(onnx.load(self.cached_graph()), self.tokenizer())


def with_tokenizer(graph: "onnx.ModelProto", tokenizer: TextTokenizer) -> "onnx.ModelProto":
    settings = asdict(tokenizer.settings)
    if not settings["keeps_end"]:
        del settings["keeps_end"]  # so that it is still a graph of version 1
    graph.metadata_props.add(key="text", value=json.dumps(settings))
    graph.metadata_props.add(key="tokenizer", value=tokenizer.source.decode())
    return graph


def batches_by_length(lengths: Sequence[int], most_tokens: int) -> Iterator[list[int]]:
    """Positions in `lengths`, grouped so that little padding is needed. No group is empty."""
    rows: list[int] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        if rows and (len(rows) + 1) * lengths[row] > most_tokens:
            yield rows
            rows = []
        rows.append(row)
    if rows:
        yield rows
