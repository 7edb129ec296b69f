"""The experiment behind GeMCL and its baselines: meta-train, fit and tune, then meta-test."""

from typing import Any

from torch import Tensor

from everken.encoders.folder import save_encoder
from everken.heads.base import head_names
from everken.maths.gamma import Prior
from everken.research.compute.device import work_seconds
from everken.research.compute.state import Tree, nest, unnest
from everken.research.data.datasets import load_dataset
from everken.research.data.episodes import sampler_for
from everken.research.learners.base import Context, Learner
from everken.research.learners.episodic import build_learner
from everken.research.runs import embeddings
from everken.research.runs.embeddings import Embedded, Features, Trained, class_variances, embed
from everken.research.runs.episodic_checks import check_episodic
from everken.research.runs.folder import Run
from everken.research.runs.loop import Figures, train_steps
from everken.research.runs.meta_testing import Episodes, accuracies, summary
from everken.research.runs.records import Record
from everken.research.runs.tuning import Tuned, tune

check_settings = check_episodic


class Selection:
    """Training that keeps the weights which did best on validation."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.best: Tree = {}
        self.best_layer: Tree = {}

    def step(self, index: int, notes: dict[str, Any]) -> Figures:
        figures: dict[str, float | Tensor] = dict(self.learner.step(index))
        rule, done = self.learner.settings["validation"], index + 1
        due = rule["every"] and (done % rule["every"] == 0 or done == self.learner.steps)
        if due and done >= rule["after"] * self.learner.steps and figures["loss"] < float("inf"):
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


def _tune_on(validation: Embedded, trained: Trained, learner: Learner) -> tuple[Tuned, Tensor]:
    episodes = Episodes.of(validation, learner.settings, "validation", learner.ranks)
    tuned = tune(learner.test_head, learner.settings, trained, episodes)
    return tuned, accuracies(tuned.head, episodes)


def run_experiment(run: Run) -> Record:
    settings, data = run.settings, run.settings["data"]
    splits = load_dataset(data["name"], run.data, data["size"], data["channels"])
    run.check_data(splits.fingerprint())
    learner = build_learner(Context.of(settings, splits, run.ranks))
    sampler_for(splits.validation.counts, settings, "validation")
    # A trial is scored on the validation classes alone, so that no choice rests on the test's.
    part = settings.get("split", "test")
    shape = sampler_for(getattr(splits, part).counts, settings, part).shape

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


def _export(run: Run, learner: Learner, prior: Prior, result: Record) -> None:
    data = run.settings["data"]
    # The classifier's heads are closed-form, so the others' encoders go to it with GeMCL's.
    head = {"prototypical": "prototype"}.get(learner.test_head, learner.test_head)
    copies = data["channels"]
    save_encoder(
        run.folder / "encoder",
        learner.backbone.state_dict(),
        architecture=learner.architecture,
        size=data["size"],
        channels=data["channels"],
        dim=learner.dim,
        mean=(data["mean"] * copies)[:copies],
        std=(data["std"] * copies)[:copies],
        prior=prior,
        head=head if head in head_names() else "gemcl",
        about={
            "recipe": run.plan.recipe,
            "scale": run.plan.scale,
            "method": run.settings["method"],
            "data": data["name"],
            "seed": run.settings["seed"],
            **{key: result[key] for key in ("accuracy", "deviation", "episodes")},
        },
    )
