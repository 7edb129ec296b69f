"""Commands that correct what a model was taught."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, confirm

import everken
from everken.cli import options
from everken.cli.changed import conclude
from everken.cli.output import say
from everken.errors import EverkenError, counted, printable

if TYPE_CHECKING:
    from everken.results import Forgotten

_TO_STRANGERS = "Strangers have the label '(none of these)'."


def forget(
    model: options.Model,
    # As text, since `Path` would take an empty variable for the working folder.
    sources: Annotated[
        list[str] | None, Argument(metavar="[SOURCE...]", help=options.SOURCES_HELP)
    ] = None,
    texts: options.Texts = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A whole class; with sources, only from it."),
    ] = None,
    unknown: Annotated[
        bool, Option("--unknown", help="All strangers; with sources, only from among them.")
    ] = False,
    example: Annotated[
        list[str] | None, Option(metavar="ID", help="An example's id, as `audit` prints it.")
    ] = None,
    history: Annotated[
        bool,
        Option("--history", help="Erase undone lessons, replaced descriptions and messages."),
    ] = False,
    keep_tuning: Annotated[
        bool, Option("--keep-tuning", help="Keep the tuning, even if these examples shaped it.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Erase whole classes without asking.")] = False,
    message: options.Message = None,
    reading: options.Group = options.READING,
) -> None:
    """Erase a class or some examples for good, as if they had never been taught."""
    label = [*(label or ()), everken.UNKNOWN] if unknown else label
    classifier, name = everken.Classifier(model), label[0] if label else None
    more = len(set(label or ())) > 1
    if more or "" in (sources or ()):
        problem = "give one --label at a time" if more else "a SOURCE is empty"
        raise EverkenError(f"{problem}; nothing was forgotten")
    inputs = options.inputs_of([*map(Path, sources or ())], texts) if sources or texts else None
    asks = not yes and (sys.stdin.isatty() or sys.stderr.isatty())
    if history:
        if inputs or example or label:
            raise EverkenError("--history erases the whole history, so give it by itself")
        if asks:
            _confirm(f"the history, with its {counted(len(classifier.history()), 'change')}")
        erased = counted(classifier.forget_history(message=message).from_history, "example")
        say(f"Forgot the history, and {erased} that only it held. This cannot be undone.")
        conclude(classifier, quiet=True)
        return
    # An empty `$FILES` beside --label looks just like a request for the whole class, so even a
    # script must say that it means one.
    by_label = not (inputs or example)
    asks = asks or (by_label and not yes)

    def ask(going: "Forgotten") -> None:
        held = classifier.classes
        if whole := {one: n for one, n in going.items() if by_label or n == held.get(one)}:
            classes = f"the whole class {next(iter(whole))!r}"
            classes = classes if len(whole) == 1 else f"{len(whole):,} whole classes"
            _confirm(f"{classes}, {counted(sum(going.values()), 'example')} in all")
            confirmed.enter_context(classifier.expecting(sizes=whole))

    with ExitStack() as confirmed:
        gone = classifier.forget(
            inputs,
            label=name,
            examples=example or None,
            keep_tuning=keep_tuning,
            confirm=ask if asks else None,
            message=message,
            **reading,
        )
    if not (gone or gone.from_history) and (inputs or example):
        where = "" if name is None else f" under {name!r}"
        columns = classifier.info()["columns"].get("text", ())
        joined = f"; its texts join {' and '.join(map(repr, columns))}, so give the table's row"
        raise EverkenError(
            f"{model}: holds none of those examples{where}, so nothing was forgotten"
            + joined * (len(columns) > 1)
        )
    _report(gone)
    conclude(classifier)
    if gone.kept:
        raise EverkenError("not all is forgotten; erase what was kept with --example ID")


def _confirm(what: str) -> None:
    if not sys.stdin.isatty():
        raise EverkenError(f"this would erase {what}; if you mean that, add --yes")
    if not confirm(printable(f"Erase {what}? This cannot be undone."), err=sys.stderr.isatty()):
        raise EverkenError("nothing was forgotten")


def _report(gone: "Forgotten") -> None:
    said = f"Forgot {counted(sum(gone.values()), 'example')} of {counted(len(gone), 'class')}"
    if list(gone) == [everken.UNKNOWN]:
        said = f"Forgot {counted(gone[everken.UNKNOWN], 'stranger')}"
    others = {
        "from the sample of traffic": gone.from_sample,
        "that only the history held": gone.from_history - gone.from_sample,
    }
    said += "".join(f", and {count:,} {what}" for what, count in others.items() if count)
    say(f"{said}. This cannot be undone.")


def rename(
    model: options.Model,
    old: Annotated[str, Argument(metavar="OLD", help="The class's label now.")],
    new: Annotated[str, Argument(metavar="NEW", help=f"Its label from now on. {_TO_STRANGERS}")],
    merge: Annotated[bool, Option("--merge", help="Join OLD to NEW if NEW exists.")] = False,
    message: options.Message = None,
) -> None:
    """Rename a class."""
    classifier = everken.Classifier(model)
    classifier.rename(old, new, merge=merge, message=message)
    print(f"Renamed {old!r} to {new!r}.")
    conclude(classifier, quiet=True)


def relabel(
    model: options.Model,
    example: Annotated[str, Argument(metavar="ID", help="An example's id, as `audit` prints it.")],
    label: Annotated[str, Argument(metavar="LABEL", help=f"Its right label. {_TO_STRANGERS}")],
    old: Annotated[
        str | None,
        Option(metavar="NAME", help="Take it from this class only, if several hold it."),
    ] = None,
    message: options.Message = None,
) -> None:
    """Move one taught example to another class, by its id."""
    classifier = everken.Classifier(model)
    classifier.relabel(example, label, old=old, message=message)
    print(f"Moved {example} to {label!r}.")
    conclude(classifier, quiet=True)
