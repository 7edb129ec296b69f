"""Where everken keeps its cache, and writing a file so that nobody sees half of it."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from everken.errors import StorageError, cause

_DRAFT = ".everken-draft"


def cache_folder() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("EVERKEN_CACHE") or user_cache_dir("everken"))


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """An empty file to fill, which then takes the place of `path` and keeps its permissions.

    A link stays a link: the file that it points to is replaced.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{os.getpid()}-{uuid.uuid4().hex[:12]}{_DRAFT}")
    try:
        remove_stale_drafts(target.parent)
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


def remove_stale_drafts(folder: Path) -> None:
    """Those of writers that were killed, with any journals of theirs."""
    for draft in folder.glob(f".*{_DRAFT}*"):
        writer = draft.name[1:].partition("-")[0]
        if writer.isdecimal() and not _is_running(int(writer)):
            with suppress(OSError):
                draft.unlink()


def _is_running(process: int) -> bool:
    if os.name != "posix":
        return False  # Windows itself refuses to delete a file that is open.
    try:
        os.kill(process, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        return True
    return True
