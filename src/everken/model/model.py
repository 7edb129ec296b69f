"""A stored model: its transactions, and its latest revision fitted. It is the only writer."""

import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from everken.encoders import EncoderSpec, remove_graphs, require_same
from everken.errors import Conflict, EverkenError, StorageError, cause, warn
from everken.files import restrict
from everken.heads.base import find_head
from everken.heads.regression import corrected_classes
from everken.inference.fitted import FittedModel, hints_of
from everken.maths.moments import Moments, Statistics
from everken.model.edit import Edit
from everken.model.expecting import EXPECTED, SIGNED, Expectation, Signature, class_ids
from everken.model.history import change_of, summarise
from everken.model.load import Loaded, load
from everken.model.names import TextEmbeddings, name_classes
from everken.model.verify import require_sound, spec_of, weights_of
from everken.model.windows import choose_windows
from everken.sources.labels import UNKNOWN
from everken.store.database import Database
from everken.store.ids import example_id
from everken.store.leftovers import remove_drafts
from everken.store.rows import Rows
from everken.store.schema import FORMAT_VERSION
from everken.store.tables import Tables

MAX_MESSAGE_LENGTH = 1000
_TAUGHT_FOR_PILES = 4096


class Founding(NamedTuple):
    """What a change that may create the model gives it."""

    spec: EncoderSpec
    head: str | None = None
    names: bool = True


