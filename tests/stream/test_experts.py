import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from everken import Classifier
from everken.encoders.files.trained import load_backbone
from everken.errors import EverkenError
from everken.heads import gemcl
from everken.heads.base import Hints
from everken.maths.gamma import Prior
from everken.maths.moments import Statistics, moments_of
from everken.research.data.toys import toy_images
from everken.research.stream import experts_head as experts
from everken.research.stream.learners.base import Rng
from everken.research.stream.learners.experts import Experts
from everken.research.stream.learners.gate import STATISTICS, WAIT, Gate, class_sums
from everken.research.stream.trained import TrainedRun

PRIOR = Prior(100.0, 300.0)


def route(sources, cap=6, odd_class=0.0):
    """Each source is a Gaussian over looks, centred on its number."""
    gate = Gate(cap=cap, concentration=1.0, window=16, patience=6, margin=0.7)
    random, labels = np.random.default_rng(0), np.arange(100) % 5
    owners = []
    for place, source in enumerate(sources):
        looks = source + random.normal(size=(100, STATISTICS))
        looks[labels == 0] += odd_class * (place > 30)
        owners.append(gate.route(class_sums(looks, labels)))
    return owners


def test_a_new_source_gets_an_expert_and_a_returning_one_goes_back():
    owners = route([0] * 30 + [3] * 30 + [0] * 30 + [-3] * 30 + [3] * 5)
    new = [WAIT] * 5
    assert owners == [0] * 30 + new + [1] * 25 + [0] * 30 + new + [2] * 25 + [1] * 5


def test_interleaved_sources_are_told_apart():
    assert route([0] * 30 + [0, 3] * 20)[-10:] == [0, 1] * 5


def test_one_odd_class_is_no_new_source():
    assert set(route([0] * 60, odd_class=2.0)) == {0}


def test_at_the_cap_the_likeliest_expert_takes_the_new_source():
    assert route([0] * 30 + [3] * 30 + [-3] * 30, cap=2)[60:] == [0] * 30


def test_a_new_expert_copies_an_old_one_which_stays_frozen(build, toy):
    learner = build("experts", gate="boundaries", components=2)
    learner.observe(toy(0), Rng())
    first = {name: value[0].clone() for name, value in learner.averaged.items()}
    for _ in range(2):  # the second boundary finds no room
        learner.begin_stage(Rng())
        learner.observe(toy(1, "blue"), Rng())
    assert learner.rows.steps.tolist() == [3, 6]
    assert all(torch.equal(value[0], first[name]) for name, value in learner.averaged.items())
    assert torch.cosine_similarity(*learner.averaged["mean"], dim=0) > 0.95


def test_normalising_by_the_support_set_ignores_the_statistics_of_training(build, toy):
    learner, tasks = build("experts", gate="boundaries", normalise_by="support"), toy(1, "blue")
    learner.begin_stage(Rng())
    learner.observe(toy(0), Rng())
    learner.averaged["statistics"].fill_(torch.nan)
    predict = learner.adapt(tasks.support, Rng())
    z = learner.net(learner.averaged["mean"], tasks.support.images[1:2] / 127.5 - 1)
    moments = moments_of(z, tasks.support.labels[1].expand(2, -1), 3)
    expected = gemcl.scores(moments, z, learner.prior).log_softmax(-1)
    torch.testing.assert_close(predict(tasks.support.images).components[1], expected)
    alone = predict(tasks.support.images[:, :1]).components[1]
    torch.testing.assert_close(alone, expected[:, :1])


def test_the_untrained_network_keeps_its_vote_but_is_no_expert(build, toy):
    kept, plain, fresh = (
        build("experts", gate="boundaries", normalise_by="support", keep_untrained=keep)
        for keep in (True, False, False)
    )
    for learner in (kept, plain):
        learner.observe(toy(0), Rng())
        learner.begin_stage(Rng())
        learner.observe(toy(1, "blue"), Rng())
    both, trained, untrained = (
        learner.adapt(toy(2).support, Rng())(toy(2).query.images).components
        for learner in (kept, plain, fresh)
    )
    torch.testing.assert_close(both, torch.cat([trained, untrained], 1))
    assert kept.head_settings()["experts"] == 2


