"""`pcr`, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.design.coding import Design
from lmpy.errors import LmpyError
from lmpy.fitting.arguments import NaAction, UpdateArguments, new_request
from lmpy.fitting.kinds import Kind, Trait
from lmpy.fitting.request import Request
from lmpy.formula.terms import parse_formula
from lmpy.formula.tree import Constant, Number
from lmpy.inference.per_row import fitted, residuals
from lmpy.inference.predict import Interval, predict, predict_path
from lmpy.labelled import labelled_series
from lmpy.models.base import Model
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.responses import fit_model
from lmpy.models.lm.summary import Summary, summarise
from lmpy.models.shrinkage.component_fit import (
    ComponentFits,
    ComponentRule,
    ExplainedVariance,
    component_coefficients,
    explained_variance,
    rotation_of,
)
from lmpy.models.shrinkage.directions import Directions
from lmpy.models.shrinkage.pca import PrincipalComponents
from lmpy.models.shrinkage.rotation import Rotation
from lmpy.printing.numbers import count, format_number, format_numbers
from lmpy.printing.parts import BLANK, Code, Heading, Line, Part, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import table_digits
from lmpy.validation import true_or_false, whole_number

COMPONENTS = Kind("a pcr fit", Trait(0), "its components come from the data, so use cross_validate() to judge it")

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target


class PcrUpdateArguments(UpdateArguments, total=False):
    ncomp: int | None
    variance: float | None
    eigenvalue: float | None
    scale: bool | None


def pcr(
    formula: str,
    data: Any = None,
    *,
    ncomp: int | None = None,
    variance: float | None = None,
    eigenvalue: float | None = None,
    scale: bool = False,
    subset: Any = None,
    na_action: NaAction = "omit",
    contrasts: Mapping[str, Any] | None = None,
    env: Mapping[str, Any] | None = None,
    data_name: str | None = None,
) -> ComponentRegression:
    """Regress on the leading principal components of the predictors in `formula`, which may be exactly collinear.

    Give one of: their number `ncomp`, the share of `variance` they must hold, or the `eigenvalue` each must exceed.
    Without any, all are kept. `scale` first gives each predictor a variance of one. `data`, `subset`,
    `na_action`, `contrasts`, `env` and `data_name` are as for `lm`.

    >>> fit = pcr("Employed ~ .", dataset("longley"), variance=0.99, scale=True)
    >>> fit.ncomp, len(fit.coef())
    (3, 7)
    """
    rule = _checked_rule(ncomp, variance, eigenvalue, scale)
    arguments = {"subset": subset, "na_action": na_action, "contrasts": contrasts, "env": env, "data_name": data_name}
    return build_pcr(rule, new_request("pcr", parse_formula(formula), data=data, **arguments))


def _checked_rule(ncomp: int | None, variance: float | None, eigenvalue: float | None, scale: bool) -> ComponentRule:
    if sum(each is not None for each in (ncomp, variance, eigenvalue)) > 1:
        raise LmpyError("give at most one of `ncomp`, `variance` and `eigenvalue`")
    return ComponentRule(ncomp, variance, eigenvalue, true_or_false("scale", scale))


def build_pcr(rule: ComponentRule, request: Request) -> ComponentRegression:
    fit, *others = fit_model(request)
    has_extras = fit.terms.offsets or request.selection.offset or request.selection.weights
    if others or has_extras or not fit.terms.intercept or len(fit.design.names) < 2:
        raise LmpyError("pcr takes one response, an intercept and at least one predictor, and no offset or weights")
    rotation = rotation_of(fit, rule.scale)
    fits = ComponentFits(fit, rotation, rule.count(rotation, fit.n))
    return ComponentRegression(fits, partial(build_pcr, rule), _rule=rule, _rotation=rotation)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ComponentRegression(Model, Result):
    """A regression on the first `ncomp` of the principal components `pca`.

    >>> pcr("mpg ~ wt + hp + disp", dataset("mtcars"), ncomp=2).pca.rotation.shape
    (3, 3)
    """

    # Its two `_fits` are by least squares: on the predictors, and on the components that are kept.
    _fits: Sequence[LeastSquaresFit] = field(kw_only=False)
    _kind = COMPONENTS
    _rule: ComponentRule
    _rotation: Rotation

    @property
    def _on_predictors(self) -> LeastSquaresFit:
        return self._fits[0]

    @property
    def _on_components(self) -> LeastSquaresFit:
        return self._fits[1]

    @cached_property
    def ncomp(self) -> int:
        """The number of components kept."""
        return self._rule.count(self._rotation, self._on_predictors.n)

    @property
    def pca(self) -> PrincipalComponents:
        """All the predictors' principal components."""
        fit = self._on_predictors
        if not fit.has_rows or fit.request.scope.partitions is not None:
            return self._without_scores
        rows = fit.cases("pca").rows
        return replace(self._without_scores, _scores=(self._rotation.scores(rows.matrix()[:, 1:]), rows.frame.index))

    @property
    def _without_scores(self) -> PrincipalComponents:
        return PrincipalComponents(self._rotation, self._on_predictors.design.names[1:], None, self._on_predictors.spec)

    def update(self, formula: str | None = None, **arguments: Unpack[PcrUpdateArguments]) -> Self:
        """Refit with a changed `formula`, or with other `arguments` of `pcr`. None removes an argument.

        Any one of `ncomp`, `variance` and `eigenvalue` takes the place of the one that the fit had.

        >>> pcr("mpg ~ .", dataset("mtcars"), variance=0.9, scale=True).update(ncomp=2).ncomp
        2
        """
        given: dict[str, Any] = dict(arguments)
        names = "ncomp", "variance", "eigenvalue"
        ncomp = self._rule.ncomp
        variance = self._rule.variance
        eigenvalue = self._rule.eigenvalue
        if any(given.get(name) is not None for name in names):
            ncomp = variance = eigenvalue = None
        scale = given.pop("scale", self._rule.scale)
        rule = _checked_rule(
            given.pop("ncomp", ncomp),
            given.pop("variance", variance),
            given.pop("eigenvalue", eigenvalue),
            False if scale is None else scale,
        )
        return cast(Self, build_pcr(rule, self._changed(formula, given)))

    def _checked_count(self, ncomp: int) -> int:
        return ComponentRule(whole_number("ncomp", ncomp, 1), None, None, self._rule.scale).count(
            self._rotation, self.nobs()
        )

    def coef(self, ncomp: int | None = None) -> pd.Series:
        """The intercept and slopes, in the original variables' units. `ncomp` is another number of components.

        >>> pcr("mpg ~ wt + hp", dataset("mtcars"), ncomp=2).coef().round(3).tolist()
        [37.227, -3.878, -0.032]
        """
        fit = self._on_predictors
        kept = self.ncomp if ncomp is None else self._checked_count(ncomp)
        return labelled_series(component_coefficients(fit, self._rotation, kept), fit.design.names)

    def to_frame(self) -> pd.DataFrame:
        """The coefficients, as one column.

        >>> pcr("mpg ~ wt + hp", dataset("mtcars"), ncomp=1).to_frame().shape
        (3, 1)
        """
        return self.coef().to_frame("Estimate")

    def tidy(self) -> pd.DataFrame:
        """A row for each coefficient. There are no standard errors, because the components come from the data.

        >>> list(pcr("mpg ~ wt + hp", dataset("mtcars"), ncomp=1).tidy())
        ['term', 'estimate']
        """
        return self.coef().rename_axis("term").reset_index(name="estimate")

    def predict(
        self,
        newdata: Any = None,
        *,
        ncomp: int | Sequence[int] | None = None,
        interval: Interval = "none",
        level: float = 0.95,
        se_fit: bool = False,
    ) -> Any:
        """Predictions from the original variables in `newdata`.

        `ncomp` is another number of components than the fit's; a list of them gives a column for each. `interval`,
        `level` and `se_fit` are as for a linear model, and take the components as given.

        >>> mtcars = dataset("mtcars")
        >>> pcr("mpg ~ wt + hp", mtcars, ncomp=2).predict(mtcars.head(1)).round(3).tolist()
        [23.572]
        """
        fit = self._on_predictors
        on_scores = None
        if ncomp is not None:
            is_list = pd.api.types.is_list_like(ncomp)
            counts = [self._checked_count(each) for each in cast(Any, ncomp if is_list else [ncomp])]
            if not counts:
                raise LmpyError("'ncomp' is empty; give at least one number of components")
            if interval == "none" and se_fit is False:
                coefficients = np.array([component_coefficients(fit, self._rotation, each) for each in counts])
                return predict_path(fit, coefficients, pd.Index(counts, name="ncomp") if is_list else None, newdata)
            if is_list:
                raise LmpyError("`interval` and `se_fit` take one `ncomp` at a time")
            if counts != [self.ncomp]:
                fit.rows("an interval at another `ncomp`")
                on_scores = ComponentFits(fit, self._rotation, counts[0])[1]
        scores = None if newdata is None else self._without_scores.predict(newdata)
        return predict(on_scores or self._on_components, scores, interval=interval, level=level, se_fit=se_fit)

    def fitted(self) -> pd.Series:
        """The fitted values.

        >>> len(pcr("mpg ~ wt + hp", dataset("mtcars"), ncomp=1).fitted())
        32
        """
        return fitted(self._on_components)

    def resid(self) -> pd.Series:
        """The residuals.

        >>> len(pcr("mpg ~ wt + hp", dataset("mtcars"), ncomp=1).resid())
        32
        """
        return residuals(self._on_components)

    def summary(self) -> Summary:
        """The summary of the regression on the components.

        >>> round(pcr("mpg ~ wt + hp", dataset("mtcars"), ncomp=2).summary().r_squared, 4)
        0.8268
        """
        return summarise(self._on_components)

    def explained_variance(self, ncomp: int | None = None) -> ExplainedVariance:
        """What each number of components explains of the predictors and of the response: all, or up to `ncomp`.

        >>> fit = pcr("mpg ~ wt + hp + disp", dataset("mtcars"), ncomp=2, scale=True)
        >>> fit.explained_variance().to_frame()["2 comps"].round(2).to_dict()
        {'X': 97.15, 'mpg': 81.11}
        """
        fit = self._on_predictors
        directions = Directions.of(fit.design, fit.triangle, fit.n, self._rule.scale)
        most = len(directions.singular_values)
        return explained_variance(fit, directions, most if ncomp is None else whole_number("ncomp", ncomp, 1, most))

    def plot(self, *, ax: Target = None) -> Figure:
        """The plot of `explained_variance()`. `ax` is your own axes or empty figure to draw on.

        >>> figure = pcr("mpg ~ .", dataset("mtcars"), ncomp=2, scale=True).plot()
        """
        return self.explained_variance().plot(ax=ax)

    def _path(self, design: Design, triangle: Array, rows: int) -> Array:
        directions = Directions.of(design, triangle, rows, self._rule.scale)
        return directions.coefficients(directions.leading())

    def _path_index(self) -> pd.Index:
        return pd.RangeIndex(1, len(self._rotation.sdev) + 1, name="ncomp")

    def _layout(self) -> list[Part]:
        coefficients = self.coef()
        request = self._on_predictors.request
        shown = {**request.shown, "ncomp": Number(self.ncomp)} | (
            {"scale": Constant("TRUE")} if self._rule.scale else {}
        )
        held = format_number(100 * self._rotation.shares[: self.ncomp].sum(), 4)
        kept = [count(self.ncomp), " of ", count(len(self._rotation.sdev))]
        return [
            *(BLANK, Heading("Call:"), Code(replace(request, shown=shown).call_lines()), BLANK),
            Heading("Coefficients:"),
            *(Vector(list(coefficients.index), format_numbers(coefficients, table_digits(3)), gap=2), BLANK),
            *(Line(*kept, " components hold ", held, "% of the predictors' variance"), BLANK),
        ]
