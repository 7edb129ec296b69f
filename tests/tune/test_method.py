"""The loss, the episodes, the held-out examples, and the weights that a tuning names."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load
from scipy.special import logsumexp

from everken import EverkenError
from everken.encoders import identify, open_encoder
from everken.tune import networks
from everken.tune.check import Score
from everken.tune.episodes import Episodes, leave_one_out_loss, name_loss
from everken.tune.examples import hold_out, training_order
from everken.tune.low_rank import LowRank, as_bytes
from everken.tune.method import METHODS

RNG = np.random.default_rng(0)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def plain_loss(z, scale):
    losses = []
    for own, place in np.ndindex(z.shape[:2]):
        means = [np.delete(examples, place, axis=0).mean(axis=0) for examples in z]
        logits = [scale * z[own, place] @ mean / np.linalg.norm(mean) for mean in means]
        losses.append(logsumexp(logits) - logits[own])
    return np.mean(losses)


def test_the_loss_and_its_gradient_are_those_of_the_plain_formula():
    z, direction = unit(RNG.normal(size=(4, 3, 5))), RNG.normal(size=(4, 3, 5))
    loss = leave_one_out_loss(tensor := torch.tensor(z, requires_grad=True), 7.0)
    loss.backward()
    assert loss.item() == pytest.approx(plain_loss(z, 7.0))
    slope = (plain_loss(z + 1e-6 * direction, 7.0) - plain_loss(z - 1e-6 * direction, 7.0)) / 2e-6
    assert np.sum(tensor.grad.numpy() * direction) == pytest.approx(slope, rel=1e-5)


def test_the_loss_on_names_is_that_of_the_plain_formula():
    z, names, own = RNG.normal(size=(2, 3, 5)), RNG.normal(size=(6, 5)), np.array([4, 1])
    expected = [logsumexp(3 * names @ x) - 3 * names[own[c]] @ x for c in (0, 1) for x in z[c]]
    found = name_loss(torch.tensor(z), torch.tensor(names), own, 3.0)
    assert found.item() == pytest.approx(np.mean(expected))


def test_an_episode_gathers_look_alikes_and_repeats_only_a_small_classes_examples():
    y = np.repeat(np.arange(0, 48, 2), np.arange(24) % 5 + 1)  # odd classes have no examples
    z = 10 * np.eye(4)[y // 12] + RNG.normal(size=(len(y), 4))
    episodes, drawn = Episodes(z, y, METHODS["photos"]), set()
    for seed in range(20):
        classes, rows = episodes.draw(torch.Generator().manual_seed(seed))
        assert len(set(classes)) == 12 and (y[rows] == classes[:, None]).all()
        assert [len(set(own)) for own in rows] == np.minimum(np.bincount(y)[classes], 3).tolist()
        assert np.sort(np.bincount(classes // 12))[-2:].sum() >= 9  # chance gives about 7
        drawn |= set(rows.flat)
    assert len(drawn) > 0.9 * len(y)


@given(st.integers(0, 1000), st.integers(10, 20), st.integers(1, 3))
def test_near_duplicates_are_held_out_together_and_every_class_keeps_half(seed, classes, copies):
    rng = np.random.default_rng(seed)
    scenes = np.repeat(np.arange(classes), rng.integers(6, 10, classes))
    scene = rng.permutation(np.repeat(np.arange(len(scenes)), copies))
    z = rng.normal(size=(len(scenes), 64))[scene] + rng.normal(size=(len(scene), 64)) / 20
    seen = np.flatnonzero(scene % 7 == 0)
    held = hold_out(z, y := scenes[scene], seen)
    assert held.sum() >= 20 and not held[seen].any()
    assert set(scene[held]).isdisjoint(scene[~held])
    assert (np.bincount(y[held], minlength=classes) <= np.bincount(y) // 2).all()
    order = training_order(y, held, 3)
    assert sorted(order) == np.flatnonzero(~held).tolist()
    assert np.bincount(y[order[: 3 * classes]]).tolist() == [3] * classes


def test_copies_of_one_scene_cannot_check_a_tuning():
    y = np.repeat([0, 1, 2], 20)
    z = RNG.normal(size=(6, 64))[2 * y + (np.arange(60) % 20 == 0)]
    with pytest.raises(EverkenError, match="can spare 3 examples"):
        hold_out(z + RNG.normal(size=z.shape) / 1000, y)


def test_a_tuning_is_kept_if_its_loss_is_lower_and_its_accuracy_no_lower():
    before = Score(0.9, 1.0)
    assert Score(0.9, 0.99).beats(before)
    assert not Score(0.95, 1.01).beats(before)
    assert not Score(0.89, 0.0).beats(before)
    assert not before.beats(before)


@pytest.mark.parametrize("in_bfloat16", [False, True])
@pytest.mark.parametrize(
    ("kind", "changed"),
    {"siglip": 16, "dinov2": 12, "vit": 12, "bert": 18, "mpnet": 18, "distilbert": 12}.items(),
)
def test_the_graph_computes_what_was_trained(checkpoints, monkeypatch, kind, changed, in_bfloat16):
    monkeypatch.setattr(networks, "_has_bfloat16", lambda device: in_bfloat16)
    encoder = open_encoder(spec := identify(str(checkpoints / kind)), "cpu")
    if spec.reads == "text":
        tunable, contents = networks.TunableTexts, ["card w1 w2 w3", "fee", "w9 loan"]
    else:
        tunable = networks.TunablePhotos
        contents = map(Image.fromarray, RNG.integers(256, size=(3, 28, 28, 3), dtype=np.uint8))
    network = tunable(encoder, "cpu", replace(METHODS[spec.reads], tokens_kept=1.0))
    rng, prepared = torch.Generator().manual_seed(0), [encoder.prepare(c, "") for c in contents]
    for change in network.changes:
        change.up.data.normal_(0, 0.05, generator=rng)

    z = network(network.trunk(prepared), rng)
    z[:, 0].sum().backward()
    assert all(change.up.grad.any() for change in network.changes)
    weights = as_bytes(network.changes)
    assert len(load(weights)) == 2 * changed
    tuned = open_encoder(spec.tuned(weights), "cpu", weights).encode(prepared)
    np.testing.assert_allclose(z.detach(), tuned, atol=0.02 if in_bfloat16 else 0.003)
    assert np.abs(tuned - encoder.encode(prepared)).max() > 0.06


def test_a_photo_keeps_its_first_and_its_longest_tokens_and_a_random_part_of_the_rest(checkpoints):
    encoder = open_encoder(identify(str(checkpoints / "vit")), "cpu")
    network, parts = networks.TunablePhotos(encoder, "cpu", METHODS["photos"]), []
    network.tuned[0].register_forward_hook(lambda _, inputs, __: parts.extend(inputs[0][..., 0]))
    tokens = torch.arange(100.0)[:, None].expand(-1, 32)
    network([tokens, tokens], torch.Generator().manual_seed(0))
    assert [(len(part), part[0]) for part in parts] == [(20, 0), (20, 0)]
    assert {96, 97, 98, 99} <= set(parts[0].tolist()) & set(parts[1].tolist())
    assert set(parts[0].tolist()) != set(parts[1].tolist())


def test_a_long_text_is_trained_on_through_a_window(checkpoints):
    encoder = open_encoder(identify(str(checkpoints / "bert")), "cpu")
    network, lengths = networks.TunableTexts(encoder, "cpu", METHODS["text"]), []
    network.network.register_forward_pre_hook(lambda _, ids: lengths.append(ids[0].shape[1]))
    network([encoder.prepare("w1 " * 120, "")], torch.Generator().manual_seed(0))
    assert 50 <= lengths[0] <= 66


def test_a_long_run_keeps_only_a_share_of_its_change():
    change = LowRank("w", torch.zeros(3, 4), 2, torch.Generator().manual_seed(0))
    change.up.data.fill_(1.0)
    strength = METHODS["text"].strength(300)
    stored = safetensors.torch.load(as_bytes(torch.nn.ModuleList([change]), strength))
    expected = 10**-0.3 * (change.up @ change.down).detach()
    torch.testing.assert_close(
        (stored["w.up"] @ stored["w.down"]).float(), expected, atol=2e-3, rtol=0
    )
    assert METHODS["text"].strength(0) == METHODS["photos"].strength(30) == 1
