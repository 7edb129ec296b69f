import os
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest

from everken.sources.inputs import read_inputs
from everken.sources.items import labels_of
from everken.sources.reading import Reading


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Write files into a new working folder. A photo begins like a JPEG and holds its own name."""
    monkeypatch.chdir(tmp_path)

    def make(*entries):
        for entry in entries:
            files = entry if isinstance(entry, dict) else dict.fromkeys(entry.split())
            for name, content in files.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                content = content.encode() if isinstance(content, str) else content
                Path(name).write_bytes(b"\xff\xd8" + name.encode() if content is None else content)

    return make


@pytest.fixture
def read():
    """Read inputs for `learn`, and give the parts, each one's label by source, and the notes."""

    def read(inputs, labels=None, **options):
        with warnings.catch_warnings(record=True, action="always") as caught:
            parts = list(read_inputs(inputs, labels, Reading(**{"purpose": "learn"} | options)))
        return SimpleNamespace(
            parts=parts,
            labels=[label for part in parts for label in labels_of(part)],
            by_source={part.source.replace(os.sep, "/"): labels_of(part)[0] for part in parts},
            notes="\n".join(str(warning.message) for warning in caught),
        )

    return read
