"""What every method promises."""

from dataclasses import replace

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from everken.nets.episodes import EpisodeShape
from everken.research.data.stream import Examples, Tasks, TaskSource, source_odds
from everken.research.data.toys import toy_images
from everken.research.stream import learners
from everken.research.stream.learners.base import Rng
from everken.research.stream.scoring import estimate, score

METHODS = learners.METHODS.names()
QUICK = {"precision": "float32", "samples": 1, "noise": "weights", "second_order": False}


def snapshot(learner):
    return {name: value.clone() for name, value in learner.state_dict().items()}


def opinions(learner, tasks, **how):
    return learner.adapt(tasks.support, Rng())(tasks.query.images, **how).mix()


def test_every_method_of_the_paper_is_found():
    assert {"vc-bml", "toe", "tfs", "ftml", "osml", "dpmm", "osaka", "bomvi"} <= set(METHODS)


@pytest.mark.parametrize("method", METHODS)
def test_one_learner_at_a_time_equals_all_at_once(build, toy, method):
    batched, looped = (build(method, memory_mb=mb) for mb in (999, 0))
    for learner in (batched, looped):
        learner.observe(toy(0, tasks=2), Rng((0,)))
        learner.begin_stage(Rng((1,)))
        learner.observe(toy(1, tasks=2), Rng((1,)))
    torch.testing.assert_close(looped.state_dict(), batched.state_dict(), rtol=1e-4, atol=1e-6)
    torch.testing.assert_close(
        opinions(looped, toy(2)), opinions(batched, toy(2)), rtol=0, atol=1e-4
    )


