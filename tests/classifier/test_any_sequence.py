"""Any sequence of verbs leaves the model that a plain dictionary, taught afresh, would give."""

import copy
import os
import tempfile
import warnings

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from everken import UNKNOWN, Classifier, EverkenError
from everken.classifier import parts_of
from everken.heads.base import find_head, head_names
from everken.model.tuning import apply_tuning
from everken.results import example_id
from everken.sources.items import Vectors, digest_of
from everken.store.traffic import requirement_of

RNG = np.random.default_rng(0)
POOL = (RNG.normal(size=(24, 5)) + 2 * RNG.normal(size=(3, 5))[np.arange(24) % 3]).astype("f4")
POOL[20:] *= np.array([[20], [1e3], [1e6], [1e9]], "f4")
TEXTS = [f"row{row}" for row in range(len(POOL))]
DIGESTS = list(map(digest_of, TEXTS))
IDS = list(map(example_id, DIGESTS))
QUERIES = RNG.normal(size=(4, 5))

rows = st.integers(0, 2) | st.integers(0, len(POOL) - 1)  # often those of the first lesson
names = st.sampled_from(["a", "b", "007", "é"])
labels = st.sampled_from(["a", "b", "007", "é", UNKNOWN])
lessons = st.lists(st.tuples(rows, labels), min_size=1, max_size=9, unique=True)
heads = st.sampled_from([name for name in head_names() if name != "experts"])


class Plain:
    """Examples as a set of (row, label), and descriptions by label. Each verb says whether the
    classifier should accept it."""

    def __init__(self):
        self.held, self.described = set(), {}
        self.precision, self.traffic = None, set()
        self.weights, self.shaped = None, set()

    def rows(self):
        return {row for row, _ in self.held}

    def predicts(self):
        return any(label != UNKNOWN for _, label in self.held)

    def become(self, other):
        vars(self).update(copy.deepcopy(vars(other)))
        return True

    def tune(self, weights, shaped):
        self.weights, self.shaped = weights, shaped
        return shaped <= self.rows()

    def require(self, precision, traffic):
        self.precision, self.traffic = precision, set(traffic) if precision else set()
        return True

    def classes(self):
        return {label for _, label in self.held} | set(self.described)

    def learn(self, pairs, relabel=False):
        moved = {row for row, _ in pairs} if relabel else ()
        self.held = {pair for pair in self.held if pair[0] not in moved} | set(pairs)
        return True

    def merge(self, pairs, described, untunes):
        self.described |= described
        self.weights = None if untunes else self.weights
        return self.learn(pairs)

    def relabel(self, row, label, old):
        leaving = {pair for pair in self.held if pair[0] == row and old in (None, pair[1])}
        self.held = self.held - leaving | {(row, label)} if leaving else self.held
        return bool(leaving)

    def rename(self, old, new, merge):
        if old not in self.classes() or (new in self.classes() - {old} and not merge):
            return False
        self.held = {(row, new if label == old else label) for row, label in self.held}
        self.traffic = {(row, new if label == old else label) for row, label in self.traffic}
        if old in self.described:
            self.described.setdefault(new, self.described.pop(old))
        return True

    def describe(self, label, text):
        self.described[label] = text
        return True

    def forget(self, erased, pairs=(), label=None):
        self.held = {p for p in self.held - set(pairs) if p[0] not in erased and p[1] != label}
        self.traffic = {p for p in self.traffic if p[0] not in erased and p[1] != label}
        self.shaped = self.shaped - erased
        self.described.pop(label, None)
        return True


