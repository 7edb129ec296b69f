"""The site's Sphinx settings. `make site` builds it from the repository's root.

The pages are plain Markdown, so that they also read well in a repository viewer. What only the site
needs, its table of contents, is added here.
"""

project = html_title = "everken"
extensions = ["myst_parser"]
root_doc = "README"
# Reports and the bundled encoders' cards are built too, because the pages link to them.
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "results/**.md", "src/**.md"]
exclude_patterns = [".*", "node_modules", "runs", "site"]
suppress_warnings = ["toc.not_included"]
myst_heading_anchors = 4
smartquotes = False

html_theme = "furo"
html_copy_source = html_show_copyright = html_use_index = False

# A part lists the pages that come first, and then takes the rest of its folder.
PARTS = {
    "Start": "docs/start/*",
    "How to": """
        docs/how-to/choose-an-encoder docs/how-to/measure-and-improve docs/how-to/tune
        docs/how-to/classify-a-table docs/how-to/sort-a-pile
        docs/how-to/route-tickets docs/how-to/inspect-parts
        docs/how-to/undo-and-forget docs/how-to/merge-and-back-up
        docs/how-to/use-the-page docs/how-to/serve
        docs/how-to/export docs/how-to/install docs/how-to/extend docs/how-to/*""",
    "Concepts": """
        docs/concepts/how-it-works docs/concepts/probabilities docs/concepts/sorting
        docs/concepts/precision
        docs/concepts/fast-path docs/concepts/*""",
    "Reference": """
        docs/reference/commands docs/reference/api docs/reference/http docs/reference/sources
        docs/reference/* CHANGELOG""",
    "Benchmarks": "docs/*",
    "Papers": """
        docs/papers/research docs/papers/stream docs/papers/protocols docs/papers/results-*
        docs/papers/*""",
    "Methods": "docs/papers/methods/gemcl docs/papers/methods/vc-bml docs/papers/methods/*",
}


def add_contents(app, page, source):
    if page == root_doc:
        for part, pages in PARTS.items():
            options = ["```{toctree}", f":caption: {part}", ":glob:", ":hidden:"]
            source[0] += "\n".join(["", *options, "", *pages.split(), "```", ""])
    elif page.startswith("results/"):
        app.env.metadata[page]["nosearch"] = True


def setup(app):
    app.connect("source-read", add_contents)
