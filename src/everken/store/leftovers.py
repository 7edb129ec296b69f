"""What everken keeps outside a model file, and must clear when the model forgets."""

import glob
import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from everken.errors import StorageError, cause, counted
from everken.files import remove_stale_drafts
from everken.store.cache import EmbeddingCache
from everken.store.ids import ID_DIGITS, example_id

_PICTURE_FOLDERS = ("thumbnails", "inbox")


def beside(model: Path, ending: str) -> Path:
    """`MODEL.ending`, beside the file itself where `model` is a link."""
    return Path(f"{os.path.realpath(model)}.{ending}")


def free_damaged_name(model: Path) -> Path:
    """An earlier repair's file may be the last to hold what that one lost."""
    endings = chain(["damaged"], (f"damaged-{number}" for number in count(2)))
    return next(path for ending in endings if not (path := beside(model, ending)).exists())


def damaged_files(model: Path | None) -> list[Path]:
    """Those that repairs kept."""
    found = (
        path
        for name in _names(model)
        for path in name.parent.glob(f"{glob.escape(name.name)}.damaged*")
        if re.fullmatch(r"\.damaged(-\d+)?", path.name.removeprefix(name.name))
    )
    return sorted(found)


def _names(model: Path | None) -> set[Path]:
    """Earlier releases kept their files beside a link, and not beside the file itself."""
    if model is None:
        return set()
    return {Path(os.path.realpath(model.parent), model.name), Path(os.path.realpath(model))}


def inbox_items_among(model: Path | None, digests: Collection[bytes]) -> int:
    ids = set(map(example_id, digests))
    items = (path for name in _names(model) for path in Path(f"{name}.inbox").glob("*.json"))
    return sum(path.stem in ids for path in items)


def forget_outside(model: Path | None, digests: Collection[bytes]) -> list[str]:
    """Erase these contents' cached embeddings, pictures and inbox items, and the files that
    repairs and unfinished tunings kept. Returns what went that the user may miss."""
    ids, damaged = set(map(example_id, digests)), damaged_files(model)
    waiting = inbox_items_among(model, digests)
    try:
        EmbeddingCache.shared().forget(digests)
        for path in damaged:
            path.unlink(missing_ok=True)
        for name in _names(model):
            with suppress(FileNotFoundError):
                shutil.rmtree(f"{name}.tuning")
            EmbeddingCache(Path(f"{name}.pending")).clear()
            for folder in _PICTURE_FOLDERS:
                for path in Path(f"{name}.{folder}").glob("*"):
                    if path.name.lstrip(".")[:ID_DIGITS] in ids:
                        path.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"{error.filename}: cannot erase it ({cause(error)})") from error
    from_inbox = [f"{counted(waiting, 'item')} of the inbox"] if waiting else []
    return from_inbox + [path.name for path in damaged]


def remove_drafts(model: Path | None) -> None:
    """A `save` that was killed leaves a whole copy, under the name of wherever it was going."""
    for folder in {name.parent for name in _names(model)}:
        remove_stale_drafts(folder)
        for draft in folder.glob(f".*.ken.{'[0-9a-f]' * 32}"):  # as format 1's `save` named them
            draft.unlink(missing_ok=True)
