"""Avalanche's side of `incremental.py`. Runs in the peers' environment."""

import sys

import numpy as np
import torch
from avalanche.models import NCMClassifier
from avalanche.training import StreamingLDA


def scores(z, y, queries, shrinkage):
    """After every example has been taught, one at a time and in the order given."""
    classes = int(y.max()) + 1
    lda = StreamingLDA(
        slda_model=torch.nn.Identity(),
        criterion=torch.nn.CrossEntropyLoss(),
        input_size=z.shape[1],
        num_classes=classes,
        shrinkage_param=float(shrinkage),
    )
    for example, label in zip(z.split(1), y.split(1), strict=True):
        lda.fit(example, label)
    # NCMClassifier leaves the means to its user, so it takes those that Avalanche's LDA streamed.
    nearest = NCMClassifier(normalize=False)
    nearest.replace_class_means_dict(dict(enumerate(lda.muK)))
    return {"streaming-lda": lda.predict(queries), "nearest-mean": nearest(queries)}


if __name__ == "__main__":
    given = {name: torch.from_numpy(array) for name, array in np.load(sys.argv[1]).items()}
    np.savez(sys.argv[2], **{name: values.numpy() for name, values in scores(**given).items()})
