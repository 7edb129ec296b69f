import pytest
import torch

from everken.errors import EverkenError
from everken.research.compute.device import pick_device
from everken.research.episodic import methods
from everken.research.experiments import find_experiment
from everken.research.incremental.methods import METHODS as INCREMENTAL
from everken.research.recipes import plan_recipe
from everken.research.runs.execute import complete, execute, joined
from everken.research.runs.folder import Run
from everken.research.runs.loop import Paused
from everken.research.stream import learners
from everken.research.stream.trained import TrainedRun

GPU_PROTOCOL = {
    "episodic": ["train.steps=5", "train.compile=never", "prior.images=2", "test.episodes=1"],
    "stream": ["precision=float32", "width=4", "steps=3", "batch=2"],
}


def train_and_resume(folder, protocol, *changes):
    toy = find_experiment(protocol).toy
    changes = [*toy.brief, *GPU_PROTOCOL[protocol], "checkpoint_seconds=0", *changes]
    plan = plan_recipe(toy.recipe, None, changes)
    with joined(plan) as ranks:
        with pytest.raises(Paused):
            complete(Run(folder, plan, ranks=ranks, pause_at=4))
        assert complete(Run(folder, plan, ranks=ranks))["hardware"]["gpu"] == "pretend"


@pytest.mark.parametrize("method", methods.METHODS.names())
def test_episodic_methods_train_resume_and_test(pretend_gpu, tmp_path, method):
    if method == "random":  # It has no step to pause at.
        plan = plan_recipe("episodic-toy", None, ["method=random"])
        with joined(plan) as ranks:
            complete(Run(tmp_path, plan, ranks=ranks))
    else:
        changes = ["validation.every=5", "validation.shots=1", "test.shots=1"]
        train_and_resume(tmp_path, "episodic", f"method={method}", *changes)
    assert pretend_gpu.operations > 100
    assert pretend_gpu.captures == (method != "random")


@pytest.mark.parametrize("method", learners.METHODS.names())
def test_stream_methods_train_resume_and_adapt(pretend_gpu, tmp_path, method):
    own = {
        "dpmm": ["cool_down=1", "concentration=1e30"],
        "ensemble": ["components=2", "noise=local", "second_order=true"],
        "experts": ["gate=boundaries", "wide.ways=4"],
    }
    train_and_resume(tmp_path, "stream", f"method={method}", *own.get(method, ()))
    pixels = list(torch.randint(256, (4, 16, 16, 3), dtype=torch.uint8).numpy())
    before = pretend_gpu.operations
    assert len(TrainedRun(tmp_path).adapt(pixels, list("aabb")).predict(pixels)) == 4
    assert pretend_gpu.operations > before


@pytest.mark.parametrize("method", INCREMENTAL.names())
@pytest.mark.parametrize("protocol", [["incremental-toy", "stages=2"], ["few-shot", "tasks=2"]])
def test_methods_on_a_frozen_encoder_score_as_on_the_cpu(request, tmp_path, method, protocol):
    own = {"ranpac": ["width=50"], "fine-tuning": ["steps=3"], "replay": ["steps=3"]}
    recipe, *changes = *protocol, "data=toy", "tune=false", f"method={method}", *own.get(method, ())

    def result(device):
        plan = plan_recipe(recipe, None, [*changes, f"device={device}"])
        return execute(plan, None, tmp_path / device)

    expected, gpu = result("cpu"), request.getfixturevalue("pretend_gpu")
    assert result("cuda")["accuracy"] == expected["accuracy"]
    assert gpu.operations > 20


def test_the_experts_gate_reads_images_on_the_device(pretend_gpu, tmp_path):
    train_and_resume(tmp_path, "stream", "method=experts")


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("torch.ones(z.shape[-1])", "mixes devices"),
        ("torch.rand(1, device=z.device, generator=torch.Generator())", "another's generator"),
        ("z.detach().numpy().size", "needs cpu"),
        ("z.max().item()", "item waits in a graph"),
    ],
)
def test_a_planted_fault_is_caught(pretend_gpu, tmp_path, fault, complaint):
    code = f"import torch\ndef scores(moments, z):\n    return (z * {fault}) @ moments.mean.mT\n"
    (tmp_path / "faulty.py").write_text(code)
    with pytest.raises(pytest.fail.Exception, match=complaint):
        train_and_resume(tmp_path / "run", "episodic", f"method={tmp_path / 'faulty.py'}")


def test_two_ranks_on_one_card_are_refused(pretend_gpu, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    with pytest.raises(EverkenError, match="each rank needs a GPU of its own"):
        pick_device()
