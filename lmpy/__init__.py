"""lmpy: R's `lm()` for Python, to the byte.

The examples in the docstrings assume `from lmpy import *`.
"""

from typing import TYPE_CHECKING, NoReturn

from lmpy.data.contrasts import contr_helmert, contr_poly, contr_sum, contr_treatment
from lmpy.data.files.reading import read_data
from lmpy.datasets import dataset
from lmpy.diagnostics.collinearity import vif
from lmpy.diagnostics.diagnose import Diagnosis, diagnose
from lmpy.diagnostics.influence import InfluenceMeasures
from lmpy.diagnostics.outliers import OutlierTest, outlier_test
from lmpy.errors import FormulaError, LmpyError, LmpyWarning
from lmpy.fitting.kinds import FittedModel
from lmpy.inference.adjust import p_adjust
from lmpy.inference.coefficients import CoefficientTests, coeftest
from lmpy.inference.comparison import lrtest
from lmpy.inference.delta import DeltaEstimate, delta_method
from lmpy.inference.results import AnovaTable, HypothesisTest, TestTable
from lmpy.inference.sandwich import newey_west, vcov_cl, vcov_hc
from lmpy.inference.wald import linear_hypothesis, waldtest
from lmpy.means.classical.one_way import bartlett_test, levene_test, oneway_test
from lmpy.means.classical.t_tests import PairwiseTests, TTest, pairwise_t_test, t_test
from lmpy.means.emmeans.estimated import EstimatedMeans, MeansAndContrasts
from lmpy.means.emmeans.joint import JointTests, joint_tests
from lmpy.means.emmeans.marginal import emmeans, emtrends
from lmpy.means.slopes import AverageSlopes, avg_slopes
from lmpy.models.anova import anova
from lmpy.models.aov.model import AovModel, StrataModel, aov
from lmpy.models.aov.model_tables import ModelTables, model_tables
from lmpy.models.aov.sphericity import Sphericity
from lmpy.models.aov.summary import AovSummary
from lmpy.models.aov.tukey import TukeyDifferences, tukey_hsd
from lmpy.models.base import Model
from lmpy.models.categorical.comparison import LikelihoodRatios
from lmpy.models.categorical.multinom import UnorderedModel, UnorderedSummary, multinom
from lmpy.models.categorical.polr import OrderedModel, OrderedSummary, polr
from lmpy.models.effect_sizes import effect_sizes
from lmpy.models.glm.families import Family
from lmpy.models.glm.model import GeneralisedModel, glm
from lmpy.models.glm.summary import GlmSummary
from lmpy.models.grouped.model import GroupModels, lm_list
from lmpy.models.guesses import no_name
from lmpy.models.lm.boxcox import BoxCox, boxcox
from lmpy.models.lm.checks.residual_tests import ScoreTest, bgtest, bptest, dwtest, ncv_test, resettest, shapiro_test
from lmpy.models.lm.constructor import fwls, lm
from lmpy.models.lm.model import LinearModel
from lmpy.models.lm.summary import Summary
from lmpy.models.loading import load
from lmpy.models.matrix import model_matrix
from lmpy.models.mixed.model import MixedModel, lmer, ranova
from lmpy.models.mixed.tables.random_effects import GroupCoefficients, RandomEffects, VarCorr
from lmpy.models.mixed.tables.summary import MixedSummary
from lmpy.models.multivariate.each_response import AovSummaries, Summaries
from lmpy.models.multivariate.manova import ManovaSummary
from lmpy.models.multivariate.manova_model import ManovaModel, MultivariateAovModel, manova
from lmpy.models.multivariate.model import MultivariateModel
from lmpy.models.negative_binomial.model import NegativeBinomialModel, glm_nb
from lmpy.models.negative_binomial.tables import NegativeBinomialSummary
from lmpy.models.repeated.model import RepeatedMeasuresModel, aov_car
from lmpy.models.repeated.tables import NiceTable, RepeatedSummary
from lmpy.models.rlm.model import RobustModel, rlm
from lmpy.models.rlm.summary import RlmSummary
from lmpy.models.shrinkage.component_fit import ExplainedVariance
from lmpy.models.shrinkage.pca import Importance, PrincipalComponents, prcomp
from lmpy.models.shrinkage.pcr import ComponentRegression, pcr
from lmpy.models.shrinkage.ridge import RidgePath, RidgePenalties, lm_ridge
from lmpy.models.subsets.model import BestSubsets, regsubsets
from lmpy.models.subsets.summary import SubsetsSummary
from lmpy.reports.objects import rprint
from lmpy.reports.paper import RegressionTable
from lmpy.reports.side_by_side import regression_table
from lmpy.selection.information import FitComparison, compare_fits
from lmpy.selection.validation.cross_validation import CrossValidation, cross_validate
from lmpy.settings import options, set_options

__version__ = "0.3.0"

__all__ = [
    "AnovaTable",
    "AovModel",
    "AovSummaries",
    "AovSummary",
    "AverageSlopes",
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
    "GroupCoefficients",
    "GroupModels",
    "HypothesisTest",
    "Importance",
    "InfluenceMeasures",
    "JointTests",
    "LikelihoodRatios",
    "LinearModel",
    "LmpyError",
    "LmpyWarning",
    "ManovaModel",
    "ManovaSummary",
    "MeansAndContrasts",
    "MixedModel",
    "MixedSummary",
    "ModelTables",
    "MultivariateAovModel",
    "MultivariateModel",
    "NegativeBinomialModel",
    "NegativeBinomialSummary",
    "NiceTable",
    "OrderedModel",
    "OrderedSummary",
    "OutlierTest",
    "PairwiseTests",
    "PrincipalComponents",
    "RandomEffects",
    "RegressionTable",
    "RepeatedMeasuresModel",
    "RepeatedSummary",
    "RidgePath",
    "RidgePenalties",
    "RlmSummary",
    "RobustModel",
    "ScoreTest",
    "Sphericity",
    "StrataModel",
    "SubsetsSummary",
    "Summaries",
    "Summary",
    "TTest",
    "TestTable",
    "TukeyDifferences",
    "UnorderedModel",
    "UnorderedSummary",
    "VarCorr",
    "anova",
    "aov",
    "aov_car",
    "avg_slopes",
    "bartlett_test",
    "bgtest",
    "boxcox",
    "bptest",
    "coeftest",
    "compare_fits",
    "contr_helmert",
    "contr_poly",
    "contr_sum",
    "contr_treatment",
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
    "glm_nb",
    "joint_tests",
    "levene_test",
    "linear_hypothesis",
    "lm",
    "lm_list",
    "lm_ridge",
    "lmer",
    "load",
    "lrtest",
    "manova",
    "model_matrix",
    "model_tables",
    "multinom",
    "ncv_test",
    "newey_west",
    "oneway_test",
    "options",
    "outlier_test",
    "p_adjust",
    "pairwise_t_test",
    "pcr",
    "polr",
    "prcomp",
    "ranova",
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
