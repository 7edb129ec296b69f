"""Write the lower part of api.md and commands.md from the source. `make docs` runs it."""

import ast
import inspect
import textwrap
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs" / "reference"
MARK = "<!-- The rest of this page is generated from the source by `make docs`. -->\n"
PUBLIC = {
    "everken": ["Classifier", "Text", "Modality", "prepare", "EverkenError", "EverkenWarning"],
    "everken.export": ["export_onnx", "write_report"],
    "everken.estimator": ["ContinualClassifier", "PhotoEncoder", "TextEncoder"],
    "everken.checks": ["check_head", "check_encoder", "check_learner"],
}
RESULTS = (
    "everken.results",
    "everken.inference.results",
    "everken.audit.findings",
    "everken.pile.results",
    "everken.answers.results",
    "everken.tune.results",
)
# Methods that only everken itself calls.
INTERNAL = {"Text.digest", "Text.load"}


def parsed(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def prose(node):
    """The docstring, with its examples fenced and its argument list as a Markdown list."""
    paragraphs = []
    for paragraph in (ast.get_docstring(node) or "").split("\n\n"):
        heading, _, body = paragraph.partition(":\n")
        if paragraph.startswith(">>>"):
            paragraph = f"```pycon\n{paragraph}\n```"
        elif heading in ("Args", "Returns"):
            items = textwrap.dedent(body).replace("\n    ", " ").splitlines()
            paragraph = "\n".join([f"{heading}:\n", *(f"- {item}" for item in items)])
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def signature(name, function):
    """As the source spells it, so that it reads the same under every version of Python."""
    given = function.args

    def spelled(argument, default=None, stars=""):
        hint = f": {ast.unparse(argument.annotation)}" if argument.annotation else ""
        value = "" if default is None else f" = {ast.unparse(default)}"
        return f"{stars}{argument.arg}{hint}{value}".replace(
            "'Classifier | PathLike'", "Classifier | PathLike"
        )

    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    parts = [
        spelled(*pair) for pair in zip(given.args, defaults, strict=True) if pair[0].arg != "self"
    ]
    if given.vararg or given.kwonlyargs:
        parts.append(spelled(given.vararg, stars="*") if given.vararg else "*")
    parts += [spelled(*pair) for pair in zip(given.kwonlyargs, given.kw_defaults, strict=True)]
    parts += [f"**{given.kwarg.arg}"] if given.kwarg else []
    returns = "" if function.name == "__init__" else f" -> {ast.unparse(function.returns)}"
    line = f"{name}({', '.join(parts)}){returns}" if not function.decorator_list else name + returns
    if len(line) > 100:
        line = "".join([f"{name}(\n", *(f"    {part},\n" for part in parts), f"){returns}"])
    return f"```python\n{line}\n```"


def fields(node):
    """Each field with the docstring that follows it."""
    rows = []
    for item, after in zip(node.body, [*node.body[1:], None], strict=True):
        if isinstance(item, ast.AnnAssign) and "ClassVar" not in ast.unparse(item.annotation):
            meaning = after.value.value if isinstance(after, ast.Expr) else ""
            rows.append((f"`{item.target.id}`", f"`{ast.unparse(item.annotation)}`", meaning))
    return table(("Field", "Type", "Meaning"), rows) if rows else ""


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def entry(module, name):
    node = parsed(getattr(import_module(module), name))
    yield f"## `{module}.{name}`"
    if isinstance(node, ast.FunctionDef):
        yield from (signature(name, node), prose(node))
        return
    methods = [item for item in node.body if isinstance(item, ast.FunctionDef)]
    yield from (signature(name, method) for method in methods if method.name == "__init__")
    yield from (prose(node), fields(node))
    for method in methods:
        if method.name[0] != "_" and f"{name}.{method.name}" not in INTERNAL:
            yield from (f"### `{method.name}`", signature(method.name, method), prose(method))


def api():
    for module, names in PUBLIC.items():
        for name in names:
            yield from entry(module, name)
    yield "## Results"
    for module in map(import_module, RESULTS):
        for name, kind in vars(module).items():
            is_result = is_dataclass(kind) or name in ("Forgotten", "Results")
            if is_result and kind.__module__ == module.__name__:
                node, parent = parsed(kind), kind.__base__
                inherited = f"It also has the fields of `{parent.__name__}`." * is_dataclass(parent)
                yield from (f"### `{name}`", prose(node), inherited, fields(node))


def commands():
    from typer.main import get_command

    from everken.cli.app import app

    for name, command in get_command(app).commands.items():
        rows, usage = [], [f"everken {name}"]
        for parameter in command.params:
            flags = [*parameter.opts, *parameter.secondary_opts]
            if flags[0].startswith("-"):
                word = ", ".join(flags) + (f" {parameter.metavar}" if parameter.metavar else "")
                usage += [word] * parameter.required
            else:
                usage.append(word := parameter.metavar or parameter.name.upper())
            default = (
                parameter.show_default
                if isinstance(parameter.show_default, str)
                else parameter.default
            )
            shown = "" if default is None or isinstance(default, bool) else str(default)
            rows.append((f"`{word}`", parameter.help or "", shown))
        yield from (f"## `everken {name}`", inspect.cleandoc(command.help).replace("\b\n", ""))
        yield f"```sh\n{' '.join(usage)}\n```"
        yield table(("Argument", "Meaning", "Default"), rows) if rows else ""


def generated(page):
    written = (DOCS / page).read_text(encoding="utf-8").partition(MARK)[0]
    blocks = {"api.md": api, "commands.md": commands}[page]()
    return written + MARK + "\n" + "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    for page in ("api.md", "commands.md"):
        (DOCS / page).write_text(generated(page), encoding="utf-8")
