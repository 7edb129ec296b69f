"""Finding the photos and texts that a model was taught, so that they can be encoded again."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from everken.errors import EverkenError
from everken.model.model import Model
from everken.sources import read_source
from everken.sources.archives import ZIP_SUFFIXES
from everken.sources.folders import suffix_of
from everken.sources.items import Item, Media, Text, digest_of
from everken.sources.locations import read_location
from everken.sources.log import silent
from everken.sources.modalities import file_modality
from everken.sources.reading import Reading
from everken.sources.trees import tree_of
from everken.store.ids import example_id
from everken.store.leftovers import beside
from everken.store.rows import Row

_NOTHING = np.empty(0, np.float32)


def find_originals(model: Model, root: Path | None) -> tuple[list[Item], list[Row]]:
    """Each example as an input under its present label, and those that cannot be found."""
    with model.reading() as tables:
        rows = list(map(without_embedding, tables.listing(None, 0, None)))
    return originals_of(rows, model, root)


def without_embedding(row: Row) -> Row:
    return row._replace(embedding=_NOTHING, windows=None)


def originals_of(
    rows: Sequence[Row], model: Model, root: Path | None = None
) -> tuple[list[Item], list[Row]]:
    """Each row as an input, and those that cannot be found.

    A file counts only if its bytes are still the ones that were taught.
    """
    places = {row.digest: _places(row, model.path, root) for row in rows if row.text is None}
    with model.reading() as tables:
        # A later lesson may have met the same photo in a newer place.
        for digest in places:
            for content in reversed(tables.contents_of([digest])):
                places[digest] += _places(content.row(""), model.path, root)
    found = {d: p for d, tried in places.items() if (p := _first_holding(d, tried)) is not None}
    if root is not None and len(found) < len(places):
        found = {
            d: place for d, place in _by_content(root, model.require_spec().reads) if d in places
        } | found
    inputs: list[Item] = []
    for row in rows:
        if row.text is not None:
            inputs.append(Text(row.text, row.label, row.source))
        elif place := found.get(row.digest):
            inputs.append(
                Media(row.source, row.label, partial(read_location, place), location=place)
            )
    return inputs, [row for row in rows if row.text is None and row.digest not in found]


def _places(row: Row, model: Path | None, root: Path | None) -> list[str]:
    """Its location, the inbox or, as format 1 kept none, wherever its source was typed."""
    starts = [Path.cwd(), *([model.parent] if model else []), *([root.absolute()] if root else [])]
    uploaded = str(beside(model, "inbox") / f"{example_id(row.digest)}.photo") if model else None
    return [*filter(None, [row.location, uploaded]), *(str(one / row.source) for one in starts)]


def _first_holding(digest: bytes, places: list[str]) -> str | None:
    for place in dict.fromkeys(places):
        with suppress(EverkenError):
            if digest_of(read_location(place)) == digest:
                return place
    return None


def _by_content(root: Path, reads: str) -> Iterator[tuple[bytes, str]]:
    for photo in _files_under(root, reads):
        with suppress(EverkenError):
            if photo.location:
                yield digest_of(photo.load()), photo.location


def _files_under(root: Path, reads: str) -> Iterator[Media]:
    """Every one, whatever the folder's splits and label files say."""
    tree, file = tree_of(root)
    for name in tree.walk(silent()) if file is None else [file]:
        if file_modality(reads).has_suffix(name):
            yield tree.photo(name)
        elif suffix_of(name) in (".parquet", *ZIP_SUFFIXES):
            with suppress(EverkenError):  # an unrelated file may be anything
                yield from read_source(tree.path(name), Reading("predict", reads))
