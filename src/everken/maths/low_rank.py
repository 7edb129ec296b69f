"""Bringing a whitening up to date after a small change, without a product of C × D × D."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everken.maths.patched import new_numbers
from everken.maths.whitening import STACKED_ROWS, Whitening

REFIT_FROM_RANK = 64
_SPARE_PROBES = 4
# Differences of the scatter below this share of the ridge are rounding error.
_NEGLIGIBLE = 1e-9
# Taking out nearly all of the scatter in some direction would magnify rounding error.
_LEAST_LEFT = 1e-2


class Update(NamedTuple):
    """Each row's product with any x, under the inverse, has fallen by (x loss) alongᵀ."""

    whitening: Whitening
    loss: np.ndarray
    """[D, R]"""
    along: np.ndarray
    """[C, R]"""


def updated_in_place(
    old: Whitening, mean: np.ndarray, changed: np.ndarray, gain: np.ndarray
) -> Whitening | None:
    """The whitening once the scatter has grown by gainᵀ gain, and the `changed` rows of `mean`
    have moved or been appended. None where starting afresh is needed or as quick.

    The buffer is reused, so `old` must not be used again.
    """
    if len(gain) >= REFIT_FROM_RANK or len(mean) > len(old.buffer):
        return None
    moved = mean[changed] - old.origin
    total = old.total - old.buffer[changed].sum(axis=0, dtype=np.float64) + moved.sum(axis=0)
    old.buffer[changed] = moved
    lengths = np.pad(old.lengths, (0, len(mean) - len(old.lengths)))
    moved_only = replace(old, lengths=lengths, total=total)
    update = _with_scatter_changed(moved_only, changed, moved, gain, np.ones(len(gain)))
    return update and update.whitening


def updated(
    old: Whitening, sources: np.ndarray, means: np.ndarray, difference: np.ndarray
) -> Update | None:
    """The whitening once `difference` has been added to the scatter, and the rows have been
    `carried_over`, with `means` for the fresh ones. None where starting afresh is as quick."""
    if (factors := signed_factors(difference, _NEGLIGIBLE * old.ridge)) is None:
        return None
    changed, moved = np.flatnonzero(sources < 0), means - old.origin
    gone = np.flatnonzero(new_numbers(sources, len(old.lengths)) < 0)
    lost = old.buffer[gone].sum(axis=0, dtype=np.float64)
    buffer = old.buffer.take(np.pad(sources, (0, -len(sources) % STACKED_ROWS)), axis=0)
    buffer[changed], buffer[len(sources) :] = moved, 0
    total = old.total - lost + moved.sum(axis=0)
    moved_only = replace(old, buffer=buffer, lengths=old.lengths[sources], total=total)
    return _with_scatter_changed(moved_only, changed, moved, *factors)


def signed_factors(matrix: np.ndarray, negligible: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Rows G and signs s such that a symmetric matrix is Gᵀ diag(s) G. None if its rank is high.

    Its products with a few more random vectors than its rank span all of its range.
    """
    dim = len(matrix)
    for probes in (REFIT_FROM_RANK // 4, REFIT_FROM_RANK):
        basis, _ = np.linalg.qr(matrix @ np.random.default_rng(0).normal(size=(dim, probes)))
        values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
        kept = np.abs(values) > negligible
        if probes >= dim or np.count_nonzero(kept) <= probes - _SPARE_PROBES:
            rows = (basis @ vectors[:, kept] * np.sqrt(np.abs(values[kept]))).T
            return rows, np.sign(values[kept])
    return None


def _with_scatter_changed(
    old: Whitening, changed: np.ndarray, moved: np.ndarray, gain: np.ndarray, signs: np.ndarray
) -> Update | None:
    """`old` has its new rows and their total, but is otherwise as it was before the scatter grew
    by gainᵀ diag(signs) gain. Rows `changed` are now `moved`."""
    assert isinstance(old.inverse, np.ndarray)
    classes, dim = len(old.lengths), len(old.origin)
    # Woodbury's identity: (A + GᵀsG)⁻¹ = A⁻¹ − A⁻¹Gᵀ(s + GA⁻¹Gᵀ)⁻¹GA⁻¹.
    half = old.inverse @ gain.T
    values, vectors = np.linalg.eigh(np.diag(signs) + gain @ half)
    if (np.abs(values) < _LEAST_LEFT).any():
        return None
    loss, signs = half @ vectors / np.sqrt(np.abs(values)), np.sign(values)
    inverse = old.inverse - (loss * signs) @ loss.T
    columns = np.column_stack([inverse @ (old.total / classes), loss * signs])
    # BLAS copies a large matrix before it multiplies, and takes a stack of small ones as is.
    stacked = old.buffer.reshape(-1, STACKED_ROWS, dim)[: -(-classes // STACKED_ROWS)]
    products = (stacked @ columns.astype(stacked.dtype)).reshape(-1, columns.shape[1])[:classes]
    towards, along = products[:, 0].astype(np.float64), products[:, 1:]
    lengths = old.lengths - (along * along) @ signs
    lengths[changed] = np.einsum("cd,cd->c", moved @ inverse, moved)
    return Update(replace(old, inverse=inverse, lengths=lengths, towards=towards), loss, along)
