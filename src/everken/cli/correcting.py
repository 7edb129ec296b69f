"""Commands that correct what a model was taught."""

from typing import Annotated, Any

from typer import Argument, Option

import everken
from everken.cli import options
from everken.cli.output import print_size
from everken.cli.reading import reads_sources
from everken.errors import EverkenError, counted


@reads_sources
def forget(
    model: options.Model,
    sources: options.OptionalSources = None,
    texts: options.Texts = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="A whole class; with sources, only from it.")
    ] = None,
    example: Annotated[
        list[str] | None, Option(metavar="ID", help="An example's id, as `audit` prints it.")
    ] = None,
    message: options.Message = None,
    **reading: Any,
) -> None:
    """Erase a class or some examples for good, as if they had never been taught."""
    classifier = everken.Classifier(model)
    inputs = options.inputs_of(sources, texts) if sources or texts else None
    gone = classifier.forget(
        inputs, label=label, examples=example or (), message=message, **reading
    )
    if not (gone or gone.from_history) and (inputs or example):
        raise EverkenError(f"{model}: holds none of those examples, so nothing was forgotten")
    said = f"Forgot {counted(sum(gone.values()), 'example')} of {counted(len(gone), 'class')}"
    undone = f", and {gone.from_history:,} that only the history held" if gone.from_history else ""
    print(f"{said}{undone}. This cannot be undone.")
    print_size(model, classifier.classes)


def rename(
    model: options.Model,
    old: Annotated[str, Argument(metavar="OLD", help="The class's label now.")],
    new: Annotated[str, Argument(metavar="NEW", help="Its label from now on.")],
    merge: Annotated[bool, Option("--merge", help="Join OLD to NEW if NEW exists.")] = False,
    message: options.Message = None,
) -> None:
    """Rename a class."""
    everken.Classifier(model).rename(old, new, merge=merge, message=message)
    print(f"Renamed {old!r} to {new!r}.")


def relabel(
    model: options.Model,
    example: Annotated[str, Argument(metavar="ID", help="An example's id, as `audit` prints it.")],
    label: Annotated[str, Argument(metavar="LABEL", help="Its right label.")],
    old: Annotated[
        str | None,
        Option(metavar="NAME", help="Take it from this class only, if several hold it."),
    ] = None,
    message: options.Message = None,
) -> None:
    """Move one taught example to another class, by its id."""
    everken.Classifier(model).relabel(example, label, old=old, message=message)
    print(f"Moved {example} to {label!r}.")
