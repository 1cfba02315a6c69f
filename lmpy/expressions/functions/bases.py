"""`scale`, `poly` and the regression splines `bs` and `ns`.

The centres, recurrences and knots that they learn from the data are remembered for predictions.
"""

from __future__ import annotations

import itertools
import math
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array
from lmpy.data import chunks
from lmpy.data.chunks import Chunks
from lmpy.data.quantiles import quantiles
from lmpy.data.values import FALSE, TRUE, Value, factor_codes, numeric
from lmpy.errors import LmpyError, warn
from lmpy.expressions.deferred import Basis
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.summaries import has_missing
from lmpy.expressions.functions.table import function
from lmpy.expressions.learned import Knots, Recurrence, Scaling
from lmpy.formula.deparse import deparse

HIGHEST_DEGREE = 50


def _as_matrix(x: Value) -> Array:
    return x.numbers if x.data.ndim == 2 else x.numbers[:, None]


def _known_in_column(column: int, piece: Value) -> Array:
    numbers = _as_matrix(piece)[:, column]
    return numbers[~np.isnan(numbers)]


def _unit(numbers: Chunks[Array], centre: float) -> float:
    """A power of two near the greatest distance from `centre`. Squares in that unit do not overflow."""
    low, high = chunks.extremes(numbers)
    return math.ldexp(0.5, math.frexp(max(abs(low - centre), abs(high - centre)))[1])


def _spread(numbers: Chunks[Array], centre: float) -> float:
    """The root mean square about `centre`, over n - 1, safe from overflow."""
    unit = _unit(numbers, centre)
    count, squares = chunks.total(numbers, lambda x: np.array([len(x), np.square((x - centre) / unit).sum()]))
    return float(unit * np.sqrt(squares / max(1, count - 1)))


@function("scale", rows="x")
def scale(call: Invocation, x: Value, center: Value = TRUE, scale: Value = TRUE) -> Value:
    def given(argument: Value, name: str) -> Array:
        if argument.data.size != x.width:
            raise LmpyError(f"length of '{name}' must equal the number of columns of 'x'")
        return argument.flat.numbers

    def learn() -> Scaling:
        columns = [call.whole(x).map(partial(_known_in_column, j)) for j in range(x.width)]
        centres = np.zeros(x.width)
        spreads = np.ones(x.width)
        if center.kind != "logical":
            centres = given(center, "center")
        elif center.flag("center"):
            centres = np.array([chunks.mean(column) for column in columns])
        if scale.kind != "logical":
            spreads = given(scale, "scale")
        elif scale.flag("scale"):
            spreads = np.array([_spread(column, centre) for column, centre in zip(columns, centres, strict=True)])
        return Scaling(centres, spreads)

    scaling = call.remember(Scaling, learn)
    return x.with_numbers((_as_matrix(x) - scaling.centres) / scaling.spreads)


@function("poly", "polym", rows="x ...")
def poly(
    call: Invocation,
    x: Value,
    *more: Value,
    degree: Value | None = None,
    coefs: Value | None = None,
    raw: Value = FALSE,
    simple: Value = FALSE,
) -> Basis:
    """`simple` is ignored: it concerns the result's attributes, which no model uses."""
    if coefs is not None:
        raise LmpyError("'coefs' is a list, which formulas do not have; predictions keep the fit's own polynomials")
    if len(more) == 1 and not more[0].per_row and len(more[0]) == 1:
        degree = more[0]
        more = ()
    elif named := next(
        (name for name, each in zip(call.dot_names, more, strict=True) if name and not each.per_row), None
    ):
        raise LmpyError(f"unused argument '{named}' in poly")
    if degree is not None and degree.number("degree") < 1:
        raise LmpyError("'degree' must be at least 1")
    highest = 1 if degree is None else degree.whole("degree")
    variables = [(each, j) for each in (x, *more) for j in range(each.width)]
    if not variables or any(len(each) != len(x) for each in more):
        raise LmpyError("arguments must have the same length")
    call.check_shape(len(x), highest)
    width = min(math.comb(highest + len(variables), highest) - 1, 10**300)
    call.check_shape(len(x), width)

    def compute() -> Value:
        columns = [_column(j, each) for each, j in variables]
        if raw.flag("raw"):
            bases = [[column**power for power in range(1, highest + 1)] for column in columns]
        else:
            learned = call.remember(Recurrence, partial(_recurrences, call, variables, highest))
            bases = [
                _orthogonal(column, learned.centres[i], learned.shifts[i].tolist(), learned.norms[i].tolist())
                for i, column in enumerate(columns)
            ]
        if len(bases) == 1:
            return Value("numeric", np.array(bases[0]).T, columns=tuple(map(str, range(1, highest + 1))))
        powers = [each for each in _powers(len(variables), highest) if any(each)]
        products = [
            reduce(np.multiply, (basis[p - 1] for basis, p in zip(bases, each, strict=True) if p)) for each in powers
        ]
        return Value("numeric", np.array(products).T, columns=tuple(".".join(map(str, each)) for each in powers))

    return Basis(x, width, compute)


