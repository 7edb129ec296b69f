"""Find an episodic method by name or file: a head, or a learner of its own."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

from everken.errors import EverkenError
from everken.heads.base import head_names
from everken.nets.episode_loss import EpisodeHead, MomentHead
from everken.registry import HEADS, Registry
from everken.research.episodic import gemcl_head
from everken.research.episodic.gradient_heads import GRADIENT_HEADS
from everken.research.episodic.heads import HeadKind, Options
from everken.research.episodic.learners.base import EpisodicLearner
from everken.research.settings import Settings, read_settings

_CLOSED_FORM = replace(HEADS, marker="scores").modules()
EPISODE_HEADS = Registry(
    "head",
    "everken.episodic_methods",
    table={
        **_CLOSED_FORM,
        **GRADIENT_HEADS,
        "gemcl": gemcl_head,
        "prototypical": _CLOSED_FORM["prototype"],
    },
    files=True,
)
METHODS = replace(
    EPISODE_HEADS, kind="method", marker="LEARNER", package="everken.research.episodic.learners"
)


def find_method(name: str) -> type[EpisodicLearner] | HeadKind:
    found = METHODS.load(name)
    if isinstance(found, type) or hasattr(found, "LEARNER"):
        return METHODS.load_class(name, EpisodicLearner)
    return find_episode_head(name)


def find_episode_head(name: str) -> HeadKind:
    """One of ours, or a module with `build(options)` or `scores(moments, z)`."""
    found = EPISODE_HEADS.load(name)
    if isinstance(found, HeadKind):
        return found
    if not hasattr(found, "build") and not hasattr(found, "scores"):
        raise EverkenError(f"{name} has none of scores(moments, z), build(options) and LEARNER")
    kind = getattr(found, "settings_type", Settings)

    def build(options: Options) -> EpisodeHead:
        if not isinstance(options.settings, kind):  # The run's method is another.
            options = replace(options, settings=read_settings(kind, {}))
        if hasattr(found, "build"):
            return found.build(options)
        offered: dict[str, Any] = {"prior": options.prior, "settings": options.settings}
        wanted = offered.keys() & inspect.signature(found.scores).parameters
        scores = partial(found.scores, **{key: offered[key] for key in wanted})
        return MomentHead(scores, options.count_prior)

    return HeadKind(build, getattr(found, "RATES", ()) if hasattr(found, "build") else (), kind)


def classifier_head(name: str) -> str:
    """The classifier's heads are closed-form, so the others' encoders go to it with GeMCL's."""
    name = "prototype" if name == "prototypical" else name
    return name if name in head_names() else "gemcl"
