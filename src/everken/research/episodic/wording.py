"""The names, cells and notes that GeMCL's reports have in common."""

from everken.research.runs.records import Record

NAMES = {
    "gemcl": "GeMCL",
    "gemcl-map": "GeMCL-MAP",
    "prototypical": "Prototypical",
    "mtlr": "MTLR",
    "pglr": "PGLR",
    "pglr-norm": "PGLR/Norm",
    "pglr-opt": "PGLR/Opt",
    "oml": "OML",
    "oml-linear": "OML, linear",
    "anml": "ANML",
    "pretrained": "Pretrained",
    "random": "Random",
    "omniglot": "Omniglot",
    "mini-imagenet": "miniImageNet",
    "cifar100": "CIFAR-100",
    ".": "Your classes",
}


def title(name: str) -> str:
    return NAMES.get(name, name)


def method_title(method: str, test: Record) -> str:
    """OML has three test procedures, far apart in accuracy, so its name says which."""
    detail = f", {test.get('hidden_layer', 'fresh')} hidden layer" if method == "oml" else ""
    return title(method) + detail
