"""Naming encoders, recording them, and those of other packages."""

import json
from dataclasses import replace
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from everken import EverkenError
from everken.embed.graph_inputs import prepare
from everken.encoders import (
    EncoderSpec,
    Preprocessing,
    identify,
    open_encoder,
    photo_pixels,
    relocate,
    vector_spec,
)
from everken.encoders.check import check_encoder
from everken.encoders.presets import BUNDLED, PRESETS
from everken.registry import Registry

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_trained_encoders_keep_the_fingerprints_of_version_1():
    assert identify("handwriting").fingerprint.startswith("a93ca8a553d27a5f40566962dde47281")
    assert identify("handwriting2").fingerprint.startswith("d8ead9192bbb441c65bede1fe3207bd8")
    folder = identify(str(FIXTURES / "encoder-v1"))
    assert folder.fingerprint.startswith("c3fa9aab962483181d6d00160ed17a66")


def test_dinov2_keeps_the_fingerprints_of_version_1(data):
    spec = identify("dinov2")
    assert spec == identify("facebook/dinov2-small")
    assert spec.fingerprint.startswith("3adb26fe69e6363747cbaf5db1e68eb7")
    earlier_int8 = open_encoder(replace(spec, int8=True))
    assert earlier_int8.fingerprint_in(earlier_int8.locate()) == PRESETS["dinov2"].fingerprints[1]
    assert open_encoder(spec).checked_folder().name == PRESETS["dinov2"].revision


def test_a_preset_records_what_inspecting_its_files_finds(data):
    folder = open_encoder(spec := identify("dinov2")).locate()
    found = identify(str(folder))
    assert found == replace(spec, name=found.name, revision=None, head_settings={})


def test_a_folder_wins_over_a_short_name_only_if_it_holds_an_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").mkdir()
    stored = replace(identify("handwriting"), name=PRESETS["text"].name)
    assert relocate(stored, "text", "m.ken") is stored
    (tmp_path / "dinov2").symlink_to(FIXTURES / "encoder-v1")
    assert identify("dinov2").kind == "folder"


