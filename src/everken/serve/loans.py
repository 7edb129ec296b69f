"""Lending each person different items of the inbox."""

import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

AWAY_SECONDS = 10
"""A tab that shows the inbox is heard from every second."""
IDLE_SECONDS = 120
FIRM = 4
"""So many of a person's items are at hand in their tab, and go to nobody else."""


@dataclass
class _Loan:
    heard: float
    active: float
    ids: list[str] = field(default_factory=list)
    firm: int = FIRM

    def stands(self, now: float) -> bool:
        return now - self.heard < AWAY_SECONDS and now - self.active < IDLE_SECONDS


class Loans:
    """A loan only steers what is offered. Anyone may label any item."""

    def __init__(self) -> None:
        self._loans: dict[str, _Loan] = {}
        self._lock = threading.Lock()

    def note_presence(self, tab: str | None) -> None:
        with self._lock:
            self._loan(tab)

    def note_activity(self, tab: str | None) -> None:
        with self._lock:
            loan = self._loan(tab)
            if not loan.stands(loan.heard):
                loan.ids = []  # others may have them by now
            loan.active = loan.heard

    def people(self, tab: str | None) -> int:
        """With the caller."""
        with self._lock:
            return len(self._others(tab)) + 1

    def elsewhere(self, tab: str | None) -> set[str]:
        with self._lock:
            return {id_ for loan in self._others(tab) for id_ in loan.ids}

    def lend(
        self,
        tab: str | None,
        keep: Sequence[str],
        ranked: Sequence[str],
        count: int,
        waiting: Collection[str],
    ) -> list[str]:
        """In place of the tab's last loan: those of `keep` that still wait, then the best that are
        free. Someone who would go short gets the last of what others have."""
        with self._lock:
            others = self._others(tab)
            firm = {id_ for loan in others for id_ in loan.ids[: loan.firm]}
            spare = [id_ for loan in others for id_ in reversed(loan.ids[loan.firm :])]
            # The item on show stays, since a key may be on its way down.
            kept = [id_ for id_ in keep if id_ in waiting and (id_ == keep[0] or id_ not in firm)]
            taken = {*kept, *firm, *spare}
            chosen = kept + [id_ for id_ in ranked if id_ in waiting and id_ not in taken]
            short = [id_ for id_ in spare if id_ in waiting and id_ not in kept]
            chosen = (
                chosen[: max(count, len(kept))] + short[: max(min(FIRM, count) - len(chosen), 0)]
            )
            own, mine = self._loan(tab), set(chosen) - firm
            own.ids, own.firm = [id_ for id_ in chosen if id_ in mine], max(FIRM, len(kept))
            for loan in others if tab and own.stands(own.heard) else ():
                loan.ids = [id_ for id_ in loan.ids if id_ not in mine]
            return chosen

    def _loan(self, tab: str | None) -> _Loan:
        now = time.monotonic()
        self._loans = {t: one for t, one in self._loans.items() if now - one.heard < AWAY_SECONDS}
        loan = self._loans.setdefault(tab, _Loan(now, now)) if tab else _Loan(now, now)
        loan.heard = now
        return loan

    def _others(self, tab: str | None) -> list[_Loan]:
        now = time.monotonic()
        return [loan for other, loan in self._loans.items() if other != tab and loan.stands(now)]
