"""Checking that anyone's encoder keeps the promises that a model relies on."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from everken.encoders.base import Encoder
from everken.encoders.graph_metadata import preprocessing_in, tokenizer_in
from everken.encoders.image.encoder import photo_pixels
from everken.encoders.plugins import identify_plugin
from everken.encoders.resolve import identify, open_encoder
from everken.encoders.spec import EncoderSpec
from everken.encoders.text.tokens import padded_batch
from everken.errors import BadExample, EverkenError, option

_TEXTS = ["card", "My new card has still not arrived, and it is two weeks.", "Wie geht’s? 你好"]
_MEMBERS = ("spec", "batch", "workers", "load", "prepare", "encode")
_RELATIVE_TOLERANCE = 1e-3


class _Broken(Exception):
    """One promise that the encoder does not keep."""


def check_encoder(
    encoder: Any, *, device: str | None = None, export: bool = True, examples: Sequence[Any] = ()
) -> None:
    """Run an encoder on a few examples, and raise `EverkenError` at its first fault.

    Args:
        encoder: A name that `Classifier` accepts, or the class that an entry point offers.
        device: Where to run it.
        export: Also compare its ONNX graph with `encode`, if it reads photos or text.
        examples: A few different ones, as `prepare` takes them. Photos and texts can be made up.
    """
    name = getattr(encoder, "__name__", None) or str(encoder)
    is_class = isinstance(encoder, type)
    spec, again = (identify_plugin(name, encoder) if is_class else identify(name) for _ in range(2))
    opened = encoder(spec, device) if is_class else open_encoder(spec, device)
    try:
        _check_spec(spec, again)
        _check_members(opened, spec)
        _require(examples or not spec.modality, f"give some {spec.reads} in {option('examples')}")
        examples = list(examples) or (_TEXTS if spec.reads == "text" else _photos())
        embeddings = _check_embeddings(opened, examples)
        _check_refusals(opened)
        if spec.reads_names:
            _check_descriptions(opened)
        if export and not spec.modality:
            _check_graph(opened, examples, embeddings)
    except _Broken as fault:
        raise EverkenError(f"the encoder {name}: {fault}") from None


def _require(holds: Any, promise: str) -> None:
    if not holds:
        raise _Broken(promise)


def _close(found: np.ndarray, expected: np.ndarray) -> bool:
    allowed = _RELATIVE_TOLERANCE * np.abs(expected).max()
    return found.shape == expected.shape and bool(np.abs(found - expected).max() <= allowed)


def _photos() -> list[bytes]:
    from PIL import Image

    rng, photos = np.random.default_rng(0), []
    for size, mode in (((64, 64), "RGB"), ((90, 40), "RGBA"), ((33, 70), "L")):
        blotches = Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8))
        blotches.resize(size).convert(mode).save(file := io.BytesIO(), "PNG")
        photos.append(file.getvalue())
    return photos


def _check_spec(spec: EncoderSpec, again: EncoderSpec) -> None:
    _require(spec == again, "its spec must be the same each time")
    _require(spec.reads != "vectors", "its spec needs `preprocessing` for photos, or else `text`")
    _require(spec.dim > 0 and spec.fingerprint, "its spec needs a `dim` and a `fingerprint`")
    try:
        restored = EncoderSpec.from_json(spec.to_json(), spec.name)
    except TypeError:
        restored = None
    _require(restored == spec, "its spec must hold plain lists, numbers and strings, as JSON does")


def _check_members(encoder: Encoder, spec: EncoderSpec) -> None:
    for member in (*_MEMBERS, *(["describe"] if spec.reads_names else [])):
        _require(hasattr(encoder, member), f"it lacks `{member}`")
    _require(encoder.spec == spec, "it must keep the spec that it was given")
    _require(min(encoder.batch, encoder.workers) >= 1, "`batch` and `workers` must be at least 1")


def _check_embeddings(encoder: Encoder, examples: list[Any]) -> np.ndarray:
    def embed(batch: list[Any]) -> np.ndarray:
        return encoder.encode([encoder.prepare(example, "an example") for example in batch])

    encoder.load()
    alone = [embed([example]) for example in examples]
    shape = (1, encoder.spec.dim)
    for row in alone:
        is_right = isinstance(row, np.ndarray) and (row.shape, row.dtype) == (shape, np.float32)
        _require(is_right, f"`encode` must give a float32 array [N, {encoder.spec.dim}]")
    expected = np.concatenate(alone)
    _require(np.isfinite(expected).all(), "its embeddings must be finite")
    _require(len(np.unique(expected, axis=0)) == len(examples), "examples must embed differently")
    _require(_close(embed(examples[:1]), expected[:1]), "an example must embed the same each time")
    together = embed(examples[: encoder.batch])
    _require(
        _close(together, expected[: encoder.batch]), "an embedding must not depend on its batch"
    )
    with ThreadPoolExecutor(encoder.workers) as pool:
        threaded = np.concatenate(list(pool.map(embed, [[example] for example in examples] * 2)))
    _require(
        _close(threaded, np.tile(expected, (2, 1))), "it must be safe to use from several threads"
    )
    return expected


def _check_refusals(encoder: Encoder) -> None:
    try:
        encoder.prepare(b"neither a photo nor a string", "bad.bin")
        refusal = None
    except Exception as error:  # any other kind is the fault looked for
        refusal = error
    is_right = isinstance(refusal, BadExample) and "bad.bin" in str(refusal)
    _require(is_right, "`prepare` must refuse bad input with a BadExample that names it")


def _check_descriptions(encoder: Encoder) -> None:
    rows = encoder.describe(["Granny-Smith", "a carton of milk"])
    is_unit = rows.shape == (2, encoder.spec.dim) and _close(
        np.linalg.norm(rows, axis=1), np.ones(2)
    )
    _require(is_unit, f"`describe` must give unit rows [N, {encoder.spec.dim}]")
    alone = encoder.describe(["a carton of milk"])
    _require(_close(alone, rows[1:]), "a description's embedding must not depend on the others")


def _check_graph(encoder: Encoder, examples: list[Any], expected: np.ndarray) -> None:
    import onnxruntime

    _require(hasattr(encoder, "to_onnx"), "it lacks `to_onnx`")
    graph = encoder.to_onnx().SerializeToString()
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    outputs = [output.name for output in session.get_outputs()]
    _require(outputs == ["embeddings"], "its graph's one output must be called `embeddings`")
    try:
        feed = _feed(examples, session.get_modelmeta().custom_metadata_map)
    except EverkenError:
        raise _Broken("its graph's metadata must say how to prepare its inputs") from None
    inputs = {entry.name for entry in session.get_inputs()}
    _require(inputs == set(feed), f"its graph's inputs must be {', '.join(feed)}")
    _require(_close(session.run(None, feed)[0], expected), "its graph must agree with `encode`")


def _feed(examples: list[Any], metadata: dict[str, str]) -> dict[str, np.ndarray]:
    if tokenize := tokenizer_in(metadata):
        return padded_batch([tokenize(text, "an example") for text in examples])
    preprocessing = preprocessing_in(metadata)
    pixels = [photo_pixels(photo, "an example", preprocessing) for photo in examples]
    return {"pixels": np.stack(pixels)}
