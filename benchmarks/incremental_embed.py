"""Embed the CIFAR-100 images of docs/protocols.md with dinov2, in bfloat16, into three .npz files.

Stop it at any time: the same command carries on.
"""

import numpy as np
import torch
from common import parser

from everken.encoders import identify, open_encoder
from everken.research.compute.device import keep_freed_memory
from everken.research.incremental.examples import divide, first, read_splits
from everken.sources.items import Vectors, digest_of
from everken.sources.vectors import write_npz
from everken.store.cache import EmbeddingCache

TRAIN, VALIDATION, TEST = 100, 10, 20
BATCH = 4


def in_bfloat16(encoder):
    network = encoder.network(encoder.checked_folder())
    network.backbone.model.bfloat16()
    network.backbone.model.register_forward_hook(
        lambda _, __, output: {"pooler_output": output.pooler_output.float()}
    )
    return network


@torch.inference_mode()
def embedded(photos, encoder, network, cache):
    key, digests = encoder.spec.cache_key, [digest_of(photo.load()) for photo in photos]
    missing = [row for row, digest in enumerate(digests) if cache.get(digest, key) is None]
    for start in range(0, len(missing), BATCH):
        rows = missing[start : start + BATCH]
        pixels = np.stack([encoder.prepare(photos[row].load(), photos[row].source) for row in rows])
        for row, z in zip(rows, network(torch.from_numpy(pixels)).numpy(), strict=True):
            cache.put(digests[row], key, z)
    values = np.stack([cache.get(digest, key) for digest in digests])
    labels = [photo.label for photo in photos]
    return Vectors("cifar100", values, labels, digests=digests, encoder=encoder.spec.to_json())


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--train", type=int, default=TRAIN, help="training images a class")
    options = arguments.parse_args()
    keep_freed_memory()
    splits = divide(read_splits(options.data / "cifar100"), VALIDATION, TEST)
    splits["train"] = first(splits["train"], options.train)
    encoder = open_encoder(identify("dinov2"), "torch-cpu")
    network, cache = in_bfloat16(encoder), EmbeddingCache(options.cache / "bfloat16")
    (folder := options.cache / "dinov2" / "cifar100").mkdir(parents=True, exist_ok=True)
    for name, classes in splits.items():
        photos = [photo for examples in classes.values() for photo in examples]
        write_npz(folder / f"{name}.npz", embedded(photos, encoder, network, cache))
    print(f"wrote {folder}")


if __name__ == "__main__":
    main()
