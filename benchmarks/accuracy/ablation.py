"""What each setting and special case of the pooled head earns, on validation episodes.

Each part is taken out of `full_head.py` alone. A figure is what the part earns: points of accuracy
or of AUROC, or the share by which it lowers the calibration error. The row `everken` is what the
full head earns over everken's own, which leaves several parts out. No test set is read.
"""

from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np
from scipy.special import softmax

from benchmarks.accuracy.full_head import FITTED, SHARED, FullHead
from benchmarks.common import parser, record
from benchmarks.episodes import drawn, episode_of, validation_episode
from benchmarks.labelled import Labelled, labelled
from everken.encoders.presets import PRESETS
from everken.heads import pooled
from everken.heads.base import Hints
from everken.inference.calibrate import calibrate
from everken.inference.held_out import without
from everken.maths.metrics import auroc, calibration_error

SEED = 200  # clear of the seeds that are reported, and of those that the settings were fitted on
PHOTOS = {"grocery-train": "grocery-validation", "cifar100-every": None}
SETS = {"siglip2": PHOTOS, "dinov2": PHOTOS, "text": {"banking77-train": None}}
SHOTS = {"siglip2": (1, 2, 5, 15, "mixed"), "dinov2": (1, 2, 5, 15, "mixed")}
SHOTS["text"] = (1, 2, 5, 15, 30, "mixed")
ONLY_WITH_NAMES = ("agreement", "name_weight", "name_power", "name_scatter", "noise_power")
STUDIO = ("grocery-catalogue", "grocery-train", "grocery-validation")
DRAWS, FEW_CLASSES = 3, (2, 3, 5, 8, 12)

# What each part is for, and the settings that take it out.
PARTS = {
    "accuracy": {
        "ridge": {"ridge": 1.0},
        "variance": {"variance": 0.0},
        "own_variance_weight": {"own_variance_weight": 0.0},
        "lift": {"lift": 1e-6},
        "debias": {"debias": 0.0},
        "agreement": {"agreement": SHARED["agreement"]},
        "name_weight": {"name_weight": SHARED["name_weight"]},
        "name_power": {"name_power": 1.0},
        "name_share": {"name_share": 1.0},
        "name_scatter": {"name_scatter": 0.0},
        "noise_ratio": {"noise_power": 0.0},
        "name_scale": {"name_scale": SHARED["name_scale"]},
        "far_weight": {"far_weight": 0.0},
    },
    "calibration": {
        "shots_power": {"shots_power": 0.0},
        "classes_power": {"classes_power": 0.0},
        "one_shot_scale": {"one_shot_scale": "scale"},
    },
    "strangers": {
        "distance_weight": {"distance_weight": 0.0},
        "distance_among_few": {"distance_among_few": 0.0},
        "least_lead_weight": {"least_lead_weight": 0.0},
        "own_distance_weight": {"distance_weight": 0.25},
        "own_variety_weight": {"variety_weight": 0.3},
        "lead_weight": {"lead_weight": 0.0},
        "several_rivals": {"most_rivals": 1},
        "of_every_class": {"of_every_class": False},
        "variety_weight": {"variety_weight": 0.0},
        "name_gap_weight": {"name_gap_weight": 0.0},
        "common_gap_weight": {"common_gap_weight": 0.0},
        "nameable_weight": {"nameable_weight": 0.0},
    },
}


