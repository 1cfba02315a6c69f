"""Ridge regression: `lm_ridge`, its path of fits, and the rules that choose a penalty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Never, Self, Unpack, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lmpy.arrays import Array, ieee
from lmpy.design.coding import Design
from lmpy.errors import LmpyError
from lmpy.fitting.arguments import NaAction, UpdateArguments
from lmpy.fitting.kinds import FittedModel, Kind, Trait
from lmpy.fitting.request import Request
from lmpy.fitting.submodels import request_for
from lmpy.inference.predict import predict_path
from lmpy.labelled import labelled_series, text_index
from lmpy.linalg.solve import norm
from lmpy.models.base import Model
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.responses import fit_model
from lmpy.models.shrinkage.directions import Directions
from lmpy.printing.numbers import format_number, format_numbers
from lmpy.printing.parts import Column, Line, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.validation import finite_numbers

RIDGE = Kind("a ridge path", Trait(0), "its estimates are biased by design, so use cross_validate() to judge it")

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target


class RidgeUpdateArguments(UpdateArguments, total=False):
    lambdas: ArrayLike | None


def lm_ridge(
    formula: str | FittedModel,
    data: Any = None,
    *,
    lambdas: ArrayLike = 0,
    subset: Any = None,
    na_action: NaAction = "omit",
    contrasts: Mapping[str, Any] | None = None,
    offset: Any = None,
    env: Mapping[str, Any] | None = None,
) -> RidgePath:
    """MASS's `lm.ridge`: the ridge regression of `formula` under each penalty in `lambdas`.

    The penalty is on the slopes of predictors that are centred, and scaled to a mean square of one. `data`,
    `subset`, `na_action`, `contrasts`, `offset` and `env` are as for `lm`. A linear model in the formula's place
    brings its own.

    >>> lm_ridge("mpg ~ .", dataset("mtcars"), lambdas=range(31)).best
    15.0
    """
    arguments = {"subset": subset, "na_action": na_action, "contrasts": contrasts, "offset": offset, "env": env}
    return build_ridge(_penalties(lambdas), request_for("lm.ridge", formula, data=data, **arguments))


def _penalties(lambdas: ArrayLike) -> Array:
    numbers = finite_numbers("lambdas", lambdas)
    if (numbers < 0).any():
        raise LmpyError(f"'lambdas' must be zero or more, not {numbers.min():g}")
    return numbers


def build_ridge(lambdas: Array, request: Request) -> RidgePath:
    fit, *others = fit_model(request)
    if others or len(fit.design.names) <= fit.terms.intercept or request.selection.weights:
        raise LmpyError("lm_ridge takes one response and at least one predictor, and no weights")
    path = RidgePath([fit], partial(build_ridge, lambdas), _lambdas=lambdas)
    _ = path._directions  # Refuses a constant predictor now, rather than on first use.
    return path


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RidgePath(Model, Result):
    """Ridge regressions under several penalties. It prints their coefficients, as R does.

    >>> lm_ridge("mpg ~ wt + hp", dataset("mtcars"), lambdas=[0, 1, 10]).coef().shape
    (3, 3)
    """

    # Its one fit is by least squares, and all the rest follows from that fit's triangle.
    _fits: Sequence[LeastSquaresFit] = field(kw_only=False)
    _kind = RIDGE
    _lambdas: Array

    @cached_property
    def _directions(self) -> Directions:
        fit = self._fits[0]
        return Directions.of(fit.design, fit.triangle, fit.n, scaled=True)

    @property
    def lambdas(self) -> Array:
        """The penalties."""
        return self._lambdas.copy()

    @property
    def scales(self) -> pd.Series:
        """What each predictor was divided by."""
        scales = self._directions.scales
        return labelled_series(scales.copy(), self._fits[0].design.names[-len(scales) :])

    @property
    def gcv(self) -> pd.Series:
        """The generalised cross-validation score of each penalty."""
        return pd.Series(generalised_cv(self._directions, self.nobs(), self._lambdas), self._path_index(), copy=False)

    @property
    def best(self) -> float:
        """The penalty with the least `gcv`."""
        gcv = generalised_cv(self._directions, self.nobs(), self._lambdas)
        return float(self._lambdas[np.where(np.isnan(gcv), np.inf, gcv).argmin()])

    def update(self, formula: str | None = None, **arguments: Unpack[RidgeUpdateArguments]) -> Self:
        """Refit with a changed `formula`, or with other `arguments` of `lm_ridge`. None removes an argument.

        >>> lm_ridge("mpg ~ wt + hp", dataset("mtcars"), lambdas=1).update(lambdas=[2, 4]).lambdas.tolist()
        [2.0, 4.0]
        """
        given: dict[str, Any] = dict(arguments)
        lambdas = given.pop("lambdas", self._lambdas)
        return cast(Self, build_ridge(_penalties(0 if lambdas is None else lambdas), self._changed(formula, given)))

    def coef(self, lambdas: ArrayLike | None = None) -> Any:
        """The coefficients in the variables' own units: a row for each penalty, or a Series for a single one.

        `lambdas` are other penalties than the fit's, such as its `best`.

        >>> lm_ridge("mpg ~ wt + hp", dataset("mtcars"), lambdas=[0, 1]).coef(1).round(3).tolist()
        [36.85, -3.752, -0.032]
        """
        coefficients, index = self._at(lambdas)
        names = self._fits[0].design.names
        if index is None:
            return labelled_series(coefficients[0], names)
        return pd.DataFrame(coefficients, index, text_index(names), copy=False)

    def predict(self, newdata: Any = None, lambdas: ArrayLike | None = None, **refused: Never) -> Any:
        """Predictions for `newdata`, or for the fit's rows: a column for each penalty, or a Series for a single one.

        `lambdas` are other penalties than the fit's, such as its `best`. Intervals and standard errors are `refused`.

        >>> ridge = lm_ridge("mpg ~ wt + hp", dataset("mtcars"), lambdas=[0, 1, 10])
        >>> ridge.predict({"wt": [3], "hp": [150]}, ridge.best).round(2).tolist()
        [20.8]
        """
        for name in refused:
            raise LmpyError(RIDGE.refusal(f"predict with `{name}`"))
        return predict_path(self._fits[0], *self._at(lambdas), newdata)

    def _at(self, lambdas: ArrayLike | None) -> tuple[Array, pd.Index | None]:
        """Return a row of coefficients for each penalty, and an index for the rows if there are several."""
        penalties = self._lambdas if lambdas is None else _penalties(lambdas)
        index = pd.Index(penalties, name="lambda", copy=True) if len(penalties) > 1 else None
        return self._directions.coefficients(self._directions.under_penalties(penalties)), index

    def select(self) -> RidgePenalties:
        """MASS's `select`: the penalties that two rules of thumb and GCV choose.

        >>> lm_ridge("mpg ~ .", dataset("mtcars"), lambdas=range(31)).select().lambda_gcv
        15.0
        """
        return suggested_penalties(self._directions, self.nobs(), self.best)

    def to_frame(self) -> pd.DataFrame:
        """The coefficients, with a row for each penalty.

        >>> lm_ridge("mpg ~ wt + hp", dataset("mtcars"), lambdas=1).to_frame().shape
        (1, 3)
        """
        return pd.DataFrame(self._at(None)[0], self._path_index(), text_index(self._fits[0].design.names))

    def tidy(self) -> pd.DataFrame:
        """broom's row for each penalty and predictor. Its estimates are for the scaled predictors.

        >>> list(lm_ridge("mpg ~ wt + hp", dataset("mtcars"), lambdas=[0, 1]).tidy())
        ['lambda', 'GCV', 'term', 'estimate', 'scale']
        """
        slopes = self._scaled_slopes()
        scales = self.scales
        penalty, term = np.indices(slopes.shape).reshape(2, -1)
        return pd.DataFrame(
            {
                "lambda": self._lambdas[penalty],
                "GCV": self.gcv.to_numpy()[penalty],
                "term": scales.index[term],
                "estimate": slopes.ravel(),
                "scale": scales.to_numpy()[term],
            }
        )

    def glance(self) -> pd.DataFrame:
        """broom's one row: the penalties of `select()`.

        >>> list(lm_ridge("mpg ~ wt + hp", dataset("mtcars"), lambdas=[0, 1]).glance())
        ['kHKB', 'kLW', 'lambdaGCV']
        """
        return self.select().to_frame()

    def plot(self, *, ax: Target = None) -> Figure:
        """The ridge trace: each scaled predictor's slope against the penalty, with `best` marked.

        `ax` is your own axes or empty figure to draw on.

        >>> figure = lm_ridge("mpg ~ .", dataset("mtcars"), lambdas=range(31)).plot()
        """
        from lmpy.plots.choices import ridge_trace

        return ridge_trace(pd.DataFrame(self._scaled_slopes(), self._lambdas, self.scales.index), self.best, ax)

    def _scaled_slopes(self) -> Array:
        return self._directions.slopes(self._directions.under_penalties(self._lambdas))

    def _path(self, design: Design, triangle: Array, rows: int) -> Array:
        directions = Directions.of(design, triangle, rows, scaled=True)
        return directions.coefficients(directions.under_penalties(self._lambdas))

    def _path_index(self) -> pd.Index:
        return pd.Index(self._lambdas, name="lambda", copy=True)

    def _layout(self) -> list[Part]:
        coefficients = self._at(None)[0]
        design = self._fits[0].design
        names = ["", *design.names[1:]] if design.terms.intercept else design.names
        if len(coefficients) == 1:
            return [Vector(names, format_numbers(coefficients[0]))]
        columns = [Column(name, format_numbers(values)) for name, values in zip(names, coefficients.T, strict=True)]
        return [Table(format_numbers(self._lambdas), columns)]


@ieee
def generalised_cv(directions: Directions, rows: int, lambdas: Array) -> Array:
    """MASS's GCV at each penalty: the residual sum of squares over (rows - effective number of slopes) squared."""
    kept = directions.under_penalties(lambdas)
    rss = directions.residual_norm**2 + np.square((1 - kept) * directions.effects).sum(axis=1)
    gcv: Array = rss / (rows - kept.sum(axis=1)) ** 2
    return gcv


