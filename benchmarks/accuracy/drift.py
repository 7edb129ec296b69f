"""How often `drift` raises a false alarm, and how often it finds what was planted in a pile."""

import numpy as np

from benchmarks.common import run_parts
from benchmarks.labelled import labelled, taught_model
from everken.maths.arrays import ranks_in_class

# The encoder, a set that is split at random, and the examples a class that are taught.
SETS = (("text", "banking77-train", 20), ("siglip2", "cifar100-every", 10))
DRAWS, PILE_ITEMS, PLANTED = 10, 700, 20


def alarms(options):
    """A new class is 20 items of one that was never taught. A moved class was taught only the half
    of its examples that lies on one side of its main axis, and arrives as the other half."""
    figures = {}
    for encoder, name, shots in SETS:
        found = []
        for seed in range(DRAWS):
            rng = np.random.default_rng(seed)
            examples = labelled(options, encoder, name).shuffled(rng)
            new, moved = rng.choice(np.unique(examples.labels), 2, replace=False)
            own = np.flatnonzero(examples.labels == moved)
            centred = examples.z[own] - examples.z[own].mean(axis=0)
            side = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
            before, after = own[side < np.median(side)], own[side >= np.median(side)]
            others = ~np.isin(examples.labels, [new, moved])
            first = ranks_in_class(examples.labels) < shots
            taught = np.append(np.flatnonzero(others & first), before[:shots])
            model = taught_model(options, encoder, examples.pick(taught))
            usual = examples.z[others & ~first][:PILE_ITEMS]
            with_new = model.drift(np.vstack([usual, examples.z[examples.labels == new][:PLANTED]]))
            with_moved = model.drift(np.vstack([usual, examples.z[after[:PLANTED]]]))
            plain = model.drift(usual)
            named = [one.label for one in with_moved.moved]
            named += [one.nearest for one in with_moved.new_groups]
            found.append((plain.drifted, with_new.drifted, moved in named))
        counts = np.sum(found, axis=0).tolist()
        kinds = ("false alarms", "alarms with a new class", "moved class named")
        figures[name] = {"draws": DRAWS, **dict(zip(kinds, counts, strict=True))}
    return figures


if __name__ == "__main__":
    run_parts(__doc__, "precision", alarms)