class AnySequence(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.model, self.head = Classifier(encoder="words"), "pooled"
        self.log = {}  # by change id: a verb of Plain with its arguments, or the id that it undoes
        self.tuning = None  # the stored tuning's change, and the rows that shaped it
        self.forgot, self.folder = False, tempfile.TemporaryDirectory()
        self.learn([(0, "a"), (1, "b"), (2, "b")], False)

    def replayed(self, also_undone=None):
        """The plain model, and whether every standing change was possible."""
        undone, plain = {also_undone}, Plain()
        for id_, entry in reversed(self.log.items()):
            if isinstance(entry, int) and id_ not in undone:
                undone.add(entry)
        standing = [e for i, e in self.log.items() if i not in undone and isinstance(e, tuple)]
        return plain, all([verb(plain, *arguments) for verb, *arguments in standing])  # noqa: C419

    def attempt(self, call, verb, *arguments):
        possible = verb(self.replayed()[0], *arguments)
        before = {change.id for change in self.model.history()}
        try:
            call()
        except EverkenError:
            assert not possible
            return
        assert possible
        for change in self.model.history()[:1]:
            if change.id not in before:
                self.log[change.id] = (verb, *arguments)

    @rule(pairs=lessons, relabel=st.booleans())
    def learn(self, pairs, relabel):
        self.attempt(lambda: teach(self.model, pairs, relabel), Plain.learn, pairs, relabel)

    @rule(data=st.data(), weights=st.sampled_from([b"one tuning", b"another"]))
    def tune(self, data, weights):
        if held := sorted(self.replayed()[0].rows()):
            shaped = data.draw(st.sets(st.sampled_from(held), min_size=1, max_size=3))
            self.erase_tuning()
            self.tuning = tune(self.model, weights, shaped).id, shaped
            self.log[self.tuning[0]] = (Plain.tune, weights, shaped)

    @initialize(data=st.data(), tuned=st.booleans())
    def begin(self, data, tuned):
        if tuned:
            self.tune(data, b"one tuning")

    def erase_tuning(self):
        if self.tuning and self.tuning[0]:
            del self.log[self.tuning[0]]
        elif self.tuning:
            self.log[0][1].weights = None
        self.tuning = None

    @rule(precision=st.sampled_from([None, 0.8, 0.9]), traffic=st.just([]) | lessons)
    def require(self, precision, traffic):
        if not (plain := self.replayed()[0]).predicts():
            return
        sample = examples(traffic) if traffic and precision else None
        call = lambda: self.model.require(precision, on=sample)  # noqa: E731
        self.attempt(call, Plain.require, precision, traffic or plain.traffic)

    @rule(
        pairs=lessons,
        described=st.dictionaries(names, st.just("theirs"), max_size=1),
        alike=st.booleans(),
    )
    def merge(self, pairs, described, alike):
        other, plain = afresh(pairs, described, "gemcl"), self.replayed()[0]
        if alike and plain.weights:
            tune(other, plain.weights, set())
        own, untunes = plain.described, bool(plain.weights and not alike)
        if any(own.get(label, text) != text for label, text in described.items()):
            with pytest.raises(EverkenError, match="describes"):
                self.model.merge(other)
        else:
            self.attempt(lambda: self.model.merge(other), Plain.merge, pairs, described, untunes)

    @rule(row=rows, label=labels, old=st.none() | labels)
    def relabel(self, row, label, old):
        call = lambda: self.model.relabel(IDS[row], label, old=old)  # noqa: E731
        self.attempt(call, Plain.relabel, row, label, old)

    @rule(old=labels, new=labels, merge=st.booleans())
    def rename(self, old, new, merge):
        call = lambda: self.model.rename(old, new, merge=merge)  # noqa: E731
        self.attempt(call, Plain.rename, old, new, merge)

    @rule(label=names, text=st.sampled_from(["one thing", "another"]))
    def describe(self, label, text):
        self.attempt(lambda: self.model.describe(label, text), Plain.describe, label, text)

    @rule(head=heads)
    def set_head(self, head):
        self.model.set_head(head)
        self.head = head

    @rule(row=rows, label=st.none() | labels, keep=st.booleans())
    def forget_an_example(self, row, label, keep):
        plain = self.replayed()[0]
        if label is None or label in plain.classes():
            pairs = {pair for pair in plain.held if pair[0] == row and label in (None, pair[1])}
            gone = self.model.forget(examples([(row, "")]), label=label, keep_tuning=keep)
            assert sum(gone.values()) == len(pairs)
            self.note_forgetting(pairs, None, {row for row, _ in pairs}, keep)

    @rule(label=labels, keep=st.booleans())
    def forget_a_class(self, label, keep):
        if label in (plain := self.replayed()[0]).classes():
            self.model.forget(label=label, keep_tuning=keep)
            self.note_forgetting((), label, {row for row, c in plain.held if c == label}, keep)

    @rule()
    def forget_the_history(self):
        plain = self.replayed()[0]
        self.model.forget_history()
        self.log, self.forgot = {0: (Plain.become, plain)}, True
        self.tuning = (0, plain.shaped) if plain.weights else None

    @rule()
    def save_over_the_backup(self):
        self.model.save(path := os.path.join(self.folder.name, "backup.ken"))
        assert Classifier(path).history() == self.model.history()

    @rule()
    def publish(self):
        if self.replayed()[0].predicts() and not find_head(self.head).most_examples:
            public = Classifier(self.model.publish(os.path.join(self.folder.name, "public.ken")))
            assert public.predict(QUERIES) == self.model.predict(QUERIES)
            assert public.check().repaired is None
            assert b"row1" not in public.path.read_bytes()
            with pytest.raises(EverkenError, match="published"):
                teach(public, [(0, "a")])

    def teardown(self):
        self.folder.cleanup()

    def note_forgetting(self, pairs, label, left, keep):
        held = self.model._model.recall(DIGESTS)
        erased = {row for row in range(len(POOL)) if DIGESTS[row] not in held}
        if self.tuning and self.tuning[1] & (left | erased) and not keep:
            self.erase_tuning()
        self.tuning = self.tuning and (self.tuning[0], self.tuning[1] - erased)
        self.log[object()], self.forgot = (Plain.forget, erased, pairs, label), True

    @rule(data=st.data())
    def undo(self, data):
        if not (open_ := [c.id for c in self.model.history() if not (c.undone or c.final)]):
            return
        change = data.draw(st.sampled_from(open_))
        root = change
        while isinstance(self.log.get(root), int):
            root = self.log[root]
        possible = root in self.log and self.replayed(also_undone=change)[1]
        try:
            self.log[self.model.undo(change).id] = change
        except EverkenError as error:
            assert "damaged" not in str(error)
            assert self.forgot or not possible
        else:
            assert self.forgot or possible

    @invariant()
    def equals_a_model_taught_afresh(self):
        plain = self.replayed()[0]
        held = {(IDS.index(example.id), example.label) for example in self.model.examples()}
        assert (held, self.model.info()["descriptions"]) == (plain.held, plain.described)
        assert self.model.check().repaired is None
        spec = self.model.encoder
        assert spec == (spec.tuned(plain.weights) if plain.weights else spec.untuned())
        with parts_of(self.model)[0].reading() as tables:
            precision, sample = requirement_of(tables) or (None, None)
        traffic = (
            set(zip(map(DIGESTS.index, sample.digests), sample.labels, strict=True))
            if sample
            else set()
        )
        fair = {pair for pair in plain.traffic if pair[0] not in plain.rows()}
        assert (precision, traffic) == (plain.precision, fair)
        # Beside the largest row the other classes differ only by rounding, so while it is held,
        # `check` alone compares the statistics with fresh ones.
        if plain.predicts() and len(POOL) - 1 not in plain.rows():
            described = {label: text for label, text in plain.described.items() if label != UNKNOWN}
            fresh = afresh(sorted(plain.held), described, self.head)
            if plain.weights:
                tune(fresh, plain.weights, plain.shaped & plain.rows())
            np.testing.assert_allclose(answers(self.model), answers(fresh), atol=1e-4)


def examples(pairs):
    """As `embed` writes them: with the texts that a tuned model encodes again."""
    chosen, labels = map(list, zip(*pairs, strict=True))
    digests, texts = ([column[row] for row in chosen] for column in (DIGESTS, TEXTS))
    return Vectors("input", POOL[chosen], labels, digests=digests, texts=texts)


def teach(model, pairs, relabel=False):
    model.learn(examples(pairs), relabel=relabel)


def tune(model, weights, shaped):
    return apply_tuning(*parts_of(model), weights, [DIGESTS[row] for row in shaped], {})


def afresh(pairs, described, head):
    model = Classifier(encoder="words", head=head)
    teach(model, pairs)
    if described:
        model.describe(described)
    return model


def answers(model):
    return [
        [-1 if p.familiarity is None else p.familiarity]
        + [c.probability for c in sorted(p.top, key=lambda c: c.label)]
        for p in model.predict(QUERIES, top=9)
    ]


def test_any_sequence_of_verbs(toys, monkeypatch):
    def encode(self, texts):
        return POOL[list(map(TEXTS.index, texts))] if texts[0] in TEXTS else words(self, texts)

    words = toys["words"].encode
    monkeypatch.setattr(toys["words"], "encode", encode)
    monkeypatch.setenv("EVERKEN_CACHE_MB", "0")
    sequences = int(os.environ.get("EVERKEN_SEQUENCES", 15))
    with warnings.catch_warnings(action="ignore"):
        run_state_machine_as_test(
            AnySequence,
            settings=settings(
                max_examples=sequences, stateful_step_count=25, phases=[Phase.generate]
            ),
        )
