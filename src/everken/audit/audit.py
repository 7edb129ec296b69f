"""What in a model deserves a second look, and what to do about each."""

import hashlib
import json
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np

from everken.audit.commands import command
from everken.audit.evidence import evidence_of
from everken.audit.findings import (
    Action,
    Audit,
    ClassRecall,
    ConfusedPair,
    Duplicate,
    NeedyClass,
    Suspect,
)
from everken.inference.fitted import FittedModel
from everken.maths.duplicates import near_pairs
from everken.maths.label_noise import could_be_one_class
from everken.results import Example, example_id
from everken.store.rows import Rows

AUDITED_ROWS = 50_000
_ENOUGH_EXAMPLES, _GOOD_RECALL = 5, 0.8
_ENOUGH_TO_JOIN, _CROSSINGS_TO_JOIN = 20, 3
_NAMED_SHARE = 0.7
_SHOWN_EACH_WAY = 3


def audit(
    fitted: FittedModel,
    rows: Rows,
    model: str,
    top: int | None,
    dismissed: Collection[str] = frozenset(),
) -> Audit:
    """`rows` come in digest order. `model` is how commands should name the file."""
    auditor = _Auditor(fitted, rows, model)
    found: dict[str, list[Any]] = {
        "suspects": list(auditor.suspects()),
        "duplicates": list(auditor.duplicates()),
        "confused": sorted(auditor.confused(), key=lambda pair: -pair.rate),
        "needs_more": list(auditor.needs_more()),
        "hard": list(auditor.hard()),
    }
    kept = {kind: [one for one in found[kind] if one.id not in dismissed] for kind in found}
    return Audit(
        **{kind: findings[:top] for kind, findings in kept.items()},
        classes=auditor.classes,
        totals={kind: len(findings) for kind, findings in kept.items()},
        dismissed=sum(len(found[kind]) - len(kept[kind]) for kind in found),
    )


