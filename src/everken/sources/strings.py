"""Whether plain strings are texts or paths. A `Text` and a `Path` leave no doubt."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from everken.errors import warn
from everken.sources.archives import archive_around
from everken.sources.folders import is_photo, suffix_of
from everken.sources.layouts import CONTAINER_SUFFIXES


def are_texts(strings: Sequence[str], reads: str | None, labelled: bool) -> bool:
    """Strings that come together are all one or the other. `labelled`: each has its own label."""
    if reads != "text" and not (reads is None and labelled and len(strings) > 1):
        return False
    paths = [one for one in strings if _is_there(one) or _is_spelled_as_path(one)]
    if len(paths) == len(strings):
        for word in [one for one in paths if os.path.isdir(one) and not re.search(r"[/\\]", one)][
            :1
        ]:
            warn(f"took {word!r} for the folder of that name; pass a Path or an everken.Text")
        return False
    for path in list(filter(_is_there, paths))[:1]:
        warn(f"took {path!r} for a text, as the strings beside it are; pass a Path to read it")
    return reads == "text" or not paths


def _is_spelled_as_path(text: str) -> bool:
    if suffix_of(text) in CONTAINER_SUFFIXES or is_photo(text):
        return "://" not in text and bool(re.fullmatch(r"\S+|.*[/\\].*", text))
    return bool(re.fullmatch(r"\S*\w[/\\]", text)) and "://" not in text


def _is_there(text: str) -> bool:
    """As something that could hold examples."""
    if suffix_of(text) in CONTAINER_SUFFIXES and os.path.isfile(text):
        return True
    return bool(text.strip("/\\") and (os.path.isdir(text) or archive_around(Path(text))))
