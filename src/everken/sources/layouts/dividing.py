"""Dividing a folder's files into splits, by the names of its folders or of its lists."""

import posixpath
import re
from collections import defaultdict
from dataclasses import replace

from everken.errors import EverkenError, option
from everken.sources.folders import suffix_of
from everken.sources.layouts.group import Group, no_examples
from everken.sources.layouts.label_files import is_shard, lists_examples
from everken.sources.log import Log
from everken.sources.reading import Reading
from everken.sources.splits import WHOLE, split_mentioned, split_named, splits_among
from everken.sources.tables import LIST_SUFFIXES
from everken.sources.trees import Tree, shared_levels

_DEEPEST_SPLIT = 3
_BY_PRODUCT = re.compile(r"readme|(?<![a-z])logs?\b|submission|result|predict", re.IGNORECASE)


def divided(tree: Tree, names: list[str], reading: Reading, log: Log) -> dict[str, Group]:
    whole = _sorted_out(tree, names, reading, log)
    has_shards = any(map(is_shard, whole.lists))
    if reading.purpose == "predict" and not reading.split and whole.examples and not has_shards:
        return {WHOLE: whole}
    by_folder, by_list = _by_folders(whole, reading), _by_lists(whole, reading)
    if len(by_folder) > 1:
        return by_list | by_folder
    if len(by_list) > 1 or (by_list and not whole.examples):
        return by_list
    if by_folder:
        return by_folder
    _note_possible_splits(whole, reading, log)
    return {WHOLE: _unwrapped(whole) if tree.zipped else whole}


def _sorted_out(tree: Tree, names: list[str], reading: Reading, log: Log) -> Group:
    photos = list(filter(reading.files.has_suffix, names))
    lists = [name for name in names if name.lower().endswith(LIST_SUFFIXES)]
    if reading.reads == "text" or reading.text_column:
        photos, lists = _texts_or_tables(photos, lists)
    elif lists:
        # A file named after a photo describes that photo alone.
        stems = {*photos, *(photo.rpartition(".")[0] for photo in photos)}
        lists = [name for name in lists if name.rpartition(".")[0] not in stems]
    if not photos and not lists:
        if tree.zipped and not names:
            raise EverkenError(f"{tree.root}: no such folder, or an empty one")
        raise no_examples(tree, reading, names)
    kept = {*photos, *lists}
    log.left_out.update(
        (tree.path(name), f"not a {reading.files.noun}") for name in names if name not in kept
    )
    return Group(tree, photos, lists, photos)


def _texts_or_tables(photos: list[str], lists: list[str]) -> tuple[list[str], list[str]]:
    """For a text model: tables if there are any, and otherwise a text in each .txt file."""
    if tables := [name for name in lists if suffix_of(name) != ".txt"]:
        return [], tables
    if len(photos) > len(lists):  # for the model to refuse, and not their read-me to pass for data
        return photos, []
    if in_folders := [name for name in lists if "/" in name]:
        return in_folders, []
    return ([], lists) if any(map(split_mentioned, lists)) else (lists, [])


def _by_folders(whole: Group, reading: Reading) -> dict[str, Group]:
    """Splits at the top, below a wrapper folder, or inside every class folder."""
    paths = [folder.split("/") for folder in {posixpath.dirname(n) for n in whole.examples} - {""}]
    wrappers = shared_levels(paths)
    for level in range(min(wrappers + 1, _DEEPEST_SPLIT)):
        if folders := _split_folders(whole, paths, level, reading):
            return _groups(whole, folders, level, ignored=set(range(level + 1)))
    folders = splits_among({path[wrappers + 1] for path in paths if len(path) > wrappers + 1})
    in_every_class = all(
        len(path) > wrappers + 1 and path[wrappers + 1] in folders for path in paths
    )
    if in_every_class and len(set(folders.values())) > 1:
        ignored = {*range(wrappers if whole.tree.zipped else 0), wrappers + 1}
        return _groups(whole, folders, wrappers + 1, ignored)
    return {}


def _split_folders(
    whole: Group, paths: list[list[str]], level: int, reading: Reading
) -> dict[str, str]:
    """The split of each folder at this level, if they are splits and not classes: a `train`
    beside a `bus` is a class."""
    folders = sorted({path[level] for path in paths if len(path) > level})
    splits = splits_among(folders)
    holds_classes = any(len(path) > level + 1 and path[level] in splits for path in paths)
    has_lists = any(split_mentioned(name) or "metadata" in name for name in whole.lists)
    if len(set(splits.values())) > 1:
        certain = holds_classes or has_lists or len(splits) == len(folders)
    else:
        certain = len(folders) == len(splits) == 1 and holds_classes
    named = {folder: splits.get(folder, folder) for folder in folders}
    asked = reading.split and {reading.split, split_named(reading.split)} & {*named.values()}
    return named if certain or asked else {}


def _groups(
    whole: Group, folders: dict[str, str], level: int, ignored: set[int]
) -> dict[str, Group]:
    def split_of(name: str) -> str | None:
        parts = name.split("/")
        return folders.get(parts[level]) if len(parts) > level + 1 else None

    members = defaultdict(list)
    for name in whole.examples:
        members[split_of(name) or "other"].append(name)
    lists = {name: split_of(name) or split_mentioned(name) for name in whole.lists}
    return {
        split: _without_second_wrapper(
            replace(
                whole,
                examples=examples,
                lists=[name for name, owner in lists.items() if owner in (split, None)],
                ignored_levels=frozenset(ignored),
                split=split,
            ),
            level,
        )
        for split, examples in members.items()
    }


def _without_second_wrapper(group: Group, level: int) -> Group:
    """Unpacking `train.zip` into `train/` gives `train/train/`."""
    paths = (name.split("/") for name in group.examples)
    if all(len(path) > level + 2 and path[level] == path[level + 1] for path in paths):
        return replace(group, ignored_levels=group.ignored_levels | {level + 1})
    return group


def _by_lists(whole: Group, reading: Reading) -> dict[str, Group]:
    """For `train.csv` beside `test.csv`, or shards such as `train-00000-of-00002.parquet`."""
    members = defaultdict(list)
    for name in whole.lists:
        by_product = not is_shard(name) and _BY_PRODUCT.search(posixpath.basename(name))
        if (split := split_mentioned(name)) and not by_product:
            members[split].append(name)
    if whole.examples and len(members) < 2:
        return {}
    groups = {
        split: replace(whole, lists=lists, split=split, by_list=True)
        for split, lists in members.items()
    }
    return {s: g for s, g in groups.items() if not whole.examples or lists_examples(g, reading)}


def _unwrapped(whole: Group) -> Group:
    """A zip file's photos usually share a top folder, which is no class."""
    paths = [folder.split("/") for folder in {posixpath.dirname(n) for n in whole.examples}]
    shared = shared_levels(paths) - (len(paths) == 1)
    return replace(whole, ignored_levels=frozenset(range(shared)))


def _note_possible_splits(whole: Group, reading: Reading, log: Log) -> None:
    paths = [folder.split("/") for folder in whole.class_folders]
    splits = splits_among({path[0] for path in paths})
    nested = [path[0] for path in paths if path[0] in splits and len(path) > 1]
    if reading.wants_labels and (nested or len(set(splits.values())) > 1):
        log.say(
            f"{whole.tree.root}: took the folder {min(nested or splits)!r} for a class; "
            f"if it is a split, name it with {option('split')}"
        )
