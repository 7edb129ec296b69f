"""The modules that release 0.1's docs named still import, with the names that they had."""

import re
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PREFIX = "everken.research."
# The first pattern that fits gives the modules that hold its contents now.
MOVED = {
    r"runs\.stream_trained": "stream.trained",
    r"runs\.(tuning|meta_testing)": r"episodic.\1",
    r"learners\.stream\.rows": "stream.learners.rowwise_adam",
    r"learners\.stream(\.\w+|)": r"stream.learners\1",
    r"learners\.heads(\.base|\.oml|\.anml|)": "episodic.gradient_heads episodic.heads",
    r"learners\.episodic": "episodic.learners.through_head",
    r"learners(\.base|\.oml|\.anml|\.trajectory|)": r"episodic.learners\1",
}
RENAMED = {
    "EpisodicLearner": "Learner",
    "HeadLearner": "EpisodicLearner",
    "StreamLearner": "Learner",
    "EpisodeHead": "Head",
    "RowwiseAdam": "Rows",
    "image_statistics": "looks",
}


class OldNames(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        for old, new in MOVED.items():
            if found := re.fullmatch(re.escape(PREFIX) + old, name):
                homes = [import_module(PREFIX + home) for home in found.expand(new).split()]
                return ModuleSpec(name, self, loader_state=homes, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        for home in module.__spec__.loader_state:  # type: ignore[union-attr]
            for name, value in vars(home).items():
                if name[0] != "_" and not isinstance(value, ModuleType):
                    vars(module).setdefault(name, value)
            vars(module).update(
                {old: vars(home)[n] for n, old in RENAMED.items() if n in vars(home)}
            )
