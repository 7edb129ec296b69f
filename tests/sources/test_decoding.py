"""Decoding, repairs of faulty files, and the ways to fit a square."""

import base64
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageDraw

from everken.errors import BadExample
from everken.sources.advice import PhotoWatch
from everken.sources.images import decode, seen_in_memory, to_pixels

SCENE = Image.merge(
    "RGB", [Image.effect_mandelbrot((48, 32), (-2, -1, 1, 1), 9 + 20 * n) for n in range(3)]
)


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def pixels(data):
    return np.asarray(decode(data, "x")).astype(int)


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def test_a_faulty_exif_tag_does_not_stop_the_turn():
    sideways, resolution_as_text = (0x0112, 3, 1, b"\6\0\0\0"), (0x011A, 2, 3, b"72\0\0")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (sideways, resolution_as_text))
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    turned = pixels(saved(SCENE, "JPEG", exif=exif))
    assert (turned == np.rot90(pixels(saved(SCENE, "JPEG")), -1)).all()


def test_other_faulty_metadata_is_passed_over():
    png, jpeg = saved(SCENE, "PNG"), saved(SCENE, "JPEG")
    chunks = [
        chunk(b"tEXt", b"a\0b")[:-1] + b"!",
        chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(2**21))),
        chunk(b"iCCP", b"a\0\7"),
        chunk(b"eXIf", b"junk"),
        chunk(b"pHYs", b"x"),
    ]
    for faulty in chunks:
        assert (pixels(png[:33] + faulty + png[33:]) == pixels(png)).all()
    for segment in (b"\xff\xe2\0\x0eICC_PROFILE\0", b"\xff\xe1\0\x0cExif\0\0junk"):
        assert (pixels(jpeg[:2] + segment + jpeg[2:]) == pixels(jpeg)).all()
    assert (pixels(saved(SCENE, "PNG", icc_profile=b"junk" * 4 + b"RGB ")) == pixels(png)).all()


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(progressive):
    whole = saved(SCENE, "JPEG", progressive=progressive, quality=95)
    assert (pixels(whole[:-2]) == pixels(whole)).all() and (
        pixels(whole[:-1]) == pixels(whole)
    ).all()
    for missing in (40, 100):
        with pytest.raises(BadExample, match="damaged"):
            pixels(whole[:-missing])


def test_a_colour_profile_is_applied_once():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    file = saved(SCENE, "PNG", icc_profile=swapped)
    assert np.abs(pixels(file) - np.asarray(SCENE)[..., ::-1]).max() <= 1
    assert (pixels(saved(SCENE, "PNG", icc_profile=srgb)) == np.asarray(SCENE)).all()
    once = seen_in_memory(Image.open(io.BytesIO(file)), "x")
    assert (np.asarray(seen_in_memory(once, "x")) == pixels(file)).all()


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_images_use_their_real_range(bits):
    deep = (np.asarray(SCENE) * ((2**bits - 1) / 255)).round().astype(np.uint16)
    grey = saved(Image.fromarray(deep[..., 0]), "TIFF")
    assert (pixels(grey)[..., 0] == np.asarray(SCENE)[..., 0]).all()
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in deep)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *SCENE.size, 16, 2, 0, 0, 0))
    png = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    assert np.abs(pixels(png) - np.asarray(SCENE)).max() <= 1


def test_signed_values_keep_their_contrast():
    file = saved(Image.fromarray(np.array([[-1000, 0, 1000, np.nan]], np.float32)), "TIFF")
    assert pixels(file)[0, :, 0].tolist() == [0, 128, 255, 0]


@pytest.mark.parametrize(("ink", "ground"), [("white", 0), ("black", 255), ("red", 255)])
def test_transparency_never_erases_the_drawing(ink, ground):
    drawing = Image.new("RGBA", (20, 20), (255, 255, 255, 0))
    ImageDraw.Draw(drawing).line((5, 5, 15, 15), ink, 3)
    seen = pixels(saved(drawing, "PNG"))
    assert seen[0, 0].tolist() == [ground] * 3 and np.abs(seen[10, 10] - ground).max() == 255


def test_pad_and_squash_keep_what_the_crop_discards():
    wide = Image.new("RGB", (90, 30), "grey")
    wide.paste("red", (3, 10, 15, 20))
    crop, pad, squash = (to_pixels(wide, 30, fit=fit) for fit in ("crop", "pad", "squash"))
    assert (crop == 128).all() and pad.shape == squash.shape == (30, 30, 3)
    assert (pad[:10] == 128).all() and (pad[20:] == 128).all()
    assert pad[15, 3, 0] > 240 and squash[11, 3, 0] > 240


def test_a_note_on_flat_photos():
    watch, blank = PhotoWatch(), Image.new("RGB", (70, 30))
    for name, image in [("a", blank), ("b", SCENE.resize((30, 70))), ("c", SCENE)]:
        watch.see(name, saved(image, "PNG"), to_pixels(image, 8))
    (flat,) = watch.notes()
    assert flat.endswith(": a")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("compression", "pack"), [(1, bytes), (8, zlib.compress)])
def test_a_twelve_bit_colour_tiff(order, compression, pack):
    body = pack((np.asarray(SCENE) * (4095 / 255)).round().astype(f"{order}u2").tobytes())
    tags = {256: 48, 257: 32, 258: 16, 259: compression, 262: 2, 273: 122, 277: 3, 278: 32}
    entries = [struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items()]
    entries.append(struct.pack(f"{order}HHII", 279, 4, 1, len(body)))
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(entries))
    file = start + b"".join(entries) + bytes(4) + body
    assert (pixels(file) == np.asarray(SCENE)).all()


def test_training_adapting_and_reports_see_a_photo_as_predict_does(tmp_path, monkeypatch):
    from everken.encoders import identify, photo_pixels
    from everken.export.page import _thumbnail
    from everken.research.data.decoding import load_images
    from everken.research.stream.trained import _image

    monkeypatch.setenv("EVERKEN_CACHE", str(tmp_path / "cache"))
    chalk = Image.new("RGBA", (40, 40), (255, 255, 255, 0))
    ImageDraw.Draw(chalk).line((5, 5, 35, 35), "white", 6)
    (path := tmp_path / "data" / "line" / "0.png").parent.mkdir(parents=True)
    chalk.save(path)
    predicted = photo_pixels(path.read_bytes(), "x", identify("handwriting").preprocessing)
    assert np.ptp(predicted) == 255
    trained = load_images(tmp_path / "data", 28, 1).pixels[0].permute(1, 2, 0)
    np.testing.assert_array_equal(trained, predicted)
    np.testing.assert_array_equal(to_pixels(_image(path, 28), 28, 1), predicted)
    shown = decode(base64.b64decode(_thumbnail(str(path)).partition(",")[2]), "x")
    assert np.abs(to_pixels(shown, 28, 1).astype(int) - predicted).mean() < 5
