"""Commands that measure a model, and prepare it to run unattended."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import everken
from everken.cli import options
from everken.cli.changed import conclude
from everken.cli.output import (
    note,
    percent,
    print_json,
    print_table,
    reading_progress,
    say,
    shown,
)
from everken.cli.pile import Pile
from everken.errors import EverkenError, counted

if TYPE_CHECKING:
    from everken.inference.results import Drift, Evaluation, Requirement

_PRECISIONS = (0.9, 0.95, 0.98)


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
    unknown: Annotated[
        bool, Option("--unknown", help="They are strangers, for which unknown is right.")
    ] = False,
    reject_rate: options.RejectRate = 0.05,
    skip_bad: options.SkipBad = False,
    reading: options.Group = options.READING,
    encoding: options.Group = options.OWN_ENCODER,
) -> None:
    """Measure accuracy, calibration and precision on labelled examples."""
    if unknown and label is not None:
        raise EverkenError("strangers have no label, so give --unknown or --label, not both")
    inputs = options.inputs_of(sources, texts)
    if report and (report.suffix.lower() not in (".html", ".htm") or not report.parent.is_dir()):
        raise EverkenError(f"{report}: the report must end in .html, in a folder that exists")
    with reading_progress("Evaluating", "evaluate", sources, reading) as progress:
        result = everken.Classifier(model, **encoding).evaluate(
            inputs,
            everken.UNKNOWN if unknown else label,
            reject_rate=reject_rate,
            learning_curve=bool(report),
            skip_bad=skip_bad,
            progress=progress,
            **reading,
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
    if result.calibration_error is not None:
        print(f"Calibration error  {result.calibration_error:.3f}")
        print(f"Called unknown     {percent(result.rejected)}")
    if (strangers := result.strangers).count:
        labels = [label for label in strangers.labels if label != everken.UNKNOWN]
        some = "" if labels == strangers.labels else ", some"
        kinds = f"{some} of {counted(len(labels), 'untaught class')} ({a_few(labels)})"
        print(f"Strangers          {strangers.count:,}{kinds if labels else ''}, ", end="")
        print(f"{percent(strangers.rejected)} called unknown")
    print(f"Answered           {percent(result.answered)}")
    if result.precision is not None:
        print(f"Precision          {percent(result.precision)}{_range(result.precision_interval)}")
    if result.required_precision:
        print(f"Required           {_exactly(result.required_precision)}")
    reach = {
        level: max((cut.answered for cut in result.cuts if cut.precision >= level), default=0.0)
        for level in _PRECISIONS
    }
    if any(reach.values()):
        shares = (f"{percent(share)} at {_exactly(level)}" for level, share in reach.items())
        print(f"Could answer       {', '.join(shares)} precision")


def _exactly(share: float) -> str:
    return f"{100 * share:g}%"


def _range(interval: tuple[float, float] | None) -> str:
    return f" (95% interval {interval[0]:.1%} to {interval[1]:.1%})" if interval else ""


def require(
    model: options.Model,
    precision: Annotated[
        float | None,
        Option(help="The share of its answers that must be right, such as 0.98."),
    ] = None,
    on: Annotated[
        list[Path] | None,
        Option(
            metavar="SOURCE",
            help="A labelled sample of real traffic. The model keeps it, but is not taught it.",
            show_default="the sample that it has, or held-out examples",
        ),
    ] = None,
    no_sample: Annotated[
        bool, Option("--no-sample", help="Go back to judging by held-out examples.")
    ] = False,
    off: Annotated[bool, Option("--off", help="Require no precision any more.")] = False,
    format: options.Summary = options.SummaryFormat.table,
    skip_bad: options.SkipBad = False,
    message: options.Message = None,
    reading: options.Group = options.READING,
    encoding: options.Group = options.OWN_ENCODER,
) -> None:
    """Answer only where a precision holds. With no option, show what the model expects."""
    classifier = everken.Classifier(options.existing(model), **encoding)
    changes = precision is not None or bool(on) or no_sample
    if (off and changes) or (on and no_sample):
        raise EverkenError(f"{'--off' if off else '--no-sample'} contradicts the other options")
    found = classifier.requirement() if precision is None and not off else None
    if changes and precision is None:
        if found is None:
            raise EverkenError(
                "say what share of the answers must be right, as in --precision 0.98"
            )
        precision = found.precision
    if changes or off:
        with reading_progress("Encoding", "evaluate", on, reading) as progress:
            found = classifier.require(
                precision,
                on=[] if no_sample else on or None,
                skip_bad=skip_bad,
                progress=progress,
                message=message,
                **reading,
            )
        conclude(classifier, quiet=True)
    if format == "json":
        print_json(found and found.to_dict())
    elif found is None:
        say(f"{model} requires no precision, and answers whatever is not unknown.")
    else:
        _print_requirement(model, found)


def _print_requirement(model: Path, found: "Requirement") -> None:
    say(f"{model} requires {_exactly(found.precision)} precision.")
    kind = "sampled item" if found.evidence == "sample" else "held-out example"
    print(f"Judged by {counted(found.count, kind)}, with {counted(found.strangers, 'stranger')}.")
    if found.expected_precision is None:
        print("Expect it to answer nothing for now.")
        return
    right = f"{percent(found.expected_precision)} right{_range(found.interval)}"
    of = " of non-strangers" * bool(found.strangers and found.evidence != "sample")
    print(f"Expect it to answer {percent(found.answered)}{of}, with {right}.")
    if found.evidence != "sample":
        print("That holds for traffic like the taught examples. For other traffic, use --on.")


def publish(
    model: options.Model,
    out: Annotated[
        str,
        Argument(
            metavar="FILE.ken|FOLDER", help="A folder also gets a model card, for `hf upload`."
        ),
    ],
    overwrite: options.Overwrite = False,
) -> None:
    """Write a small model that gives the same answers, holds no example, and cannot learn."""
    file = everken.Classifier(options.existing(model)).publish(out, overwrite=overwrite)
    size = f"{file.stat().st_size / 1e6:,.1f} MB"
    say(
        f"Published {model} as {file} ({size}){'' if file == Path(out) else ', with a model card'}."
    )


def drift(
    model: options.Model,
    pile: Pile,
    format: options.Summary = options.SummaryFormat.table,
    skip_bad: options.SkipBad = False,
    reading: options.Group = options.READING,
    encoding: options.Group = options.OWN_ENCODER,
) -> None:
    """Tell whether new items still look like the taught ones, and what has changed."""
    with reading_progress("Encoding", "predict", pile, reading) as progress:
        found = everken.Classifier(model, **encoding).drift(
            pile, skip_bad=skip_bad, progress=progress, **reading
        )
    if format == "json":
        print_json(found.to_dict())
    else:
        _print_drift(found)


def _print_drift(found: "Drift") -> None:
    signs = {
        "they are less familiar": found.less_familiar,
        f"{counted(len(found.moved), 'class')} moved": found.moved,
        counted(len(found.new_groups), "new group"): found.new_groups,
    }
    verdict = "; ".join(sign for sign, seen in signs.items() if seen)
    print(f"Compared {counted(found.count, 'distinct new item')} with the taught ones.")
    print(f"Drift: {verdict}.\n" if found.drifted else "No drift found.\n")
    median = "-" if found.familiarity is None else f"{found.familiarity:.2f}"
    rows = [
        ["called unknown", percent(found.unknown), percent(found.usual_unknown)],
        ["median familiarity", median, f"{found.usual_familiarity:.2f}"],
        ["answered", percent(found.answered), ""],
    ]
    print_table(["", "now", "usually"], rows)
    if found.moved:
        print()
        moved = ([one.label, one.count, f"{one.shift:.2f}"] for one in found.moved)
        print_table(["moved class", "items", "shift"], moved)
    if found.new_groups:
        print()
        print_table(
            ["new group", "items", "taken for", "such as"],
            (
                [number, one.count, one.nearest, ", ".join(map(shown, one.examples[:2]))]
                for number, one in enumerate(found.new_groups, 1)
            ),
        )
