"""A class's name t_c as the prior of its mean, trusted as far as names predict the taught means.

    g_c = m̄ + a (t_c − t̄)        m̂_c = (n_c m_c + κ g_c) / (n_c + κ)

The bars are means over the named classes, and a gives the names the means' spread. A name is worth

    κ = name_weight × trust^1.5 × (variance within a class / variance between classes)
"""

import math

import numpy as np

from everken.heads.base import Scored, Scorer
from everken.heads.pooled.head import Means
from everken.heads.pooled.settings import Settings
from everken.maths.arrays import Array, like, namespace
from everken.maths.moments import Moments, usual_variance
from everken.maths.scatter import FactoredScatter
from everken.maths.whitening import Whitening

# The prior belief that names are as good as the encoder's usual ones, counted in classes.
_PRIOR_CLASSES = 0.5
_MOST_TRUST, _TRUST_POWER = 1.5, 1.5
_MOST_NOISE, _PRIOR_FREEDOM = 4.0, 4.0
_MOST_ONE_SHOT_GAIN = 2.5
_GAP_WEIGHT = 0.3
# This many names span enough directions for a gap along them to count half.
_ENOUGH_NAMES = 20
# This many show the directions in which all differ.
_MOST_NAMES = 1000


class Names:
    """For a whitening of means and names, of which two or more are `named` [C]."""

    def __init__(self, whitening: Whitening, named: np.ndarray, settings: Settings) -> None:
        self.named, self.settings = named, settings
        centres = (named / named.sum()).astype(whitening.rows.dtype) @ whitening.rows
        self.centre, self.common = whitening.origin[:, 0] + centres
        self.means, self.names = self.rows = rows = whitening.rows - centres[:, None]
        self.names[~named], self.gram = 0, whitening.gram_about(centres)
        spread = float(np.einsum("cd,cd->c", self.means, self.means)[named].sum())
        together, self.spread = np.einsum("kcd,cd->kc", rows, self.names).sum(axis=1).tolist()
        self.stretch, self.trust, freedom = 0.0, 0.0, int(named.sum()) - 1
        self.between = spread / freedom
        if min(spread, self.spread) > 1e-12:
            self.stretch = math.sqrt(spread / self.spread)
            agreement = together * self.stretch / spread / settings.agreement
            trust = (freedom * agreement + _PRIOR_CLASSES) / (freedom + _PRIOR_CLASSES)
            self.trust = min(max(trust, 0.0), _MOST_TRUST)

    def worth(self, totals: Moments) -> np.ndarray:
        """[C]: κ. While examples are few, the usual variance stands in, or else a ratio of 1."""
        freedom, usual = totals.count.sum() - len(totals.count), self.settings.variance
        within, believed = usual_variance(totals), freedom / (freedom + _PRIOR_FREEDOM)
        if usual:
            within, believed = believed * within + (1 - believed) * usual, 1
        between = max(self.between - within * np.mean(1 / totals.count), within / _MOST_NOISE)
        ratio = max(within / between, 1 / _MOST_NOISE) ** believed if within else 1.0
        if not freedom:  # nothing whitens the examples' noise away yet
            ratio *= min(max(self.settings.one_shot_gain * ratio, 1), _MOST_ONE_SHOT_GAIN)
        return self.settings.name_weight * self.trust**_TRUST_POWER * ratio * self.named

    def scatter(self, totals: Moments) -> FactoredScatter:
        """With one example a class, only their gaps from their names tell how examples vary."""
        worth, gaps = self.worth(totals)[:, None], self.means - self.stretch * self.names
        return FactoredScatter.of(gaps * np.sqrt(_GAP_WEIGHT * worth / (1 + worth)))

    def posterior(self, totals: Moments) -> Means:
        count, worth = totals.count, self.worth(totals)
        weights = np.array([count, worth * self.stretch]) / (count + worth)
        lengths = np.einsum("kc,klc,lc->c", weights, self.gram, weights)
        # Most of a name's length lies where no example can match it.
        unreachable = (1 - self.settings.name_share) * weights[1] ** 2 * self.gram[1, 1]
        lengths = np.maximum(lengths - unreachable, lengths / 10)
        rows = np.einsum("kc,kcd->cd", weights.astype(self.rows.dtype), self.rows)
        return Means(self.centre, rows, lengths, count / (count + worth) ** 2)


class WithNameGaps:
    """Moves typicality by what the names say of the gap between a query and its best class's mean.

    A look-alike matches the class's examples better than it matches its name. And a new photo of a
    taught product differs in light and angle, but an untaught one in flavour or brand, as names do.
    """

    def __init__(self, scorer: Scorer, names: Names) -> None:
        self.scorer, self.log_odds, self.names = scorer, names.settings.fitted, names
        count, dim = int(names.named.sum()), names.means.shape[1]
        self.weight = names.settings.nameable_weight * count**2 / (count**2 + _ENOUGH_NAMES**2)
        self.sample = names.names[np.flatnonzero(names.named)[:: math.ceil(count / _MOST_NAMES)]]
        # So that a random gap's share is 1.
        self.per_length = dim / (float(np.vdot(self.sample, self.sample)) or 1.0)

    def __call__(self, z: Array) -> Scored:
        xp, names, (scores, typicality) = namespace(z), self.names, self.scorer(z)
        best, settings, rows = xp.argmax(scores, axis=-1), names.settings, like(z, names.names)
        gap = xp.astype(z - like(z, names.centre) - like(z, names.means)[best], rows.dtype)
        towards = settings.name_gap_weight * rows[best]
        towards = towards + settings.common_gap_weight * like(z, names.common)
        match = xp.sum(gap * towards, axis=-1) * like(z, 1.0 * names.named)[best]
        along = xp.sum(xp.square(gap @ like(z, self.sample.T)), axis=-1)
        share = self.per_length * along / (xp.sum(gap * gap, axis=-1) + 1e-6)
        change = match - self.weight * xp.log(1 + share)
        return Scored(scores, typicality + min(names.trust, 1.0) * change)
