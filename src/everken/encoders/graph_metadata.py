"""What an ONNX graph's metadata says of its inputs."""

import json
from collections.abc import Mapping
from functools import lru_cache

from everken.encoders.spec import Preprocessing, TextSettings
from everken.encoders.text.tokens import TextTokenizer
from everken.errors import EverkenError


def tokenizer_in(metadata: Mapping[str, str]) -> TextTokenizer | None:
    return _tokenizer(metadata["tokenizer"], metadata["text"]) if "tokenizer" in metadata else None


def preprocessing_in(metadata: Mapping[str, str]) -> Preprocessing:
    """For a graph that has no tokenizer."""
    record = json.loads(metadata.get("preprocessing", "null"))
    if record is None:
        raise EverkenError("this graph reads neither photos nor text, so give it `embeddings`")
    return Preprocessing.from_record(record)


@lru_cache(maxsize=2)
def _tokenizer(source: str, settings: str) -> TextTokenizer:
    return TextTokenizer("the encoder", source.encode(), TextSettings(**json.loads(settings)))
