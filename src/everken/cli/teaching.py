"""Commands that add to a model."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import everken
from everken.cli import options
from everken.cli.changed import conclude
from everken.cli.output import note, reading_progress, say
from everken.errors import EverkenError, counted

if TYPE_CHECKING:
    from everken.results import Lesson


def learn(
    model: options.Model,
    sources: options.OptionalSources = None,
    texts: options.Texts = None,
    label: options.Label = None,
    unknown: Annotated[
        bool,
        Option("--unknown", help="Teach them as strangers: examples that belong to no class."),
    ] = False,
    shots: options.Shots = None,
    head: Annotated[
        str | None,
        Option(
            help="pooled, kernel, gemcl, gemcl-map or prototype. Also changes a model's head, "
            "with or without sources.",
            show_default="the encoder's own",
        ),
    ] = None,
    relabel: Annotated[
        bool, Option("--relabel", help="Move examples that are held under another label.")
    ] = False,
    skip_bad: options.SkipBad = False,
    no_names: options.NoNames = False,
    message: options.Message = None,
    reading: options.Group = options.READING,
    encoding: options.Group = options.ANY_ENCODER,
) -> None:
    """Create a model, or teach an existing one more."""
    from everken.classifier import parts_of
    from everken.embed.distributed import shared_encoding

    if unknown and label is not None:
        raise EverkenError("strangers have no label, so give --unknown or --label, not both")
    label = everken.UNKNOWN if unknown else label
    classifier = everken.Classifier(model, head=head, names=not no_names, **encoding)
    if not (sources or texts):
        if head is None or unknown:
            raise EverkenError("name a SOURCE or --text to learn from, or a --head to change to")
        classifier.set_head(head, message=message)
        say(f"{model} now uses the {head} head.")
        conclude(classifier, quiet=True)
        return
    inputs, (_, embedder) = options.inputs_of(sources, texts), parts_of(classifier)
    read = partial(embedder.read, "learn", inputs, label, shots, reading)
    with shared_encoding(embedder, model, read, skip_bad) as teaches:
        if not teaches:
            return
        with reading_progress("Learning", "learn", sources, reading, shots) as progress:
            lesson = classifier.learn(
                inputs,
                label,
                shots=shots,
                relabel=relabel,
                skip_bad=skip_bad,
                progress=progress,
                message=message,
                **reading,
            )
    _report(lesson)
    conclude(classifier)


def describe(
    model: options.Model,
    label: Annotated[str | None, Argument(metavar="[LABEL]", help="The class.")] = None,
    text: Annotated[
        str | None,
        Argument(metavar="[TEXT]", help="What it is, in words.", show_default="the label"),
    ] = None,
    listing: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help="A name a line, or a CSV of label and description."),
    ] = None,
    no_names: options.NoNames = False,
    message: options.Message = None,
    encoding: options.Group = options.ANY_ENCODER,
) -> None:
    """Say in words what classes are. A described class needs no examples."""
    from everken.model.teach import require_names
    from everken.sources.descriptions import read_descriptions

    if (label is None) == (listing is None):
        raise EverkenError("give either a LABEL and its TEXT, or --from FILE")
    described = read_descriptions(listing) if listing else {str(label): text}
    classifier = everken.Classifier(model, names=not no_names, **encoding)
    require_names(classifier.encoder, str(model), is_new=not model.exists())
    before = len(classifier.classes)
    classifier.describe(described, message=message)
    classes = classifier.classes
    print(f"Described {counted(len(described), 'class')} ({len(classes) - before:,} new).")
    conclude(classifier)


def merge(
    out: Annotated[Path, Argument(metavar="OUT", help="The model to create, or to add to.")],
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Models of one encoder.")],
    head: Annotated[
        str | None, Option(help="OUT's head. A new one needs it if the models' heads differ.")
    ] = None,
    no_names: Annotated[
        bool,
        Option("--no-names", help="Use no labels as descriptions. Needed if only some models do."),
    ] = False,
    message: options.Message = None,
) -> None:
    """Join models into one, as if it had been taught everything."""
    classifier = everken.Classifier(out, head=head, names=not no_names)
    _report(classifier.merge(*models, message=message))
    conclude(classifier)


def _report(lesson: "Lesson") -> None:
    for reason in lesson.skipped:
        note(f"skipped {reason}")
    added = counted(sum(lesson.added.values()), "example")
    few = len(lesson.added) <= 3
    where = ", ".join(map(repr, lesson.added)) if few else counted(len(lesson.added), "class")
    said = f"Added {added} to {where} ({len(lesson.new_classes):,} new)"
    if list(lesson.added) == [everken.UNKNOWN]:
        said = f"Added {counted(lesson.added[everken.UNKNOWN], 'stranger')}"
    elif not lesson.added:
        new = counted(len(lesson.new_classes), "described class")
        said = f"Added {new if lesson.new_classes else 'nothing'}"
    others = {
        "already known": lesson.already_known,
        "relabelled": lesson.relabelled,
        "skipped": len(lesson.skipped),
    }
    print(
        "; ".join([said, *(f"{count:,} {what}" for what, count in others.items() if count)]) + "."
    )
