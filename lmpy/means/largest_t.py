"""The largest of several |t| statistics that share one variance estimate: Tukey's and Dunnett's distributions.

With a known variance, its tail over the tail of one statistic is a smooth function, which is tabulated once for a
family. One Gauss-Legendre rule over the estimated standard deviation then serves all values at once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.fitting.estimates import critical_value

# The table has a polynomial for each half unit of z. Past its end, the statistics no longer exceed z together.
_TABLE_END = 12
_PANELS = 24
_TERMS = 10
_CHEBYSHEV = np.polynomial.chebyshev.chebpts1(_TERMS)
_TABLE_POINTS = ((np.arange(_PANELS)[:, None] + (_CHEBYSHEV + 1) / 2) * _TABLE_END / _PANELS).ravel()
_VALUES_AT_ONCE = 256
_HIGHEST_LOADING = 0.999


@dataclass(frozen=True, eq=False)
class LargestT:
    size: float
    #: Each panel's polynomial for the logarithm of the ratio of tails, highest power first.
    powers: Array

    @staticmethod
    @ieee
    def of(size: float, normal_tail: Callable[[Array], Array]) -> LargestT:
        ratios = np.clip(normal_tail(_TABLE_POINTS) / (2 * special.ndtr(-_TABLE_POINTS)), 1, max(1, size))
        return LargestT(size, np.linalg.solve(np.vander(_CHEBYSHEV), np.log(ratios).reshape(_PANELS, _TERMS).T))

    @ieee
    def tail(self, t: Array, df: float) -> Array:
        """The chance that the largest exceeds each `t`, with its relative accuracy kept however small it is."""
        p = np.where(t == np.inf, 0, np.nan)
        finite = np.flatnonzero(np.isfinite(t))
        for start in range(0, len(finite), _VALUES_AT_ONCE):
            some = finite[start : start + _VALUES_AT_ONCE]
            p[some] = self._tail(t[some], df)
        return np.minimum(p, 1)

    def _tail(self, t: Array, df: float) -> Array:
        if df == np.inf:
            return np.asarray(np.exp(-(t**2) / 2) * self._scaled_tail(t))
        # A large t comes mostly from a small standard deviation, so the rule shrinks to where those lie.
        deviations, weights = _deviation_rule(df, self.size > 50)
        shrunk = t / np.hypot(1, t / np.sqrt(df))
        return np.asarray(
            np.exp(-df / 2 * np.log1p(t**2 / df)) * (self._scaled_tail(np.outer(shrunk, deviations)) @ weights)
        )

    def _scaled_tail(self, z: Array) -> Array:
        """The tail under a known variance, times exp(z^2 / 2)."""
        place = np.minimum(z * (_PANELS / _TABLE_END), _PANELS - 1e-9)
        panel = place.astype(np.intp)
        within = 2 * (place - panel) - 1
        logarithm = np.zeros(z.shape)
        for coefficients in self.powers:
            logarithm *= within
            logarithm += coefficients.take(panel)
        return np.asarray(np.exp(logarithm) * special.erfcx(z / np.sqrt(2)))

    @ieee
    def quantile(self, level: float, df: float) -> float:
        """Narrow down from between the limits for one statistic and Bonferroni's."""
        alpha = 1 - level
        low = critical_value(level, df) * 0.999
        high = bonferroni_critical_value(level, max(1, self.size), df) * 1.001
        if not low > 0:  # The level is too small to tell from zero.
            return 0
        for _ in range(5):
            t = low * (high / low) ** (np.arange(17) / 16)
            tails = self._tail(t, df)
            beyond = int(np.clip((tails > alpha).sum(), 1, 16))
            low, high = t[beyond - 1 : beyond + 1]
        return float(np.interp(alpha, tails[::-1], t[::-1]))


def bonferroni_critical_value(level: float, count: float, df: float) -> float:
    """For `count` intervals. The level of each is kept from rounding to 0 or 1."""
    return float(critical_value(np.clip(1 - (1 - level) / count, 1e-300, 1 - 1e-16), df))


@functools.lru_cache(maxsize=64)
def _legendre(panels: int) -> tuple[Array, Array]:
    """Nodes and weights on the unit interval, 16 to a panel."""
    nodes, weights = np.polynomial.legendre.leggauss(16)
    return ((np.arange(panels)[:, None] + (nodes + 1) / 2) / panels).ravel(), np.tile(weights, panels) / (2 * panels)


@functools.lru_cache(maxsize=256)
def _deviation_rule(df: float, steep: bool) -> tuple[Array, Array]:
    """A rule for the mean over an estimated standard deviation. It is laid out on the root, which is smoother at 0."""
    low, high = (np.array([special.gammaincinv(df / 2, 1e-15), special.gammainccinv(df / 2, 1e-20)]) * 2 / df) ** 0.25
    nodes, weights = _legendre((8 if df < 10 else 4) * (2 if steep and df < 100 else 1))
    roots = low + (high - low) * nodes
    log_density = (2 * df - 1) * np.log(roots) - df * np.expm1(4 * np.log(roots)) / 2
    weights = weights * np.exp(log_density - log_density.max())
    return roots**2, weights / weights.sum()


