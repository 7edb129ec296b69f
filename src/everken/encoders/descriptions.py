"""How a class's label or description becomes one embedding."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from everken.encoders.spec import TextSettings

PHOTO_TEMPLATES = ["{}", "a photo of {}."]

_SEPARATORS = re.compile(r"[-_/\\]+|(?<=[a-z]{2})(?=[A-Z][a-z])")


def as_words(label: str) -> str:
    """`Granny-Smith`, `GrannySmith` and `granny_smith` are two words. Prose stays as it is."""
    is_prose = len(label.split()) > 1
    words = label.replace("_", " ") if is_prose else _SEPARATORS.sub(" ", label)
    return " ".join(words.split()) or label


def embed_descriptions(
    texts: Sequence[str], settings: TextSettings, dim: int, embed: Callable[[str], np.ndarray]
) -> np.ndarray:
    """Unit rows. Each phrase is embedded alone, so no row depends on the other classes."""
    rows = np.zeros((len(texts), dim), np.float32)
    for row, text in zip(rows, texts, strict=True):
        words = as_words(text)
        for template in settings.templates:
            ends_sentence = template.endswith("{}.")
            row += embed(template.replace("{}", words.rstrip(".") if ends_sentence else words))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
