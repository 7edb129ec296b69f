"""Class folders: an example's label is its folder's path below the one that was named."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from everken.errors import EverkenError, counted, option
from everken.sources.folders import is_clutter, suffix_of
from everken.sources.items import Part, Text
from everken.sources.labels import a_few
from everken.sources.layouts.group import Group, no_examples
from everken.sources.layouts.sorted_folders import SortedFolders
from everken.sources.log import Log
from everken.sources.reading import Reading
from everken.sources.splits import split_named

# Teachable Machine keeps a project's photos side by side, as "Class 1-!-0.jpg".
_TEACHABLE_MARK = "-!-"
_NO_CLASS = re.compile(
    r"(new|my|all|raw)?[\W_]*(piles?|unlabell?ed|unsorted|inbox|incoming|uploads?|downloads?|dcim"
    r"|images?|imgs?|photos?|pics|pictures|data|data[\W_]?set|files|export|archive)[\W\d_]*",
    re.IGNORECASE,
)
_LABEL_FILE = re.compile(
    r"(?i)(label|annot|truth|classes).*\.(xml|mat|xls|ods|ya?ml|json|txt|[ct]sv|pkl|np[yz]|h5|db)$"
)
_BATCH = re.compile(r".+/(part|batch|day|session|shard|lot)[\W_]*\d+", re.IGNORECASE)


def read_class_folders(group: Group, reading: Reading, log: Log) -> Iterator[Part]:
    """In name order, with loose files last. A folder with no class folders is itself one class."""
    if not group.examples:
        raise no_examples(group.tree, reading, group.lists)
    if all(_TEACHABLE_MARK in name for name in group.examples):
        return _teachable_machine(group, log)
    log.found("class folders" if group.class_folders else "one folder of examples")
    own_label = None if group.class_folders else _own_label(group, reading)
    if reading.wants_labels and reading.purpose:
        _note_doubts(group, own_label, reading, log)
    return _examples(group, own_label, reading, log)


def _examples(group: Group, own_label: str | None, reading: Reading, log: Log) -> Iterator[Part]:
    sorted_folders, set_aside = SortedFolders(group.tree, group.class_folders), Counter[str]()
    for name in sorted(group.examples, key=lambda name: not group.folder_of(name)):
        folder, in_class = posixpath.dirname(name), group.folder_of(name)
        label = in_class or own_label
        if label and reading.wants_labels and not (label := sorted_folders.label(folder, label)):
            set_aside[folder or group.tree.title] += 1
            log.left_out[group.tree.path(name)] = "set aside by `sort`"
        else:
            yield _example(group, name, label, guessed=not in_class)
    if set_aside:
        log.say(
            f"{group.tree.root}: left out {counted(set_aside.total(), 'photo')} that `sort` set "
            f"aside in {a_few(set_aside)}; to teach them, move them or rename their folder"
        )


def _example(group: Group, name: str, label: str | None, guessed: bool) -> Part:
    if suffix_of(name) != ".txt":
        return group.tree.photo(name, label, guessed)
    # Bytes that are not UTF-8 are kept, for `Text.load` to refuse as one bad example.
    text = group.tree.read(name).decode("utf-8-sig", "surrogateescape")
    return Text(text, label, group.tree.path(name))


def _teachable_machine(group: Group, log: Log) -> Iterator[Part]:
    log.found("Teachable Machine project")
    for name in group.examples:
        # A slash in a class's name makes a folder of its first half.
        label = name if group.tree.zipped and not group.ignored_levels else posixpath.basename(name)
        yield group.tree.photo(name, label.rpartition(_TEACHABLE_MARK)[0])


def _own_label(group: Group, reading: Reading) -> str | None:
    """The folder's name. A split is no class, and nor is a name such as `pile`."""
    name = group.tree.title
    if group.split is None:
        if reading.purpose == "learn" and reading.needs_labels and _names_no_class(name):
            raise EverkenError(
                f"{group.tree.root}: has no class folders or label file, and {name!r} does not "
                f"sound like a class; if it is one, say so with {option('label')}"
            )
        return None if reading.purpose == "embed" and _names_no_class(name) else name
    if reading.needs_labels:
        raise EverkenError(
            f"{group.tree.root}: the {group.split} split has no class folders or label file; "
            f"choose another with {option('split')}, or give it a label with {option('label')}"
        )
    return None


def _names_no_class(name: str) -> bool:
    return bool(_NO_CLASS.fullmatch(name) or split_named(name))


def _note_doubts(group: Group, own_label: str | None, reading: Reading, log: Log) -> None:
    root = group.tree.root
    if column := reading.label_column or reading.path_column or reading.text_column:
        log.say(f"{root}: has no label file with a column {column!r}, so folders give the labels")
    batches = [label for label in group.class_folders if _BATCH.fullmatch(label)]
    if batches and reading.label_depth is None:
        log.say(
            f"{root}: each folder is a class of its own, such as {batches[0]!r}; "
            f"to join batches, label by one level with {option('label_depth')}"
        )
    others = [os.path.relpath(path, root) for path in log.left_out]
    others = [name for name in others if not any(map(is_clutter, name.split(os.sep)))]
    if len(group.class_folders) > 1:
        if reading.reads == "text" and others:  # any file may hold a text
            log.say(f"{root}: passed over {a_few(others)}, as only .txt files are read as texts")
        return
    if (label := next(iter(group.class_folders), own_label)) is None:
        if reading.purpose == "embed":
            log.say(f"{root}: has no class folders or label file, so its examples get no labels")
        return
    if reading.purpose == "learn" and (unread := list(filter(_LABEL_FILE.search, others))):
        raise EverkenError(
            f"{root}: cannot take labels from {a_few(unread)}; save them as a CSV of path and "
            f"label or, if all is one class, say so with {option('label')}"
        )
    passed = f", and passed over {a_few(others)}" if others else ""
    if others or _names_no_class(label) or reading.purpose == "embed":
        log.say(
            f"{root}: took its {counted(len(group.examples), 'example')} for one class, {label!r}"
            f"{passed}; if they are several, sort them into class folders or add a label file"
        )
