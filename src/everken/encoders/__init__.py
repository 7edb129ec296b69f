"""Photos and text to embeddings: naming an encoder, checking it, and opening it."""

from everken.encoders.base import Encoder
from everken.encoders.files.hub import download_progress
from everken.encoders.image.encoder import photo_pixels
from everken.encoders.resolve import can_be_tuned, identify, open_encoder, relocate, with_arithmetic
from everken.encoders.runtimes.graph_cache import remove_graphs
from everken.encoders.spec import EncoderSpec, Preprocessing, TextSettings, require_same
from everken.encoders.vectors import VECTORS, vector_spec

__all__ = [
    "VECTORS",
    "Encoder",
    "EncoderSpec",
    "Preprocessing",
    "TextSettings",
    "can_be_tuned",
    "download_progress",
    "identify",
    "open_encoder",
    "photo_pixels",
    "relocate",
    "remove_graphs",
    "require_same",
    "vector_spec",
    "with_arithmetic",
]