def _column(column: int, x: Value) -> Array:
    numbers = (factor_codes(x) if x.kind == "factor" else x).numbers
    return numbers if numbers.ndim == 1 else numbers[:, column]


def _powers(count: int, highest: int) -> list[tuple[int, ...]]:
    """All exponents of total degree up to `highest`, the first variable's changing fastest."""
    powers: list[tuple[int, ...]] = [()]
    for _ in range(count):
        powers = [(*each, p) for p, each in itertools.product(range(highest + 1), powers) if sum(each) + p <= highest]
    return powers


def _orthogonal(x: Array, centre: float, shifts: list[float], norms: list[float]) -> list[Any]:
    """Orthonormal polynomials by their three-term recurrence, from degree 1, as many as there are shifts for."""
    centred = x - centre
    basis: list[Any] = [1 / norms[0]]
    for k, shift in enumerate(shifts):
        following = (centred - shift if shift else centred) * basis[k]
        if k:
            following -= norms[k] * basis[k - 1]
        following /= norms[k + 1]
        basis.append(following)
    return basis[1:]


def _recurrences(call: Invocation, variables: list[tuple[Value, int]], highest: int) -> Recurrence:
    centres, shifts, norms = zip(*[_recurrence(call, x, column, highest) for x, column in variables], strict=True)
    return Recurrence(np.array(centres), np.array(shifts), np.array(norms))


def _recurrence(call: Invocation, x: Value, column: int, highest: int) -> tuple[float, list[float], list[float]]:
    """Find the centre and the recurrence's coefficients by the Stieltjes procedure, in a pass for each degree."""
    numbers = call.whole(x).map(partial(_column, column))
    centre = chunks.mean(numbers)
    if math.isnan(centre) and has_missing(call, x):
        raise LmpyError("missing values are not allowed in 'poly'; drop those rows first, or use raw = TRUE")
    distinct = numbers.reduce(lambda each: _some_distinct(each, highest + 1), lambda a, b: a | b)
    if len(distinct) <= highest:
        raise LmpyError(f"'degree' must be less than number of unique points, which is {len(distinct)}")
    if highest > HIGHEST_DEGREE:
        raise LmpyError(f"'degree' must be at most {HIGHEST_DEGREE}")
    if not math.isfinite(centre):
        raise LmpyError("NA/NaN/Inf in 'x'")
    unit = _unit(numbers, centre)
    shifts = [0.0]
    norms = [math.sqrt(chunks.total(numbers, len))]
    for _ in range(highest):
        squares, moment = chunks.total(numbers, partial(_moments, centre, [*shifts], [*norms, unit]))
        norms.append(unit * math.sqrt(squares))
        shifts.append(float(moment / squares))
    return centre, shifts[:-1], norms


def _some_distinct(numbers: Array, enough: int) -> set[float]:
    """All the distinct numbers, or enough of them. The first few usually suffice, which saves a sort."""
    first = set(numbers[: 4 * enough].tolist())
    return first if len(first) >= enough else set(np.unique(numbers)[:enough].tolist())


def _moments(centre: float, shifts: list[float], norms: list[float], x: Array) -> Array:
    sums = np.empty((2, len(x)))
    squares = np.square(_orthogonal(x, centre, shifts, norms)[-1], out=sums[0])
    np.multiply(squares, x - centre, out=sums[1])
    totals: Array = np.add.reduce(sums, 1)
    return totals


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
    power = degree.whole("degree", 1)
    first = 0 if intercept.flag("intercept") else 1
    if power > HIGHEST_DEGREE:
        raise LmpyError(f"'degree' must be at most {HIGHEST_DEGREE}")
    least = power + 1 - first
    width = _width(call, x, df, knots, least)

    def compute() -> Value:
        learned = call.remember(Knots, lambda: _knots(call, x, knots, Boundary_knots, width - least))
        numbers = x.flat.numbers
        low, high = learned.boundary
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
        splines = _splines(learned, 3)
        numbers = x.flat.numbers
        ends = learned.boundary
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

    low, high = knots.boundary.tolist()
    inner = knots.inner.tolist()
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
