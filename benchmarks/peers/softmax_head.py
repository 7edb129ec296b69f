"""Ordinary fine-tuning: the layers that `tune` changes, under a linear layer and a softmax.

It has tuning's low-rank changes, token dropping, optimiser and number of epochs. Its head starts
from the class means, and it trains on every example, since it holds none out.
"""

import time
from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import cross_entropy, normalize

from everken.encoders import identify, open_encoder
from everken.tune.descent import Descent
from everken.tune.method import METHODS
from everken.tune.networks import tunable

RATES = (3e-4, 1e-3, 3e-3)


def by_softmax_head(name, examples, validation):
    """The rate is chosen on `validation`. Its time is that of the trunk and of that one run."""
    start, encoder = time.process_time(), open_encoder(identify(name), "cpu")
    method, labels = METHODS[encoder.spec.reads], examples.labels
    frozen = tunable(encoder, "cpu", replace(method, tokens_kept=1.0))

    def through_trunk(items):
        prepared = [encoder.prepare(item.load(), item.source) for item in items]
        tokens = [one for batch in _batches(prepared) for one in frozen.trunk(batch)]
        return tokens, torch.from_numpy(np.searchsorted(labels, [item.label for item in items]))

    tokens, y = through_trunk(examples.taught)
    z = _embedded(frozen, tokens)
    means = normalize(torch.stack([z[y == number].mean(0) for number in range(len(labels))]))
    shared, held = time.process_time() - start, through_trunk(validation)

    def trained(rate):
        network, start = tunable(encoder, "cpu", replace(method, rate=rate)), time.process_time()
        head = torch.nn.Parameter(means.clone())
        size = method.groups * method.look_alikes * method.examples

        def loss(rng):
            rows = torch.randperm(len(y), generator=rng)[:size]
            z = network([tokens[row] for row in rows], rng)
            return cross_entropy(method.scale * z @ head.T, y[rows])

        for _ in Descent(network, [head]).run(loss, method.steps(len(y), size), lambda: 1e9):
            pass
        seconds, network.method = time.process_time() - start, frozen.method

        def accuracy(tokens, truth):
            return float(((_embedded(network, tokens) @ head.T).argmax(1) == truth).float().mean())

        return accuracy(*held), rate, seconds, accuracy

    _, rate, seconds, accuracy = max(map(trained, RATES), key=lambda run: run[0])
    score = accuracy(*through_trunk(examples.test))
    return {"accuracy": score, "cpu_seconds": shared + seconds, "rate": rate}


def _batches(rows, size=8):
    return [rows[first : first + size] for first in range(0, len(rows), size)]


@torch.no_grad()
def _embedded(network, tokens):
    return torch.cat([network(batch, torch.Generator()) for batch in _batches(tokens)])
