"""The fast path's kernels, against NumPy, SciPy and torch."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from everken.encoders.fast.instructions import SETS, supported
from everken.encoders.fast.layers import Layers, starts_of
from everken.encoders.fast.packing import packed

pytestmark = pytest.mark.skipif(not supported(), reason="the fast path needs x86 with AVX2")
SEEDS = st.integers(0, 2**32 - 1)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def layers_with(weight, bias, bits=16, instructions=None):
    target = SETS[instructions or supported()[0]]
    return Layers(packed("w", weight, bias, bits, 4 if bits == 8 and target.vnni else 2), target)


def error(found, expected):
    return (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


@given(SEEDS, st.integers(1, 14), st.sampled_from([64, 192]), st.sampled_from([16, 8]))
def test_a_linear_layer_is_close_to_float64_for_rows_of_any_size(seed, rows, width, bits):
    x = normal(seed, rows, width) * np.logspace(-3, 4, rows, dtype=np.float32)[:, None]
    weight, bias = normal(seed + 1, 128, width), normal(seed + 2, 128) / 100
    layers, expected = layers_with(weight, bias, bits), x.astype(float) @ weight.T + bias
    found = layers.linear("w", x)
    assert error(found, expected) < {16: 3e-4, 8: 0.02}[bits]
    np.testing.assert_array_equal(layers.linear("w", x[-1:]), found[-1:])
    np.testing.assert_array_equal(layers.linear("w", x, add_to=found.copy()), 2 * found)


@pytest.mark.parametrize("bits", [16, 8])
def test_the_largest_possible_sums_do_not_overflow(bits):
    """A row parallel to a column meets the Cauchy-Schwarz bound."""
    weight = np.sign(normal(0, 64, 3072))
    weight[1], weight[2], weight[3] = 1, np.eye(1, 3072), 0
    x = np.concatenate([weight[:4], -weight[:3]])
    for name in supported():
        found = layers_with(weight, np.zeros(64, np.float32), bits, name).linear("w", x)
        np.testing.assert_allclose(found, x @ weight.T, rtol=0.01, atol=0.01 if bits == 16 else 13)


def test_an_outlier_leaves_the_rest_of_its_row_enough_of_8_bits():
    x, weight = normal(0, 4, 192), normal(1, 64, 192)
    x[:, 70], weight[:, 70] = 300, 0
    integers = layers_with(weight, np.zeros(64, np.float32), 8)
    plain = np.rint(x / (300 / 255)) * (300 / 255) @ weight.T
    assert error(integers.linear("w", x), x @ weight.T) < error(plain, x @ weight.T) * 0.75


def test_attention_to_equal_tokens_does_not_overflow():
    """Queries parallel to keys, and shares parallel to values, meet the Cauchy-Schwarz bound."""
    qkv = np.full((511, 3 * 64), 3, np.float32)
    for name in supported():
        found = Layers({}, SETS[name]).attend(qkv, starts_of([511]), 1)
        np.testing.assert_allclose(found, 3, rtol=1e-3)


def test_nan_stays_in_its_own_row():
    x = normal(0, 3, 64)
    x[1, 5] = np.nan
    found = layers_with(normal(1, 64, 64), normal(2, 64)).linear("w", x, "gelu")
    assert np.isnan(found).all(axis=1).tolist() == np.isnan(found).any(axis=1).tolist() == [0, 1, 0]


@pytest.mark.parametrize(("name", "form"), [("gelu", "none"), ("gelu_pytorch_tanh", "tanh")])
def test_activations_match_torch(name, form):
    bias = np.r_[np.linspace(-9, 9, 1020), -1e4, -60, 60, 1e4].astype(np.float32)
    layers = layers_with(np.zeros((1024, 64), np.float32), bias)
    expected = functional.gelu(torch.tensor(bias).double(), approximate=form)
    np.testing.assert_allclose(layers.linear("w", normal(0, 1, 64), name)[0], expected, atol=2e-6)


def test_normalising_matches_torch():
    x, gain, bias = normal(0, 5, 128) + 30, normal(1, 128), normal(2, 128)
    x[0] = 7
    layers = Layers({"n.weight": gain, "n.bias": bias}, SETS[supported()[0]])
    exact = [torch.tensor(one).double() for one in (x, gain, bias)]
    expected = functional.layer_norm(exact[0], [128], *exact[1:], eps=1e-6)
    np.testing.assert_allclose(layers.normalise("n", x, 1e-6), expected, atol=3e-5)


@given(SEEDS, st.lists(st.integers(1, 70), min_size=1, max_size=4), st.sampled_from([1, 30]))
def test_attention_matches_torch_within_each_sequence(seed, lengths, sharpness):
    qkv, starts = normal(seed, sum(lengths), 3 * 64), starts_of(lengths)
    qkv[:, :64] *= sharpness
    found = Layers({}, SETS[supported()[0]]).attend(qkv, starts, 2)
    for rows, out in zip(*(np.split(one, starts[1:-1]) for one in (qkv, found)), strict=True):
        heads = torch.tensor(rows).double().view(-1, 3, 2, 32).permute(1, 2, 0, 3)
        expected = functional.scaled_dot_product_attention(*heads).transpose(0, 1).flatten(1)
        np.testing.assert_allclose(out, expected, atol=5e-4 * sharpness)


@pytest.mark.parametrize("bits", [16, 8])
def test_every_instruction_set_gives_the_same_bits(bits):
    results = set()
    for name in supported():
        layers = layers_with(normal(0, 192, 64) / 8, normal(1, 192), bits, name)
        qkv = layers.linear("w", normal(2, 50, 64), "gelu")
        results.add(layers.attend(qkv, starts_of([17, 33]), 2).tobytes())
    assert len(results) == 1


def test_an_array_that_a_kernel_would_overrun_is_refused():
    layers, x = layers_with(normal(0, 64, 128), normal(1, 64)), normal(2, 4, 128)
    for wrong in (x[:, :64], x[:0], x[::2], x.astype(np.float16)):
        with pytest.raises(ValueError, match="a layer needs"):
            layers.linear("w", wrong)
    with pytest.raises(ValueError, match="a layer needs"):
        layers.linear("w", x, add_to=normal(3, 3, 64))
    with pytest.raises(ValueError, match="a layer needs"):
        layers.attend(normal(0, 4, 192), starts_of([5]), 2)
