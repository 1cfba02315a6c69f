"""Public names: multivariate."""

from lmpy.anova_tables.each_response import AovSummaries
from lmpy.anova_tables.effect_sizes import effect_sizes
from lmpy.anova_tables.manova import ManovaSummary
from lmpy.anova_tables.sphericity import Sphericity
from lmpy.models.manova import ManovaModel, MultivariateAovModel, manova

__all__ = [
    "AovSummaries",
    "ManovaModel",
    "ManovaSummary",
    "MultivariateAovModel",
    "Sphericity",
    "effect_sizes",
    "manova",
]
