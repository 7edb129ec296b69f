"""Putting examples into classes and taking them out, with the statistics kept exactly in step."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import numpy as np

from everken.errors import Conflict
from everken.maths.cores import leaving_cores
from everken.maths.moments import Moments, Statistics, take
from everken.maths.statistics import nothing, with_rows, without_rows
from everken.store.records import CHUNK_ROWS, in_chunks, rows_in_a_batch
from everken.store.tables import Content, Member, Tables

# Subtraction leaves rounding error on the scale of the largest value that a sum ever had, its
# peak. A sum that has fallen this far below its peak is therefore counted afresh.
_CANCELLATION = 1e4
_CHEAP_TO_RECOUNT = 256


class Ledger:
    """Lives for one transaction, and must be `close`d before it commits."""

    def __init__(self, tables: Tables, dim: int) -> None:
        self.tables, self.dim = tables, dim
        self._needs_scatter, self.scatter, self._peak = tables.scatter(dim)
        self._sample_before: int | None = None
        self._to_recount: set[int] = set()
        self._stale = False
        self._helper: ThreadPoolExecutor | None = None
        self._unfinished: list[Callable[[], object]] = []
        self._chosen_that_left: set[int] = set()
        self.changed = False
        self.touched: set[int] = set()
        """The classes that examples have entered or left."""
        self.lowest: bytes | None = None
        """The lowest digest among those examples."""
        self.moved: set[bytes] = set()
        """All their digests, in a model that has long examples."""

    def enter(self, places: Sequence[tuple[int, Content]]) -> None:
        """Put each content into the class beside it."""
        if self.tables.is_tuned and not all(content.tuned for _, content in places):
            raise Conflict(f"{self.tables.records.where}: has been tuned meanwhile; try again")
        for some in in_chunks(places, rows_in_a_batch(self.dim)):
            self._finish()
            self._begin_scatter(len(some))
            self._unfinished.append(self._start(with_rows, some))
            classes, contents = zip(*some, strict=True)
            self.tables.records.append_columns("examples", [classes, [c.id for c in contents]])
        if self._helper is None:
            self._finish()

    @contextmanager
    def overlapping(self) -> Iterator[None]:
        """Another thread sums each batch that enters, while this one writes the next. So inside
        this, examples may only enter, and the classes' counts lag behind."""
        with leaving_cores(1), ThreadPoolExecutor(1) as self._helper:
            yield
            self._finish()
        self._helper = None

    def _finish(self) -> None:
        while self._unfinished:
            self._unfinished.pop()()

    def leave(self, members: Iterable[Member]) -> None:
        for some in in_chunks(members):
            self._subtract([member[1:] for member in some])
            self.tables.records.delete("examples", [member.id for member in some])
            self._chosen_that_left.update(m.content.id for m in some if m.content.chosen)

    def choose(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        """Let these vectors stand for the examples with these digests, which keep their places."""
        before, after = [], []
        for _, class_id, content in self.tables.members_with(vectors):
            vector = vectors[content.digest].astype("<f4").tobytes()
            if vector != content.vector.tobytes():
                own = vector == (content.tuned or content.embedding)
                before.append((class_id, content))
                after.append((class_id, content._replace(chosen=None if own else vector)))
        for old, new in zip(in_chunks(before), in_chunks(after), strict=True):
            self._subtract(old)
            self._start(with_rows, new)()
        self.tables.set_extras("chosen", {content.id: content.chosen for _, content in after})

    def change_embeddings(self) -> None:
        """The examples now have other embeddings, so `close` must count everything afresh."""
        self.tables.records.clear("chosen")
        self.changed, self._stale, self.lowest = True, True, b""
        self.touched.update(self.tables.classes)

    def _subtract(self, places: Sequence[tuple[int, Content]]) -> None:
        ids, after, peaks = self._start(without_rows, places)()
        imprecise = after.squares.sum(axis=1) < peaks / _CANCELLATION
        afresh = imprecise | (after.count <= _CHEAP_TO_RECOUNT)
        self._to_recount.update(np.array(ids)[afresh].tolist())

    def keep_scatter(self, needed: bool) -> None:
        if needed != self._needs_scatter:
            self._needs_scatter, self.scatter, self._peak = needed, None, 0.0
            self._begin_scatter(0)
            self.tables.set_scatter(needed, self.scatter, self._peak)

    def _begin_scatter(self, entering: int) -> None:
        """Count it from the examples, once there will be as many of those as features."""
        absent = self._needs_scatter and self.scatter is None
        if absent and self.tables.total() + entering >= self.dim:
            self.scatter = recounted(self.tables, self.dim, True).scatter

    def close(self) -> None:
        if not self.changed:
            return
        # A vector that was chosen against other examples must not outlive them in the history.
        left = self._chosen_that_left
        held = {row[2] for row in self.tables.records.having("examples", "content", left)}
        self.tables.records.delete("chosen", left - held)
        if self._stale:
            count_afresh(self.tables, self.dim, self._needs_scatter)
        else:
            self._mend_and_write()
        if self._sample_before is not None:
            sample = self.tables.sample_total()
            self.tables.records.seal_changes["sample"] += sample - self._sample_before

    def _mend_and_write(self) -> None:
        for id_ in self._to_recount:
            self.tables.set_moments([id_], self._recounted_class(id_), [0.0])
        if self.scatter is not None:
            if self.tables.total() < self.dim:
                self.scatter, self._peak = None, 0.0
            elif np.trace(self.scatter) < self._peak / _CANCELLATION:
                self.scatter, self._peak = recounted(self.tables, self.dim, True).scatter, 0.0
            self.tables.set_scatter(True, self.scatter, self._peak)

    def _start(
        self,
        change: Callable[[Statistics, np.ndarray, np.ndarray], Statistics],
        places: Sequence[tuple[int, Content]],
    ) -> Callable[[], tuple[list[int], Moments, np.ndarray]]:
        """Returns what stores the changed classes, and gives their ids, moments and peaks."""
        self.changed, lowest = True, min(content.digest for _, content in places)
        if self._sample_before is None and self.tables.may_be_sampled(lowest):
            self._sample_before = self.tables.sample_total()
        classes, y = np.unique([id_ for id_, _ in places], return_inverse=True)
        moments, peaks = self.tables.moments(ids := classes.tolist(), self.dim)
        self.touched.update(ids)
        if self.tables.has_extras("tuned_windows" if self.tables.is_tuned else "windows"):
            self.moved.update(content.digest for _, content in places)
        self.lowest = lowest if self.lowest is None else min(self.lowest, lowest)
        before = Statistics(Moments(*moments), self.scatter)
        peaks = np.maximum(peaks, before.moments.squares.sum(axis=1))
        if self.scatter is not None:
            self._peak = max(self._peak, float(np.trace(self.scatter)))

        def summed() -> Statistics:
            return change(before, self._matrix(content for _, content in places), y)

        result = self._helper.submit(summed).result if self._helper else summed

        def finish() -> tuple[list[int], Moments, np.ndarray]:
            after, self.scatter = result()
            self.tables.set_moments(ids, after, peaks)
            return ids, after, peaks

        return finish

    def _recounted_class(self, id_: int) -> Moments:
        statistics, members = nothing(1, self.dim, scatter=False), self.tables.members(id_)
        while some := list(islice(members, CHUNK_ROWS)):
            z = self._matrix(member.content for member in some)
            statistics = with_rows(statistics, z, np.zeros(len(z), int))
        return statistics.moments

    def _matrix(self, contents: Iterable[Content]) -> np.ndarray:
        values = b"".join(one.chosen or one.tuned or one.embedding for one in contents)
        return np.frombuffer(values, "<f4").reshape(-1, self.dim)


def count_afresh(tables: Tables, dim: int, needs_scatter: bool) -> None:
    statistics = recounted(tables, dim, needs_scatter and tables.total() >= dim)
    ids = [one.id for one in tables.existing()]
    tables.set_moments(ids, statistics.moments, np.zeros(len(ids)))
    tables.set_scatter(needs_scatter, statistics.scatter, 0.0)


def recounted(tables: Tables, dim: int, scatter: bool) -> Statistics:
    """The statistics of `tables.existing()`, from the examples alone."""
    numbers = {one.label: number for number, one in enumerate(tables.existing())}
    moments, matrix = nothing(len(numbers), dim, scatter)
    for rows in tables.chunks():
        classes, y = np.unique([numbers[label] for label in rows.labels], return_inverse=True)
        after, matrix = with_rows(Statistics(take(moments, classes), matrix), rows.embeddings, y)
        for whole, part in zip(moments, after, strict=True):
            whole[classes] = part
    return Statistics(moments, matrix)
