"""everken's heads and encoders for scikit-learn."""

from typing import Any, Self

import numpy as np

from everken.errors import require_extra
from everken.sources.modalities import PHOTOS

require_extra("everken.estimator", "sklearn")

# ruff: noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from everken.classifier import Classifier
from everken.encoders import identify, vector_spec
from everken.estimator.running import Running
from everken.estimator.weights import repeats
from everken.heads.base import head_names

__all__ = ["ContinualClassifier", "PhotoEncoder"]
_FLOATS = (np.float64, np.float32)


class ContinualClassifier(ClassifierMixin, BaseEstimator):
    """A closed-form head over feature vectors. New classes may arrive in any `partial_fit`.

    It keeps statistics, and at most 1,000 examples to calibrate `predict_proba` on. Unlike
    `everken.Classifier`, it counts a repeated example twice, and cannot forget one. `encoder` names
    the encoder that made the features, whose prior and head settings it then uses.

    >>> model = ContinualClassifier().partial_fit([[0, 1], [0, 2]], ["up", "up"])
    >>> model.partial_fit([[3, 0]], ["right"]).predict([[2, 0]]).tolist()
    ['right']
    """

    def __init__(self, head: str = "pooled", encoder: str | None = None) -> None:
        self.head, self.encoder = head, encoder

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh. A row counts `sample_weight` times, as if it were repeated.

        A class's weights are scaled up if their mean is below 1, and a fraction is rounded up or
        down by a chance that the row's content fixes.
        """
        return self._learn(X, y, sample_weight, afresh=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add examples. Any `classes` get their columns at once, at 0 until they are taught."""
        return self._learn(X, y, sample_weight, not hasattr(self, "classes_"), classes)

    def _learn(self, X: Any, y: Any, weights: Any, afresh: bool, declared: Any = None) -> Self:
        plain_labels = type(y) is np.ndarray and y.dtype.kind in "iuU"
        if afresh or not (plain_labels and self._is_plain(X) and y.shape == (len(X),)):
            X, y = validate_data(self, X, y, reset=afresh, dtype=_FLOATS)
        if y.dtype.kind not in "iubU":
            _require_labels(y)
        if weights is not None:
            rows = np.repeat(np.arange(len(X)), repeats(X, y, weights))
            X, y = X[rows], y[rows]
        labels, numbers = np.unique(y, return_inverse=True)
        if afresh:
            if self.head not in head_names():
                raise ValueError(f"head must be one of {head_names()}, not {self.head!r}")
            spec = identify(str(self.encoder)) if self.encoder else vector_spec(X.shape[1])
            if spec.dim != X.shape[1]:
                raise ValueError(f"{self.encoder} gives {spec.dim} features, not {X.shape[1]}")
            self._running = Running(self.head, spec)
            self._arrived = self.classes_ = labels[:0]
        elif isinstance(labels[0], str) != isinstance(self.classes_[0], str):
            raise ValueError("labels must be all text or all numbers, in every call")
        known = np.isin(labels, self._arrived)
        changed = np.cumsum(~known) - 1 + len(self._arrived)
        if known.any():
            order = np.argsort(self._arrived, kind="stable")
            changed[known] = order[np.searchsorted(self._arrived, labels[known], sorter=order)]
        self._running.add(X, numbers, changed, labels[~known].tolist())
        self._arrived = np.concatenate([self._arrived, labels[~known]])
        more = labels if declared is None else np.concatenate([labels, np.asarray(declared)])
        if len(more := np.setdiff1d(more, self.classes_)):
            self.classes_ = np.sort(np.concatenate([self.classes_, more]), kind="stable")
        return self

    def _is_plain(self, X: Any) -> bool:
        """Whether `X` can skip scikit-learn's checks, which take a third of one prediction."""
        plain = type(X) is np.ndarray and X.dtype in _FLOATS and X.size
        fitted = hasattr(self, "classes_") and not hasattr(self, "feature_names_in_")
        fits = plain and fitted and X.shape[1:] == (self.n_features_in_,)
        return bool(fits and np.isfinite(X).all())

    def _checked(self, X: Any) -> np.ndarray:
        if self._is_plain(X):
            return X
        check_is_fitted(self, "classes_")
        return validate_data(self, X, reset=False, dtype=_FLOATS)

    def predict(self, X: Any) -> np.ndarray:
        X = self._checked(X)
        return self._arrived[self._running.best(X)]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        X = self._checked(X)
        result = np.full((len(X), len(self.classes_)), -np.inf)
        result[:, np.searchsorted(self.classes_, self._arrived)] = self._running.log_probabilities(
            X
        )
        return result

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, with columns in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))


def _require_labels(y: np.ndarray) -> None:
    kind = type_of_target(y, input_name="y")
    if kind not in ("binary", "multiclass"):
        raise ValueError(f"Unknown label type: {kind}. A classifier needs discrete labels.")


class PhotoEncoder(TransformerMixin, BaseEstimator):
    """Photos (paths, Pillow images or pixel arrays) to embeddings. There is nothing to fit."""

    def __init__(
        self, encoder: str = PHOTOS.default_encoder, device: str | None = None, int8: bool = False
    ) -> None:
        self.encoder, self.device, self.int8 = encoder, device, int8

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        if getattr(self, "_loaded_for", None) != self.get_params():
            self._encoder = Classifier(encoder=self.encoder, device=self.device, int8=self.int8)
            self._loaded_for = self.get_params()
        if hasattr(X, "columns"):  # a table's one column, whatever its heading
            if len(X.columns) != 1:
                raise ValueError(f"pass one column of photos, not {len(X.columns)}")
            X = list(X[X.columns[0]])
        elif isinstance(X, np.ndarray) and X.dtype.kind in "OU":
            X = X.ravel().tolist()
        return self._encoder.embed(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """One for each feature, as `set_output` needs."""
        width = identify(str(self.encoder), self.int8).dim
        return np.array([f"photoencoder{n}" for n in range(width)], dtype=object)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name[0] != "_"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags
