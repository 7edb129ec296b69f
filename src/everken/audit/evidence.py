"""The audit's evidence about each example: how a head that has not seen it judges its label."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from everken.inference.fitted import FittedModel
from everken.inference.held_out import (
    MIN_HELD_OUT,
    Fit,
    HeldOut,
    held_out_scores,
    sample_size,
    scored_without,
    subtractable,
    without,
)
from everken.maths.arrays import log_softmax
from everken.maths.calibration import rival_gaps
from everken.maths.label_noise import WRONG_LABEL_RATE, inverse_temperature_despite_noise, misplaced
from everken.maths.moments import Statistics, moments_of
from everken.maths.scales import length_ratios
from everken.maths.scatter import FactoredScatter
from everken.maths.statistics import scatter_of


class Evidence(NamedTuple):
    """Each is [N]."""

    rival: np.ndarray
    """The best other class."""
    margin: np.ndarray
    """The rival's log-odds over the example's own class. NaN if it cannot be held out."""
    likely_wrong: np.ndarray
    badly_scaled: np.ndarray


def evidence_of(fitted: FittedModel, z: np.ndarray, y: np.ndarray) -> Evidence:
    """Strangers, whose `y` is −1, are not judged: they are taught for resembling some class."""
    found = Evidence(y.copy(), np.full(len(y), np.nan), *np.zeros((2, len(y)), bool))
    if not len(taught := np.flatnonzero(y >= 0)):
        return found
    found.badly_scaled[taught] = length_ratios(z[taught]) != 1
    sound, classes = taught[~found.badly_scaled[taught]], np.arange(len(fitted.labels))
    statistics, fit, z, y = fitted.statistics, fitted.fit, z[sound], y[sound]
    if len(sound) < len(taught):
        # The others are judged as they would be without those rows.
        classes, y = np.unique(y, return_inverse=True)
        if (scatter := statistics.scatter) is not None:
            scatter = scatter_of(z, y, isinstance(scatter, FactoredScatter))
        statistics = Statistics(moments_of(z, y, len(classes)), scatter)
    most = fitted.head.most_examples_among(len(classes))
    statistics = replace(
        statistics, examples=(z[:most], y[:most]) if most else None, strangers=None
    )
    if len(classes) == 1:
        found.margin[sound] = -np.inf if len(sound) > 1 else np.nan
        return found
    aside = _set_aside(statistics, z, y)
    blocks = _scores(statistics, fit, z, y, aside)
    sample: list[HeldOut] = []
    enough = sample_size(len(classes))
    while sum(len(block.places) for block in sample) < enough and (block := next(blocks, None)):
        sample.append(block)
    if not sample:
        return found
    gaps = np.concatenate([rival_gaps(block.scores, y[block.places]) for block in sample])
    scale, _ = inverse_temperature_despite_noise(gaps, len(classes))
    improbable = np.zeros(len(y), bool)
    for places, scores, _ in chain(sample, blocks):
        log_chances, own = log_softmax(scale * scores), (np.arange(len(places)), y[places])
        given, log_chances[own] = log_chances[own], -np.inf
        found.rival[sound[places]] = classes[log_chances.argmax(axis=1)]
        found.margin[sound[places]] = log_chances.max(axis=1) - given
        improbable[places] = given < np.log(WRONG_LABEL_RATE / len(classes))
    if len(gaps) >= MIN_HELD_OUT:
        # A dozen examples cannot show that anything is so improbable. There, a misplaced example
        # is wrong if its rival leads by half as much as a right label usually does.
        margin = found.margin[sound]
        usual_lead = max(-np.nanmedian(margin), 0)
        found.likely_wrong[sound] = improbable | (aside & (margin > usual_lead / 2))
    return found


def _set_aside(statistics: Statistics, z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[N]: the misplaced examples, unless they are most of their class."""
    count = statistics.moments.count
    # Among few classes an example seldom has a look-alike, and the scores alone prove little.
    caution = float(np.interp(len(count), (5, 50), (0.85, 1.3)))
    aside = misplaced(statistics.moments, z, y, caution)
    aside &= (2 * np.bincount(y[aside], minlength=len(count)) <= count)[y]
    if aside.any():
        aside[aside] = subtractable(statistics.moments, z[aside], y[aside])
    return aside


def _scores(
    statistics: Statistics, fit: Fit, z: np.ndarray, y: np.ndarray, aside: np.ndarray
) -> Iterator[HeldOut]:
    """Held-out scores, from heads that have seen none of the examples set `aside`. Wrong labels
    would otherwise blur the very classes that they are judged by."""
    if not aside.any():
        # Near-duplicates stay in: they are the best witnesses for, or against, a label.
        yield from held_out_scores(statistics, fit, z, y)
        return
    rest = np.flatnonzero(~aside)
    for block in held_out_scores(without(statistics, z[aside], y[aside]), fit, z[rest], y[rest]):
        yield block._replace(places=rest[block.places])
    yield from scored_without(statistics, fit, z, y, np.flatnonzero(aside))
