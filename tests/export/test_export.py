import json
import os
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from everken import Classifier, EverkenError, EverkenWarning, Text, prepare
from everken.export import export_encoder, export_onnx, write_report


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
    manual = (Path(__file__).parents[2] / "docs" / "how-to" / "export.md").read_text()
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
    with (
        pytest.warns(EverkenWarning, match="familiarity is NaN"),
        pytest.warns(EverkenWarning, match="give away their embeddings: 'only'"),
    ):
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


@pytest.fixture
def shop(photos, tmp_path):
    model = Classifier(tmp_path / "shop.ken", encoder="handwriting")
    model.learn(photos)
    return model


def export_everything(model, photos, folder):
    export_onnx(model, folder / "m.onnx")
    export_encoder(model, folder / "encoder")
    write_report(model.evaluate(photos), folder / "r.html", model=model.path)


@pytest.mark.skipif(os.name != "posix", reason="these are POSIX permissions")
@pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
def test_no_export_is_more_readable_than_its_model(shop, photos, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "m.onnx").touch()
    (out / "m.onnx").chmod(0o666)
    shop.path.chmod(0o600)
    export_everything(shop, photos, out)
    write_report(shop.evaluate(photos), out / "of-no-model.html")
    written = list(out.rglob("*"))
    assert len(written) == 6 and not [path for path in written if path.stat().st_mode & 0o077]
    shop.path.chmod(0o644)
    write_report(shop.evaluate(photos), tmp_path / "open.html", model=shop.path)
    (tmp_path / "usual").touch()
    assert (tmp_path / "open.html").stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
def test_no_file_is_open_when_it_is_replaced_or_deleted(
    shop, photos, tiny_encoder, tmp_path, monkeypatch
):
    """Windows refuses both. A mapped file counts as open."""
    psutil, checked = pytest.importorskip("psutil"), []

    def watched(call):
        def checking(*paths, **options):
            process = psutil.Process()
            held = {one.path for one in (*process.open_files(), *process.memory_maps())}
            for place in map(os.path.realpath, paths):
                assert not [path for path in held if Path(path).is_relative_to(place)]
            checked.append(call.__name__)
            return call(*paths, **options)

        return checking

    monkeypatch.setenv("EVERKEN_CACHE", str(tmp_path / "cache"))
    for name in ("replace", "rename", "unlink", "remove"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    Classifier(encoder=tiny_encoder).embed(photos / "red")  # which fills the cache of graphs
    export_everything(shop, photos, tmp_path)
    export_onnx(shop, tmp_path / "m.onnx")
    write_report(shop.evaluate(photos), tmp_path / "r.html")
    assert checked.count("replace") >= 5 and "rename" in checked


def test_a_graph_replaces_only_its_own_models(clusters, tmp_path):
    model, path = Classifier(), tmp_path / "m.onnx"
    model.learn(*clusters(3, 10))
    export_onnx(model, path)
    graph = onnx.load(path)
    about = {entry.key: entry.value for entry in graph.metadata_props}

    def graph_with(**changes):
        changed = {key: value for key, value in (about | changes).items() if value}
        onnx.helper.set_model_props(graph, changed)
        return graph.SerializeToString()

    model.learn(*clusters(4, 10))
    for content in (
        b"notes",
        graph_with(origin=None, labels='["cat"]'),
        graph_with(origin='{"identity": "another", "examples": "others"}'),
        graph_with(origin=None, encoder_fingerprint='"another"'),
        graph_with(**dict.fromkeys(about)),
    ):
        path.write_bytes(content)
        with pytest.raises(EverkenError, match="is not a graph of"):
            export_onnx(model, path)
        assert path.read_bytes() == content
    for content, overwrite in [(graph_with(origin=None), False), (b"notes", True)]:
        path.write_bytes(content)
        export_onnx(model, path, overwrite=overwrite)
        assert b'"c3"' in path.read_bytes()
    rerun = Classifier()
    rerun.merge(model)
    export_onnx(rerun, path)


@pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
def test_a_report_and_the_demos_plot_replace_only_their_own_kind(shop, photos, tmp_path, run):
    before, result = shop.path.read_bytes(), shop.evaluate(photos)
    with pytest.raises(EverkenError, match="is not a report"):
        write_report(result, shop.path)
    assert shop.path.read_bytes() == before
    (page := tmp_path / "r.html").write_text("<!doctype html><title>Mine</title>")
    write_report(result, page, overwrite=True)
    write_report(result, page, title="again")
    assert "Evaluation of again" in page.read_text()
    refused = run("demo", "--out", photo := photos / "red" / "0.png")
    assert refused.code == 1 and "is not a plot" in refused.err
    assert Image.open(photo).size == (28, 28)
    assert run("demo", "--out", photo, "--overwrite").code == run("demo", "--out", photo).code == 0
