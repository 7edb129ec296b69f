"""Sorting a whole pile into classes, doubtful items and groups of unknown ones.

docs/concepts/sorting.md describes the method.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from everken.errors import EverkenError, option
from everken.inference.decide import judged, rule_of, supported, warn_if_silent
from everken.inference.fitted import FittedModel
from everken.inference.windows import deciding
from everken.maths.arrays import blocks
from everken.pile import confidence
from everken.pile.groups import new_groups
from everken.pile.results import NEW_PREFIX, UNSURE, SortedItem, Sorting
from everken.pile.sample import SAMPLE_ITEMS, PileSample, item_fields
from everken.pile.spreading import Votes, vote
from everken.store.rows import Rows

DEFAULT_MIN_PROBABILITY = 0.7
_SCORES_PER_BATCH = 2**23


class Guesses(NamedTuple):
    """For each of a sample's untaught items."""

    labels: Sequence[str | None]
    probabilities: np.ndarray
    """NaN where there is no label."""
    new_group: np.ndarray
    """Numbered from 1, largest first. 0 for none."""
    at_best: np.ndarray
    """The probabilities, if the new groups are of taught classes after all."""


def check_min_probability(min_probability: float | None) -> None:
    if min_probability is not None and not 0 <= min_probability <= 1:
        name = option("min_probability")
        raise EverkenError(f"{name} is a share, such as 0.7, not {min_probability}")


def sort(
    fitted: FittedModel | None,
    taught: Rows,
    pile: Rows,
    min_probability: float | None = None,
    for_review: bool = False,
) -> Sorting:
    """An item whose best guess is less likely than `min_probability` is set aside as unsure.

    Under a required precision, it files just what `predict` would answer, unless that is
    `for_review` by a person. `fitted` is None for a model with no classes, which can only group.
    """
    check_min_probability(min_probability)
    decided = deciding(fitted, pile)
    whole, pile = pile, pile._replace(embeddings=decided.embeddings)
    sample = PileSample(taught, pile)
    # A content that is held under several labels takes the first by name.
    held = dict(sorted(zip(taught.digests, taught.labels, strict=True), reverse=True))
    answers: dict[bytes, tuple[str | None, float | None, str | None]]
    answers = {digest: (label, 1.0, None) for digest, label in held.items()}
    at_best: dict[bytes, float] = {}
    grouped = 0.0
    if len(sample.untaught):
        guesses = _guess(fitted, sample, pile, decided.support[sample.untaught])
        grouped = float(np.mean(guesses.new_group > 0))
        if fitted and fitted.requirement and not for_review:
            guesses, filed = _as_required(fitted, whole.pick(sample.untaught.tolist()), guesses)
            filed &= guesses.probabilities >= (min_probability or 0.0)
        else:
            least = DEFAULT_MIN_PROBABILITY if min_probability is None else min_probability
            filed = (guesses.probabilities >= least) & (decided.support[sample.untaught] > 0)
        for index, sure, label, chance, number, best in zip(
            sample.untaught, filed, *guesses, strict=True
        ):
            probability = None if label is None else float(chance)
            group = f"{NEW_PREFIX}{number}" if number else None if sure else UNSURE
            answers[pile.digests[index]] = label, probability, group
            at_best[pile.digests[index]] = best
    items = []
    for index, digest in enumerate(pile.digests):
        label, probability, group = answers[digest]
        fields, known = item_fields(pile, index), digest in held
        items.append(
            SortedItem(**fields, label=label, probability=probability, taught=known, group=group)
        )
    revision = fitted.revision if fitted else None
    if fitted is None or np.count_nonzero(fitted.given.moments.count) < 2:
        return Sorting(items, None, None, revision=revision)
    chances = np.array([at_best.get(digest, np.nan) for digest in pile.digests])
    places = [n for n, one in enumerate(items) if not one.group]
    overall, overall_range = _estimate(items, chances, grouped)
    among_filed, filed_range = _estimate([items[n] for n in places], chances[places], grouped)
    return Sorting(items, overall, among_filed, overall_range, filed_range, revision)


