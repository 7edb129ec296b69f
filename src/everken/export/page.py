"""An evaluation as one HTML file that needs nothing else."""

import base64
import os
from contextlib import suppress
from pathlib import Path

from everken.errors import EverkenError, option
from everken.export import plots
from everken.files import replacing
from everken.inference.results import Evaluation
from everken.sources.locations import read_location

_THUMBNAIL_SIDE = 160
_REPORT_START = b"""style-src 'unsafe-inline'">\n<title>Evaluation of """


def write_report(
    evaluation: Evaluation,
    path: Path | str,
    *,
    title: str = "everken",
    model: Path | str | None = None,
    overwrite: bool = False,
) -> None:
    """Per-class results, confusions, the worst mistakes, and plots of precision, reliability and,
    if the evaluation has one, the learning curve.

    The page shows examples, so it is no more readable than the file `model`. Without one, only
    you may read it. It replaces an earlier report, and any other file only with `overwrite`.
    """
    from jinja2 import Environment, PackageLoader

    path = Path(path)
    if not (overwrite or _may_replace(path)):
        raise EverkenError(
            f"{path}: exists, and is not a report of an evaluation; "
            f"name another file, or replace it with {option('overwrite')}"
        )
    environment = Environment(loader=PackageLoader("everken", "export"), autoescape=True)
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    page = environment.get_template("report.html").render(
        title=title,
        result=evaluation,
        plots=plots,
        classes=sorted(evaluation.per_class.items(), key=lambda pair: pair[1].accuracy),
        mistakes=[(mistake, _thumbnail(mistake.source)) for mistake in evaluation.mistakes],
    )
    with replacing(path, like=Path(model) if model else None) as file:
        if model is None and os.name == "posix":
            os.fchmod(file.fileno(), 0o600)
        file.write(page.encode(errors="backslashreplace"))


def _may_replace(path: Path) -> bool:
    if not path.is_file():
        return True
    with path.open("rb") as file:
        start = file.read(1000)
    return not start or _REPORT_START in start


def _thumbnail(source: str) -> str | None:
    """A data URL, or None if the photo has moved or never was a file."""
    from everken.sources.images import decode, thumbnail

    with suppress(EverkenError):
        data = read_location(source)
        small = thumbnail(decode(data, source, _THUMBNAIL_SIDE), _THUMBNAIL_SIDE)
        return "data:image/jpeg;base64," + base64.b64encode(small).decode()
    return None
