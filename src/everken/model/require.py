"""Requiring a precision."""

from collections.abc import Iterable, Mapping
from typing import Any

from everken.embed.embedder import Embedder
from everken.embed.job import Job
from everken.errors import EverkenError, option, warn
from everken.inference.decide import check_precision, has_sample, warn_if_silent
from everken.model.model import Model
from everken.model.requirement import store_requirement
from everken.results import Change
from everken.sources.items import Part


def require(
    model: Model,
    embedder: Embedder,
    precision: float | None,
    on: Any,
    labels: Any,
    job: Job,
    message: str | None,
    reading: Mapping[str, Any],
) -> Change | None:
    """`on` is a labelled sample, an empty list for none, or None to keep the one that stands."""
    check_precision(precision)
    model.require_examples()
    no_sample = isinstance(on, list | tuple) and not on
    parts: Iterable[Part] | None = [] if no_sample else None
    if precision is not None:
        model.fitted()  # an untaught model is refused before anything is stored
    if is_given := on is not None and not no_sample:
        if precision is None:
            raise EverkenError(f"the sample in {option('on')} is of no use without a precision")
        job.needs_labels = True
        parts = embedder.read("evaluate", on, labels, None, reading)[1]
    change = store_requirement(model, embedder, precision and float(precision), parts, job, message)
    if precision is not None:
        if is_given and not has_sample(model.fitted()):
            warn("the model was taught the whole sample, so it judges by held-out examples")
        warn_if_silent(model.fitted())
    return change
