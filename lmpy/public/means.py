"""Public names: means."""

from lmpy.means.estimated import EstimatedMeans
from lmpy.means.marginal import emmeans, emtrends
from lmpy.means.t_tests import TTest, t_test

__all__ = ["EstimatedMeans", "TTest", "emmeans", "emtrends", "t_test"]
