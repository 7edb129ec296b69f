"""What the page offers for labelling: cards, groups and verdicts.

Each names classes by label and id together, so that acting on it later can be checked.
"""

from collections.abc import Collection
from dataclasses import dataclass

from everken.inference.fitted import FittedModel
from everken.inference.predict import Question, predictions
from everken.model.model import Model
from everken.pile.results import SortedItem
from everken.pile.sort import sort
from everken.pile.suggest import suggest
from everken.results import example_id
from everken.store.rows import Rows

_GROUP_SHOWN = 24


@dataclass(frozen=True)
class NamedClass:
    id: int
    label: str


@dataclass(frozen=True)
class ScoredClass(NamedClass):
    probability: float


@dataclass(frozen=True)
class Opinion:
    """`unknown` is null while there are too few examples to tell, and `unsure` while no precision
    is required."""

    candidates: list[ScoredClass]
    unknown: bool | None
    unsure: bool | None
    window: tuple[int, ...] | None


@dataclass(frozen=True)
class InboxItem:
    id: str
    source: str
    text: str | None


@dataclass(frozen=True)
class Card(Opinion, InboxItem):
    """An item worth labelling, and how many items, itself included, it stands for."""

    stands_for: int


@dataclass(frozen=True)
class Group:
    """The surest `items` of `count` similar ones. `guess` is null if they may be a new class."""

    guess: NamedClass | None
    items: list[InboxItem]
    count: int


@dataclass(frozen=True)
class Groups:
    groups: list[Group]
    estimated_accuracy: float | None
    accuracy_range: tuple[float, float] | None


def opinions(
    fitted: FittedModel | None, ids: dict[str, int], rows: Rows, top: int
) -> list[Opinion]:
    """A class that has gone since the model was fitted is left out."""
    if fitted is None:
        return [Opinion([], None, None, None)] * len(rows.labels)
    return [
        Opinion(
            [ScoredClass(ids[c.label], c.label, c.probability) for c in one.top if c.label in ids],
            one.unknown,
            one.unsure,
            one.window,
        )
        for one in predictions(fitted, [rows], Question(top), lambda *_: [])
    ]


def cards(model: Model, pile: Rows, count: int, top: int, keep: Collection[str]) -> list[Card]:
    """The items most worth labelling, best first, and then any of `keep` still unlabelled."""
    if not pile.digests:
        return []
    fitted, taught = model.beside(pile)
    chosen = {one.index: one.stands_for for one in suggest(fitted, taught, pile, count)}
    for index, digest in enumerate(pile.digests):
        if example_id(digest) in keep and digest not in taught.digests:
            chosen.setdefault(index, 1)
    if not chosen:
        return []
    rows = pile.pick(list(chosen))
    judged = opinions(fitted, model.class_ids(), rows, top)
    return [
        Card(example_id(row.digest), row.source, row.text, **vars(one), stands_for=stands_for)
        for row, one, stands_for in zip(rows.each(), judged, chosen.values(), strict=True)
    ]


def groups(model: Model, pile: Rows) -> Groups:
    """The unlabelled items of each class, largest first, and then each possible new class."""
    if not pile.digests:
        return Groups([], None, None)
    sorting, ids = sort(*model.beside(pile), pile), model.class_ids()
    filed: dict[str, list[SortedItem]] = {}
    for item in sorted(sorting.items, key=lambda item: -(item.probability or 0)):
        if item.group is None and item.label in ids and not item.taught:
            filed.setdefault(item.label, []).append(item)
    largest_first = sorted(filed.items(), key=lambda pair: -len(pair[1]))
    found = [_group(NamedClass(ids[label], label), items) for label, items in largest_first]
    found += [_group(None, items) for items in sorting.new_groups.values()]
    return Groups(found, sorting.estimated_accuracy, sorting.accuracy_range)


def _group(guess: NamedClass | None, items: list[SortedItem]) -> Group:
    shown = [InboxItem(item.id, item.source, item.text) for item in items[:_GROUP_SHOWN]]
    return Group(guess, shown, len(items))
