"""lmpy: R's `lm()` for Python, to the byte.

The examples in the docstrings assume `from lmpy import *`.
"""

from lmpy.anova_tables.compare import anova, lrtest
from lmpy.components.pca import prcomp
from lmpy.components.pcr import pcr
from lmpy.datasets import dataset
from lmpy.diagnostics.collinearity import vif
from lmpy.diagnostics.diagnose import diagnose
from lmpy.diagnostics.residual_tests import bgtest, bptest, dwtest, resettest, shapiro_test
from lmpy.errors import FormulaError, LmpyError, LmpyWarning
from lmpy.inference.adjust import p_adjust
from lmpy.inference.coeftest import coeftest
from lmpy.inference.hypothesis import linear_hypothesis
from lmpy.inference.sandwich import newey_west, vcov_cl, vcov_hc
from lmpy.means.groups import bartlett_test, levene_test, oneway_test, pairwise_t_test
from lmpy.means.tables import model_tables
from lmpy.means.tukey import tukey_hsd
from lmpy.models.constructors import aov, fwls, lm
from lmpy.models.linear import LinearModel
from lmpy.reports.side_by_side import regression_table
from lmpy.settings import options, set_options

__version__ = "0.1.0"

__all__ = [
    "FormulaError", "LinearModel", "LmpyError", "LmpyWarning", "anova", "aov", "bartlett_test", "bgtest", "bptest",
    "coeftest", "dataset", "diagnose", "dwtest", "fwls", "levene_test", "linear_hypothesis", "lm", "lrtest",
    "model_tables", "newey_west", "oneway_test", "options", "p_adjust", "pairwise_t_test", "pcr", "prcomp",
    "regression_table", "resettest", "set_options", "shapiro_test", "tukey_hsd", "vcov_cl", "vcov_hc", "vif",
]  # fmt: skip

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
