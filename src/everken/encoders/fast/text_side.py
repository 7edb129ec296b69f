"""SigLIP's text side on the fast path."""

from pathlib import Path

import numpy as np
from safetensors import safe_open

from everken.encoders.fast import open_network
from everken.encoders.files.pretrained import WEIGHTS
from everken.encoders.spec import EncoderSpec

_VOCABULARY = "text_model.embeddings.token_embedding.weight"


class FastTextSide:
    """The vocabulary's vectors are half of the checkpoint, so only the needed ones are read."""

    def __init__(self, spec: EncoderSpec, folder: Path) -> None:
        self.network = open_network(spec, lambda: folder, text_side=True)
        self.vocabulary = safe_open(folder / WEIGHTS, "numpy").get_slice(_VOCABULARY)

    def __call__(self, phrase: np.ndarray) -> np.ndarray:
        tokens, places = np.unique(phrase[0], return_inverse=True)
        vectors = np.concatenate([self.vocabulary[n : n + 1] for n in tokens.tolist()])
        return self.network([vectors[places]])
