"""Verifying a model from end to end, and counting its statistics afresh."""

import numpy as np

from everken.encoders import EncoderSpec
from everken.errors import Damaged
from everken.heads.base import find_head
from everken.model.ledger import count_afresh, recounted
from everken.store import schema
from everken.store.tables import Tables

_TOLERANCE = 1e-6


def spec_of(tables: Tables) -> EncoderSpec | None:
    text = tables.settings.get("encoder")
    return EncoderSpec.from_json(text, tables.records.where) if text else None


def require_sound(tables: Tables) -> None:
    """Read every row, and count the statistics afresh."""
    tables.records.require_structure()
    for table in schema.COLUMNS:
        for _ in tables.records.whole(table):
            pass
    dim, spec = dim_of(tables), spec_of(tables)
    if spec and spec.tuning:
        weights_of(tables, spec)
    if not tables.published:
        agree = tables.is_tuned == bool(spec and spec.tuning)
        tables.records.require(agree, "its tuning is missing")
        tables.sample()
        _require_statistics(tables, dim)


def weights_of(tables: Tables, tuned: EncoderSpec) -> bytes:
    weights = tables.blob("tuning") or b""
    tables.records.require(tuned.tuned(weights) == tuned, "its tuning is missing")
    return weights


def rebuild_statistics(tables: Tables) -> None:
    count_afresh(tables, dim_of(tables), find_head(tables.settings["head"]).needs_scatter)


def dim_of(tables: Tables) -> int:
    if (spec := spec_of(tables)) is None or "head" not in tables.settings:
        raise Damaged(tables.records.where, "its settings are missing")
    return spec.dim


def _require_statistics(tables: Tables, dim: int) -> None:
    (count, mean, squares), _ = tables.moments([one.id for one in tables.existing()], dim)
    needed, scatter, _ = tables.scatter(dim)
    whole = needed == find_head(tables.settings["head"]).needs_scatter
    whole &= not needed or scatter is not None or tables.total() < dim
    tables.records.require(whole, "its scatter is missing")
    with np.errstate(all="ignore"):  # damage may have left NaN anywhere
        fresh = recounted(tables, dim, scatter is not None)
        spread = fresh.moments.squares.max(axis=1, keepdims=True)
        size = np.abs(fresh.moments.mean).max(axis=1, keepdims=True) + np.sqrt(spread)
        rounding = (1e-7 * size) ** 2 * count[:, None]
        agree = [
            count == fresh.moments.count,
            np.abs(mean - fresh.moments.mean) <= _TOLERANCE * size,
            np.abs(squares - fresh.moments.squares) <= _TOLERANCE * spread + rounding,
        ]
        if scatter is not None:
            allowed = _TOLERANCE * spread.sum() + rounding.sum()
            agree.append(np.abs(scatter - fresh.scatter) <= allowed)
    tables.records.require(all(map(np.all, agree)), "its statistics do not match its examples")
