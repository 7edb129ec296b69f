"""Which of a model's examples tuning trains on, and which it holds out for its check."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from everken.encoders import EncoderSpec
from everken.errors import EverkenError, counted
from everken.heads.base import Head, find_head
from everken.inference.fitted import nearness_of
from everken.maths.arrays import ranks_in_class
from everken.maths.calibration import near_duplicate_groups, near_duplicate_limit
from everken.maths.moments import moments_of, usual_variance
from everken.model.names import class_vectors, descriptions, stored_embeddings, uses_names
from everken.sources.labels import UNKNOWN
from everken.store.log import Action, Log
from everken.store.tables import Content, Tables

_MOST_EXAMPLES = 20_000
LEAST_HELD_OUT = 20
_LEAST_OF_A_CLASS, _MOST_OF_A_CLASS = 5, 2000
_ENOUGH_HELD_OUT = 200
_LONGEST_CHAIN = 20


class Examples(NamedTuple):
    """A bounded sample of a model's examples, in digest order. `y` numbers them in `labels`."""

    labels: list[str]
    digests: list[bytes]
    y: np.ndarray
    held: np.ndarray
    """Whether each is held out."""
    untuned: np.ndarray
    present: np.ndarray
    """Their embeddings under the tuning that stands, if one does."""
    head: Head
    names: np.ndarray | None
    """What the head now has for each class's description or name: [C, D], with zeros for none."""
    descriptions: list[str]
    """The texts behind `names`."""
    label_embeddings: np.ndarray | None
    """Untuned, if the model uses its labels as descriptions."""


def read_examples(tables: Tables, spec: EncoderSpec) -> Examples:
    found = _sample(tables)
    labels = sorted({label for _, label in found})
    if len(labels) < 2:
        raise EverkenError("tuning needs examples of at least two classes")
    numbers = {label: number for number, label in enumerate(labels)}
    y, contents = np.array([numbers[label] for _, label in found]), [one for one, _ in found]
    untuned = np.array([np.frombuffer(one.embedding, "<f4") for one in contents])
    shaped = Log(tables).shaped() if tables.is_tuned else {}
    seen = [n for n, one in enumerate(contents) if shaped.get(one.digest) == Action.train]
    described, embedded = descriptions(tables), stored_embeddings(tables)
    named = uses_names(tables) and all(label in embedded for label in labels)
    return Examples(
        labels,
        [one.digest for one in contents],
        y,
        hold_out(untuned, y, seen, nearness_of(spec)),
        untuned,
        np.array([np.frombuffer(one.tuned or one.embedding, "<f4") for one in contents]),
        find_head(tables.settings["head"]),
        class_vectors(tables, [tables.classes[tables.ids[label]] for label in labels], spec.dim),
        [described.get(label) or label for label in labels],
        np.array([embedded[label] for label in labels]) if named else None,
    )


def _sample(tables: Tables) -> list[tuple[Content, str]]:
    """Strangers are no class, and an example under two labels could teach nothing."""
    classes = [one for one in tables.existing() if one.examples and one.label != UNKNOWN]
    classes.sort(key=lambda one: (-one.examples, one.label))
    classes = classes[: _MOST_EXAMPLES // _LEAST_OF_A_CLASS]
    limit = min(_MOST_EXAMPLES // max(len(classes), 1), _MOST_OF_A_CLASS)
    found = []
    for one in classes:
        contents = [member.content for member in tables.some_members(one.id, limit)]
        # A long example's start or centre may miss its subject, so short ones serve if they can.
        short = [content for content in contents if not content.chosen]
        found += [(c, one.label) for c in (short if 2 * len(short) > len(contents) else contents)]
    times = Counter(content.digest for content, _ in found)
    return sorted((f for f in found if times[f[0].digest] == 1), key=lambda f: f[0].digest)


def hold_out(
    z: np.ndarray, y: np.ndarray, seen: Collection[int] = (), nearness: float = 1.0
) -> np.ndarray:
    """[N]: whole groups of near-duplicates, from each class in turn and at most half of any.

    An earlier tuning has `seen` some examples, which therefore cannot judge it.
    """
    wanted = max(LEAST_HELD_OUT, min(len(y) // 5, max(_ENOUGH_HELD_OUT, len(y) // 20)))
    held, count, seen = np.zeros(len(y), bool), np.bincount(y), set(seen)
    offers = []
    for number, groups in enumerate(_groups_by_class(z, y, nearness)):
        room, turn = count[number] // 2, 0
        for group in groups:
            if len(group) <= room and seen.isdisjoint(group.tolist()):
                offers.append((turn, group[0], group))
                room, turn = room - len(group), turn + len(group)
    for *_, group in sorted(offers, key=lambda offer: offer[:2]):
        if held.sum() < wanted:
            held[group] = True
    if (spared := int(held.sum())) < LEAST_HELD_OUT:
        raise EverkenError(
            f"tuning checks itself on at least {LEAST_HELD_OUT} examples that are unlike those it "
            f"trains on, and this model can spare {counted(spared, 'example')}; teach it "
            f"about {2 * (LEAST_HELD_OUT - spared)} more"
        )
    return held


def training_order(y: np.ndarray, held: np.ndarray, at_once: int) -> np.ndarray:
    """The others' places, a few of each class in turn, so that any first part makes episodes."""
    places = np.flatnonzero(~held)
    places = places[np.argsort(y[places], kind="stable")]
    return places[np.argsort(ranks_in_class(y[places]) // at_once, kind="stable")]


def _groups_by_class(z: np.ndarray, y: np.ndarray, nearness: float) -> list[list[np.ndarray]]:
    """Each class's groups, in an order that their sizes have no say in."""
    moments = moments_of(z, y, y.max() + 1)
    limit = near_duplicate_limit(z, moments.count, usual_variance(moments), nearness)
    classes = []
    for number in range(len(moments.count)):
        members = np.flatnonzero(y == number)
        # Chains can swallow a large class, and leave only its oddities to hold out.
        for tighter in (1, 1.5, 2, 3, 5):
            firsts = near_duplicate_groups(z[members].astype(np.float64), limit / tighter)
            if np.bincount(firsts).max() <= max(_LONGEST_CHAIN, len(members) // 10):
                break
        order = np.random.default_rng(members[0]).permutation(np.unique(firsts))
        classes.append([members[firsts == first] for first in order])
    return classes
