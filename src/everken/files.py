"""Where everken keeps its cache, and writing a file so that nobody sees half of it."""

import os
import platform
import shutil
import stat
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from everken.errors import StorageError, cause

_DRAFT = ".everken-draft"
_HOST = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
_ABANDONED_SECONDS = 24 * 3600


def cache_folder() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("EVERKEN_CACHE") or user_cache_dir("everken"))


def restrict(path: Path, like: Path | None) -> None:
    """Take from a file or folder what rights others lack to the model `like`, if that exists."""
    if like is None or not like.exists():
        return
    own, model = path.stat(), like.stat()
    allowed = model.st_mode & 0o066
    if own.st_gid != model.st_gid:  # this group's members may be mere others to the model
        allowed &= (allowed & 0o006) * 0o011
    allowed |= (allowed & 0o044) >> 2  # whoever may read a folder may enter it
    if own.st_mode & 0o077 & ~allowed:
        path.chmod(stat.S_IMODE(own.st_mode) & (~0o077 | allowed))


@contextmanager
def drafting(path: Path, like: Path | None = None) -> Iterator[Path]:
    """An empty file to fill, which then takes the place of `path`.

    It has the permissions of `path`, restricted to those of `like`. A link stays a link: the file
    that it points to is replaced. A kill leaves the draft behind, so prefer `replacing`.
    """
    with draft_name(path) as draft:
        draft.touch()
        _take_permissions(draft, path, like)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(os.path.realpath(path))


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[BinaryIO]:
    """`drafting`, for a caller that writes bytes. On Linux the file has no name until it is
    whole, so a kill leaves nothing."""
    with draft_name(path) as draft:
        nameless = _nameless_file(draft.parent)
        with nameless or draft.open("xb") as file:
            handle = Path(f"/proc/self/fd/{file.fileno()}") if nameless else draft
            _take_permissions(handle, path, like)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:
                # Without a descriptor, which goes unused, Python 3.11 would not follow the link.
                os.link(handle, draft, src_dir_fd=file.fileno(), follow_symlinks=True)
        draft.replace(os.path.realpath(path))


@contextmanager
def draft_name(path: Path) -> Iterator[Path]:
    """A free name beside `path`. Whatever has it in the end is deleted."""
    folder = Path(os.path.realpath(path)).parent
    draft = folder / f".{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:12]}{_DRAFT}"
    try:
        remove_stale_drafts(folder)
        yield draft
    except OSError as error:
        raise StorageError(f"{path}: {cause(error)}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _nameless_file(folder: Path) -> BinaryIO | None:
    """None where the system or the disk cannot give such a file a name later."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _take_permissions(draft: Path, path: Path, like: Path | None) -> None:
    if path.exists():
        shutil.copymode(path, draft)
    restrict(draft, like)


def remove_stale_drafts(folder: Path) -> None:
    """Those of writers that were killed. Of another host's, only the age can tell."""
    for draft in folder.glob(f".*{_DRAFT}*"):
        host, _, rest = draft.name[1:].partition("-")
        writer = rest.partition("-")[0]
        with suppress(OSError):
            killed = host == _HOST and writer.isdecimal() and not _is_running(int(writer))
            if killed or time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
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
