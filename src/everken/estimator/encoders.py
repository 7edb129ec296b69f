"""Encoders as scikit-learn transformers. They have nothing to fit."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from everken.classifier import Classifier
from everken.encoders import identify
from everken.sources.items import Text
from everken.sources.labels import label_text, normalised
from everken.sources.modalities import PHOTOS


class _Encoder(TransformerMixin, BaseEstimator):
    encoder: str

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def _embed(self, inputs: Any) -> np.ndarray:
        if getattr(self, "_loaded_for", None) != self.get_params():
            self._encoder, self._loaded_for = Classifier(**self.get_params()), self.get_params()
        return self._encoder.embed(inputs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """One for each feature, as `set_output` needs."""
        width, name = identify(str(self.encoder)).dim, type(self).__name__.lower()
        return np.array([f"{name}{n}" for n in range(width)], dtype=object)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in self.__dict__.items() if k not in ("_encoder", "_loaded_for")}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags


class PhotoEncoder(_Encoder):
    """Photos (paths, Pillow images or pixel arrays) to embeddings. There is nothing to fit."""

    def __init__(
        self, encoder: str = PHOTOS.default_encoder, device: str | None = None, int8: bool = False
    ) -> None:
        self.encoder, self.device, self.int8 = encoder, device, int8

    def transform(self, X: Any) -> np.ndarray:
        if hasattr(X, "columns"):  # a table's one column, whatever its heading
            if len(X.columns) != 1:
                raise ValueError(f"pass one column of photos, not {len(X.columns)}")
            X = list(X[X.columns[0]])
        elif isinstance(X, np.ndarray) and X.dtype.kind in "OU":
            X = X.ravel().tolist()
        return self._embed(X)


class TextEncoder(_Encoder):
    """Texts to embeddings. There is nothing to fit, and no string is taken for a path.

    A row's columns are joined, as a subject is to its body. A row without any text gives zeros.
    """

    def __init__(self, encoder: str = "text", device: str | None = None) -> None:
        self.encoder, self.device = encoder, device

    def transform(self, X: Any) -> np.ndarray:
        if isinstance(X, str):
            raise ValueError("pass a list of texts, not one string")
        rows = np.asarray(X if hasattr(X, "__len__") else list(X), dtype=object)
        cells = ([label_text(cell) or "" for cell in np.atleast_1d(row)] for row in rows)
        texts = ["\n".join(filter(None, map(normalised, row))) for row in cells]
        if not (filled := [place for place, text in enumerate(texts) if text]):
            return np.zeros((len(texts), identify(str(self.encoder)).dim), np.float32)
        found = self._embed([Text(texts[place], source=f"X[{place}]") for place in filled])
        embeddings = np.zeros((len(texts), found.shape[1]), np.float32)
        embeddings[filled] = found
        return embeddings
