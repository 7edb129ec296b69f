import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from everken import Classifier, EverkenError, EverkenWarning, Text, prepare
from everken.export import export_onnx, write_report


def assert_agrees(model, path, inputs, feed):
    session = onnxruntime.InferenceSession(path)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    probabilities, familiarity = session.run(None, feed)
    predictions = model.predict(inputs)
    assert [labels[c] for c in probabilities.argmax(1)] == [p.label for p in predictions]
    np.testing.assert_allclose(
        probabilities.max(1), [p.probability for p in predictions], atol=1e-3
    )
    expected = np.array([p.familiarity for p in predictions], float)  # NaN where it is None
    np.testing.assert_allclose(familiarity, expected, atol=1e-3)


@pytest.mark.parametrize("head", ["pooled", "kernel", "gemcl", "gemcl-map", "prototype"])
def test_every_head_exports_faithfully(clusters, tmp_path, head):
    model = Classifier(head=head)
    model.learn(*clusters(6, 10, apart=0.6))
    export_onnx(model, tmp_path / "m.onnx")
    z, _ = clusters(8, 5, seed=1)
    assert_agrees(model, tmp_path / "m.onnx", z, {"embeddings": z})


@pytest.mark.parametrize("encoder", ["tiny", "handwriting"])
def test_the_documented_script_agrees_with_predict(tiny_encoder, photos, monkeypatch, encoder):
    monkeypatch.chdir(photos.parent)
    model = Classifier(encoder=tiny_encoder if encoder == "tiny" else encoder)
    model.learn(photos, shots=5)
    export_onnx(model, "shop.onnx")
    see_through = Image.open(photos / "red" / "5.png").resize((40, 28))
    see_through.putalpha(150)
    see_through.save("photo.jpg", "PNG")
    manual = (Path(__file__).parents[2] / "docs" / "integrations.md").read_text()
    script = next(s for s in re.findall(r"```python\n(.*?)```", manual, re.S) if "shop.onnx" in s)
    exec(script, names := {})
    assert_agrees(model, "shop.onnx", "photo.jpg", names["inputs"])
    assert str(Path(__file__).parents[2]).encode() not in Path("shop.onnx").read_bytes()


def test_a_text_model_exports_with_its_descriptions(data, tmp_path):
    model = Classifier(encoder="text")
    model.learn(data / "banking77" / "train.csv", shots=2)
    model.describe("weather", "questions about rain and sunshine")
    export_onnx(model, path := tmp_path / "m.onnx")
    texts, session = ["my card has not arrived", "will it rain"], onnxruntime.InferenceSession(path)
    assert_agrees(model, path, list(map(Text, texts)), prepare(texts, session))
    assert model.predict(Text(texts[1]))[0].label == "weather"
    assert "sunshine" in session.get_modelmeta().custom_metadata_map["descriptions"]


def test_what_cannot_be_exported_is_explained(tmp_path):
    model = Classifier()
    with pytest.raises(EverkenError, match="no classes"):
        export_onnx(model, tmp_path / "m.onnx")
    model.learn([1.0, 2.0], "only")
    with pytest.warns(EverkenWarning, match="familiarity is NaN"):
        export_onnx(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    probabilities, familiarity = session.run(None, {"embeddings": np.ones((1, 2), "f4")})
    assert probabilities.tolist() == [[1]] and np.isnan(familiarity).all()


def test_the_report_keeps_text_as_text_and_survives_a_moved_photo(tiny_encoder, photos, tmp_path):
    model = Classifier(encoder=tiny_encoder)
    model.learn(photos)
    model.rename("red", hostile := "<script>alert(1)</script>")
    quoted = (photos / "blue" / "0.png").rename(photos / '"><b>.png')
    inputs = [quoted, photos / "blue" / "1.png", photos / "blue" / "2.png"]
    result = model.evaluate(inputs, [hostile, hostile, "<i>untaught"])
    (photos / "blue" / "1.png").unlink()
    write_report(result, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search('<script|"><b>\\.png|<i>untaught|https?:', page)
    assert (page.count('src="data:image/jpeg'), page.count("No photo")) == (1, 1)
