"""Small pictures of taught photos, in `MODEL.thumbnails/`. The model works without them."""

from pathlib import Path

from everken.serve.side_folders import SideFolder
from everken.store.ids import is_id


class Thumbnails(SideFolder):
    """One JPEG per example id."""

    def __init__(self, model: Path) -> None:
        super().__init__(model, "thumbnails")

    def get(self, example: str) -> bytes | None:
        if not is_id(example):
            return None
        try:
            return (self.path / f"{example}.jpg").read_bytes()
        except FileNotFoundError:
            return None

    def put(self, example: str, jpeg: bytes) -> None:
        self.write(f"{example}.jpg", jpeg)

    def remove(self, example: str) -> None:
        (self.path / f"{example}.jpg").unlink(missing_ok=True)
