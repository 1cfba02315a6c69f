"""The value of R code in the coefficients, and its standard error from its slopes."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.binding import snapshot
from lmpy.data.scope import Scope
from lmpy.data.tables import ArrayTable
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, LmpyWarning, ignoring, listing, suggestion
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.estimates import Estimates
from lmpy.formula.deparse import deparse
from lmpy.formula.parser import parse
from lmpy.formula.tree import Call, Chain, Node, fault_at, names_in, walk

#: The steps that slopes are measured over, as shares of a coefficient's size.
_STEPS = 0.5 ** np.arange(6, 48)


def propagate(
    estimates: Estimates, expression: str, parameter_names: Sequence[str] | None, env: Mapping[str, Any] | None
) -> tuple[str, float, float]:
    """The expression as R writes it, its value, and its standard error."""
    if not isinstance(expression, str):
        raise LmpyError(f"'expression' must be R code in a string, such as \"a / b\", not {expression!r}")
    node = parse(expression.replace(f"`{INTERCEPT}`", INTERCEPT).replace(INTERCEPT, "Intercept"))
    names, constants = _names(estimates, parameter_names), snapshot({} if env is None else env)
    used = _coefficients_in(node, names, estimates, constants)
    sizes = np.fmax(np.abs(estimates.values), estimates.errors)[list(used.values())]
    point = dict(zip(used, estimates.values[list(used.values())].tolist(), strict=True))
    estimate, gradient = _value_and_slopes(node, point, np.where(sizes > 0, sizes, 1), constants)
    (error,) = estimates.errors_of(gradient[None], np.array(list(used.values())))
    return deparse(node), estimate, error


def _names(estimates: Estimates, given: Sequence[str] | None) -> list[str]:
    if given is None:
        # A name that R code must quote has its backticks already.
        return ["Intercept" if name == INTERCEPT else name for name in estimates.names]
    names = list(itertools.islice(given, len(estimates.names) + 1)) if pd.api.types.is_list_like(given) else []
    if not all(isinstance(name, str) for name in names) or not len(names) == len(set(names)) == len(estimates.names):
        raise LmpyError(f"'parameter_names' must be a name of its own for each of {listing(estimates.names, 10)}")
    return names


def _coefficients_in(
    node: Node, names: list[str], estimates: Estimates, constants: Mapping[str, Any]
) -> dict[str, int]:
    """The coefficients that the code names, and their places among those that are not aliased."""
    for part in walk(node):
        if isinstance(part, Call | Chain) and (text := deparse(part)) in names:
            raise fault_at(part.place, f"write the coefficient as `{text}`, in backticks; bare, it is a calculation")
    plain, used = [name.replace("`", "") for name in names], {}
    for name in dict.fromkeys(names_in(node)):
        if plain.count(name) > 1:
            raise LmpyError(f"several coefficients are called '{name}'; tell them apart with `parameter_names`")
        if name in plain:
            if estimates.solution.aliased[j := plain.index(name)]:
                raise LmpyError(f"there are aliased coefficients in the model, and '{name}' is one")
            used[name] = int(np.searchsorted(estimates.solution.kept, j))
        elif name not in constants and name != "pi":
            raise LmpyError(
                f"object '{name}' not found{suggestion(name, plain) or f'; the coefficients are {listing(plain, 10)}'}"
            )
    if not used:
        raise LmpyError(f"the expression names no coefficient; they are {listing(plain, 10)}")
    return used


def _value_and_slopes(
    node: Node, point: Mapping[str, float], sizes: Array, constants: Mapping[str, Any]
) -> tuple[float, Array]:
    """Central differences over ever shorter steps, extrapolated; each slope is read where they agree best."""

    def at(columns: Array) -> Array:
        value = Evaluator(Scope(ArrayTable(dict(zip(point, columns, strict=True))), constants)).value(node)
        if value.is_coded or value.width != 1 or len(value) != columns.shape[1]:
            raise LmpyError(
                "the expression must give one number, by arithmetic and functions such as exp, log and pmax"
            )
        return value.flat.numbers

    centre, count = np.array(list(point.values()))[:, None], len(point)
    (estimate,) = at(centre)
    steps = sizes[:, None] * _STEPS
    moves = np.einsum("ij,s,jk->ijsk", np.eye(count), [1, -1], steps).reshape(count, -1)
    with ignoring(LmpyWarning):  # The longer steps may leave a function's domain.
        values = at(np.hstack([centre + moves, centre]))
    if not np.isclose(values[-1], estimate, rtol=1e-9, atol=0, equal_nan=True):
        raise LmpyError("the expression must be made of functions that take each number by itself, such as exp or pmax")
    above, below = values[:-1].reshape(count, 2, -1).transpose(1, 0, 2)
    slopes = (above - below) / (2 * steps)
    for ratio in (4, 16):
        slopes = slopes[:, 1:] + np.diff(slopes) / (ratio - 1)
    doubts = (np.abs(np.diff(slopes)) + np.spacing(abs(estimate)) / steps[:, 3:]) / np.abs(slopes[:, 1:])
    return float(estimate), slopes[np.arange(count), np.where(np.isnan(doubts), np.inf, doubts).argmin(axis=1) + 1]