@ieee
def suggested_penalties(directions: Directions, rows: int, best: float) -> RidgePenalties:
    """The rules of Hoerl, Kennard and Baldwin and of Lawless and Wang. MASS modifies both, with p - 2 for p slopes."""
    slopes = len(directions.singular_values)
    df = rows - slopes - (directions.means is not None)
    scaled_variance = (slopes - 2) * directions.residual_norm**2 / (df or np.nan)
    slopes_norm = norm(directions.effects / directions.singular_values)
    fitted_norm = norm(directions.effects)
    return RidgePenalties(float(scaled_variance / slopes_norm**2), float(scaled_variance * rows / fitted_norm**2), best)


@dataclass(frozen=True, repr=False, eq=False)
class RidgePenalties(Result):
    """The penalties of Hoerl, Kennard and Baldwin (`k_hkb`), of Lawless and Wang (`k_lw`), and of least GCV.

    >>> round(lm_ridge("Employed ~ .", dataset("longley"), lambdas=[0, 0.01]).select().k_hkb, 6)
    0.004275
    """

    k_hkb: float
    k_lw: float
    lambda_gcv: float

    def to_frame(self) -> pd.DataFrame:
        """The three as one row, under broom's names.

        >>> list(lm_ridge("Employed ~ .", dataset("longley"), lambdas=[0, 0.01]).select().to_frame())
        ['kHKB', 'kLW', 'lambdaGCV']
        """
        return pd.DataFrame([list(asdict(self).values())], columns=["kHKB", "kLW", "lambdaGCV"])

    tidy = to_frame

    def _layout(self) -> list[Part]:
        return [
            Line("modified HKB estimator is ", format_number(self.k_hkb), " "),
            Line("modified L-W estimator is ", format_number(self.k_lw), " "),
            Line("smallest value of GCV  at ", format_number(self.lambda_gcv), " "),
        ]