def test_a_shallower_untrained_network_votes_on_that_blocks_features(build, toy):
    learner = build(
        "experts", backbone="conv4", normalise_by="support", keep_untrained=True, untrained_depth=3
    )
    support = toy(0).support
    layers, h = learner.net.unpack(learner.untrained), support.images[0].double() / 127.5 - 1
    for block in range(3):
        h = torch.conv2d(h, layers[f"kernel{block}"][0].permute(0, 3, 1, 2), padding=1)
        h = torch.max_pool2d(torch.nn.functional.batch_norm(h, None, None, training=True), 2).relu()
    z = h.flatten(1)  # 2 x 2 positions, where the last block has one
    expected = gemcl.scores(moments_of(z, support.labels[0], 3), z, Prior(100.0, 4 * 300.0))
    votes = learner.adapt(support, Rng())(support.images).components
    torch.testing.assert_close(votes[0, -1], expected.log_softmax(-1), atol=1e-6, rtol=0)


@pytest.mark.parametrize("folds", [1, 3])
def test_each_fold_takes_the_next_images_of_each_class_as_support(build, toy, folds):
    learner, task = build("experts", gate="boundaries", folds=folds), toy(0, tasks=1)
    parts = (part.images[0].unflatten(0, (3, -1)) for part in (task.support, task.query))
    images = torch.cat(list(parts), 1)
    z = learner.net(learner.untrained, images.flatten(0, 1)[None] / 127.5 - 1).view(3, 7, -1)
    losses = []
    for shots in ([0, 1, 2], [3, 4, 5], [6, 0, 1])[:folds]:
        queries = [place for place in range(7) if place not in shots]
        moments = moments_of(z[:, shots].flatten(0, 1), task.support.labels[0], 3)
        scores = gemcl.scores(moments, z[:, queries].flatten(0, 1), PRIOR)
        losses.append(torch.nn.functional.cross_entropy(scores, task.query.labels[0]).item())
    assert learner.observe(task, Rng())["loss"] == pytest.approx(np.mean(losses))


def test_the_test_prior_changes_predictions_and_not_training(build, toy):
    learners = [build("experts", test_prior_rate=rate) for rate in (0.0, 30.0)]
    for learner in learners:
        learner.observe(toy(0), Rng())
    assert torch.equal(*(learner.averaged["mean"] for learner in learners))
    task = toy(1)
    soft, sharp = (each.adapt(task.support, Rng())(task.query.images).mix() for each in learners)
    assert (sharp.amax(-1) > soft.amax(-1)).float().mean() > 0.9


def embeddings(seed, shots, classes=4):
    """Two experts of 6 features. Only the first can tell the classes apart."""
    random = np.random.default_rng(seed)
    y = np.arange(classes).repeat(shots)
    z = random.normal(size=(len(y), 12))
    z[:, :6] += 4 * random.normal(size=(classes, 6))[y]
    return z, y


def scorer(moments, **settings):
    return experts.fit(Statistics(moments), Hints(PRIOR, {"experts": 2, "tau": 2.0} | settings))


def blocks(z, y):
    return moments_of(np.stack(np.split(z, 2, 1)), np.stack([y, y]), y.max() + 1)


@given(st.integers(0, 999), st.integers(1, 6))
def test_the_head_is_a_weighted_sum_of_gemcl_heads(seed, shots):
    z, y = embeddings(seed, shots)
    weights = softmax(2.0 * experts.held_out_fit(blocks(z, y), PRIOR).mean(1))
    each = [gemcl.scores(moments_of(half, y, 4), half, PRIOR) for half in np.split(z, 2, 1)]
    assert np.allclose(
        scorer(moments_of(z, y, 4))(z).scores, np.tensordot(weights, log_softmax(each, -1), 1)
    )
    assert weights[0] > 0.5


def test_moments_give_what_holding_each_example_out_would():
    z, y = (part[:-2] for part in embeddings(0, 5))
    fits = []
    for label in range(4):
        distances = []
        for held in np.flatnonzero(y == label):
            means = [z[(y == c) & (np.arange(len(y)) != held)].mean(0) for c in range(4)]
            distances.append(((z[held] - means) ** 2).sum(1))
        variance = 3 * (1 + 1 / len(distances))
        fits.append(log_softmax(-np.mean(distances, 0) / (2 * variance))[label])
    assert experts.held_out_fit(moments_of(z, y, 4), PRIOR) == pytest.approx(fits)


