"""BOMVI with VC-BML's prior: the supplement says that their "other settings are similar".

With ν = 1, that holds a weight 600 times as firmly as the prior in BOMVI's own code.
"""

from pydantic import NonNegativeFloat, PositiveInt

from everken.research.stream.learners.bomvi import Bomvi, BomviSettings
from everken.research.stream.learners.gaussian import GaussianSettings
from everken.research.stream.learners.mixture import TABLE_2

VC_BML = GaussianSettings()


class StiffBomviSettings(BomviSettings):
    samples: PositiveInt = VC_BML.samples
    log_variance: float = VC_BML.log_variance
    kl_weight: NonNegativeFloat = VC_BML.kl_weight
    """The paper's ν. Unless it is set, each data set has the supplement's."""
    outer_kl_scale: NonNegativeFloat = VC_BML.outer_kl_scale


class StiffBomvi(Bomvi):
    settings_type = StiffBomviSettings
    published = {name: {"kl_weight": row["kl_weight"]} for name, row in TABLE_2.items()}  # noqa: RUF012


LEARNER = StiffBomvi
