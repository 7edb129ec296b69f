"""A replayed meta-gradient equals a plain one: with a stand-in for the graph, and on a GPU."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch

from everken.research.compute.ranks import Ranks
from everken.research.stream.learners import gradient
from everken.research.stream.learners.base import Rng
from everken.research.stream.learners.replay import ReplayedGradients

CASES = [
    ("ftml", {}),
    ("bomvi-stiff", {}),
    ("tfs", {}),
    ("vc-bml", {"noise": "weights", "memory_mb": 0}),
    ("vc-bml", {"grow": True}),
    ("algorithm-1", {}),
]


def trained(learner, toy):
    for step in range(4):
        if step == 2:
            learner.begin_stage(Rng())
            learner.settings = learner.settings.model_copy(update={"inner_rate": 0.05})
        learner.observe(toy(step, tasks=2), Rng((step,)))
    return learner.state_dict()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("method", "changes"), CASES)
def test_on_a_gpu(build, toy, method, changes):
    gpu = Ranks(device=torch.device("cuda", 0))
    plain, replayed = (build(method, gpu, cuda_graph=on, **changes) for on in (False, True))
    torch.testing.assert_close(trained(replayed, toy), trained(plain, toy), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("method", "changes"), CASES)
def test_each_replay_gets_new_tasks_and_noise(build, toy, monkeypatch, method, changes):
    captured = []

    def rerunning(differentiate, pairs, tasks):
        def replay():
            held.results = differentiate(pairs, held.tasks)

        held = ReplayedGradients(differentiate, pairs, tasks)
        held.graph.replay = replay
        captured.append(held)
        return held

    for name in ("Stream", "current_stream", "CUDAGraph"):
        monkeypatch.setattr(torch.cuda, name, Mock)
    for name in ("stream", "graph"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, **__: nullcontext())
    monkeypatch.setattr(gradient, "ReplayedGradients", rerunning)
    plain, replayed = (build(method, **changes) for _ in range(2))
    replayed.meta_gradients = replayed._replayed
    torch.testing.assert_close(trained(replayed, toy), trained(plain, toy), rtol=0, atol=0)
    assert len(captured) == 2 + ("grow" in changes)
