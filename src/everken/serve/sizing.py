"""Refusing an oversized JSON body before it is parsed, which can take sixty times its size."""

import re

from starlette.exceptions import HTTPException

from everken.serve import limits
from everken.sources.vectors import MAX_WIDTH

# Possessive, so that a long string costs no memory. An unclosed one runs to the end.
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|\Z', re.DOTALL)
_FIELD_LIST = re.compile(rb"\s*+:\s*+\[")
_COMMA = re.compile(rb"\s*+,\s*+")
_MOST_STRINGS = 8 * limits.ROWS


def check_size(text: bytes | bytearray) -> None:
    """Count the brackets and commas that lie outside strings, copying nothing."""
    rows = objects = commas = listed = start = 0
    for strings, string in enumerate(_STRING.finditer(text)):
        gap = start, string.start()
        rows += text.count(b"[", *gap) - bool(_FIELD_LIST.match(text, *gap))
        objects += text.count(b"{", *gap)
        commas += text.count(b",", *gap)
        listed = listed + 1 if _COMMA.fullmatch(text, *gap) else 1
        start = string.end()
        if listed > limits.ROWS or strings > _MOST_STRINGS or objects > limits.ROWS:
            raise HTTPException(413, f"more than the limit of {limits.ROWS} texts or labels")
    if rows > limits.ROWS:
        raise HTTPException(413, f"more than the limit of {limits.ROWS} embeddings")
    if commas > max(rows, 1) * MAX_WIDTH + _MOST_STRINGS:
        raise HTTPException(413, f"an embedding is wider than the limit of {MAX_WIDTH}")
