"""An evaluation as one HTML file that needs nothing else."""

import base64
from contextlib import suppress
from pathlib import Path

from everken.classifier.results import Evaluation
from everken.errors import EverkenError
from everken.files import replacing
from everken.sources.locations import read_location

_THUMBNAIL_SIDE = 160


def write_report(evaluation: Evaluation, path: Path | str, *, title: str = "everken") -> None:
    """Per-class results, confusions, a reliability diagram and the worst mistakes."""
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader("everken", "export"), autoescape=True)
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    page = environment.get_template("report.html").render(
        title=title,
        result=evaluation,
        classes=sorted(evaluation.per_class.items(), key=lambda pair: pair[1].accuracy),
        mistakes=[(mistake, _thumbnail(mistake.source)) for mistake in evaluation.mistakes],
    )
    with replacing(Path(path)) as file:
        file.write(page.encode(errors="backslashreplace"))


def _thumbnail(source: str) -> str | None:
    """A data URL, or None if the photo has moved or never was a file."""
    from everken.sources.images import decode, thumbnail

    with suppress(EverkenError):
        data = read_location(source)
        small = thumbnail(decode(data, source, _THUMBNAIL_SIDE), _THUMBNAIL_SIDE)
        return "data:image/jpeg;base64," + base64.b64encode(small).decode()
    return None
