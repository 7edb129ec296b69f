"""The truncated stick-breaking prior over K components, and its mean-field posterior.

Stick k breaks off the fraction v_k ~ Beta(g_k, h_k) of what is left. The last component takes
the remainder, so K components have K - 1 sticks.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, digamma, softmax, xlogy

Floats = NDArray[np.float64]


class Sticks(NamedTuple):
    g: Floats
    h: Floats


def stick_posterior(counts: Floats, concentration: float) -> Sticks:
    """The sticks after `counts [K]` soft assignments, from the prior Beta(1, concentration)."""
    later = np.cumsum(counts[::-1])[::-1][1:]
    return Sticks(1 + counts[:-1], concentration + later)


def expected_log_weights(sticks: Sticks) -> Floats:
    """E ln pi_k, for all K components."""
    total = digamma(sticks.g + sticks.h)
    taken, left = digamma(sticks.g) - total, digamma(sticks.h) - total
    return np.append(taken, 0.0) + np.append(0.0, np.cumsum(left))


def expected_weights(sticks: Sticks) -> Floats:
    """E pi_k, for all K components."""
    taken = sticks.g / (sticks.g + sticks.h)
    return np.append(taken, 1.0) * np.append(1.0, np.cumprod(1 - taken))


def stick_divergence(q: Sticks, p: Sticks) -> float:
    """KL[q || p], summed over the sticks."""
    total = digamma(q.g + q.h)
    terms = (q.g - p.g) * (digamma(q.g) - total) + (q.h - p.h) * (digamma(q.h) - total)
    return float(np.sum(terms + betaln(*p) - betaln(*q)))


def responsibilities(evidence: Floats, sticks: Sticks) -> Floats:
    """The assignment that maximises `mixture_bound` for these sticks."""
    return np.asarray(softmax(evidence + expected_log_weights(sticks)))


def mixture_bound(evidence: Floats, assignment: Floats, q: Sticks, p: Sticks) -> float:
    """The ELBO of one observation, given each component's own bound `evidence [K]`."""
    expected = assignment @ (evidence + expected_log_weights(q))
    return float(expected - xlogy(assignment, assignment).sum()) - stick_divergence(q, p)


def assign(
    evidence: Floats, counts: Floats, concentration: float, rounds: int = 10
) -> tuple[Floats, float]:
    """One observation's assignment and ELBO, by coordinate ascent with the sticks.

    `counts` are the assignments of earlier observations, which make up the sticks' prior.
    """
    prior = sticks = stick_posterior(counts, concentration)
    for _ in range(rounds):
        assignment = responsibilities(evidence, sticks)
        sticks = stick_posterior(counts + assignment, concentration)
    return assignment, mixture_bound(evidence, assignment, sticks, prior)


def assign_as_printed(
    evidence: Floats, counts: Floats, concentration: float
) -> tuple[Floats, float]:
    """`assign` as VC-BML's supplement and code have it: with E pi for E ln pi, and fixed sticks.

    It does not maximise the ELBO. The sticks can favour a component by a factor of e at most.
    """
    sticks = stick_posterior(counts, concentration)
    assignment = np.asarray(softmax(evidence + expected_weights(sticks)))
    return assignment, mixture_bound(evidence, assignment, sticks, sticks)