def votes_of(
    fitted: FittedModel, sample: PileSample, pile: Rows
) -> Iterator[tuple[Votes, np.ndarray]]:
    """The votes and typicality of the untaught items, in batches that each make their own graph."""
    size = int(np.clip(_SCORES_PER_BATCH // len(fitted.labels), 256, SAMPLE_ITEMS))
    classes = fitted.numbers(sample.anchors.labels)[sample.of_a_class]
    anchors = sample.anchor_points[sample.of_a_class]
    for batch in np.array_split(sample.untaught, -(-len(sample.untaught) // size)):
        embeddings = pile.embeddings[batch]
        scores, typicality = fitted.scorer(embeddings.astype(np.float64))
        yield vote(sample.directions(embeddings), scores, anchors, classes), typicality


def _guess(
    fitted: FittedModel | None, sample: PileSample, pile: Rows, support: np.ndarray
) -> Guesses:
    size = len(sample.untaught)
    if fitted is None:
        nothing = np.full(size, np.nan)
        return Guesses([None] * size, nothing, new_groups(sample, pile), nothing)
    batches, typicalities = zip(*votes_of(fitted, sample, pile), strict=True)
    votes, typicality = (
        Votes(*map(np.concatenate, zip(*batches, strict=True))),
        np.concatenate(typicalities),
    )
    chances = confidence.chance_if_taught(votes)
    # No neighbour can vouch for a class that has no example here, so the model speaks alone.
    unanchored = np.flatnonzero(~np.isin(votes.winner, fitted.numbers(sample.anchors.labels)))
    for rows in blocks(len(unanchored), len(fitted.labels)):
        block = unanchored[rows]
        probabilities, _ = fitted.judge(pile.embeddings[sample.untaught[block]])
        chances[block] = probabilities[np.arange(len(block)), votes.winner[block]]

    familiar = fitted.calibration.familiarity
    familiarity = supported(familiar(typicality), support) if familiar else None
    new_group = new_groups(sample, pile, len(fitted.labels), familiarity, typicality)
    labels = [fitted.labels[number] for number in votes.winner]
    of_a_class = np.ones(size) if familiarity is None else confidence.chance_of_a_class(familiarity)
    new, unseen = new_group > 0, confidence.unseen_share(fitted.statistics.moments.count)
    likely = np.where(new, confidence.false_alarm_share(float(new.mean())), 1 - unseen)
    return Guesses(
        labels, chances * np.minimum(likely, of_a_class), new_group, chances * of_a_class
    )


def _as_required(fitted: FittedModel, rows: Rows, guesses: Guesses) -> tuple[Guesses, np.ndarray]:
    """The guesses, with the model's own answers where it gives any, and where that is."""
    warn_if_silent(fitted)
    best, probability, familiarity = judged(fitted, rows)
    answered = rule_of(fitted).answers(probability, familiarity)
    labels = [
        fitted.labels[number] if given else guess
        for number, given, guess in zip(best, answered, guesses.labels, strict=True)
    ]
    chances = np.where(answered, probability, guesses.probabilities)
    at_best = np.where(answered, probability, guesses.at_best)
    return Guesses(labels, chances, np.where(answered, 0, guesses.new_group), at_best), answered


def _estimate(
    items: list[SortedItem], at_best: np.ndarray, grouped: float
) -> tuple[float | None, tuple[float, float] | None]:
    """The share of the items that is right, and its range. `at_best` is NaN for a taught one."""
    if not items:
        return None, None
    expected = float(np.mean([item.probability or 0.0 for item in items]))
    taught = np.isnan(at_best)
    low, high = (
        (right + int(taught.sum())) / len(items)
        for right in confidence.right_range(at_best[~taught], grouped)
    )
    return expected, (min(low, expected), max(high, expected))
