"""CPU time and peak memory of `everken inspect` on 10,000 and on 100,000 files.

    python -m benchmarks.speed.inspecting [--layouts folders zip ids]

The files are one 32-pixel JPEG with a different ending each, in 100 classes. Times are the whole
command's, start-up included.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from PIL import Image

SIZES = (10_000, 100_000)
CLASSES = 100


def photos(count):
    """Each one's split, label, id and content."""
    Image.effect_noise((32, 32), 50).save(file := io.BytesIO(), "JPEG")
    for number in range(count):
        split = "test" if number >= 0.8 * count else "train"
        yield split, f"class-{number % CLASSES}", f"{number:06}", file.getvalue() + b"%d" % number


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def folders(root, count):
    for split, label, name, content in photos(count):
        write(root / split / label / f"{name}.jpg", content)
    return root


def zipped(root, count):
    with zipfile.ZipFile(root / "photos.zip", "w") as archive:
        for split, label, name, content in photos(count):
            archive.writestr(f"photos/{split}/{label}/{name}.jpg", content)
    return root / "photos.zip"


def ids(root, count):
    """A CSV whose ids have neither folder nor extension."""
    lines = ["id,label"]
    for _, label, name, content in photos(count):
        write(root / "images" / f"{name}.jpg", content)
        lines.append(f"{name},{label}")
    write(root / "labels.csv", "\n".join(lines).encode())
    return root


def measure(source, count):
    command = [sys.executable, "-m", "everken", "inspect", source, "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        found = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    assert sum(split["examples"] for split in found["splits"].values()) == count
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, peak / 1e6


def main():
    layouts = {"folders": folders, "zip": zipped, "ids": ids}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layouts", nargs="+", choices=layouts, default=list(layouts))
    print("layout   files    CPU seconds  peak MB")
    for name in parser.parse_args().layouts:
        for count in SIZES:
            with tempfile.TemporaryDirectory() as root:
                seconds, megabytes = measure(layouts[name](Path(root), count), count)
            print(f"{name:8} {count:<8,} {seconds:<12.1f} {megabytes:.0f}", flush=True)


if __name__ == "__main__":
    main()
