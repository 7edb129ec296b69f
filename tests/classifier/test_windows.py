# ruff: noqa: B023
import hashlib

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from everken import Classifier, EverkenError, Text
from everken.classifier import parts_of
from everken.encoders import EncoderSpec, TextSettings
from everken.inference.windows import weighed
from everken.maths.arrays import unit_rows
from everken.model.load import to_audit

pytestmark = pytest.mark.filterwarnings("ignore::everken.errors.EverkenWarning")

TOPICS = {
    "card": "card late missing post",
    "pin": "pin code blocked reset",
    "fee": "fee extra high charge",
}
CHATTER = [f"Chat{n} about{n} things{n}." for n in range(12)]


@pytest.fixture(autouse=True)
def _wide_words(toys, monkeypatch):
    """With enough features that unrelated words are nearly at right angles."""

    def vector(word):
        seed = hashlib.sha256(word.strip(".,").lower().encode()).digest()
        return np.random.default_rng(list(seed)).normal(size=96)

    known = {}

    def encode(self, prepared):
        words = [text.split() for text in prepared]
        known.update((w, vector(w)) for some in words for w in some if w not in known)
        z = np.array([sum(map(known.get, some)) for some in words], np.float32)
        return z / np.linalg.norm(z, axis=1, keepdims=True)

    spec = EncoderSpec("words", "plugin", "wide", 96, text=TextSettings(64))
    monkeypatch.setattr(toys["words"], "identify", lambda: spec)
    monkeypatch.setattr(toys["words"], "encode", encode)


def request(label, seed):
    words = np.random.default_rng(seed).permutation(TOPICS[label].split())[:3]
    return f"{' '.join(words)} n{seed}."


def mail(label, seed):
    rng = np.random.default_rng([seed, len(TOPICS[label])])
    lines = list(rng.choice(CHATTER, 6, replace=False))
    lines.insert(rng.integers(7), request(label, seed))
    return Text("Hello,\n" + " ".join(lines) + "\nBest regards,", label)


def mails(count, first=0):
    return [mail(label, seed) for seed in range(first, first + count) for label in TOPICS]


def taught(examples, **options):
    (model := Classifier(encoder="words", **options)).learn(examples)
    return model


def vectors(model):
    with parts_of(model)[0].reading() as tables:
        rows = tables.first_by_digest(10_000)
    return {(row.digest, row.label): row.embedding for row in rows.each()}


def assert_same(model, other):
    ours, theirs = vectors(model), vectors(other)
    assert list(ours) == list(theirs)
    np.testing.assert_array_equal(list(ours.values()), list(theirs.values()))
    model.check()


@pytest.mark.parametrize("names", [True, False])
def test_a_taught_email_stands_for_its_request(names):
    model = taught(examples := mails(6), names=names)
    wanted = model.embed([Text(request(label, seed)) for seed in range(6) for label in TOPICS])
    found = [vectors(model)[one.digest, one.label] for one in examples]
    assert np.sum(found * wanted, axis=1).min() > 0.9


@pytest.mark.parametrize("form", [mail, lambda label, seed: Text(request(label, seed), label)])
def test_the_request_decides_and_is_pointed_out(form):
    model = taught([form(label, seed) for seed in range(6) for label in TOPICS])
    for seed in range(100, 105):
        for label in TOPICS:
            (one,) = model.predict(mail(label, seed))
            assert one.label == label and request(label, seed) in one.text[slice(*one.window)]
            assert one.window[1] - one.window[0] < len(one.text) / 2
    assert model.evaluate(mails(5, 100)).accuracy == 1
    assert model.predict(Text("card late"))[0].window is None


def test_an_email_that_asks_for_nothing_is_unknown():
    model = taught(mails(12))
    assert model.predict(Text(" ".join(CHATTER)))[0].unknown


