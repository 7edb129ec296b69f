"""The audit's evidence about each example: how a head that has not seen it judges its label."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from everken.inference.calibrate import MIN_HELD_OUT, Fit, HeldOut, held_out_scores, sample_size
from everken.maths.arrays import log_softmax
from everken.maths.calibration import WRONG_LABEL_RATE, inverse_temperature_despite_noise
from everken.maths.moments import Statistics, moments_of
from everken.maths.scales import length_ratios
from everken.maths.scatter import FactoredScatter
from everken.maths.statistics import scatter_of

_CLEAN_DEVIATIONS = 5.0


class Verdicts(NamedTuple):
    """Each is [N]."""

    rival: np.ndarray
    """The best other class."""
    margin: np.ndarray
    """The rival's log-odds over the example's own class. NaN if it cannot be held out."""
    likely_wrong: np.ndarray
    badly_scaled: np.ndarray


def verdicts(statistics: Statistics, fit: Fit, z: np.ndarray, y: np.ndarray) -> Verdicts:
    found = Verdicts(y.copy(), np.full(len(y), np.nan), *np.zeros((2, len(y)), bool))
    if not len(y):
        return found
    found.badly_scaled[:] = length_ratios(z) != 1
    sound, classes = np.flatnonzero(~found.badly_scaled), np.arange(len(statistics.moments.count))
    if len(sound) < len(y):
        # The others are judged as they would be without those rows.
        classes, y = np.unique(y[sound], return_inverse=True)
        z, scatter = z[sound], statistics.scatter
        if scatter is not None:
            scatter = scatter_of(z, y, isinstance(scatter, FactoredScatter))
        most = len(statistics.examples[1]) if statistics.examples else 0
        examples = (z[:most], y[:most]) if most else None
        statistics = Statistics(moments_of(z, y, len(classes)), scatter, examples=examples)
    if len(classes) == 1:
        found.margin[sound] = -np.inf if len(sound) > 1 else np.nan
        return found
    # Near-duplicates stay in: they are the best witnesses for, or against, a label.
    blocks = held_out_scores(statistics, fit, z, y)
    sample: list[HeldOut] = []
    enough = sample_size(len(classes))
    while sum(len(block.places) for block in sample) < enough and (block := next(blocks, None)):
        sample.append(block)
    if not sample:
        return found
    truth = y[np.concatenate([block.places for block in sample])]
    scale = inverse_temperature_despite_noise(np.concatenate([b.scores for b in sample]), truth)
    for places, scores, _ in chain(sample, blocks):
        log_chances, own = log_softmax(scale * scores), (np.arange(len(places)), y[places])
        given, log_chances[own] = log_chances[own], -np.inf
        found.rival[sound[places]] = classes[log_chances.argmax(axis=1)]
        found.margin[sound[places]] = log_chances.max(axis=1) - given
        if len(truth) >= MIN_HELD_OUT:
            found.likely_wrong[sound[places]] = given < np.log(WRONG_LABEL_RATE / len(classes))
    if len(truth) >= MIN_HELD_OUT:
        found.likely_wrong[:] |= _blatant(found.margin)
    return found


def _blatant(margin: np.ndarray) -> np.ndarray:
    """Among cleanly separated classes, the examples that lie well inside another class.

    With a dozen examples one such mistake flattens the probabilities too far to stand out.
    """
    usual_lead = -np.nanmedian(margin)
    clean = usual_lead > _CLEAN_DEVIATIONS * np.nanmedian(np.abs(margin + usual_lead))
    return clean & (margin > usual_lead / 2)
