"""The pooled head with every term that has been tried, written plainly, for `ablation.py`."""

from types import SimpleNamespace

import numpy as np
from scipy.special import logsumexp

from everken.heads.base import Scored
from everken.maths.arrays import squared_distances
from everken.maths.moments import Statistics, take, usual_variance

SHARED = {
    "ridge": 1.0,
    "variance": 0.0,
    "own_variance_weight": 0.0,
    "lift": 8.0,
    "debias": 1.0,
    "scale": 20.0,
    "shots_power": 0.0,
    "classes_power": 0.0,
    "one_shot_scale": 20.0,
    "distance_weight": 0.1,
    "distance_among_few": 200.0,
    "variety_weight": 0.4,
    "lead_weight": 1.0,
    "least_lead_weight": 1.0,
    "most_rivals": 4,
    "of_every_class": True,
    "agreement": 0.45,
    "name_weight": 2.0,
    "name_power": 1.5,
    "name_share": 0.3,
    "name_scatter": 0.3,
    "noise_power": 1.0,
    "name_scale": 30.0,
    "far_weight": 2.0,
    "name_gap_weight": 0.0,
    "common_gap_weight": 0.0,
    "nameable_weight": 0.0,
}
# Each encoder's settings, as they were fitted with every term in.
FITTED = {
    "dinov2": {
        "ridge": 0.467,
        "scale": 13.3,
        "shots_power": 0.337,
        "classes_power": 0.0951,
        "one_shot_scale": 12.2,
        "lead_weight": 2.0,
    },
    "siglip2": {
        "ridge": 0.7,
        "variance": 0.102,
        "scale": 15.1,
        "shots_power": 0.0909,
        "classes_power": 0.404,
        "one_shot_scale": 15.1,
        "lead_weight": 0.0625,
        "agreement": 0.386,
        "name_weight": 3.0,
        "name_share": 0.2,
        "name_scale": 88.4,
        "name_gap_weight": 4.0,
        "common_gap_weight": 8.0,
        "nameable_weight": 0.5,
        "far_weight": 1.33,
    },
    "text": {
        "ridge": 1.57,
        "variance": 0.407,
        "own_variance_weight": 0.3,
        "scale": 10.6,
        "shots_power": 0.128,
        "classes_power": 0.144,
        "one_shot_scale": 10.7,
        "lead_weight": 4.0,
        "agreement": 0.636,
        "name_weight": 1.33,
        "name_share": 0.45,
        "name_scatter": 0.45,
        "name_gap_weight": 2.0,
        "common_gap_weight": 2.0,
        "nameable_weight": 0.5,
        "name_scale": 15.9,
    },
}
WHITENING = ("ridge", "variance", "agreement", "name_weight", "name_power", "name_scatter")


def noise_ratio(moments, expected):
    count, mean, _ = moments
    freedom = count.sum() - len(count)
    within, believed = usual_variance(moments), freedom / (freedom + 4)
    if expected:
        within, believed = believed * within + (1 - believed) * expected / mean.shape[1], 1
    if not within:
        return 1.0
    between = mean.var(axis=0, ddof=1).mean() - within * np.mean(1 / count)
    return max(within / max(between, within / 4), 1 / 4) ** believed


def posterior(statistics, s):
    (count, mean, _), scatter = statistics
    freedom, prior, trust, worth = count.sum() - len(count), mean, 0.0, 0.0
    variance = scatter.trace() / freedom if freedom else s.variance or mean.var(axis=0).sum() / 2
    ridge = s.ridge * 2 ** (round(4 * np.log2(variance)) / 4)
    if statistics.names is not None:
        offsets, names = mean - mean.mean(axis=0), statistics.names - statistics.names.mean(axis=0)
        names = names * np.linalg.norm(offsets) / np.linalg.norm(names)
        correlation, prior = np.vdot(offsets, names) / np.sum(offsets**2), mean - offsets + names
        trust = ((len(mean) - 1) * correlation / s.agreement + 0.5) / (len(mean) - 0.5)
        trust = np.clip(trust, 0, 1.5)
        noise = noise_ratio(statistics.moments, s.variance) ** s.noise_power
        worth = s.name_weight * noise * trust**s.name_power
    from_name = (worth / (count + worth))[:, None]
    surprise = (mean - prior) * np.sqrt(s.name_scatter * from_name / count[:, None])
    inverse = np.linalg.inv(scatter + surprise.T @ surprise + ridge * np.eye(len(scatter)))
    rows, freedom = mean + from_name * (prior - mean), max(freedom, 1)
    centre, precision = rows.mean(axis=0), (freedom + len(scatter)) * inverse
    rows, expected = rows - centre, from_name * (prior - centre)
    noise = (freedom + len(scatter)) * (len(scatter) - ridge * inverse.trace()) / freedom
    return SimpleNamespace(
        centre=centre,
        precision=precision.astype(np.float32),
        rows=rows,
        trust=min(trust, 1),
        lengths=np.sum(rows @ precision * rows, axis=1),
        of_names=np.sum(expected @ precision * expected, axis=1),
        noise=noise * (count.max() > 1) * count / (count + worth) ** 2,
    )


