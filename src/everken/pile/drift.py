"""Whether a pile of new items still looks like what a model was taught."""

from collections import Counter

import numpy as np
from scipy.special import bdtrc, chdtrc

from everken.errors import Conflict, EverkenError
from everken.inference.calibrate import Answers
from everken.inference.decide import Judged, evidence_of, has_sample, judged, rule_of
from everken.inference.fitted import FittedModel
from everken.inference.results import Drift, MovedClass, NewGroup
from everken.inference.threshold import wilson_interval
from everken.inference.windows import deciding
from everken.maths.metrics import auroc
from everken.pile.groups import new_groups
from everken.pile.sample import PileSample
from everken.results import Example, example_id
from everken.store.rows import Rows

_SIGNIFICANCE, _Z = 0.005, 3.09
# In a large pile any difference is significant, so it must also be large enough to matter.
_LEAST_GAP, _LEAST_MORE_UNKNOWN, _LEAST_SHIFT = 0.05, 0.02, 0.5
_LEAST_ITEMS, _SHOWN, _COMPARED, _MOST_DIRECTIONS = 5, 3, 256, 40
# Most of a new group is among the least familiar fifth. A pile has many clusters, and the items
# of each are alike, so chance must be very unlikely to explain that.
_LOW_FAMILIARITY, _MOSTLY, _GROUP_SIGNIFICANCE = 0.2, 0.7, 1e-5


def drift(fitted: FittedModel, taught: Rows, pile: Rows) -> Drift:
    """Items that were taught are left out, and so are repeats."""
    if not len(of_classes := _of_classes(fitted.calibration.answers())):
        raise Conflict("the model has too few distinct examples to tell what is usual; teach more")
    decided = pile._replace(embeddings=deciding(fitted, pile).embeddings)
    if not len((sample := PileSample(taught, decided)).untaught):
        raise EverkenError("the model was taught every item of the pile, so none can be new")
    found, rule = judged(fitted, pile.pick(sample.untaught.tolist())), rule_of(fitted)
    # How many strangers were taught says nothing of how many usually arrive, but a sample does.
    sampled = _judgeable(evidence_of(fitted).familiarity) if has_sample(fitted) else ()
    before, now = np.array(sampled) if len(sampled) else of_classes, _judgeable(found.familiarity)
    group = new_groups(sample, decided, len(fitted.labels), found.familiarity)
    rows = decided.pick(sample.untaught.tolist())
    groups = _groups(fitted, rows, found, group, of_classes)
    of_a_class = ~np.isin(group, list(groups)) & ~rule.unknown(found.familiarity)
    moved = _moved(fitted, rows.embeddings[of_a_class], found.best[of_a_class])
    less_familiar = _less_familiar(before, now, rule.unknown(before), rule.unknown(now))
    return Drift(
        count=len(rows.labels),
        drifted=less_familiar or bool(moved or groups),
        less_familiar=less_familiar,
        familiarity=float(np.median(now)) if len(now) else None,
        usual_familiarity=float(np.median(before)),
        unknown=float(rule.unknown(found.familiarity).mean()),
        usual_unknown=float(rule.unknown(before).mean()),
        answered=float(rule.answers(found.probability, found.familiarity).mean()),
        moved=moved,
        new_groups=list(groups.values()),
        revision=fitted.revision,
    )


def _judgeable(familiarity: np.ndarray) -> np.ndarray:
    return familiarity[~np.isnan(familiarity)]


def _of_classes(answers: Answers) -> np.ndarray:
    return _judgeable(answers.familiarity[~answers.stranger])


def _less_familiar(
    before: np.ndarray, now: np.ndarray, unknown_before: np.ndarray, unknown_now: np.ndarray
) -> bool:
    """On the whole, by Mann and Whitney's test, or in the share that is unknown."""
    usual, present = wilson_interval(unknown_before), wilson_interval(unknown_now)
    if usual is None or present is None:
        return False
    error = ((len(before) + len(now) + 1) / (12 * len(before) * len(now))) ** 0.5
    lower = auroc(before, now) - 0.5 > max(_LEAST_GAP, _Z * error)
    return bool(lower or present[0] > usual[1] + _LEAST_MORE_UNKNOWN)


def _groups(
    fitted: FittedModel, rows: Rows, found: Judged, group: np.ndarray, usual: np.ndarray
) -> dict[int, NewGroup]:
    """Those of `sort`'s groups that hold more unfamiliar items than chance would gather."""
    low, groups = found.familiarity < np.quantile(usual, _LOW_FAMILIARITY), {}
    for number in range(1, group.max() + 1):
        members = np.flatnonzero(group == number)
        by_chance = bdtrc(low[members].sum() - 1, len(members), _LOW_FAMILIARITY)
        if low[members].mean() < _MOSTLY or by_chance > _GROUP_SIGNIFICANCE:
            continue
        z = rows.embeddings[members]
        central = members[np.argsort(np.linalg.norm(z - z.mean(axis=0), axis=1))[:_SHOWN]]
        label = fitted.labels[Counter(found.best[members].tolist()).most_common(1)[0][0]]
        shown = [
            Example(example_id(row.digest), label, row.source, text=row.text)
            for row in rows.pick(central.tolist()).each()
        ]
        groups[number] = NewGroup(len(members), label, shown)
    return groups


def _moved(fitted: FittedModel, z: np.ndarray, best: np.ndarray) -> list[MovedClass]:
    """The classes whose new items' mean lies further from the taught one than chance allows.

    By chance the squared distance is v (1/n + 1/m) χ²/f, where v is an example's squared distance
    from its mean, and f counts the directions in which examples vary.
    """
    moments, moved = fitted.statistics.moments, []
    sizes = np.bincount(best, minlength=len(fitted.labels))
    tested = np.flatnonzero((sizes >= _LEAST_ITEMS) & (moments.count > 1))
    for number in tested.tolist():
        items, taught = z[best == number].astype(np.float64), moments.count[number]
        residuals, count = items - items.mean(axis=0), len(items)
        squares = moments.squares[number].sum() + np.sum(residuals**2)
        if not (variance := squares / (taught + count - 2)):
            continue
        distance = np.sum((items.mean(axis=0) - moments.mean[number]) ** 2) / variance
        chance, freedom = 1 / taught + 1 / count, _directions(residuals[:_COMPARED])
        shift = max(distance - chance, 0.0) ** 0.5
        surprising = chdtrc(freedom, freedom * distance / chance) < _SIGNIFICANCE / len(tested)
        if surprising and shift >= _LEAST_SHIFT:
            moved.append(MovedClass(fitted.labels[number], count, float(shift)))
    return sorted(moved, key=lambda one: -one.shift)


def _directions(residuals: np.ndarray) -> float:
    """(tr Σ)² / tr Σ², without the bias that comes of having few rows."""
    if not (gram := residuals @ residuals.T).any():
        return 1.0
    inverse = np.sum(gram**2) / gram.trace() ** 2 - 1 / (len(gram) - 1)
    return 1 / max(float(inverse), 1 / min(_MOST_DIRECTIONS, residuals.shape[1]))
