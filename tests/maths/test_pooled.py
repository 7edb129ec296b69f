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
    scorer, ridge = pooled.fit(statistics, hints := Hints()), hints.memory["fit"].ridge
    assert ridge == pytest.approx(np.trace(statistics.scatter) / 14, rel=0.1)
    expected = plain_scores(z, y, z + 0.5, ridge)
    np.testing.assert_allclose(scorer(z + 0.5).scores, expected, tolerance)


def test_a_class_between_two_others_is_not_lost():
    y = np.repeat(np.arange(3), 20)
    z = np.random.default_rng(0).normal(size=(60, 50)) * 0.2
    z[:, 0] += 3 * y
    scores, _ = pooled.fit(statistics_of(z, y, 3, scatter=True), Hints())(z)
    assert scores.argmax(axis=1).tolist() == y.tolist()


def test_settings_that_a_stored_model_carries_are_ignored_once_dropped():
    y, z = np.repeat(np.arange(3), 4), np.random.default_rng(0).normal(size=(12, 5))
    dropped = dict.fromkeys(["variety_weight", "one_shot_scale", "name_power", "name_scatter"], 9.0)
    old, new = (
        pooled.fit(statistics_of(z, y, 3, scatter=True), Hints(settings=settings))(z)
        for settings in (dropped, {})
    )
    np.testing.assert_array_equal(np.column_stack(old), np.column_stack(new))
