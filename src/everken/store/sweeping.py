"""Zeroing the unused middle of each B-tree page of a model file.

Secure deletion zeroes a deleted row, and every page that is freed. It misses the copy that stays
behind when SQLite rearranges a page to make room. Such copies lie between the page's cell
pointers and its cells, where SQLite never reads, so they can be overwritten without a journal.
The layout is that of "B-tree Pages" in SQLite's description of its file format.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from everken.errors import Damaged

_BLOCK_BYTES = 2**22
_FILE_HEADER = 100
# SQLite keeps this page for its locks, and Windows refuses to read it.
_LOCK_OFFSET = 2**30
# The size of a B-tree page's header, by its first byte. Any other page begins with a page number,
# whose first byte is 0 in a file of up to this many pages.
_HEADER_SIZES = np.zeros(256, int)
_HEADER_SIZES[[2, 5, 10, 13]] = 12, 12, 8, 8
MOST_PAGES = 2**24 - 1


def sweep(path: Path, pages: int, page_size: int, where: str) -> None:
    """The caller holds the exclusive lock, and must do nothing more under it afterwards: on POSIX,
    closing a file drops all of the process's locks on it."""
    file_size, turn = pages * page_size, threading.Lock()

    def sweep_block(block: int) -> None:
        first = block + page_size * (block == _LOCK_OFFSET)
        data = np.empty(min(block + _BLOCK_BYTES, file_size) - first, np.uint8)
        with turn:
            file.seek(first)
            if file.readinto(data.data) != len(data):
                raise Damaged(where, "it is cut short")
        for start, end in _stale_gaps(data, page_size, first == 0, where):
            with turn:
                file.seek(first + start)
                file.write(bytes(end - start))

    # One thread reads while the other searches.
    with path.open("r+b", buffering=0) as file, ThreadPoolExecutor(2) as pool:
        list(pool.map(sweep_block, range(0, file_size, _BLOCK_BYTES)))
        os.fsync(file.fileno())


def _stale_gaps(data: np.ndarray, page_size: int, begins_file: bool, where: str) -> list[list[int]]:
    """The stretches of these whole pages that are unused, and not yet zero."""
    pages = np.arange(0, len(data), page_size)
    headers = pages + _FILE_HEADER * (begins_file & (pages == 0))
    in_tree = _HEADER_SIZES[data[headers]] > 0
    pages, headers = pages[in_tree], headers[in_tree]

    def two_bytes(places: np.ndarray) -> np.ndarray:
        return 256 * data[places].astype(int) + data[places + 1]

    pointers = headers + _HEADER_SIZES[data[headers]]
    starts, ends = pointers + 2 * two_bytes(headers + 3), pages + two_bytes(headers + 5)
    broken = (ends > pages + page_size) | (starts > ends)
    # One reduction covers each gap and, to be ignored, each stretch between two.
    unused = np.flatnonzero(~broken & (starts < ends))
    bounds = np.column_stack([starts, ends])[unused].ravel()
    stale = unused[np.maximum.reduceat(data, bounds[bounds < len(data)])[::2] > 0]
    # A damaged header must not cost any cell that can still be read.
    for n in stale:
        broken[n] = (data[pointers[n] : starts[n]].view(">u2") < ends[n] - pages[n]).any()
    if broken.any():
        raise Damaged(where, "a page is broken or missing")
    return np.column_stack([starts, ends])[stale].tolist()
