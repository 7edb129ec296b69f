import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Beta, kl_divergence

from everken.research.stream import sticks


def test_expectations_match_sampling():
    posterior = sticks.stick_posterior(np.array([3.0, 0.0, 1.5, 0.5]), 2.0)
    assert np.allclose(posterior, [[4, 1, 2.5], [4, 4, 2.5]])
    breaks = np.random.default_rng(0).beta(*posterior, size=(200_000, 3))
    left, weights = np.ones(len(breaks)), []
    for fraction in breaks.T:
        weights.append(left * fraction)
        left = left * (1 - fraction)
    weights = np.stack([*weights, left])
    assert np.allclose(sticks.expected_log_weights(posterior), np.log(weights).mean(1), atol=0.01)
    assert np.allclose(sticks.expected_weights(posterior), weights.mean(1), atol=0.002)


def test_as_printed_the_sticks_hardly_favour_the_first_component():
    halves = np.exp([1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 32])
    printed, lower = sticks.assign_as_printed(np.zeros(6), np.zeros(6), 1.0)
    derived, best = sticks.assign(np.zeros(6), np.zeros(6), 1.0)
    assert printed == pytest.approx(halves / halves.sum())
    assert printed[0] < 0.25 < 0.65 < derived[0]
    assert lower < best


def test_divergence_matches_torch():
    q = sticks.stick_posterior(np.array([3.0, 0.2, 1.5]), 0.5)
    p = sticks.stick_posterior(np.array([1.0, 0.0, 0.0]), 2.0)
    expected = kl_divergence(*(Beta(*map(torch.tensor, s)) for s in (q, p))).sum()
    assert sticks.stick_divergence(q, p) == pytest.approx(expected.item())


@given(st.integers(0, 10_000), st.integers(1, 6), st.floats(0.1, 10))
def test_each_coordinate_update_raises_the_bound_to_its_maximum(seed, components, concentration):
    random = np.random.default_rng(seed)
    evidence, earlier = 3 * random.normal(size=components), random.exponential(size=components)
    prior = sticks.stick_posterior(earlier, concentration)

    def bound(eta, q):
        return sticks.mixture_bound(evidence, eta, q, prior)

    def anything():
        return random.dirichlet(np.ones(components))

    eta, q = anything(), sticks.stick_posterior(anything(), concentration)
    for _ in range(3):
        before, eta = bound(eta, q), sticks.responsibilities(evidence, q)
        assert bound(eta, q) >= max(before, bound(0.9 * eta + 0.1 * anything(), q)) - 1e-9
        before, q = bound(eta, q), sticks.stick_posterior(earlier + eta, concentration)
        nearby = sticks.Sticks(*(part * random.uniform(0.9, 1.1, len(part)) for part in q))
        assert bound(eta, q) >= max(before, bound(eta, nearby)) - 1e-9


def test_one_component_takes_everything():
    eta, bound = sticks.assign(np.array([-2.0]), np.array([5.0]), 1.0)
    assert (eta.tolist(), bound) == ([1.0], -2.0)
