"""Answers in Python."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, TypeVar

from everken.answers.columns import answer_cells, kind_of
from everken.answers.order import Answer
from everken.errors import EverkenError, is_installed
from everken.notebook import html_table
from everken.results import Prediction

if TYPE_CHECKING:
    import pandas

_DTYPES = {str: "string", float: "float64", bool: "boolean"}
_T = TypeVar("_T")


class Results(list[_T]):
    """A list with a result for each input, which is also a table."""

    _frame_index: Any = None

    @classmethod
    def of(cls, answers: Iterable[Answer], inputs: Any) -> Self:
        results = cls()
        numbers: list[int] = []
        for result, place in answers:
            results.append(result)
            numbers.append(place.number if place else len(numbers))
        # A Series of numbers is one vector, and a split is only some of a frame's rows.
        is_whole = hasattr(inputs, "iloc") and len(inputs) == len(results)
        if is_whole or (getattr(inputs, "iloc", None) is not None and inputs.ndim == 2):
            results._frame_index = inputs.index if is_whole else inputs.index[numbers]
        return results

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each result. For a DataFrame or Series, it is on that one's own index.

        `label` is missing where the model gives no answer, and `guess` is the best class even then.
        """
        if not is_installed("pandas"):
            raise EverkenError("to_frame needs pandas; run `pip install pandas`")
        import pandas

        rows = list(map(answer_cells, self))
        usable = (row for row in rows if not row["error"])
        names = list(next(usable, answer_cells(Prediction.unread("", ""))))
        if self._frame_index is not None:  # the caller has these
            names = [name for name in names if name not in ("source", "text", "location")]
        columns = {n: pandas.array([r.get(n) for r in rows], _DTYPES[kind_of(n)]) for n in names}
        return pandas.DataFrame(columns, index=self._frame_index)

    def _repr_html_(self) -> str | None:
        rows = ({"text": None} | cells | {"location": None} for cells in map(answer_cells, self))
        return html_table(rows, len(self)) or None
