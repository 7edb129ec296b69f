import numpy as np
import torch
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import cross_entropy

from everken.research.stream.learners.base import Rng
from everken.research.stream.learners.gradient import unit_range

SETTINGS = {"samples": 1, "noise": "weights", "log_variance": -6.0, "outer_kl_scale": 0.1}


def normal(mean, log_variance):
    return Normal(mean, (log_variance / 2).exp())


def negative_bound(learner, q, p, task, generator):
    """Lines 13 and 14 and equation 24, for one component, with torch's own distributions."""
    settings = learner.settings

    def draw(gaussian):
        noise = torch.empty(len(gaussian.loc)).normal_(generator=generator)
        return gaussian.loc + gaussian.scale * noise

    def misfit(phi, examples):
        logits = learner.net(draw(normal(*phi))[None], unit_range(examples.images))
        return cross_entropy(logits[0], examples.labels[0])

    def on_support(phi):
        distance = kl_divergence(normal(*phi), around_theta).sum()
        return misfit(phi, task.support) + settings.inner_kl_scale * distance

    theta = draw(normal(*q))
    fixed = torch.full_like(theta, settings.log_variance)
    around_theta, phi = normal(theta, fixed), [theta.clone(), fixed.clone().requires_grad_()]
    slopes = torch.autograd.grad(on_support(phi), phi, create_graph=True)
    phi = [value - settings.inner_rate * slope for value, slope in zip(phi, slopes, strict=True)]
    drift = settings.kl_weight * settings.outer_kl_scale * kl_divergence(normal(*q), p).sum()
    return on_support(phi) + misfit(phi, task.query) + drift


def test_it_follows_the_pseudocode_line_by_line(build, toy):
    learner, tasks, rng = build("algorithm-1", **SETTINGS), toy(0, tasks=2), Rng((7,))
    q = [[v[k].clone().requires_grad_() for v in learner.rows.values.values()] for k in range(2)]
    adam = torch.optim.Adam([*q[0], *q[1]], learner.settings.outer_rate)
    # From η = (½, ½), equations 29 and 30 give Beta(1.5, 1.5).
    expected_pi, etas = torch.tensor([0.5, 0.5]), []
    for task in range(2):
        priors = [normal(*(value.detach().clone() for value in own)) for own in q]
        for step in range(2):
            generators = [rng.at(task, step, k, 0).generator() for k in range(2)]
            losses = torch.stack(
                [
                    negative_bound(learner, q[k], priors[k], tasks[task : task + 1], generators[k])
                    for k in range(2)
                ]
            )
            eta = (expected_pi - losses.detach()).softmax(0)
            adam.zero_grad()
            (eta @ losses).backward()
            adam.step()
        etas.append(eta[0].item())
    figures = learner.observe(tasks, rng)
    assert np.isclose(figures["share/1"], np.mean(etas))
    for place, name in enumerate(("mean", "log_variance")):
        expected = torch.stack([own[place].detach() for own in q])
        torch.testing.assert_close(learner.rows.values[name], expected, rtol=0, atol=1e-6)
        torch.testing.assert_close(learner.prior[name], expected, rtol=0, atol=1e-6)
