"""SigLIP's text side on the fast path."""

from pathlib import Path

import numpy as np
from safetensors import safe_open

from everken.encoders.fast import open_network
from everken.encoders.files import hub
from everken.encoders.spec import EncoderSpec, TextSettings
from everken.encoders.text.tokens import PhraseTokenizer

_VOCABULARY = "text_model.embeddings.token_embedding.weight"


class FastTextSide:
    """The vocabulary's vectors are half of the checkpoint, so only the needed ones are read."""

    def __init__(self, spec: EncoderSpec, folder: Path, settings: TextSettings) -> None:
        self.tokenize = PhraseTokenizer(spec.name, folder, settings)
        self.network = open_network(spec, lambda: folder, text_side=True)
        self.vocabulary = safe_open(folder / hub.WEIGHTS, "numpy").get_slice(_VOCABULARY)

    def __call__(self, phrase: str) -> np.ndarray:
        tokens, places = np.unique(self.tokenize(phrase), return_inverse=True)
        vectors = np.concatenate([self.vocabulary[n : n + 1] for n in tokens.tolist()])
        return self.network([vectors[places]])[0]
