"""The model card of a published model, as the Hugging Face Hub shows it."""

import re
from pathlib import Path

from everken.encoders import EncoderSpec
from everken.errors import Conflict, counted, option
from everken.inference.decide import requirement_of
from everken.inference.fitted import FittedModel
from everken.inference.threshold import wilson_interval
from everken.model.model import Model
from everken.sources.labels import UNKNOWN

_START = "<!-- `everken publish` rewrites the part from here... -->"
_END = "<!-- ...to here. -->"
_TASKS = {"photos": "image-classification", "text": "text-classification"}
_INPUTS = {"photos": "photo.jpg", "text": '--text "Some text"', "vectors": "vectors.npz"}
_LISTED_CLASSES = 1000


def card_path(folder: Path) -> Path:
    return folder / "README.md"


def with_card(folder: Path, model: Model, overwrite: bool) -> str:
    """The folder's README with this model's card. What was added around an earlier one stays."""
    path, fitted = card_path(folder), model.fitted()
    with model.reading() as tables:
        body = f"{_START}\n\n{_body(fitted, tables.counts())}\n\n{_END}"
    earlier = path.read_text("utf-8", "replace") if path.is_file() else ""
    before, found, rest = earlier.partition(_START)
    if found and _END in rest:
        return before + body + rest.partition(_END)[2]
    if earlier.strip() and not overwrite:
        raise Conflict(
            f"{path}: exists, and is not a card that `publish` wrote; "
            f"name another folder, or replace it with {option('overwrite')}"
        )
    return f"{_metadata(fitted.spec)}\n\n# {_plain(folder.resolve().name)}\n\n{body}\n"


def _metadata(spec: EncoderSpec) -> str:
    lines = ["library_name: everken"]
    lines += [f"pipeline_tag: {_TASKS[spec.reads]}"] if spec.reads in _TASKS else []
    lines += [f"base_model: {spec.name}"] if re.fullmatch(r"\w[\w.-]*/[\w.-]+", spec.name) else []
    return "\n".join(["---", *lines, "---"])


def _body(fitted: FittedModel, counts: dict[str, int]) -> str:
    spec, strangers = fitted.spec, counts.pop(UNKNOWN, 0)
    taught = counted(sum(counts.values()), "example")
    taught += f" and {counted(strangers, 'stranger')}, which belong to no class" * bool(strangers)
    encoder = "none: it reads vectors" if spec.reads == "vectors" else _plain(spec.name)
    facts = {
        "Encoder": f"{encoder}{', tuned' * bool(spec.tuning)}",
        "Held-out accuracy": _accuracy(fitted),
        "Required precision": _requirement(fitted),
        "Revision": fitted.revision,
    }
    rows = [f"| {_plain(label)} | {count:,} |" for label, count in counts.items()]
    if len(rows) > _LISTED_CLASSES:
        rows[_LISTED_CLASSES:] = [f"| and {len(rows) - _LISTED_CLASSES:,} more | |"]
    paragraphs = [
        f"An everken classifier of {spec.reads}, with {counted(len(counts), 'class')}. It was "
        f"taught {taught}, and holds none of them. It predicts, and cannot learn.",
        "\n".join(f"- {name}: {value}" for name, value in facts.items() if value),
        "## Usage",
        "Put this repository's name for `OWNER/NAME`, or give the path of `model.ken`.",
        f"```sh\neverken predict hf://OWNER/NAME {_INPUTS.get(spec.reads, 'FILE')}\n"
        "everken serve hf://OWNER/NAME\n```",
        'In Python, `everken.Classifier("hf://OWNER/NAME").predict(inputs)` gives a prediction for '
        "each input. Act on its `answer`, which is `None` where the model gives none.",
        "## Classes",
        "\n".join(["| Class | Examples |", "|---|---|", *rows]),
    ]
    return "\n\n".join(paragraphs)


def _accuracy(fitted: FittedModel) -> str:
    answers = fitted.calibration.answers()
    right = answers.right[~answers.stranger]
    if len(fitted.labels) < 2 or (interval := wilson_interval(right)) is None:
        return "not measured, for want of examples or of a second class"
    return (
        f"{right.mean():.1%} of {len(right):,} taught examples, each scored without itself "
        f"(95% interval {interval[0]:.1%} to {interval[1]:.1%}). Other data may score lower"
    )


def _requirement(fitted: FittedModel) -> str | None:
    if (found := requirement_of(fitted)) is None:
        return None
    return f"{100 * found.precision:g}%, at which it expects to answer {found.answered:.1%}"


def _plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]<>|&#!~$:@]", r"\\\g<0>", text)
