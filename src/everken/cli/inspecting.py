"""`everken inspect`, and the options with which every command reads a source."""

from typing import Annotated

from typer import Option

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
    str | None, Option(metavar="NAME", help="The column of a table that holds texts.")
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
