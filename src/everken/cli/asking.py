"""Commands that read a model and leave it as it is."""

from typing import Annotated

from typer import Option

import everken
from everken.cli import options
from everken.cli.output import (
    note,
    print_json,
    print_predictions,
    print_table,
    reading_progress,
)
from everken.errors import EverkenError, counted

_UNCALIBRATED = (
    "too few distinct examples to calibrate, so `unknown` is not judged and probabilities are "
    "rough; teach about ten different examples of a class, or a few each of several"
)
_NO_EXAMPLES = "`unknown` is not judged where the best class has no examples"


def predict(
    model: options.Model,
    sources: options.OptionalSources = None,
    texts: options.Texts = None,
    top: Annotated[int, Option(metavar="K", min=1, help="How many labels to list.")] = 3,
    format: options.Rows = options.RowFormat.table,
    reject_rate: options.RejectRate = 0.05,
    coverage: Annotated[
        float | None, Option(help="Add a set of labels that holds the truth this often, say 0.9.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="List the three nearest taught examples.")
    ] = False,
    skip_bad: options.SkipBad = False,
    reading: options.Group = options.READING,
    encoding: options.Group = options.OWN_ENCODER,
) -> None:
    """Give each photo, text or vector a label and a probability, or call it unknown."""
    inputs = options.inputs_of(sources, texts)
    with reading_progress("Predicting", "predict", sources, reading) as progress:
        classifier = everken.Classifier(model, **encoding)
        predictions = classifier.predict(
            inputs,
            top=top,
            reject_rate=reject_rate,
            coverage=coverage,
            explain=3 * explain,
            skip_bad=skip_bad,
            progress=progress,
            **reading,
        )
    if not predictions:
        raise EverkenError("there are no usable examples to predict")
    if unjudged := {prediction.label for prediction in predictions if prediction.unknown is None}:
        note(_UNCALIBRATED if any(map(classifier.classes.get, unjudged)) else _NO_EXAMPLES)
    print_predictions(predictions, format)


def info(model: options.Model, format: options.Summary = options.SummaryFormat.table) -> None:
    """List a model's classes, head and encoder."""
    about = everken.Classifier(options.existing(model)).info()
    if format == "json":
        print_json(about)
        return
    described = {label: text for label, text in about["descriptions"].items() if text != label}
    print_table(
        ["class", "examples", "description" if described else ""],
        ([label, count, described.get(label, "")] for label, count in about["classes"].items()),
    )
    print(f"\n{counted(about['examples'], 'example')} of {counted(len(about['classes']), 'class')}")
    if encoder := about["encoder"]:
        kind = "int8, " * encoder["int8"] + "fast, " * encoder["fast"]
        print(f"Head     {about['head']}{', with labels as descriptions' * about['names']}")
        print(f"Encoder  {encoder['name']} ({kind}width {encoder['dim']}, ", end="")
        print(f"fingerprint {encoder['fingerprint'][:16]})")
