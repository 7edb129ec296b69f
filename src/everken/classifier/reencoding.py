"""Moving a model to another encoder, with its labels as they now stand."""

from pathlib import Path

from everken.classifier.encoder_choice import EncoderChoice
from everken.classifier.held_out import held_out_scores
from everken.classifier.intake import Intake
from everken.classifier.model import Founding, Model
from everken.classifier.naming import descriptions
from everken.classifier.originals import find_originals
from everken.classifier.pipeline import Progress
from everken.classifier.results import Example, Lesson, Reencoding, example_id
from everken.classifier.staging import Staging
from everken.errors import EverkenError, counted, option, warn
from everken.files import drafting
from everken.store.log import Log


def reencode(
    old: Model,
    choice: EncoderChoice,
    out: Path,
    root: Path | None,
    names: bool,
    skip_bad: bool,
    progress: Progress | None,
) -> Reencoding:
    was, spec = old.require_spec(), choice.named
    if out.exists() or not out.parent.is_dir():
        raise EverkenError(f"{out}: the new model must not exist yet, and its folder must")
    if spec is None or spec.reads != was.reads:
        raise EverkenError(f"{old.name}: holds {was.reads}, which {choice.name} does not read")
    if root is not None and not root.exists():
        raise EverkenError(f"{root}: no such folder")
    inputs, lost = find_originals(old, root)
    for row in lost:
        warn(f"cannot find {row.source} ({row.label})")
    if lost and not (skip_bad and inputs):
        raise EverkenError(
            f"{old.name}: cannot find {counted(len(lost), 'original')}; name a folder to search "
            f"with {option('root')}, or leave them out with {option('skip_bad')}"
        )
    with old.reading() as tables:
        described, dismissed = descriptions(tables), Log(tables).dismissed()
        names = names and (bool(tables.settings.get("names")) or not was.reads_names)

    with drafting(out) as draft, Staging(draft) as staging:
        intake, lesson = Intake(new := Model(draft, str(out)), choice), Lesson()
        staging.gather(intake.pipeline("learn", skip_bad, progress).rows(inputs))
        texts = intake.texts(spec, {*staging.labels(), *described}, names)
        texts.embed(described.values())
        with new.changing("reencode", None, Founding(spec, names=names), texts) as edit:
            for rows in staging.chunks():
                edit.teach(rows, lesson)
            edit.describe(described, texts)
            edit.log.dismiss(dismissed, edit.id)
            edit.summary = f"Encoded another model's {counted(len(staging), 'example')} again"
        accuracies = [_held_out_accuracy(model) for model in (old, new)]
    missing = [Example(example_id(row.digest), row.label, row.source) for row in lost]
    return Reencoding(len(staging), missing, *accuracies)


def _held_out_accuracy(model: Model) -> float | None:
    """Near-duplicates are not grouped, so that every encoder is judged on the same folds."""
    if (fitted := model.fitted_if_any()) is None:
        return None
    z, y = fitted.sample
    if not len(y):
        return None
    blocks = held_out_scores(fitted.statistics, fitted.fit, z, y)
    right = [hit for block in blocks for hit in block.scores.argmax(axis=1) == y[block.places]]
    return float(sum(right) / len(right)) if right else None
