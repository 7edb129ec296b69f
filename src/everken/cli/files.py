"""Commands that write a file for other tools."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import everken
from everken.cli import options
from everken.cli.output import reading_progress, say
from everken.errors import EverkenError, counted


def embed(
    sources: options.Sources,
    out: Annotated[Path, Option(metavar="F.npz", help="Where to write the embeddings.")],
    overwrite: options.Overwrite = False,
    label: options.Label = None,
    shots: options.Shots = None,
    skip_bad: options.SkipBad = False,
    reading: options.Group = options.READING,
    encoding: options.Group = options.ANY_ENCODER,
) -> None:
    """Encode photos or texts once, into an .npz that teaches just as they would."""
    with reading_progress("Encoding", "embed", sources, reading, shots) as progress:
        values = everken.Classifier(**encoding).embed(
            sources,
            label,
            out=out,
            overwrite=overwrite,
            shots=shots,
            skip_bad=skip_bad,
            progress=progress,
            **reading,
        )
    say(f"Wrote {counted(len(values), 'embedding')} of width {values.shape[1]} to {out}.")


def export(
    model: options.Model,
    out: Annotated[
        Path,
        Argument(metavar="OUT", help="A file ending in .onnx, or a new folder for --encoder-only."),
    ],
    encoder: options.MovedEncoder = None,
    encoder_only: Annotated[
        bool,
        Option(
            "--encoder-only",
            help="Write the encoder alone, as a folder for a machine with no network.",
        ),
    ] = False,
    int8: options.Int8 = False,
    exact: options.Exact = None,
    no_names: Annotated[
        bool, Option("--no-names", help="Leave the part that reads class names out of the folder.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as one ONNX graph, or its encoder as a portable folder."""
    from everken.export import export_encoder, export_onnx

    if no_names and not encoder_only:
        raise EverkenError("--no-names is for --encoder-only; a graph never reads names")
    classifier = everken.Classifier(model, encoder=encoder, int8=int8, exact=exact)
    if encoder_only:
        export_encoder(classifier, out, names=not no_names)
    else:
        export_onnx(classifier, out, overwrite=overwrite)
    size = sum(file.stat().st_size for file in (out.iterdir() if encoder_only else [out]))
    say(f"Wrote {out} ({size / 1e6:,.1f} MB).")
