import pytest

from everken.checks import check_learner
from everken.errors import EverkenError
from everken.research.checking import two_ranks
from everken.research.episodic import methods
from everken.research.episodic.learners.base import EpisodicLearner
from everken.research.experiments import find_experiment
from everken.research.recipes import plan_recipe
from everken.research.stream import learners
from everken.research.stream.learners.gradient import GradientLearner

BUILT_IN = [
    *(("episodic", name) for name in methods.METHODS.names() if name != "prototype"),
    *(("stream", name) for name in learners.METHODS.names()),
]
# So that the brief runs reach every branch, and the longer ones are quick.
SETTINGS = {
    "dpmm": {"cool_down": 1},
    "ensemble": {"components": 2},
    "experts": {"tasks_per_update": 2},
}


@pytest.mark.parametrize(("protocol", "method"), BUILT_IN)
def test_every_built_in_method_passes(protocol, method):
    check_learner(method, protocol, SETTINGS.get(method))


STREAM = """
import torch
from everken.research.compute.ranks import Ranks
from everken.research.stream.learners.ftml import Ftml

class LEARNER(Ftml):
    seen = 0
"""
FAULTS = {
    "resume exactly, but rows/": """
    def observe(self, tasks, rng):
        self.seen += 1
        return super().observe(tasks[: 1 + self.seen % 2], rng)
""",
    "agree across two ranks, but rows/": """
    def observe(self, tasks, rng):
        ranks, self.ranks = self.ranks, Ranks()
        figures, self.ranks = super().observe(tasks[ranks.share(len(tasks))], rng), ranks
        return figures
""",
    "make the same exchanges": """
    def observe(self, tasks, rng):
        if self.ranks.rank == 0:
            self.ranks.sum(torch.ones(1))
        return super().observe(tasks, rng)
""",
    "learn stream-toy": """
    def observe(self, tasks, rng):
        return {"loss": 0.0}
""",
}


@pytest.mark.parametrize("promise", FAULTS)
def test_a_faulty_stream_method_is_told_what_it_breaks(tmp_path, promise):
    (tmp_path / "faulty.py").write_text(STREAM + FAULTS[promise])
    with pytest.raises(EverkenError, match=f"must {promise}"):
        check_learner(tmp_path / "faulty.py", "stream")


@pytest.mark.parametrize(
    ("scores", "promise"),
    [
        ("-torch.cdist(z, moments.mean).detach() + 0 * z[..., :1]", "learn episodic-toy"),
        (
            "0 * z[..., :1] + torch.eye(C).repeat_interleave(z.shape[1] // C, 0)",
            "ignore query labels",
        ),
    ],
)
def test_a_faulty_head_is_told_what_it_breaks(tmp_path, scores, promise):
    (tmp_path / "faulty.py").write_text(
        f"import torch\ndef scores(moments, z):\n  C = moments.count.shape[1]\n  return {scores}\n"
    )
    with pytest.raises(EverkenError, match=f"must {promise}"):
        check_learner(tmp_path / "faulty.py", "episodic")


@pytest.mark.parametrize(
    ("protocol", "method", "owner", "work", "size", "shares"),
    [
        ("episodic", "gemcl", EpisodicLearner, "embed", lambda inputs, _: len(inputs), {16}),
        ("stream", "ftml", GradientLearner, "outer_loss", lambda _, tasks: len(tasks), {1, 2}),
    ],
)
def test_each_rank_does_only_its_share(
    tmp_path, monkeypatch, protocol, method, owner, work, size, shares
):
    """Of 32 images, or of 3 tasks. Ranks that each did everything would agree too."""
    sizes, original, toy = set(), getattr(owner, work), find_experiment(protocol).toy
    monkeypatch.setattr(owner, work, lambda s, *args: sizes.add(size(*args)) or original(s, *args))
    two_ranks(plan_recipe(toy.recipe, None, [*toy.brief, f"method={method}"]), tmp_path)
    assert sizes == shares
