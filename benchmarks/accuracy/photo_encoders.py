"""siglip2 beside dinov2 on surface defects, whose names tell an encoder little."""

import numpy as np

from benchmarks.common import run_parts
from benchmarks.episodes import drawn
from benchmarks.labelled import labelled, taught_model

SEEDS, SHOTS = range(20), (1, 2, 5, 15)


def steel_by_encoder(options):
    """Test accuracy, as the mean and its standard error. Both encoders get the same draws."""
    figures = {}
    for encoder in ("siglip2", "dinov2"):
        train, test = (labelled(options, encoder, f"steel-{part}") for part in ("train", "test"))
        figures[encoder] = {}
        for shots in SHOTS:
            models = (taught_model(options, encoder, drawn(train, shots, s)[0]) for s in SEEDS)
            scores = [model.evaluate(*test).accuracy for model in models]
            error = np.std(scores, ddof=1) / len(scores) ** 0.5
            figures[encoder][shots] = {"mean": np.mean(scores), "standard_error": error}
    return figures


if __name__ == "__main__":
    run_parts(__doc__, "classifier", steel_by_encoder)
