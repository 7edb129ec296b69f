"""Commands that read a model and leave it as it is."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import everken
from everken.cli import options
from everken.cli.output import (
    note,
    percent,
    print_json,
    print_predictions,
    print_table,
    reading_progress,
)
from everken.errors import EverkenError, counted

if TYPE_CHECKING:
    from everken.results import Evaluation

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


def evaluate(
    model: options.Model,
    sources: options.OptionalSources = None,
    texts: options.Texts = None,
    format: options.Summary = options.SummaryFormat.table,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a self-contained page.")
    ] = None,
    overwrite: options.Overwrite = False,
    label: options.Label = None,
    reject_rate: options.RejectRate = 0.05,
    skip_bad: options.SkipBad = False,
    reading: options.Group = options.READING,
    encoding: options.Group = options.OWN_ENCODER,
) -> None:
    """Measure accuracy and calibration on labelled examples."""
    inputs = options.inputs_of(sources, texts)
    if report and (report.suffix.lower() not in (".html", ".htm") or not report.parent.is_dir()):
        raise EverkenError(f"{report}: the report must end in .html, in a folder that exists")
    with reading_progress("Evaluating", "evaluate", sources, reading) as progress:
        result = everken.Classifier(model, **encoding).evaluate(
            inputs, label, reject_rate=reject_rate, skip_bad=skip_bad, progress=progress, **reading
        )
    if report:
        from everken.export import write_report

        write_report(result, report, title=model.name, model=model, overwrite=overwrite)
        note(f"wrote {report}")
    if format == "json":
        print_json(result.to_dict())
    else:
        _print_evaluation(result)


def _print_evaluation(result: "Evaluation") -> None:
    from everken.sources.labels import a_few

    if result.count:
        rows = sorted(result.per_class.items(), key=lambda pair: -pair[1].accuracy)
        print_table(
            ["class", "examples", "accuracy"],
            ([label, one.count, percent(one.accuracy)] for label, one in rows),
        )
        if result.confusions:
            print()
            print_table(
                ["class", "taken for", "times"],
                ([c.label, c.predicted, c.count] for c in result.confusions[:10]),
            )
        print(f"\nAccuracy           {percent(result.accuracy)} of {result.count:,}", end="")
        print(_range(result.interval))
        if result.already_taught:
            fresh = result.count - result.already_taught
            print(f"Already taught     {result.already_taught:,} of those")
            print(
                f"Without them       {percent(result.accuracy_without_taught)} of {fresh:,}", end=""
            )
            print(_range(result.interval_without_taught))
        print(f"Balanced accuracy  {percent(result.balanced_accuracy)}")
        print(f"Calibration error  {result.calibration_error:.3f}")
        print(f"Called unknown     {percent(result.rejected)}")
    if (strangers := result.strangers).count:
        classes = counted(len(strangers.labels), "untaught class")
        print(
            f"Strangers          {strangers.count:,} of {classes} ({a_few(strangers.labels)}), ",
            end="",
        )
        print(f"{percent(strangers.rejected)} called unknown")


def _range(interval: tuple[float, float] | None) -> str:
    return f" (95% interval {interval[0]:.1%} to {interval[1]:.1%})" if interval else ""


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
