"""Checks for anyone's head, encoder or research method, to call from their own tests."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike, fspath
from typing import Any

import numpy as np

from everken.encoders.check import check_encoder
from everken.errors import EverkenError, require_extra
from everken.heads.base import Head, Hints, find_head, head_of
from everken.maths.moments import Statistics, statistics_of

__all__ = ["check_encoder", "check_head", "check_learner"]
_CLASSES, _SHOTS, _DIM = 5, 12, 8


def check_head(head: Any, hints: Hints | None = None) -> None:
    """Raise `EverkenError`, naming the cause, unless the head keeps everken's promises.

    `head` is its name, or a module or class that defines `fit`. `hints` are what its encoder
    would bring, for a head that needs a prior or settings. The features have a width of 8.

    >>> check_head("prototype")
    """
    found = find_head(head) if isinstance(head, str) else head_of(head, head.__name__)
    trial = _Trial(found, hints or Hints())
    rng = np.random.default_rng(0)
    centres, y = 3 * rng.normal(size=(_CLASSES, _DIM)), np.arange(_CLASSES).repeat(_SHOTS)
    z, queries = (centres[y] + rng.normal(size=(len(y), _DIM)) for _ in range(2))

    scores, typicality = trial.scored(z, y, queries)
    trial.require((scores.argmax(axis=1) == y).mean() >= 0.9, "learn five well-separated classes")
    strangers = trial.scored(z, y, queries + 30 * rng.normal(size=queries.shape))[1]
    trial.require(np.median(strangers) < typicality.min(), "find far-off queries less typical")
    trial.require(_same(trial.scored(z, y, queries[:1])[0], scores[:1]), "ignore a query's batch")
    order = rng.permutation(_CLASSES)
    shuffled = trial.scored(z, order[y], queries)[0][:, order]
    trial.require(_same(shuffled, scores), "give the same scores in any order of the classes")
    for classes in (1, 2):
        trial.scored(centres[:classes], np.arange(classes), queries)

    require_extra("checking that a head can be exported", "torch")
    import torch

    traced = trial.scored(z, y, torch.from_numpy(queries))[0]
    trial.require(_same(traced, scores), "score a tensor as it does an array, for export")


def check_learner(
    method: str | PathLike[str], protocol: str, settings: Mapping[str, Any] | None = None
) -> None:
    """Raise `EverkenError`, naming the cause, unless a research method is sound.

    It must resume exactly, agree across two ranks, ignore the order of the queries, which would
    give their labels away, and learn a toy problem. This takes a few seconds on a CPU.

    Args:
        method: A name, or the path of a Python file, as for `--set method=`.
        protocol: `episodic` for heads and episodic learners, `stream` or `incremental`.
        settings: Recipe keys to change, such as the method's own.
    """
    from everken.research.checking import check_method

    check_method(fspath(method), protocol, settings or {})


class _Trial:
    def __init__(self, head: Head, hints: Hints) -> None:
        self.head, self.hints = head, hints

    def require(self, kept: Any, promise: str) -> None:
        if not kept:
            raise EverkenError(f"the head {self.head.name} must {promise}")

    def scored(self, z: np.ndarray, y: np.ndarray, queries: Any) -> tuple[np.ndarray, np.ndarray]:
        statistics, untouched = (self._statistics(z, y) for _ in range(2))
        scores, typicality = map(np.asarray, self.head.fit(statistics, self.hints)(queries))
        arrays = zip(*([*one.moments, one.scatter] for one in (statistics, untouched)), strict=True)
        self.require(all(np.array_equal(*pair) for pair in arrays), "leave its statistics alone")
        shapes = scores.shape == (len(queries), y.max() + 1) and typicality.shape == (len(queries),)
        self.require(shapes, "give scores [N, C] and typicality [N]")
        finite = np.isfinite(scores).all() and np.isfinite(typicality).all()
        self.require(finite, "give finite scores, even from one example of one class")
        return scores, typicality

    def _statistics(self, z: np.ndarray, y: np.ndarray) -> Statistics:
        statistics = statistics_of(z, y, y.max() + 1, scatter=self.head.needs_scatter)
        most = self.head.most_examples
        return replace(statistics, examples=(z[:most], y[:most]) if most else None)


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(one, other, rtol=1e-5, atol=1e-6)
