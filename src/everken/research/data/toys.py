"""Three made-up data sets that want different networks, for runs that take seconds.

In `toy-red` a class is a pattern in the red channel, while green and blue hold a fresh random
pattern in every image. What one data set must look at, the other two must ignore.
"""

import torch

from everken.research.compute.randomness import generator
from everken.research.data.images import ImageSet

TOYS = ("toy-red", "toy-green", "toy-blue")
CLASSES, IMAGES, CELLS, JITTER = 60, 20, 4, 0.1


def toy_images(name: str, split: str, size: int) -> ImageSet:
    rng = generator(name, split)
    cells = torch.rand(CLASSES, IMAGES, 3, CELLS, CELLS, generator=rng)
    patterns = torch.rand(CLASSES, 1, CELLS, CELLS, generator=rng) > 0.5
    telling = TOYS.index(name)
    cells[:, :, telling] = patterns.float().lerp(cells[:, :, telling], JITTER)
    pixels = torch.nn.functional.interpolate(255 * cells.flatten(0, 1), size).byte()
    names = tuple(f"{split}-{number}" for number in range(CLASSES))
    return ImageSet(pixels, torch.full((CLASSES,), IMAGES), names)
