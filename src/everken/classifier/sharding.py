"""`learn` under torchrun: every rank encodes a share of the photos, and rank 0 teaches them all.

Shares are left as pending embeddings beside the model, where rank 0's ordinary lesson finds
them. So the model changes once or not at all, and a rerun with any number of ranks keeps what
was finished. A rank that does not share the model's folder only wastes its work.
"""

import os
from datetime import timedelta
from itertools import islice
from pathlib import Path

from everken.classifier.classifier import Classifier
from everken.classifier.lessons import Staging
from everken.errors import EverkenError, cause
from everken.sources.items import Photo

_PATIENCE = timedelta(days=2)


def worker_share(
    classifier: Classifier,
    sources: list[Path],
    label: str | None,
    shots: int | None,
    skip_bad: bool,
) -> bool:
    """Encode this rank's share, if there are ranks. True if this process goes on to teach."""
    ranks, rank = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
    if ranks == 1 or "MASTER_ADDR" not in os.environ:
        return True
    import torch
    from torch import distributed

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    distributed.init_process_group("gloo", timeout=_PATIENCE)
    encoding = classifier._encoding()
    parts = classifier._parts(encoding, sources, label, shots)
    photos = (part for part in parts if isinstance(part, Photo))
    with Staging(classifier._database, encoding, skip_bad) as staging:
        staging.gather(islice(photos, rank, None, ranks), lambda count: None)
    try:
        distributed.barrier()
    except RuntimeError as error:
        raise EverkenError(
            f"a worker was lost; run this again to go on ({cause(error)})"
        ) from error
    distributed.destroy_process_group()
    return rank == 0
