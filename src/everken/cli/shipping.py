"""Commands that measure a model, and prepare it to run unattended."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import everken
from everken.cli import options
from everken.cli.output import (
    note,
    percent,
    print_json,
    print_table,
    reading_progress,
)
from everken.errors import EverkenError, counted

if TYPE_CHECKING:
    from everken.inference.results import Evaluation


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
