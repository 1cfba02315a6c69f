"""Link functions: from a mean to the linear predictor, and back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lmpy.arrays import Array


@dataclass(frozen=True)
class Link:
    #: R's name for it, such as "logit".
    name: str
    of_mean: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    #: The derivative of `inverse`.
    slope: Callable[[Array], Array]


IDENTITY = Link("identity", np.asarray, np.asarray, np.ones_like)