class Model:
    def __init__(self, path: Path | None, name: str | None = None, scratch: bool = False) -> None:
        self.database = Database(path, name, scratch, require_sound)
        self.path, self.name = self.database.path, self.database.name
        self.reading = self.database.reading
        self._loaded: tuple[str | None, Loaded | None] = ("", None)
        """The revision that was read last, and what it held."""
        self._fitting = threading.Lock()
        self.private_as = self.path
        """The file whose permissions its copies take."""

    def revision(self) -> str | None:
        """A token that every change renews."""
        with self.reading() as tables:
            return tables.settings.get("revision")

    def spec(self) -> EncoderSpec | None:
        with self.reading() as tables:
            return spec_of(tables)

    def require_spec(self) -> EncoderSpec:
        if (spec := self.spec()) is None:
            raise self._untaught()
        return spec

    def require_examples(self) -> EncoderSpec:
        """Refuse a published model too."""
        with self.reading() as tables:
            self.refuse_if_published(tables)
            spec = spec_of(tables)
        if spec is None:
            raise self._untaught()
        return spec

    def refuse_if_published(self, tables: Tables) -> None:
        if tables.published:
            raise Conflict(
                f"{self.name}: is a published model, which only predicts and has no examples to "
                "show or change; use the model that it was published from"
            )

    def tuning_weights(self, spec: EncoderSpec) -> bytes:
        with self.reading() as tables:
            if (stored := spec_of(tables)) is None or stored.tuning != spec.tuning:
                raise Conflict(f"{self.name}: its tuning has changed meanwhile; try again")
            return weights_of(tables, stored)

    def columns(self) -> dict[str, list[str]]:
        """The headings that its lessons took from tables, by what they hold."""
        with self.reading() as tables:
            return tables.part("columns") or {}

    def is_same(self, other: "Model") -> bool:
        if self.path and other.path and self.path.exists() and other.path.exists():
            return self.path.samefile(other.path)
        return self is other

    def class_ids(self) -> dict[str, int]:
        with self.reading() as tables:
            return class_ids(tables)

    def holders(self, examples: list[str]) -> Rows:
        """The examples with these ids, under each label that holds them."""
        with self.reading() as tables:
            return tables.rows_with(one.digest for one in tables.contents_with_ids(examples))

    def labels_of(self, examples: Sequence[str]) -> dict[str, list[str]]:
        """By id, for those of the examples that the model holds."""
        labels: dict[str, list[str]] = {}
        for row in self.holders(list(examples)).each():
            labels.setdefault(example_id(row.digest), []).append(row.label)
        return labels

    def is_taught(self, digests: Sequence[bytes]) -> list[bool]:
        with self.reading() as tables:
            held = tables.held(digests)
        return [digest in held for digest in digests]

    def recall(self, digests: list[bytes], tuning: str | None = None) -> dict[bytes, np.ndarray]:
        """The stored embeddings, under this tuning or none, of those that have no windows."""
        with self.reading() as tables:
            if tuning and tuning != getattr(spec_of(tables), "tuning", None):
                return {}
            contents = [one for one in tables.contents_of(digests) if one.tuned or not tuning]
            contents = tables.with_windows(contents, tuned=bool(tuning))
        long = {one.digest for one in contents if one.windows}
        return {one.digest: one.vector for one in contents if one.digest not in long}

    def fitted(self, tables: Tables | None = None) -> FittedModel:
        if (fitted := self.fitted_if_any(tables)) is None:
            raise self._untaught()
        return fitted

    def beside(
        self, pile: Rows, spec: EncoderSpec | None = None
    ) -> tuple[FittedModel | None, Rows]:
        """The fitted model, if any, and a sample of its examples with all that the pile repeats.

        `spec` is the encoder that embedded the pile.
        """
        with self.reading() as tables:
            if spec and spec.tuning != (spec_of(tables) or spec).tuning:
                raise Conflict(f"{self.name}: its tuning has changed meanwhile; try again")
            sample = tables.first_by_digest(_TAUGHT_FOR_PILES)
            repeated = tables.rows_with(set(pile.digests) - set(sample.digests))
            return self.fitted_if_any(tables), Rows.joined([sample, repeated])

    def fitted_if_any(self, tables: Tables | None = None) -> FittedModel | None:
        if tables is None:
            with self.reading() as tables:
                return self.fitted_if_any(tables)
        revision = tables.settings.get("revision")
        with self._fitting:  # so that requests which arrive together share one fit
            known, loaded = self._loaded
            if revision != known:
                same_encoder = loaded and loaded.fitted.spec == spec_of(tables)
                loaded = load(tables, loaded if same_encoder else None)
                self._loaded = revision, loaded
            return loaded and loaded.fitted

    def keep_fit(self, copy: "Model | None" = None) -> None:
        """Store a fit that takes long, until the next change: in this model, or in its `copy`.

        A failure only costs time.
        """
        with suppress(EverkenError):
            with self.reading() as tables:
                is_old = tables.format_version < FORMAT_VERSION
                if is_old or not _may_be_costly(tables) or tables.blob("fit"):
                    return
                revision, fitted = tables.settings.get("revision"), self.fitted_if_any(tables)
            if fitted and fitted.is_costly:
                fit = fitted.kept()
                with (copy or self).database.writing(revision) as tables:
                    tables.abandoned = tables.settings.get("revision") != revision
                    _ = tables.classes  # or the next transaction would verify them all again
                    tables.set_blob("fit", fit)

    def _untaught(self) -> Conflict:
        absent = self.path is not None and not self.path.exists()
        problem = "no such model" if absent else "has no classes yet that it can predict"
        return Conflict(f"{self.name}: {problem}; teach it some with `learn`")

    @contextmanager
    def changing(
        self,
        kind: str,
        message: str | None,
        founding: Founding | None = None,
        texts: TextEmbeddings | None = None,
    ) -> Iterator[Edit]:
        """One change, in one transaction. `texts` embeds the names of the classes that it makes."""
        message = checked_message(message)
        expected, signature = EXPECTED.get() or Expectation(), SIGNED.get() or Signature()
        spec = (founding.spec if founding else self.require_spec()).untuned()
        with self.reading() as tables:
            self.refuse_if_published(tables)
            unscrubbed = tables.settings.get("scrub")
            expected.require(tables)  # here too, or a refusal would leave a new, empty file
        if founding and founding.head:
            _require_servable(founding.head, spec)
        with self.database.writing() as tables:
            # Another process may have created the model while this one was encoding.
            stored, settings = spec_of(tables), dict(tables.settings)
            require_same((stored or spec).untuned(), spec, self.name)
            self.refuse_if_published(tables)
            expected.require(tables)
            edit = Edit(tables, spec.dim, message)
            if founding:
                _found(edit, founding, stored)
            yield edit
            name_classes(edit, texts)
            choose_windows(edit)
            edit.ledger.close()
            summary = edit.summary or summarise(tables, edit.id, kind)
            is_new = summary and (signature.logs_repeats or not _only_repeats(edit, kind))
            if tables.settings == settings and not is_new:
                tables.abandoned = True
            elif summary:
                entry = edit.log.write(edit.id, kind, summary, message, edit.undoes)
                edit.log.sign(edit.id, signature.author)
                edit.change = change_of(entry, author=signature.author)
            if kind == "forget" and summary:
                tables.set_setting("scrub", uuid.uuid4().hex)
            if not tables.abandoned:
                tables.set_blob("fit", None)
                if edit.erased_tuning:
                    remove_graphs(edit.erased_tuning)
        if not tables.abandoned:
            unscrubbed = tables.settings.get("scrub")
            signature.made += filter(None, [edit.change])
            if kind == "forget":  # so that nothing of it stays in memory either
                self._loaded = "", None
        try:
            if unscrubbed:
                self.scrub(unscrubbed)
        except StorageError as error:
            if kind == "forget":
                raise
            warn(str(error))

    def restrict(self, like: Path | None) -> None:
        """Become no more readable than the model file `like`."""
        try:
            if self.path:
                restrict(self.path, like)
            elif like:
                files = [file for file in (self.private_as, like) if file and file.exists()]
                self.private_as = min(files, key=lambda file: file.stat().st_mode & 0o044)
        except OSError as error:
            raise StorageError(
                f"{self.name}: cannot make it as private as {like} ({cause(error)})"
            ) from error

    def scrub(self, token: str) -> None:
        """Clear the file of stale bytes. If that fails, the next change tries again."""
        try:
            remove_drafts(self.path)
            self.database.erase_stale_copies()
            with self.database.writing() as tables:
                _ = tables.classes  # carries them to the new revision, or all are verified again
                if tables.settings.get("scrub") == token:
                    tables.set_setting("scrub", "")
        except EverkenError as error:
            raise StorageError(
                "the change is made, but stale copies of what was forgotten stay in the file "
                f"until its next change or `check` ({error})"
            ) from error


