"""The researcher's commands: `recipes`, `train` and `report`."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from everken.errors import EverkenError, printable

if TYPE_CHECKING:
    from everken.research.runs.records import Plan

Scale = Annotated[
    str | None,
    typer.Option(help="paper, or medium or small for a CPU.", show_default="the recipe's own"),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated."),
]


def recipes(
    recipe: Annotated[
        str | None, typer.Argument(help="A recipe or TOML file whose settings to list.")
    ] = None,
    scale: Scale = None,
    overrides: Overrides = None,
) -> None:
    """List the experiments that `train` can run, or one's settings."""
    from rich.console import Console
    from rich.table import Table

    from everken.research.recipes import list_recipes, plan_recipe

    rows: list[tuple[str, ...]]
    if recipe is not None:
        header, rows = (
            ["Key", "Value", "Takes"],
            _settings(plan_recipe(recipe, scale, overrides or ())),
        )
    elif scale or overrides:
        raise EverkenError("--scale and --set need the name of a recipe")
    else:
        header = ["Recipe", "Scales", "What it does"]
        rows = [(name, ", ".join(scales), about) for name, scales, about in list_recipes()]
    listing = Table(*header, box=None, pad_edge=False)
    listing.columns[0].no_wrap, listing.columns[1].overflow = True, "fold"
    for row in rows:
        listing.add_row(*map(printable, row))
    Console(markup=False, highlight=False, emoji=False).print(listing)


def _settings(plan: "Plan") -> list[tuple[str, ...]]:
    from everken.research.experiments import find_experiment
    from everken.research.recipes import known_keys
    from everken.research.runs.folder import Run
    from everken.research.settings import allowed, flatten

    values = flatten(plan.settings)
    experiment, rows = find_experiment(values["experiment"]), list[tuple[str, ...]]()
    scheduled = experiment.scheduled(Run(Path(), plan)) if experiment.scheduled else {}
    for key, schema in known_keys(experiment, values.get("method", "")).items():
        value = json.dumps(values.get(key, schema.get("default")), ensure_ascii=False).strip('"')
        if key in scheduled:
            value = f"in turn {', '.join(map(str, scheduled[key]))}"
        about = " ".join(schema.get("description", "").split())
        rows.append((key, value, ". ".join(filter(None, [allowed(schema), about]))))
    variants = [(f"variants.{n}.KEY", "", f"a key of {v.recipe}") for n, v in plan.variants.items()]
    return [*rows, *variants]


def train(
    recipe: Annotated[str, typer.Argument(help="A name from `everken recipes`, or a TOML file.")],
    out: Annotated[
        Path | None,
        typer.Option(help="The run's folder.", show_default="runs/RECIPE-SCALE-METHOD"),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(envvar="EVERKEN_DATA", help="The folder of data sets, or of your classes."),
    ] = None,
    scale: Scale = None,
    overrides: Overrides = None,
    sweeps: Annotated[
        list[str] | None,
        typer.Option(
            "--sweep",
            metavar="KEY=A,B,C",
            help="Try each value on the validation classes, and test the best. May be repeated.",
        ),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Repeat each run with this many seeds.")
    ] = None,
) -> None:
    """Run an experiment. The same command resumes it, and does not repeat a finished one."""
    from everken.research.recipes import plan_recipe
    from everken.research.runs.execute import execute
    from everken.research.sweeps import sweep

    plan = plan_recipe(recipe, scale, overrides or ())
    method, several = Path(plan.settings.get("method", "")).stem, bool(sweeps or seeds)
    name = "-".join(filter(None, [plan.recipe, plan.scale, method, "sweep" * several]))
    out = out or Path("runs", name)
    if several:
        result = sweep(recipe, scale, overrides or (), sweeps or (), seeds or 1, data, out)
    else:
        result = execute(plan, data, out)
    if os.environ.get("RANK", "0") != "0":
        return
    for trial in result["trials"] if sweeps else ():
        chosen = ", chosen" * (trial["settings"] == result["chosen"])
        typer.echo(f"{', '.join(trial['settings'])}: validation {_over_seeds(trial)}{chosen}")
    accuracy = _over_seeds(result) if several else f"{result['accuracy']:.2%}"
    count = f" over {seeds} seeds" if seeds and seeds > 1 else ""
    typer.echo(f"accuracy {accuracy}{count}; the result is in {out / 'result.json'}")


def _over_seeds(figures: dict[str, Any]) -> str:
    if figures["accuracy"] is None:
        return "diverged"
    deviation = "" if figures["deviation"] is None else f" ± {100 * figures['deviation']:.2f}"
    return f"{figures['accuracy']:.2%}{deviation}"


def report(
    runs: Annotated[
        list[Path], typer.Argument(help="Run folders, their result.json, or a study's .jsonl.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for report.md, its plots and tables.")],
) -> None:
    """Write plots and tables (Markdown, LaTeX and CSV), with the published figures beside ours."""
    from everken.research.reports import write_report

    typer.echo(f"wrote {write_report(runs, out)}")
