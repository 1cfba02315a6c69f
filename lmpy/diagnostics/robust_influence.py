"""What each row does to an rlm."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import cast

import numpy as np

from lmpy.arrays import Array
from lmpy.diagnostics.influence import Influence
from lmpy.fitting.robust import RlmCases
from lmpy.inference.leverage import orthonormal_rows


class RobustInfluence(Influence):
    """As in R, leverages are those of the last step, in which outlying rows count for less."""

    @cached_property
    def hat(self) -> Array:
        # On columns that are orthonormal under the given weights, the cross products are well conditioned.
        inverse = np.linalg.inv(sum((rows.T @ rows for _, rows in self._rows()), np.zeros((self.fit.rank,) * 2)))
        hat = np.empty(len(self.cases.frame))
        for positions, rows in self._rows():
            hat[positions] = np.einsum("ij,ij->i", rows @ inverse, rows)
        return np.where(hat > 1 - 1e-12, 1, hat)

    def _rows(self) -> Iterator[tuple[Array | slice, Array]]:
        roots = self.cases.root_weights * np.sqrt(cast(RlmCases, self.cases).robustness_weights)
        for positions, matrix in self.cases.rows.dense():
            yield positions, orthonormal_rows(self.fit.solution, matrix, roots[positions])
