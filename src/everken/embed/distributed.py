"""`learn` under torchrun: every rank encodes a share of the examples, and rank 0 teaches them all.

Shares are left in a cache beside the model, where rank 0's ordinary lesson finds them. So the
model changes once or not at all, and a rerun with any number of ranks keeps what was finished. A
rank that does not share the model's folder only wastes its work.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import islice
from pathlib import Path

from everken.embed.embedder import Embedder
from everken.embed.job import Job
from everken.encoders import EncoderSpec
from everken.errors import EverkenError, cause, require_extra
from everken.sources.items import Part, Vectors
from everken.store.cache import EmbeddingCache
from everken.store.leftovers import beside

_PATIENCE = timedelta(days=2)


@contextmanager
def shared_encoding(
    embedder: Embedder,
    model: Path | None,
    read: Callable[[], tuple[EncoderSpec, Iterable[Part]]],
    skip_bad: bool,
) -> Iterator[bool]:
    """Encode this rank's share, if there are ranks. Gives True to the process that teaches."""
    ranks, rank = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
    if ranks == 1 or "MASTER_ADDR" not in os.environ or model is None:
        yield True
        return
    require_extra("teaching with several ranks", "torch")
    import torch
    from torch import distributed

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    distributed.init_process_group("gloo", timeout=_PATIENCE)
    embedder.cache = EmbeddingCache(beside(model, "pending"))
    spec, parts = read()
    share = islice((part for part in parts if not isinstance(part, Vectors)), rank, None, ranks)
    for _ in embedder.embed(spec, share, Job(skip_bad, skipped=[], needs_labels=True)):
        pass
    try:
        distributed.barrier()
    except RuntimeError as error:
        raise EverkenError(
            f"a worker was lost; run this again to go on ({cause(error)})"
        ) from error
    distributed.destroy_process_group()
    yield rank == 0
    if rank == 0:
        embedder.cache.clear()