class FullHead:
    """`known` keeps posteriors between variants that share them."""

    log_odds = True

    def __init__(self, statistics, settings, known):
        self.s, self.all_names = SimpleNamespace(**settings), statistics.names
        self.taught = statistics.moments.count > 0
        self.moments = take(statistics.moments, self.taught)
        self.names = None if statistics.names is None else statistics.names[self.taught]
        key = self.moments.mean.tobytes(), *(settings[n] for n in (*WHITENING, "noise_power"))
        if key not in known:
            known[key] = posterior(Statistics(self.moments, statistics.scatter, self.names), self.s)
        self.posterior = known[key]

    def __call__(self, z):
        s, p, (count, mean, _) = self.s, self.posterior, self.moments
        classes, dim = mean.shape
        lengths = p.lengths - np.minimum((1 - s.name_share) * p.of_names, 0.9 * p.lengths)
        spread = lengths.mean() + 1
        lift = spread * s.lift * (1 / min(classes - 1, dim) ** 2 + 1 / dim)
        bias = s.debias * (p.noise - p.noise.mean())
        debiased = np.maximum(lengths + lift - bias, (lengths + lift) / 10)
        whitened = (z - p.centre).astype(np.float32) @ p.precision
        length, products = np.sum(whitened * (z - p.centre), axis=1)[:, None], whitened @ p.rows.T
        cosines = (1 + lift / spread) * (products + lift) / np.sqrt((length + lift) * debiased)
        typicality = self.typicality(z, cosines, (length - 2 * products + lengths) / spread)
        shots = min(count.mean(), 15)
        scale = s.scale * shots**s.shots_power if shots > 1 else s.one_shot_scale
        scale *= (np.clip(classes, 5, 100) / 20) ** s.classes_power
        if s.own_variance_weight and shots > 1:
            cosines = cosines + s.own_variance_weight * self.own_variances(z)
        scores = scale * cosines if self.taught.all() else self.with_empty(z, scale * cosines)
        return Scored(scores, typicality - lift / spread)

    def own_variances(self, z):
        count, mean, squares = self.moments
        shared = squares.sum(axis=0) / (count - 1).sum()
        own = (squares + 10 * shared) / (count + 9)[:, None] + shared.mean() / 100
        shared = shared + shared.mean() / 100
        sharper = 1 / shared - 1 / own
        constant = np.sum(sharper * mean**2 - np.log(own / shared), axis=1)
        return (z**2 @ sharper.T - 2 * z @ (sharper * mean).T + constant) / len(shared)

    def typicality(self, z, cosines, distances):
        s, trust, (count, mean, squares) = self.s, self.posterior.trust, self.moments
        classes, best = len(count), (np.arange(len(z)), cosines.argmax(axis=1))
        freedom, squares = count - 1, squares.sum(axis=1)
        relative = squares * freedom.sum() / squares.sum() if squares.any() else freedom
        fits = cosines + s.variety_weight * np.log(np.clip((relative + 3) / (freedom + 3), 0.25, 4))
        if self.names is not None:
            common = self.names.mean(axis=0)
            names, gap = self.names - common, z - mean[best[1]]
            towards = trust * (s.name_gap_weight * names + s.common_gap_weight * common)
            fits += z @ towards.T - np.sum(mean * towards, axis=1)
            along = np.sum((gap @ names.T) ** 2, axis=1) * z.shape[1] / np.sum(names**2)
            weight = s.nameable_weight * trust * classes**2 / (classes**2 + 400)
            fits -= weight * np.log1p(along / np.sum(gap**2, axis=1))[:, None]
        fit = fits.max(axis=1) if s.of_every_class else fits[best]
        distance = distances.min(axis=1) if s.of_every_class else distances[best]
        ranked = -np.sort(-cosines, axis=1)[:, : 1 + np.clip(classes // 16, 1, s.most_rivals)]
        lead = ranked[:, 0] - ranked[:, 1:].mean(axis=1)
        among_few = s.distance_among_few * max(s.lead_weight, s.least_lead_weight) / classes**2
        return fit + s.lead_weight * lead - (s.distance_weight + among_few) * distance

    def with_empty(self, z, taught):
        s, (count, mean, _) = self.s, self.moments
        scores = s.name_scale * self.posterior.trust * z @ self.all_names.T
        level = logsumexp(taught, axis=1) - logsumexp(scores[:, self.taught], axis=1)
        if freedom := count.sum() - len(count):
            usual = usual_variance(self.moments) * z.shape[1] * (1 + 1 / count)
            farness = np.log((squared_distances(z, mean) / usual).min(axis=1).clip(min=1e-3))
            level += s.far_weight * freedom / (freedom + 4) * farness
        scores += level[:, None]
        scores[:, self.taught] = taught
        return scores