@functools.lru_cache(maxsize=128)
def studentized_range(means: float) -> LargestT:
    """Of all differences between independent means; the range itself is sqrt(2) times the largest t."""

    def normal_tail(z: Array) -> Array:
        nodes, weights = _legendre(12)
        width = np.sqrt(2) * z[:, None]
        highest = width / 2 + 17 * (nodes - 0.5)
        below = special.ndtr(highest)
        some_further_below = -np.expm1((means - 1) * np.log1p(-np.minimum(1, special.ndtr(highest - width) / below)))
        return np.asarray(17 * means * (_density(highest) * below ** (means - 1) * some_further_below) @ weights)

    return LargestT.of(means * (means - 1) / 2, normal_tail)


@functools.lru_cache(maxsize=256)
def tukey_critical_value(means: float, level: float, df: float) -> float:
    return studentized_range(means).quantile(level, df)


def error_in_r(df: float, pairs: int) -> float:
    """How far R's studentized range was measured to be from the exact one: in p, and relatively in quantiles."""
    return 1e-3 if df < 5 else 1e-4 if df < 10 or df > 25_000 else 5e-7 if pairs > 20 else 5e-8


def _density(z: Array) -> Array:
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


@ieee
def largest_of(correlation: Array) -> LargestT:
    """Of statistics with any correlations."""
    distinct = ~np.tril(np.abs(correlation) > 1 - 1e-12, -1).any(axis=1)
    correlation = correlation[np.ix_(distinct, distinct)]
    loadings = _common_loadings(np.abs(correlation))
    signs = np.where(correlation[np.argmax(loadings)] < 0, -1, 1)
    misfit = np.triu(np.outer(signs * loadings, signs * loadings) - correlation, 1)
    if loadings.max() <= _HIGHEST_LOADING and np.abs(misfit).max() < 1e-9:
        return LargestT.of(len(loadings), functools.partial(_tail_with_common_part, loadings))
    return LargestT.of(len(loadings), functools.partial(_tail_by_sobol_points, correlation))


def _common_loadings(sizes: Array) -> Array:
    """The loadings whose products would be these correlations, as they are for comparisons with one control."""
    others = sizes - np.diag(sizes.diagonal())
    if len(sizes) < 3:
        return np.full(len(sizes), np.sqrt(others.max()))
    sums = others.sum(axis=1)
    return np.sqrt(np.nan_to_num((sums**2 - np.square(others).sum(axis=1)) / (sums.sum() - 2 * sums), posinf=2).clip(0))


def _tail_with_common_part(loadings: Array, z: Array) -> Array:
    """Given the part that they share, the statistics are independent (Dunnett 1955)."""
    nodes, weights = _legendre(int(6 / np.sqrt(1 - loadings.max() ** 2)) + 1)
    z = z[:, None]
    end = z + 8
    common = end * nodes
    log_inside = 0
    for loading, times in zip(*np.unique(loadings.round(12), return_counts=True), strict=True):
        own = np.sqrt(1 - loading**2)
        outside = special.ndtr((loading * common - z) / own) + special.ndtr((-loading * common - z) / own)
        log_inside += times * np.log1p(-np.minimum(1, outside))
    return np.asarray((-2 * end * _density(common) * np.expm1(log_inside)) @ weights)


def _tail_by_sobol_points(correlation: Array, z: Array) -> Array:
    """Add up each statistic's chance to be the largest and to exceed z.

    It is the largest when it passes a bar set by the others' residuals on it, which are independent of it. So only
    the bars are sampled, at fixed quasi-random points, and the far tail is as accurate as the rest.
    """
    count = len(correlation)
    sizes, directions = np.linalg.eigh(correlation)
    root = (directions * np.sqrt(sizes.clip(0)))[:, sizes > 1e-12][:, ::-1].astype(np.float32)
    normals = root @ _sobol_normals(root.shape[1], int(np.clip(26 - 2 * np.log2(count), 12, min(16, 11 + count))))
    bars = np.empty(normals.shape, np.float32)
    for i, own in enumerate(correlation.astype(np.float32)[:, :, None]):
        residuals = normals - own * normals[i]
        own[i] = 0
        residuals[i] = 0
        bars[i] = np.maximum(residuals / (1 - own), residuals / (-1 - own)).max(axis=0)
    ascending = np.sort(bars, axis=None).astype(float)
    beyond = np.append(np.cumsum(special.ndtr(-ascending[::-1]))[::-1], 0)
    passed = np.searchsorted(ascending, z)
    tail = 2 * (passed * special.ndtr(-z) + beyond[passed]) / normals.shape[1]
    # At z = 0 the tail is 1, which shows the points' error where it is greatest.
    return np.asarray(tail * (1 + tail * (normals.shape[1] / (2 * beyond[0]) - 1)))


@functools.lru_cache(maxsize=4)
def _sobol_normals(dimensions: int, power: int) -> Array:
    from scipy.stats import qmc

    cells = (qmc.Sobol(dimensions, scramble=False).random_base2(power) * 2**power).astype(int)
    # A fixed digital shift for each dimension keeps the first points off the diagonal.
    shifts = (np.arange(dimensions) ** 2 * np.sqrt(2) % 1 * 2**power).astype(int)
    return np.ascontiguousarray(special.ndtri(((cells ^ shifts) + 0.5) / 2**power).T, np.float32)
