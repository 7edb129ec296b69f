"""Preparing inputs for an exported graph, exactly as the model itself would."""

import json
import os
from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from everken.encoders.photos import photo_pixels
from everken.encoders.spec import Preprocessing, TextSettings
from everken.encoders.tokens import TextTokenizer, padded_batch
from everken.errors import BadExample, EverkenError, cause


def prepare(inputs: Any, metadata: Any) -> dict[str, np.ndarray]:
    """What to feed an exported graph: `session.run(None, prepare(inputs, session))`.

    Args:
        inputs: One example or a list of them. A photo is a path, a file's bytes or a Pillow
            image, and a text is a string.
        metadata: The graph's ONNX Runtime session, or its metadata as a mapping of JSON strings.

    Returns:
        `pixels` for a photo model, and `input_ids` with `attention_mask` for a text model.
    """
    if not isinstance(metadata, Mapping):
        metadata = metadata.get_modelmeta().custom_metadata_map
    examples = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if not examples:
        raise EverkenError("there is nothing to prepare")
    if "tokenizer" in metadata:
        tokenize = _tokenizer(metadata["tokenizer"], metadata["text"])
        texts = [getattr(example, "text", example) for example in examples]
        return padded_batch([tokenize(text, f"text {n}") for n, text in enumerate(texts, 1)])
    record = json.loads(metadata.get("preprocessing", "null"))
    if record is None:
        raise EverkenError("this graph reads neither photos nor text, so give it `embeddings`")
    known = {field.name for field in fields(Preprocessing)}
    preprocessing = Preprocessing(**{key: record[key] for key in known & set(record)})
    photos = [_content(example, number) for number, example in enumerate(examples, 1)]
    return {"pixels": np.stack([photo_pixels(*photo, preprocessing) for photo in photos])}


@lru_cache(maxsize=2)
def _tokenizer(source: str, settings: str) -> TextTokenizer:
    return TextTokenizer("the encoder", source, TextSettings(**json.loads(settings)))


def _content(example: Any, number: int) -> tuple[Any, str]:
    if not isinstance(example, str | os.PathLike):
        return example, f"photo {number}"
    try:
        return Path(example).read_bytes(), str(example)
    except OSError as error:
        raise BadExample(f"{example}: {cause(error)}") from error
