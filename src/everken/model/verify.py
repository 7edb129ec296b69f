"""Verifying a model file from end to end, and rebuilding one from what is still sound."""

import numpy as np

from everken.encoders import EncoderSpec
from everken.errors import Damaged
from everken.heads.base import find_head
from everken.model.ledger import recounted
from everken.store import schema
from everken.store.tables import Tables

_TOLERANCE = 1e-6
# Past this many values, recounting a version 1 file would make its predictions slow to start.
_QUICKLY_RECOUNTED = 2**23


def spec_of(tables: Tables) -> EncoderSpec | None:
    text = tables.settings.get("encoder")
    whole = not tables.settings or {"encoder", "head"} <= set(tables.settings)
    tables.records.require(whole or tables.records.checked, "its settings are missing")
    return EncoderSpec.from_json(text, tables.records.where) if text else None


def require_sound(tables: Tables) -> None:
    """Read every row, and count the statistics afresh."""
    _require_structure(tables)
    for table in schema.COLUMNS:
        for _ in tables.records.whole(table):
            pass
    tables.sample()
    _require_statistics(tables, _dim(tables))


def require_sound_version_1(tables: Tables, at_any_size: bool = False) -> None:
    """Version 1 has no checksums, but its examples and statistics bear witness to each other."""
    if tables.records.checked:
        return
    dim = _dim(tables)
    if at_any_size or tables.total() * dim <= _QUICKLY_RECOUNTED:
        _require_structure(tables)
        _require_statistics(tables, dim)


def rebuild_statistics(tables: Tables) -> None:
    needs_scatter = find_head(tables.settings["head"]).needs_scatter
    dim = _dim(tables)
    statistics = recounted(tables, dim, needs_scatter and tables.total() >= dim)
    ids = [one.id for one in tables.existing()]
    tables.set_moments(ids, statistics.moments, np.zeros(len(ids)))
    tables.set_scatter(needs_scatter, statistics.scatter, 0.0)


def _dim(tables: Tables) -> int:
    if (spec := spec_of(tables)) is None:
        raise Damaged(tables.records.where, "its settings are missing")
    return spec.dim


def _require_structure(tables: Tables) -> None:
    (verdict,) = tables.records.connection.execute("PRAGMA main.integrity_check(1)").fetchone()
    tables.records.require(verdict == "ok", "its pages or indexes are broken")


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
