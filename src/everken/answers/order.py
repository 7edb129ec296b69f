"""Keeping each answer in the place of its input, though some inputs cannot be read."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

from everken.embed.embedder import Embedder
from everken.embed.job import Job
from everken.encoders import EncoderSpec
from everken.errors import BadExample, EverkenError, counted, printable, warn
from everken.results import Prediction
from everken.sources.items import Part, Place, Vectors
from everken.store.rows import Rows

EVERY_ROW = {"every_row": True}
"""The reading option with which a table's parts know their places."""
_T = TypeVar("_T")


class Answer(NamedTuple):
    result: Any
    """A Prediction or a SortedItem. For a row that could not be read, `Prediction.unread`."""
    place: Place | None = None
    """Its row, if it came from a table."""


class Stopper:
    """Ends a stream at its first error, so that what came before can still be used."""

    error: EverkenError | None = None

    def guard(self, stream: Iterable[_T]) -> Iterator[_T]:
        try:
            yield from stream
        except EverkenError as error:
            self.error = error

    def raise_any(self) -> None:
        if self.error:
            raise self.error


class Order(Stopper):
    """One call's inputs on their way through the embedder. It holds only those under way.

    A row of a table, a data frame or a file of vectors keeps its place even if it is unusable,
    since rows are joined by position. Any other example is refused or skipped, as the job says.
    """

    def __init__(self, job: Job, inputs: Any, keeps_places: bool = True) -> None:
        self._job, self._keeps_places, self._all_stay = job, keeps_places, hasattr(inputs, "iloc")
        self._read: deque[tuple[str, Place | None, bool]] = deque()
        self._embedded: deque[Answer] = deque()
        self._unread, self._first_unread = 0, ""

    def embed(self, embedder: Embedder, spec: EncoderSpec, parts: Iterable[Part]) -> Iterator[Rows]:
        job = replace(self._job, on_bad=self._keep_place)
        for rows in self.guard(embedder.embed(spec, map(self._noted, self.guard(parts)), job)):
            self._embedded.extend(Answer(None, self._read.popleft()[1]) for _ in rows.sources)
            yield rows

    def _noted(self, part: Part) -> Part:
        if isinstance(part, Vectors):
            sources = map(part.source_of, range(len(part.labels)))
            stays = repeat(bool(part.places or part.addresses))
            self._read.extend(zip(sources, part.places or repeat(None), stays, strict=False))
        else:
            place = next(iter(part.places), None)
            self._read.append((part.source or "input", place, place is not None))
        return part

    def _keep_place(self, error: BadExample) -> None:
        source, place, stays = self._read.popleft()
        if not (self._keeps_places and (stays or self._all_stay)):
            return self._job.refuse_or_skip(error)
        reason = printable(str((place and place.problem) or error).removeprefix(f"{source}: "))
        self._embedded.append(Answer(Prediction.unread(printable(source), reason), place))
        self._unread, self._first_unread = (
            self._unread + 1,
            self._first_unread or f"{source}: {reason}",
        )

    def warn_of_unread(self) -> None:
        """For a caller that gives no answer for each row."""
        if self._unread:
            rows = counted(self._unread, "row")
            warn(f"left out {rows} that could not be read; the first is {self._first_unread}")

    def answers(self, results: Iterable[Any]) -> Iterator[Answer]:
        """`results` has one for each row that `embed` gave."""
        count = 0
        for result in results:
            while (answer := self._embedded.popleft()).result is not None:
                yield answer
            count += 1
            yield Answer(result, answer.place)
        yield from self._embedded
        self.raise_any()
        if self._unread:
            warn(
                f"{self._unread:,} of {self._unread + count:,} rows could not be read, and have "
                f"the reason in `error`; the first is {self._first_unread}"
            )
