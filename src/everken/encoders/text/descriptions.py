"""How a class's label or description becomes one embedding."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from everken.encoders.text.tokens import TextTokenizer

_SEPARATORS = re.compile(r"[-_/\\]+|(?<=[a-z]{2})(?=[A-Z][a-z])")


def as_words(label: str) -> str:
    """`Granny-Smith`, `GrannySmith` and `granny_smith` are two words. Prose stays as it is."""
    is_prose = len(label.split()) > 1
    words = label.replace("_", " ") if is_prose else _SEPARATORS.sub(" ", label)
    return " ".join(words.split()) or label


def embed_descriptions(
    texts: Sequence[str],
    tokenize: TextTokenizer,
    embed: Callable[[Any], np.ndarray],
    dim: int,
    workers: int = 1,
) -> np.ndarray:
    """Unit rows. Each phrase is a batch of its own, so no row depends on the other classes."""
    templates = tokenize.settings.templates
    phrases = [
        template.replace("{}", words.rstrip(".") if template.endswith("{}.") else words)
        for words in map(as_words, texts)
        for template in templates
    ]
    batches = [tokenize(phrase, f"the description {phrase[:40]!r}")[None] for phrase in phrases]
    with ThreadPoolExecutor(workers) as pool:
        embedded = list((pool.map if workers > 1 else map)(embed, batches))
    rows = np.array(embedded, np.float32).reshape(-1, len(templates), dim).sum(axis=1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
