"""The papers' data sets and any folder of a user's, divided into disjoint sets of classes."""

import hashlib
import json
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from everken.errors import EverkenError
from everken.research.data import class_splits
from everken.research.data.decoding import load_images
from everken.research.data.images import ImageSet, pool
from everken.research.data.toys import TOYS, toy_images

PART_NAMES = {
    "train": "train",
    "images_background": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "images_evaluation": "test",
}
Names = Sequence[str]
Parts = Mapping[str, Names]
Division = tuple[Names, Names, Names]


@dataclass(frozen=True)
class Splits:
    train: ImageSet
    validation: ImageSet
    test: ImageSet

    def fingerprint(self) -> str:
        """Of the classes and their sizes. Pixels are left out: decoders differ slightly."""
        parts = [(p.names, p.counts.tolist()) for p in (self.train, self.validation, self.test)]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Benchmark:
    folder: str
    classes: int
    divide: Callable[[Names, Parts], Division]


def _shuffled(names: Names) -> list[str]:
    # Only `random()` is promised to give the same sequence in every version of Python.
    stream = random.Random(0)
    return sorted(sorted(names), key=lambda _: stream.random())


def _omniglot(_: Names, parts: Parts) -> Division:
    if set(parts) != {"train", "test"} or len(parts["train"]) != 964:
        raise EverkenError("Omniglot needs its 964 background characters as the train part")
    background = _shuffled(parts["train"])
    return background[:763], background[763:963], parts["test"]


def _omniglot_1100(names: Names, _: Parts) -> Division:
    order = _shuffled(names)
    return order[:1100], order[1100:1200], order[1200:]


def _holding_out(names: Names, validation: Names, test: Names) -> Division:
    held_out = {*validation, *test}
    if missing := sorted(held_out - set(names)):
        raise EverkenError(f"the standard split needs a class named {missing[0]!r}")
    return [name for name in names if name not in held_out], validation, test


def _cifar_100(names: Names, _: Parts) -> Division:
    # The authors validate on their training classes; we keep seven of the seventy apart.
    return names[:63], names[63:70], names[70:]


def _cifar_fs(names: Names, _: Parts) -> Division:
    spelling = {"crab": "cra"} if "cra" in names else {}  # As the Hub's copy has it.
    validation = [spelling.get(name, name) for name in class_splits.CIFAR_FS_VALIDATION]
    return _holding_out(names, validation, class_splits.CIFAR_FS_TEST)


def _mini_imagenet(names: Names, _: Parts) -> Division:
    validation, test = class_splits.MINI_IMAGENET_VALIDATION, class_splits.MINI_IMAGENET_TEST
    return _holding_out(names, validation, test)


def _flowers(names: Names, _: Parts) -> Division:
    order = sorted(names, key=lambda name: (int(re.sub(r"\D", "", name) or 0), name))
    validation = [order[number - 1] for number in class_splits.FLOWERS_VALIDATION]
    return _holding_out(names, validation, [order[n - 1] for n in class_splits.FLOWERS_TEST])


def _own(names: Names, parts: Parts) -> Division:
    """A user's parts are kept if they hold different classes; else 60/20/20 of the classes."""
    given = [parts.get(part, ()) for part in ("train", "validation", "test")]
    train, validation, test = given
    if train and test and sum(map(len, given)) == len(names):
        if validation:
            return train, validation, test
        order, fifth = _shuffled(train), len(train) // 5
        return order[fifth:], order[:fifth], test
    order, fifth = _shuffled(names), len(names) // 5
    return order[2 * fifth :], order[:fifth], order[fifth : 2 * fifth]


BENCHMARKS = {
    "omniglot": Benchmark("omniglot", 1623, _omniglot),
    "omniglot-1100": Benchmark("omniglot", 1623, _omniglot_1100),
    "cifar100": Benchmark("cifar100", 100, _cifar_100),
    "cifar-fs": Benchmark("cifar100", 100, _cifar_fs),
    "mini-imagenet": Benchmark("mini-imagenet", 100, _mini_imagenet),
    "flowers102": Benchmark("flowers102", 102, _flowers),
}


def load_dataset(name: str, data: Path | None, size: int, channels: int) -> Splits:
    """A toy or benchmark by name, or a folder by its path from `data` (`.` is `data` itself)."""
    if name in TOYS:
        if channels != 3:
            raise EverkenError(f"{name} is in colour, so it needs 3 channels")
        return Splits(*(toy_images(name, part, size) for part in ("train", "validation", "test")))
    folder = locate(name, data)
    parts = {
        part: pool([load_images(source, size, channels) for source in sources])
        for part, sources in _find_parts(folder).items()
    }
    division = divide_classes(name, {part: images.names for part, images in parts.items()}, folder)
    return Splits(*(pool(list(parts.values()), sorted(names)) for names in division))


def divide_classes(name: str, parts: Parts, folder: Path) -> Division:
    """The training, validation and test classes, given those of each of the source's parts."""
    names = sorted({label for labels in parts.values() for label in labels})
    benchmark = BENCHMARKS.get(name)
    if benchmark and len(names) != benchmark.classes:
        raise EverkenError(f"{name} has {benchmark.classes} classes, but {folder} has {len(names)}")
    division = (benchmark.divide if benchmark else _own)(names, parts)
    for one, other in combinations(division, 2):
        if shared := sorted(set(one) & set(other)):
            raise EverkenError(f"class {shared[0]!r} of {folder} is in two class splits")
    return division


def locate(name: str, data: Path | None) -> Path:
    """A data set's folder. A benchmark may be in `data`, or be `data` itself."""
    own = BENCHMARKS[name].folder if name in BENCHMARKS else name
    if data is None and not Path(own).is_absolute():
        wanted = "of your classes" if name == "." else f"that holds {own}/"
        raise EverkenError(f"this recipe needs --data DIR, the folder {wanted}")
    folder = (data or Path()) / own
    if folder.is_dir():
        return folder
    if data and data.is_dir() and name in BENCHMARKS and data.resolve().name == own:
        return data
    raise EverkenError(
        f"no data set at {folder}: it needs Parquet files in the Hub's layout or a folder for "
        "each class (docs/papers/research.md says where to get the papers' data)"
    )


def _find_parts(folder: Path) -> dict[str, list[Path]]:
    """Sources by part: `train-*.parquet` files, `train/` folders, or the folder as a whole."""
    parts: dict[str, list[Path]] = {}
    places = {folder, folder / "data", folder / folder.name}  # Where Hub repositories keep them.
    files = sorted(file for place in places for file in place.glob("*.parquet"))
    for file in files:
        if not file.name.startswith("."):
            parts.setdefault(PART_NAMES.get(file.stem.split("-")[0], "train"), []).append(file)
    if not parts:
        for child in sorted(folder.iterdir()):
            part = PART_NAMES.get(child.name.lower())
            if part and child.is_dir() and any(entry.is_dir() for entry in child.iterdir()):
                parts.setdefault(part, []).append(child)
    return parts or {"train": [folder]}
