"""Finding an example again.

A location is an absolute path: `/data/a.jpg` for a file, `/data/shop.zip/milk/a.jpg` for a member
of a zip file, and `/data/train.parquet[12]` for a row.
"""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

from everken.errors import BadExample, EverkenError, cause, printable, require_extra
from everken.sources.archives import archive_around
from everken.sources.items import Media, read_file
from everken.sources.trees import tree_of

_ROW = re.compile(r"(.*\.(parquet|npz))\[(\d{1,18})(?:,(.*))?\]", re.IGNORECASE | re.DOTALL)
_TEXT = "text:"


def read_location(location: str) -> bytes:
    """The bytes of the photo there. Raises BadExample if there is none."""
    try:
        if not os.path.isfile(location):
            if (row := _ROW.fullmatch(location)) and row[2].lower() == "parquet":
                require_extra("reading Parquet", "parquet")
                from everken.sources.tables.parquet import read_photo

                return read_photo(row[1], int(row[3]), row[4])
            if archive_around(Path(location)):
                tree, name = tree_of(Path(location))
                return tree.read(name or ".")
        return read_file(location)
    except BadExample:
        raise
    except (EverkenError, OSError) as error:
        raise BadExample(f"{location}: {cause(error)}") from error


def photo_at(path: str) -> Media | None:
    """The photo at a location or a relative path, if the file that holds it is there."""
    if container_of(path) is None or npz_row(path):
        return None
    location = os.path.abspath(path)
    is_file = not _ROW.fullmatch(path)
    return Media(path, None, partial(read_location, path), is_file=is_file, location=location)


def npz_row(location: str) -> tuple[str, int] | None:
    row = _ROW.fullmatch(location)
    return (row[1], int(row[3])) if row and row[2].lower() == "npz" else None


def file_of(location: str) -> Path | None:
    """The file, if the location is a plain file and not a member or a row."""
    return Path(location) if os.path.isfile(location) else None


def container_of(location: str) -> Path | None:
    """The file on disk that the location lies in: itself, a zip, a Parquet or an .npz file."""
    row = _ROW.fullmatch(location)
    holder = row[1] if row else location
    return file_of(location) or file_of(holder) or archive_around(Path(holder))


def text_location(text: str) -> str:
    """A text in a form that no spreadsheet alters, for the `location` column of a list."""
    return _TEXT + quote(text, safe=" ,.?!'")


def text_at(location: str) -> str | None:
    return unquote(location.removeprefix(_TEXT)) if location.startswith(_TEXT) else None


def shows_text(cell: str, text: str) -> bool:
    """Whether a sheet's cell is the text as a spreadsheet may save it, and not someone's edit."""
    written = printable(text)
    with suppress(ValueError):
        return float(cell) == float(written)
    misread, flattened = written.encode(), written.encode("cp1252", "replace")
    spellings = (written, misread.decode("cp1252", "replace"), flattened.decode("cp1252"))
    return cell in (spelling.strip() for spelling in spellings)
