"""Other classifiers of embeddings. Each yields an episode's scores for a grid of settings."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.linear_model import LogisticRegression

WEIGHTS = tuple(10 ** np.arange(-4, 3, 0.25))


def by_name(episode):
    return 100 * episode.queries @ episode.statistics.names.T


def gda(episode, weights):
    """Wang et al., ICLR 2024, without augmentation. With no scatter, the covariance is I."""
    (count, mean, _), scatter = episode.statistics
    dim, trace = len(scatter), np.trace(scatter) / max(count.sum() - 1, 1)
    linear = dim * np.linalg.solve(scatter + (trace or 1.0) * np.eye(dim), mean.T)
    by_examples = episode.queries @ linear - np.sum(mean.T * linear, axis=0) / 2
    names = by_name(episode)
    return (names + weight * by_examples for weight in weights)


def tip_adapter(episode, grid):
    """Zhang et al., ECCV 2022, the training-free form."""
    names, cosines = by_name(episode), episode.queries @ episode.z.T
    members = np.eye(names.shape[1])[episode.y]
    cache = {beta: np.exp(beta * (cosines - 1)) @ members for beta in {beta for _, beta in grid}}
    return (names + alpha * cache[beta] for alpha, beta in grid)


def logistic_regression(episode, grid):
    """Optionally with each name as one more example."""
    names = episode.statistics.names.astype(episode.z.dtype)
    for strength, with_names in grid:
        z, y = episode.z, episode.y
        if with_names:
            z, y = np.concatenate([z, names]), np.concatenate([y, np.arange(len(names))])
        model = LogisticRegression(C=strength, max_iter=500).fit(z, y)
        yield model.decision_function(episode.queries)


def ranpac(episode, ridges, width=10_000):
    """McDonnell et al., 2023, on a frozen encoder and with balanced classes. It has no names."""
    projection = np.random.default_rng(0).standard_normal((episode.z.shape[1], width), np.float32)
    h, queries = (np.maximum(z.astype("f4") @ projection, 0) for z in (episode.z, episode.queries))
    gram, count = h @ h.T, episode.statistics.moments.count
    penalty = gram.diagonal().mean() * count[episode.y] / count.mean()
    one_hot = np.eye(len(count), dtype="f4")[episode.y]
    for ridge in ridges:
        matrix = gram.copy()
        matrix[np.diag_indices(len(h))] += ridge * penalty
        yield queries @ (h.T @ cho_solve(cho_factor(matrix.T, overwrite_a=True), one_hot))


GRIDS = {
    "RanPAC": (ranpac, (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)),
    "GDA": (gda, WEIGHTS),
    "Tip-Adapter": (tip_adapter, [(a, b) for a in WEIGHTS[12:] for b in (1, 3, 5.5, 10, 20)]),
    "logistic regression": (
        logistic_regression,
        [(strength, names) for strength in (10, 100, 1000) for names in (False, True)],
    ),
}


def tuned(name, validation):
    """The method at the settings that do best on this episode, as a function of an episode."""
    method, grid = GRIDS[name]
    right = [np.mean(s.argmax(axis=1) == validation.truth) for s in method(validation, grid)]
    return lambda episode: next(method(episode, [grid[np.argmax(right)]]))
