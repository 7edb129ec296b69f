"""Commands that read a model and leave it as it is."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import everken
from everken.cli import options
from everken.cli.output import note, print_answers, print_json, print_table, reading_progress, say
from everken.errors import EverkenError, counted

if TYPE_CHECKING:
    from everken.answers.order import Answer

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
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a .csv, .tsv, .jsonl or .parquet file instead."),
    ] = None,
    overwrite: options.Overwrite = False,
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
    from everken.answers.sheet import Sheet
    from everken.answers.writing import check_destination, write_file
    from everken.classifier import answers_of
    from everken.inference.predict import Question

    inputs = options.inputs_of(sources, texts)
    question = Question(top, reject_rate, coverage, 3 * explain)
    if out:
        check_destination(out, overwrite, [model, *(sources or ())])
    with reading_progress("Predicting", "predict", sources, reading) as progress:
        classifier = everken.Classifier(model, **encoding)
        answers = answers_of(classifier, inputs, question, skip_bad, progress, reading)
        answers = _watched(answers, classifier)
        whole = (out or format != "table") and _are_one_table(classifier, inputs, reading)
        if out:
            write_file(sheet := Sheet(answers, bool(whole)), out, model)
        else:
            print_answers(answers, format, bool(whole))
    if out:
        say(f"Wrote {counted(sheet.count, 'row')} to {out}.")


def _watched(answers: Iterator["Answer"], classifier: "everken.Classifier") -> Iterator["Answer"]:
    unjudged, is_usable = set(), False
    for answer in answers:
        is_usable = is_usable or not answer.result.error
        if answer.result.unknown is None:
            unjudged.add(answer.result.label)
        yield answer
    if not is_usable:
        raise EverkenError("there are no usable examples to predict")
    if unjudged:
        note(_UNCALIBRATED if any(map(classifier.classes.get, unjudged)) else _NO_EXAMPLES)


def _are_one_table(classifier: "everken.Classifier", inputs: list[Any], reading: Any) -> bool:
    """Whether the sources are tables with the same columns, or folders of such Parquet shards."""
    from everken.answers.order import EVERY_ROW
    from everken.classifier import parts_of
    from everken.sources.tables import LIST_SUFFIXES

    def is_table(source: Any) -> bool:
        return isinstance(source, Path) and str(source).lower().endswith((*LIST_SUFFIXES, "-"))

    def headings(source: Any) -> tuple[str, ...] | None:
        parts = parts_of(classifier)[1].read("predict", source, options=reading | EVERY_ROW)[1]
        for place in getattr(next(parts, None), "places", ())[:1]:
            return tuple(place.table.headings) if is_table(source) or place.table.batches else None
        return None

    if len(inputs) == 1 and is_table(inputs[0]):
        return True
    with warnings.catch_warnings(action="ignore"):  # the real reading gives them
        if (first := headings(inputs[0])) is None:
            return False
        if all(headings(source) == first for source in inputs[1:]):
            return True
    note("the sources do not have the same columns, so only the answers are written")
    return False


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
    from everken.sources.labels import size_of

    print(f"\n{size_of(about['classes'])}")
    if encoder := about["encoder"]:
        kind = (
            "tuned, " * bool(encoder["tuning"])
            + "int8, " * encoder["int8"]
            + "fast, " * encoder["fast"]
        )
        print(f"Head     {about['head']}{', with labels as descriptions' * about['names']}")
        for role, columns in about["columns"].items():
            say(f"Column   {role} in {' and '.join(map(repr, columns))}")
        print(f"Encoder  {encoder['name']} ({kind}width {encoder['dim']}, ", end="")
        print(f"fingerprint {encoder['fingerprint'][:16]})")
    if precision := about["required_precision"]:
        print(f"Requires {100 * precision:g}% precision")
    if about["published"]:
        print("Published: it only predicts, and holds no examples")
