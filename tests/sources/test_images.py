import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from everken.errors import BadExample, TooLarge
from everken.sources import images
from everken.sources.images import decode, to_pixels


@pytest.fixture
def seen(data):
    def seen(name, size=None):
        image = decode((data / "image-formats" / name).read_bytes(), name, size)
        return np.asarray(image if size is None else to_pixels(image, size)).astype(int)

    return seen


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def test_every_awkward_file_decodes(data, seen):
    paths = [p for p in (data / "image-formats").glob("*/*") if "LICENSE" not in p.name]
    assert len(paths) > 150
    assert all(seen(f"{p.parent.name}/{p.name}", 32).shape == (32, 32, 3) for p in paths)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_rotation_is_applied(seen, orientation):
    upright = seen("exif_orientation/Landscape_1.jpg", 64)
    assert np.abs(seen(f"exif_orientation/Landscape_{orientation}.jpg", 64) - upright).mean() < 4


@pytest.mark.parametrize("name", ["Lab.tif", "gif", "bmp", "webp", "avif", "tif"])
def test_one_picture_looks_alike_in_every_format(seen, name):
    assert np.abs(seen(f"pillow/hopper.{name}") - seen("pillow/hopper.jpg")).mean() < 10


def test_cmyk_is_not_inverted(seen):
    difference = seen("pillow/pil_sample_cmyk.jpg") - seen("pillow/pil_sample_rgb.jpg")
    assert np.abs(difference).mean() < 40


@pytest.mark.parametrize(
    "name", ["tbbn0g04", "tbwn0g16", "tbrn2c08", "tbbn2c16", "tbbn3p08", "basn6a16", "basn4a16"]
)
def test_transparency_is_white(seen, name):
    assert seen(f"pngsuite/{name}.png")[0, 0].tolist() == [255, 255, 255]


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_not_clipped(format):
    image = Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16))
    assert np.asarray(decode(saved(image, format), "x"))[0, :, 0].tolist() == [0, 100, 255]


def test_the_first_frame_is_taken():
    red, blue = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    animation = saved(red, "GIF", save_all=True, append_images=[blue])
    assert decode(animation, "x").getpixel((0, 0)) == (255, 0, 0)


def test_a_large_jpeg_read_small_matches_one_read_whole():
    large = saved(Image.effect_mandelbrot((2000, 1500), (-2, -1, 1, 1), 30), "JPEG")
    quick, whole = decode(large, "x", 100), decode(large, "x")
    assert quick.size == (250, 188)
    assert np.abs(to_pixels(quick, 100).astype(int) - to_pixels(whole, 100)).mean() < 2


def png_header(width, height):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0), b"IDAT"]
    sealed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(sealed)


@pytest.mark.parametrize("width", [25_001, 900_000])
def test_more_than_250_megapixels_is_refused_from_the_header(width):
    with pytest.raises(TooLarge, match="250 megapixels"):
        decode(png_header(width, 10_000), "huge.png")


@pytest.mark.filterwarnings("error")
def test_250_megapixels_is_accepted():
    assert decode(saved(Image.new("L", (25_000, 10_000)), "JPEG"), "x", 224).size == (3125, 1250)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("format", "options"),
    [("JPEG", {}), ("PNG", {}), ("BMP", {}), ("TIFF", {}), ("TIFF", {"compression": "tiff_lzw"})],
)
def test_the_hosts_limit_on_pixels_is_neither_met_nor_changed(monkeypatch, format, options):
    image = Image.effect_mandelbrot((600, 400), (-2, -1, 1, 0.5), 30)
    image.getexif()[0x0112] = 6
    file = saved(image, format, exif=image.getexif(), **options)
    expected = to_pixels(decode(file, "x", 100), 100)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    monkeypatch.setattr(images, "_GIANT_PIXELS", 1000)
    np.testing.assert_array_equal(to_pixels(decode(file, "x", 100), 100), expected)
    assert Image.MAX_IMAGE_PIXELS == 1000


def test_importing_and_decoding_change_nothing_in_pillow(tmp_path):
    heif = pytest.importorskip("pillow_heif")
    heif.from_pillow(Image.new("RGB", (32, 16), "red")).save(tmp_path / "red.heic")
    program = """
import sys
from PIL import Image, ImageFile
Image.init()
state = lambda: (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, set(Image.OPEN))
before = state()
from everken.sources.images import decode
assert decode(open(sys.argv[1], "rb").read(), "x").size == (32, 16)
assert state() == before
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "red.heic"], check=True)


@pytest.mark.parametrize("size", [(31, 20), (20, 33)])
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_the_square_is_pillows_central_crop(size, mode):
    image = Image.effect_noise(size, 80).convert(mode)
    left, top = ((side - 20) // 2 for side in size)
    expected = image.crop((left, top, left + 20, top + 20)).convert("RGB")
    np.testing.assert_array_equal(to_pixels(image, 20), expected)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_giant_shrinks_early_and_still_turns_upright(monkeypatch, mode):
    image = Image.effect_mandelbrot((600, 400), (-2, -1, 1, 0.5), 30).convert(mode)
    image.getexif()[0x0112] = 6
    file = saved(image, "PNG", exif=image.getexif())
    whole = decode(file, "x", 20)
    monkeypatch.setattr(images, "_GIANT_PIXELS", 0)
    early = decode(file, "x", 20)
    assert (whole.size, early.size) == ((400, 600), (80, 120))
    assert np.abs(to_pixels(early, 20).astype(int) - to_pixels(whole, 20)).mean() < 1


def test_damage_is_named():
    whole = saved(Image.effect_noise((64, 64), 50), "JPEG")
    for content, cause in [(b"", "empty"), (b"<html>", "not a photo"), (whole[:900], "damaged")]:
        with pytest.raises(BadExample, match=f"x.jpg: .*{cause}"):
            decode(content, "x.jpg")


def test_heic_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(BadExample, match="`heic` extra"):
        decode(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "x.heic")