@pytest.mark.parametrize("method", METHODS)
def test_adapting_changes_nothing_and_each_query_stands_alone(build, toy, method):
    learner, tasks = build(method), toy(0)
    before = snapshot(learner)
    predict = learner.adapt(tasks.support, Rng())
    together = predict(tasks.query.images).mix()
    torch.testing.assert_close(predict(tasks.query.images[:, 5:6]).mix(), together[:, 5:6])
    torch.testing.assert_close(together.exp().sum(-1), torch.ones(3, 12).double())
    torch.testing.assert_close(learner.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("method", METHODS)
def test_unequal_shots_fewer_classes_and_constant_images(build, method):
    flat = torch.full((1, 4, 3, 16, 16), 200, dtype=torch.uint8)
    examples = Examples(flat, torch.tensor([[0, 0, 0, 1]]), 2)
    learner = build(method, precision="float32")
    learner.observe(Tasks(examples, examples), Rng())
    answer = learner.adapt(examples, Rng())(flat[:, :1]).mix()
    assert answer.shape == (1, 1, 2)
    assert answer.isfinite().all()


def test_the_papers_batch_norm_depends_on_the_other_queries(build, toy):
    predict, queries = build("ftml").adapt(toy(0).support, Rng()), toy(0).query.images
    few, many = (predict(queries[:, :n], transductive=True).mix()[:, 0] for n in (3, 12))
    assert not torch.allclose(few, many, atol=1e-3)


@pytest.mark.parametrize("method", ["vc-bml", "dpmm", "experts"])
def test_changing_query_labels_changes_no_prediction(build, method):
    """With two classes, flipping every query label must turn each score s into 1 - s."""

    class Flipped(TaskSource):
        def tasks(self, *keys):
            tasks = super().tasks(*keys)
            return replace(tasks, query=replace(tasks.query, labels=1 - tasks.query.labels))

    learner, images = build(method), toy_images("toy-red", "test", 16)
    honest, flipped = (
        score(learner, source(images, EpisodeShape(2, 2, 10), "toy"), 8)
        for source in (TaskSource, Flipped)
    )
    assert honest["weights"] == flipped["weights"]
    assert honest["accuracy"] == pytest.approx([1 - share for share in flipped["accuracy"]])
    if method == "vc-bml":
        assert sum(honest["leak"]) + sum(flipped["leak"]) > 8


def test_vc_bml_with_one_component_is_the_single_gaussian_learner(build, toy):
    mixture, single = build("vc-bml", components=1), build("ensemble", components=1)
    for learner in (mixture, single):
        for step in range(3):
            learner.observe(toy(step, tasks=1), Rng((step,)))
            if step == 1:
                learner.begin_stage(Rng())
    torch.testing.assert_close(mixture.rows.values, single.rows.values)
    torch.testing.assert_close(opinions(mixture, toy(9)), opinions(single, toy(9)))


def test_a_stage_promotes_the_posterior_but_restarts_tfs(build, toy):
    for method, kept in (("vc-bml", True), ("bomvi", True), ("tfs", False)):
        learner = build(method, **QUICK)
        learner.observe(toy(0), Rng())
        learnt = learner.rows.values["mean"].clone()
        assert not torch.equal(learner.prior["mean"], learnt)
        learner.begin_stage(Rng())
        assert torch.equal(learner.prior["mean"], learnt) == kept


def test_a_candidate_that_never_wins_is_dropped_and_the_incumbent_rests(build, toy):
    learner = build("vc-bml", grow=True, trial_steps=2, patience=2, **QUICK)
    learner.settings = learner.settings.model_copy(update={"patience": 5})
    learner.begin_stage(Rng())
    incumbent, sizes = learner.rows.values["mean"].clone(), []
    for step in range(3):
        learner.observe(toy(step), Rng((step,)))
        sizes.append(len(learner.rows))
    assert sizes == [2, 2, 1]
    assert torch.equal(learner.rows.values["mean"], incumbent)


def test_dpmm_keeps_a_candidate_only_when_it_is_likely(build, toy):
    for concentration, components in ((1e30, 2), (1.0, 1)):
        learner = build("dpmm", concentration=concentration, spawn_share=0.9, **QUICK)
        for step in range(3):
            learner.observe(toy(step), Rng((step,)))
        assert len(learner.rows) == components


def test_osaka_learns_nothing_from_boundaries_or_familiar_tasks(build, toy):
    for gate in ({"boundary_margin": -9.0}, {"novelty_loss": 9.0}):
        learner = build("osaka", **gate)
        assert learner.observe(toy(0), Rng())["taught"] == 0
        assert torch.equal(learner.rows.values["mean"], build("osaka").rows.values["mean"])


def test_osaka_takes_a_loss_no_better_than_guessing_for_a_boundary(build, toy):
    def detected(**changes):
        learner = build("osaka", boundary_margin=9.0, **changes)
        return learner.observe(toy(0), Rng())["detected"]

    # An untrained network's loss is close to ln(ways).
    assert detected() == detected(chance_boundary=2.0) == 0
    assert detected(chance_boundary=0.5) == 1


def test_bomvi_without_noise_prior_or_unadapted_loss_has_ftmls_gradient(build, toy):
    def gradient(method, **changes):
        learner = build(method, inner_steps=2, **QUICK, **changes)
        return learner.meta_gradients(toy(0), Rng())[1]["mean"]

    plain, tasks = {"log_variance": -60.0, "kl_weight": 0.0}, toy(0)
    shots, queries = tasks.support.labels.shape[1], tasks.query.labels.shape[1]
    expected = gradient("ftml") * queries / (shots + queries)
    torch.testing.assert_close(gradient("bomvi", unadapted_weight=0.0, **plain), expected)
    assert not torch.allclose(gradient("bomvi", **plain), expected, atol=1e-3)


@pytest.mark.parametrize("method", ["ftml", "bomvi"])
def test_an_ensembles_member_learns_as_it_would_alone(build, toy, method):
    alone, together = (build(method, components=count) for count in (1, 3))
    for learner in (alone, together):
        learner.observe(toy(0), Rng())
    torch.testing.assert_close(together.rows.values["mean"][:1], alone.rows.values["mean"])
    answer = together.adapt(toy(1).support, Rng())(toy(1).query.images)
    torch.testing.assert_close(answer.mix().exp(), answer.components.exp().mean(1))


def test_dpmm_weights_components_by_examples_that_they_did_not_adapt_to(build, toy):
    learner = build("dpmm", concentration=1e30, evidence="held-out", test_sharpness=0.5, **QUICK)
    for step in range(2):
        learner.observe(toy(step), Rng((step,)))
    support, held = toy(9).support, torch.arange(9) % 3 == 2
    unlabelled = replace(support, labels=support.labels.where(~held, -1))
    on_rest = learner.adapt(unlabelled, Rng())(support.images, transductive=True).components
    right = on_rest.take_along_dim(support.labels[:, None, :, None], dim=-1)[:, :, held, 0]
    found = learner.adapt(support, Rng())(support.images).log_weights
    torch.testing.assert_close(found, 0.5 * right.sum(-1))


def test_told_sticks_give_each_stage_its_component_and_the_others_rest(build, toy):
    learner = build("vc-bml", components=3, told_sticks=1000.0, weigh="step", **QUICK)
    for stage in range(3):
        before = learner.rows.values["mean"].clone()
        assert learner.observe(toy(stage), Rng())[f"share/{stage + 1}"] > 0.95
        assert (learner.rows.values["mean"] != before).any(1).tolist() == [
            k == stage for k in range(3)
        ]
        learner.begin_stage(Rng())


def test_a_component_pays_for_leaving_its_prior_unless_that_is_left_out(build, toy):
    def share(distance, **changes):
        learner = build("vc-bml", components=2, **QUICK, **changes)
        learner.prior["mean"][0] += distance
        return learner.observe(toy(0), Rng())["share/1"]

    assert share(1.0) < 0.01 < share(0.0)
    assert share(1.0, kl_in_responsibilities=False) == pytest.approx(share(0.0))


def test_log_variances_may_have_a_rate_of_their_own(build, toy):
    usual, faster = (build("vc-bml", variance_rate_factor=factor) for factor in (1.0, 10.0))
    for learner in (usual, faster):
        learner.observe(toy(0), Rng())
    torch.testing.assert_close(faster.rows.values["mean"], usual.rows.values["mean"])
    moved = [learner.rows.values["log_variance"] + 10 for learner in (usual, faster)]
    torch.testing.assert_close(moved[1], 10 * moved[0])


def memory_use(work):
    """Peak and net bytes allocated by torch."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    held = torch.tensor([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]).cumsum(0)
    return held.max().item(), held[-1].item()


@pytest.mark.parametrize("changes", [QUICK, {"precision": "float32"}], ids=["small", "paper"])
def test_memory_is_within_the_budget_whatever_the_batch_and_none_is_kept(build, toy, changes):
    learner = build("vc-bml", width=8, memory_mb=16, **changes)
    tasks = toy(0, tasks=3 * learner.at_once(21) // 2 if changes is QUICK else 4)
    peak, kept = memory_use(lambda: learner.observe(tasks, Rng()))
    assert 2**22 < peak <= 16 * 2**20
    assert kept == 0


def test_schedules():
    assert source_odds("sequence", 10, 10, 3).tolist() == [0, 1, 0]
    assert source_odds("replay", 10, 10, 3).tolist() == [0.5, 0.5, 0]
    assert source_odds("joint", 0, 10, 2).tolist() == [0.5, 0.5]
    assert source_odds("blend", 0, 10, 3).tolist() == [1, 0, 0]
    assert source_odds("blend", 12, 10, 3) == pytest.approx([0.25, 0.75, 0])


def test_the_interval_of_a_mean_over_data_sets():
    assert estimate([[0, 1], [1, 1]]) == pytest.approx([0.75, 1.96 * 0.5 / 2])