class _Auditor:
    def __init__(self, fitted: FittedModel, rows: Rows, model: str) -> None:
        self.rows, self.labels, self.names = rows, fitted.labels, fitted.statistics.names
        placeholder = "NEW_TEXTS" if fitted.spec.reads == "text" else "NEW_PHOTOS"
        self.command = partial(command, model=model, new_examples=placeholder)
        self.y = fitted.numbers(rows.labels)
        self.evidence = evidence_of(fitted, rows.embeddings, self.y)
        margin = self.evidence.margin
        missed = np.flatnonzero(margin > 0)
        self.missed = missed[np.argsort(-margin[missed], kind="stable")]
        self.counts = fitted.statistics.moments.count.astype(int)
        self.scored = np.bincount(self.y[~np.isnan(margin)], minlength=len(self.labels))
        self.misses = np.bincount(self.y[missed], minlength=len(self.labels))
        columns = zip(self.labels, self.counts, self.scored, self.misses, strict=True)
        self.classes = [
            ClassRecall(
                label, int(count), int(scored), float(1 - lost / scored) if scored else None
            )
            for label, count, scored, lost in columns
        ]
        self.crossings = self._crossings()
        self.twins = {pair for pair in self.crossings if self._are_twins(*pair)}
        self.likely_wrong = self.evidence.likely_wrong.copy()
        for pair in self.twins:  # joining them is the fix, not moving examples between them
            self.likely_wrong[self.crossings[pair]] = False
        self._leaving: set[int] = set()
        self._staying = np.append(
            self.counts, len(self.y) + 1
        )  # strangers come last, and may all go

    def suspects(self) -> Iterator[Suspect]:
        for n in np.flatnonzero(self.evidence.badly_scaled).tolist():
            yield self._suspect(n, self._withdraw(n), "scale")
        for n in self.missed[self.likely_wrong[self.missed]]:
            yield self._suspect(n, self._withdraw(n, to=self.evidence.rival[n]), "label")

    def hard(self) -> Iterator[Suspect]:
        for n in self.missed[~self.likely_wrong[self.missed]]:
            yield self._suspect(n, self._teach_more(self.y[n]), "hard")

    def duplicates(self) -> Iterator[Duplicate]:
        y, margin = self.y, np.where(self.y < 0, 0, self.evidence.margin)
        sound = np.flatnonzero(~self.evidence.badly_scaled)
        classes = y[sound] % (len(self.labels) + 1)  # strangers count as one more
        for distance, *pair in sorted(near_pairs(self.rows.embeddings[sound], classes)):
            kept, extra = sound[pair]
            # Of a stranger and its twin in a class, the twin stays if its class explains it.
            if y[kept] != y[extra] and margin[kept] > margin[extra]:
                kept, extra = extra, kept
            if extra not in self._leaving and kept in self._leaving:
                kept, extra = extra, kept
            first, second, action = self._example(kept), self._example(extra), self._withdraw(extra)
            id_ = _finding_id("duplicate", first.id, second.id)
            yield Duplicate(first, second, distance, self.command(action), action, id_)

    def confused(self) -> Iterator[ConfusedPair]:
        for (a, b), crossing in self.crossings.items():
            # A wrong label is no sign that two classes are alike.
            if len(swapped := [n for n in crossing if not self.likely_wrong[n]]) < 2:
                continue
            first, second = self.labels[a], self.labels[b]
            rate = len(swapped) / int(self.scored[a] + self.scored[b])
            if (a, b) in self.twins:
                action = Action("rename", {"old": second, "new": first, "merge": True})
            else:
                action = self._teach_more(a if self.counts[a] <= self.counts[b] else b)
            each_way = ([n for n in swapped if self.y[n] == c][:_SHOWN_EACH_WAY] for c in (a, b))
            shown = [self._example(n) for way in each_way for n in way]
            fix, id_ = self.command(action), _finding_id("confused", first, second)
            yield ConfusedPair(first, second, rate, fix, action, id_, shown)

    def needs_more(self) -> Iterator[NeedyClass]:
        # One more example does most for a class that has few and is often missed.
        need = (self.misses + 1) / (self.scored + 2) / np.maximum(self.counts, 0.5)
        for c in np.argsort(-need, kind="stable"):
            one = self.classes[c]
            if one.count < _ENOUGH_EXAMPLES or (
                one.recall is not None and one.recall < _GOOD_RECALL
            ):
                action, id_ = self._teach_more(c), _finding_id("needs more", one.label)
                fix = self.command(action)
                yield NeedyClass(one.label, one.count, one.recall, fix, action, id_)

    def _crossings(self) -> dict[tuple[int, ...], list[int]]:
        """For each pair of classes, the examples of either that were taken for the other."""
        crossings: dict[tuple[int, ...], list[int]] = {}
        for n in self.missed:
            crossings.setdefault(tuple(sorted((self.y[n], self.evidence.rival[n]))), []).append(n)
        return dict(sorted(crossings.items()))

    def _are_twins(self, a: int, b: int) -> bool:
        """Whether these are two names for one thing."""
        crossing, scored = self.crossings[a, b], int(self.scored[a] + self.scored[b])
        if scored < _ENOUGH_TO_JOIN or len(crossing) < _CROSSINGS_TO_JOIN:
            return False
        # Such classes are taken for each other half of the time, give or take two deviations.
        if len(crossing) / scored < 0.5 - scored**-0.5:
            return False
        members = [(self.y == c) & ~self.evidence.badly_scaled for c in (a, b)]
        doubted = bool(self.evidence.likely_wrong[members[0] | members[1]].any())
        first, second = (self.rows.embeddings[rows] for rows in members)
        if self.names is not None and self.names[[a, b]].any(axis=1).all():
            # Names that tell the examples apart by themselves stand for two things.
            towards_a = self.names[a] - self.names[b]
            if min(np.mean(first @ towards_a > 0), np.mean(second @ towards_a < 0)) >= _NAMED_SHARE:
                return False
        return could_be_one_class(first, second, doubted)

    def _example(self, n: int) -> Example:
        rows, text = self.rows, self.rows.texts[n] if self.rows.texts else None
        return Example(example_id(rows.digests[n]), rows.labels[n], rows.sources[n], text=text)

    def _suspect(self, n: int, action: Action, reason: Any) -> Suspect:
        one, suggested = self._example(n), self.labels[self.evidence.rival[n]]
        margin, fix = float(np.nan_to_num(self.evidence.margin[n])), self.command(action)
        return Suspect(
            one.id, one.label, one.source, suggested, margin, fix, action, reason, text=one.text
        )

    def _teach_more(self, c: int) -> Action:
        return Action("learn", {"label": self.labels[c]})

    def _withdraw(self, n: int, to: int | None = None) -> Action:
        """Forget or move an example, unless this and the fixes before it would empty its class."""
        c, id_ = self.y[n], example_id(self.rows.digests[n])
        if n not in self._leaving:
            if self._staying[c] == 1:
                return self._teach_more(c)
            self._leaving.add(n)
            self._staying[c] -= 1
        if to is None:
            return Action("forget", {"example": id_, "label": self.rows.labels[n]})
        return Action("relabel", {"example": id_, "label": self.labels[to]})


def _finding_id(kind: str, *about: str) -> str:
    return example_id(hashlib.sha256(json.dumps([kind, *sorted(about)]).encode()).digest())
