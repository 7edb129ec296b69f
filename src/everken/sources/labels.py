"""Labels are text, in one spelling."""

import unicodedata
from collections.abc import Collection
from itertools import islice
from typing import Any

from everken.errors import BadExample, EverkenError, counted

MAX_LABEL_LENGTH = 500
UNKNOWN = "(none of these)"
"""The label of strangers: examples that belong to no class. It is never predicted."""
# Pasted text brings these, and nobody can see why their label would differ.
_UNSEEN = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})


def normalised(label: object) -> str:
    """`label` as text with composed accents, plain spaces and none at its ends."""
    return unicodedata.normalize("NFC", str(label).translate(_UNSEEN)).strip()


def label_text(value: Any, where: str = "") -> str | None:
    """A label as NumPy, pandas, torch or a file holds it, as text. None if it is missing."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, str):
        return value
    prefix = f"{where}: " if where else ""
    if isinstance(value, list | tuple | set | frozenset):
        if len(value) > 1:
            one_hot = all(isinstance(one, int | float) and one in (0, 1) for one in value)
            what = "a one-hot row" if one_hot else "several labels"
            raise EverkenError(
                f"{prefix}has {what} ({a_few(list(map(str, value)), quoted=False)}), "
                "but an example takes exactly one label"
            )
        return label_text(next(iter(value), None), where)
    if isinstance(value, dict):
        raise EverkenError(f"{prefix}the label is a record of {a_few(value)}, not a name")
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")  # which `clean_label` refuses
    if is_missing(value):
        return None
    # A column of whole numbers turns to floats once it has a gap, and 3.0 is still class "3".
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_missing(value: Any) -> bool:
    """None, NaN, or one of pandas' marks for a gap."""
    if isinstance(value, float):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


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


def size_of(classes: dict[str, int]) -> str:
    """Of a model with these numbers of examples, in words."""
    sizes = [size for label, size in classes.items() if label != UNKNOWN]
    strangers = f", and {counted(classes[UNKNOWN], 'stranger')}" if UNKNOWN in classes else ""
    return f"{counted(sum(sizes), 'example')} of {counted(len(sizes), 'class')}{strangers}"
