"""lmpy: R's `lm()` for Python, to the byte.

The examples in the docstrings assume `from lmpy import *`.
"""

from typing import TYPE_CHECKING, NoReturn

from lmpy.anova_tables.aov_summary import AovSummary
from lmpy.anova_tables.compare import lrtest
from lmpy.anova_tables.each_response import AovSummaries
from lmpy.anova_tables.effect_sizes import effect_sizes
from lmpy.anova_tables.manova import ManovaSummary
from lmpy.anova_tables.sphericity import Sphericity
from lmpy.anova_tables.wald import waldtest
from lmpy.components.pca import Importance, PrincipalComponents, prcomp
from lmpy.components.pcr import ExplainedVariance
from lmpy.components.ridge import RidgePenalties
from lmpy.data.files.reading import read_data
from lmpy.datasets import dataset
from lmpy.diagnostics.collinearity import vif
from lmpy.diagnostics.diagnose import Diagnosis, diagnose
from lmpy.diagnostics.influence import InfluenceMeasures
from lmpy.diagnostics.residual_tests import bgtest, bptest, dwtest, resettest, shapiro_test
from lmpy.errors import FormulaError, LmpyError, LmpyWarning
from lmpy.fitting.families import Family
from lmpy.fitting.kinds import FittedModel
from lmpy.inference.adjust import p_adjust
from lmpy.inference.coeftest import CoefficientTests, coeftest
from lmpy.inference.glm_summary import GlmSummary
from lmpy.inference.hypothesis import linear_hypothesis
from lmpy.inference.responses import Summaries
from lmpy.inference.results import AnovaTable, HypothesisTest, TestTable
from lmpy.inference.rlm_summary import RlmSummary
from lmpy.inference.sandwich import newey_west, vcov_cl, vcov_hc
from lmpy.inference.summary import Summary
from lmpy.means.estimated import EstimatedMeans
from lmpy.means.groups import bartlett_test, levene_test, oneway_test
from lmpy.means.marginal import emmeans, emtrends
from lmpy.means.t_tests import PairwiseTests, TTest, pairwise_t_test, t_test
from lmpy.means.tables import ModelTables, model_tables
from lmpy.means.tukey import TukeyDifferences, tukey_hsd
from lmpy.models.anova import anova
from lmpy.models.aov import AovModel, aov
from lmpy.models.base import Model
from lmpy.models.constructors import fwls, lm
from lmpy.models.delta import DeltaEstimate, delta_method
from lmpy.models.generalised import GeneralisedModel
from lmpy.models.glm import glm
from lmpy.models.groups import GroupModels, lm_list
from lmpy.models.guesses import no_name
from lmpy.models.linear import LinearModel
from lmpy.models.loading import load
from lmpy.models.manova import ManovaModel, MultivariateAovModel, manova
from lmpy.models.matrix import model_matrix
from lmpy.models.multivariate import MultivariateModel
from lmpy.models.pcr import ComponentRegression, pcr
from lmpy.models.ridge import RidgePath, lm_ridge
from lmpy.models.robust import RobustModel, rlm
from lmpy.models.strata import StrataModel
from lmpy.models.subsets import BestSubsets, regsubsets
from lmpy.reports.objects import rprint
from lmpy.reports.paper import RegressionTable
from lmpy.reports.side_by_side import regression_table
from lmpy.selection.boxcox import BoxCox, boxcox
from lmpy.selection.cross_validation import CrossValidation, cross_validate
from lmpy.selection.information import FitComparison, compare_fits
from lmpy.selection.subset_summary import SubsetsSummary
from lmpy.settings import options, set_options

__version__ = "0.2.0"

__all__ = [
    "AnovaTable",
    "AovModel",
    "AovSummaries",
    "AovSummary",
    "BestSubsets",
    "BoxCox",
    "CoefficientTests",
    "ComponentRegression",
    "CrossValidation",
    "DeltaEstimate",
    "Diagnosis",
    "EstimatedMeans",
    "ExplainedVariance",
    "Family",
    "FitComparison",
    "FittedModel",
    "FormulaError",
    "GeneralisedModel",
    "GlmSummary",
    "GroupModels",
    "HypothesisTest",
    "Importance",
    "InfluenceMeasures",
    "LinearModel",
    "LmpyError",
    "LmpyWarning",
    "ManovaModel",
    "ManovaSummary",
    "ModelTables",
    "MultivariateAovModel",
    "MultivariateModel",
    "PairwiseTests",
    "PrincipalComponents",
    "RegressionTable",
    "RidgePath",
    "RidgePenalties",
    "RlmSummary",
    "RobustModel",
    "Sphericity",
    "StrataModel",
    "SubsetsSummary",
    "Summaries",
    "Summary",
    "TTest",
    "TestTable",
    "TukeyDifferences",
    "anova",
    "aov",
    "bartlett_test",
    "bgtest",
    "boxcox",
    "bptest",
    "coeftest",
    "compare_fits",
    "cross_validate",
    "dataset",
    "delta_method",
    "diagnose",
    "dwtest",
    "effect_sizes",
    "emmeans",
    "emtrends",
    "fwls",
    "glm",
    "levene_test",
    "linear_hypothesis",
    "lm",
    "lm_list",
    "lm_ridge",
    "load",
    "lrtest",
    "manova",
    "model_matrix",
    "model_tables",
    "newey_west",
    "oneway_test",
    "options",
    "p_adjust",
    "pairwise_t_test",
    "pcr",
    "prcomp",
    "read_data",
    "regression_table",
    "regsubsets",
    "resettest",
    "rlm",
    "rprint",
    "set_options",
    "shapiro_test",
    "t_test",
    "tukey_hsd",
    "vcov_cl",
    "vcov_hc",
    "vif",
    "waldtest",
]

if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

    def __getattr__(name: str) -> NoReturn:
        raise no_name(name, __all__, Model)
