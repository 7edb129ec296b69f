"""Commands that look after a model file, its encoder and the cache."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

import everken
from everken.cli import options
from everken.cli.changed import conclude
from everken.cli.output import note, percent, print_json, progress_bar, say
from everken.errors import counted


def check(
    model: options.Model,
    repair: Annotated[
        bool, Option("--repair", help="Rebuild a damaged model from the examples that are sound.")
    ] = False,
    format: options.Summary = options.SummaryFormat.table,
) -> None:
    """Verify a model file from end to end."""
    classifier = everken.Classifier(model)
    found = classifier.check(repair=repair)
    if found.lost:
        lost = ", ".join(found.lost)
        note(f"could not save {lost}; the damaged file is kept as {found.damaged_file}")
    if format == "json":
        print_json(asdict(found))
        return
    state = f"was damaged ({found.repaired}), and is repaired" if found.repaired else "is sound"
    from everken.sources.labels import size_of

    say(f"{model} {state}: {size_of(classifier.classes)}.")
    if found.repaired:
        conclude(classifier, quiet=True)


def reencode(
    model: options.Model,
    encoder: Annotated[str, Option(help=options.ENCODERS_HELP)],
    out: Annotated[Path, Option(metavar="NEW", help="The model to write.")],
    root: Annotated[
        Path | None, Option(metavar="DIR", help="Search here for originals that have moved.")
    ] = None,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Go on without the originals that cannot be found.")
    ] = False,
    int8: Annotated[
        bool | None,
        Option("--int8/--no-int8", help="--int8 is the same as --fast.", show_default=False),
    ] = None,
    fit: Annotated[
        str | None,
        Option(
            metavar="crop|pad|squash", help="How to make a photo square.", show_default="as MODEL"
        ),
    ] = None,
    no_names: options.NoNames = False,
    encoding: options.Group = options.RUNNING,
) -> None:
    """Move a model to another encoder, keeping its settings and every correction."""
    classifier = everken.Classifier(model, **encoding)
    with progress_bar("Encoding", lambda: sum(classifier.classes.values())) as progress:
        done = classifier.reencode(
            encoder,
            out,
            root=root,
            int8=int8,
            fit=fit,
            names=not no_names,
            skip_bad=skip_bad,
            progress=progress,
        )
    left_out = f", without {len(done.missing):,} that could not be found" if done.missing else ""
    say(f"Wrote {out} with {counted(done.examples, 'example')}{left_out}.")
    if done.accuracy_before is None and done.accuracy_after is None:
        print("No held-out accuracy, since no class has an example to spare.")
        return
    print(f"Held-out accuracy before  {percent(done.accuracy_before)}")
    print(f"Held-out accuracy after   {percent(done.accuracy_after)}")


def cache(
    clear: Annotated[bool, Option("--clear", "--empty", help="Empty it.")] = False,
    format: options.Summary = options.SummaryFormat.table,
) -> None:
    """Show or empty the cache of embeddings, which saves encoding anything twice."""
    from everken.store.cache import EmbeddingCache

    shared = EmbeddingCache.shared()
    if clear:
        shared.clear()
    entries, size = shared.usage()
    if format == "json":
        folder = str(shared.folder)
        print_json({"folder": folder, "embeddings": entries, "bytes": size, "limit": shared.limit})
        return
    print(f"{shared.folder} holds {counted(entries, 'embedding')}", end="")
    print(f" in {size / 2**20:,.1f} MB of at most {shared.limit / 2**20:,.0f} MB.")
