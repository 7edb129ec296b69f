"""Refuse settings that could only fail later, before any training."""

from everken.errors import EverkenError
from everken.research.compute.lookup import unknown
from everken.research.learners.methods import find_head, find_learner
from everken.research.runs.records import Settings, flatten
from everken.research.runs.tuning import ESTIMATORS

AT_LEAST_ONE = (
    "data.size backbone.widths head.hidden train.ways train.shots train.folds train.batch "
    "validation.shots validation.queries validation.episodes test.shots test.queries test.episodes"
)
LEAST = dict.fromkeys(AT_LEAST_ONE.split(), 1) | {
    "validation.ways": 2,
    "test.ways": 2,
    "prior.images": 2,
}
ABOVE_ZERO = ("data.std", "train.prior_shape", "train.prior_rate", "augment.crop")
CHOICES = {
    "data.channels": (1, 3),
    "augment.variants": (1, 4, 8),
    "prior.estimator": ESTIMATORS,
    "split": ("test", "validation"),
    "test.hidden_layer": ("fresh", "meta-learnt"),
    "train.compile": ("never", "gpu", "always"),
}


def check_episodic(settings: Settings) -> None:
    if find_learner(settings["method"]) is None:
        find_head(settings["method"])
    for key, setting in flatten(settings).items():
        if key in CHOICES and setting not in CHOICES[key]:
            raise unknown(key, str(setting), map(str, CHOICES[key]))
        if setting == []:
            raise EverkenError(f"{key} cannot be empty")
        for value in setting if isinstance(setting, list) else [setting]:
            if key in ABOVE_ZERO and value <= 0:
                raise EverkenError(f"{key} must be above 0, not {value}")
            if key != "data.mean" and type(value) in (int, float) and value < LEAST.get(key, 0):
                raise EverkenError(f"{key} must be at least {LEAST.get(key, 0)}, not {value}")
    data = settings["data"]
    for key in ("mean", "std"):
        if len(data[key]) not in (1, data["channels"]):
            raise EverkenError(f"data.{key} needs one value, or one for each channel")
