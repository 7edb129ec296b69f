"""What the folders that `sort` wrote stand for, so that `learn` takes none for more than it is."""

import json
import os
import posixpath
import re
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

from everken.errors import EverkenError
from everken.sources.trees import Folder, Tree

MANIFEST = ".everken-sorted.json"
VERSION = 1
Meanings = Mapping[str, str | None]
"""By folder: the label that it could not be named, or None if it is no class."""


def manifest_text(meanings: Meanings) -> str:
    return json.dumps({"version": VERSION, "folders": meanings}, indent=2, sort_keys=True) + "\n"


class SortedFolders:
    """A folder that has been renamed is no longer listed, and so is a class like any other."""

    def __init__(self, tree: Tree, classes: Collection[str]) -> None:
        # A copy may lack the hidden list, but nothing else has classes with such names.
        groups = {name for name in classes if re.fullmatch(r"new-\d+", name)}
        self._set_aside = groups | {"unsure"} if groups else groups
        self._tree, self._meanings = tree, cache(_read)
        self.label = cache(self._label)

    def _label(self, folder: str, label: str | None) -> str | None:
        """The true label of the tree's `folder`, which by its name alone would be `label`."""
        if label in self._set_aside:
            return None
        tree, parts = self._tree, folder.split("/") if folder else []
        places = [(tree, "/".join(parts[:n]), "/".join(parts[n:])) for n in range(len(parts))]
        if isinstance(tree, Folder) and not folder:  # one of `sorted/*`
            root = Path(os.path.abspath(tree.root))
            places = [(Folder(root.parent), "", root.name)]
        for holder, above, below in places:
            meanings = self._meanings(holder, posixpath.join(above, MANIFEST))
            if meanings.get(below.partition("/")[0], "") is None:
                return None
            if (meant := meanings.get(below)) and label:
                return label.removesuffix(below) + meant
        return label


def _read(tree: Tree, name: str) -> Meanings:
    if not tree.holds(name):
        return {}
    try:
        manifest = json.loads(tree.read(name))
        if manifest["version"] > VERSION:
            raise EverkenError(f"{tree.path(name)}: written by a newer everken; upgrade to read it")
        return {key: value and str(value) for key, value in manifest["folders"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise EverkenError(
            f"{tree.path(name)}: is damaged; delete it, and any folder that is no class"
        ) from error
