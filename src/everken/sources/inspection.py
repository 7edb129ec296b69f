"""How a source is read, found without decoding or encoding anything."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from everken.errors import BadExample, EverkenError
from everken.sources.items import Part, Vectors, digest_of, labels_of
from everken.sources.labels import clean_label
from everken.sources.layouts import at_depth, find_splits
from everken.sources.log import Log
from everken.sources.reading import Purpose, Reading
from everken.sources.splits import WHOLE, Reader, Splits, chosen_splits, in_usual_order

# How files of the formats that `decode` takes begin: JPEG, PNG, WebP, GIF, BMP, TIFF, PPM,
# JPEG 2000, AVIF and HEIC.
_PHOTO_START = re.compile(
    rb"\xff\xd8|\x89PNG|RIFF|GIF8|BM|II|MM|P[0-9fy]|\xff\x4f|....(jP  |ftyp)", re.DOTALL
)


@dataclass
class SplitReport:
    examples: int = 0
    classes: dict[str, int] = field(default_factory=dict)
    unlabelled: int = 0
    problem: str | None = None
    """Why the split cannot be read, if it cannot."""


@dataclass(frozen=True, slots=True)
class Copy:
    source: str
    split: str
    label: str | None


@dataclass(frozen=True)
class Duplicates:
    """Examples with the same content."""

    copies: list[Copy]
    across_splits: bool
    labels_differ: bool


@dataclass(frozen=True, slots=True)
class LeftOut:
    source: str
    reason: str


@dataclass(frozen=True)
class Inspection:
    source: str
    layout: str
    splits: dict[str, SplitReport]
    """A source without splits has one, named "all"."""
    learn: list[str]
    """The splits that `learn` takes."""
    evaluate: list[str]
    left_out: list[LeftOut]
    duplicates: list[Duplicates]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def inspect_source(path: Path, reading: Reading) -> Inspection:
    """Reads every split, or the one that `reading` names. Each file is read once, for its hash."""
    notes: list[str] = []
    log, reading = Log(notes.append), replace(reading, purpose="inspect")
    splits = in_usual_order(find_splits(path, reading, log))
    shown = chosen_splits(str(path), splits, reading) if reading.split else list(splits)
    census = _Census(log)
    reports = {_title(name): census.take(_title(name), splits[name], reading) for name in shown}
    if all(problems := [report.problem for report in reports.values()]):
        raise EverkenError(problems[0])
    return Inspection(
        source=str(path),
        layout=" and ".join(log.layouts),
        splits=reports,
        learn=_taken(str(path), splits, reading, "learn"),
        evaluate=_taken(str(path), splits, reading, "evaluate"),
        left_out=[LeftOut(*entry) for entry in log.left_out.items()],
        duplicates=census.duplicates(),
        notes=list(dict.fromkeys(notes)),
    )


def _title(split: str) -> str:
    return "all" if split == WHOLE else split


def _taken(source: str, splits: Splits, reading: Reading, purpose: Purpose) -> list[str]:
    try:
        return list(map(_title, chosen_splits(source, splits, replace(reading, purpose=purpose))))
    except EverkenError:
        return []


class _Census:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._first: dict[bytes, Copy] = {}
        self._later: dict[bytes, list[Copy]] = defaultdict(list)

    def take(self, split: str, reader: Reader, reading: Reading) -> SplitReport:
        counts: Counter[str | None] = Counter()
        try:
            for part in at_depth(reader(self._log), reading):
                for source, label, digest in self._usable(part):
                    counts[label] += 1
                    copy = Copy(source, split, label)
                    if self._first.setdefault(digest, copy) is not copy:
                        self._later[digest].append(copy)
        except EverkenError as error:
            return SplitReport(problem=str(error))
        classes = sorted((label, count) for label, count in counts.items() if label is not None)
        return SplitReport(counts.total(), dict(classes), counts[None])

    def _usable(self, part: Part) -> Iterator[tuple[str, str | None, bytes]]:
        for row, label in enumerate(labels_of(part)):
            source = part.source_of(row) if isinstance(part, Vectors) else str(part.source)
            try:
                yield source, label and clean_label(label), _digest(part, row)
            except BadExample as error:
                self._log.left_out[source] = str(error).removeprefix(f"{source}: ")

    def duplicates(self) -> list[Duplicates]:
        """Those that cross splits come first, since they flatter an evaluation."""
        sets = ([self._first[digest], *later] for digest, later in self._later.items())
        found = [
            Duplicates(
                copies,
                across_splits=len({copy.split for copy in copies}) > 1,
                labels_differ=len({copy.label for copy in copies} - {None}) > 1,
            )
            for copies in sets
        ]
        return sorted(found, key=lambda one: (not one.across_splits, not one.labels_differ))


def _digest(part: Part, row: int) -> bytes:
    if isinstance(part, Vectors):
        return part.digest_of(row)
    content = part.load()
    if isinstance(content, bytes) and not _PHOTO_START.match(content):
        raise BadExample("not a photo" if content else "the file is empty")
    return digest_of(content)
