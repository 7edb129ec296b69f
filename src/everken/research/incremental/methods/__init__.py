"""The class-incremental methods, one to a file. docs/papers/protocols.md gives their formulas."""

from everken.heads.base import find_head, head_names, head_of
from everken.registry import Registry
from everken.research.incremental.base import IncrementalLearner
from everken.research.incremental.methods.heads import ClassifierHead, TunedPooled, learner_of

METHODS = Registry(
    "method",
    "everken.incremental_methods",
    marker="LEARNER",
    package=__name__,
    table={"everken": ClassifierHead, "pooled": TunedPooled},
    files=True,
)


def find_method(name: str) -> type[IncrementalLearner]:
    """A learner or one of the classifier's heads, by its name or in a file."""
    found = METHODS.find(name)
    if found is None and name in head_names():
        return learner_of(find_head(name))
    if name.endswith(".py") and hasattr(found, "fit") and not hasattr(found, METHODS.marker):
        return learner_of(head_of(found, name))
    return METHODS.load_class(name, IncrementalLearner)  # type: ignore[type-abstract]
