"""The largest of several |t| statistics that share one variance estimate: Tukey's and Dunnett's distributions.

Take first a known variance, so that the statistics are normal. The chance that the largest exceeds z, divided by the
chance that one of them does, is a smooth function of z. Its logarithm is interpolated by polynomials, once for each
family of statistics. The tail for an estimated variance is then the average over the distribution of that estimate,
which one Gauss-Legendre rule gives for all values of t at once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.fitting.estimates import critical_value

# There is a polynomial for each half unit of z, through Chebyshev points. Past the end the ratio is taken as constant,
# because so far out two statistics hardly ever exceed z together.
_TABLE_END = 12
_PANELS = 24
_TERMS = 10
_CHEBYSHEV = np.polynomial.chebyshev.chebpts1(_TERMS)
_TABLE_POINTS = ((np.arange(_PANELS)[:, None] + (_CHEBYSHEV + 1) / 2) * _TABLE_END / _PANELS).ravel()
_VALUES_AT_ONCE = 256
# Dunnett's integral needs ever more nodes as a loading nears 1.
_HIGHEST_LOADING = 0.999


@dataclass(frozen=True, eq=False)
class LargestT:
    """The distribution of the largest |t| in one family of statistics, on any degrees of freedom."""

    #: The number of statistics.
    size: float
    #: Each panel's polynomial for the logarithm of the ratio of tails, highest power first.
    polynomials: Array

    @staticmethod
    @ieee
    def of(size: float, normal_tail: Callable[[Array], Array]) -> LargestT:
        """Tabulate `normal_tail`, the chance that the largest of `size` normal statistics exceeds each z in size."""
        ratios = np.clip(normal_tail(_TABLE_POINTS) / (2 * special.ndtr(-_TABLE_POINTS)), 1, max(1, size))
        return LargestT(size, np.linalg.solve(np.vander(_CHEBYSHEV), np.log(ratios).reshape(_PANELS, _TERMS).T))

    @ieee
    def tail(self, t: Array, df: float) -> Array:
        """Return the chance that the largest exceeds each `t`. It keeps its relative accuracy however small it is."""
        p = np.where(t == np.inf, 0, np.nan)
        finite = np.flatnonzero(np.isfinite(t))
        for start in range(0, len(finite), _VALUES_AT_ONCE):
            some = finite[start : start + _VALUES_AT_ONCE]
            p[some] = self._tail(t[some], df)
        return np.minimum(p, 1)

    def _tail(self, t: Array, df: float) -> Array:
        if df == np.inf:
            return np.asarray(np.exp(-(t**2) / 2) * self._scaled_tail(t))
        # A large t comes mostly from a small estimate s of the standard deviation. Moving the factor exp(-(ts)² / 2)
        # from the normal tail into the density of s only rescales s, and puts the rule's nodes where they matter.
        deviations, weights = _deviation_rule(df, self.size > 50)
        shrunk = t / np.hypot(1, t / np.sqrt(df))
        return np.asarray(
            np.exp(-df / 2 * np.log1p(t**2 / df)) * (self._scaled_tail(np.outer(shrunk, deviations)) @ weights)
        )

    def _scaled_tail(self, z: Array) -> Array:
        """Return the tail under a known variance, times exp(z² / 2) so that it does not underflow."""
        place = np.minimum(z * (_PANELS / _TABLE_END), _PANELS - 1e-9)
        panel = place.astype(np.intp)
        within = 2 * (place - panel) - 1
        logarithm = np.zeros(z.shape)
        for coefficients in self.polynomials:
            logarithm *= within
            logarithm += coefficients.take(panel)
        return np.asarray(np.exp(logarithm) * special.erfcx(z / np.sqrt(2)))

    @ieee
    def quantile(self, level: float, df: float) -> float:
        """Find the critical value, which lies between that of one statistic and Bonferroni's.

        Each round cuts the bracket into sixteen, and the last one interpolates.
        """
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
    """Return the critical t for `count` intervals. Each one's level is kept off 0 and 1."""
    return float(critical_value(np.clip(1 - (1 - level) / count, 1e-300, 1 - 1e-16), df))


@functools.lru_cache(maxsize=64)
def _legendre(panels: int) -> tuple[Array, Array]:
    """Return the nodes and weights of a composite Gauss-Legendre rule on (0, 1), with 16 nodes to a panel."""
    nodes, weights = np.polynomial.legendre.leggauss(16)
    return ((np.arange(panels)[:, None] + (nodes + 1) / 2) / panels).ravel(), np.tile(weights, panels) / (2 * panels)


@functools.lru_cache(maxsize=256)
def _deviation_rule(df: float, steep: bool) -> tuple[Array, Array]:
    """Return nodes and weights for an average over s / sigma, when s is estimated on `df` degrees of freedom.

    The rule is laid out on the square root of s, in which the density is smoother at 0. A large family has a `steep`
    tail, which takes more nodes.
    """
    low, high = (np.array([special.gammaincinv(df / 2, 1e-15), special.gammainccinv(df / 2, 1e-20)]) * 2 / df) ** 0.25
    nodes, weights = _legendre((8 if df < 10 else 4) * (2 if steep and df < 100 else 1))
    roots = low + (high - low) * nodes
    log_density = (2 * df - 1) * np.log(roots) - df * np.expm1(4 * np.log(roots)) / 2
    weights = weights * np.exp(log_density - log_density.max())
    return roots**2, weights / weights.sum()


