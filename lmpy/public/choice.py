"""Public names: choice."""

from lmpy.components.pcr import ExplainedVariance
from lmpy.components.ridge import RidgePenalties
from lmpy.models.ridge import RidgePath, lm_ridge
from lmpy.models.subsets import BestSubsets, regsubsets
from lmpy.selection.boxcox import BoxCox, boxcox
from lmpy.selection.subset_summary import SubsetsSummary

__all__ = [
    "BestSubsets",
    "BoxCox",
    "ExplainedVariance",
    "RidgePath",
    "RidgePenalties",
    "SubsetsSummary",
    "boxcox",
    "lm_ridge",
    "regsubsets",
]
