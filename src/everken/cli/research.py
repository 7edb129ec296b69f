"""The researcher's commands: `recipes`, `train` and `report`."""

import os
from pathlib import Path
from typing import Annotated

import typer


def recipes() -> None:
    """List the experiments that `train` can run."""
    from rich.console import Console
    from rich.table import Table

    from everken.research.recipes import list_recipes

    listing = Table("Recipe", "Scales", "What it does", box=None, pad_edge=False)
    listing.columns[0].no_wrap = True
    for recipe in list_recipes():
        listing.add_row(recipe.name, ", ".join(recipe.scales), recipe.description)
    Console(markup=False, highlight=False).print(listing)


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
    scale: Annotated[
        str | None,
        typer.Option(help="paper, or medium or small for a CPU.", show_default="paper"),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated."),
    ] = None,
) -> None:
    """Run an experiment. The same command resumes it, and does not repeat a finished one."""
    from everken.research.recipes import plan_recipe

    plan = plan_recipe(recipe, scale, overrides or ())

    from everken.research.runs.execute import execute

    method = Path(plan.settings.get("method", "")).stem
    name = "-".join(filter(None, [plan.recipe, plan.scale, method]))
    out = out or Path("runs", name)
    result = execute(plan, data, out)
    if os.environ.get("RANK", "0") == "0":
        typer.echo(f"accuracy {result['accuracy']:.2%}; the result is in {out / 'result.json'}")


def report(
    runs: Annotated[list[Path], typer.Argument(help="Run folders, or their result.json files.")],
    out: Annotated[Path, typer.Option(help="The folder for report.md and its plots.")],
) -> None:
    """Write tables, with the published figures beside ours, and plots."""
    from everken.research.reports import write_report

    typer.echo(f"wrote {write_report(runs, out)}")
