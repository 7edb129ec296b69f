"""Which items of the inbox each person is offered next, as cards or in groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from everken.pile.results import SortedItem
from everken.pile.sort import sort
from everken.serve.inbox import Inbox
from everken.serve.loans import Loans
from everken.serve.offers import InboxItem, NamedClass, Opinion, opinions
from everken.serve.ranking import Ranker

_GROUP_SHOWN, _GROUPS_LENT = 24, 3


@dataclass(frozen=True)
class Card(Opinion, InboxItem):
    """An item worth labelling, and how many items, itself included, it stands for."""

    stands_for: int


@dataclass(frozen=True)
class Cards:
    """An `outdated` offer does not reflect the latest changes yet. `elsewhere` counts the items
    that other people have."""

    items: list[Card]
    outdated: bool
    elsewhere: int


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
    elsewhere: int


class Dealer:
    def __init__(self, inbox: Inbox, loans: Loans) -> None:
        self.inbox, self.loans, self.model = inbox, loans, inbox.model
        self.ranker = Ranker(inbox)

    def cards(self, tab: str | None, count: int, top: int, keep: Sequence[str]) -> Cards:
        """Those of `keep` that still wait, and then the items most worth labelling."""
        ranker = self.ranker
        ranking = ranker.recent(count, self.loans.people(tab)) if tab else ranker.exact(count)
        basis = ranker.basis()
        ids = self.loans.lend(tab, keep, [*ranking.stands_for], count, basis.waiting)
        items, rows, declined = [], self.inbox.rows(ids), self.inbox.declined()
        if rows.digests and basis.model == ranking.basis.model:
            most = top + max(map(len, declined.values()), default=0)
            judged = opinions(ranking.fitted, ranking.class_ids, rows, most)
            for item, opinion in zip(map(InboxItem.of, rows.each()), judged, strict=True):
                left = [c for c in opinion.candidates if c.label not in declined.get(item.id, ())]
                opinion = replace(opinion, candidates=left[:top])
                stands_for = ranking.stands_for.get(item.id, 1)
                items.append(Card(**vars(item), **vars(opinion), stands_for=stands_for))
        return Cards(items, ranking.basis != basis, len(self.loans.elsewhere(tab) & basis.waiting))

    def groups(self, tab: str | None) -> Groups:
        """The unlabelled items of each class, largest first, and then each possible new class."""
        if not (pile := self.inbox.rows()).digests:
            return Groups([], None, None, 0)
        ids, sorting = self.model.class_ids(), sort(*self.model.beside(pile), pile, for_review=True)
        self.loans.note_activity(tab)
        waiting, declined = self.inbox.waiting(), self.inbox.declined()
        free = waiting - self.loans.elsewhere(tab)
        filed: dict[str, list[SortedItem]] = {}
        for item in sorted(sorting.items, key=lambda item: -(item.probability or 0)):
            is_offered = item.id in free and item.label not in declined.get(item.id, ())
            if is_offered and item.group is None and item.label in ids:
                filed.setdefault(item.label, []).append(item)
        largest_first = sorted(filed.items(), key=lambda pair: -len(pair[1]))
        found = [_group(NamedClass(ids[label], label), items) for label, items in largest_first]
        new = ([one for one in items if one.id in free] for items in sorting.new_groups.values())
        found += [_group(None, items) for items in new if items]
        first = [item.id for group in found[:_GROUPS_LENT] for item in group.items]
        self.loans.lend(tab, [], first, len(first), first)
        return Groups(
            found, sorting.estimated_accuracy, sorting.accuracy_range, len(waiting - free)
        )


def _group(guess: NamedClass | None, items: list[SortedItem]) -> Group:
    shown = [InboxItem(item.id, item.source, item.text) for item in items[:_GROUP_SHOWN]]
    return Group(guess, shown, len(items))
