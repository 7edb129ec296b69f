import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from everken import Classifier, EverkenError, EverkenWarning
from everken.encoders import identify, open_encoder
from everken.encoders.presets import PRESETS
from everken.encoders.runtimes.onnx_runtime import OnnxRuntime
from everken.store.cache import EmbeddingCache


@pytest.fixture
def encoded(monkeypatch):
    """The size of each batch that reaches the encoder."""
    batches, call = [], OnnxRuntime.__call__

    def counting(self, pixels):
        batches.append(len(pixels))
        return call(self, pixels)

    monkeypatch.setattr(OnnxRuntime, "__call__", counting)
    return batches


@pytest.mark.parametrize("convert_here", [False])  # the one test of the converter's own process
def test_every_runtime_equals_plain_transformers(tiny_encoder, photos, tmp_path, monkeypatch):
    from transformers import AutoModel

    monkeypatch.setenv("EVERKEN_CACHE", str(tmp_path / "cache"))
    pixels = np.stack([np.asarray(Image.open(path)) for path in sorted(photos.glob("*/*"))])
    x = (torch.tensor(pixels).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
    tokens = AutoModel.from_pretrained(tiny_encoder)(x).last_hidden_state[:, 0].detach()
    expected = torch.nn.functional.normalize(tokens)
    for device, is_known in (("cpu", True), ("cpu", False), ("torch-cpu", True)):
        monkeypatch.setattr("everken.encoders.base.is_known", lambda _, known=is_known: known)
        encoder = open_encoder(identify(str(tiny_encoder)), device)
        np.testing.assert_allclose(encoder.encode(list(pixels)), expected, atol=1e-5)
    assert len(list(tmp_path.glob("cache/graphs/*/*.onnx"))) == 2


def test_paths_images_bytes_and_arrays_are_one_photo(tiny_encoder, photos):
    path = photos / "red" / "0.png"
    pixels = np.asarray(Image.open(path))
    forms = [
        path,
        str(path),
        path.read_bytes(),
        Image.open(path),
        pixels,
        pixels / 255,
        pixels[None],
    ]
    found = Classifier(encoder=tiny_encoder).embed(forms)
    np.testing.assert_array_equal(found, np.repeat(found[:1], len(forms), axis=0))


def test_known_photos_are_not_encoded_again(tiny_encoder, photos, tmp_path, encoded):
    model = Classifier(path := tmp_path / "m.ken", encoder=tiny_encoder)
    assert model.learn(photos).encoded == sum(encoded) == 18
    before = path.read_bytes()
    assert Classifier(path).learn(photos).already_known == 18
    assert path.read_bytes() == before
    assert model.learn(photos / "red" / "0.png", "pink", relabel=True).relabelled == 1
    model.set_head("gemcl")
    assert model.forget(photos / "green") == {"green": 6}
    assert sum(encoded) == 18


def test_a_lesson_does_not_open_the_model_for_each_example(tiny_encoder, photos, monkeypatch):
    model, asked = Classifier(encoder=tiny_encoder), []
    model.learn(photos)
    recall = model._model.recall
    monkeypatch.setattr(
        model._model, "recall", lambda some: asked.append(len(some)) or recall(some)
    )
    assert model.learn(photos).already_known == 18
    assert asked == [16, 2]


def test_a_failed_lesson_changes_nothing_and_keeps_its_work(tiny_encoder, photos, tmp_path):
    (photos / "red" / "9.jpg").write_bytes(b"\xff\xd8\xff\xe0 cut short")
    model = Classifier(tmp_path / "m.ken", encoder=tiny_encoder)
    with pytest.raises(EverkenError, match=r"9\.jpg"):
        model.learn(photos)
    assert not model.path.exists()
    damaged, torn, *_ = sorted(EmbeddingCache.shared().folder.glob("*/*"))
    damaged.write_bytes(b"x" + damaged.read_bytes()[1:])
    torn.write_bytes(torn.read_bytes()[:-3])
    lesson = model.learn(photos, skip_bad=True)
    assert (lesson.encoded, len(lesson.skipped), sum(lesson.added.values())) == (2, 1, 18)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.ken", "photos"]


def test_a_model_taught_from_npz_reads_and_recognises_photos(tiny_encoder, photos, tmp_path):
    Classifier(encoder=tiny_encoder).embed(photos, out=tmp_path / "e.npz")
    model = Classifier()
    model.learn(tmp_path / "e.npz")
    assert model.evaluate(photos).accuracy == 1
    assert model.learn(photos).already_known == 18
    np.savez(tmp_path / "anon.npz", embeddings=np.ones((1, 16)))
    with pytest.warns(EverkenWarning, match="names no encoder"):
        model.predict(tmp_path / "anon.npz")


def test_an_encoder_may_move_but_not_change(tiny_encoder, photos, tmp_path):
    shutil.copytree(tiny_encoder, here := tmp_path / "here")
    Classifier(path := tmp_path / "m.ken", encoder=here).learn(photos)
    there = here.rename(tmp_path / "there")
    with pytest.raises(EverkenError, match="if it has moved"):
        Classifier(path).predict(photos)
    Classifier(path, encoder=there).learn(photos)
    assert Classifier(path).evaluate(photos).accuracy == 1
    weights = there / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\1")
    for encoder in (None, "handwriting", "identity"):
        with pytest.raises(EverkenError, match="the model's encoder is"):
            Classifier(path, encoder=encoder).predict(photos)


def test_a_missing_device_is_named(tiny_encoder, photos):
    with pytest.raises(EverkenError, match="cuda:99"):
        Classifier(encoder=tiny_encoder, device="cuda:99").learn(photos)


@pytest.mark.parametrize(
    ("encoder", "device"), [("dinov2", None), ("microsoft/resnet-50", "torch-cpu")]
)
def test_hub_encoders_tell_real_products_apart(data, encoder, device):
    products = ["Banana", "Arla-Standard-Milk", "Red-Bell-Pepper"]
    model = Classifier(encoder=encoder, device=device)
    model.learn([data / "grocery" / "train" / name for name in products], shots=3)
    tests = [sorted((data / "grocery" / "test" / name).iterdir())[0] for name in products]
    assert [prediction.label for prediction in model.predict(tests)] == products
    assert model.info()["head"] == "pooled"


def test_the_default_encoder_tells_one_dairys_cartons_apart(data, tmp_path):
    """Ten grocery products that look alike. It gets 33 of these 40 right, and dinov2 15."""
    taught, asked = (sorted((data / "grocery" / part).glob("Arla-*")) for part in ("train", "test"))
    queries = [photo for product in asked for photo in sorted(product.iterdir())[:4]]
    model = Classifier(tmp_path / "shop.ken")
    model.learn(taught, shots=4)
    assert model.info()["encoder"]["name"] == PRESETS["siglip2"].name
    assert model.evaluate(queries, [photo.parent.name for photo in queries]).accuracy >= 0.8


def test_an_existing_model_keeps_its_encoder(tiny_encoder, photos, tmp_path):
    Classifier(path := tmp_path / "m.ken", encoder=tiny_encoder).learn(photos / "red")
    Classifier(path).learn(photos)
    assert Classifier(path).info()["encoder"]["name"] == str(tiny_encoder)


def test_embeddings_never_bring_the_default_encoder():
    (model := Classifier(int8=True)).learn(np.eye(768)[:2], ["a", "b"])
    assert model.encoder.reads == "vectors"
