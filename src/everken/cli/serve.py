"""The `serve` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import everken
from everken.cli import options
from everken.cli.output import note


def serve(
    model: options.Model,
    host: Annotated[
        str,
        Option(help="Any but loopback needs a token in EVERKEN_TOKEN, or a public server."),
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    read_only: Annotated[
        bool,
        Option("--read-only", help="Be public: give only predictions and class names."),
    ] = False,
    show_examples: Annotated[
        bool,
        Option(
            "--show-examples",
            help="With --read-only, also give the examples, history, inbox and model file.",
        ),
    ] = False,
    thumbnails: Annotated[
        bool, Option(help="Keep small pictures of taught photos in MODEL.thumbnails/.")
    ] = True,
    inbox: Annotated[
        list[Path] | None,
        Option(metavar="SOURCE", help="Offer these unlabelled photos or texts for labelling."),
    ] = None,
    pictures: Annotated[
        list[Path] | None,
        Option(metavar="FOLDER", help="Show the photos that commands taught from this folder."),
    ] = None,
    encoding: options.Group = options.ANY_ENCODER,
) -> None:
    """Serve an API, and a page for teaching the model live."""
    from everken.serve.running import run

    run(
        everken.Classifier(model, **encoding),
        host,
        port,
        read_only=read_only,
        show_examples=show_examples,
        thumbnails=thumbnails,
        inbox=inbox or (),
        pictures=pictures or (),
        announce=lambda url: note(f"serving {model} at {url} (API reference at {url}/docs)"),
    )
