"""The names, cells and notes that GeMCL's reports have in common."""

from everken.research.reports import published
from everken.research.reports.layout import hardware, percent, plain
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
    """OML has two test procedures, far apart in accuracy, so its name says which."""
    detail = f", {test.get('hidden_layer', 'fresh')} hidden layer" if method == "oml" else ""
    return title(method) + detail


def beside(cell: Record, figure: float | None) -> str:
    """Our mean and deviation, then the published mean in brackets."""
    ours = percent(cell["accuracy"], cell["deviation"])
    return ours if figure is None else f"{ours} ({figure})"


def subject(record: Record) -> tuple[str, str]:
    """A study's data set in words, and the key of its published figures."""
    first = next(iter(record["extractors"].values()))
    key = published.comparable(first["data"], first["ways"], first["shots"])
    return f"{title(first['data'])}, {first['size']} pixels", key


def study_note(record: Record) -> str:
    several = len(record["seeds"]) > 1
    return plain(
        f"Recipe {record['recipe']} at scale {record['scale']}; "
        f"seed{'s' * several} {', '.join(map(str, record['seeds']))}; "
        f"{record['settings']['episodes']} test episodes; {hardware(record)}. "
        f"The spread shown is over {'seeds' if several else 'episodes'}."
    )
