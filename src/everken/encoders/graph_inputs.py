"""Preparing inputs for an exported graph, exactly as the model itself would."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from everken.encoders.image.encoder import photo_pixels
from everken.encoders.spec import Preprocessing, TextSettings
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
        `pixels` for a photo model, and `input_ids` with `attention_mask` for a text model.
    """
    if not isinstance(metadata, Mapping):
        metadata = metadata.get_modelmeta().custom_metadata_map
    examples = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if not examples:
        raise EverkenError("there is nothing to prepare")
    if "tokenizer" in metadata:
        tokenize = _tokenizer(metadata["tokenizer"], metadata["text"])
        texts = [(one if isinstance(one, Text) else Text(one)).load() for one in examples]
        return padded_batch([tokenize(text, f"text {n}") for n, text in enumerate(texts, 1)])
    record = json.loads(metadata.get("preprocessing", "null"))
    if record is None:
        raise EverkenError("this graph reads neither photos nor text, so give it `embeddings`")
    preprocessing, pixels = Preprocessing.from_record(record), []
    for part in read_inputs(examples, reading=Reading(purpose="predict", reads="photos")):
        content = part.load() if isinstance(part, Media) else None
        pixels.append(photo_pixels(content, part.source or "input", preprocessing))
    return {"pixels": np.stack(pixels)}


@lru_cache(maxsize=2)
def _tokenizer(source: str, settings: str) -> TextTokenizer:
    return TextTokenizer("the encoder", source.encode(), TextSettings(**json.loads(settings)))
