"""The held-out classes of the standard few-shot splits. Every other class is for training."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Bertinetto et al., 2019
CIFAR_FS_VALIDATION = _words(
    """
    beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree motorcycle
    otter sea shark television tractor
    """
)
CIFAR_FS_TEST = _words(
    """
    baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose snail
    sweet_pepper table telephone wardrobe whale woman worm
    """
)

# Ravi and Larochelle, 2017
MINI_IMAGENET_VALIDATION = _words(
    """
    n01855672 n02091244 n02114548 n02138441 n02174001 n02950826 n02971356 n02981792 n03075370
    n03417042 n03535780 n03584254 n03770439 n03773504 n03980874 n09256479
    """
)
MINI_IMAGENET_TEST = _words(
    """
    n01930112 n01981276 n02099601 n02110063 n02110341 n02116738 n02129165 n02219486 n02443484
    n02871525 n03127925 n03146219 n03272010 n03544143 n03775546 n04146614 n04149813 n04418357
    n04522168 n07613480
    """
)

# VC-BML publishes no split, so this is a random draw of ours, by Oxford's class numbers.
FLOWERS_VALIDATION = (10, 19, 27, 40, 41, 43, 56, 57, 61, 69, 72, 78, 81, 85, 92, 93)
FLOWERS_TEST = (6, 13, 18, 28, 33, 34, 37, 39, 46, 50, 52, 54, 62, 63, 65, 66, 75, 80, 88, 98)
