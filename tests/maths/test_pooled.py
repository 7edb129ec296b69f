import numpy as np
import pytest

from everken.heads import pooled
from everken.heads.base import Hints
from everken.maths import whitening
from everken.maths.moments import statistics_of


def plain_scores(z, y, queries, ridge):
    classes, dim = y.max() + 1, z.shape[1]
    means = np.array([z[y == c].mean(0) for c in range(classes)])
    counts, residuals, freedom = np.bincount(y), z - means[y], len(z) - classes
    covariance = (residuals.T @ residuals + ridge * np.eye(dim)) / (freedom + dim)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
    noise = np.sum((residuals @ whiten) ** 2) / freedom
    queries, means = (queries - means.mean(0)) @ whiten, (means - means.mean(0)) @ whiten
    spread = np.mean(np.sum(means**2, 1)) + 1
    lift = 8 * spread * (1 / min(classes - 1, dim) ** 2 + 1 / dim)
    bias = noise * (1 / counts - np.mean(1 / counts))
    return [
        [
            20 * (1 + lift / spread) * (q @ m + lift) / np.sqrt((q @ q + lift) * (m @ m - b + lift))
            for m, b in zip(means, bias, strict=True)
        ]
        for q in queries
    ]


@pytest.mark.parametrize(("large", "tolerance"), [(2**20, 1e-9), (0, 1e-4)])
def test_scores_match_explicit_whitening(monkeypatch, large, tolerance):
    monkeypatch.setattr(whitening, "_LARGE", large)
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(5), [1, 2, 9, 4, 3])
    z = (3 * rng.normal(size=(5, 6))[y] + rng.normal(size=(19, 6))) @ rng.normal(size=(6, 6)) + 100
    statistics = statistics_of(z, y, 5, scatter=True)
    scorer, ideal_ridge = pooled.fit(statistics, Hints()), np.trace(statistics.scatter) / 14
    assert scorer.whitening.ridge == pytest.approx(ideal_ridge, rel=0.1)
    expected = plain_scores(z, y, z + 0.5, scorer.whitening.ridge)
    np.testing.assert_allclose(scorer(z + 0.5).scores, expected, tolerance)
    assert scorer.best(z + 0.5).tolist() == np.argmax(expected, axis=1).tolist()


def test_a_class_between_two_others_is_not_lost():
    y = np.repeat(np.arange(3), 20)
    z = np.random.default_rng(0).normal(size=(60, 50)) * 0.2
    z[:, 0] += 3 * y
    assert pooled.fit(statistics_of(z, y, 3, scatter=True), Hints()).best(z).tolist() == y.tolist()
