"""The encoder that a caller asked for, set against the one that a model already has."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property

from everken.embed.languages import MULTILINGUAL, badly_read, tokenizer_of
from everken.encoders import (
    VECTORS,
    Encoder,
    EncoderSpec,
    identify,
    open_encoder,
    relocate,
    vector_spec,
    with_arithmetic,
)
from everken.encoders.base import NetworkEncoder
from everken.errors import EverkenError, option, warn
from everken.forking import ForkSafeLock
from everken.sources.modalities import PHOTOS, Modality, modality_of


class EncoderChoice:
    """Keeps what it has opened, so that later calls need not load it again."""

    def __init__(
        self,
        name: str | None = None,
        device: str | None = None,
        fit: str | None = None,
        exact: bool | None = None,
    ) -> None:
        self.name, self.device, self.fit, self.exact = name, device, fit, exact
        self.tuning_weights: Callable[[EncoderSpec], bytes] | None = None
        """Where a tuned encoder's changes to its weights are read."""
        self._specs: dict[str, EncoderSpec] = {}
        self._encoders: dict[str, Encoder] = {}
        self._verified: set[Encoder] = set()
        self._lock = ForkSafeLock(threading.RLock)

    @cached_property
    def named(self) -> EncoderSpec | None:
        """The spec for a new model, unless that must wait for its first example."""
        if self.name == VECTORS or not (self.name or self.fit):
            return None
        return self.identified(self.name or PHOTOS.default_encoder)

    def for_modality(self, modality: Modality) -> EncoderSpec:
        """The spec for a new model whose first example is of this kind."""
        return vector_spec(0) if self.name == VECTORS else self.identified(modality.default_encoder)

    def for_texts(self, texts: Sequence[str]) -> EncoderSpec:
        """The same for texts, whose language may call for another encoder than the usual one."""
        spec = self.for_modality(modality_of("text"))
        if not (tokenizer := tokenizer_of(self.open(spec))) or not badly_read(tokenizer, texts):
            return spec
        warn(
            f"taking the encoder {MULTILINGUAL}, as some of these texts are not in English, which "
            f"is all that the encoder text reads; {option('encoder')} chooses another"
        )
        return self.identified(MULTILINGUAL)

    def for_vectors(self, maker: EncoderSpec | None, width: int) -> EncoderSpec:
        """The same for vectors, which may say what encoder made them."""
        if maker and not self.name:
            return with_arithmetic(maker, self.exact)
        return vector_spec(width)

    def reconcile(self, stored: EncoderSpec | None, where: str) -> EncoderSpec | None:
        """The model's encoder, at the place that the caller named if that is the same one."""
        if stored is None:
            return self.named
        if self.fit and self.fit != (stored.preprocessing and stored.preprocessing.fit):
            raise EverkenError(
                f"{where}: the model's encoder is {stored}; only a new model can take the fit "
                f"{self.fit!r}, so make one with `reencode`"
            )
        if self.name is None:
            return with_arithmetic(stored, self.exact)
        with self._lock:
            if (key := stored.to_json()) not in self._specs:
                self._specs[key] = with_arithmetic(relocate(stored, self.name, where), self.exact)
            return self._specs[key]

    def open(self, spec: EncoderSpec, tuning: bytes | None = None) -> Encoder:
        """A tuned encoder takes `tuning`, or else the model's."""
        key = f"{spec.cache_key} {spec.name}"
        # Outside the lock, which a thread may want while it holds the model's.
        if spec.tuning and not tuning and key not in self._encoders and self.tuning_weights:
            tuning = self.tuning_weights(spec)
        with self._lock:
            if key not in self._encoders:
                self._encoders[key] = open_encoder(spec, self.device, tuning)
            return self._encoders[key]

    def verify(self, encoder: Encoder) -> None:
        """A folder that has moved or changed is refused, even where the cache makes it unneeded."""
        if isinstance(encoder, NetworkEncoder) and not encoder.spec.revision:
            with self._lock:
                if encoder not in self._verified:
                    encoder.checked_folder()
                    self._verified.add(encoder)

    def identified(self, name: str) -> EncoderSpec:
        """The spec for a new model with this encoder."""
        with self._lock:
            if name not in self._specs:
                self._specs[name] = with_arithmetic(identify(name, fit=self.fit), self.exact)
            return self._specs[name]
