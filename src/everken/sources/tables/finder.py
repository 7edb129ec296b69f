"""The photo that a list means, though it may leave out the folder or the extension."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import PurePosixPath

from everken.errors import EverkenError
from everken.sources.folders import is_photo
from everken.sources.items import Media
from everken.sources.locations import photo_at
from everken.sources.splits import split_mentioned, split_named
from everken.sources.tables.label_studio import local_names
from everken.sources.trees import Folder, Tree, shared_levels

_MEMBER_OR_ROW = re.compile(r"\.(zip|tm)[/\\]|\]$", re.IGNORECASE)


class Finder:
    """Paths start from the list's own folder. Only if none is there are photos searched for, so
    that a list with one file missing never takes another of the same name."""

    def __init__(
        self, tree: Tree, list_name: str, photos: Callable[[], Iterable[str]], confined: bool
    ) -> None:
        self._tree, self._photos = tree, photos
        self._folder = posixpath.dirname(list_name)
        self._split = split_mentioned(f"{tree.title}/{list_name}")
        self.reaches_out = isinstance(tree, Folder) and not confined
        """Whether the list may name any file on this machine."""
        self._searching = False

    def settle(self, first_paths: Iterable[str]) -> None:
        """Decide from the list's first rows whether it spells its paths out."""
        self._searching = not any(map(self._as_written, first_paths))

    def photo(self, written: str, where: str) -> Media:
        """For a file that is not there, a photo whose loading fails."""
        if found := self.existing(written, where):
            return found
        if not self._may_name(written):
            raise EverkenError(f"{where}: {written} lies outside the folder of the list")
        return self._tree.photo(self._name(written))

    def existing(self, written: str, where: str) -> Media | None:
        if name := self._as_written(written):
            return self._tree.photo(name)
        may_be_inside = self.reaches_out and _MEMBER_OR_ROW.search(written)
        if may_be_inside and (inside := photo_at(self._tree.path(self._name(written)))):
            return inside
        if self._searching or local_names(written) or _is_absolute(written):
            for spelling in local_names(written) or [written]:
                if name := self._search(spelling, where):
                    return self._tree.photo(name)
        # A command's output, saved in another folder, has paths from the working folder.
        return photo_at(written) if self._searching and self.reaches_out else None

    def _name(self, written: str) -> str:
        name = posixpath.join(self._folder, written)
        # Not `normpath`, whose ".." would go another way than the system's through a link.
        return PurePosixPath(name).as_posix() if "./" in name or "//" in name else name

    def _may_name(self, written: str) -> bool:
        if self.reaches_out or not isinstance(self._tree, Folder):
            return True
        name = posixpath.normpath(self._name(written.replace("\\", "/")))
        return not _is_absolute(written) and name.split("/")[0] != ".."

    def _as_written(self, written: str) -> str | None:
        """Though Windows wrote its slashes, or macOS its accents."""
        if not self._may_name(written):
            return None
        forward = written.replace("\\", "/")
        spellings = (written, *(unicodedata.normalize(form, forward) for form in ("NFC", "NFD")))
        return next(filter(self._tree.holds, map(self._name, dict.fromkeys(spellings))), None)

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Photos by their file's name, with and without its extension."""
        index = defaultdict(list)
        for name in filter(is_photo, self._photos()):
            file = _folded(posixpath.basename(name))
            index[file].append(name)
            index[os.path.splitext(file)[0]].append(name)
        return index

    def _search(self, written: str, where: str) -> str | None:
        *folders, file = _folded(written.replace("\\", "/")).split("/")
        folders = [folder for folder in folders if folder not in ("", ".", "..")]
        fits = {name: self._shared_folders(name, folders) for name in self._by_ending.get(file, ())}
        # A path from another machine shares only its end with the file. Any other shares it all.
        least = 0 if _is_absolute(written) else len(folders)
        best = max([least, *fits.values()])
        names = [name for name, shared in fits.items() if shared == best]
        if self._split and not best:
            names = [name for name in names if self._may_hold(name)]
        for narrower in (self._is_below_list, self._is_in_split):
            if len(names) > 1:
                names = list(filter(narrower, names)) or names
        if len(names) > 1:
            first, second = map(self._tree.path, names[:2])
            raise EverkenError(
                f"{where}: {written!r} could be {first} or {second}; write its path in full"
            )
        return names[0] if names else None

    def _shared_folders(self, name: str, folders: list[str]) -> int:
        own = _folded(self._tree.location(name)).split(os.sep)[:-1] if folders else []
        return shared_levels([own[::-1], folders[::-1]])

    def _is_below_list(self, name: str) -> bool:
        return name.startswith(f"{self._folder}/")

    def _is_in_split(self, name: str) -> bool:
        """Labels for ids that both splits use are the training photos' labels."""
        return _split_of(name) == (self._split or "train")

    def _may_hold(self, name: str) -> bool:
        """`train.csv` never means a photo in `test/`. Validation photos may lie in `train/`."""
        return _split_of(name) in (None, self._split) or self._split not in self._splits_present

    @cached_property
    def _splits_present(self) -> set[str | None]:
        folders = {posixpath.dirname(name) for names in self._by_ending.values() for name in names}
        return {_split_of(f"{folder}/") for folder in folders}


def _split_of(name: str) -> str | None:
    return next(filter(None, map(split_named, name.split("/")[:-1])), None)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _is_absolute(written: str) -> bool:
    return bool(re.match(r"[/\\]|[A-Za-z]:", written))
