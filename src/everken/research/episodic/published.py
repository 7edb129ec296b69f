"""Accuracies in per cent from GeMCL's supplement (Banayeeanzade et al., NeurIPS 2021)."""

MINI, OMNIGLOT = "mini-imagenet", "omniglot"
PROTOCOLS = {OMNIGLOT: (600, 15), MINI: (20, 100)}
SIZE = 84
HEADS = ("mtlr", "pglr", "prototypical", "gemcl-map", "gemcl")

# Tables 3 and 4: for each extractor, the heads in the order of HEADS.
EXTRACTORS = {
    MINI: {
        "random": (5.5, 15.3, 17.8, 18.9, 18.9),
        "pretrained": (32.8, 54.2, 55.6, 55.9, 55.9),
        "mtlr": (31.1, 43.4, 43.2, 43.3, 43.4),
        "pglr": (19.6, 53.2, 56.8, 57.0, 57.0),
        "prototypical": (5.0, 46.7, 54.8, 55.4, 55.4),
        "gemcl-map": (23.6, 56.3, 58.4, 58.7, 58.7),
        "gemcl": (26.0, 56.6, 58.7, 59.2, 59.2),
    },
    OMNIGLOT: {
        # The table prints 4.4 for MTLR; the authors' saved output has 0.44.
        "random": (0.4, 32.7, 36.2, 38.1, 37.6),
        "pretrained": (23.6, 61.0, 73.9, 76.3, 75.9),
        "mtlr": (61.9, 74.6, 82.0, 84.3, 84.9),
        "pglr": (39.1, 72.8, 87.0, 87.9, 87.4),
        "prototypical": (1.9, 79.6, 83.7, 83.6, 83.7),
        "gemcl-map": (20.0, 82.7, 86.4, 86.9, 86.7),
        "gemcl": (19.8, 82.8, 86.6, 87.0, 86.9),
    },
}

# Table 2, by method and backbone. ANML's is read from the authors' plot.
BACKBONES = {
    MINI: {("oml", "oml"): 22.1, ("gemcl", "oml"): 47.3, ("gemcl", "oml-bn"): 59.7},
    OMNIGLOT: {
        ("oml", "oml"): 21.1,
        ("gemcl", "oml"): 76.6,
        ("gemcl", "oml-bn"): 85.0,
        ("anml", "anml"): 57.5,
    },
}

# Table 1, by data set and image size: naive, mean of variances, filtering, scaling.
PRIORS = {
    (MINI, 84): (57.0, 59.2, 59.1, 59.2),
    (OMNIGLOT, 84): (68.8, 86.9, 86.8, 86.8),
    (OMNIGLOT, 28): (83.2, 84.4, 84.4, 84.1),
}

# Table 5, by extractor and head: tuned and tested continual/continual, continual/i.i.d.,
# i.i.d./continual and i.i.d./i.i.d.
RATES = {
    MINI: {
        ("pretrained", "mtlr"): (32.8, 38.5, 7.1, 60.9),
        ("pretrained", "pglr"): (54.2, 55.8, 53.3, 56.2),
        ("pretrained", "gemcl"): (55.9, 55.9, 55.9, 55.9),
        ("mtlr", "mtlr"): (31.1, 31.5, 22.3, 48.9),
        ("pglr", "pglr"): (53.2, 57.0, 51.4, 57.4),
        ("gemcl", "gemcl"): (59.2, 59.2, 59.2, 59.2),
    },
    OMNIGLOT: {
        ("pretrained", "mtlr"): (23.6, 40.5, 4.9, 77.8),
        ("pretrained", "pglr"): (61.0, 74.2, 68.3, 74.6),
        ("pretrained", "gemcl"): (75.9, 75.9, 75.9, 75.9),
        ("mtlr", "mtlr"): (61.9, 74.5, 46.6, 82.9),
        ("pglr", "pglr"): (72.8, 86.8, 79.1, 86.8),
        ("gemcl", "gemcl"): (86.9, 86.9, 86.9, 86.9),
    },
}

# Table 6, on a GTX 1080 Ti: minutes of training and seconds of testing.
TIMES = {
    MINI: {"mtlr": (170, 70), "pglr": (200, 120), "prototypical": (130, 10), "gemcl": (140, 20)},
    OMNIGLOT: {
        "mtlr": (110, 320),
        "pglr": (130, 620),
        "prototypical": (90, 120),
        "gemcl": (90, 240),
    },
}

CAVEAT = (
    "Published figures are for the paper's recipes at 84 pixels unless marked, on the original "
    "images. Other scales, and copies of the data that were shrunk or recompressed, differ."
)


def comparable(data: str, ways: int, shots: int) -> str:
    """The key of the published figures, which exist for one test protocol a data set."""
    return data if PROTOCOLS.get(data) == (ways, shots) else ""


def head_on(data: str, extractor: str, head: str) -> float | None:
    row = EXTRACTORS.get(data, {}).get(extractor)
    return row[HEADS.index(head)] if row and head in HEADS else None


def method_on(data: str, method: str, backbone: str, size: int = SIZE) -> float | None:
    conv4 = _is_conv4(backbone)
    if size != SIZE:  # only Table 1 has another size
        row = PRIORS.get((data, size))
        return row[1] if row and conv4 and method == "gemcl" else None
    if conv4:
        return head_on(data, method, method if method in HEADS else "gemcl")
    return BACKBONES.get(data, {}).get((method, backbone))


def times_on(data: str, method: str, backbone: str) -> tuple[int, int] | None:
    return TIMES.get(data, {}).get(method) if _is_conv4(backbone) else None


def _is_conv4(backbone: str) -> bool:
    """Our lean form is set beside the paper's network too."""
    return backbone.startswith("conv4")
