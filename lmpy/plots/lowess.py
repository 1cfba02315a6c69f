"""Cleveland's robust locally weighted regression, with the defaults of R's `lowess`."""

from __future__ import annotations

import bisect

import numpy as np

from lmpy.arrays import Array, ieee

_SPAN = 2 / 3
_ROBUSTNESS_STEPS = 3
# Beyond this many points, neighbours in x share one distance weight, which makes a million rows quick.
_MOST_GROUPS = 20_000


@ieee
def lowess(x: Array, y: Array, robust: bool = True) -> tuple[Array, Array]:
    """Give the smooth as a line. It is fitted at anchors about 1% of the range apart, and is straight between them."""
    order = np.argsort(x, kind="stable")
    x, y = x[order], y[order]
    anchors = x[_anchor_rows(x)]
    middle = x[len(x) // 2]
    centred = x - middle
    targets = anchors - middle
    group_starts = np.arange(0, len(x), -(-len(x) // _MOST_GROUPS))
    group_means = np.add.reduceat(centred, group_starts) / np.diff(group_starts, append=len(x))
    # A row for each anchor, and a column for each group of points.
    nearness = np.array([_tapered(np.abs(group_means - each), _radius(centred, each), 3) for each in targets])
    robustness = np.ones(len(x))
    for _ in range(_ROBUSTNESS_STEPS + 1 if robust else 1):
        moments = [
            np.add.reduceat(robustness * each, group_starts) for each in (1, centred, centred**2, y, centred * y)
        ]
        smooth = _local_lines(np.array(moments) @ nearness.T, targets, x[-1] - x[0])
        smooth = np.where(np.isnan(smooth), y[np.searchsorted(x, anchors)], smooth)
        errors = np.abs(y - np.interp(x, anchors, smooth))
        limit = 6 * np.median(errors)
        if not limit > 1e-7 * errors.mean():
            break
        robustness = _tapered(errors, limit, 2)
    return anchors, smooth


def _anchor_rows(x: Array) -> list[int]:
    """Choose the sorted points at which to fit: each is the last within 1% of the range of the one before."""
    rows = [0]
    step = 0.01 * (x[-1] - x[0])
    while x[rows[-1]] < x[-1]:
        last_tie, last_near = np.searchsorted(x, [x[rows[-1]], x[rows[-1]] + step], side="right") - 1
        rows.append(int(max(last_tie + 1, last_near)))
    return rows


def _radius(x: Array, target: float) -> float:
    """Give the distance to the farthest of the nearest two thirds of the sorted points."""
    size = min(len(x), max(2, int(_SPAN * len(x) + 1e-7)))
    first = bisect.bisect_left(range(len(x) - size), True, key=lambda i: bool(target - x[i] <= x[i + size] - target))
    return float(max(target - x[first], x[first + size - 1] - target))


def _tapered(distance: Array, limit: float, power: int) -> Array:
    """Give bisquare (power 2) or tricube (power 3) weights, made exactly 1 and 0 at the two ends."""
    weights = (1 - (distance / limit) ** power) ** power
    return np.where(distance <= 0.001 * limit, 1, np.where(distance <= 0.999 * limit, weights, 0))


def _local_lines(sums: Array, targets: Array, extent: float) -> Array:
    """Evaluate each weighted regression line at its target. Where x hardly varies, the weighted mean serves."""
    total, *others = sums
    mean_x, mean_xx, mean_y, mean_xy = others / total
    spread = mean_xx - mean_x**2
    on_line = mean_y + (targets - mean_x) * (mean_xy - mean_x * mean_y) / spread
    return np.where((spread > (0.001 * extent) ** 2) & (extent > 0), on_line, mean_y)
