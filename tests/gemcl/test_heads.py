import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch.nn import functional

from everken.maths.gamma import Prior
from everken.nets.episodes import EpisodeSampler, EpisodeShape
from everken.research.compute.ranks import Ranks
from everken.research.episodic import gemcl_head as gemcl
from everken.research.episodic.heads import Options
from everken.research.episodic.meta_testing import (
    Episodes,
    accuracies,
    first_class_accuracies,
    learn_shuffled,
    stream_classes,
)
from everken.research.episodic.methods import find_episode_head
from everken.research.episodic.tuning import candidate_priors


def normal(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def head_named(name, **options):
    return find_episode_head(name).build(Options(**options))


def streamed(head, support):
    *_, state = stream_classes(head, support)
    return state


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("exact", [True, False])
def test_gemcl_is_a_product_of_student_t_densities(exact, fused, monkeypatch):
    monkeypatch.setitem(gemcl.CHUNK_TERMS, "cpu", 24)
    monkeypatch.setattr(gemcl, "FUSED_TERMS", 0 if fused else 2**25)
    support, queries = normal(2, 3, 5, 4), normal(2, 7, 4, seed=1)
    head = head_named("gemcl", prior=Prior(3.0, 2.0), exact=exact)
    shape, rate = 3 + 5 / 2, 2 + support.var(2, correction=0) * 5 / 2
    scale = (rate / shape * (6 / 5 if exact else 1)).sqrt()
    densities = stats.t(2 * shape, support.mean(2)[:, None], scale[:, None])
    expected = torch.from_numpy(densities.logpdf(queries[:, :, None]).sum(-1))
    torch.testing.assert_close(head.logits(streamed(head, support), queries), expected)


def test_gradients_pass_through_the_posterior():
    head = head_named("gemcl", prior=Prior(3.0, 2.0))
    inputs = normal(1, 3, 2, 2).requires_grad_(), normal(1, 2, 2, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(lambda s, q: head.logits(streamed(head, s), q), inputs)


@given(
    st.sampled_from(["gemcl", "gemcl-map", "prototypical"]), st.integers(1, 4), st.integers(0, 99)
)
def test_closed_form_heads_ignore_order(name, shots, seed):
    head, support, queries = head_named(name), normal(2, 3, shots, 4, seed=seed), normal(2, 5, 4)
    at_once = head.init(3, support)
    head.update(at_once, support, 0)
    for state in (streamed(head, support), learn_shuffled(head, support, 1)):
        torch.testing.assert_close(head.logits(state, queries), head.logits(at_once, queries))


def test_the_count_prior_adds_log_counts_and_unseen_classes_never_win():
    uniform, counted = head_named("gemcl"), head_named("gemcl", count_prior=True)
    state, queries = uniform.init(3, normal(1, 4)), normal(1, 2, 4)
    uniform.update(state, normal(1, 1, 2, 4), 0)
    uniform.update(state, normal(1, 1, 6, 4), 1)
    gap = counted.logits(state, queries) - uniform.logits(state, queries)
    assert gap[0, 0, :2].exp().tolist() == pytest.approx([2, 6])
    assert uniform.logits(state, queries)[..., 2].isneginf().all()


@pytest.mark.parametrize(
    ("name", "normalised", "own_row"),
    [("mtlr", 0, 0), ("pglr", 1, 1), ("pglr-norm", 0, 1), ("pglr-opt", 1, 0)],
)
def test_gradient_heads_match_autograd(name, normalised, own_row):
    support, queries = normal(2, 4, 3, 5), normal(2, 6, 5, seed=1)
    head = head_named(name, rate=0.7)
    logits = head.logits(streamed(head, support), queries)

    def scores(rows, z):
        return z @ (functional.normalize(rows) if normalised else rows).T

    for episode in range(2):
        rows = torch.ones(4, 5, dtype=torch.float64, requires_grad=True)
        for label in range(4):
            for z in support[episode, label]:
                (gradient,) = torch.autograd.grad(-scores(rows, z).log_softmax(0)[label], rows)
                rows = rows - 0.7 * gradient * (torch.arange(4)[:, None] == label if own_row else 1)
        torch.testing.assert_close(logits[episode], scores(rows, queries[episode]))


@pytest.mark.parametrize("name", ["oml", "anml"])
def test_test_time_layers_match_autograd_and_adam(name):
    support, queries = normal(2, 4, 3, 5), normal(2, 6, 5, seed=1)
    head = head_named(name, rate=0.01, hidden=7)
    logits = head.logits(streamed(head, support), queries)
    start = head.init(4, support)
    for episode in range(2):
        layers = []
        for weight in start.weights:
            layer = torch.nn.Linear(*weight[0].T.shape).double()
            layer.load_state_dict({"weight": weight[0], "bias": torch.zeros(len(weight[0]))})
            layers += [layer, torch.nn.ReLU()]
        network = torch.nn.Sequential(*layers[:-1])
        adam = torch.optim.Adam(network.parameters(), 0.01)
        for label in range(4):
            for z in support[episode, label]:
                adam.zero_grad()
                functional.cross_entropy(network(z), torch.tensor(label)).backward()
                adam.step()
        torch.testing.assert_close(logits[episode], network(queries[episode]))


def test_omls_kept_layer_is_frozen_under_a_linear_head():
    support, queries = normal(2, 4, 3, 5), normal(2, 6, 5, seed=1)
    layer = {"weight": normal(7, 5, seed=2), "bias": normal(7, seed=3)}
    oml, linear = head_named("oml", rate=0.01, kept_layer=layer), head_named("anml", rate=0.01)
    hidden = [(z @ layer["weight"].T + layer["bias"]).relu() for z in (support, queries)]
    expected = linear.logits(streamed(linear, hidden[0]), hidden[1])
    torch.testing.assert_close(oml.logits(streamed(oml, support), queries), expected)


def test_omls_authors_go_on_training_the_kept_layer_under_spare_outputs():
    support, queries = normal(1, 4, 3, 5), normal(1, 6, 5, seed=1)
    layer = {"weight": normal(7, 5, seed=2), "bias": normal(7, seed=3)}
    head = head_named("oml", rate=0.01, hidden=7, outputs=9, kept_layer=layer, fine_tune=True)
    network = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.ReLU(), torch.nn.Linear(7, 9))
    network.to(support.dtype)[0].load_state_dict(layer)
    output = {"weight": head.init(4, support).weights[1][0], "bias": torch.zeros(9)}
    network[2].load_state_dict(output)
    adam = torch.optim.Adam(network.parameters(), 0.01)
    for label, examples in enumerate(support[0]):
        for z in examples:
            adam.zero_grad()
            functional.cross_entropy(network(z), torch.tensor(label)).backward()
            adam.step()
    torch.testing.assert_close(head.logits(streamed(head, support), queries), network(queries))


def test_scaling_reaches_far_enough_to_undo_nearly_dead_features():
    variances = normal(30, 200).exp() / 10
    variances[:, :20] = 1e-6
    ((by_mean, _),) = candidate_priors("mean", variances)
    rates = [prior.rate for prior, _ in candidate_priors("scaling", variances)]
    assert 1000 * min(rates) < by_mean.rate < max(rates)


def episodes_of(count=5):
    z = (normal(6, 1, 3) + normal(6, 7, 3, seed=1)).flatten(0, 1)
    sampler = EpisodeSampler(torch.full((6,), 7), EpisodeShape(4, 3, 2), "test")
    return Episodes(z, sampler, count, "key", Ranks())


def test_accuracies_equal_a_plain_nearest_mean():
    ((_, support, queries),) = episodes_of().batches()
    nearest = torch.cdist(queries.flatten(1, 2), support.mean(2)).argmin(-1).view(5, 4, 2)
    right = (nearest == torch.arange(4)[:, None]).double()
    head = head_named("prototypical")
    torch.testing.assert_close(accuracies(head, episodes_of()), right.mean((1, 2)))
    first = first_class_accuracies(head, episodes_of(), [1, 4])
    torch.testing.assert_close(first, torch.stack([torch.ones(5), right[:, 0].mean(1)], 1))


def test_testing_shows_a_head_one_class_at_a_time_and_once():
    inner, calls = head_named("prototypical"), []

    class Watched:
        init, logits = inner.init, inner.logits

        def update(self, state, z, first):
            calls.append((first, z.shape[1]))
            inner.update(state, z, first)

    accuracies(Watched(), episodes_of(1))
    assert calls == [(0, 1), (1, 1), (2, 1), (3, 1)]
