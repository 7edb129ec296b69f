"""Where everken keeps its cache, and writing a file so that nobody sees half of it."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from everken.errors import StorageError, cause


def cache_folder() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("EVERKEN_CACHE") or user_cache_dir("everken"))


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """An empty file to fill, which then takes the place of `path` and keeps its permissions.

    A link stays a link: the file that it points to is replaced.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:12]}.draft")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise StorageError(f"{path}: {cause(error)}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """`drafting`, for a caller that writes bytes."""
    with drafting(path) as draft, draft.open("wb") as file:
        yield file


def drafts_of(path: Path) -> list[Path]:
    """What killed writers of `path` left behind, with any journals of theirs."""
    target = Path(os.path.realpath(path))
    return list(target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 12}*"))
