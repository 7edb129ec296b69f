"""The `everken` command."""

import gc
import os
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from everken import __version__
from everken.cli import (
    adapt,
    asking,
    auditing,
    correcting,
    demo,
    files,
    history,
    inspecting,
    pile,
    research,
    serve,
    shipping,
    teaching,
    tuning,
    upkeep,
)
from everken.cli.groups import with_groups
from everken.cli.interrupts import end_promptly_on_ctrl_c
from everken.cli.output import note
from everken.errors import EverkenError, EverkenWarning, cause
from everken.maths.cores import hold_libraries_to_quota

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_COMMANDS: list[Callable[..., None]] = [
    *(teaching.learn, teaching.describe, asking.predict, shipping.evaluate, asking.info),
    *(tuning.tune, shipping.require, shipping.publish, shipping.drift),
    *(pile.suggest, pile.sort, auditing.audit, auditing.dismiss),
    *(correcting.forget, correcting.rename, correcting.relabel, teaching.merge),
    *(history.history, history.undo, history.diff, upkeep.check, upkeep.reencode, upkeep.cache),
    *(inspecting.inspect, files.embed, files.export, serve.serve, demo.demo),
    *(research.recipes, research.train, research.report, adapt.adapt),
]
for _command in _COMMANDS:
    app.command()(with_groups(_command))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"everken {__version__}")
        raise typer.Exit


@app.callback()
def _everken(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Learn new classes from a few examples, at any time, and forget none.

    \b
      everken learn shop.ken photos/    # one folder per class
      everken predict shop.ken new.jpg
    """


def main() -> None:
    hold_libraries_to_quota()
    end_promptly_on_ctrl_c()
    gc.set_threshold(50_000)  # collecting during imports would cost a short command a tenth
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *where: Any, **named: Any) -> None:
        if issubclass(category, EverkenWarning):
            note(str(message))
        else:
            usual(message, category, *where, **named)

    warnings.showwarning = show
    # Pillow remarks on odd metadata and large sizes that everken handles.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="everken")
    except EverkenError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{os.fsdecode(error.filename)}: {cause(error)}" if error.filename else cause(error))
    except MemoryError:
        _fail("out of memory")


def _fail(message: str) -> None:
    note(message)
    sys.exit(1)