def _may_be_costly(tables: Tables) -> bool:
    """From the counts alone, since loading a model of many classes takes seconds."""
    counts = tables.counts()
    return UNKNOWN in counts or bool(corrected_classes(np.array([*counts.values()], float)).any())


def checked_message(message: str | None) -> str | None:
    if message is not None and len(message) > MAX_MESSAGE_LENGTH:
        raise EverkenError(f"a message may have at most {MAX_MESSAGE_LENGTH:,} characters")
    return message.encode(errors="backslashreplace").decode() if message else None


def _require_servable(name: str, spec: EncoderSpec) -> None:
    """A head that this encoder cannot serve must fail now, and not at every prediction."""
    if name != spec.head and not (head := find_head(name)).needs_scatter:
        means = np.arange(2.0 * spec.dim).reshape(2, spec.dim)
        head.fit(Statistics(Moments(np.ones(2), means, 0 * means)), hints_of(spec))


def use_head(edit: Edit, name: str, spec: EncoderSpec) -> None:
    _require_servable(name, spec)
    if edit.tables.settings.get("head", name) != name:
        # A change of its own, since undoing a lesson that it came with leaves the head as it is.
        entry = edit.log.write(edit.id, "head", f"Changed the head to {name}", edit.message, None)
        edit.change = change_of(entry)
        edit.id += 1
    edit.tables.set_setting("head", name)
    edit.ledger.keep_scatter(find_head(name).needs_scatter)


def _found(edit: Edit, founding: Founding, stored: EncoderSpec | None) -> None:
    spec, tables = founding.spec.untuned(), edit.tables
    if stored is None:
        tables.set_setting("identity", uuid.uuid4().hex)
        tables.set_setting("names", "on" if founding.names and spec.reads_names else "")
    if stored is None or founding.head:
        use_head(edit, founding.head or spec.head, spec)
    if stored is None or (stored.name, stored.fast) != (spec.name, spec.fast):
        if stored and stored.tuning:
            spec = spec.tuned(weights_of(tables, stored))
        tables.set_setting("encoder", spec.to_json())


def _only_repeats(edit: Edit, kind: str) -> bool:
    """A lesson that is merely run again is no new change."""
    if kind != "lesson" or edit.ledger.changed or edit.message:
        return False
    return edit.log.same_steps(edit.id, edit.id - 1) and edit.id - 1 not in edit.log.undone()
