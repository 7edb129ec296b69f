"""Methods for a stream of tasks. A file that sets `LEARNER` is a method of the file's name."""

from typing import Any

from everken.registry import Registry
from everken.research.stream.learners.base import StreamLearner

METHODS = Registry("method", "everken.stream_methods", "LEARNER", package=__name__, files=True)


def find_method(name: str) -> type[StreamLearner[Any]]:
    return METHODS.load_class(name, StreamLearner)  # type: ignore[type-abstract]
