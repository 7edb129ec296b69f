"""The short ids of examples, and of the audit's findings."""

import re

ID_DIGITS = 16


def example_id(digest: bytes) -> str:
    """The short name by which a content is forgotten or relabelled without its photo."""
    return digest.hex()[:ID_DIGITS]


def is_id(text: str) -> bool:
    return bool(re.fullmatch(f"[0-9a-f]{{{ID_DIGITS}}}", text))
