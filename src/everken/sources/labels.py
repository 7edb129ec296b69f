"""Labels are text, in one spelling."""

import unicodedata
from collections.abc import Collection
from itertools import islice

from everken.errors import BadExample

MAX_LABEL_LENGTH = 500
# Pasted text brings these, and nobody can see why their label would differ.
_UNSEEN = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})


def normalised(label: object) -> str:
    """`label` as text with composed accents, plain spaces and none at its ends."""
    return unicodedata.normalize("NFC", str(label).translate(_UNSEEN)).strip()


def clean_label(label: object, where: str = "") -> str:
    """The normalised label, provided that it is fit to store and show."""
    text = normalised(label)
    if text and len(text) <= MAX_LABEL_LENGTH and text.isprintable():
        return text
    prefix = f"{where}: " if where else ""
    if not text:
        raise BadExample(f"{prefix}the label is empty")
    if len(text) > MAX_LABEL_LENGTH:
        raise BadExample(f"{prefix}the label is longer than {MAX_LABEL_LENGTH} characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise BadExample(f"{prefix}the label {text!r} holds a control character or is not UTF-8")
    return text


def a_few(
    names: Collection[str], limit: int = 3, *, total: int | None = None, quoted: bool = True
) -> str:
    """The first few names for a message, and how many more there are."""
    shown = [repr(name) if quoted else name for name in islice(names, limit)]
    more = (len(names) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")