@functools.lru_cache(maxsize=128)
def studentized_range(means: float) -> LargestT:
    """Return the distribution of the largest |t| among all differences of independent means.

    The studentized range itself is sqrt(2) times that t.
    """

    def normal_tail(z: Array) -> Array:
        """Integrate over the highest mean the chance that some other lies more than `width` below it."""
        nodes, weights = _legendre(12)
        width = np.sqrt(2) * z[:, None]
        span = 17  # The integrand is negligible beyond this many standard deviations around its peak.
        highest = width / 2 + span * (nodes - 0.5)
        below = special.ndtr(highest)
        some_further_below = -np.expm1((means - 1) * np.log1p(-np.minimum(1, special.ndtr(highest - width) / below)))
        return np.asarray(span * means * (_density(highest) * below ** (means - 1) * some_further_below) @ weights)

    return LargestT.of(means * (means - 1) / 2, normal_tail)


@functools.lru_cache(maxsize=256)
def tukey_critical_value(means: float, level: float, df: float) -> float:
    return studentized_range(means).quantile(level, df)


def error_in_r(df: float, pairs: int) -> float:
    """How far R's studentized range was measured to be from the exact one: in p, and relatively in quantiles."""
    if df < 5:
        return 1e-3
    if df < 10 or df > 25_000:
        return 1e-4
    return 5e-7 if pairs > 20 else 5e-8


def _density(z: Array) -> Array:
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


@ieee
def largest_of(correlation: Array) -> LargestT:
    """Return the distribution of the largest |t| among statistics with this correlation matrix.

    If one common factor explains the correlations, as it does for comparisons with a control, the tail is a single
    integral. Otherwise it is found by quasi-Monte Carlo.
    """
    distinct = ~np.tril(np.abs(correlation) > 1 - 1e-12, -1).any(axis=1)
    correlation = correlation[np.ix_(distinct, distinct)]
    loadings = _common_loadings(np.abs(correlation))
    signs = np.where(correlation[np.argmax(loadings)] < 0, -1, 1)
    misfit = np.triu(np.outer(signs * loadings, signs * loadings) - correlation, 1)
    if loadings.max() <= _HIGHEST_LOADING and np.abs(misfit).max() < 1e-9:
        return LargestT.of(len(loadings), functools.partial(_tail_with_common_part, loadings))
    return LargestT.of(len(loadings), functools.partial(_tail_by_sobol_points, correlation))


def _common_loadings(sizes: Array) -> Array:
    """Estimate the loadings of a one-factor model, from the `sizes` of the correlations.

    They are exact if each correlation is the product of two loadings, which the caller checks.
    """
    others = sizes - np.diag(sizes.diagonal())
    if len(sizes) < 3:
        return np.full(len(sizes), np.sqrt(others.max()))
    sums = others.sum(axis=1)
    return np.sqrt(np.nan_to_num((sums**2 - np.square(others).sum(axis=1)) / (sums.sum() - 2 * sums), posinf=2).clip(0))


def _tail_with_common_part(loadings: Array, z: Array) -> Array:
    """Integrate over the common factor, given which the statistics are independent (Dunnett, 1955)."""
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
    """Add up each statistic's chance to be the largest and to exceed z, by quasi-Monte Carlo.

    A statistic is the largest when it passes a threshold that depends only on the others' residuals from their
    regression on it. Those residuals are independent of it. So only the thresholds are sampled, at fixed Sobol points,
    and the chance to pass each is exact. That makes the far tail as accurate as the rest.
    """
    count = len(correlation)
    sizes, directions = np.linalg.eigh(correlation)
    root = (directions * np.sqrt(sizes.clip(0)))[:, sizes > 1e-12][:, ::-1].astype(np.float32)
    # The work for each point grows with the square of the count, so a large family gets fewer points.
    log2_points = int(np.clip(26 - 2 * np.log2(count), 12, min(16, 11 + count)))
    normals = root @ _sobol_normals(root.shape[1], log2_points)
    thresholds = np.empty(normals.shape, np.float32)
    for i, own in enumerate(correlation.astype(np.float32)[:, :, None]):
        residuals = normals - own * normals[i]
        own[i] = 0
        residuals[i] = 0
        thresholds[i] = np.maximum(residuals / (1 - own), residuals / (-1 - own)).max(axis=0)
    ascending = np.sort(thresholds, axis=None).astype(float)
    beyond = np.append(np.cumsum(special.ndtr(-ascending[::-1]))[::-1], 0)
    passed = np.searchsorted(ascending, z)
    tail = 2 * (passed * special.ndtr(-z) + beyond[passed]) / normals.shape[1]
    # The sampling error is greatest at z = 0, where the tail is known to be 1. This correction makes it so there, and
    # fades as the tail gets smaller.
    return np.asarray(tail * (1 + tail * (normals.shape[1] / (2 * beyond[0]) - 1)))


@functools.lru_cache(maxsize=4)
def _sobol_normals(dimensions: int, power: int) -> Array:
    """Return 2 ** `power` quasi-random standard normal points, as columns."""
    from scipy.stats import qmc

    cells = (qmc.Sobol(dimensions, scramble=False).random_base2(power) * 2**power).astype(int)
    # A fixed digital shift for each dimension keeps the first points off the diagonal.
    shifts = (np.arange(dimensions) ** 2 * np.sqrt(2) % 1 * 2**power).astype(int)
    return np.ascontiguousarray(special.ndtri(((cells ^ shifts) + 0.5) / 2**power).T, np.float32)
