"""The manual as a repository viewer shows it. `make site` checks the built site."""

import doctest
import re
import runpy
from pathlib import Path

import pytest
from typer.main import get_command

from everken import classifier, estimator
from everken.cli.app import app

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def links(page, text=None):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text or prose(page)):
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_docstring_examples_run():
    for module in (classifier, estimator):
        failed, attempted = doctest.testmod(module)
        assert attempted and not failed


@pytest.mark.parametrize("page", ["api.md", "commands.md"])
def test_the_reference_is_what_the_source_gives(page):
    generate = runpy.run_path(str(ROOT / "tools" / "reference.py"))["generated"]
    written = (ROOT / "docs" / "reference" / page).read_text(encoding="utf-8")
    assert written == generate(page), "run `make docs`"


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_can_be_reached_from_the_readme():
    reached = [README]
    for page in reached:
        reached += {target for target, _ in links(page) if target in PAGES} - set(reached)
    assert set(PAGES) - set(reached) == set()


def test_the_readmes_figures_stand_on_the_pages_that_it_cites():
    rows = re.findall(r"^\| \[.*|^.*\[\d+\.\d%.*", prose(README), re.M)
    assert len(rows) > 5
    for row in rows:
        cited = prose(next(links(README, row))[0])
        for figure in re.findall(r"\d+\.\d+", row):
            assert figure in cited, row


def test_commands_in_running_text_exist_with_their_flags():
    flags = {
        name: {flag for option in command.params for flag in option.opts + option.secondary_opts}
        for name, command in get_command(app).commands.items()
    }
    for page in PAGES:
        for name, rest in re.findall(r"`everken ([a-z]+)([^`]*)`", prose(page)):
            assert name in flags, f"{page.name}: {name}"
            assert set(re.findall(r" (--[\w-]+)", rest)) <= flags[name], f"{page.name}: {name}"


def test_the_benchmarks_page_names_real_commands():
    text = prose(ROOT / "docs" / "benchmarks.md")
    commands = re.findall(r"`(accuracy|speed|peers)\.(\w+)(?: --only ([^`]+))?`", text)
    assert commands
    for folder, name, parts in commands:
        source = (ROOT / "benchmarks" / folder / f"{name}.py").read_text(encoding="utf-8")
        for part in parts.split():
            assert part in source or part.replace("-", "_") in source, (name, part)
