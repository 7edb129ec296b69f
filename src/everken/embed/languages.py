"""Texts that an encoder reads badly, or not at all."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, cast

from everken.encoders import Encoder, EncoderSpec
from everken.encoders.text.tokens import TextTokenizer
from everken.errors import BadExample, counted, option

MULTILINGUAL = "multilingual"

_JUDGED_TEXTS, _JUDGED_WORDS = 1000, 200
_FOREIGN_TEXTS, _BROKEN_WORDS = 0.1, 0.25
_WORD = re.compile(r"(?<![\w@/.\\-])[^\W\d_]+(?![\w@/\\]|[.-]\w)")  # not in a code or an address
# Common words of English that are not common in another language.
_ENGLISH = frozenset(
    re.findall(
        r"\w+",
        "the and you your my this that with from for what when where which why how it not have has "
        "are can could would please there they be been at of to is or by all some after about",
    )
)


def tokenizer_of(encoder: Encoder) -> TextTokenizer | None:
    """None for a plug-in, which answers for what it reads."""
    has_one = encoder.spec.kind == "sentence-transformers"
    return cast(Any, encoder).tokenizer() if has_one else None


def badly_read(english: TextTokenizer, texts: Sequence[str]) -> bool:
    """Whether an English encoder cannot read one of the texts, or a tenth are in another language.

    Such a text has none of English's commonest words, and many that must be put together from
    pieces. The answer does not depend on the texts' order.
    """
    pieces = cache(english.pieces)

    def is_foreign(text: str) -> bool:
        words = _WORD.findall(text.lower())[:_JUDGED_WORDS]
        broken = sum(len(pieces(word)) > 1 for word in words)
        is_english = 20 * sum(word in _ENGLISH for word in words) >= len(words)
        return not is_english and broken > max(1, _BROKEN_WORDS * len(words))

    others = (text for text in texts if not text.isascii() and any(map(str.isalpha, text)))
    if not all(english.can_read(text.encode(errors="replace").decode()) for text in others):
        return True
    sample = sorted(texts)[:: -(-len(texts) // _JUDGED_TEXTS)]
    return sum(map(is_foreign, sample)) >= max(_FOREIGN_TEXTS * len(sample), min(len(sample), 2))


class Legibility:
    """Of one call's texts. The tokenizer is loaded only for a text that is not plain ASCII."""

    def __init__(self, spec: EncoderSpec, open_encoder: Callable[[EncoderSpec], Encoder]) -> None:
        self._spec, self._open, self._count, self._first = spec, open_encoder, 0, ""

    def admits(self, text: str, source: str, teaching: bool) -> bool:
        if text.isascii() or not (tokenizer := tokenizer_of(self._open(self._spec))):
            return True
        if tokenizer.can_read(text):
            return True
        if teaching:
            raise BadExample(f"{source}: {self._problem('this text')}")
        self._count, self._first = self._count + 1, self._first or source
        return False

    def notes(self) -> list[str]:
        which = f"{counted(self._count, 'text')}, such as {self._first}"
        return [self._problem(which)] if self._count else []

    def _problem(self, which: str) -> str:
        name = self._spec.name
        other = "one that knows its script" if MULTILINGUAL in name else MULTILINGUAL
        return (
            f"the encoder {name} cannot read {which}; give a new model {other} in "
            f"{option('encoder')}, or move this one to it with `reencode`"
        )
