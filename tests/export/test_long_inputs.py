"""An exported graph reads long inputs as `predict` does."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from everken import Classifier, Text, prepare
from everken.export import export_onnx

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")

ASIDE = "It has been a busy week at the office, and the weather did not help. "
TEXTS = [
    "my card has not arrived",
    f"Hello,\n{ASIDE * 30}I was charged twice for one payment. It is on my statement.\nRegards",
    "> How do I change my PIN?\n> Thanks.\nThat worked. Now where is my refund?",
    "我的卡还没有到。请帮我查一下。谢谢。",
    "Top up failed. The exchange rate is wrong. Please close my account.",
]


def exported(model, path):
    export_onnx(model, path)
    onnx.checker.check_model(path)
    return onnxruntime.InferenceSession(path)


def assert_agrees(session, feed, predictions):
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    probabilities, familiarity, *answers = session.run(None, feed)
    assert [labels[c] for c in probabilities.argmax(1)] == [p.label for p in predictions]
    found = np.column_stack([probabilities.max(1), familiarity])
    expected = np.array([(p.probability, p.familiarity) for p in predictions], float)
    np.testing.assert_allclose(found, expected, atol=5e-3)
    for numbers in answers:
        assert [None if n < 0 else labels[n] for n in numbers] == [p.answer for p in predictions]


def test_long_quoted_and_unreadable_texts(data, tmp_path):
    model = Classifier(encoder="text")
    model.learn(data / "banking77" / "train.csv", shots=3)
    model.require(0.6)
    session, predictions = exported(model, tmp_path / "m.onnx"), model.predict(TEXTS)
    assert predictions[1].answer == "transaction_charged_twice"
    assert (predictions[3].familiarity, predictions[3].answer) == (0, None)
    assert_agrees(session, prepare(TEXTS, session), predictions)
    for text, prediction in zip(TEXTS, predictions, strict=True):
        assert_agrees(session, prepare(text, session), [prediction])

    # A program that knows nothing of windows gives a mask of ones and zeros.
    about = session.get_modelmeta().custom_metadata_map
    plain = prepare(TEXTS, {key: about[key] for key in ("text", "tokenizer")})
    assert set(plain["attention_mask"].flat) == {0, 1}
    assert_agrees(session, plain, model.predict(model.embed(list(map(Text, TEXTS)))))


@pytest.mark.parametrize("shots", [1, 6])  # one is too few to judge familiarity
def test_wide_and_tall_photos(tiny_encoder, photos, tmp_path, shots):
    model = Classifier(encoder=tiny_encoder)
    model.learn(photos, shots=shots)
    red = np.array(Image.open(photos / "red" / "0.png"))
    noise = np.random.default_rng(0).integers(256, size=(4, *red.shape), dtype=np.uint8)
    pictures = [red, np.hstack([red, *noise[:2]]), 0 * red, np.vstack([*noise, red])]
    pictures = list(map(Image.fromarray, pictures))
    session, predictions = exported(model, tmp_path / "m.onnx"), model.predict(pictures)
    assert [p.window for p in predictions] == [None, (0, 0, 28, 28), None, (0, 112, 28, 140)]
    assert_agrees(session, prepare(pictures, session), predictions)
    assert_agrees(session, {"pixels": red[None]}, predictions[:1])
    # A black square is a window like any other, and only the graph's padding is wholly black.
    barred = prepare(Image.fromarray(np.hstack([0 * red, noise[0], 0 * red])), session)["pixels"]
    assert barred.reshape(5, -1).max(1)[[1, 4]].tolist() == [1, 1]


def test_a_model_that_reads_one_square_exports_no_windows(tiny_encoder, photos, tmp_path):
    model = Classifier(encoder=tiny_encoder, fit="squash")
    model.learn(photos)
    wide = Image.open(photos / "red" / "0.png").resize((90, 28))
    feed = prepare(wide, session := exported(model, tmp_path / "m.onnx"))
    assert feed["pixels"].shape == (1, 28, 28, 3)
    assert_agrees(session, feed, model.predict(wide))
