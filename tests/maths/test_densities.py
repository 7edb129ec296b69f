import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from everken.heads import gemcl, gemcl_map, prototype
from everken.maths import gamma
from everken.maths.moments import merge, moments_of, statistics_of, subtract
from everken.maths.normal_gamma import log_sums
from everken.research.episodic import priors
from everken.research.episodic.fused import fused_log_sums

PRIOR = gamma.Prior(3.0, 1.5)
RNG = np.random.default_rng(0)
Y = np.array([0, 1, 1, 2, 2, 2, 2, 1, 3, 3])
Z, QUERIES = RNG.normal(size=(10, 4)), RNG.normal(size=(5, 4))


def by_class(density):
    columns = []
    for c in range(4):
        own = Z[c == Y]
        shape = PRIOR.shape + len(own) / 2
        rate = PRIOR.rate + ((own - own.mean(0)) ** 2).sum(0) / 2
        columns.append(density(len(own), own.mean(0), shape, rate).logpdf(QUERIES).sum(1))
    return np.column_stack(columns)


@pytest.mark.parametrize("array", [np.asarray, torch.tensor])
def test_heads_match_scipy(array):
    moments, z = moments_of(array(Z), array(Y), 4), array(QUERIES)
    exact = by_class(lambda n, m, a, b: stats.t(2 * a, m, np.sqrt(b * (n + 1) / (n * a))))
    np.testing.assert_allclose(gemcl.scores(moments, z, PRIOR), exact)
    loose = by_class(lambda n, m, a, b: stats.t(2 * a, m, np.sqrt(b / a)))
    np.testing.assert_allclose(gemcl.scores(moments, z, PRIOR, exact=False), loose)
    normal = by_class(lambda n, m, a, b: stats.norm(m, np.sqrt(b / (a - 1))))
    np.testing.assert_allclose(gemcl_map.scores(moments, z, PRIOR), normal)
    distances = [[-np.sum((q - Z[c == Y].mean(0)) ** 2) for c in range(4)] for q in QUERIES]
    np.testing.assert_allclose(prototype.scores(moments, z), distances)


def test_gradients_reach_support_and_query():
    def scores(support, query):
        return gemcl.scores(moments_of(support, torch.tensor(Y), 4), query, PRIOR)

    inputs = [torch.tensor(part, requires_grad=True) for part in (Z, QUERIES)]
    assert torch.autograd.gradcheck(scores, inputs)


@pytest.mark.parametrize("sharpness", [1e-6, 1.0, 1e30])
def test_fused_loop_equals_broadcasting_even_where_products_overflow(sharpness):
    z, mean = RNG.normal(size=(40, 700)), RNG.normal(size=(3, 700))
    weights = RNG.uniform(0.5, 2, mean.shape) * sharpness
    np.testing.assert_allclose(fused_log_sums(z, mean, weights), log_sums(z, mean, weights), 1e-8)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=20), st.integers(0, 20))
def test_moments_add_and_subtract(labels, cut):
    y = np.array(labels)
    z = np.random.default_rng(len(y)).normal(1e4, 1, (len(y), 3))
    whole, a, b = (moments_of(z[s], y[s], 4) for s in (slice(None), slice(cut), slice(cut, None)))
    for found, expected in zip((*merge(a, b), *subtract(whole, b)), (*whole, *a), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8)


def test_quick_statistics_equal_exact_ones_to_float32(monkeypatch):
    monkeypatch.setattr("everken.maths.cores.thread_count", lambda: 2)
    z, y = RNG.normal(3, 1, (500, 8)).astype("f4"), RNG.integers(60, size=500)
    exact, quick = (statistics_of(z, y, 60, scatter=True, quick=q) for q in (False, True))
    for a, b in zip((*exact.moments, exact.scatter), (*quick.moments, quick.scatter), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)


def test_scatter_matches_a_plain_loop():
    expected = sum(np.outer(r, r) for c in range(4) for r in Z[c == Y] - Z[c == Y].mean(0))
    np.testing.assert_allclose(statistics_of(Z, Y, 5, scatter=True).scatter, expected)


@pytest.mark.parametrize(("shape", "rate"), [(0.4, 2.0), (13.4, 16.7), (300.0, 0.1)])
def test_gamma_fit_matches_scipy_and_recovers_the_truth(shape, rate):
    values = np.random.default_rng(1).gamma(shape, 1 / rate, 20_000)
    fitted, (best_shape, _, best_scale) = gamma.fit_gamma(values), stats.gamma.fit(values, floc=0)
    np.testing.assert_allclose(fitted, (best_shape, 1 / best_scale), 1e-6)
    np.testing.assert_allclose(fitted, (shape, rate), 0.04)


def test_estimators_observe_what_the_paper_says():
    variances = RNG.uniform(0.1, 2, (30, 8))
    variances[:, 0] = 0
    naive = gamma.fit_gamma(1 / variances[:, 1:])
    assert gamma.naive_prior(variances) == pytest.approx(naive)
    assert priors.scaled_prior(variances, 3) == pytest.approx((3 * naive.shape, 3 * naive.rate))
    assert priors.mean_variance_prior(variances) == gamma.fit_gamma(1 / variances.mean(1))
    middle = np.sort(variances)[:, 2:7]
    assert priors.filtered_prior(variances, 2, 1) == pytest.approx(gamma.fit_gamma(1 / middle))


def test_equal_precisions_give_a_capped_shape():
    assert gamma.fit_gamma([2.0] * 5) == pytest.approx((gamma.MAX_SHAPE, gamma.MAX_SHAPE / 2), 1e-3)
