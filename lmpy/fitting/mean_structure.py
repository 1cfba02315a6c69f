"""How a model's coefficients give its means. Adjusted means and average effects need nothing else of a kind."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from lmpy.arrays import Array
from lmpy.data.values import Value
from lmpy.fitting.links import IDENTITY, Link


@dataclass(frozen=True, eq=False)
class MeanStructure:
    """A row `x` of the design gives m linear predictors, and those give k means. For lm and glm, m and k are one."""

    #: What emmeans calls the means on the response's scale, such as "prob" or "rate".
    name: str = "response"
    #: The link of each mean, where there is no `transform`. emmeans averages on its scale, and undoes it last.
    link: Link = IDENTITY
    #: The columns of the reference grid whose crossing lists the k means, the first changing fastest.
    levels: Mapping[str, Value] = field(default_factory=dict)
    #: m by design columns by all coefficients: predictor j is `x @ loadings[j] @ coefficients`. None is the identity.
    loadings: Array | None = None
    #: What each predictor adds for one unit of the model's offset. None is one for each.
    offset_loadings: Array | None = None
    #: From predictors (rows by m) to means (rows by k) and their derivatives (rows by k by m), before any averaging.
    #: Without it, k is m.
    transform: Callable[[Array], tuple[Array, Array]] | None = None
    #: By column and level, the data's own label for a plot, where R prints another: "Week 0" for "Week.0".
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def count(self) -> int:
        """k, the number of means."""
        return math.prod(len(levels) for levels in self.levels.values())
