"""Statistics and calibrations as named arrays. Published models keep these names."""

from collections.abc import Mapping

import numpy as np

from everken.inference.calibrate import Answers, Calibration
from everken.maths.calibration import Familiarity
from everken.maths.moments import Moments, Statistics
from everken.maths.scatter import FactoredScatter

Arrays = Mapping[str, np.ndarray]


def under(name: str, arrays: Mapping) -> dict[str, np.ndarray]:
    return {f"{name}.{key}": np.array(value, order="C") for key, value in arrays.items()}


def part(name: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """The inverse of `under`."""
    start = f"{name}."
    return {key[len(start) :]: value for key, value in arrays.items() if key.startswith(start)}


def statistics_arrays(statistics: Statistics) -> dict[str, np.ndarray]:
    scatter = statistics.scatter
    is_factored = isinstance(scatter, FactoredScatter)
    whole = {"names": statistics.names, "scatter": None if is_factored else scatter}
    return (
        under("moments", statistics.moments._asdict())
        | under("statistics", {name: array for name, array in whole.items() if array is not None})
        | under("scatter", vars(scatter) if is_factored else {})
    )


def statistics_from(arrays: Arrays) -> Statistics:
    whole, factors = part("statistics", arrays), part("scatter", arrays)
    scatter = FactoredScatter(**factors) if factors else whole.get("scatter")
    return Statistics(Moments(**part("moments", arrays)), scatter, whole.get("names"))


def calibration_arrays(calibration: Calibration) -> dict[str, np.ndarray]:
    own = {
        "inverse_temperature": calibration.inverse_temperature,
        "log_odds": calibration.log_odds,
        "truth_probabilities": calibration.truth_probabilities(),
    }
    familiarity = calibration.familiarity._asdict() if calibration.familiarity else {}
    answers = calibration.answers()._asdict()
    return under("calibration", own) | under("familiarity", familiarity) | under("answers", answers)


def calibration_from(arrays: Arrays) -> Calibration:
    own, familiarity = part("calibration", arrays), None
    if curve := part("familiarity", arrays):
        familiarity = Familiarity(curve["knots"], curve["shares"], float(curve["tail"]))
    answers = Answers(**part("answers", arrays))
    return Calibration(
        float(own["inverse_temperature"]),
        familiarity,
        bool(own["log_odds"]),
        lambda: own["truth_probabilities"],
        lambda: answers,
    )
