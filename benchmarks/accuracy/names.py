"""Fit the pooled head's settings for each short-named encoder, on validation episodes.

What it prints goes into `head_settings` in `everken/encoders/presets.py`. No test set is read.
"""

from dataclasses import asdict, replace
from itertools import product

import numpy as np

from benchmarks.common import parser, record
from benchmarks.episodes import drawn, episode_of, validation_episode
from benchmarks.labelled import labelled
from everken.heads import pooled
from everken.heads.base import Hints
from everken.heads.pooled.settings import Settings
from everken.inference.calibrate import calibrate
from everken.inference.held_out import without
from everken.maths.arrays import log_softmax
from everken.maths.calibration import inverse_temperature_of, rival_gaps
from everken.maths.metrics import auroc

# (task, shots, classes drawn). The first task is the one whose names count as good.
EPISODES = {
    "siglip2": [
        *(("grocery", shots, None) for shots in (1, 1, 2, 5, 15, "mixed")),
        ("grocery", 1, 20),
        ("catalogue", 1, None),
        *(("cifar100", shots, None) for shots in (1, 2, 5)),
        *(("flowers", shots, None) for shots in (1, 2)),
        *(("steel", shots, None) for shots in (1, 2)),
    ],
    "dinov2": [
        *(("grocery", shots, None) for shots in (1, 1, 2, 5, 15, "mixed")),
        *(("grocery", shots, 20) for shots in (1, 2, 5)),
    ],
    "text": [
        *(("banking77", shots, None) for shots in (1, 2, 5, 10, "mixed")),
        *(("banking77", shots, 10) for shots in (1, 5)),
    ],
}
EPISODES["text-large"] = EPISODES["text"]
# Chosen for validation accuracy. The log loss wants more weight on names, which gains three points
# from one snapshot, but loses three from one studio image and more from wrong names.
HELD = {"siglip2": {"ridge": 0.7, "name_weight": 3.0}}
# Chosen by hand on validation episodes, once the others stood.
ADDED = {
    "siglip2": {"one_shot_gain": 3.0, "one_shot_factor": 0.8},
    "dinov2": {"nearness": 1.1},
}
SEED = 100  # clear of the seeds that are reported


def fit_inverse_temperature(scores, truth):
    return inverse_temperature_of(rival_gaps(scores, truth))


def descend(loss, settings, names, steps=(2.0, 1.4)):
    """Multiply or divide each named setting by each step, for as long as the loss falls."""
    best = loss(settings)
    for step in steps:
        for name in names:
            for factor in (step, 1 / step):
                start = settings[name]
                while (tried := loss(trial := settings | {name: settings[name] * factor})) < best:
                    gain, best, settings = best - tried, tried, trial
                    if gain < 1e-3:
                        break
                if settings[name] != start:
                    break
    return settings


def log_loss(episodes, settings, recalibrate=True):
    """Averaged over all queries. A model fits its own temperature, so by default that is free."""
    losses = []
    for one in episodes:
        scores = one.scorer(settings)(one.queries).scores
        scores = scores * (fit_inverse_temperature(scores, one.truth) if recalibrate else 1)
        losses.append(-log_softmax(scores)[np.arange(len(scores)), one.truth])
    return np.concatenate(losses).mean()


def usual_variance(episodes):
    """An example's squared distance from its class's mean, averaged over the episodes."""
    moments = [one.statistics.moments for one in episodes]
    return np.mean([m.squares.sum() / (m.count - 1).sum() for m in moments if m.count.max() > 1])


def agreement(episode):
    """The correlation between the classes' means and their names."""
    parts = (episode.statistics.moments.mean, episode.statistics.names)
    return np.corrcoef([(rows - rows.mean(axis=0)).ravel() for rows in parts])[0, 1]


def best_temperature(episode, settings):
    return fit_inverse_temperature(episode.scorer(settings)(episode.queries).scores, episode.truth)


def fit_scales(episodes, settings):
    """Regress the best inverse temperature on the numbers of shots and classes, in logarithms."""
    settings = settings | {"scale": 1.0}
    best = np.log([best_temperature(one, settings) for one in episodes])
    counts = [one.statistics.moments.count for one in episodes]
    shots, classes = np.log([(min(n.mean(), 15), np.clip(len(n), 5, 100) / 20) for n in counts]).T
    weights = np.sqrt([len(one.truth) for one in episodes])
    terms = np.column_stack([np.ones_like(shots), shots, classes]) * weights[:, None]
    scale, *powers = np.linalg.lstsq(terms, best * weights)[0]
    scales = {"scale": np.exp(scale)}
    return settings | scales | dict(zip(("shots_power", "classes_power"), powers, strict=True))


