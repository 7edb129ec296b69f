"""Follow the README and every guide as a reader would: each code block in turn, in one folder."""

import csv
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GUIDES = [ROOT / "README.md", *ROOT.glob("docs/start/*.md"), *ROOT.glob("docs/how-to/*.md")]
# These install software or need root. `.ci/run` runs `make`, and tests/serve the nginx block.
NOT_RUN = ("pip install ", "make ", "docker ", "sudo ")
NOT_CODE = ("text", "nginx")


def fruit_in(photo):
    return Path(photo).name.partition("_")[0]


def fill_in(sheet):
    rows = list(csv.DictReader(sheet.read_text().splitlines()))
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": fruit_in(row["source"])} for row in rows)


def wording(line):
    """Tiny encoders give other figures and labels, so only a line's first words are compared."""
    return re.sub(r"\d+(,\d{3})*", "0", line).split()[:2]


class Reader(ExitStack):
    def __init__(self, run):
        super().__init__()
        self.run, self.variables, self.names = run, {}, {"input": fruit_in}
        self.variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.server = self.enter_context(ExitStack())
        self.address = "no-server-was-started.invalid"

    def follow(self, page):
        blocks = r"(?:Save this\sas\s`([^`]+)`:\n\n)?^```(\w*)\n(.*?)^```"
        for file, language, code in re.findall(blocks, page, re.S | re.M):
            code = code.replace("\\\n", "")
            if file:
                Path(file).write_text(code)
                self.callback(sys.modules.pop, Path(file).stem, None)
            elif language == "python":
                exec(code, self.names)
            elif language == "toml":
                self.install(tomllib.loads(code)["project"]["entry-points"])
            elif language == "sh":
                for line in code.splitlines():
                    self.type(line)
            elif language == "console":
                for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.M):
                    printed = [wording(one) for one in self.type(line).splitlines()]
                    assert not shown or wording(shown.splitlines()[0]) in printed, line
            else:
                assert language in NOT_CODE, f"cannot run a block of {language!r}"

    def install(self, entry_points):
        for group, entries in entry_points.items():
            (package := Path(f"{(name := min(entries).replace('-', '_'))}-1.dist-info")).mkdir()
            (package / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
            lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
            (package / "entry_points.txt").write_text("\n".join(lines))

    def type(self, line):
        """Run one line, and give what it printed."""
        words = shlex.split(line, comments=True)
        if line.startswith(NOT_RUN):
            return ""
        if words[:2] == ["everken", "serve"]:
            return self.serve(words)
        if words[0] == "everken":
            return self.everken(words[1:])
        if words[0] == "export":
            name = words[1].partition("=")[0]
            self.variables[name] = self.shell(f'{line}; printf %s "${name}"')
            return ""
        return self.shell(line.replace("localhost:8000", self.address))

    def everken(self, words):
        """In this process, which saves a second each time."""
        sheet = Path(words[-1]) if words[-2:-1] == [">"] else None
        result = self.run(*(words[:-2] if sheet else words))
        assert result.code == 0, (words, result.err)
        if sheet:
            sheet.write_text(result.out)
            fill_in(sheet)
        return result.err + result.out

    def shell(self, line):
        command = ["bash", "-o", "pipefail", "-c", line]
        return subprocess.check_output(command, env=os.environ | self.variables, text=True)

    def serve(self, words):
        """In place of the last server, and always on a free port of loopback."""
        self.server.close()
        command = [sys.executable, "-m", *words, "--host=127.0.0.1", "--port=0"]
        options = {"env": os.environ | self.variables, "stderr": subprocess.PIPE, "text": True}
        process = self.server.enter_context(subprocess.Popen(command, **options))
        self.server.callback(process.kill)
        said = ""
        for line in process.stderr:
            said += line
            if address := re.search(r"http://(127\.0\.0\.1:\d+)", line):
                self.address = address[1]
                return said
        pytest.fail(said)


@pytest.mark.parametrize("page", sorted(GUIDES), ids=lambda page: page.stem)
def test_every_command_and_snippet_runs(page, readers_folder, run):
    with Reader(run) as reader:
        if page.parent.name == "how-to":
            reader.type("everken learn shop.ken photos/")
        reader.follow(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "block",
    [
        "```sh\neverken info --no-such-option\n```",
        "```sh\nfalse | cat\n```",
        "```console\n$ everken --version\nsomething else\n```",
        "```python\nassert False\n```",
        "```ruby\nputs 1\n```",
    ],
)
def test_a_wrong_guide_fails(block, run):
    with pytest.raises((AssertionError, subprocess.CalledProcessError)), Reader(run) as reader:
        reader.follow(block)
