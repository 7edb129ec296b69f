"""A trained backbone's embeddings, which all testing reads in place of images."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from everken.errors import EverkenError
from everken.files import replacing
from everken.research.compute.ranks import Ranks
from everken.research.compute.state import Tree, nest, unnest
from everken.research.data.images import ImageSet
from everken.research.episodic.learners.base import EpisodicLearner
from everken.research.runs.folder import Run

FORMAT = 1
FILE = "embeddings.safetensors"
# Pixels times the backbone's widest layer: about the size of the largest activation.
VALUES_AT_ONCE = {"cpu": 2**22, "cuda": 2**28}


@dataclass(frozen=True)
class Embedded:
    """Embeddings [N, D] grouped by class, as in an ImageSet."""

    z: Tensor
    counts: Tensor


@dataclass(frozen=True)
class Trained:
    """The training classes' unbiased variances [C, D], and `EpisodicLearner.kept_layer`."""

    variances: Tensor
    kept_layer: Tree


@dataclass(frozen=True)
class Features:
    """Held-out embeddings, and what else meta-training hands to a head."""

    trained: Trained
    validation: Embedded
    test: Embedded


@torch.no_grad()
def embed(learner: EpisodicLearner, images: ImageSet) -> Embedded:
    """In float32 with running statistics, as the classifier will use the encoder."""
    ranks: Ranks = learner.ranks
    learner.backbone.eval()
    own = images.pixels[ranks.share(len(images.pixels))]
    per_image = images.pixels.shape[-1] ** 2 * max(learner.settings.backbone.widths)
    at_once = max(1, VALUES_AT_ONCE[ranks.device.type] // per_image)
    z = torch.empty(len(own), learner.dim, device=ranks.device)
    for first in range(0, len(own), at_once):
        batch = slice(first, first + at_once)
        z[batch] = learner.backbone(learner.normalise(own[batch].to(ranks.device)))
    z = ranks.gather(z, len(images.pixels))
    if not z.isfinite().all():
        raise EverkenError("the backbone's embeddings are not finite. Try a lower learning rate")
    return Embedded(z, images.counts)


def class_variances(learner: EpisodicLearner) -> Tensor:
    """Of each training class's first `prior.images` images, unaugmented."""
    train = learner.context.train
    counts = train.counts.clamp(max=learner.settings.prior.images)
    places = torch.arange(len(train.pixels)) - train.starts[train.labels]
    some = ImageSet(train.pixels[places < counts[train.labels]], counts, train.names)
    classes = embed(learner, some).z.split(counts.tolist())
    return torch.stack([z.var(dim=0) for z in classes if len(z) > 1]).cpu()


def save_features(features: Features, path: Path) -> None:
    tensors = {"format": torch.tensor(FORMAT), "variances": features.trained.variances}
    tensors |= nest("kept_layer", {k: v.cpu() for k, v in features.trained.kept_layer.items()})
    for name, part in (("validation", features.validation), ("test", features.test)):
        tensors |= {f"{name}/z": part.z.cpu().clone(), f"{name}/counts": part.counts.clone()}
    with replacing(path) as file:
        file.write(safetensors.torch.save(tensors))


def load_features(run: Run) -> Features:
    try:
        tensors = safetensors.torch.load(run.read(FILE))
    except safetensors.SafetensorError as error:
        raise EverkenError(
            f"{run.folder / FILE} is missing or damaged; delete result.json beside it to remake it"
        ) from error
    if tensors["format"] > FORMAT:
        raise EverkenError(f"{run.folder / FILE} needs a newer everken")
    validation, test = (
        Embedded(tensors[f"{name}/z"].to(run.device), tensors[f"{name}/counts"])
        for name in ("validation", "test")
    )
    return Features(Trained(tensors["variances"], unnest("kept_layer", tensors)), validation, test)
