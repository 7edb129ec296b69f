"""Commands that show how a model came to be, and take changes back."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import everken
from everken.cli import options
from everken.cli.changed import conclude
from everken.cli.output import print_json, print_table, say, shown
from everken.errors import counted, printable

if TYPE_CHECKING:
    from everken.results import Change, Difference

_LINES_SHOWN = 20


def history(model: options.Model, format: options.Summary = options.SummaryFormat.table) -> None:
    """List a model's changes, newest first."""
    changes = everken.Classifier(options.existing(model)).history()
    if format == "json":
        print_json({"changes": [change.to_dict() for change in changes]})
    elif not changes:
        say(f"{model} has no history yet; it begins with the next change.")
    else:
        print_table(
            ["id", "time (UTC)", "change", "message"],
            (
                [
                    c.id,
                    c.time[:19].replace("T", " "),
                    c.summary + (f", by {c.author}" if c.author else "") + _fate(c),
                    c.message or "",
                ]
                for c in changes
            ),
        )


def _fate(change: "Change") -> str:
    if not change.undone:
        return ""
    return " (erased)" if change.final else " (undone)"


def undo(
    model: options.Model,
    change: Annotated[
        int | None,
        Argument(
            metavar="[ID]",
            help="A change's id, as `history` lists it.",
            show_default="the latest that is not an undo",
        ),
    ] = None,
    message: options.Message = None,
) -> None:
    """Take back a lesson, tuning, merge or other change, or an undo."""
    from everken.audit.commands import shell_line

    classifier = everken.Classifier(model)
    done = classifier.undo(change, message=message)
    summary = next((c.summary for c in classifier.history() if c.id == done.undoes), "")
    say(f"Took back change {done.undoes}: {summary}.")
    conclude(classifier)
    say(f"To bring it back: {shell_line('undo', str(model), [], [str(done.id)])}")


def diff(
    before: Annotated[Path, Argument(metavar="A", help="The earlier model.")],
    after: Annotated[Path, Argument(metavar="B", help="The later model.")],
    on: Annotated[
        list[Path] | None,
        Option(metavar="SOURCE", help="Also list the predictions for it that changed."),
    ] = None,
    format: options.Summary = options.SummaryFormat.table,
    skip_bad: options.SkipBad = False,
    reading: options.Group = options.READING,
) -> None:
    """List the classes and examples that B has added, removed and relabelled since A."""
    found = everken.Classifier(before).diff(after, on=on or None, skip_bad=skip_bad, **reading)
    if format == "json":
        print_json(found.to_dict())
    else:
        _print_difference(found)


def _print_difference(found: "Difference") -> None:
    def answer(label: str, unknown: bool | None) -> str:
        return "unknown" if unknown else repr(label)

    sections = [
        ("class", "added", map(repr, found.classes_added)),
        ("class", "removed", map(repr, found.classes_removed)),
        ("description", "changed", map(repr, found.redescribed)),
        ("example", "added", (f"{shown(one)} ({one.label})" for one in found.added)),
        ("example", "removed", (f"{shown(one)} ({one.label})" for one in found.removed)),
        (
            "example",
            "relabelled",
            (f"{r.source}: {r.old!r} to {r.new!r}" for r in found.relabelled),
        ),
        (
            "prediction",
            "changed",
            (
                f"{p.source}: {answer(p.old, p.old_unknown)} to {answer(p.new, p.new_unknown)}"
                for p in found.predictions or ()
            ),
        ),
    ]
    filled = [(noun, verb, lines) for noun, verb, each in sections if (lines := list(each))]
    for noun, verb, lines in filled:
        print(f"{counted(len(lines), noun)} {verb}")
        print("\n".join(f"  {printable(line)}" for line in lines[:_LINES_SHOWN]))
        if len(lines) > _LINES_SHOWN:
            print(f"  and {len(lines) - _LINES_SHOWN:,} more, which --format json lists")
    if not filled:
        print("The two hold the same classes and examples.")
    for name, values in found.settings.items():
        old, new = ("none" if value is None else str(value)[:12] for value in values)
        print(f"The {name} changed from {old} to {new}.")
    if found.predictions == []:
        print("No prediction changed.")
