"""Text to token numbers, with the `tokenizers` library alone."""

import codecs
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
        is_cut = encoding.overflowing or len(kept) < len(whole)
        if is_cut and self._first_long_text.acquire(blocking=False):
            warn(
                f"{name}: longer than the {self.settings.max_tokens} tokens that {self.encoder} "
                "reads; of this and any other long text, "
                f"only the {'end' if keeps_end else 'start'} is used"
            )
        missing = 0 if self.padding is None else self.settings.max_tokens - len(encoding.ids)
        return np.array(encoding.ids + [self.padding] * missing, np.int64)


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
