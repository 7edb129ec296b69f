"""Arguments and options that several commands share."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from everken.errors import EverkenError


class RowFormat(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


class SummaryFormat(StrEnum):
    table = "table"
    json = "json"


SOURCES_HELP = "Class folders, photos, zip files, tables, .npz or .npy; - reads a table from stdin."

Model = Annotated[Path, Argument(metavar="MODEL", help="The model file, such as shop.ken.")]
Sources = Annotated[list[Path], Argument(metavar="SOURCE...", help=SOURCES_HELP)]
OptionalSources = Annotated[list[Path] | None, Argument(metavar="[SOURCE...]", help=SOURCES_HELP)]
Texts = Annotated[
    list[str] | None,
    Option("--text", metavar="TEXT", help="A text, in place of a source. May be repeated."),
]
Label = Annotated[str | None, Option(metavar="NAME", help="Give every source this label.")]
Shots = Annotated[
    int | None,
    Option(metavar="K", min=1, help="Take only each class's first K files by name, or rows."),
]
Message = Annotated[
    str | None, Option("--message", "-m", metavar="TEXT", help="A note for the model's history.")
]
ENCODERS_HELP = (
    "siglip2, dinov2, text, text-large, multilingual, handwriting2 or handwriting; a Hub model or "
    "its folder; a folder from `train` or `export`; or `identity` for plain vectors."
)
NewEncoder = Annotated[
    str | None, Option(help=ENCODERS_HELP, show_default="siglip2 for photos; text or multilingual")
]
Fit = Annotated[
    str | None,
    Option(
        metavar="crop|pad|squash",
        help="Make each photo one square in this way, in a new model.",
        show_default="crop, and windows for long photos",
    ),
]
NoNames = Annotated[
    bool, Option("--no-names", help="Keep a new model from using its labels as descriptions.")
]
MovedEncoder = Annotated[
    str | None, Option(help="Where the model's encoder is now, if its folder has moved.")
]
Int8 = Annotated[bool, Option("--int8", help="The same as --fast.")]
Exact = Annotated[
    bool | None,
    Option(
        "--exact/--fast",
        help="Encode in float32, or in faster 8-bit integers. A lesson records the choice.",
        show_default="the model's own; fast for a new one",
    ),
]
Device = Annotated[
    str | None,
    Option(help="cpu, cuda, cuda:N, mps or torch-cpu.", show_default="CUDA or MPS when present"),
]
SkipBad = Annotated[
    bool, Option("--skip-bad", help="List unusable examples and go on, instead of stopping.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the output even if it is some other file.")
]
RejectRate = Annotated[
    float, Option(help="The share of taught-class examples that may be called unknown.")
]
Rows = Annotated[RowFormat, Option("--format", help="How to print the predictions.")]
Summary = Annotated[SummaryFormat, Option("--format", help="How to print the result.")]
Split = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The split to read, such as train, validation or test, or `all`.",
        show_default="train to learn, test to evaluate, all to predict",
    ),
]
PathColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of a table that holds or names photos.")
]
TextColumn = Annotated[
    list[str] | None,
    Option(
        metavar="NAME", help="The column of a table that holds texts. Repeat it to join several."
    ),
]
LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of a table that holds labels.")
]
LabelDepth = Annotated[
    int | None,
    Option(
        metavar="N",
        help="Label photos by one level of their folders: 1 is the first, -1 the last.",
        show_default="the whole path",
    ),
]

Group = Mapping[str, Any]
"""Options that go together: by name, each one's type and default, and in a command its value."""
COLUMNS: Group = {
    "path_column": (PathColumn, None),
    "text_column": (TextColumn, None),
    "label_column": (LabelColumn, None),
    "label_depth": (LabelDepth, None),
}
READING: Group = {"split": (Split, None), **COLUMNS}
RUNNING: Group = {"device": (Device, None), "exact": (Exact, None)}
OWN_ENCODER: Group = {"encoder": (MovedEncoder, None), **RUNNING}
ANY_ENCODER: Group = {
    "encoder": (NewEncoder, None),
    "int8": (Int8, False),
    "fit": (Fit, None),
    **RUNNING,
}


def existing(model: Path) -> Path:
    from everken.model.hub import is_address

    if not (model.exists() or is_address(model)):
        raise EverkenError(f"{model}: no such model; teach it some with `learn`")
    return model


def inputs_of(sources: list[Path] | None, texts: list[str] | None) -> list[Any]:
    from everken.sources.items import Text

    if not (sources or texts):
        raise EverkenError("name a SOURCE, or give --text")
    return [
        *(sources or ()),
        *(Text(text, source=f"text {n}") for n, text in enumerate(texts or (), 1)),
    ]