@settings(max_examples=12, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_history_gives_the_vectors_of_one_lesson(data, monkeypatch):
    # Samples so small that most changes leave them alone, and choose for a few examples only.
    monkeypatch.setattr("everken.model.windows._OTHERS", 3)
    monkeypatch.setattr("everken.model.windows._CLASSMATES", 2)
    pool = [*mails(5), *(Text(request(label, 50), label) for label in TOPICS)]
    model, labels = taught(pool[::2]), st.sampled_from(sorted(TOPICS))
    for _ in range(8):
        one, held = data.draw(st.sampled_from(pool)), data.draw(st.sampled_from(model.examples()))
        verbs = {
            "learn": lambda: model.learn(one),
            "mislabel": lambda: model.learn(Text(one.text, data.draw(labels), "again")),
            "relabel": lambda: model.relabel(held.id, data.draw(labels)),
            "forget": lambda: model.forget(examples=[held], label=held.label),
            "undo": lambda: model.undo(model.learn(mail("pin", 77), message="m").change),
            "merge": lambda: model.merge(taught([one, mail("fee", 78)])),
        }
        verbs[data.draw(st.sampled_from(sorted(verbs)))]()
        assert_same(model, taught([Text(e.text, e.label) for e in model.examples()[::-1]]))


def test_a_description_or_a_new_name_chooses_again():
    model, other = taught(mails(1)), Classifier(encoder="words")
    before = vectors(model)
    model.describe("card", "Chat1 Chat2 Chat3 Chat4")
    other.describe("card", "Chat1 Chat2 Chat3 Chat4")
    other.learn(mails(1))
    assert_same(model, other)
    assert any((before[key] != vector).any() for key, vector in vectors(model).items())
    model.undo()
    model.rename("pin", "other")
    assert_same(model, taught([Text(m.text, m.label.replace("pin", "other")) for m in mails(1)]))


def test_a_tuning_chooses_again_and_so_does_undoing_it(tune):
    model = taught(mails(4))
    tune(model)
    model.learn(mails(2, 10))
    assert model.evaluate(mails(5, 100)).accuracy > 0.8
    model.undo(next(change.id for change in model.history() if change.kind == "tuning"))
    assert_same(model, taught(mails(4) + mails(2, 10)))


def test_a_tuned_model_is_audited_on_the_windows_that_an_untuned_one_chooses(tune):
    model = taught(mails(25))  # more than either sample takes
    store = parts_of(model)[0]
    with store.reading() as tables:
        expected = tables.first_by_digest(99)
    tune(model)
    with store.reading() as tables:
        rows = to_audit(tables, store.fitted(tables), 99)[1]
    np.testing.assert_allclose(rows.embeddings, expected.embeddings, atol=1e-6)


def test_windows_come_from_the_cache_and_leave_it_when_forgotten():
    first = taught(mails(2))
    assert Classifier(encoder="words").learn(mails(2)).encoded == 0
    assert_same(first, taught(mails(2)))
    first.forget(mails(2)[0])
    assert Classifier(encoder="words").learn(mails(2)).encoded == 1


COLOURS = {"red": (220, 20, 20), "green": (20, 220, 20), "blue": (20, 20, 220)}


def picture(label, start, size=(90, 30)):
    image = Image.new("RGB", size, (120, 120, 120))
    image.paste(COLOURS[label], (start, 0, start + 30, 30))
    return image


@pytest.mark.parametrize(("fit", "box"), [(None, (60, 0, 90, 30)), ("crop", None), ("pad", None)])
def test_a_wide_photo_is_read_square_by_square_unless_a_fit_was_chosen(fit, box):
    model = Classifier(encoder="colours", fit=fit)
    model.learn([picture(label, 0, (30, 30)) for label in COLOURS], list(COLOURS))
    found = model.predict([picture(label, 60) for label in COLOURS])
    assert [one.window for one in found] == [box] * 3
    assert fit or [one.label for one in found] == list(COLOURS)


def test_a_damaged_wide_photo_is_one_bad_example(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(30, 90, 3), dtype=np.uint8)
    for name in ("a.png", "b.png"):
        Image.fromarray(noise).save(tmp_path / name)
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:2000])
    with pytest.raises(EverkenError, match=r"a\.png"):
        Classifier(encoder="colours").learn(tmp_path, "noise")
    lesson = Classifier(encoder="colours").learn(tmp_path, "noise", skip_bad=True)
    assert lesson.added == {"noise": 1} and len(lesson.skipped) == 1


def test_an_npz_teaches_and_asks_as_its_emails_would(tmp_path):
    Classifier(encoder="words").embed(mails(4), out=(file := tmp_path / "mails.npz"))
    assert_same(model := taught(file), taught(mails(4)))
    assert [p.window for p in model.predict(file)] == [p.window for p in model.predict(mails(4))]


@pytest.mark.parametrize("fit", [None, "crop"])
def test_reencoding_keeps_a_crop_that_was_chosen(fit, photos, tmp_path):
    (model := Classifier(encoder="colours", fit=fit)).learn(photos)
    model.reencode("nameless", tmp_path / "new.ken")
    assert Classifier(tmp_path / "new.ken").encoder.windows == (fit is None)


def test_a_quoted_request_decides_only_if_the_writer_made_none():
    model, quoted = taught(mails(6)), f"\n> {TOPICS['fee']}.\n> {CHATTER[0]}"
    found = model.predict(
        [Text(f"Hello,\n{own}{quoted}") for own in (request("pin", 9), "Thanks!")]
    )
    assert [one.label for one in found] == ["pin", "fee"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 2**32), st.integers(1, 9), st.booleans())
def test_the_weighing_equals_a_plain_loop_and_ignores_padding(seed, count, are_spans):
    rng = np.random.default_rng(seed)
    z, classes = rng.normal(size=(count, 5)), unit_rows(rng.normal(size=(3, 5)))
    filler = rng.uniform(0.1, 0.6, count)
    likeness = unit_rows(z) @ classes.T
    merit = (likeness.max(1) - filler) / 0.9
    run = [best := merit.argmax()]
    for step in (-1, 1) if are_spans and best else ():
        place = best + step
        while 0 < place < count and merit[place] > 0.12:
            run.append(place)
            place += step
    weights = np.exp(20 * (merit - merit[best]))
    weights[run] = np.maximum(weights[run], 0.8)
    agrees = likeness.argmax(1) == likeness[best].argmax()
    agrees[run] = True
    length = np.average(np.linalg.norm(z, axis=1), weights=weights)

    padded = np.vstack([z, z[:1]]), np.append(filler, np.inf)
    embedding, support, decided = weighed(*padded, 0.1, classes, are_spans)
    assert np.flatnonzero(decided).tolist() == sorted(run)
    np.testing.assert_allclose(embedding, unit_rows(weights[None] @ z)[0] * length)
    assert support == pytest.approx(np.average(agrees, weights=weights) ** 1.5 if are_spans else 1)
