"""The profile log-likelihood of the Box-Cox power, as a function that needs no rows.

The transformed response is smooth in the power, and so are its residuals. The range of powers is cut into equal
stretches. One pass finds the triangle of the residuals at the Chebyshev points of each stretch, and the residuals at
any other power are interpolated from those.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import extremes, total
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases
from lmpy.linalg.block import RowBlock
from lmpy.linalg.solve import norm
from lmpy.linalg.triangle import column_norms, merge, reduce_blocks, triangulated
from lmpy.models.lm.fit import LeastSquaresFit

# Over one stretch, the log of any row's transformed response changes by at most twice this.
_REACH = 6
# This many Chebyshev points in a stretch then give 13 digits.
_POINTS = 26
# How many stretches share a triangle, whose cost grows as the square of that number.
_STRETCHES_TOGETHER = 3
#: Powers beyond exp(300) have squares that overflow.
_LARGEST_LOG = 300
_ANGLES = (np.arange(_POINTS) + 0.5) * np.pi / _POINTS
#: From values at the points to the coefficients of Chebyshev's polynomials.
_TO_SERIES = np.cos(np.outer(_ANGLES, np.arange(_POINTS))) * np.append(1, np.full(_POINTS - 1, 2)) / _POINTS


@dataclass(frozen=True, eq=False)
class PowerProfile:
    rows: int
    ends: tuple[float, float]
    #: For each stretch, the Chebyshev series of a short vector that has the same norm as the residuals.
    series: list[Array]

    @ieee
    def __call__(self, powers: Array) -> Array:
        low, high = self.ends
        count = len(self.series)
        places = (powers - low) / (high - low) * count
        stretches = np.minimum(places.astype(int), count - 1)
        polynomials = np.cos(np.arange(_POINTS)[:, None] * np.arccos(2 * np.minimum(1, places - stretches) - 1))
        lengths = np.empty(len(powers))
        for stretch in set(stretches.tolist()):
            within = stretches == stretch
            lengths[within] = column_norms(self.series[stretch] @ polynomials[:, within])
        return -self.rows * np.log(lengths)

    def peak(self) -> float:
        """Close in on the highest point, then take the top of the parabola through it and its neighbours."""
        low, high = self.ends
        for _ in range(3):
            powers = np.linspace(low, high, 64 * math.ceil(len(self.series) * (high - low) / np.ptp(self.ends)) + 1)
            top = int((heights := self(powers)).argmax())
            low, high = powers[max(0, top - 1)], powers[min(top + 1, len(powers) - 1)]
        if top in (0, len(powers) - 1) or not 0 > (bend := np.diff(heights[top - 1 : top + 2], 2)[0]) > -np.inf:
            return float(powers[top])
        return float(powers[top] - (high - low) / 4 * (heights[top + 1] - heights[top - 1]) / bend)

    def crossing(self, height: float, start: float, end: float) -> float:
        """The first power on the way from `start` to `end` at which the profile falls to this height; or NaN."""
        for _ in range(4):
            powers = np.linspace(start, end, 65)
            if not (below := (heights := self(powers)) < height)[1:].any():
                return np.nan
            first = int(below[1:].argmax()) + 1
            start, end = powers[first - 1], powers[first]
        return float(np.interp(height, heights[[first, first - 1]], [end, start]))


@ieee
def power_profile(fit: LeastSquaresFit, low: float, high: float) -> PowerProfile:
    """For at least the powers from `low` to `high`."""
    pieces = fit.rows("boxcox")
    if fit.terms.offsets or fit.request.selection.offset is not None:
        raise LmpyError("boxcox cannot take a fit with an offset, which is in the units of the response as it stands")
    logs = pieces.map(partial(_logs, fit.response_name))
    centre = total(logs, np.sum) / fit.n
    spread = max(abs(each - centre) for each in extremes(logs))
    if fit.df_residual == 0 or not spread > 1e-14 * max(1, abs(centre)):
        raise LmpyError("boxcox has nothing to go by: the response is constant, or any power of it is fitted exactly")
    if max(-low, high) * spread > _LARGEST_LOG:
        raise LmpyError(
            f"'lambdas' must lie within ±{_LARGEST_LOG / spread:.3g}; higher powers of this response overflow"
        )
    low, high = min(low, -_REACH / spread), max(high, _REACH / spread)
    count = math.ceil((high - low) * spread / (2 * _REACH) - 1e-9)
    powers = low + (high - low) / count * (np.arange(count)[:, None] + (1 + np.cos(_ANGLES)) / 2)
    batches = [powers[start : start + _STRETCHES_TOGETHER].ravel() for start in range(0, count, _STRETCHES_TOGETHER)]
    triangles = pieces.reduce(partial(_triangles, centre, batches), _merged)
    if fit.solution.aliased.any():
        triangles = [triangulated(np.delete(each, np.flatnonzero(fit.solution.aliased), axis=1)) for each in triangles]
    stretches = [each[:, j : j + _POINTS] for each in triangles for j in range(fit.rank, each.shape[1], _POINTS)]
    if norm(stretches[0][fit.rank :].ravel()) < 1e-13 * norm(stretches[0].ravel()):
        raise LmpyError("boxcox has nothing to go by: any power of the response is fitted exactly")
    return PowerProfile(fit.n, (low, high), [each[fit.rank :] @ _TO_SERIES for each in stretches])


def _logs(name: str, cases: Cases) -> Array:
    response = cases.response
    counted = cases.counted
    if (odd := counted & (response <= 0)).any():
        row = int(odd.argmax())
        raise LmpyError(
            f"response variable must be positive, and '{name}' is {response[row]:g} in row "
            f"{cases.frame.row_label(row)}; add a constant to it, or use glm()"
        )
    return np.log(response[counted])


@ieee
def _triangles(centre: float, batches: list[Array], cases: Cases) -> list[Array]:
    """Return the triangle of the design and each batch of powers of the response, scaled by its geometric mean."""
    rows = cases.rows
    columns = len(cases.rows.design.names)
    return [
        reduce_blocks((_with_powers(centre, powers, block) for block in rows.blocks()), columns + len(powers))
        for powers in batches
    ]


def _merged(first: list[Array], second: list[Array]) -> list[Array]:
    return list(map(merge, first, second))


def _with_powers(centre: float, powers: Array, block: RowBlock) -> RowBlock:
    """Replace the block's response by its Box-Cox transforms, one for each power."""
    logs = np.log(block.responses[0]) - centre
    products = block.products
    data = np.empty((len(products) + len(powers), block.size))
    data[: len(products)] = products
    transformed = data[len(products) :]
    np.multiply(powers[:, None], logs if block.weights is None else np.where(block.weights, logs, 0), out=transformed)
    np.expm1(transformed, out=transformed)
    transformed /= powers[:, None]
    return replace(block, data=data, response_count=len(powers))
