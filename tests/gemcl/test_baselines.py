"""OML's and ANML's training steps, pretraining and the learnt prior, against plain versions."""

from copy import deepcopy

import pytest
import torch
from safetensors.torch import load_file
from scipy import stats
from torch import nn
from torch.nn import functional

from everken.errors import EverkenError
from everken.research.data.images import ImageSet
from everken.research.episodic.learners.optimizers import rate_factor
from everken.research.episodic.run import build_learner
from everken.research.episodic.settings import Train
from everken.research.recipes import plan_recipe
from everken.research.runs.folder import Run


def fixed_trajectory(learner, monkeypatch):
    trajectory = learner.begin_trajectory()
    x = learner.feed.inputs(trajectory.classes, trajectory.rows, learner.rng)
    monkeypatch.setattr(learner, "begin_trajectory", lambda: trajectory)
    monkeypatch.setattr(learner.feed, "inputs", lambda *_: x)
    return trajectory, x


@pytest.mark.parametrize("all_rows", ["true", "false"])
@pytest.mark.parametrize("queries", [0, 2])
@pytest.mark.parametrize("method", ["oml", "oml-linear"])
def test_first_order_oml_is_plain_sgd_and_then_a_plain_gradient(
    learner_of, monkeypatch, method, queries, all_rows
):
    changes = [f"train.all_rows={all_rows}", f"train.queries={queries}", "train.second_order=false"]
    learner = learner_of(f"method={method}", *changes)
    (classes, _, support, _), x = fixed_trajectory(learner, monkeypatch)
    backbone, output = deepcopy(learner.backbone), deepcopy(learner.output)
    below = [deepcopy(learner.hidden), nn.ReLU()] if method == "oml" else []
    head, rows = nn.Sequential(*below, output), torch.arange(output.out_features)
    if all_rows == "false":
        rows, classes = classes.unique(return_inverse=True)

    sgd, z = torch.optim.SGD(head.parameters(), learner.train.inner_rate), backbone(x)
    for image in range(support):
        functional.cross_entropy(head(z[image].detach())[rows], classes[image]).backward()
        sgd.step()
        sgd.zero_grad()
    scored = slice(support if queries else 0, None)
    expected = functional.cross_entropy(head(z[scored])[:, rows], classes[scored])
    expected.backward()

    loss = learner.loss()["loss"]
    loss.backward()
    torch.testing.assert_close(loss, expected)
    plain = [*backbone.parameters(), *head.parameters()]
    torch.testing.assert_close(
        *([p.grad for p in ps] for ps in (learner.model.parameters(), plain))
    )


@pytest.mark.parametrize(
    ("method", "steps", "second_order", "head"),
    [
        ("oml", 15_000, False, [(1024, 2304), (1024,), (24, 1024), (24,)]),
        ("oml-linear", 700_000, True, [(24, 2304), (24,)]),
    ],
)
def test_each_oml_has_its_own_schedule_and_widths(method, steps, second_order, head):
    pixels = torch.zeros(480, 1, 84, 84, dtype=torch.uint8)
    images = ImageSet(pixels, torch.full((24,), 20), tuple(map(str, range(24))))
    run = Run(None, plan_recipe("omniglot", None, [f"method={method}"]))
    learner = build_learner(run, images, images)
    assert (learner.steps, learner.train.second_order) == (steps, second_order)
    assert [parameter.shape for parameter in learner.head.parameters()] == head
    assert learner.head_options.fine_tune == bool(learner.kept_layer()) == (method == "oml")


@pytest.mark.parametrize(("recipe", "every"), [("omniglot", 2000), ("mini-imagenet", 7000)])
def test_pretraining_halves_its_rate_as_the_papers_code_does(recipe, every):
    train = Train(**plan_recipe(recipe, None, ["method=pretrained"]).settings["train"])
    sgd = torch.optim.SGD([torch.zeros(1)], 1.0)
    scheduler = torch.optim.lr_scheduler.StepLR(sgd, every, 0.5)
    sgd.step()
    for step in range(2 * every + 1):
        assert rate_factor(train, step) == scheduler.get_last_lr()[0]
        scheduler.step()


def test_pretraining_can_see_just_what_meta_training_sees(learner_of):
    pretrained = learner_of("method=pretrained", "train.pretrain_on=training")
    assert torch.equal(pretrained.feed.images.pixels, learner_of().feed.images.pixels)


def test_pretraining_first_is_pretraining_and_then_meta_training(learner_of):
    both, meta = learner_of("train.pretrain_steps=3"), learner_of()
    pretrained = learner_of("method=pretrained", "train.pretrain_on=training")
    for step in range(3):
        torch.testing.assert_close(both.step(step), pretrained.step(step))
    meta.backbone.load_state_dict(pretrained.backbone.state_dict())
    torch.testing.assert_close(both.step(3), meta.step(3))


def test_the_learnt_priors_gradient_is_that_of_student_ts_likelihood(learner_of, monkeypatch):
    changes = ["train.prior_shape=2.0", "train.prior_rate=3.0", "train.folds=1"]
    learner = learner_of("train.learn_prior=true", *changes)
    z = torch.randn(8, 4, 5, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(learner, "embed", lambda *_: z)
    learner.loss()["loss"].backward()
    support, queries = z[:, :2].double(), z[:, 2:].double().reshape(16, 1, 5)

    def loss(log_factors):
        shape, rate = torch.tensor([2.0, 3.0]) * log_factors.exp()
        a, b = shape + 1, rate + support.var(1) / 2
        scores = stats.t.logpdf(queries, 2 * a, support.mean(1), (1.5 * b / a).sqrt()).sum(-1)
        return functional.cross_entropy(torch.tensor(scores), torch.arange(16) // 2)

    slopes = [(loss(move) - loss(-move)) / 2e-6 for move in 1e-6 * torch.eye(2).double()]
    found = learner.head["prior"].log_factors.grad
    torch.testing.assert_close(found, torch.stack(slopes).float(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("stop", [2, 4])
def test_both_options_resume_exactly_and_validation_weighs_the_learnt_prior(
    train, interrupt, tmp_path, stop
):
    changes = ["train.learn_prior=true", "train.pretrain_steps=3"]
    whole = train(tmp_path / "whole", *changes)
    interrupt(stop)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut", *changes)
    assert train(tmp_path / "cut", *changes) | {"seconds": 0} == whole | {"seconds": 0}
    ends = [load_file(tmp_path / name / "checkpoint.safetensors") for name in ("cut", "whole")]
    torch.testing.assert_close(*ends, rtol=0, atol=0)
    assert ends[0]["model/head.prior.log_factors"].all()
    assert [trial.get("prior") for trial in whole["trials"]] == ["learnt", None]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["train.learn_prior=true", "method=pglr"], "is for gemcl and gemcl-map, not pglr"),
        (["train.pretrain_steps=7"], "part of train.steps"),
    ],
)
def test_options_that_cannot_apply_are_refused(train, tmp_path, changes, message):
    with pytest.raises(EverkenError, match=message):
        train(tmp_path / "run", *changes)
