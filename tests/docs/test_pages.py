import doctest
import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def test_docstring_examples_run():
    from everken import estimator
    from everken.classifier import classifier

    for module in (classifier, estimator):
        failed, attempted = doctest.testmod(module)
        assert attempted and not failed


@pytest.mark.parametrize("page", ["api.md", "commands.md"])
def test_the_reference_is_what_the_source_gives(page):
    generate = runpy.run_path(str(DOCS.parent / "tools" / "reference.py"))["generated"]
    written = (DOCS / "reference" / page).read_text(encoding="utf-8")
    assert written == generate(page), "run `make docs`"


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]:
        text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
