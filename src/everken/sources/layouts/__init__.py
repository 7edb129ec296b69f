"""The one place that works out how a source is laid out.

`find_splits` gives a reader for each of a source's splits. A folder is first divided into
splits (`dividing`), and each part is then read by its label files (`label_files`), or else by
its class folders (`class_folders`).
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

from everken.errors import BadExample, EverkenError, option, warn
from everken.sources.archives import ZIP_SUFFIXES, archive_around
from everken.sources.folders import photo_item, suffix_of
from everken.sources.items import Part, labels_of, with_labels
from everken.sources.layouts.class_folders import read_class_folders
from everken.sources.layouts.dividing import divided
from everken.sources.layouts.group import Group
from everken.sources.layouts.label_files import found_splits, named_splits
from everken.sources.locations import photo_at
from everken.sources.log import Log
from everken.sources.reading import Reading
from everken.sources.splits import WHOLE, Splits, read_chosen
from everken.sources.tables import LIST_SUFFIXES
from everken.sources.trees import Listing, Tree, tree_of
from everken.sources.vectors import vector_blocks

CONTAINER_SUFFIXES = (*LIST_SUFFIXES, *ZIP_SUFFIXES, ".npz", ".npy")
REMEDIES = {
    (".xls", ".xlsm", ".ods", ".numbers"): "a spreadsheet; save it as .xlsx or 'CSV UTF-8'",
    (".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar"): "not a zip file; unpack it first",
    (".arrow", ".feather"): "an Arrow file; save it as Parquet",
}


def read_layout(path: Path, reading: Reading, say: Callable[[str], None] = warn) -> Iterator[Part]:
    """The examples that `reading` takes from a file or folder. `say` gets each note."""
    log = Log(say)
    return at_depth(read_chosen(str(path), find_splits(path, reading, log), reading, log), reading)


def read_listing(
    folder: str,
    names: Iterable[str],
    label_files: Mapping[str, bytes] | None = None,
    reading: Reading | None = None,
    say: Callable[[str], None] = warn,
) -> Iterator[Part]:
    """`read_layout` for a folder of which only the files' names, and label files, are at hand."""
    files, reading, log = label_files or {}, reading or Reading(), Log(say)

    def read(name: str) -> bytes:
        if name not in files:
            raise BadExample(f"{folder}/{name}: its content was not sent")
        return files[name]

    splits = tree_splits(Listing(Path(folder), {*names, *files}, read), reading, log)
    return at_depth(read_chosen(folder, splits, reading, log), reading)


def find_splits(path: Path, reading: Reading, log: Log) -> Splits:
    if str(path) != "-" and not os.path.exists(path) and not archive_around(path):
        if row := photo_at(str(path)):
            return _whole(lambda: [row], "photo")
        raise _not_found(path, reading)
    tree, name = tree_of(path)
    if name is None:
        return tree_splits(tree, reading, log)
    suffix = suffix_of(name)
    if suffix in LIST_SUFFIXES:
        return named_splits(tree, name, reading)
    if suffix in (".npz", ".npy"):
        return _whole(partial(vector_blocks, path), "embeddings")
    for suffixes, remedy in REMEDIES.items():
        if suffix in suffixes:
            raise EverkenError(f"{path}: {remedy}")
    return _whole(lambda: [tree.photo(name) if tree.zipped else photo_item(path)], "photo")


def _not_found(path: Path, reading: Reading) -> EverkenError:
    shown = str(path) if len(str(path)) <= 300 else f"{str(path)[:60]}…"
    is_prose = reading.reads == "text" or (reading.reads is None and " " in str(path))
    hint = "; pass a text as everken.Text(...), or to the command with --text" if is_prose else ""
    return EverkenError(f"{shown}: no such file or folder{hint}")


def _whole(parts: Callable[[], Iterable[Part]], layout: str) -> Splits:
    def read(log: Log) -> Iterator[Part]:
        log.found(layout)
        yield from parts()

    return {WHOLE: read}


def tree_splits(tree: Tree, reading: Reading, log: Log) -> Splits:
    groups = divided(tree, tree.walk(log), reading, log)
    if WHOLE in groups:
        return _group_splits(groups[WHOLE], reading, log)
    return {name: partial(_read_group, group, reading) for name, group in groups.items()}


def _group_splits(group: Group, reading: Reading, log: Log) -> Splits:
    by_folder = {WHOLE: partial(read_class_folders, group, reading)}
    return found_splits(group, reading, log) or dict(by_folder)


def _read_group(group: Group, reading: Reading, log: Log) -> Iterator[Part]:
    """Its label files are opened only now, so that a split that is not read cannot fail."""
    return chain.from_iterable(read(log) for read in _group_splits(group, reading, log).values())


def at_depth(parts: Iterator[Part], reading: Reading) -> Iterator[Part]:
    """With each label cut down to the one level of its path that the reading asks for."""
    depth = reading.label_depth
    if depth is None or not reading.wants_labels:
        return parts

    def level(label: str | None, source: str | None) -> str | None:
        levels = [] if label is None else label.split("/")
        if levels and abs(depth) > len(levels):
            raise EverkenError(
                f"{source}: its label {label!r} has no level {depth}; "
                f"lower {option('label_depth')}, or use -1 for the last level"
            )
        return levels[depth - (depth > 0)] if levels else None

    def cut(part: Part) -> Part:
        return with_labels(part, [level(label, part.source) for label in labels_of(part)])

    return map(cut, parts)
