"""lmpy: R's `lm()` for Python, to the byte.

The examples in the docstrings assume `from lmpy import *`.
"""

from typing import TYPE_CHECKING, NoReturn

from lmpy.anova_tables.compare import lrtest
from lmpy.anova_tables.strata import AovSummary
from lmpy.components.pca import Importance, PrincipalComponents, prcomp
from lmpy.datasets import dataset
from lmpy.diagnostics.collinearity import vif
from lmpy.diagnostics.diagnose import Diagnosis, diagnose
from lmpy.diagnostics.influence import InfluenceMeasures
from lmpy.diagnostics.residual_tests import bgtest, bptest, dwtest, resettest, shapiro_test
from lmpy.errors import FormulaError, LmpyError, LmpyWarning
from lmpy.fitting.kinds import FittedModel
from lmpy.inference.adjust import p_adjust
from lmpy.inference.coeftest import CoefficientTests, coeftest
from lmpy.inference.hypothesis import linear_hypothesis
from lmpy.inference.responses import Summaries
from lmpy.inference.results import AnovaTable, HypothesisTest, TestTable
from lmpy.inference.sandwich import newey_west, vcov_cl, vcov_hc
from lmpy.inference.summary import Summary
from lmpy.means.groups import PairwiseTests, bartlett_test, levene_test, oneway_test, pairwise_t_test
from lmpy.means.tables import ModelTables, model_tables
from lmpy.means.tukey import TukeyDifferences, tukey_hsd
from lmpy.models.anova import anova
from lmpy.models.aov import AovModel, StrataModel, aov
from lmpy.models.base import Model
from lmpy.models.constructors import fwls, lm
from lmpy.models.groups import GroupModels, lm_list
from lmpy.models.guesses import no_name
from lmpy.models.linear import LinearModel
from lmpy.models.loading import load
from lmpy.models.matrix import model_matrix
from lmpy.models.multivariate import MultivariateModel
from lmpy.models.pcr import ComponentRegression, pcr
from lmpy.reports.paper import RegressionTable
from lmpy.reports.side_by_side import regression_table
from lmpy.settings import options, set_options

__version__ = "0.1.0"

__all__ = [
    "AnovaTable",
    "AovModel",
    "AovSummary",
    "CoefficientTests",
    "ComponentRegression",
    "Diagnosis",
    "FittedModel",
    "FormulaError",
    "GroupModels",
    "HypothesisTest",
    "Importance",
    "InfluenceMeasures",
    "LinearModel",
    "LmpyError",
    "LmpyWarning",
    "ModelTables",
    "MultivariateModel",
    "PairwiseTests",
    "PrincipalComponents",
    "RegressionTable",
    "StrataModel",
    "Summaries",
    "Summary",
    "TestTable",
    "TukeyDifferences",
    "anova",
    "aov",
    "bartlett_test",
    "bgtest",
    "bptest",
    "coeftest",
    "dataset",
    "diagnose",
    "dwtest",
    "fwls",
    "levene_test",
    "linear_hypothesis",
    "lm",
    "lm_list",
    "load",
    "lrtest",
    "model_matrix",
    "model_tables",
    "newey_west",
    "oneway_test",
    "options",
    "p_adjust",
    "pairwise_t_test",
    "pcr",
    "prcomp",
    "regression_table",
    "resettest",
    "set_options",
    "shapiro_test",
    "tukey_hsd",
    "vcov_cl",
    "vcov_hc",
    "vif",
]

from lmpy import public
from lmpy.public.choice import *  # noqa: F403
from lmpy.public.frames import *  # noqa: F403
from lmpy.public.glm import *  # noqa: F403
from lmpy.public.means import *  # noqa: F403
from lmpy.public.multivariate import *  # noqa: F403
from lmpy.public.reports import *  # noqa: F403

__all__ += public.frames.__all__  # type: ignore[attr-defined, unused-ignore]
__all__ += public.reports.__all__  # type: ignore[attr-defined, unused-ignore]
__all__ += public.glm.__all__  # type: ignore[attr-defined, unused-ignore]
__all__ += public.means.__all__  # type: ignore[attr-defined, unused-ignore]
__all__ += public.multivariate.__all__  # type: ignore[attr-defined, unused-ignore]
__all__ += public.choice.__all__  # type: ignore[attr-defined, unused-ignore]

if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

    def __getattr__(name: str) -> NoReturn:
        raise no_name(name, __all__, Model)
