"""The model as the server uses it. Every method blocks, and is called off the event loop."""

import logging
import threading
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from everken.classifier import Classifier
from everken.classifier.results import example_id
from everken.errors import BadExample, EverkenError, cause
from everken.maths.cores import thread_count
from everken.serve import limits
from everken.serve.batching import Batcher
from everken.serve.bodies import Body, Upload
from everken.serve.metrics import Metrics
from everken.sources.images import decode, thumbnail, to_pixels
from everken.sources.items import Photo, digest_of
from everken.store.thumbnails import Thumbnails

_THUMBNAIL_SIDE = 128


class Service:
    def __init__(self, classifier: Classifier, *, read_only: bool, thumbnails: bool) -> None:
        assert classifier.path is not None
        self.classifier, self.read_only = classifier, read_only
        self.path: Path = classifier.path
        self.thumbnails = Thumbnails(self.path) if thumbnails else None
        self.metrics = Metrics()
        self.batcher = Batcher(classifier, self.metrics.batch.observe)
        # A decoded photo can take 250 MB, so only a few exist at a time.
        self._decoding = threading.Semaphore(min(4, thread_count()))

    def warm_up(self) -> None:
        """Load the encoder now, so that a wrong one stops the start and no request waits."""
        if (spec := self.classifier.intake.spec()) is not None:
            self.classifier.intake.choice.open(spec).load()

    def decoded(self, uploads: list[Upload]) -> list[Photo]:
        """The photos at the encoder's size."""
        shape = self.classifier.model.fitted().spec.preprocessing
        if shape is None:
            raise EverkenError("the model holds plain vectors, and cannot read photos")
        photos = []
        for name, data in uploads:
            with self._decoding:
                image = decode(data, name, shape.size, limits.PIXELS)
                pixels = to_pixels(image, shape.size, shape.channels)
            photos.append(Photo(name, None, partial(Image.fromarray, pixels.squeeze())))
        return photos

    def learn(self, body: Body) -> dict[str, Any]:
        fields, vectors = body.fields, body.vectors
        if (fields["label"] is None) == (fields["labels"] is None):
            raise EverkenError("give either one `label` for all, or `labels`, one each")
        pictures: dict[bytes, bytes] = {}
        if vectors is None:
            digests = [digest_of(upload.data) for upload in body.uploads]
            inputs: Any = [
                self._checked(upload, pictures, fields["skip_bad"]) for upload in body.uploads
            ]
        else:
            digests, inputs = list(map(vectors.digest_of, range(len(vectors.values)))), vectors
        labels = fields["label"] if fields["labels"] is None else fields["labels"]
        lesson = self.classifier.learn(
            inputs, labels, relabel=fields["relabel"], skip_bad=fields["skip_bad"]
        )
        self._keep(pictures)
        return asdict(lesson) | {"ids": list(map(example_id, digests))}

    def _checked(self, upload: Upload, pictures: dict[bytes, bytes], skip_bad: bool) -> Photo:
        """The upload as an item, held to the server's limit on pixels."""
        try:
            with self._decoding:
                image = decode(upload.data, upload.name, _THUMBNAIL_SIDE, limits.PIXELS)
                pictures[digest_of(upload.data)] = thumbnail(image, _THUMBNAIL_SIDE)
        except BadExample as error:
            if not skip_bad:
                raise
            return Photo(upload.name, None, partial(_raise, error))
        return Photo(upload.name, None, lambda: upload.data)

    def _keep(self, pictures: dict[bytes, bytes]) -> None:
        if self.thumbnails is None or not pictures:
            return
        try:
            for digest, jpeg in pictures.items():
                self.thumbnails.put(example_id(digest), jpeg)
        except OSError as error:
            logging.getLogger("uvicorn.error").warning("No thumbnail kept: %s", cause(error))
        # Some may have been skipped, or forgotten since the lesson landed.
        for digest, held in zip(
            pictures, self.classifier.model.is_taught(list(pictures)), strict=True
        ):
            if not held:
                self.thumbnails.remove(example_id(digest))


def _raise(error: BadExample) -> None:
    raise error
