"""Letting each item's neighbours vote on its class: label spreading over a neighbour graph."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from everken.pile.geometry import neighbours

_NEIGHBOURS, _LIKENESS_POWER = 4, 3
_STEPS = 15
# How much of an item's vote comes from its neighbours, with the model's opinion and without it.
_WITH_MODEL, _WITHOUT_MODEL = 0.8, 0.9
# The model's opinion is scaled so that its first choice usually leads its fifth by these log-odds.
_USUAL_LEAD, _RIVAL = 6.0, 5


class Votes(NamedTuple):
    """For each item, the winning class and the evidence for it."""

    winner: np.ndarray
    vote: np.ndarray
    """The winner's share of the vote."""
    support: np.ndarray
    """Its share when only the taught examples vote, and the model is not asked."""
    crowding: np.ndarray
    """The log of how many items it won for each of its examples, relative to other classes."""
    agreement: np.ndarray
    """The share of all the items for which the model alone would choose the same."""


def vote(points: np.ndarray, scores: np.ndarray, anchors: np.ndarray, classes: np.ndarray) -> Votes:
    """Items are unit rows `points` with the model's `scores` [N, C]. Taught examples are unit rows
    `anchors` of the class numbers `classes`, which never change."""
    size, width = scores.shape
    walk = random_walk(np.vstack([points, anchors]))[:size]
    taught = sparse.eye_array(width, dtype=np.float32, format="csr")[classes]
    among_items, from_examples = walk[:, :size], (walk[:, size:] @ taught).toarray()

    own = (1 - _WITH_MODEL) * _opinions(scores) + _WITH_MODEL * from_examples
    votes = spread(_WITH_MODEL * among_items, own)
    reach = spread(_WITHOUT_MODEL * among_items, _WITHOUT_MODEL * from_examples)

    rows, winner = np.arange(size), votes.argmax(axis=1)
    examples = np.bincount(classes, minlength=width)[winner]
    members = np.bincount(winner)[winner] + examples
    usual = (size + len(classes)) / max(len(classes), 1)
    return Votes(
        winner,
        votes[rows, winner] / votes.sum(axis=1),
        reach[rows, winner] / (reach.sum(axis=1) + 1e-4),
        np.log(members / np.maximum(examples, 1) / usual),
        np.full(size, np.mean(winner == scores.argmax(axis=1))),
    )


def random_walk(points: np.ndarray) -> sparse.csr_array:
    """Rows that sum to 1 over each point's nearest, and over those whose nearest it is."""
    cosines, columns = neighbours(points, _NEIGHBOURS)
    weights = np.maximum(cosines, 1e-3) ** _LIKENESS_POWER
    rows = np.repeat(np.arange(len(points)), columns.shape[1])
    links = sparse.csr_array((weights.ravel(), (rows, columns.ravel())), (len(points),) * 2)
    links = links + links.T
    return sparse.csr_array(links / np.maximum(links.sum(axis=1), 1e-30)[:, None], dtype=np.float32)


def spread(links: sparse.csr_array, own: np.ndarray, steps: int = _STEPS) -> np.ndarray:
    """Approaches the solution of votes = own + links @ votes."""
    votes = own
    for _ in range(steps):
        votes = own + links @ votes
    return votes


def _opinions(scores: np.ndarray) -> np.ndarray:
    """Probabilities at one usual sharpness, since a few chosen examples calibrate poorly."""
    rival = min(_RIVAL, scores.shape[1])
    lead = np.median(scores.max(axis=1) - np.partition(scores, -rival, axis=1)[:, -rival])
    return softmax(scores * (_USUAL_LEAD / (lead or 1.0)), axis=1).astype(np.float32)
