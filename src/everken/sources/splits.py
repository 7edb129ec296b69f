"""Train, validation and test, in their usual spellings, and which of them a verb takes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain

from everken.errors import EverkenError, option
from everken.sources.items import Part, Vectors
from everken.sources.log import Log, silent
from everken.sources.reading import Reading

Reader = Callable[[Log], Iterator[Part]]
Splits = dict[str, Reader]
"""A reader for each split. A source without splits has one, named WHOLE."""

WHOLE = ""
_SPELLINGS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "validate", "dev"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_SPLITS = {word: split for split, words in _SPELLINGS.items() for word in words}
_FILLER = "set|data|dataset|split|image|img|photo|file|label|list|seg|v"
_WORD = re.compile(rf"({'|'.join(_SPLITS)})(?:(?:{_FILLER})s?)?")


@lru_cache(maxsize=1024)
def _parsed(name: str) -> tuple[str | None, str]:
    """The one split that a name mentions, and the words that say something else."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    splits = {_SPLITS[found[1]] for word in words if (found := _WORD.fullmatch(word))}
    rest = [w for w in words if not _WORD.fullmatch(w) and not re.fullmatch(f"({_FILLER})s?", w)]
    return splits.pop() if len(splits) == 1 else None, " ".join(rest)


def split_named(name: str) -> str | None:
    """The split that `Train`, `val2017` or `test_images` is. A `test tube` is none."""
    split, rest = _parsed(name)
    return None if rest else split


def split_mentioned(path: str) -> str | None:
    """The split of a file such as `digits_train.csv` or `data/test/0.parquet`."""
    *folders, name = path.split("/")
    return _parsed(name)[0] or next(filter(None, map(split_named, reversed(folders))), None)


def splits_among(folders: Iterable[str]) -> dict[str, str]:
    """The split of each folder that is one. `signs_train` is, if `signs_test` lies beside it."""
    parsed = {folder: _parsed(folder) for folder in folders}
    partners = Counter(rest for split, rest in set(parsed.values()) if split)
    return {
        folder: split
        for folder, (split, rest) in parsed.items()
        if split and (not rest or partners[rest] > 1)
    }


def in_usual_order(splits: Splits) -> Splits:
    return {name: splits[name] for name in (*_SPELLINGS, *splits) if name in splits}


def chosen_splits(source: str, splits: Splits, reading: Reading) -> list[str]:
    asked = reading.split
    if asked is None:
        return _by_purpose(source, splits, reading)
    for name in (asked, split_named(asked)):
        if name in splits:
            return [name]
    if asked == "all":
        return list(splits)
    if WHOLE not in splits:
        raise EverkenError(f"{source}: has no split {asked!r}, only {', '.join(splits)}")
    if split_named(asked) in (None, *_SPELLINGS.keys() - {split_mentioned(source)}):
        raise EverkenError(f"{source}: is not divided into splits, so it has no {asked!r}")
    return [WHOLE]


def _by_purpose(source: str, splits: Splits, reading: Reading) -> list[str]:
    if len(splits) == 1 or reading.purpose == "predict":
        return list(splits)
    wanted = ("test", "validation") if reading.purpose == "evaluate" else ("train",)
    present = [name for name in wanted if name in splits]
    if not present:
        raise EverkenError(
            f"{source}: has no {' or '.join(wanted)} split; "
            f"choose among {', '.join(splits)} with {option('split')}"
        )
    if len(present) > 1 and reading.wants_labels:
        # A competition keeps its test labels to itself.
        present = [name for name in present if _is_labelled(splits[name])] or present
    return present[:1]


def _is_labelled(reader: Reader) -> bool:
    try:
        first = next(reader(silent()))
    except (EverkenError, StopIteration):
        return False
    return isinstance(first, Vectors) or (first.label is not None and not first.guessed)


def read_chosen(
    source: str, splits: Mapping[str, Reader], reading: Reading, log: Log
) -> Iterator[Part]:
    """The parts of the split that the reading asks for. A choice made for the user is noted."""
    splits = in_usual_order(dict(splits))
    chosen = chosen_splits(source, splits, reading)
    others = [name for name in splits if name not in chosen]
    if others:
        hint = "" if reading.split else f"; choose another with {option('split')}"
        log.say(f"{source}: using the {chosen[0]} split, not {' or '.join(others)}{hint}")
    elif chosen != [WHOLE] and reading.purpose != "predict" and not reading.split:
        log.say(f"{source}: using the {chosen[0]} split, its only one")
    return chain.from_iterable(splits[name](log) for name in chosen)
