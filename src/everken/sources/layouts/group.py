"""The files of one split, or of a whole folder that has no splits."""

from dataclasses import dataclass
from functools import cached_property

from everken.errors import EverkenError
from everken.sources.labels import a_few
from everken.sources.reading import Reading
from everken.sources.trees import Tree


@dataclass(frozen=True)
class Group:
    tree: Tree
    examples: list[str]
    """Its photos or, for a text model, its text files."""
    lists: list[str]
    """Files that may hold its labels."""
    everything: list[str]
    """The photos of every split, any of which a list may name."""
    ignored_levels: frozenset[int] = frozenset()
    """Levels of folders that are no part of a label: a wrapper, or the split's own."""
    split: str | None = None
    by_list: bool = False
    """Only its lists say which photos belong to this split."""

    def folder_of(self, name: str) -> str:
        """The class folder of a file, or "" for one at the top."""
        folders = name.split("/")[:-1]
        return "/".join(f for level, f in enumerate(folders) if level not in self.ignored_levels)

    @cached_property
    def by_location(self) -> dict[str, str]:
        return {self.tree.location(name): name for name in self.examples}

    @cached_property
    def class_folders(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.folder_of, self.examples))))


def no_examples(tree: Tree, reading: Reading, names: list[str]) -> EverkenError:
    """`names` are the files that it holds instead."""
    where = "zip file" if tree.zipped else "folder"
    what = "texts" if reading.reads == "text" else f"{reading.files.noun}s"
    instead = f", only {a_few(names, quoted=False)}" if names else ""
    if reading.reads == "text" or any("." not in name.rpartition("/")[2] for name in names):
        instead += "; a file is known by its extension, such as .jpg or .txt"
    return EverkenError(f"{tree.root}: the {where} holds no {what}{instead}")
