"""What is decided after meta-training, from training and validation classes alone."""

from dataclasses import dataclass, replace

from torch import Tensor

from everken.maths.gamma import Prior, naive_prior
from everken.nets.episode_loss import EpisodeHead
from everken.research.episodic.embeddings import Trained
from everken.research.episodic.heads import Options
from everken.research.episodic.meta_testing import Episodes, accuracies
from everken.research.episodic.methods import find_episode_head
from everken.research.episodic.priors import filtered_prior, mean_variance_prior, scaled_prior
from everken.research.runs.folder import Run
from everken.research.runs.records import Record

# Nine trials each, as the gradient heads' rates have. Nearly dead features make the naive prior's
# rate tens of thousands of times too small, so the grids must reach that far.
FILTERED_LOW, FILTERED_HIGH = (0.1, 0.6, 0.85), (0.0, 0.02, 0.1)
SCALING_FACTORS = tuple(10**power for power in range(9))


@dataclass(frozen=True)
class Tuned:
    head: EpisodeHead
    options: Options
    choices: Record
    trials: list[Record]
    """Each choice that was tried, with its validation accuracy."""


def candidate_priors(estimator: str, variances: Tensor) -> list[tuple[Prior, Record]]:
    """The priors that an estimator offers, each with the setting that gave it."""
    values, dim = variances.numpy(), variances.shape[1]
    if estimator == "filtering":
        cuts = sorted({(int(a * dim), int(b * dim)) for a in FILTERED_LOW for b in FILTERED_HIGH})
        return [(filtered_prior(values, a, b), {"low": a, "high": b}) for a, b in cuts]
    if estimator == "scaling":
        return [(scaled_prior(values, c), {"factor": c}) for c in SCALING_FACTORS]
    fit = naive_prior if estimator == "naive" else mean_variance_prior
    return [(fit(values), {})]


def tune(
    name: str, start: Options, estimator: str, trained: Trained, episodes: Episodes, epochs: int = 0
) -> Tuned:
    """The head `name` with the prior, or the learning rate, that does best on the `episodes`.

    With `epochs`, it learns from that many shuffled passes, and not one class at a time.
    """
    kind, variances = find_episode_head(name), trained.variances
    start = replace(start, kept_layer=trained.kept_layer)
    if kind.rates:
        start = replace(start, prior=mean_variance_prior(variances.numpy()))
        candidates = [(replace(start, rate=rate), {"rate": rate}) for rate in kind.rates]
    else:
        priors = candidate_priors(estimator, variances)
        if "prior" in trained.kept_layer:
            priors.insert(0, (Prior(*trained.kept_layer["prior"].tolist()), {"prior": "learnt"}))
        candidates = [(replace(start, prior=prior), choices) for prior, choices in priors]

    if len(candidates) == 1:
        options, choices = candidates[0]
        return Tuned(kind.build(options), options, choices, [])
    scores = [float(accuracies(kind.build(o), episodes, epochs).mean()) for o, _ in candidates]
    trials = [
        choices | {"accuracy": round(score, 5)}
        for (_, choices), score in zip(candidates, scores, strict=True)
    ]
    options, choices = candidates[scores.index(max(scores))]
    return Tuned(kind.build(options), options, choices, trials)


def recorded_tuning(run: Run, trained: Trained) -> Tuned:
    """What `tune` gave a finished run."""
    result, start = run.result(), Options.of(run.settings, run.method_settings)
    rate, prior = result["tuned"].get("rate", 0.0), Prior(**result["prior"])
    options = replace(start, prior=prior, rate=rate, kept_layer=trained.kept_layer)
    head = find_episode_head(result["head"]).build(options)
    return Tuned(head, options, result["tuned"], result.get("trials", []))
