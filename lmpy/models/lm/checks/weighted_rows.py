"""A fit's rows as the tests of its residuals see them, and regressions of those residuals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmpy.arrays import Array
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases
from lmpy.fitting.kinds import FittedModel
from lmpy.linalg.solve import Solution, norm, solve
from lmpy.linalg.triangle import reduce_blocks, triangulated
from lmpy.models.lm.fit import LeastSquaresFit, least_squares_fit


@dataclass(frozen=True)
class Whitened:
    """The rows of positive weight, scaled so that their errors should have one variance."""

    fit: LeastSquaresFit
    cases: Cases

    @staticmethod
    def of(model: FittedModel, purpose: str) -> Whitened:
        fit = least_squares_fit(model, purpose)
        cases = fit.cases(purpose)
        if not fit.residual_norm > 1e-15 * norm(fit.solution.effects[:, 0]):
            raise LmpyError(f"{purpose} has no residuals to test: the fit is exact")
        return Whitened(fit, cases)

    @cached_property
    def residuals(self) -> Array:
        """With a sum of squares of one, which no test here depends on."""
        scaled: Array = self.counted(self.cases.weighted_residuals) / self.fit.residual_norm
        return scaled

    @property
    def departure(self) -> str | None:
        """Why lmtest's tests differ from these on this fit, if they do."""
        fit, selection = self.fit, self.fit.request.selection
        if selection.weights is not None:
            return "on a weighted fit lmpy tests the weighted residuals, which lmtest does not"
        if fit.terms.offsets or selection.offset is not None or fit.rank < len(fit.design.names):
            return (
                "lmpy tests the fit's own residuals on its rank, where lmtest ignores offsets or counts aliased columns"
            )
        return None

    def counted(self, values: Array) -> Array:
        return values if self.fit.n == len(values) else values[self.cases.counted]

    def on_all_rows(self, variables: Array) -> Array:
        """Variables, one along each index of the first axis, with zero put in for the rows of weight zero."""
        if variables.shape[1] == len(self.cases.frame):
            return variables
        full = np.zeros((len(variables), len(self.cases.frame)))
        full[:, self.cases.counted] = variables
        return full

    def unweighted(self, variables: Array) -> Array:
        """The values that weighting would turn into these."""
        weights = self.cases.rows.weights
        return variables if weights is None else variables / np.sqrt(weights[self.cases.counted])

    def triangle(self, variables: Array, weighted: bool = True) -> Array:
        """Of the design's kept columns and the variables."""
        rows, width = self.cases.rows, len(self.fit.design.names)
        weights = rows.weights if weighted or rows.weights is None else self.cases.counted.astype(float)
        blocks = Rows(rows.frame, rows.design, self.on_all_rows(variables), weights).blocks()
        triangle = reduce_blocks(blocks, width + len(variables))
        if self.fit.rank < width:
            triangle = triangulated(np.delete(triangle, np.flatnonzero(self.fit.solution.aliased), axis=1))
        return triangle

    def regression(self, variables: Array, weighted: bool = True) -> Solution:
        """Of the last variable on the design and the other variables."""
        triangle = self.triangle(variables, weighted)
        return solve(triangle, triangle.shape[1] - 1, 1e-7, self.fit.n)

    def gain_from(self, extra: Sequence[Array]) -> tuple[float, int, int]:
        """The share of the residuals that more columns explain, with its two degrees of freedom."""
        solution = self.regression(np.array([*extra, self.unweighted(self.residuals)]))
        added, left = solution.rank - self.fit.rank, self.fit.n - solution.rank
        if added < 1 or left < 1:
            raise LmpyError(
                "the test's added regressors are determined by the model's own, or leave no degrees of freedom"
            )
        return float(norm(solution.effects[:, 0]) ** 2), added, left
