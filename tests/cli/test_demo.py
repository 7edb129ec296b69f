import re

from PIL import Image

from everken.cli.demo_photos import PHOTOS, PRODUCTS, coloured
from everken.cli.demo_pictures import RED


def answers(printed):
    """For each product's new photo, the answer after each lesson."""
    rows = [line.split() for line in printed.split("\n\n")[1].splitlines()[1:-1]]
    return {product: said for product, *said in rows}


def test_old_digits_are_kept_while_the_gradient_head_forgets(run, tmp_path):
    done = run("demo", "--out", plot := tmp_path / "plots" / "demo.png")
    ours, theirs = re.search(r"everken (\d+)%, .* head (\d+)%", done.out).groups()
    assert int(ours) > 85 and int(theirs) < 50
    assert Image.open(plot).format == "PNG"


def test_photos_are_taught_asked_and_drawn(run, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = answers(run("demo", "--photos", "--encoder", tiny_encoder).out)
    assert list(said) == PRODUCTS
    for lesson, taught in enumerate((3, 6, 7)):
        assert {row[lesson] for row in said.values()} <= {*PRODUCTS[:taught], "unknown"}
    assert Image.open("everken-demo.png").format == "PNG"


def test_the_default_encoder_names_each_photo_once_taught_and_not_before(data, run, tmp_path):
    done = run("demo", "--photos", "--out", tmp_path / "demo.png")
    assert not done.code, done.err  # Where it cannot download the encoder, this skips.
    waits = dict(zip(PRODUCTS, [0, 0, 0, 1, 1, 1, 2, 3], strict=True))
    expected = {name: ["unknown"] * n + [name] * (3 - n) for name, n in waits.items()}
    assert answers(done.out) == expected


def test_a_wrong_answer_is_drawn_in_red():
    said = ["Granny-Smith", "Lemon", "unknown", *["unknown"] * 4, "Lemon"]
    assert [colour == RED for _, colour in coloured(said, 1)] == [0, 1, 1, 0, 0, 0, 0, 1]


def test_the_photos_are_small_and_none_is_both_taught_and_asked():
    photos = [file.read_bytes() for file in PHOTOS.rglob("*.jpg")]
    assert len(set(photos)) == len(photos) == 36
    assert sum(map(len, photos)) < 500_000
