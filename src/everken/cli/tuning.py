"""The command that tunes a model's encoder."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

import everken
from everken.cli import options
from everken.cli.changed import conclude
from everken.cli.output import note, percent, print_json, progress_bar, say
from everken.errors import counted


def tune(
    model: options.Model,
    minutes: Annotated[float, Option(help="The most time that the command may take.")] = 10,
    root: Annotated[
        Path | None, Option(metavar="DIR", help="Search here for originals that have moved.")
    ] = None,
    message: options.Message = None,
    format: options.Summary = options.SummaryFormat.table,
    encoding: options.Group = options.OWN_ENCODER,
) -> None:
    """Train the encoder on the model's own examples, and keep it if it is better."""
    from everken.store.leftovers import beside

    classifier, shown = everken.Classifier(options.existing(model), **encoding), 0
    with progress_bar("Tuning", lambda: 100) as advance:

        def progress(stage: str, share: float) -> None:
            nonlocal shown
            advance(round(100 * share) - shown)
            shown = round(100 * share)

        try:
            done = classifier.tune(minutes=minutes, root=root, message=message, progress=progress)
        except KeyboardInterrupt:
            if (saved := beside(model, "tuning")).exists():
                note(f"stopped, with the progress saved in {saved.name}; tune again to go on")
            raise
    conclude(classifier, quiet=True)
    if format == "json":
        print_json(asdict(done))
        return
    print(f"Trained on {counted(done.trained, 'example')}, and checked on {done.checked:,} others.")
    print(f"Before  {percent(done.accuracy_before):>6} right, loss {done.loss_before:.3f}")
    print(f"After   {percent(done.accuracy_after):>6} right, loss {done.loss_after:.3f}")
    if done.kept:
        say(f"{model} now uses the tuned encoder; `undo` gives the untuned one.")
    else:
        say(f"That is not clearly better, so {model} is unchanged.")