def fit_empty_classes(episodes, settings):
    """On names alone, then with the examples of every fourth class taken away."""
    one = episodes[0]
    name_scale = fit_inverse_temperature(one.queries @ one.statistics.names.T, one.truth)
    thinned = []
    for one in episodes:
        gone = one.y % 4 == 0
        thinned.append(one._replace(statistics=without(one.statistics, one.z[gone], one.y[gone])))
    return descend(
        lambda trial: log_loss(thinned, trial, recalibrate=False),
        settings | {"name_scale": name_scale},
        ("far_weight",),
        steps=(1.5,),
    )


def fit_typicality(options, encoder, settings):
    """For the AUROC of validation examples of an untaught quarter of the classes."""
    if encoder.startswith("text"):
        taught, queries = drawn(labelled(options, encoder, "banking77-train"), 10, SEED)
        pairs = [(taught, queries.first(5))]
    else:
        train, held = (labelled(options, encoder, f"grocery-{p}") for p in ("train", "validation"))
        pairs = [(train, held)]
        if encoder == "siglip2":  # more weights to choose, so the two sets also swap roles
            pairs.append((held, train.pick(np.isin(train.labels, held.labels)).first(6)))
    cases = []
    for (taught, queries), quarter in product(pairs, range(4)):
        classes = np.delete(np.unique(taught.labels), np.s_[quarter::4])
        part = taught.pick(np.isin(taught.labels, classes))
        episode = episode_of(options, encoder, part, queries, classes)
        cases.append((episode, queries.z, np.isin(queries.labels, classes)))

    def loss(trial):
        found = [(one.scorer(trial)(z).typicality, known) for one, z, known in cases]
        return -np.mean([auroc(typical[known], typical[~known]) for typical, known in found])

    names = ["lead_weight"]
    start = {"lead_weight": 0.25, "distance_weight": 0.1}
    if encoder != "dinov2":
        names += ["name_gap_weight", "common_gap_weight", "nameable_weight"]
        start |= {"name_gap_weight": 2.0, "common_gap_weight": 4.0, "nameable_weight": 0.25}
    return descend(loss, settings | start, names, steps=(2.0,))


def temperatures(episodes, settings):
    """For each episode, the inverse temperature that its queries want, and the one it gets."""
    rows = []
    for one in episodes:
        fit = lambda statistics: pooled.fit(statistics, Hints(settings=settings))  # noqa: E731
        given = calibrate(one.statistics, fit, one.z, one.y).inverse_temperature
        rows.append([best_temperature(one, settings), given])
    return rows


def fitted(options, encoder):
    plan = EPISODES[encoder]
    episodes = [
        validation_episode(options, encoder, task, shots, SEED + n, ways)
        for n, (task, shots, ways) in enumerate(plan)
    ]
    main = [one for one, case in zip(episodes, plan, strict=True) if case[::2] == plan[0][::2]]
    defaults = asdict(replace(Settings(), ridge=0.7))
    settings, tuned = dict(defaults), ["ridge"]
    if reads_names := episodes[0].statistics.names is not None:
        settings |= {"agreement": np.mean(list(map(agreement, main))), "name_weight": 3.0}
        settings["variance"] = usual_variance(episodes)
        tuned += ["name_weight", "name_share"]
    if encoder.startswith("text"):  # on photos, any such weight lowers validation accuracy
        settings["own_variance_weight"] = 0.3
        tuned.append("own_variance_weight")
    held = HELD.get(encoder, {})
    settings, tuned = settings | held, [name for name in tuned if name not in held]
    settings = descend(lambda trial: log_loss(episodes, trial), settings, tuned, steps=(1.5,))
    settings = fit_scales(episodes, settings)
    if reads_names:
        settings = fit_empty_classes(main[-4:-1], settings)
    settings = fit_typicality(options, encoder, settings) | ADDED.get(encoder, {})
    released = asdict(Settings())
    changed = {name: float(f"{v:.3g}") for name, v in settings.items() if v != released.get(name)}
    rows = temperatures(episodes, changed)
    return {
        "head_settings": changed,
        "inverse_temperatures_wanted_and_given": {
            f"{n}: {task}, {shots} shots, {ways or 'all'} classes": row
            for n, ((task, shots, ways), row) in enumerate(zip(plan, rows, strict=True))
        },
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=EPISODES, default=list(EPISODES))
    options = arguments.parse_args()
    for encoder in options.only:
        record(f"classifier/settings-{encoder}", fitted(options, encoder))