def test_class_order_does_not_matter_when_only_some_classes_are_judged():
    z, y = embeddings(0, 2, classes=1100)
    forwards, backwards = (scorer(moments_of(z, labels, 1100))(z[:3]) for labels in (y, 1099 - y))
    assert np.allclose(forwards.scores, backwards.scores[:, ::-1], rtol=0, atol=1e-9)


def test_each_domain_in_one_model_gets_its_own_expert():
    z, y = embeddings(0, 5, classes=12)
    both = np.concatenate([z, np.roll(z, 6, axis=1) + 50]), np.concatenate([y, y + 12])
    weights = experts.class_weights(blocks(*both), PRIOR, 3.0)
    assert (weights[0, :12] > 0.9).all()
    assert (weights[1, 12:] > 0.9).all()


def test_weights_are_equal_when_nothing_can_be_held_against_them():
    for z, y in (embeddings(0, 5, classes=1), (np.ones((4, 12)), np.arange(4) % 2)):
        assert softmax(experts.held_out_fit(blocks(z, y), PRIOR).mean(1)) == pytest.approx(
            [0.5, 0.5]
        )


def test_the_head_refuses_another_encoders_embeddings():
    moments = moments_of(*embeddings(0, 2), 4)
    with pytest.raises(EverkenError, match="method=experts"):
        experts.fit(Statistics(moments), Hints())
    with pytest.raises(EverkenError, match="method=experts"):
        scorer(moments, experts=5)


@pytest.mark.parametrize("backbone", ["conv4", "conv4-lean"])
def test_the_exported_encoder_embeds_as_the_learner_does(build, toy, tmp_path, backbone):
    learner = build("experts", gate="boundaries", backbone=backbone, precision="float32", size=28)
    images = torch.randint(256, (6, 3, 28, 28), generator=Rng().generator(), dtype=torch.uint8)
    for step in range(2):
        learner.begin_stage(Rng())
        tasks = toy(step)
        for part in (tasks.support, tasks.query):
            object.__setattr__(part, "images", torch.nn.functional.pad(part.images, [6] * 4))
        learner.observe(tasks, Rng())
    learner.export(tmp_path, {})
    expected = torch.cat(learner.embed(images).unbind(0), -1)
    torch.testing.assert_close(
        load_backbone(tmp_path)(images / 127.5 - 1), expected, atol=1e-4, rtol=0
    )


def test_a_users_folders_become_a_classifier_that_keeps_its_promises(train, photos, tmp_path):
    common = ("method=experts", "steps=15", "width=8", "window=8", "patience=3")
    train(tmp_path / "first", *common, "datasets=red", data=photos)
    later = train(
        tmp_path / "later",
        *common,
        "datasets=blue",
        f"start_from={tmp_path / 'first'}",
        data=photos,
    )
    assert len(later["test_weights"]["blue"]) == 3  # two experts and the untrained network
    first, both = (TrainedRun(tmp_path / name).learner.averaged for name in ("first", "later"))
    torch.testing.assert_close(both["mean"][0], first["mean"][0], rtol=0, atol=0)

    def taught(name, *folders):
        model = Classifier(tmp_path / f"{name}.ken", encoder=str(tmp_path / "later" / "encoder"))
        for folder in folders:
            model.learn(photos / folder)
        return model

    def answers(model):
        found = model.predict(photos / "red" / "red 00", top=30)
        return {(p.source, c.label): c.probability for p in found for c in p.top}

    forwards, merged = taught("forwards", "red", "blue"), taught("merged", "blue")
    only_red = answers(taught("red", "red"))
    merged.merge(tmp_path / "red.ken")
    assert answers(merged) == pytest.approx(answers(forwards), abs=1e-6)
    assert answers(taught("backwards", "blue", "red")) == pytest.approx(answers(forwards), abs=1e-6)
    forwards.forget(photos / "blue")
    assert answers(forwards) == pytest.approx(only_red, abs=1e-6)


def test_the_open_protocol_trains_on_wider_augmented_episodes(train, tmp_path, monkeypatch):
    seen, observe = [], Experts.observe
    monkeypatch.setattr(Experts, "observe", lambda *given: seen.append(given[1]) or observe(*given))
    train(tmp_path, "method=experts", "wide.ways=7", "wide.shots=2")
    assert {(tasks.support.ways, tasks.support.labels.shape[1]) for tasks in seen} == {(7, 14)}
    originals = toy_images("toy-red", "train", 16).pixels
    assert not (originals == seen[0].support.images[0, 0]).flatten(1).all(1).any()
