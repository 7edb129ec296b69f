"""Moving a model to another encoder, with its labels as they now stand."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from everken.embed.choice import EncoderChoice
from everken.embed.embedder import Embedder
from everken.embed.job import Job
from everken.encoders import EncoderSpec, identify, with_arithmetic
from everken.errors import EverkenError, counted, option, warn
from everken.inference.held_out import held_out_scores
from everken.model.model import Founding, Model
from everken.model.names import descriptions
from everken.model.originals import find_originals, originals_of
from everken.model.requirement import require
from everken.model.save import save
from everken.model.staging import Staging
from everken.model.teach import name_embeddings
from everken.results import Example, Lesson, Reencoding, example_id
from everken.store.log import Log
from everken.store.rows import Rows
from everken.store.tables import SAMPLE_ROWS
from everken.store.traffic import traffic


def choice_like(
    was: EncoderSpec,
    name: str,
    device: str | None,
    fit: str | None,
    exact: bool | None,
) -> EncoderChoice:
    """The encoder `name` with the settings of `was`, where none is given and it can have them."""
    if fit is None and (was.fit != "crop" or was.windows is False):
        with suppress(EverkenError):
            fit = identify(name, fit=was.fit).fit
    # An earlier release's int8 model never chose float32.
    if exact is None and not was.int8 and with_arithmetic(was, exact=False).fast != was.fast:
        exact = True
    return EncoderChoice(name, device, fit, exact)


def reencode(
    old: Model,
    choice: EncoderChoice,
    out: Path,
    root: Path | None,
    names: bool,
    job: Job,
) -> Reencoding:
    was, spec = old.require_examples(), choice.named
    if out.exists() or not out.parent.is_dir():
        raise EverkenError(f"{out}: the new model must not exist yet, and its folder must")
    if spec is None or spec.reads != was.reads:
        raise EverkenError(f"{old.name}: holds {was.reads}, which {choice.name} does not read")
    if root is not None and not root.exists():
        raise EverkenError(f"{root}: no such folder")
    inputs, lost = find_originals(old, root)
    with old.reading() as tables:
        sampled = list(traffic(tables).each())
    sample, lost_from_sample = originals_of(sampled, old, root)
    for row in (lost := lost + lost_from_sample):
        warn(f"cannot find {row.source} ({row.label})")
    if lost and not (job.skip_bad and inputs):
        raise EverkenError(
            f"{old.name}: cannot find {counted(len(lost), 'original')}; name a folder to search "
            f"with {option('root')}, or leave them out with {option('skip_bad')}"
        )
    with old.reading() as tables:
        described, dismissed = descriptions(tables), Log(tables).dismissed()
        names = names and (bool(tables.settings.get("names")) or not was.reads_names)
        head, columns = tables.settings["head"], tables.part("columns")
        precision = (tables.part("requirement") or {}).get("precision")

    with closing(Staging(out)) as staging:
        new, embedder, lesson = Model(None, str(out), scratch=True), Embedder(choice), Lesson()
        staging.gather(embedder.embed(spec, inputs, job))
        traffic_rows = Rows.joined(embedder.embed(spec, sample, replace(job, progress=None)))
        texts = name_embeddings(new, embedder, spec, {*staging.labels(), *described}, names)
        texts.embed(described.values())
        # An encoder's own head may not suit another encoder, so only a chosen one is kept.
        founding = Founding(spec, None if head == was.head else head, names)
        with new.changing("reencode", None, founding, texts) as edit:
            for rows in staging.chunks():
                edit.teach(rows, lesson)
            edit.describe(described, texts)
            edit.log.dismiss(dismissed, edit.id)
            edit.set_part("columns", columns)
            require(edit, precision, traffic_rows)
            edit.summary = f"Encoded another model's {counted(len(staging), 'example')} again"
    accuracies = [_held_out_accuracy(model) for model in (old, new)]
    new.restrict(old.path)
    save(new, out)
    if was.tuning:
        warn(f"{out} is untuned, since a tuning belongs to its encoder; `tune` makes a new one")
    missing = [Example(example_id(row.digest), row.label, row.source) for row in lost]
    return Reencoding(len(staging), missing, *accuracies)


def _held_out_accuracy(model: Model) -> float | None:
    """Near-duplicates are not grouped, so that every encoder is judged on the same folds."""
    if (fitted := model.fitted_if_any()) is None:
        return None
    z, y = (column[:SAMPLE_ROWS] for column in fitted.sample)
    if not len(y):
        return None
    blocks = held_out_scores(replace(fitted.statistics, examples=(z, y)), fitted.fit, z, y)
    right = [hit for block in blocks for hit in block.scores.argmax(axis=1) == y[block.places]]
    return float(sum(right) / len(right)) if right else None
