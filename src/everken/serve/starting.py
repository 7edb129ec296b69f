"""Giving a new model its encoder, which may first have to be downloaded."""

import threading
from dataclasses import dataclass

from everken.embed.embedder import Embedder
from everken.encoders import download_progress
from everken.errors import Conflict, EverkenError
from everken.model.model import Founding, Model

ENCODER_FOR = {
    "things": "siglip2",
    "textures": "dinov2",
    "text": "text",
    "languages": "multilingual",
}


@dataclass(frozen=True)
class Purpose:
    purpose: str
    encoder: str
    downloaded_bytes: int
    download_bytes: int


@dataclass(frozen=True)
class Start:
    """What a new model may be for. `problem` says why the last choice failed."""

    choices: list[Purpose]
    preparing: Purpose | None
    problem: str | None


class Starter:
    def __init__(self, model: Model, embedder: Embedder) -> None:
        self.model, self.embedder = model, embedder
        self._purpose: str | None = None
        self._problem: str | None = None
        self._lock = threading.Lock()

    def status(self) -> Start:
        choices = {
            purpose: Purpose(purpose, encoder, *download_progress(encoder))
            for purpose, encoder in ENCODER_FOR.items()
        }
        return Start(list(choices.values()), choices.get(self._purpose or ""), self._problem)

    def begin(self, purpose: str) -> None:
        with self._lock:
            if self._purpose or self.embedder.spec():
                raise Conflict(f"{self.model.name}: its encoder has been chosen already")
            self._purpose, self._problem = purpose, None
        threading.Thread(target=self._prepare, args=[ENCODER_FOR[purpose]], daemon=True).start()

    def _prepare(self, name: str) -> None:
        """The model is written last, with no classes, so that the choice outlasts the server."""
        choice = self.embedder.choice
        try:
            encoder = choice.open(spec := choice.identified(name))
            encoder.load()
            if spec.reads_names:
                encoder.describe(["the first class name should not have to wait for this"])
            with self.model.changing("description", None, Founding(spec)):
                pass
        except EverkenError as error:
            self._problem = str(error)
        finally:
            self._purpose = None
