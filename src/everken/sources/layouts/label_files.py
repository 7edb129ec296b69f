"""Label files: one that the user named, or those found in a folder."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from everken.errors import EverkenError, counted, option
from everken.sources.folders import suffix_of
from everken.sources.items import Media, Part
from everken.sources.labels import a_few
from everken.sources.layouts.group import Group
from everken.sources.log import Log, silent
from everken.sources.reading import Reading
from everken.sources.splits import Reader, Splits, split_mentioned
from everken.sources.tables import open_table
from everken.sources.tables.columns import Doubt, NoExamples
from everken.sources.tables.examples import Examples
from everken.sources.tables.finder import Finder
from everken.sources.trees import Folder, Tree

_STANDARD = re.compile(r"metadata\.(csv|jsonl|parquet)|_classes\.csv|labels\.json", re.IGNORECASE)
_LABEL_WORDS = re.compile(r"label|annot|class|truth|metadata|list", re.IGNORECASE)
_BY_PRODUCTS = re.compile(r"submission|predict", re.IGNORECASE)
_LIST_FOLDERS = ("annotations", "labels", "lists", "meta", "splits")
_MOST_TRIED = 20
_SEARCH_DEPTH = 3


def named_splits(tree: Tree, name: str, reading: Reading) -> Splits:
    kept_apart = isinstance(tree, Folder) and tree.root.name.lower() in _LIST_FOLDERS
    if kept_apart and not reading.confined:  # its photos are beside its folder, not in it
        tree, name = Folder(tree.root.parent), f"{tree.root.name}/{name}"
    finder = Finder(tree, name, partial(_nearby_files, tree), reading.confined)
    return Examples(open_table(tree, name, reading), finder, reading).splits()


def _nearby_files(tree: Tree) -> list[str]:
    try:
        return tree.walk(silent(), _SEARCH_DEPTH)
    except EverkenError:  # a folder that may not be listed; the missing photo is the news
        return []


def _open(group: Group, name: str, reading: Reading) -> Examples:
    reading = replace(reading, reads="photos") if group.examples and not group.by_list else reading
    finder = Finder(group.tree, name, lambda: group.everything, reading.confined)
    return Examples(open_table(group.tree, name, reading), finder, reading)


def lists_examples(group: Group, reading: Reading) -> bool:
    """Whether any of the group's lists names examples that are there."""
    for name in group.lists[:_MOST_TRIED]:
        with suppress(EverkenError):
            if _names_photos(_open(group, name, replace(reading, labels_given=True)), group):
                return True
    return False


def _names_photos(examples: Examples, group: Group) -> bool:
    if examples.table.photo_columns:
        return True
    paths = group.by_location
    parts = examples.unlabelled()
    parts = islice(parts, 1000) if len(paths) == len(group.everything) else parts
    return any(isinstance(part, Media) and part.location in paths for part in parts)


def found_splits(group: Group, reading: Reading, log: Log) -> Splits | None:
    """Readers for the label files that a folder is to be read by, or None for its class folders."""
    only_for_labels = bool(group.examples) and not group.by_list
    if only_for_labels and not reading.wants_labels and not any(map(is_shard, group.lists)):
        return None
    usable, reasons = _candidates(group, reading)
    if only_for_labels and (not reading.wants_labels or reading.label_depth is not None):
        chosen = [name for name, examples in usable.items() if examples.table.photo_columns]
    else:
        chosen = _chosen(group, usable, reading)
        if not chosen and (failure := _blocking(group, reasons)):
            raise failure
    for name in group.lists:
        if name not in chosen:
            _note_unused(group, name, name in usable, reasons.get(name), reading, log)
    if not chosen:
        return None
    if only_for_labels and len(group.class_folders) > 1 and reading.wants_labels:
        log.say(f"{group.tree.path(chosen[0])}: taking labels from this file, not from the folders")
    readers: dict[str, list[Reader]] = defaultdict(list)
    for name in chosen:
        for split, reader in usable[name].splits(from_folders=group.by_list).items():
            readers[split].append(reader)
    complete = len(readers) == 1 and not group.by_list
    return {split: partial(_read, group, some, complete) for split, some in readers.items()}


def is_shard(name: str) -> bool:
    return suffix_of(name) == ".parquet"


def _is_table(name: str) -> bool:
    """By its suffix. A .txt or .json file may as well be a read-me or hold settings."""
    return suffix_of(name) not in (".txt", ".json")


def _is_standard(name: str) -> bool:
    """One of the names that the Hub, Roboflow and FiftyOne give their label files."""
    return bool(_STANDARD.fullmatch(posixpath.basename(name)))


def _sounds_like_labels(name: str) -> bool:
    file = posixpath.basename(name)
    return bool(_LABEL_WORDS.search(file) or split_mentioned(file))


