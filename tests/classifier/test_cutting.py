import io
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from everken.embed.cutting import PHOTOS, TEXTS
from everken.embed.sentences import is_quoted, most_sentences, sentences
from everken.errors import EverkenWarning


def cut(text):
    return [text[start:end] for start, end in sentences(text)]


def test_sentences_end_at_stops_and_lines_but_not_at_abbreviations_or_prices():
    text = 'Dear Dr. Lee,\n\nI paid $4.50, e.g. by card. "Why?" I asked!\n-- \n> Old reply'
    assert cut(text) == [
        "Dear Dr. Lee,",
        "I paid $4.50, e.g. by card.",
        '"Why?"',
        "I asked!",
        "Old reply",
    ]
    assert cut("你好。我的卡还没到！谢谢") == ["你好。", "我的卡还没到！", "谢谢"]


def test_a_sentence_that_a_mail_program_wrapped_stays_whole():
    long = textwrap.fill("the card that I ordered " * 7 + "is late.", 72)
    assert cut(f"{long}\nRegards\nAnn") == [long, "Regards", "Ann"]


@pytest.mark.parametrize("mark", ["> ", "  > ", ">>"])
def test_a_quoted_line_is_never_joined_to_the_writers_own(mark):
    header = "On Mon, 3 Mar 2025 at 09:12, Support <help@bank.example> wrote:"
    quoted = "I was charged twice for the same transaction last week and"
    text = f"{header}\n{mark}{quoted}\nClose my account"
    assert cut(text) == [header, quoted, "Close my account"]
    assert [is_quoted(text, start) for start, _ in sentences(text)] == [False, True, False]


@given(st.text("ab 卡.?。\n>", max_size=60), st.integers(1, 60))
def test_every_letter_is_in_exactly_one_short_window(text, repeats):
    found = cut(text := text * repeats)
    assert list(filter(str.isalpha, "".join(found))) == list(filter(str.isalpha, text))
    assert all(len(one.encode()) < 700 for one in found)
    assert len(found) <= most_sentences(text)


def test_short_texts_are_not_cut_and_the_longest_have_a_limit():
    assert not TEXTS.is_long("I lost my card. Can I have another?")
    assert TEXTS.is_long("Hi,\nI lost my card.\nAnn") and TEXTS.is_long("word " * 100)
    with pytest.warns(EverkenWarning, match="only the first 40,000 characters"):
        windows = TEXTS.windows("Go on now. " * 50_000, "row 1")
    assert len(windows) <= 129 and windows[-1][0][1] > 39_990


def saved(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize("size", [(40, 30), (30, 45), (160, 90), (1, 1)])
def test_an_ordinary_photo_is_not_cut(size):
    assert not PHOTOS.is_long(saved(Image.new("RGB", size)))


def test_a_file_that_is_no_photo_is_left_to_the_decoder():
    assert not PHOTOS.is_long(b"not a photo")


@given(st.integers(1, 40), st.floats(1.9, 40), st.booleans())
def test_boxes_cover_a_long_photo_and_hold_their_own_pixels(short, ratio, tall):
    long = int(short * ratio) + 1
    ramp = np.tile(np.linspace(0, 255, long), (short, 1)).astype(np.uint8)
    photo = saved(Image.fromarray(ramp.T if tall else ramp))
    assert PHOTOS.is_long(photo)
    (centre, whole), *others = PHOTOS.windows(photo, "photo")
    covered = np.zeros(long, bool)
    for box, pixels in [(centre, None), *others]:
        start, end = box[tall::2]
        covered[start:end] = True
        assert 0 <= start < end <= long and box[1 - tall :: 2] == (0, short)
        assert pixels is None or abs(np.mean(pixels) - ramp[:, start:end].mean()) < 4
    assert whole is photo and covered.all() and len(others) <= 15


def test_boxes_are_in_pixels_of_the_upright_photo_however_it_was_shrunk():
    sideways, exif = Image.new("RGB", (3300, 1100)), Image.Exif()
    sideways.paste("red", (0, 0, 1100, 1100))
    exif[0x0112] = 6
    windows = PHOTOS.windows(saved(sideways, "JPEG", exif=exif), "photo")
    assert [box[1] for box, _ in windows] == [1100, 0, 550, 1650, 2200]
    assert windows[1][0] == (0, 0, 1100, 1100) and np.mean(windows[1][1], (0, 1))[0] > 245
