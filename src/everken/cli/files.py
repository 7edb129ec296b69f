"""Commands that write a file for other tools."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import everken
from everken.cli import options
from everken.cli.reading import reading_progress, reads_sources
from everken.errors import counted


@reads_sources
def embed(
    sources: options.Sources,
    out: Annotated[Path, Option(metavar="F.npz", help="Where to write the embeddings.")],
    label: options.Label = None,
    shots: options.Shots = None,
    encoder: options.NewEncoder = None,
    skip_bad: options.SkipBad = False,
    int8: options.Int8 = False,
    fit: options.Fit = None,
    device: options.Device = None,
    **reading: Any,
) -> None:
    """Encode photos or texts once, into an .npz that teaches just as they would."""
    with reading_progress("Encoding", "embed", sources, reading, shots) as progress:
        values = everken.Classifier(encoder=encoder, device=device, int8=int8, fit=fit).embed(
            sources, label, out=out, shots=shots, skip_bad=skip_bad, progress=progress, **reading
        )
    print(f"Wrote {counted(len(values), 'embedding')} of width {values.shape[1]} to {out}.")


def export(
    model: options.Model,
    out: Annotated[Path, Argument(metavar="OUT.onnx", help="Where to write the graph.")],
    encoder: options.MovedEncoder = None,
) -> None:
    """Write one ONNX graph, from pixels, tokens or vectors to probabilities and familiarity."""
    from everken.export import export_onnx

    export_onnx(everken.Classifier(model, encoder=encoder), out)
    print(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB).")
