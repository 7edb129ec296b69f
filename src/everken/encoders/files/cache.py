"""Facts about an encoder's files that are slow to find, kept in the cache as JSON."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from everken.errors import StorageError
from everken.files import cache_folder, replacing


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
