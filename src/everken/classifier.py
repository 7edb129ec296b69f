"""The classifier's verbs."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from everken.answers.order import EVERY_ROW, Answer, Order
from everken.answers.results import Results
from everken.audit.audit import AUDITED_ROWS, audit
from everken.audit.findings import Audit
from everken.embed.choice import EncoderChoice
from everken.embed.embedder import Embedder
from everken.embed.job import Job, Progress
from everken.encoders import EncoderSpec
from everken.errors import EverkenError, NotFound, counted, option, warn
from everken.heads.base import find_head
from everken.inference.decide import DEFAULT_REJECT_RATE, requirement_of
from everken.inference.evaluate import evaluation
from everken.inference.learning_curve import MOST_EXAMPLES, LearningCurve
from everken.inference.predict import Question, predictions
from everken.inference.results import Drift, Evaluation, Requirement
from everken.model import forget, teach
from everken.model.diff import changed_predictions, difference
from everken.model.edit import existing
from everken.model.expecting import EXPECTED, Expectation, setting
from everken.model.forget import Erase
from everken.model.history import changes
from everken.model.hub import is_address, model_at
from everken.model.load import to_audit
from everken.model.merge import merge
from everken.model.model import Founding, Model, checked_message, use_head
from everken.model.names import TextEmbeddings, cleaned_descriptions, descriptions, uses_names
from everken.model.neighbours import nearest
from everken.model.publish import publish
from everken.model.reencode import choice_like, reencode
from everken.model.repair import check
from everken.model.require import require
from everken.model.save import save
from everken.model.undo import take_back
from everken.model.verify import spec_of
from everken.notebook import Listed
from everken.pile.results import Sorting, Suggestion
from everken.results import (
    Change,
    Checkup,
    Difference,
    Example,
    Forgotten,
    Lesson,
    Prediction,
    Reencoding,
    example_id,
)
from everken.sources.items import Vectors, with_addresses
from everken.sources.labels import clean_label, size_of
from everken.sources.reading import READING_OPTIONS, ReadingOptions
from everken.sources.vectors import check_npz_destination, write_npz
from everken.store.ids import ID_DIGITS, is_id
from everken.store.log import Log
from everken.store.rows import Rows
from everken.tune.clock import TuningProgress
from everken.tune.results import Tuning
from everken.tune.run import tune

PathLike = str | os.PathLike[str]
# Beside encoding so many, it costs little to spare the next process a fit.
_ENCODED_TO_FIT = 200


class Classifier:
    """Learns classes from a few examples, in any order, and forgets only on request.

    With a `path`, every change is on disk when its verb returns, and other processes' changes
    are seen at once; the file appears with the first lesson. Without one it lives in memory.
    Threads may share a classifier. `hf://OWNER/NAME` downloads a published model from the Hub.

    `encoder`, `head`, `fit` and `names` shape a new model. An existing one must have that
    encoder, and takes that head with its next lesson. `names=False` keeps a new model from using
    its labels as descriptions.

    `exact=True` encodes in float32, and `exact=False` or `int8=True` in 8 bits, the default. An
    existing model keeps its own arithmetic unless told, and its next lesson records the change.

    >>> model = Classifier()
    >>> model.learn([[0.0, 1.0], [1.0, 0.0]], ["up", "right"]).added
    {'up': 1, 'right': 1}
    >>> model.predict([0.1, 0.8])[0].label
    'up'
    """

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        encoder: PathLike | None = None,
        head: str | None = None,
        device: str | None = None,
        int8: bool = False,
        fit: str | None = None,
        names: bool = True,
        exact: bool | None = None,
    ) -> None:
        self._model = model_at(None if path is None else Path(path))
        self.path = self._model.path if path is None or is_address(path) else Path(path)
        name = None if encoder is None else str(encoder)
        choice = EncoderChoice(name, device, fit, _exactness(exact, int8))
        choice.tuning_weights = self._model.tuning_weights
        self._embedder = Embedder(choice, self._model.spec, self._model.name)
        self._embedder.columns = self._model.columns
        self._head = None if head is None else find_head(head).name
        self._names = names

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a shallow copy names the same file. One in memory is copied whole."""
        return _restored, (self._model.path, self._options(), None if self.path else self._bytes())

    def __deepcopy__(self, memo: object) -> "Classifier":
        """A copy in memory, whose changes reach no file."""
        copy = _restored(None, self._options(), self._bytes())
        copy._model.restrict(self._model.path)
        return copy

    def _options(self) -> dict[str, Any]:
        chosen = {key: getattr(self._embedder.choice, key) for key in ("device", "fit", "exact")}
        return chosen | {
            "encoder": self._embedder.choice.name,
            "head": self._head,
            "names": self._names,
        }

    def _bytes(self) -> bytes | None:
        if self._model.spec() is None:
            return None
        self._model.database.write_copy(file := io.BytesIO())
        return file.getvalue()

    def __repr__(self) -> str:
        try:
            about = self.info()
        except EverkenError:
            return f"<Classifier {self._model.name!r}: unreadable>"
        size = size_of(about["classes"])
        parts = f", {about['encoder']['name']}, {about['head']} head" if about["encoder"] else ""
        return f"<Classifier {repr(str(self.path)) if self.path else 'in memory'}: {size}{parts}>"

    @property
    def classes(self) -> dict[str, int]:
        """Examples per label, in label order. A class that is only described has none."""
        with self._model.reading() as tables:
            return tables.counts()

    @property
    def encoder(self) -> EncoderSpec | None:
        """The model's encoder or, for a new model, the one that was named. Otherwise None."""
        return self._embedder.spec()

    def info(self) -> dict[str, Any]:
        """The classes, descriptions, head and encoder, as `everken info --format json` prints."""
        with self._model.reading() as tables:
            spec, classes = spec_of(tables), tables.counts()
            return {
                "classes": classes,
                "examples": sum(classes.values()),
                "descriptions": {c: text or c for c, text in descriptions(tables).items()},
                "names": uses_names(tables),
                "head": tables.settings.get("head"),
                "encoder": spec and asdict(spec),
                "columns": tables.part("columns") or {},
                "format_version": tables.format_version,
                "required_precision": (tables.part("requirement") or {}).get("precision"),
                "published": tables.published,
            }

    def examples(
        self, label: str | None = None, *, offset: int = 0, limit: int | None = None
    ) -> list[Example]:
        """What was taught, by label and then in the order of teaching."""
        with self._model.reading() as tables:
            self._model.refuse_if_published(tables)
            label = None if label is None else existing(tables, clean_label(label)).label
            rows = tables.listing(label, max(offset, 0), None if (limit or 0) < 0 else limit)
            return Listed(
                Example(example_id(r.digest), r.label, r.source, text=r.text) for r in rows
            )

    def learn(
        self,
        inputs: Any,
        labels: Any = None,
        *,
        shots: int | None = None,
        relabel: bool = False,
        skip_bad: bool = False,
        progress: Progress | None = None,
        message: str | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Lesson:
        """Add examples, all or none.

        `labels` is one for all or one each, and overrides the sources' own. `shots` keeps each
        class's first few. `relabel` moves an example that is held under another label.
        """
        message = checked_message(message)
        if self._model.path and not self._model.path.parent.is_dir():
            raise EverkenError(f"{self._model.name}: cannot open it, as its folder does not exist")
        self._check_names()
        job = Job(skip_bad, progress, needs_labels=True, caches="all", teaches=True)
        taken: dict[str, list[str]] = {}
        options = {**reading, "taken": taken}
        spec, parts = self._embedder.read("learn", inputs, labels, shots, options)
        founding = Founding(spec, self._head, self._names)
        with closing(teach.Draft(self._model, self._embedder, founding)) as draft:
            draft.gather(parts, job)
            lesson = draft.land(message, relabel, taken)
        self._head = None
        if self.path and lesson.encoded >= _ENCODED_TO_FIT:
            self._model.keep_fit()
        return lesson

    def describe(
        self,
        label: str | Iterable[str] | Mapping[str, str | None],
        text: str | None = None,
        *,
        message: str | None = None,
    ) -> Change | None:
        """Say in words what a class is. It then needs no examples.

        Give one label and its `text`, a mapping of labels to texts, or several labels. Without a
        text, a class is described by its own label. An encoder that reads no text refuses a
        text, and leaves a class without one out of predictions until it has an example.
        """
        described = cleaned_descriptions(label, text)
        self._check_names()
        spec = self._embedder.spec()
        if spec is None or any(described.values()):
            spec = teach.require_names(spec, self._model.name, self._model.spec() is None)
        change = teach.describe(
            self._model, self._embedder, described, message, Founding(spec, self._head, self._names)
        )
        self._head = None
        return change

    def predict(
        self,
        inputs: Any,
        *,
        top: int = 3,
        reject_rate: float = DEFAULT_REJECT_RATE,
        coverage: float | None = None,
        explain: int = 0,
        skip_bad: bool = False,
        progress: Progress | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Results[Prediction]:
        """One prediction per example, in order, with its `top` likeliest labels.

        `reject_rate` is the share of taught-class examples that may be called unknown.
        `coverage` adds a set of labels that holds the truth that often. `explain` adds that
        many nearest taught examples. A row of a table that cannot be read keeps its place, with
        an `error`. The result is a list, whose `to_frame()` gives a pandas DataFrame.
        """
        question = Question(top, reject_rate, coverage, int(explain))
        return Results.of(answers_of(self, inputs, question, skip_bad, progress, reading), inputs)

    def evaluate(
        self,
        inputs: Any,
        labels: Any = None,
        *,
        reject_rate: float = DEFAULT_REJECT_RATE,
        learning_curve: bool = False,
        skip_bad: bool = False,
        progress: Progress | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Evaluation:
        """Accuracy, calibration, precision and confusions on labelled examples.

        `learning_curve` also scores models with fewer of the taught examples.
        """
        question, fitted = Question(reject_rate=reject_rate), self._model.fitted()
        spec, parts = self._embedder.read("evaluate", inputs, labels, None, reading, fitted.spec)
        chunks = self._embedder.embed(spec, parts, Job(skip_bad, progress, needs_labels=True))
        curve = None
        if learning_curve:
            with self._model.reading() as tables:
                taught = tables.first_by_digest(MOST_EXAMPLES)
            curve = LearningCurve(fitted, taught) if taught.labels else None
        return evaluation(fitted, chunks, question.reject_rate, self._model.is_taught, curve)

    def require(
        self,
        precision: float | None,
        on: Any = None,
        labels: Any = None,
        *,
        skip_bad: bool = False,
        progress: Progress | None = None,
        message: str | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Requirement | None:
        """From now on answer only where this share of answers is right. None ends that.

        The threshold follows from held-out examples, and moves as the model learns. `on` is a
        labelled sample of real traffic to judge by instead. The model keeps it, untaught, until
        another takes its place or `on=[]` drops it.
        """
        job = Job(skip_bad, progress)
        require(self._model, self._embedder, precision, on, labels, job, message, reading)
        return self.requirement()

    def requirement(self) -> Requirement | None:
        """The required precision, if any, and the share that the model now expects to answer."""
        fitted = self._model.fitted_if_any()
        return requirement_of(fitted) if fitted else None

    def drift(
        self,
        pile: Any,
        *,
        skip_bad: bool = False,
        progress: Progress | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Drift:
        """Whether new items look like the taught ones, which classes moved, and what is new."""
        from everken.pile.drift import drift

        fitted = self._model.fitted()
        rows, spec, order = self._pile(pile, Job(skip_bad, progress), {**reading, **EVERY_ROW})
        order.warn_of_unread()
        latest, taught = self._model.beside(rows, spec)
        return drift(latest or fitted, taught, rows)

    def embed(
        self,
        inputs: Any,
        labels: Any = None,
        *,
        out: PathLike | None = None,
        overwrite: bool = False,
        shots: int | None = None,
        skip_bad: bool = False,
        progress: Progress | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> np.ndarray:
        """Embeddings [N, D]. `out` also writes an .npz that teaches just as its inputs would.

        That replaces an earlier one from `embed`. Any other file needs `overwrite`. A long input's
        row is that of its start or its centre, and only the .npz holds its windows.
        """
        if out is not None:
            check_npz_destination(Path(out), overwrite)
        saved = out is not None
        spec, parts = self._embedder.read("embed", inputs, labels, shots, reading, None, saved)
        job = Job(skip_bad, progress, teaches=saved, cuts=saved)
        rows = Rows.joined(self._embedder.embed(spec, parts, job))
        if not rows.labels:
            raise EverkenError("there are no usable examples to embed")
        if out is not None:
            columns: list[Any] = [rows.labels, rows.sources, rows.digests, spec.to_json()]
            columns += [column if any(column or ()) else None for column in rows[4:6]]
            windows = [one.to_bytes() if one else None for one in rows.windows or ()]
            vectors = Vectors(str(out), rows.embeddings, *columns)
            write_npz(Path(out), replace(vectors, windows=windows or None), self.path)
        return rows.embeddings

    def suggest(
        self,
        pile: Any,
        *,
        count: int = 20,
        skip_bad: bool = False,
        progress: Progress | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> list[Suggestion]:
        """The items of an unlabelled pile that are most worth labelling next, best first.

        The model need not exist yet, and is never changed.
        """
        from everken.pile.suggest import check_count, suggest

        check_count(count)
        rows, spec, _ = self._pile(pile, Job(skip_bad, progress, caches="all"), reading)
        return Listed(suggest(*self._model.beside(rows, spec), rows, count))

    def sort(
        self,
        pile: Any,
        *,
        out: PathLike | None = None,
        link: bool = False,
        min_probability: float | None = None,
        skip_bad: bool = False,
        progress: Progress | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Sorting:
        """A label or a group for every item of a pile. The model is never changed.

        `out` is a new folder to copy or `link` photos into, or a .csv, .jsonl or .parquet file to
        write. An item whose best label falls short of `min_probability` is set aside as unsure.
        By default that is 0.7 or, under a required precision, `predict` decides.
        """
        from everken.pile import filing
        from everken.pile.sort import check_min_probability, sort

        check_min_probability(min_probability)
        if out is not None:
            filing.check_destination(Path(out))
        job = Job(skip_bad, progress, caches="all")
        rows, spec, order = self._pile(pile, job, {**reading, **EVERY_ROW})
        result = sort(*self._model.beside(rows, spec), rows, min_probability)
        answers = list(order.answers(result.items))
        if out is not None:
            filing.write_sorting(
                result, out, reads=spec.reads, link=link, model=self.path, answers=answers
            )
        return replace(result, rows=Results.of(answers, pile))

    def _pile(
        self, inputs: Any, job: Job, reading: Mapping[str, Any]
    ) -> tuple[Rows, EncoderSpec, Order]:
        spec, parts = self._embedder.read("predict", inputs, options=reading)
        order = Order(job, inputs, keeps_places="every_row" in reading)
        rows = Rows.joined(order.embed(self._embedder, spec, map(with_addresses, parts)))
        order.raise_any()
        if not rows.labels:
            raise EverkenError("there are no usable examples in the pile")
        return rows, spec, order

    def forget(
        self,
        inputs: Any = None,
        *,
        label: str | None = None,
        examples: Iterable[str | Example] | None = None,
        keep_tuning: bool = False,
        dry_run: bool = False,
        confirm: Callable[[Forgotten], None] | None = None,
        message: str | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Forgotten:
        """Erase `inputs`, the `examples` with these ids, or with neither the class `label`.

        Examples leave every class, unless `label` names one. An empty list forgets nothing. What
        is forgotten also leaves the history and the cache, so this cannot be undone. A tuning
        that they shaped goes too, unless `keep_tuning`. Returns how many went, per class.
        `dry_run` only says how many would. `confirm` is told that first, and may raise to stop it.
        """
        label = None if label is None else clean_label(label)
        unused = [k for k, v in reading.items() if v is not None or k not in READING_OPTIONS]
        if inputs is None and unused:  # or a misspelt selection would erase the whole class
            raise EverkenError(f"{option(unused[0])} is of no use without a source to forget")
        if inputs is None and examples is None:
            if label is None:
                raise EverkenError("say what to forget: a label, examples or their ids")
            erase = partial(forget.forget_class, label=label, keep_tuning=keep_tuning)
            return self._forget(erase, message, dry_run, confirm)
        given = [examples] if isinstance(examples, str | Example) else examples
        ids = [str(getattr(one, "id", one)) for one in ([] if given is None else given)]
        spec = self._model.require_spec()
        sources = {} if inputs is None else dict(self._embedder.digests(inputs, reading, spec))
        paths = set() if reading.get("split") else _paths_among(inputs)
        erase = partial(forget.forget_examples, sources=sources, ids=ids, label=label, paths=paths)
        return self._forget(partial(erase, keep_tuning=keep_tuning), message, dry_run, confirm)

    def forget_history(self, *, message: str | None = None) -> Forgotten:
        """Erase what only the history holds: undone lessons, replaced descriptions, former labels
        and messages. The model answers as before, and no earlier change can be undone."""
        return self._forget(forget.forget_history, message)

    def _forget(
        self,
        erase: Erase,
        message: str | None,
        dry_run: bool = False,
        confirm: Callable[[Forgotten], None] | None = None,
    ) -> Forgotten:
        if confirm:
            confirm(forget.carry_out(self._model, erase, message, dry_run=True))
        return forget.carry_out(self._model, erase, message, dry_run)

    def relabel(
        self, example: str, label: str, *, old: str | None = None, message: str | None = None
    ) -> Change | None:
        """Move the example with this id to `label`: from the class `old`, or else from all."""
        label, old = clean_label(label), None if old is None else clean_label(old)
        with self._model.changing("relabel", message, texts=self._texts([label])) as edit:
            edit.move(example, label, old)
        return edit.change

    def rename(
        self, old: str, new: str, *, merge: bool = False, message: str | None = None
    ) -> Change | None:
        """Rename a class. Only with `merge` may `new` be a class already, and the two join."""
        old, new = clean_label(old), clean_label(new)
        with self._model.changing("rename", message, texts=self._texts([new])) as edit:
            edit.rename(old, new, merge)
        return edit.change

    def set_head(self, head: str, *, message: str | None = None) -> Change | None:
        """Score with another head from now on. Nothing is encoded again."""
        spec = self._model.require_spec()
        with self._model.changing("head", message) as edit:
            use_head(edit, head, spec)
        self._head = None
        return edit.change

    def merge(self, *others: "Classifier | PathLike", message: str | None = None) -> Lesson:
        """Learn everything that the other models hold, with the same result in any order.

        They must share this one's encoder, and not describe one class in two ways. Where some use
        names and some do not, this one must have `names=False`. Where their heads differ, a new
        model must have a `head`.
        """
        if not others:
            raise EverkenError("name at least one model to merge")
        self._check_names()
        models = list(map(_model_of, others))
        lesson = merge(self._model, self._embedder, models, message, self._head, self._names)
        self._head = None
        return lesson

    def history(self) -> list[Change]:
        """Every change, newest first."""
        with self._model.reading() as tables:
            return Listed(changes(tables))

    def undo(self, change: int | None = None, *, message: str | None = None) -> Change:
        """Take back the change with this id, as if it had never been made.

        By default it is the latest that stands and is not itself an undo. Undoing an undo brings
        its change back. A change that later ones depend on is refused.
        """
        if change is not None and not str(change).isdecimal():
            raise NotFound(f"{self._model.name}: has no change {change!r}")
        change = None if change is None else int(change)
        return take_back(self._model, self._embedder, change, message)

    def diff(
        self,
        other: "Classifier | PathLike",
        *,
        on: Any = None,
        skip_bad: bool = False,
        **reading: Unpack[ReadingOptions],
    ) -> Difference:
        """What `other` has added, removed and relabelled, and which predictions `on` changes."""
        other = other if isinstance(other, Classifier) else Classifier(other)
        found = difference(self._model, other._model)
        if on is None:
            return found
        parts = list(self._embedder.read("predict", on, options=reading)[1])
        answers = (model.predict(parts, top=1, skip_bad=skip_bad) for model in (self, other))
        return replace(found, predictions=changed_predictions(*answers))

    def audit(self, *, top: int | None = None) -> Audit:
        """Likely wrong labels, hard examples, near-duplicates, confused classes and thin ones."""
        with self._model.reading() as tables:
            self._model.refuse_if_published(tables)
            fitted, rows = to_audit(tables, self._model.fitted(tables), AUDITED_ROWS)
            dismissed, total = Log(tables).dismissed(), tables.total()
        if total > AUDITED_ROWS:
            warn(f"audited a sample of {AUDITED_ROWS:,} of the {total:,} examples")
        return audit(fitted, rows, str(self.path or "MODEL"), top, dismissed)

    def dismiss(self, finding: str | Iterable[str], *, message: str | None = None) -> Change | None:
        """Leave the findings with these ids out of every later audit."""
        findings = {finding} if isinstance(finding, str) else set(finding)
        for id_ in findings:
            if not is_id(id_):
                raise NotFound(f"{id_!r} is not the id of a finding, of {ID_DIGITS} hex digits")
        with self._model.changing("dismissal", message) as edit:
            if new := sorted(findings - edit.log.dismissed()):
                edit.log.dismiss(new, edit.id)
                edit.summary = f"Dismissed {counted(len(new), 'finding')}"
        return edit.change

    def tune(
        self,
        *,
        minutes: float = 10,
        root: PathLike | None = None,
        message: str | None = None,
        progress: TuningProgress | None = None,
    ) -> Tuning:
        """Train the encoder on the model's own examples, and keep it if held-out ones do better.

        It needs the extra `torch`, and the originals, which it finds as `reencode` does. It ends
        within `minutes`, and a call that was stopped is resumed by the next. `progress` is given
        the stage and the share that is done.
        """
        folder = None if root is None else Path(root)
        tuning = tune(self._model, self._embedder, minutes, folder, message, progress)
        if self.path:
            self._model.keep_fit()
        return tuning

    def reencode(
        self,
        encoder: PathLike,
        out: PathLike,
        *,
        root: PathLike | None = None,
        int8: bool | None = None,
        fit: str | None = None,
        names: bool = True,
        skip_bad: bool = False,
        progress: Progress | None = None,
    ) -> Reencoding:
        """Write a new model with the same examples, labels and descriptions, for another encoder.

        It keeps this model's settings, as far as the encoder has them and none are given.
        Photos are looked for where they were taught from, and then by content under `root`. If
        some cannot be found, each gets a warning, and only `skip_bad` goes on without them.
        """
        device, exact = self._embedder.choice.device, _exactness(self._embedder.choice.exact, int8)
        choice = choice_like(self._model.require_spec(), str(encoder), device, fit, exact)
        folder = None if root is None else Path(root)
        job = Job(skip_bad, progress, needs_labels=True, teaches=True)
        return reencode(self._model, choice, Path(out), folder, names, job)

    def check(self, *, repair: bool = False) -> Checkup:
        """Verify the whole file. Damage raises an error, unless `repair` rebuilds the model."""
        return check(self._model, repair)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a consistent copy, history and all, which `Classifier(path)` opens.

        It replaces an earlier copy of this model. Any other file needs `overwrite`.
        """
        save(self._model, Path(path), overwrite)

    def publish(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write a model that gives the same answers, holds no example, and cannot be changed.

        A `path` that does not end in .ken is a folder, and also gets a model card. Returns the
        model's file. That replaces one published from this model; any other needs `overwrite`.
        """
        return publish(self._model, os.fspath(path), overwrite)

    def expecting(
        self,
        *,
        sizes: Mapping[str, int] | None = None,
        classes: Mapping[str, int | None] | None = None,
        examples: Mapping[str, str | None] | None = None,
    ) -> AbstractContextManager[object]:
        """Inside this, a change is refused unless labels still have these sizes and class ids, and
        examples these labels. None expects no such class, or that no class holds the example."""
        return setting(EXPECTED, Expectation(classes or {}, examples or {}, sizes or {}))

    def _texts(self, labels: list[str]) -> TextEmbeddings:
        spec = self._embedder.spec(self._model.require_spec())
        assert spec is not None
        return teach.name_embeddings(self._model, self._embedder, spec, labels)

    def _check_names(self) -> None:
        if not self._names and self.info()["names"]:
            raise EverkenError(
                f"{self._model.name}: uses its labels as descriptions, which only a new model can "
                "turn off; make one with `reencode`"
            )


def parts_of(classifier: Classifier) -> tuple[Model, Embedder]:
    """What a front end that was given a classifier is handed to work with."""
    return classifier._model, classifier._embedder


def founding_of(classifier: Classifier, spec: EncoderSpec) -> Founding:
    """What its next lesson would give a new model."""
    return Founding(spec, classifier._head, classifier._names)


def answers_of(
    classifier: Classifier,
    inputs: Any,
    question: Question,
    skip_bad: bool,
    progress: Progress | None,
    reading: Mapping[str, Any],
) -> Iterator[Answer]:
    """What `predict` gives, as it comes, for a front end to write out."""
    model, embedder = parts_of(classifier)
    fitted, options = model.fitted(), {**reading, **EVERY_ROW}
    spec, parts = embedder.read("predict", inputs, options=options, stored=fitted.spec)
    order = Order(Job(skip_bad, progress, meanwhile=lambda: fitted.calibration), inputs)
    chunks = order.embed(embedder, spec, parts)
    return order.answers(predictions(fitted, chunks, question, partial(nearest, model)))


def _restored(path: Path | None, options: dict[str, Any], stored: bytes | None) -> Classifier:
    classifier = Classifier(path, **options)
    if stored:
        classifier._model.database.read_copy(stored)
    return classifier


def _paths_among(inputs: Any) -> set[bytes]:
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    return {os.fsencode(os.path.abspath(p)) for p in given if isinstance(p, str | os.PathLike)}


def _model_of(other: Classifier | PathLike) -> Model:
    return other._model if isinstance(other, Classifier) else Model(Path(other))


def _exactness(exact: bool | None, int8: bool | None) -> bool | None:
    if exact and int8:
        raise EverkenError(f"give either {option('exact')} or {option('int8')}")
    return False if int8 else exact
