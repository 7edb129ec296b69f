"""Small pictures of taught photos, in `MODEL.thumbnails/`. The model works without them."""

from pathlib import Path

from everken.store.ids import is_id
from everken.store.leftovers import beside


class Thumbnails:
    """One JPEG per example id."""

    def __init__(self, model: Path) -> None:
        self.folder = beside(model, "thumbnails")

    def get(self, example: str) -> bytes | None:
        if not is_id(example):
            return None
        try:
            return (self.folder / f"{example}.jpg").read_bytes()
        except FileNotFoundError:
            return None

    def put(self, example: str, jpeg: bytes) -> None:
        self.folder.mkdir(exist_ok=True)
        (self.folder / f"{example}.jpg").write_bytes(jpeg)

    def remove(self, example: str) -> None:
        (self.folder / f"{example}.jpg").unlink(missing_ok=True)