def episodes(options, encoder):
    """Situation, data set, episode, and queries of untaught classes and of another data set."""
    if encoder == "siglip2":
        studio, *photos = (labelled(options, encoder, name) for name in STUDIO)
        queries = Labelled(*map(np.concatenate, zip(*photos, strict=True)))
        one = episode_of(options, encoder, studio, queries, np.unique(studio.labels))
        yield "one studio image, names", "grocery", one, None
        for seed in range(SEED, SEED + 12):
            one = validation_episode(options, encoder, "steel", 1, seed).shuffled_names(seed)
            yield "one shot of steel, wrong names", "steel", one, None
    for (source, validation), shots, draw in product(
        SETS[encoder].items(), SHOTS[encoder], range(DRAWS)
    ):
        examples, rng = labelled(options, encoder, source), np.random.default_rng(SEED + draw)
        taught, queries = drawn(examples, shots, SEED + draw)
        queries = labelled(options, encoder, validation) if validation else queries.first(10)
        others = [labelled(options, encoder, s).z[::20] for s in SETS[encoder] if s != source]
        classes, name = np.unique(examples.labels), source.partition("-")[0]
        chosen = {"many": np.delete(classes, np.s_[draw::4])}
        ways = FEW_CLASSES[(SHOTS[encoder].index(shots) + 2 * draw) % len(FEW_CLASSES)]
        chosen["few"] = np.sort(rng.choice(np.unique(queries.labels), ways, replace=False))
        for size, some in chosen.items():
            part = taught.pick(np.isin(taught.labels, some))
            one = episode_of(options, encoder, part, queries, some)
            strangers = [queries.z[~np.isin(queries.labels, some)][:300], *others]
            yield f"{size} classes", name, one.with_names(None), strangers
            if one.statistics.names is not None:
                if (shots, size) == (1, "many"):
                    yield f"one shot, names ({name})", name, one, None
                yield f"{size} classes, names", name, one, strangers
                if size == "many":
                    yield "wrong names", name, one.shuffled_names(draw), None
                    gone = one.y % 4 == 0
                    fewer = without(one.statistics, one.z[gone], one.y[gone])
                    yield "a quarter by name alone", name, one._replace(statistics=fewer), None


def measured(purpose, one, strangers, fit):
    """Values to pool over a situation's episodes."""
    scorer = fit(one.statistics)
    scores, typicality = scorer(one.queries)
    right = scores.argmax(axis=1) == one.truth
    if purpose == "accuracy":
        return {"": right}
    if purpose == "strangers":
        found = ([auroc(typicality, scorer(z).typicality)] for z in strangers)
        return dict(zip((", untaught", ", unrelated"), found, strict=False))
    scale = calibrate(one.statistics, fit, one.z, one.y).inverse_temperature
    return {"": [calibration_error(softmax(scale * scores, axis=1).max(axis=1), right)]}


def ablation(options, encoder, parts=PARTS):
    full, values = SHARED | FITTED[encoder], defaultdict(lambda: defaultdict(list))
    for situation, data, one, strangers in episodes(options, encoder):
        known = {}
        for purpose, changes in parts.items():
            if strangers is None and purpose != "accuracy":
                continue
            for part, change in ({"full": {}} | changes | {"everken": {}}).items():
                settings = full | {name: full.get(v, v) for name, v in change.items()}
                if one.statistics.names is None:  # these would only miss in `known`
                    settings |= {name: full[name] for name in full if name in ONLY_WITH_NAMES}
                fit = partial(FullHead, settings=settings, known=known)
                if part == "everken":
                    fit = partial(pooled.fit, hints=Hints(settings=PRESETS[encoder].head_settings))
                for kind, found in measured(purpose, one, strangers, fit).items():
                    values[purpose, situation + kind][part].extend(found)
                    if purpose != "strangers" and "many" in situation and len(SETS[encoder]) > 1:
                        values[purpose, f"{situation} ({data})"][part].extend(found)
    figures = defaultdict(lambda: defaultdict(dict))
    for (purpose, situation), by_part in values.items():
        whole = 100 * np.mean(by_part.pop("full"))
        figures[purpose]["full"][situation] = round(whole, 2)
        for part, found in by_part.items():
            earned = whole - 100 * np.mean(found)
            earned = -earned / (whole - earned) if purpose == "calibration" else earned
            figures[purpose][part][situation] = round(earned, 2)
    return figures


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=SETS, default=list(SETS))
    options = arguments.parse_args()
    for encoder in options.only:
        record(f"classifier/ablation-{encoder}", ablation(options, encoder))
