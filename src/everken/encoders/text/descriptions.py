"""How a class's label or description becomes one embedding."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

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
    texts: Sequence[str],
    settings: TextSettings,
    dim: int,
    embed: Callable[[str], np.ndarray],
    workers: int = 1,
) -> np.ndarray:
    """Unit rows. Each phrase is embedded alone, so no row depends on the other classes."""
    phrases = [
        template.replace("{}", words.rstrip(".") if template.endswith("{}.") else words)
        for words in map(as_words, texts)
        for template in settings.templates
    ]
    with ThreadPoolExecutor(workers) as pool:
        embedded = list((pool.map if workers > 1 else map)(embed, phrases))
    rows = np.array(embedded, np.float32).reshape(-1, len(settings.templates), dim).sum(axis=1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
