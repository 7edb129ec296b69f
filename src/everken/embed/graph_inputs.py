"""Preparing inputs for an exported graph, exactly as the model itself would."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from everken.embed.cutting import PHOTOS, TEXTS
from everken.embed.sentences import is_quoted
from everken.encoders.graph_metadata import preprocessing_in, tokenizer_in
from everken.encoders.image.encoder import photo_pixels
from everken.encoders.spec import Preprocessing
from everken.encoders.text.tokens import TextTokenizer, padded_batch
from everken.errors import EverkenError
from everken.sources.inputs import Reading, read_inputs
from everken.sources.items import Media, Text


def prepare(inputs: Any, metadata: Any) -> dict[str, np.ndarray]:
    """What to feed an exported graph: `session.run(None, prepare(inputs, session))`.

    Args:
        inputs: One example or a list of them. Photos take any form that `Classifier.predict`
            accepts, and a text is a string or a `Text`.
        metadata: The graph's ONNX Runtime session, or its metadata as a mapping of JSON strings.

    Returns:
        `pixels` for a photo model, and `input_ids` with `attention_mask` for a text model. Each
        example has one row, which holds all the windows of a long one.
    """
    if not isinstance(metadata, Mapping):
        metadata = metadata.get_modelmeta().custom_metadata_map
    examples = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if not examples:
        raise EverkenError("there is nothing to prepare")
    cuts, checks = (json.loads(metadata.get(key, "false")) for key in ("windows", "checks_script"))
    if tokenize := tokenizer_in(metadata):
        texts = [(one if isinstance(one, Text) else Text(one)).load() for one in examples]
        rows = [_tokens(one, f"text {n}", tokenize, cuts, checks) for n, one in enumerate(texts, 1)]
        ids, masks = (padded_batch(column)["input_ids"] for column in zip(*rows, strict=True))
        return {"input_ids": ids, "attention_mask": masks}
    preprocessing, photos = preprocessing_in(metadata), []
    for part in read_inputs(examples, reading=Reading(purpose="predict", reads="photos")):
        content = part.load() if isinstance(part, Media) else None
        photos.append(_squares(content, part.source or "input", preprocessing, cuts))
    pixels = np.zeros((len(photos), *max(photo.shape for photo in photos)), np.uint8)
    for row, photo in zip(pixels, photos, strict=True):
        row[: len(photo)] = photo
    return {"pixels": pixels}


def _tokens(
    text: str, name: str, tokenize: TextTokenizer, cuts: bool, checks_script: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Its windows end to end, and for each token its window's number, negative if it is quoted.

    A text that cannot be read is a single window, numbered −1.
    """
    illegible = checks_script and not (text.isascii() or tokenize.can_read(text))
    parts, negative = [text], [illegible]
    if cuts and not illegible and TEXTS.is_long(text):
        places, parts = map(list, zip(*TEXTS.windows(text, name), strict=True))
        negative = [is_quoted(text, place[0]) for place in places]
    windows = [tokenize(part, name) for part in parts]
    numbers = [-n if minus else n for n, minus in enumerate(negative, 1)]
    return np.concatenate(windows), np.repeat(numbers, list(map(len, windows)))


def _squares(photo: Any, name: str, preprocessing: Preprocessing, cuts: bool) -> np.ndarray:
    """Its windows, one below another."""
    is_long = cuts and PHOTOS.is_long(photo)
    parts = [part for _, part in PHOTOS.windows(photo, name)] if is_long else [photo]
    squares = np.stack([photo_pixels(part, name, preprocessing) for part in parts])
    squares[1:, 0, 0, 0] += ~squares[1:].any(axis=(1, 2, 3))  # or it would pass for padding
    return np.concatenate(squares)
