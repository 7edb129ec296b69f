"""Commands that find what deserves a second look in a model, and dismiss what does not."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import everken
from everken.cli import options
from everken.cli.output import percent, print_json, shown
from everken.errors import counted, printable

if TYPE_CHECKING:
    from everken.audit.findings import Audit, ConfusedPair, Suspect


def audit(
    model: options.Model,
    format: options.Summary = options.SummaryFormat.table,
    top: Annotated[
        int | None,
        Option(min=1, help="How many of each finding.", show_default="10 in a table, else all"),
    ] = None,
) -> None:
    """Find likely wrong labels, hard examples, near-duplicates, confused classes and thin ones."""
    if format == "json":
        print_json(everken.Classifier(model).audit(top=top).to_dict())
    else:
        _print_audit(everken.Classifier(model).audit(top=top or 10))


def dismiss(
    model: options.Model,
    findings: Annotated[
        list[str], Argument(metavar="ID...", help="A finding's id, as `audit` prints it.")
    ],
    message: options.Message = None,
) -> None:
    """Leave findings out of every later audit."""
    everken.Classifier(model).dismiss(findings, message=message)
    print(f"Dismissed {counted(len(set(findings)), 'finding')}.")


def _suspicion(suspect: "Suspect") -> str:
    if suspect.reason == "scale":
        return f"{shown(suspect)} ({suspect.label}) is far out of scale with the other vectors"
    return f"{shown(suspect)}: {suspect.label!r} looks like {suspect.suggested!r}"


def _confusion(pair: "ConfusedPair") -> str:
    alike = "; they look like one class" if pair.action.verb == "rename" else ""
    return f"{pair.first!r} and {pair.second!r}: {percent(pair.rate)} swapped{alike}"


def _print_audit(found: "Audit") -> None:
    sections: dict[str, tuple[str, Any]] = {
        "suspects": ("Likely wrong labels", _suspicion),
        "hard": ("Hard examples (their labels may well be right)", _suspicion),
        "duplicates": (
            "Near-duplicates",
            lambda d: f"{shown(d.second)} ({d.second.label}) repeats {shown(d.first)}",
        ),
        "confused": ("Easily confused", _confusion),
        "needs_more": (
            "Most in need of more examples",
            lambda n: f"{n.label!r}: has {n.count}, held-out recall {percent(n.recall)}",
        ),
    }
    for kind, (heading, worded) in sections.items():
        findings, total = getattr(found, kind), found.totals[kind]
        print(heading if len(findings) == total else f"{heading}: {len(findings)} of {total:,}")
        for finding in findings:
            print(f"  {printable(worded(finding))}  [{finding.id}]\n      {finding.fix}")
        print("" if findings else "  none found\n")
    hidden = f" {counted(found.dismissed, 'finding')} dismissed so far." if found.dismissed else ""
    print(f"To hide a finding, give the id in its brackets to `everken dismiss`.{hidden}")
