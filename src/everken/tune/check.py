"""How well embeddings serve the model's head, on examples that neither has seen."""

from typing import NamedTuple

import numpy as np

from everken.encoders import Encoder, EncoderSpec
from everken.inference.fitted import FittedModel
from everken.maths.arrays import log_softmax
from everken.maths.calibration import inverse_temperature_of, rival_gaps
from everken.model.names import tunes_names
from everken.tune.examples import Examples


class Score(NamedTuple):
    accuracy: float
    loss: float
    """Cross-entropy, at the temperature that suits the examples best."""

    def beats(self, other: "Score") -> bool:
        """A margin, among so few examples, would turn away half of the tunings that help."""
        return self.accuracy >= other.accuracy and self.loss < other.loss


def held_out_score(
    examples: Examples, z: np.ndarray, names: np.ndarray | None, spec: EncoderSpec
) -> Score:
    """Of these embeddings of the examples, and of their classes' names."""
    held, y = examples.held, examples.y
    taught, truth = (z[~held], y[~held]), y[held]
    scorer = FittedModel.from_examples(examples.labels, taught, examples.head, spec, names).scorer
    scores = scorer(z[held].astype(np.float64)).scores.astype(np.float64)
    scale = inverse_temperature_of(rival_gaps(scores, truth))
    losses = -log_softmax(scale * scores)[np.arange(len(truth)), truth]
    return Score(float(np.mean(scores.argmax(axis=1) == truth)), float(losses.mean()))


def names_by(encoder: Encoder, examples: Examples) -> np.ndarray | None:
    """The classes' names, as the model would have them with this tuned encoder."""
    if examples.names is None or not tunes_names(encoder.spec):
        return examples.names
    named = examples.names.any(axis=1, keepdims=True)
    return np.where(named, encoder.describe(examples.descriptions), examples.names)
