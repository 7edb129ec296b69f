"""What `suggest` and `sort` return."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from everken.answers.results import Results
from everken.sources.labels import UNKNOWN

UNSURE = "unsure"
NEW_PREFIX = "new-"


@dataclass(frozen=True, kw_only=True)
class PileItem:
    """One item of a pile, with the model's best guess at it."""

    source: str
    label: str | None
    """None while the model has no classes."""
    probability: float | None
    id: str
    """The id that it has, or will have, as a taught example."""
    index: int
    """Its position in the pile."""
    location: str | None = None
    """Where it can be read again from any folder. None if it was given in memory."""
    text: str | None = None

    @property
    def answer(self) -> str | None:
        """The label, or None where the model does not stand behind it, as for any suggestion."""
        return None

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "similar"}
        return {"source": self.source, "answer": self.answer} | fields


@dataclass(frozen=True, kw_only=True)
class Suggestion(PileItem):
    """An item worth labelling."""

    stands_for: int
    """How many items, itself included, are more like it than like any other suggestion or
    taught example."""
    similar: list[int] = field(repr=False)
    """The positions in the pile of those other items, the most alike first."""


@dataclass(frozen=True, kw_only=True)
class SortedItem(PileItem):
    """An item and where it belongs. `label` is the best guess even when it is set aside."""

    taught: bool
    """The model holds it, so its label is no guess."""
    group: str | None
    """None if it is filed under `label`; otherwise "unsure", or "new-1", "new-2" and so on."""

    @property
    def answer(self) -> str | None:
        """The class that it is filed under. None if it is set aside, or a taught stranger."""
        return None if self.group or self.label == UNKNOWN else self.label


@dataclass(frozen=True)
class Sorting:
    """A sorted pile. Estimates are None while there are too few examples to make them."""

    items: list[SortedItem] = field(repr=False)
    """In the pile's order."""
    estimated_accuracy: float | None
    """The share of the whole pile whose best guess is right."""
    estimated_filed_accuracy: float | None
    """The same, among the items filed under a class."""
    accuracy_range: tuple[float, float] | None = None
    """Where the true share lies in about nine piles of ten, allowing for items of no class."""
    filed_accuracy_range: tuple[float, float] | None = None
    revision: str | None = field(default=None, compare=False, repr=False)
    """The revision of the model that sorted it."""
    rows: Results[Any] = field(default_factory=Results, repr=False, compare=False)
    """The items, and in its place a Prediction with an `error` for each row that is unreadable."""

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each of the pile's, on a DataFrame's own index."""
        return self.rows.to_frame()

    def _repr_html_(self) -> str | None:
        return self.rows._repr_html_()

    @property
    def classes(self) -> dict[str, int]:
        """How many items are filed under each class, in label order."""
        filed = (item.label for item in self.items if item.group is None and item.label)
        return dict(sorted(Counter(filed).items()))

    @property
    def unsure(self) -> list[SortedItem]:
        return [item for item in self.items if item.group == UNSURE]

    @property
    def new_groups(self) -> dict[str, list[SortedItem]]:
        """The candidates for new classes, from "new-1" on."""
        groups: dict[str, list[SortedItem]] = {}
        for item in self.items:
            if item.group and item.group != UNSURE:
                groups.setdefault(item.group, []).append(item)
        return dict(sorted(groups.items(), key=lambda pair: int(pair[0].removeprefix(NEW_PREFIX))))

    def to_dict(self) -> dict[str, Any]:
        return {
            "count": len(self.items),
            "estimated_accuracy": self.estimated_accuracy,
            "estimated_filed_accuracy": self.estimated_filed_accuracy,
            "accuracy_range": self.accuracy_range and list(self.accuracy_range),
            "filed_accuracy_range": self.filed_accuracy_range and list(self.filed_accuracy_range),
            "classes": self.classes,
            "unsure": len(self.unsure),
            "new_groups": {name: len(items) for name, items in self.new_groups.items()},
            "items": [item.to_dict() for item in self.items],
        }