@pytest.mark.parametrize("name", ["handwriting", "handwriting2"])
def test_a_users_encoder_wins_over_a_bundled_name_but_not_in_a_stored_model(
    name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir()
    bundled = identify(name)
    assert bundled.name == name
    (tmp_path / name).rmdir()
    (tmp_path / name).symlink_to(FIXTURES / "encoder-v1")
    assert identify(name) == identify(str(FIXTURES / "encoder-v1"))
    assert open_encoder(bundled).checked_folder() == BUNDLED[name]


def test_records_are_versioned():
    spec = identify("handwriting", fit="pad")
    record = json.loads(spec.to_json())
    assert EncoderSpec.from_json(spec.to_json(), "m.ken") == spec
    with pytest.raises(EverkenError, match="newer everken"):
        EncoderSpec.from_json(json.dumps(record | {"version": 4}), "m.ken")
    for damaged in ("", "[]", "{}", json.dumps(record | {"text": {"colour": 1}})):
        with pytest.raises(EverkenError, match=r"m\.ken: its record of the encoder is damaged"):
            EncoderSpec.from_json(damaged, "m.ken")


def test_a_record_of_version_2_still_reads():
    spec = EncoderSpec.from_json((FIXTURES / "encoder-record-v2.json").read_text(), "m.ken")
    assert (spec.reads, spec.reads_names, spec.dim) == ("photos", True, 768)
    assert (spec.preprocessing.fit, spec.preprocessing.resample) == ("pad", "bilinear")


def test_each_fit_is_an_encoder_of_its_own_and_only_crop_loses_the_edges():
    specs = {fit: identify("handwriting", fit=fit) for fit in ("crop", "pad", "squash")}
    assert len({spec.fingerprint for spec in specs.values()}) == 3
    assert replace(specs["crop"], windows=True) == identify("handwriting")
    photo = Image.new("RGB", (300, 100), "white")
    photo.paste("black", (20, 20, 70, 80))
    for fit, spec in specs.items():
        pixels = open_encoder(spec).prepare(photo, "photo")
        assert (pixels.min() < 128) == (fit != "crop")
        metadata = {"preprocessing": json.dumps(json.loads(spec.to_json())["preprocessing"])}
        np.testing.assert_array_equal(prepare(photo, metadata)["pixels"], pixels[None])
    with pytest.raises(EverkenError, match="one of crop, pad, squash"):
        identify("handwriting", fit="stretch")


def test_prepare_reads_the_metadata_of_version_1(photos):
    record = {"size": 28, "channels": 3, "mean": [0] * 3, "std": [1] * 3}
    record |= {"crop": "central square", "resize": "bicubic"}
    paths = [photos / "red" / "0.png", photos / "blue" / "1.png"]
    found = prepare(paths, {"preprocessing": json.dumps(record)})["pixels"]
    np.testing.assert_array_equal(found, [np.asarray(Image.open(path)) for path in paths])
    with pytest.raises(EverkenError, match="give it `embeddings`"):
        prepare(paths, {"preprocessing": "null"})


def test_a_model_of_vectors_reads_no_photos():
    with pytest.raises(EverkenError, match="the model holds plain vectors"):
        open_encoder(vector_spec(4)).prepare(b"", "a.jpg")
    with pytest.raises(EverkenError, match="plain vectors of width 4, not handwriting"):
        relocate(vector_spec(4), "handwriting", "m.ken")


class Colours:
    batch, workers = 16, 1

    @staticmethod
    def identify():
        preprocessing = Preprocessing(4, 3, [0.0] * 3, [1.0] * 3)
        return EncoderSpec("colours", "plugin", "colours-1", 48, preprocessing)

    def __init__(self, spec, device=None):
        self.spec = spec

    def load(self):
        pass

    def prepare(self, content, name):
        return photo_pixels(content, name, self.spec.preprocessing)

    def encode(self, prepared):
        return np.stack(prepared).reshape(-1, 48).astype(np.float32) / 255

    def to_onnx(self):
        raise EverkenError("colours cannot be exported")


def test_another_packages_encoder_is_found_by_its_entry_point(monkeypatch):
    offered = {"colours": EntryPoint("colours", f"{__name__}:Colours", "everken.encoders")}
    monkeypatch.setattr(Registry, "_entry_points", lambda self: offered)
    spec = identify("colours", fit="squash")
    assert isinstance(open_encoder(spec), Colours)
    check_encoder("colours", export=False)
    with pytest.raises(EverkenError, match="the model's encoder is"):
        open_encoder(replace(spec, fingerprint="colours-0"))
    offered.clear()
    with pytest.raises(EverkenError, match="no installed package offers"):
        open_encoder(spec)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda z: z.astype(np.float64), "float32"),
        (lambda z: z[:, :3], "float32 array"),
        (lambda z: z * np.nan, "finite"),
        (lambda z: z * 0, "embed differently"),
        (lambda z: z + np.random.default_rng().random(z.shape, np.float32), "the same each time"),
        (lambda z: z / z.sum(), "depend on its batch"),
    ],
)
def test_the_check_names_an_encoders_fault(spoil, fault):
    class Spoilt(Colours):
        def encode(self, prepared):
            return spoil(super().encode(prepared))

    with pytest.raises(EverkenError, match=f"the encoder Spoilt: .*{fault}"):
        check_encoder(Spoilt, export=False)


def test_a_tuning_makes_another_encoder_and_can_be_taken_off():
    spec = identify("handwriting")
    one, other = spec.tuned(b"one"), spec.tuned(b"other")
    assert len({each.cache_key for each in (spec, one, other)}) == 3
    assert one.tuned(b"other") == other
    assert EncoderSpec.from_json(one.to_json(), "a model").untuned() == spec
