from copy import deepcopy

import pytest
import torch
from torch import nn

from everken.nets.backbones import build_backbone, feature_count
from everken.nets.gated import ImageNorm
from everken.research.compute.muon import orthogonalise
from everken.research.episodic.learners.optimizers import rate_factor
from everken.research.episodic.settings import Train
from everken.research.recipes import plan_recipe

CONV4 = {"name": "conv4", "channels": 3}


@pytest.mark.parametrize(
    ("architecture", "size", "features", "weights"),
    [
        (CONV4, 84, 1600, 113_088),
        (CONV4, 28, 64, 113_088),
        ({"name": "oml", "channels": 3, "widths": [256] * 6, "padding": 0}, 84, 2304, 2_957_568),
        ({"name": "anml", "channels": 3, "widths": [112, 256], "size": 28}, 28, 2304, 3_743_424),
        ({"name": "mixture", "expert": CONV4, "count": 2}, 28, 128, 226_176),
    ],
)
def test_backbones_have_the_papers_sizes(architecture, size, features, weights):
    backbone = build_backbone(architecture)
    assert feature_count(backbone, 3, size) == features
    assert sum(parameter.numel() for parameter in backbone.parameters()) == weights


def test_pooling_before_relu_is_the_papers_function():
    ours = build_backbone(CONV4)
    layers = list(ours)
    for first in range(0, 16, 4):
        layers[first + 2 : first + 4] = nn.ReLU(), nn.MaxPool2d(2)
    x = torch.randn(4, 3, 28, 28)
    torch.testing.assert_close(ours(x), nn.Sequential(*layers)(x))


def test_folding_the_first_batch_norm_changes_no_output_gradient_or_statistic():
    torch.manual_seed(0)
    ours = build_backbone({"name": "conv4", "channels": 1, "widths": [6, 5, 4, 3]}).double()
    for parameter in ours.parameters():
        nn.init.normal_(parameter)  # Negative scales turn a pool's largest value into its least.
    plain = nn.Sequential(*deepcopy(list(ours)))
    x = 3 + torch.randn(5, 1, 29, 18, dtype=torch.double)

    def outcome(network):
        z = network(x)
        return z, torch.autograd.grad(z.sin().sum(), [*network.parameters()]), network.state_dict()

    torch.testing.assert_close(outcome(ours), outcome(plain), atol=1e-9, rtol=1e-9)


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_muon_approaches_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalise(matrix) @ right.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-4, rtol=0)
    assert ((core.diag() > 0.65) & (core.diag() < 1.25)).all()


def test_the_papers_rate_halves_every_2000_episodes():
    train = Train(**plan_recipe("omniglot").settings["train"])
    assert [rate_factor(train, step) for step in (0, 1999, 2000, 19999)] == [1, 1, 0.5, 2**-9]


@pytest.mark.parametrize("method", ["oml", "oml-linear", "anml"])
def test_second_order_gradients_match_finite_differences(learner_of, method, monkeypatch):
    changes = [f"method={method}", "train.second_order=true", "train.all_rows=true"]
    learner = learner_of(*changes, "train.remember=3", "train.inner_rate=0.3")
    trajectory = learner.begin_trajectory()
    learner.model.double()
    inputs = learner.feed.inputs(trajectory.classes, trajectory.rows, learner.rng).double()
    inputs.normal_(generator=learner.rng)  # Smooth images would put ties in the max-pools.
    monkeypatch.setattr(learner, "begin_trajectory", lambda: trajectory)
    monkeypatch.setattr(learner.feed, "inputs", lambda *_: inputs)
    monkeypatch.setattr(torch.Tensor, "float", torch.Tensor.double)
    learner.loss()["loss"].backward()
    weight = next(learner.backbone.parameters())
    direction = weight.grad / weight.grad.norm()

    def loss_after(move):
        weight.data += move * direction
        return learner.loss()["loss"].item()

    slope = (loss_after(1e-7) - loss_after(-2e-7)) / 2e-7
    assert slope == pytest.approx(weight.grad.norm().item(), rel=1e-4)


def test_bfloat16_gives_the_loss_of_float32(learner_of):
    half, full = (learner_of(f"precision={p}") for p in ("bfloat16", "float32"))
    assert float(half.step(0)["loss"]) == pytest.approx(float(full.step(0)["loss"]), rel=0.02)


def test_image_norm_is_instance_norm_with_the_right_gradient_for_a_lone_image():
    x = torch.randn(1, 3, 4, 5, dtype=torch.float64).contiguous(memory_format=torch.channels_last)
    norm = ImageNorm(3).double()
    torch.testing.assert_close(norm(x), nn.functional.instance_norm(x))
    assert torch.autograd.gradcheck(lambda x: nn.MaxPool2d(2)(norm(x)), x.requires_grad_())


@pytest.mark.filterwarnings("error:Dynamo detected")
def test_gemcls_loss_compiles_as_one_graph(learner_of):
    plain, traced = learner_of(), learner_of()
    traced.score = torch.compile(traced.episode_loss, backend="eager", fullgraph=True)
    for step in range(2):
        torch.testing.assert_close(traced.step(step), plain.step(step))
