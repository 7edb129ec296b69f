"""The experiment behind GeMCL and its baselines: meta-train, fit and tune, then meta-test."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from everken.maths.gamma import Prior
from everken.research.compute.device import work_seconds
from everken.research.compute.state import Tree, nest, unnest
from everken.research.data.datasets import load_dataset
from everken.research.data.images import ImageSet
from everken.research.episodic import embeddings
from everken.research.episodic.embeddings import Embedded, Features, Trained, class_variances, embed
from everken.research.episodic.heads import HeadKind
from everken.research.episodic.learners.base import Context, EpisodicLearner
from everken.research.episodic.learners.through_head import HeadLearner
from everken.research.episodic.meta_testing import Episodes, accuracies, summary
from everken.research.episodic.methods import classifier_head, find_method
from everken.research.episodic.report import compare_runs
from everken.research.episodic.settings import EpisodicSettings
from everken.research.episodic.toy import TOY
from everken.research.episodic.tuning import Tuned, tune
from everken.research.experiments import Experiment
from everken.research.runs.encoder_folder import save_encoder
from everken.research.runs.folder import Run
from everken.research.runs.loop import Figures, train_steps
from everken.research.runs.records import Record


class Selection:
    """Training that keeps the weights which did best on validation."""

    def __init__(self, learner: EpisodicLearner) -> None:
        self.learner = learner
        self.best: Tree = {}
        self.best_layer: Tree = {}

    def step(self, index: int, notes: dict[str, Any]) -> Figures:
        figures: dict[str, float | Tensor] = dict(self.learner.step(index))
        rule, done = self.learner.settings.validation, index + 1
        due = rule.every and (done % rule.every == 0 or done == self.learner.steps)
        if due and done >= rule.after * self.learner.steps and figures["loss"] < float("inf"):
            figures["validation"] = accuracy = self.validate()
            if accuracy > notes.get("best_accuracy", -1):
                notes.update(best_accuracy=accuracy, best_step=done)
                self.best = {k: v.clone() for k, v in self.learner.backbone.state_dict().items()}
                self.best_layer = self.learner.kept_layer()
        return figures

    def validate(self) -> float:
        learner = self.learner
        if (own := learner.validate()) is not None:
            return own
        validation = embed(learner, learner.context.validation)
        trained = Trained(class_variances(learner), learner.kept_layer())
        return float(_tune_on(validation, trained, learner)[1].mean())

    def state_dict(self) -> Tree:
        best = nest("best", self.best) | nest("best_layer", self.best_layer)
        return self.learner.state_dict() | best

    def load_state_dict(self, state: Tree) -> None:
        self.learner.load_state_dict(state)
        self.best, self.best_layer = unnest("best", state), unnest("best_layer", state)


def _tune_on(
    validation: Embedded, trained: Trained, learner: EpisodicLearner
) -> tuple[Tuned, Tensor]:
    episodes = Episodes.of(validation, learner.settings, "validation", learner.ranks)
    estimator = learner.settings.prior.estimator
    tuned = tune(learner.test_head, learner.head_options, estimator, trained, episodes)
    return tuned, accuracies(tuned.head, episodes)


def build_learner(
    run: Run[EpisodicSettings], train: ImageSet, validation: ImageSet
) -> EpisodicLearner:
    learner = HeadLearner if isinstance(run.method, HeadKind) else run.method
    return learner(Context(run.settings, train, validation, run.ranks, run.method_settings))


def run_experiment(run: Run[EpisodicSettings]) -> Record:
    settings, data = run.settings, run.settings.data
    splits = load_dataset(data.name, run.data, data.size, data.channels)
    run.check_data(splits.fingerprint())
    splits = replace(splits, validation=splits.validation.turned(settings.validation.turns))
    learner = build_learner(run, splits.train, splits.validation)
    settings.sampler(splits.validation.counts, "validation")
    # A trial is scored on the validation classes alone, so that no choice rests on the test's.
    part = settings.split
    shape = settings.sampler(getattr(splits, part).counts, part).shape

    selection = Selection(learner)
    progress = train_steps(run, selection, learner.steps, selection.step)
    if selection.best:
        learner.backbone.load_state_dict(selection.best)

    began = work_seconds(run.device)
    trained = Trained(class_variances(learner), selection.best_layer or learner.kept_layer())
    validation = embed(learner, splits.validation)
    tuned, on_validation = _tune_on(validation, trained, learner)
    tuning_ended = work_seconds(run.device)
    test, on_test = validation, on_validation
    if part == "test":
        test = embed(learner, splits.test)
        on_test = accuracies(tuned.head, Episodes.of(test, settings, "test", run.ranks))
    seconds = {
        "train": progress.seconds,
        "tune": tuning_ended - began,
        "test": work_seconds(run.device) - tuning_ended,
    }
    result = {
        **summary(on_test),
        "episodes": {"count": len(on_test), **vars(shape)},
        "validation": summary(on_validation),
        "head": learner.test_head,
        "tuned": tuned.choices,
        "trials": tuned.trials,
        "prior": tuned.options.prior._asdict(),
        "dim": learner.dim,
        "steps": learner.steps,
        "chosen_step": progress.notes.get("best_step", learner.steps),
        "precision": str(learner.precision).removeprefix("torch."),
        "seconds": {name: round(value, 1) for name, value in seconds.items()},
    }
    if run.ranks.writes:
        features = Features(trained, validation, test)
        embeddings.save_features(features, run.folder / embeddings.FILE)
        _export(run, learner, tuned.options.prior, result)
    return result


def _export(
    run: Run[EpisodicSettings], learner: EpisodicLearner, prior: Prior, result: Record
) -> None:
    data, copies = run.settings.data, run.settings.data.channels
    # An encoder folder names no file to import. The backbone can be installed under this name.
    backbone = Path(run.settings.backbone.name).name.removesuffix(".py")
    save_encoder(
        run.folder / "encoder",
        learner.backbone.state_dict(),
        architecture=learner.architecture | {"name": backbone},
        size=data.size,
        channels=data.channels,
        dim=learner.dim,
        mean=(data.mean * copies)[:copies],
        std=(data.std * copies)[:copies],
        prior=prior,
        head=classifier_head(learner.test_head),
        about={
            "recipe": run.plan.recipe,
            "scale": run.plan.scale,
            "method": run.settings.method,
            "data": data.name,
            "seed": run.settings.seed,
            **{key: result[key] for key in ("accuracy", "deviation", "episodes")},
        },
    )


EXPERIMENT = Experiment(EpisodicSettings, run_experiment, compare_runs, find_method, toy=TOY)
