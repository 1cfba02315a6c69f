"""The regression splines `bs` and `ns`. Their knots are remembered for predictions."""

from __future__ import annotations

from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.data import chunks
from lmpy.data.quantiles import quantiles
from lmpy.data.values import FALSE, Value, numeric
from lmpy.errors import LmpyError, warn
from lmpy.expressions.functions.bases import HIGHEST_DEGREE
from lmpy.expressions.functions.table import Invocation, function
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
) -> Value:
    power, with_intercept = degree.whole("degree", 1), intercept.flag("intercept")
    if power > HIGHEST_DEGREE:
        raise LmpyError(f"'degree' must be at most {HIGHEST_DEGREE}")
    learned = call.remember(Knots, lambda: _knots(call, x, df, knots, Boundary_knots, power + with_intercept))
    inner, ends = learned.inner, learned.boundary
    numbers = x.flat.numbers
    if ((numbers < ends[0]) | (numbers > ends[1])).any():
        warn(f"some 'x' values beyond boundary knots may cause ill-conditioned bases, in {deparse(call.node)}")
    return _numbered(_basis(inner, ends, power)(numbers)[:, 0 if with_intercept else 1 :])


@function("ns", rows="x")
def ns(
    call: Invocation,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value = FALSE,
    Boundary_knots: Value | None = None,
) -> Value:
    with_intercept = intercept.flag("intercept")
    learned = call.remember(Knots, lambda: _knots(call, x, df, knots, Boundary_knots, 1 + with_intercept))
    inner, ends = learned.inner, learned.boundary
    basis, numbers, first = _basis(inner, ends, 3), x.flat.numbers, 0 if with_intercept else 1
    # A natural spline has no curvature at its ends, and goes on straight beyond them.
    inside = np.clip(numbers, *ends)
    values = basis(inside)
    beyond = np.flatnonzero(np.abs(numbers - inside) > 0)
    values[beyond] += (numbers - inside)[beyond, None] * basis(inside[beyond], nu=1)
    straight = np.linalg.qr(basis(ends, nu=2)[:, first:].T, mode="complete")[0][:, 2:]
    return _numbered(values[:, first:] @ straight)


def _basis(inner: Array, ends: Array, degree: int) -> Any:
    from scipy.interpolate import BSpline

    knots = np.concatenate([np.repeat(ends[0], degree + 1), inner, np.repeat(ends[1], degree + 1)])
    return BSpline(knots, np.eye(len(knots) - degree - 1), degree)


def _numbered(matrix: Array) -> Value:
    return Value("numeric", matrix, columns=tuple(str(j + 1) for j in range(matrix.shape[1])))


def _knots(
    call: Invocation, x: Value, df: Value | None, knots: Value | None, boundary: Value | None, least_df: int
) -> Knots:
    numbers = call.known_numbers(x)
    ends = np.array(chunks.extremes(numbers)) if boundary is None else np.sort(boundary.flat.numbers)
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise LmpyError("a spline needs two different, finite boundary knots, so 'x' must vary")
    if knots is not None:
        call.expect_basis(x, knots.data.size + least_df)
        inner = np.sort(knots.flat.numbers)
        if not ((ends[0] <= inner) & (inner <= ends[1])).all():
            raise LmpyError(f"the knots must lie between the boundary knots {ends[0]:g} and {ends[1]:g}")
        return Knots(inner, ends)
    wanted = least_df if df is None else df.whole("df")
    call.expect_basis(x, max(wanted, least_df))
    if wanted < least_df:
        warn(f"'df' was too small; have used {least_df}")
    shares = np.linspace(0, 1, max(0, wanted - least_df) + 2)[1:-1]
    inner = quantiles(numbers.map(lambda each: each[(ends[0] <= each) & (each <= ends[1])]), shares)
    inside = inner[(ends[0] < inner) & (inner < ends[1])]
    if len(inside) < len(inner):
        if len(inside) == 0:
            raise LmpyError("all interior knots match a boundary knot: 'x' has too few distinct values for this 'df'")
        warn("shoving 'interior' knots matching boundary knots to inside")
        inner = np.where(inner <= ends[0], ends[0] + (inside[0] - ends[0]) / 8, inner)
        inner = np.where(inner >= ends[1], ends[1] - (ends[1] - inside[-1]) / 8, inner)
    return Knots(inner, ends)
