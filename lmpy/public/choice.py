"""Public names: choice."""

from lmpy.components.pcr import ExplainedVariance
from lmpy.components.ridge import RidgePenalties
from lmpy.models.ridge import RidgePath, lm_ridge

__all__ = ["ExplainedVariance", "RidgePath", "RidgePenalties", "lm_ridge"]
