"""easyfsl's side of `episode.py`, as its episodic tutorial trains. Runs in the peers' Python."""

import json
import sys
import time

import torch
from easyfsl.datasets import FewShotDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from torch import nn
from torch.utils.data import DataLoader, Sampler

# easyfsl 1.5 passes an argument that torch has since removed.
Sampler.__init__ = lambda self, data_source=None: None


class Decoded(FewShotDataset):
    """Images already in memory as floats, so that no decoding is timed."""

    def __init__(self, size, classes=100, each=20):
        self.images = torch.rand(classes * each, 1, size, size)
        self.labels = [index // each for index in range(classes * each)]

    def __getitem__(self, index):
        return self.images[index], self.labels[index]

    def __len__(self):
        return len(self.labels)

    def get_labels(self):
        return self.labels


def block(inputs):
    return [nn.Conv2d(inputs, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)]


def episode_seconds(size, ways, shots, queries, episodes):
    images = Decoded(size)
    sampler = TaskSampler(images, n_way=ways, n_shot=shots, n_query=queries, n_tasks=episodes)
    loader = DataLoader(images, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)
    model = PrototypicalNetworks(
        nn.Sequential(*block(1), *block(64), *block(64), *block(64), nn.Flatten())
    )
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    start = time.perf_counter()
    for support, support_labels, query, query_labels, _ in loader:
        optimizer.zero_grad()
        model.process_support_set(support, support_labels)
        nn.functional.cross_entropy(model(query), query_labels).backward()
        optimizer.step()
        yield time.perf_counter() - start
        start = time.perf_counter()


if __name__ == "__main__":
    print(json.dumps(list(episode_seconds(*map(int, sys.argv[1:])))))
