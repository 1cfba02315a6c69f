"""The regression splines `bs` and `ns`. Their knots are remembered for predictions."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array
from lmpy.data import chunks
from lmpy.data.quantiles import quantiles
from lmpy.data.values import FALSE, TRUE, Value, numeric
from lmpy.errors import LmpyError, warn
from lmpy.expressions.deferred import Basis
from lmpy.expressions.functions.bases import HIGHEST_DEGREE
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function
from lmpy.expressions.learned import Knots
from lmpy.formula.deparse import deparse


@function("bs", rows="x")
def bs(
    call: Invocation,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value = numeric(3),
    intercept: Value = FALSE,
    Boundary_knots: Value | None = None,
    warn_outside: Value = TRUE,
) -> Basis:
    power, first = degree.whole("degree", 1), 0 if intercept.flag("intercept") else 1
    if power > HIGHEST_DEGREE:
        raise LmpyError(f"'degree' must be at most {HIGHEST_DEGREE}")
    least = power + 1 - first
    width = _width(call, x, df, knots, least)

    def compute() -> Value:
        learned = call.remember(Knots, lambda: _knots(call, x, knots, Boundary_knots, width - least))
        numbers, (low, high) = x.flat.numbers, learned.boundary
        if ((numbers < low) | (numbers > high)).any() and warn_outside.flag("warn.outside"):
            warn(f"some 'x' values beyond boundary knots may cause ill-conditioned bases, in {deparse(call.node)}")
        values = _splines(learned, power)(numbers)
        if len(learned.inner) > power and learned.inner[-1 - power] == high:
            # More knots there than the degree make a jump, so the upper boundary has a column to itself.
            values[numbers >= high] = np.arange(values.shape[1]) == len(learned.inner)
        return _numbered(values[:, first:])

    return Basis(x.flat, width, compute)


@function("ns", rows="x")
def ns(
    call: Invocation,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value = FALSE,
    Boundary_knots: Value | None = None,
) -> Basis:
    first = 0 if intercept.flag("intercept") else 1
    least = 2 - first
    width = _width(call, x, df, knots, least)

    def compute() -> Value:
        learned = call.remember(Knots, lambda: _knots(call, x, knots, Boundary_knots, width - least))
        splines, numbers, ends = _splines(learned, 3), x.flat.numbers, learned.boundary
        values = splines(numbers)
        # A natural spline has no curvature at its ends, and goes on straight beyond them.
        if call.context.repeats or Boundary_knots is not None:
            for end, beyond in zip(ends, (numbers < ends[0], numbers > ends[1]), strict=True):
                values[beyond] = splines(end) + (numbers[beyond, None] - end) * splines(end, nu=1)
        return _numbered(_constrained(values[:, first:], splines(ends, nu=2)[:, first:]))

    return Basis(x.flat, width, compute)


def _constrained(basis: Array, constraints: Array) -> Array:
    """The orthonormal combinations of the columns for which each row of `constraints` gives zero."""
    if not len(basis):
        return basis[:, len(constraints) :]
    reflections, scales, _, _ = lapack.dgeqrf(constraints.T)
    turned: Array = lapack.dormqr("R", "N", reflections, scales, basis, len(basis))[0]
    return turned[:, len(constraints) :]


def _splines(knots: Knots, degree: int) -> Any:
    """The B-splines. A knot on a boundary leaves the others as they are, and adds one that is zero."""
    import scipy.interpolate

    (low, high), inner = knots.boundary.tolist(), knots.inner.tolist()
    within = [knot for knot in inner if low < knot < high]
    sequence = np.array([low] * (degree + 1) + within + [high] * (degree + 1))
    before = sum(knot <= low for knot in inner)
    coefficients = np.eye(len(within) + degree + 1, len(inner) + degree + 1, before)
    return scipy.interpolate.BSpline.construct_fast(sequence, coefficients, degree)


def _numbered(matrix: Array) -> Value:
    return Value("numeric", matrix, columns=tuple(map(str, range(1, matrix.shape[1] + 1))))


def _width(call: Invocation, x: Value, df: Value | None, knots: Value | None, least: int) -> int:
    wanted = knots.data.size + least if knots is not None else least if df is None else df.whole("df")
    if knots is None and df is not None and df.number("df") != wanted:
        raise LmpyError("'df' must be a whole number, or R misplaces the last knot; use round()")
    if wanted < least and not call.context.repeats:
        warn(f"'df' was too small; have used {least}")
    call.check_shape(len(x), wanted)
    return max(wanted, least)


def _knots(call: Invocation, x: Value, knots: Value | None, boundary: Value | None, count: int) -> Knots:
    numbers = call.known_numbers(x)
    ends = np.array(chunks.extremes(numbers)) if boundary is None else np.sort(boundary.flat.numbers)
    low, high = ends.tolist() if len(ends) == 2 else (0, 0)
    if not -np.inf < low < high < np.inf:
        raise LmpyError("a spline needs two different, finite boundary knots, so 'x' must vary")
    if knots is not None:
        inner = np.sort(knots.flat.numbers)
        if not ((low <= inner) & (inner <= high)).all():
            raise LmpyError(f"the knots must lie between the boundary knots {low:g} and {high:g}")
        return Knots(inner, ends)
    if boundary is not None:
        numbers = numbers.map(lambda each: each[(low <= each) & (each <= high)])
    inner = quantiles(numbers, [i * (1 / (count + 1)) for i in range(1, count + 1)])
    if count == 0 or low < inner[0] <= inner[-1] < high:
        return Knots(inner, ends)
    if np.isnan(inner).any():
        raise LmpyError("no value of 'x' lies between the boundary knots")
    for end, side in ((low, "left"), (high, "right")):
        if (inner == end).all():
            warn(f"all interior knots match {side} boundary knot")
        elif (inner == end).any():
            warn("shoving 'interior' knots matching boundary knots to inside")
            others = inner[inner != end]
            inner = np.where(inner == end, end + (others[np.abs(others - end).argmin()] - end) / 8, inner)
    return Knots(inner, ends)
