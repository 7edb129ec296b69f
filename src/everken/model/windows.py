"""Choosing the vector that stands for each long example, at the end of every change.

It depends on the example's class and on samples taken by digest, and so on the set of examples
alone. A change chooses again only for the examples whose samples it has altered.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import cast

import numpy as np

from everken.inference.windows import Examples, taught_embedding
from everken.model.edit import Edit
from everken.model.names import class_vectors
from everken.store.rows import Row, Rows, Windows
from everken.store.tables import Member, Tables

_CLASSMATES, _OTHERS = 16, 64


def choose_windows(edit: Edit) -> None:
    tables, ledger = edit.tables, edit.ledger
    if (lowest := ledger.lowest) is None or next(tables.windowed(), None) is None:
        return

    def is_altered(sample: Rows, size: int) -> bool:
        return len(sample.digests) < size or lowest <= sample.digests[-1]

    sampled = tables.members_with(tables.first_by_digest(_OTHERS).digests)
    others, moved = _rows(tables, sampled), dict[int, list[Member]]()
    if not (everything := is_altered(others, _OTHERS)):
        for member in tables.members_with(ledger.moved):
            moved.setdefault(member.class_id, []).append(member)
    chosen: dict[bytes, np.ndarray] = {}
    for id_ in tables.classes if everything else ledger.touched | moved.keys():
        windowed = tables.windowed(id_)
        if (first := next(windowed, None)) is None:
            continue
        mates = _rows(tables, tables.some_members(id_, _CLASSMATES))
        if everything or (id_ in ledger.touched and is_altered(mates, _CLASSMATES)):
            long: Iterable[Member] = chain([first], windowed)
        else:
            long = _with_windows(tables, moved.get(id_, []))
        chosen |= _chosen(tables, id_, long, mates, others)
    ledger.choose(chosen)


def without_tuning(tables: Tables, rows: Rows) -> Rows:
    """A tuned model's first examples by digest, with the vectors that an untuned one counts."""
    rows = _rows(tables, tables.members_with(set(rows.digests)), tuned=False)
    vectors, others = rows.embeddings.copy(), rows.pick(slice(_OTHERS))
    places: dict[str, list[int]] = {}
    for place, label in enumerate(rows.labels):
        places.setdefault(label, []).append(place)
    for label, own in places.items():
        if any((examples := rows.pick(own)).windows or ()):
            mates = examples.pick(slice(_CLASSMATES))
            choose = _chooser(tables, tables.ids[label], mates, others, untuned=True)
            vectors[own] = [choose(r) if r.windows else r.embedding for r in examples.each()]
    return rows._replace(embeddings=vectors, windows=None)


def _chooser(
    tables: Tables, class_id: int, mates: Rows, others: Rows, untuned: bool = False
) -> Callable[[Row], np.ndarray]:
    """For the long examples of one class."""
    one = tables.classes[class_id]
    names = class_vectors(tables, [one], mates.embeddings.shape[1], untuned)
    name = None if names is None else names[0]
    rivals = others.pick([n for n, label in enumerate(others.labels) if label != one.label])
    samples = Examples(mates), Examples(rivals)
    return lambda row: taught_embedding(row.digest, cast(Windows, row.windows), name, *samples)


def _chosen(
    tables: Tables, class_id: int, members: Iterable[Member], mates: Rows, others: Rows
) -> dict[bytes, np.ndarray]:
    """A content that several classes hold has one vector, which the first label chooses."""
    one, choose = tables.classes[class_id], _chooser(tables, class_id, mates, others)
    rows = (member.content.row(one.label) for member in members)
    chosen = {row.digest: choose(row) for row in rows if row.windows}
    for member in list(tables.members_with(chosen)):
        if tables.classes[member.class_id].label < one.label:
            chosen.pop(member.content.digest, None)
    return chosen


def _with_windows(
    tables: Tables, members: Sequence[Member], tuned: bool | None = None
) -> list[Member]:
    contents = tables.with_windows([member.content for member in members], tuned)
    return [m._replace(content=content) for m, content in zip(members, contents, strict=True)]


def _rows(tables: Tables, members: Iterable[Member], tuned: bool | None = None) -> Rows:
    """In an order that does not depend on the order of teaching."""
    members = _with_windows(tables, list(members), tuned)
    rows = (member.content.row(tables.classes[member.class_id].label) for member in members)
    return Rows.of(sorted(rows, key=lambda row: (row.digest, row.label)))
