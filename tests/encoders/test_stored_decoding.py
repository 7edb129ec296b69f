"""Models that were taught under an earlier decoding of photos, and are asked under today's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from everken import Classifier
from everken.encoders import EncoderSpec, identify
from everken.encoders.spec import fingerprint_of
from everken.sources.items import digest_of
from everken.store.cache import EmbeddingCache

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
ENCODERS = {
    "handwriting": None,
    "experts": "mixture",
    "backbone": "backbone",
    "backbone-int8": "backbone",
}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "release-0.1", tmp_path / "release"))


@pytest.mark.parametrize("name", ENCODERS)
def test_a_stored_model_keeps_its_fingerprint_and_is_right_as_often(name):
    """One of the queries is transparent."""
    then = json.loads(Path("expected.json").read_text())[name]
    model = Classifier(f"{name}.ken", encoder=ENCODERS[name])
    assert model.info()["encoder"]["fingerprint"] == then["info"]["encoder"]["fingerprint"]
    right_then = sum(one["label"] == Path(one["source"]).stem for one in then["answers"])
    right_now = sum(one.label == Path(one.source).stem for one in model.predict("queries"))
    assert right_now >= right_then > 0


@pytest.mark.parametrize("decoding", [{}, {"decoding": 1}, {"decoding": 2}])
def test_a_record_of_any_decoding_is_todays_encoder(decoding):
    record = json.loads((spec := identify("handwriting")).to_json())
    record["preprocessing"] |= decoding
    assert EncoderSpec.from_json(json.dumps(record), "m.ken") == spec


def test_a_stored_model_sees_white_ink_and_takes_no_embedding_of_the_first_decoding():
    chalk = Image.new("RGBA", (40, 40), (255, 255, 255, 0))
    ImageDraw.Draw(chalk).line((5, 5, 35, 35), "white", 3)
    chalk.save("chalk.png")
    Image.alpha_composite(Image.new("RGBA", (40, 40), "black"), chalk).save("board.png")
    model, spec = Classifier("handwriting.ken"), identify("handwriting")
    blank = model.embed(Image.new("RGB", (40, 40), "white"))[0]  # what the first decoding saw
    first, todays = (fingerprint_of(spec.fingerprint, number, "bicubic") for number in (1, 2))
    EmbeddingCache.shared().put(digest_of(Path("chalk.png").read_bytes()), first, blank)

    seen = model.embed("chalk.png")
    np.testing.assert_array_equal(seen, model.embed("board.png"))
    assert not np.allclose(seen, blank) and spec.cache_key == todays
