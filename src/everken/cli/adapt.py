"""`everken adapt`: fit a stream run to a few labelled photos, and predict others."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from everken.cli.options import RowFormat, Rows
from everken.cli.output import print_predictions
from everken.errors import EverkenError


def adapt(
    run: Annotated[Path, Argument(metavar="RUN", help="A finished run of a stream recipe.")],
    support: Annotated[
        Path, Argument(metavar="SUPPORT", help="A folder for each class, a CSV or a Parquet file.")
    ],
    queries: Annotated[
        list[Path], Argument(metavar="QUERY...", help="Photos to predict, or folders of them.")
    ],
    top: Annotated[int, Option(metavar="K", min=1, help="How many classes to list.")] = 3,
    transductive: Annotated[
        bool,
        Option(
            "--transductive",
            help="Normalise by the queries together, as the VC-BML paper does. "
            "Each answer then depends on the other queries.",
        ),
    ] = False,
    format: Rows = RowFormat.table,
) -> None:
    """Adapt a stream run to a few labelled photos, and predict others."""
    from everken.research.stream.trained import TrainedRun
    from everken.results import Candidate, Prediction
    from everken.sources import read_source
    from everken.sources.reading import Reading

    items = [item for query in queries for item in read_source(query, Reading(purpose="predict"))]
    if not items:
        raise EverkenError(f"no photos in {', '.join(map(str, queries))}")
    adapted = TrainedRun(run).adapt_to(support)
    predictions = []
    for item, row in zip(
        items, adapted.probabilities(items, transductive=transductive), strict=True
    ):
        ranked = (-row).argsort(kind="stable")[:top]
        best = [Candidate(adapted.labels[number], float(row[number])) for number in ranked]
        predictions.append(Prediction(item.source, best[0].label, best[0].probability, best))
    print_predictions(predictions, format)