def _candidates(
    group: Group, reading: Reading
) -> tuple[dict[str, Examples], dict[str, EverkenError]]:
    """The lists that name this group's examples, and why others cannot be read."""
    certain = [name for name in group.lists if _is_standard(name) or is_shard(name)]
    others = sorted(
        (name for name in {*group.lists} - {*certain} if not _BY_PRODUCTS.search(name)),
        key=lambda name: (not _sounds_like_labels(name), name.count("/"), name),
    )
    usable, reasons = {}, {}
    for name in certain + others[:_MOST_TRIED]:
        try:
            examples = _open(group, name, reading)
            if not group.examples or _names_photos(examples, group):
                usable[name] = examples
        except EverkenError as error:
            reasons[name] = error
    return usable, reasons


def _chosen(group: Group, usable: dict[str, Examples], reading: Reading) -> list[str]:
    if len(group.class_folders) > 1 and not group.by_list and reading.label_column is None:
        standard = [name for name in usable if _is_standard(name)]
        return standard if _differs_from_folders(group, [usable[n] for n in standard]) else []
    names = [name for name in usable if _gives_labels(group, name, usable[name], reading)]
    for preferred in (is_shard, _is_standard, _sounds_like_labels):
        names = list(filter(preferred, names)) or names
    same_kind = len({tuple(usable[name].table.headings) for name in names}) == 1
    belong_together = all(map(_is_standard, names)) or all(map(is_shard, names))
    if len(names) > 1 and not belong_together and not (same_kind and not group.examples):
        files = a_few([group.tree.path(name) for name in names], quoted=False)
        raise EverkenError(
            f"{group.tree.root}: has several label files ({files}); name one of them"
        )
    if all(map(_is_standard, names)):  # one in each folder
        return list({posixpath.dirname(name): name for name in reversed(names)}.values())[::-1]
    return names


def _gives_labels(group: Group, name: str, examples: Examples, reading: Reading) -> bool:
    if group.by_list or not group.examples or examples.table.photo_columns:
        return True
    if {"source", "probability"} <= set(examples.table.headings):  # everken's own guesses
        return False
    expected = _sounds_like_labels(name) or is_shard(name)
    try:
        labels = examples.labels
    except Doubt:
        return expected
    return bool(labels.columns) and (expected or not labels.guessed)


def _differs_from_folders(group: Group, lists: list[Examples]) -> bool:
    """False if the lists only repeat the folders' names, or give each folder a number."""
    folders = {location: group.folder_of(name) for location, name in group.by_location.items()}
    pairs = set()
    with suppress(EverkenError):
        for examples in lists:
            if examples.labels.guessed:
                return False
            parts = (part for read in examples.splits().values() for part in read(silent()))
            photos = (part for part in parts if isinstance(part, Media) and part.label)
            pairs |= {(folders[p.location], str(p.label)) for p in photos if p.location in folders}
    one_each = all(len({pair[side] for pair in pairs}) == len(pairs) for side in (0, 1))
    renamed = any(not label.isdigit() and not folder.endswith(label) for folder, label in pairs)
    return renamed or not one_each


def _blocking(group: Group, reasons: dict[str, EverkenError]) -> EverkenError | None:
    """A faulty label file stops the reading, unless class folders can stand in for it."""
    if len(group.class_folders) > 1 and not group.by_list:
        return None
    for name, error in reasons.items():
        if group.by_list or (_is_table(name) and not group.examples):
            return error
        expected = _is_standard(name) or (_is_table(name) and _sounds_like_labels(name))
        if expected and not isinstance(error, NoExamples):
            return error
    return None


def _note_unused(
    group: Group, name: str, usable: bool, error: EverkenError | None, reading: Reading, log: Log
) -> None:
    path = group.tree.path(name)
    if not (usable or _is_table(name) or _sounds_like_labels(name)):
        log.left_out[path] = "not a photo"
        return
    log.left_out[path] = "label file that was not used"
    is_another_splits = group.split and not usable and not error and not split_mentioned(name)
    if not reading.wants_labels or is_another_splits or _BY_PRODUCTS.search(name):
        return
    if error:
        log.say(f"a label file was not used: {error}")
    elif usable:
        log.say(
            f"{path}: this label file was not used; to use it, name it as the source, "
            f"with {option('label_column')} if needed"
        )
    else:
        log.say(f"{path}: this label file was not used, as it names no photo of the folder")


def _read(group: Group, readers: list[Reader], complete: bool, log: Log) -> Iterator[Part]:
    """`complete` says that the lists ought to name every photo of the group."""
    unlisted = dict(group.by_location)
    elsewhere = set(map(group.tree.location, group.everything)) - set(unlisted)
    skipped_before = len(log.left_out)
    for reader in readers:
        for part in reader(log):
            location = part.location if isinstance(part, Media) else None
            if location not in elsewhere:
                unlisted.pop(location or "", None)
                yield part
    if complete and len(unlisted) > len(log.left_out) - skipped_before:
        paths = [group.tree.path(name) for name in unlisted.values()]
        log.left_out.update(dict.fromkeys(paths, "has no label in the label file"))
        log.say(
            f"{group.tree.root}: left out {counted(len(paths), 'photo')} with no label in the "
            f"label file: {a_few(paths, quoted=False)}"
        )
