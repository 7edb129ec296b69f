"""Text to token numbers, with the `tokenizers` library alone."""

import codecs
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from everken.encoders.files.pretrained import TOKENIZER, TOKENIZER_SETTINGS, read_json, reading
from everken.encoders.spec import TextSettings
from everken.errors import BadExample, EverkenError, cause, warn
from everken.forking import ForkSafeLock

# No token is this long, so a text may be cut here before the cost of tokenizing the rest.
_CHARACTERS_PER_TOKEN = 100
_JUDGED_CHARACTERS = 4000
_LATIN = re.compile(r"[A-Za-zÀ-ÖØ-öø-ʯḀ-ỿ]")
_HAN_OR_KANA = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")
# Everyday characters in Chinese and Japanese alike. English vocabularies hold a few hundred others.
_COMMON_HAN = "置 提 接 使 答"
_COMMON_WORDS = "пожалуйста مساعدة"
_SPELT = 0.65  # tokens for each letter


class Covered(str):
    """A text whose windows are all read, so that nothing is lost by cutting it short."""


class TextTokenizer:
    """`source` is the content of a tokenizer.json. SigLIP's would take 130 MB as a string."""

    padding: int | None = None
    """The token that fills each text up to `max_tokens`, if one does."""

    def __init__(self, encoder: str, source: bytes, settings: TextSettings) -> None:
        from tokenizers import Tokenizer

        self.encoder, self.source, self.settings = encoder, source, settings
        try:
            self.tokenizer = Tokenizer.from_buffer(source)
        except Exception as error:  # it raises plain exceptions
            raise EverkenError(f"{encoder}: its tokenizer is damaged ({cause(error)})") from error
        self.tokenizer.no_padding()
        side = "left" if settings.keeps_end else "right"
        self.tokenizer.enable_truncation(settings.max_tokens, direction=side)
        self._first_long_text = ForkSafeLock()

    def __call__(self, text: Any, name: str) -> np.ndarray:
        """Int64 [tokens]."""
        if not isinstance(text, str):
            raise BadExample(f"{name}: the encoder reads text, and this is not text")
        whole = (self.settings.prefix + text.strip()).strip()
        most, keeps_end = self.settings.max_tokens * _CHARACTERS_PER_TOKEN, self.settings.keeps_end
        kept = whole[-most:] if keeps_end else whole[:most]
        try:
            encoding = self.tokenizer.encode(kept.lower() if self.settings.lowercase else kept)
        except (TypeError, UnicodeError) as error:
            raise BadExample(f"{name}: the text is not valid Unicode") from error
        if not text.strip() or not encoding.ids:
            raise BadExample(f"{name}: the text is empty")
        is_cut = (encoding.overflowing or len(kept) < len(whole)) and not isinstance(text, Covered)
        if is_cut and self._first_long_text.acquire(blocking=False):
            warn(
                f"{name}: longer than the {self.settings.max_tokens} tokens that {self.encoder} "
                "reads; of this and any other long text, "
                f"only the {'end' if keeps_end else 'start'} is used"
            )
        missing = 0 if self.padding is None else self.settings.max_tokens - len(encoding.ids)
        return np.array(encoding.ids + [self.padding] * missing, np.int64)

    def pieces(self, word: str) -> list[int]:
        word = word.lower() if self.settings.lowercase else word
        return self.tokenizer.encode(word, add_special_tokens=False).ids

    def can_read(self, text: str) -> bool:
        """Whether half of its words, names aside, are in scripts that the tokenizer knows.

        It does not know one that it lacks tokens for, or must spell out letter by letter.
        """
        first, *rest = text[:_JUDGED_CHARACTERS].split() or [""]
        text = " ".join([first, *(word for word in rest if not word.istitle())])
        if not any(map(str.isalnum, text)):
            return not self._unknown(self.pieces(text))
        latin = len(_LATIN.findall(text))
        other = "".join(c if _is_of_other_script(c) else " " for c in text)
        # A character of Chinese, Japanese or Korean says as much as two letters.
        letters = sum(1 + (unicodedata.east_asian_width(c) == "W") for c in other if c.isalpha())
        if letters <= latin:
            return True
        if 2 * len(_HAN_OR_KANA.findall(other)) > letters / 2:
            return not self._unknown(self.pieces(_COMMON_HAN))
        ids = self.pieces(" ".join(other.split()))
        if 5 * self._unknown(ids) > len(ids):
            return False
        # One that knows many scripts also spells a rare word, but not the common ones.
        spells_any = len(self.pieces(_COMMON_WORDS)) > _SPELT * len(_COMMON_WORDS)
        return not (spells_any and len(ids) > _SPELT * letters)

    def _unknown(self, ids: list[int]) -> int:
        unknown = [self.tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")]
        return sum(id_ in unknown for id_ in ids)


def _is_of_other_script(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM" and not _LATIN.match(character)


def read_tokenizer(
    encoder: str, folder: Path, settings: TextSettings, padding: int | None = None
) -> TextTokenizer:
    """If it pads, it does so with the token `padding`, or else the one that its files name."""
    with reading(folder):
        source = (folder / TOKENIZER).read_bytes().removeprefix(codecs.BOM_UTF8)
    tokenize = TextTokenizer(encoder, source, settings)
    if settings.padded and padding is None:
        token = read_json(folder / TOKENIZER_SETTINGS).get("pad_token") or "<pad>"
        token = token["content"] if isinstance(token, dict) else token
        if (padding := tokenize.tokenizer.token_to_id(token)) is None:
            raise EverkenError(f"{folder}: its tokenizer has no padding token")
    tokenize.padding = padding
    return tokenize


def padded_batch(texts: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """A text network's inputs. The mask hides the padding, so its value does not matter."""
    lengths = np.array([len(tokens) for tokens in texts])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate(texts)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
