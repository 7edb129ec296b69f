"""everken's heads and encoders for scikit-learn."""

from typing import Any, Self

import numpy as np

from everken.errors import require_extra

require_extra("everken.estimator", "sklearn")

# ruff: noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from everken.encoders import identify, vector_spec
from everken.estimator.encoders import PhotoEncoder, TextEncoder
from everken.estimator.running import Running
from everken.estimator.weights import repeats
from everken.heads.base import head_names

__all__ = ["ContinualClassifier", "PhotoEncoder", "TextEncoder"]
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
