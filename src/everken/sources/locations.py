"""Finding a photo again.

A location is an absolute path: `/data/a.jpg` for a file, `/data/shop.zip/milk/a.jpg` for a member
of a zip file, and `/data/train.parquet[12]` for a row.
"""

import os
import re
from itertools import islice
from pathlib import Path
from urllib.parse import quote

from everken.errors import BadExample
from everken.sources import read_source
from everken.sources.items import read_file


def read_location(location: str) -> bytes:
    """The bytes of the photo there. Raises BadExample if there is none."""
    if row := re.fullmatch(r"(.*\.parquet)\[(\d+)\]", location, re.IGNORECASE):
        for photo in islice(read_source(row[1]), int(row[2]), None):
            return photo.load()
        raise BadExample(f"{location}: no such row")
    return read_file(location)


def file_of(location: str) -> Path | None:
    """The file, if the location is a plain file and not a member or a row."""
    return Path(location) if container_of(location) == Path(location) else None


def container_of(location: str) -> Path | None:
    """The file on disk that the location lies in: itself, a zip, a Parquet or an .npz file."""
    path = Path(location)
    candidates = (path, Path(re.sub(r"\[\d+(,.*)?\]$", "", location)), *path.parents)
    return next(filter(os.path.isfile, candidates), None)


def text_location(text: str) -> str:
    """A text in a form that no spreadsheet alters, for the `location` column of a list."""
    return "text:" + quote(text, safe=" ,.?!'")
