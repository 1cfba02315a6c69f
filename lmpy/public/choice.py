"""Public names: choice."""

from lmpy.anova_tables.information import FitComparison, compare_fits
from lmpy.anova_tables.wald import waldtest
from lmpy.components.pcr import ExplainedVariance
from lmpy.components.ridge import RidgePenalties
from lmpy.inference.delta import DeltaEstimate, delta_method
from lmpy.models.ridge import RidgePath, lm_ridge
from lmpy.models.subsets import BestSubsets, regsubsets
from lmpy.selection.boxcox import BoxCox, boxcox
from lmpy.selection.cross_validation import CrossValidation, cross_validate
from lmpy.selection.subset_summary import SubsetsSummary

__all__ = [
    "FitComparison",
    "compare_fits",
    "waldtest",
    "DeltaEstimate",
    "delta_method",
    "CrossValidation",
    "cross_validate",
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
