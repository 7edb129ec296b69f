"""Facts about an encoder's files that are slow to find, kept in the cache as JSON."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from everken.encoders.spec import file_hash, fingerprint_of
from everken.errors import StorageError
from everken.files import cache_folder, replacing

_SLOW_TO_HASH = 200_000_000


def remembered(topic: str, key: str, find: Callable[[], Any]) -> Any:
    """`key` must differ whenever the answer could. An unusable cache costs only time."""
    path = cache_folder() / topic / f"{key}.json"
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    found = find()
    with suppress(OSError, StorageError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(json.dumps(found).encode())
    return found


def remembered_hash(path: Path) -> str:
    """A gigabyte takes seconds to hash, so that is done again only once the file has changed."""
    stat = path.stat()
    if stat.st_size < _SLOW_TO_HASH:
        return file_hash(path)
    stamp = (str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return remembered("hashes", fingerprint_of(*stamp), lambda: file_hash(path))
