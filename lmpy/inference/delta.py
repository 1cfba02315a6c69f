"""`delta_method`: a function of the coefficients, with a standard error from its derivatives."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.binding import snapshot
from lmpy.data.scope import Scope
from lmpy.data.tables import ArrayTable
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, LmpyWarning, ignoring, listing, suggestion
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.estimates import Estimates, critical_value, two_sided_p
from lmpy.fitting.kinds import FittedModel
from lmpy.formula.deparse import deparse
from lmpy.formula.parser import parse
from lmpy.formula.tree import Call, Chain, Node, fault_at, names_in, walk
from lmpy.inference.coefficients import Covariance, estimates_of, percent_labels
from lmpy.labelled import labelled_frame
from lmpy.printing.numbers import format_rounded
from lmpy.printing.parts import Part
from lmpy.printing.result import Result
from lmpy.printing.tables import estimate_cells, statistic_digits, table_digits, with_p_values
from lmpy.validation import finite_number

# The step sizes for numerical derivatives, as fractions of a coefficient's size.
_STEPS = 0.5 ** np.arange(6, 48)


def propagate(
    estimates: Estimates, expression: str, parameter_names: Sequence[str] | None, env: Mapping[str, Any] | None
) -> tuple[str, float, float]:
    """The expression as R writes it, its value, and its standard error."""
    if not isinstance(expression, str):
        raise LmpyError(f"'expression' must be R code in a string, such as \"a / b\", not {expression!r}")
    node = parse(expression.replace(f"`{INTERCEPT}`", INTERCEPT).replace(INTERCEPT, "Intercept"))
    names = _names(estimates, parameter_names)
    constants = snapshot({} if env is None else env)
    used = _coefficients_in(node, names, estimates, constants)
    sizes = np.fmax(np.abs(estimates.values), estimates.errors)[list(used.values())]
    point = dict(zip(used, estimates.values[list(used.values())].tolist(), strict=True))
    estimate, gradient = _value_and_gradient(node, point, np.where(sizes > 0, sizes, 1), constants)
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
    plain = [name.replace("`", "") for name in names]
    used = {}
    for name in dict.fromkeys(names_in(node)):
        if plain.count(name) > 1:
            raise LmpyError(f"several coefficients are called '{name}'; tell them apart with `parameter_names`")
        if name in plain:
            if estimates.aliased[j := plain.index(name)]:
                raise LmpyError(f"there are aliased coefficients in the model, and '{name}' is one")
            used[name] = int(np.searchsorted(estimates.kept, j))
        elif name not in constants and name != "pi":
            raise LmpyError(
                f"object '{name}' not found{suggestion(name, plain) or f'; the coefficients are {listing(plain, 10)}'}"
            )
    if not used:
        raise LmpyError(f"the expression names no coefficient; they are {listing(plain, 10)}")
    return used


def _value_and_gradient(
    node: Node, point: Mapping[str, float], sizes: Array, constants: Mapping[str, Any]
) -> tuple[float, Array]:
    """Evaluate the expression, and differentiate it by central differences with Richardson extrapolation.

    The steps halve again and again, and each derivative is taken where successive estimates agree best.
    """

    def at(columns: Array) -> Array:
        value = Evaluator(Scope(ArrayTable(dict(zip(point, columns, strict=True))), constants)).value(node)
        if value.is_coded or value.width != 1 or len(value) != columns.shape[1]:
            raise LmpyError(
                "the expression must give one number, by arithmetic and functions such as exp, log and pmax"
            )
        return value.flat.numbers

    centre = np.array(list(point.values()))[:, None]
    count = len(point)
    (estimate,) = at(centre)
    steps = sizes[:, None] * _STEPS
    displacements = np.einsum("ij,s,jk->ijsk", np.eye(count), [1, -1], steps).reshape(count, -1)
    with ignoring(LmpyWarning):  # The longer steps may leave a function's domain.
        values = at(np.hstack([centre + displacements, centre]))
    if not np.isclose(values[-1], estimate, rtol=1e-9, atol=0, equal_nan=True):
        raise LmpyError("the expression must be made of functions that take each number by itself, such as exp or pmax")
    above, below = values[:-1].reshape(count, 2, -1).transpose(1, 0, 2)
    derivatives = (above - below) / (2 * steps)
    for ratio in (4, 16):
        derivatives = derivatives[:, 1:] + np.diff(derivatives) / (ratio - 1)
    relative_errors = (np.abs(np.diff(derivatives)) + np.spacing(abs(estimate)) / steps[:, 3:]) / np.abs(
        derivatives[:, 1:]
    )
    return float(estimate), derivatives[
        np.arange(count), np.where(np.isnan(relative_errors), np.inf, relative_errors).argmin(axis=1) + 1
    ]


if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target


@ieee
def delta_method(
    fit: FittedModel,
    expression: str,
    vcov: Covariance = None,
    *,
    level: float = 0.95,
    rhs: float | None = None,
    parameter_names: Sequence[str] | None = None,
    env: Mapping[str, Any] | None = None,
) -> DeltaEstimate:
    """car's `deltaMethod`: R code in the coefficients of `fit`, with a standard error and an interval at `level`.

    In the `expression`, write Intercept for the intercept, and other odd names in backticks; or rename them all with
    `parameter_names`. `rhs` adds a z test against that value. `vcov` is a robust covariance matrix, or a function
    that gives one. `env` holds constants and Python functions.

    >>> fit = lm("mpg ~ wt + I(wt^2)", dataset("mtcars"))
    >>> round(delta_method(fit, "-wt / (2 * `I(wt^2)`)").estimate, 3)
    5.713
    """
    estimates = estimates_of(fit, "delta_method", vcov)
    label, estimate, error = propagate(estimates, expression, parameter_names, env)
    margin = critical_value(level, np.inf) * error
    columns = dict(
        zip(
            ["Estimate", "SE", *percent_labels(level)],
            [estimate, error, estimate - margin, estimate + margin],
            strict=True,
        )
    )
    if rhs is not None:
        target = finite_number("rhs", rhs)
        z = np.divide(estimate - target, error)
        columns |= {"Hypothesis": target, "z value": z, "Pr(>|z|)": float(two_sided_p(z, np.inf))}
    return DeltaEstimate(label, {name: float(value) for name, value in columns.items()})


@dataclass(frozen=True, repr=False, eq=False)
class DeltaEstimate(Result):
    """The `estimate` of a function of the coefficients, its standard error `se`, and a normal interval.

    >>> print(delta_method(lm("mpg ~ wt + hp + qsec", dataset("mtcars")), "wt/hp"))
          Estimate      SE   2.5 % 97.5 %
    wt/hp   244.57  239.61 -225.06  714.2
    """

    _label: str
    _numbers: dict[str, float]

    @property
    def estimate(self) -> float:
        """The function at the estimated coefficients."""
        return self._numbers["Estimate"]

    @property
    def se(self) -> float:
        """Its standard error."""
        return self._numbers["SE"]

    def to_frame(self) -> pd.DataFrame:
        """The one row, at full precision.

        >>> list(delta_method(lm("mpg ~ wt + hp", dataset("mtcars")), "wt/hp").to_frame())
        ['Estimate', 'SE', '2.5 %', '97.5 %']
        """
        return labelled_frame(np.array([list(self._numbers.values())]), [self._label], list(self._numbers))

    def tidy(self) -> pd.DataFrame:
        """The same under broom's names.

        >>> list(delta_method(lm("mpg ~ wt + hp", dataset("mtcars")), "wt/hp").tidy())
        ['term', 'estimate', 'std.error', 'conf.low', 'conf.high']
        """
        names = ["estimate", "std.error", "conf.low", "conf.high", "null.value", "statistic", "p.value"]
        return pd.DataFrame({"term": [self._label], **dict(zip(names, self._numbers.values(), strict=False))})

    def plot(self, *, ax: Target = None) -> Figure:
        """The estimate and its interval. `ax` is your own axes or empty figure to draw on.

        >>> figure = delta_method(lm("mpg ~ wt + hp", dataset("mtcars")), "wt/hp").plot()
        """
        from lmpy.plots.choices import estimates_plot

        numbers = self.to_frame()
        title = "Delta method, {} to {}".format(*numbers.columns[2:4])
        return estimates_plot([self._label], numbers.to_numpy()[:, 0], numbers.to_numpy()[:, 2:4], title, ax)

    def _layout(self) -> list[Part]:
        digits = table_digits(2)
        columns = {name: [value] for name, value in self._numbers.items()}
        # Without a test, car rounds the upper limit as if it were the statistic.
        *together, statistic = list(columns.values())[:6]
        cells = [*estimate_cells(digits, *together), format_rounded(statistic, statistic_digits(digits), digits)]
        return with_p_values([self._label], columns, cells, digits, None, missing="NA")
