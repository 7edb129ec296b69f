"""Methods side by side: accuracy and running times, with the published ones."""

from pathlib import Path
from statistics import fmean

from everken.research.episodic import published
from everken.research.episodic.wording import method_title, title
from everken.research.reports.layout import bar_plot, hardware, percent, plain, save_plot, table
from everken.research.reports.seeds import over_seeds, seed_groups, seed_list
from everken.research.runs.records import Record


def _key(record: Record) -> str:
    episodes = record["episodes"]
    return published.comparable(
        record["settings"]["data"]["name"], episodes["ways"], episodes["shots"]
    )


def _published(record: Record, size: int = published.SIZE) -> float | None:
    settings = record["settings"]
    if settings["method"] == "oml" and settings["test"].get("hidden_layer") != "fine-tuned":
        return None  # The paper's figure is for its authors' test.
    return published.method_on(_key(record), settings["method"], settings["backbone"]["name"], size)


def _marker(record: Record) -> float | None:
    """The paper's own network is set against its figure at the same size, if it has one."""
    settings = record["settings"]
    own_network = settings["backbone"]["name"] == "conv4"
    return (own_network and _published(record, settings["data"]["size"])) or _published(record)


def _title(settings: Record) -> str:
    train = settings["train"]
    details = {
        "learnt prior": train.get("learn_prior"),
        "pretrained first": train.get("pretrain_steps"),
        "training classes only": train.get("pretrain_on") == "training",
        "untrained": not train["steps"],
    }
    name = method_title(settings["method"], settings["test"])
    return ", ".join([name, *(detail for detail, applies in details.items() if applies)])


def _accuracy(seeds: list[Record]) -> float:
    return fmean(record["accuracy"] for record in seeds)


def _row(seeds: list[Record]) -> list[object]:
    record = seeds[0]
    settings, figure = record["settings"], _published(record)
    train, test = (fmean(run["seconds"][part] for run in seeds) for part in ("train", "test"))
    shared = any(run["hardware"].get("shared") for run in seeds)
    optimiser = "Muon" if settings["train"]["muon_rate"] else "Adam"
    method, size = settings["method"], settings["data"]["size"]
    paper = "" if figure is None else str(figure)
    if size != published.SIZE and (at_size := _published(record, size)):
        paper += f"; {at_size} at {size} px"
    times = published.times_on(_key(record), method, settings["backbone"]["name"])
    return [
        _title(settings),
        f"{settings['backbone']['name']}, {size} px",
        f"{record['recipe']}, {record['scale']}, {record['steps']:,} {optimiser} steps",
        seed_list(seeds),
        over_seeds([run["accuracy"] for run in seeds]),
        paper,
        f"{record['episodes']['count']}, ± {percent(fmean(run['deviation'] for run in seeds))}",
        "not timed" if shared else f"{train / 60:.1f} min, {test:.0f} s",
        f"{times[0]} min, {times[1]} s" if times else "",
    ]


def _label(record: Record, group: list[Record]) -> str:
    settings = record["settings"]
    alike = [other for other in group if other["settings"]["method"] == settings["method"]]
    detail = f"\n{settings['backbone']['name']}, {record['recipe']}" if len(alike) > 1 else ""
    return _title(settings) + detail


def _plot(methods: list[list[Record]], heading: str, out: Path, name: str) -> str:
    firsts = [seeds[0] for seeds in methods]
    labels = [_label(record, firsts) for record in firsts]
    ours = [100 * _accuracy(seeds) for seeds in methods]
    return save_plot(
        bar_plot(labels, ours, list(map(_marker, firsts)), heading), out, name, heading
    )


def compare_runs(records: list[Record], out: Path, name: str = "runs") -> str:
    groups: dict[tuple[str, int, int], list[Record]] = {}
    for record in records:
        data, episodes = record["settings"]["data"]["name"], record["episodes"]
        groups.setdefault((data, episodes["ways"], episodes["shots"]), []).append(record)
    header = ["Method", "Backbone", "Recipe", "Seeds", "Accuracy, %", "Published"]
    header += ["Episodes, and their deviation", "Train, test", "Published times"]
    sections = []
    for (data, ways, shots), group in groups.items():
        methods = sorted(seed_groups(group), key=_accuracy, reverse=True)
        heading = f"{title(data)}, {ways}-way {shots}-shot"
        machines = sorted({f"{hardware(record)}, {record['precision']}" for record in group})
        note = f"An accuracy's ± is the deviation over seeds. Run on {plain('; '.join(machines))}."
        note += " On a CPU, times are summed over threads."
        if _key(group[0]):
            note += f" {published.CAVEAT} Published times are on a GTX 1080 Ti."
        sections += [
            f"## {plain(heading)} ({plain(name)})",
            table(header, map(_row, methods)),
            note,
        ]
        sections.append(_plot(methods, heading, out, f"{name}-{Path(data).name}-{ways}-{shots}"))
    return "\n\n".join(sections)
