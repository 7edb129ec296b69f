import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence

from everken.research.compute.descend import descend
from everken.research.stream.learners.gaussian import divergence
from everken.research.stream.learners.rowwise_adam import RowwiseAdam
from everken.research.stream.network.batch_norm import batch_norm
from everken.research.stream.network.functional import ConvNet
from everken.research.stream.network.grouped_conv import grouped_conv

NET = ConvNet(width=3, outputs=2, size=32, dtype=torch.float64)


def draw(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def rows(count, net=NET):
    start = torch.stack([net.init(torch.Generator().manual_seed(k)) for k in range(count)])
    return start + 0.1 * draw(*start.shape)


def plain_network(row):
    named, layers = NET.unpack(row), []
    for block in range(4):
        kernel = named[f"kernel{block}"].permute(0, 3, 1, 2)
        convolution, norm = nn.Conv2d(kernel.shape[1], 3, 3, padding=1), nn.BatchNorm2d(3)
        convolution.weight.data = kernel
        norm.weight.data, norm.bias.data = named[f"scale{block}"], named[f"shift{block}"]
        layers += [convolution, norm, nn.ReLU(), nn.MaxPool2d(2)]
    linear = nn.Linear(NET.dim, 2)
    linear.weight.data, linear.bias.data = named["linear"], named["bias"]
    return nn.Sequential(*layers, nn.Flatten(), linear).double()


def test_batched_descent_equals_sgd_on_ordinary_layers():
    start, x = rows(3), draw(3, 4, 3, 32, 32)
    adapted = descend(
        lambda p, _: NET(p["w"], x).square().mean((1, 2)),
        {"w": start},
        steps=2,
        lr=0.1,
        second_order=False,
    )
    outputs = NET(adapted["w"], x)
    for learner in range(3):
        network = plain_network(start[learner].clone())
        optimizer = torch.optim.SGD(network.parameters(), 0.1)
        for _ in range(2):
            optimizer.zero_grad()
            network(x[learner]).square().mean().backward()
            optimizer.step()
        torch.testing.assert_close(outputs[learner], network(x[learner]))


def test_batch_norm_never_mixes_learners():
    weights, x = rows(3), draw(3, 4, 3, 32, 32)
    other_weights, other_x = weights.clone(), x.clone()
    other_weights[1] *= 7
    other_x[1] += 100
    variance = torch.full_like(weights, 0.01)
    for run in (NET, lambda w, x: NET.sample(w, variance, x, lambda n: draw(3, n))):
        assert torch.equal(run(weights, x)[[0, 2]], run(other_weights, other_x)[[0, 2]])


def test_learners_may_share_images():
    weights, x = rows(4), draw(2, 4, 3, 32, 32)
    torch.testing.assert_close(NET(weights, x), NET(weights, x.repeat_interleave(2, 0)))


def test_measured_statistics_reproduce_the_batch():
    weights, x = rows(2), draw(2, 4, 3, 32, 32)
    outputs, statistics = NET.measure(weights, x)
    torch.testing.assert_close(NET(weights, x[:, :1], statistics), outputs[:, :1])


def test_grouped_convolution_has_exact_second_derivatives():
    x, kernel = draw(2, 4, 3, 3).requires_grad_(), draw(6, 2, 3, 3, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(grouped_conv, (x, kernel), fast_mode=True)
    assert torch.autograd.gradgradcheck(grouped_conv, (x, kernel), fast_mode=True)


def test_batch_norm_has_exact_second_derivatives():
    inputs = [draw(*shape, seed=n) for n, shape in enumerate([(3, 2, 2, 2), (2,), (2,)])]
    inputs = [(3 + value).requires_grad_() for value in inputs]
    assert torch.autograd.gradcheck(batch_norm, inputs)
    assert torch.autograd.gradgradcheck(batch_norm, inputs)


def test_batch_norms_second_derivative_in_bfloat16_is_close_to_torchs_exact_one():
    def second(norm, dtype):
        x, g, u = (
            (1 + draw(25, 8, 7, 7, seed=n)).bfloat16().to(dtype, memory_format=torch.channels_last)
            for n in range(3)
        )
        scale = draw(8).to(torch.promote_types(dtype, torch.float32))
        inputs = [value.requires_grad_() for value in (x, scale, g)]
        y = norm(x, scale, torch.zeros_like(scale))
        slopes = torch.autograd.grad(y, inputs[:2], g, create_graph=True)
        return torch.autograd.grad((slopes[0] * u).sum() + slopes[1].sum(), inputs)

    exact = second(lambda x, *w: nn.functional.batch_norm(x, None, None, *w, True), torch.float64)
    for ours, theirs in zip(second(batch_norm, torch.bfloat16), exact, strict=True):
        assert (ours - theirs).norm() < 0.02 * theirs.norm()


def test_second_order_descent_passes_gradcheck_with_a_prior_at_the_start():
    net = ConvNet(width=2, outputs=2, size=16, dtype=torch.float64)
    x = draw(2, 4, 3, 16, 16)

    def outer(mean, log_variance):
        start = {"mean": mean, "log_variance": log_variance}

        def loss(p, step):
            noisy = net.sample(
                p["mean"], p["log_variance"].exp(), x, lambda n: draw(2, n, seed=step)
            )
            return noisy.square().mean((1, 2)) + 1e-3 * divergence(p, start)

        adapted = descend(loss, start, steps=2, lr=0.1, second_order=True)
        return loss(adapted, 9)

    mean = rows(2, net).requires_grad_()
    log_variance = torch.full_like(mean, -4.0).requires_grad_()
    assert torch.autograd.gradcheck(outer, (mean, log_variance), fast_mode=True, eps=1e-7)


@pytest.mark.parametrize(("second_order", "slope"), [(False, 1.0), (True, 0.8**3)])
def test_first_order_treats_the_steps_as_constants(second_order, slope):
    start = torch.ones(2, 1, requires_grad=True)
    end = descend(
        lambda p, _: p["w"].square().sum(1),
        {"w": start},
        steps=3,
        lr=0.1,
        second_order=second_order,
    )["w"]
    assert end.flatten().tolist() == pytest.approx([0.8**3] * 2)
    assert torch.autograd.grad(end.sum(), start)[0].flatten().tolist() == pytest.approx([slope] * 2)


def test_local_noise_has_the_variance_of_sampled_weights():
    net, count = ConvNet(width=2, outputs=2, size=16, dtype=torch.float64), 3000
    mean, x = rows(1, net).expand(count, -1), draw(1, 3, 3, 16, 16)
    variance = torch.zeros_like(mean)
    net.unpack(variance)["linear"].fill_(4.0)
    net.unpack(variance)["bias"].fill_(1.0)
    local = net.sample(mean, variance, x, lambda n: draw(count, n))
    whole = net(mean + variance.sqrt() * draw(*mean.shape, seed=1), x)
    torch.testing.assert_close(local.std(0), whole.std(0), rtol=0.08, atol=0)
    torch.testing.assert_close(local.mean(0), whole.mean(0), rtol=0, atol=0.25)


def test_gaussian_divergence_matches_torch():
    q, p = ({"mean": draw(3, 9, seed=s), "log_variance": draw(3, 9, seed=s + 1)} for s in (0, 2))
    normals = (Normal(g["mean"], (g["log_variance"] / 2).exp()) for g in (q, p))
    torch.testing.assert_close(divergence(q, p), kl_divergence(*normals).sum(1))


def test_variational_descent_reaches_a_conjugate_posterior_stage_by_stage():
    """Unit-variance observations of a Gaussian mean, each posterior serving as the next prior."""
    seen = 2 + draw(2, 3, 4)
    belief = {"mean": torch.zeros(1, 4).double(), "log_variance": torch.zeros(1, 4).double()}
    for stage in seen:

        def negative_bound(q, _, stage=stage, prior=belief):
            misfit = (stage - q["mean"]) ** 2 + q["log_variance"].exp()
            return misfit.sum() / 2 + divergence(q, prior)

        belief = descend(negative_bound, belief, steps=300, lr=0.2, second_order=False)
    torch.testing.assert_close(belief["mean"][0], seen.sum((0, 1)) / 7)
    torch.testing.assert_close(belief["log_variance"].exp(), torch.full((1, 4), 1 / 7).double())


def test_rows_follow_adam_and_rest_exactly():
    start = draw(2, 5)
    ours, parameter = RowwiseAdam({"w": start.clone()}), start[0].clone().requires_grad_()
    adam = torch.optim.Adam([parameter], 0.01)
    for step in range(5):
        gradient = draw(2, 5, seed=step + 1)
        ours.step({"w": gradient}, torch.tensor([0.01, 0.0], dtype=torch.float64))
        parameter.grad = gradient[0]
        adam.step()
    torch.testing.assert_close(ours.values["w"][0], parameter.detach())
    assert torch.equal(ours.values["w"][1], start[1])
