"""What people call their columns. Each list is in order of preference."""

import re
from collections.abc import Iterable

PATHS = (
    *("path", "filepath", "imagepath", "file", "filename", "image", "photo", "source"),
    *("filepaths", "filenames", "imagefile", "imagefilename", "imagename", "images", "img"),
    *("imgpath", "imgname", "picture"),
)
IDS = ("imageid", "imgid", "photoid", "fileid", "id", "idcode", "uuid")
TEXTS = (
    *("text", "sentence", "utterance", "query", "question", "message", "body", "content"),
    *("review", "comment", "tweet", "ticket", "document"),
)
BODIES = ("description", "details")
"""Texts, unless they describe photos."""
SUBJECTS = ("subject", "title", "summary", "headline", "shortdescription")
VECTORS = ("embedding", "embeddings", "vector", "vectors", "features")
LABELS = ("label", "class", "classname", "category")
OTHER_LABELS = (
    *("labels", "labelname", "target", "intent", "choice", "sentiment", "tag", "tags", "accept"),
)
RIVALS = ("queue", "team", "department", "topic", "type", "priority", "subcategory", "reason")
"""Never taken for their heading, but as likely to be meant as a `category` beside them."""
PARQUET_LABELS = ("label", "labels", "finelabel", "class")
LABEL_NAMES = ("labeltext", "labelname")
"""Beside a `label` column of numbers, text data sets keep the names in one of these."""
SPLITS = ("split", "set", "subset", "dataset", "partition", "usage", "phase")
NEVER_LABELS = (
    *(*PATHS, *IDS, *TEXTS, *SPLITS, "index", "idx", "unnamed0", "location", "url", "link"),
    *("note", "notes", "comments", "remarks", "caption", "prompt", "width", "height", *BODIES),
    *("indexlevel0", "indexlevel1", "indexlevel2", *VECTORS),
    *("size", "date", "time", "timestamp", "guess", "standsfor", "probability", "confidence"),
    # Label Studio adds these to every export.
    *("annotator", "annotationid", "createdat", "updatedat", "leadtime", "agreement", "history"),
)


def plain(heading: str) -> str:
    """The heading without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", heading.lower())


def matching(headings: Iterable[str], names: Iterable[str]) -> list[str]:
    """The headings that have one of these names, best first."""
    spelled = [(plain(heading), heading) for heading in headings]
    return [heading for name in names for spelling, heading in spelled if spelling == name]
