"""Kinds of input. All that differs between photos, texts and a plug-in's files is here."""

from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from everken.errors import EverkenError, TooLarge
from everken.registry import MODALITIES
from everken.sources.advice import PhotoWatch, Watch
from everken.sources.folders import PHOTO_SUFFIXES, suffix_of
from everken.sources.items import Item, Media, Text

if TYPE_CHECKING:
    from PIL import Image


class Modality:
    """A kind of input. As it stands, it is files whose bytes their encoder decodes.

    A package adds one by offering a subclass in the entry point group `everken.modalities`, under
    a plural name such as `sounds`, and an encoder whose spec has that name as its `modality`.
    """

    noun: ClassVar[str] = "file"
    suffixes: ClassVar[Collection[str]] = ()
    """Of the files that are examples, in lower case and with the dot."""
    item: ClassVar[type | None] = Media
    default_encoder: ClassVar[str] = ""

    def has_suffix(self, name: str) -> bool:
        return suffix_of(name) in self.suffixes

    def content(self, item: Item) -> Any:
        """What is digested, and given to the encoder's `prepare`."""
        return item.load()

    def require_within(self, data: bytes, name: str, pixels: int) -> None:
        """Refuse an upload that would decode to more values than so many pixels have."""

    def picture(self, data: bytes, name: str, side: int) -> "Image.Image | None":
        """For people to look at. It need be no larger than `side`."""
        return None

    def watch(self) -> Watch:
        return Watch()


class Photos(Modality):
    noun, suffixes, default_encoder = "photo", PHOTO_SUFFIXES, "siglip2"

    def content(self, item: Item) -> Any:
        """A file's bytes, or an image in memory as a viewer would show it."""
        if isinstance(content := item.load(), bytes | str):
            return content
        from everken.sources.images import seen_in_memory

        return seen_in_memory(content, item.source or "input")

    def require_within(self, data: bytes, name: str, pixels: int) -> None:
        """From the header alone. Whatever else is wrong with the file is left to its decoder."""
        from everken.sources.images import open_photo

        try:
            width, height = open_photo(data, name).size
        except Exception:  # decoders raise every kind of exception on a damaged file
            return
        if width * height > pixels:
            raise TooLarge(f"{name}: more than the limit of {pixels / 1e6:g} megapixels")

    def picture(self, data: bytes, name: str, side: int) -> "Image.Image":
        from everken.sources.images import decode

        return decode(data, name, side)

    def watch(self) -> Watch:
        return PhotoWatch()


class Texts(Modality):
    noun, item, default_encoder = "text", Text, "text"


class PlainVectors(Modality):
    noun, item = "vector", None


PHOTOS = Photos()
_BUILT_IN = {"photos": PHOTOS, "text": Texts(), "vectors": PlainVectors()}


@cache
def modality_of(name: str) -> Modality:
    return _BUILT_IN.get(name) or MODALITIES.load_class(name, Modality)()


def usual_modality(item: Item) -> Modality:
    """For a model that has no encoder yet."""
    return next(one for one in _BUILT_IN.values() if one.item is type(item))


def file_modality(name: str | None) -> Modality:
    """Whose files to look for. A model that reads none must find the photos, to refuse them."""
    return modality if name and (modality := modality_of(name)).item is Media else PHOTOS


def require_kind(name: str, item: Item, source: str) -> None:
    if modality_of(name).item is not type(item):
        holds = "holds plain vectors" if name == "vectors" else f"reads {name}"
        given = next(key for key, one in _BUILT_IN.items() if one is usual_modality(item))
        raise EverkenError(f"{source}: the model {holds}, and cannot read {given}")
