"""`rlm`, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Never, Self, Unpack, cast

import numpy as np
import pandas as pd

from lmpy.errors import LmpyError
from lmpy.fitting.arguments import DEFAULTS, NaAction, UpdateArguments
from lmpy.fitting.kinds import FittedModel, Kind, Trait
from lmpy.fitting.request import SIGNATURES, TOLERANCE, Request, Signature
from lmpy.fitting.submodels import request_for
from lmpy.formula.tree import Name, Node, Number
from lmpy.inference.coefficients import Covariance, estimates_of
from lmpy.inference.per_row import per_row, resid
from lmpy.inference.predict import Interval, predict
from lmpy.inference.results import AnovaTable
from lmpy.inference.summary import Shown
from lmpy.inference.term_tests import SumsType, numeral_of
from lmpy.inference.wald import wald_by_term
from lmpy.models.base import HasDesign, Model
from lmpy.models.guesses import unused_argument
from lmpy.models.methods import HasEstimates, HasFittedValues
from lmpy.models.rlm.fit import PSI, RlmFit, fit_rlm
from lmpy.models.rlm.summary import RlmSummary, rlm_parts
from lmpy.printing.parts import Part
from lmpy.printing.result import Result
from lmpy.reports import broom
from lmpy.validation import one_of, whole_number

SIGNATURES["rlm"] = Signature(("data", "weights", "psi", "maxit", "offset", "subset", "na.action", "contrasts"))

ROBUST = Kind(
    "an rlm", Trait.ESTIMATES | Trait.MEANS | Trait.SCORES, "use coeftest() or linear_hypothesis(), or fit with lm()"
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target

PsiName = Literal["huber", "bisquare", "hampel", "psi.huber", "psi.bisquare", "psi.hampel"]
_DEFAULT_PSI = "huber"
_DEFAULT_MAXIT = 20


class RlmUpdateArguments(UpdateArguments, total=False):
    psi: PsiName | None
    maxit: int | None


def rlm(
    formula: str | FittedModel,
    data: Any = None,
    *,
    psi: PsiName = "huber",
    maxit: int = _DEFAULT_MAXIT,
    subset: Any = None,
    weights: Any = None,
    na_action: NaAction = "omit",
    contrasts: Mapping[str, Any] | None = None,
    offset: Any = None,
    tol: float = TOLERANCE,
    env: Mapping[str, Any] | None = None,
    data_name: str | None = None,
    **unused: Never,
) -> RobustModel:
    """Fit the `formula` by M-estimation, as MASS's `rlm` does, so that outlying responses count for less.

    `psi` is "huber", which bounds a row's pull, or "bisquare" or "hampel", which take it to zero. `maxit` limits the
    iterations. `weights` are inverse variances. `data`, `subset`, `na_action`, `contrasts`, `offset`, `tol`, `env` and
    `data_name` are as for `lm`. A linear model in the formula's place brings its own.

    >>> rlm("dist ~ speed", dataset("cars")).coef().round(3).to_dict()
    {'(Intercept)': -16.528, 'speed': 3.773}
    """
    if unused:
        raise unused_argument(next(iter(unused)), {"psi", "maxit", *DEFAULTS} - {"singular_ok"})
    request = request_for(
        "rlm",
        formula,
        data=data,
        subset=subset,
        weights=weights,
        na_action=na_action,
        contrasts=contrasts,
        offset=offset,
        tol=tol,
        env=env,
        data_name=data_name,
    )
    return build_rlm(psi, maxit, request)


def build_rlm(psi: str | None, maxit: int | None, request: Request) -> RobustModel:
    psi = _DEFAULT_PSI if psi is None else psi
    psi = one_of("psi", psi.removeprefix("psi.") if isinstance(psi, str) else psi, list(PSI))
    maxit = _DEFAULT_MAXIT if maxit is None else whole_number("maxit", maxit, 1)
    shown: dict[str, Node | None] = {
        "psi": None if psi == _DEFAULT_PSI else Name(f"psi.{psi}"),
        "maxit": None if maxit == _DEFAULT_MAXIT else Number(maxit),
    }
    return RobustModel([fit_rlm(psi, maxit, request.showing(shown))], partial(build_rlm, psi, maxit))


class RobustModel(Model, HasDesign, HasEstimates, HasFittedValues, Result):
    """A linear model fitted by `rlm`.

    >>> fit = rlm("dist ~ speed", dataset("cars"))
    >>> fit.converged, int(fit.robustness_weights.idxmin())
    (True, 48)
    """

    _kind = ROBUST

    @property
    def _fit(self) -> RlmFit:
        return cast(RlmFit, self._fits[0])

    def _layout(self) -> list[Part]:
        return rlm_parts(self._fit)

    @property
    def robustness_weights(self) -> Any:
        """How much each row used counts, from 0 to 1: R's `fit$w`."""
        return per_row(self._fit, "robustness_weights", lambda each: each.robustness_weights, padded=False)

    @property
    def converged(self) -> bool:
        """Whether the residuals had settled within `maxit` iterations."""
        return self._fit.converged

    @property
    def iter(self) -> int:
        """The number of iterations."""
        return self._fit.iterations

    def sigma(self) -> float:
        """The robust scale: the median size of the residuals, over 0.6745.

        >>> round(rlm("dist ~ speed", dataset("cars")).sigma(), 2)
        13.29
        """
        return self._fit.scale

    def summary(self, correlation: bool = False, digits: int | None = None) -> RlmSummary:
        """The coefficient table and the scale. It prints with `digits`, and the coefficients' `correlation` if asked.

        >>> rlm("dist ~ speed", dataset("cars")).summary().coefficients["t value"].round(2).tolist()
        [-2.61, 9.69]
        """
        return RlmSummary(self._fit, Shown.of(correlation, digits))

    def resid(self, type: Literal["working", "response", "deviance", "pearson", "partial"] = "working") -> Any:
        """The residuals of this `type`: plain, under the given weights ("pearson" or "deviance"), or "partial".

        >>> round(rlm("dist ~ speed", dataset("cars")).resid().max().item(), 2)
        45.97
        """
        return resid(self._fit, type)

    def predict(
        self,
        newdata: Any = None,
        *,
        se_fit: bool = False,
        interval: Interval | None = "none",
        level: float = 0.95,
        type: Literal["response", "terms"] = "response",
        terms: str | Sequence[str] | None = None,
        weights: Any = None,
    ) -> Any:
        """One prediction for each row of `newdata`, or of the fit's own data.

        `se_fit`, `interval`, `level`, `type`, `terms` and `weights` are as for a linear model. As in MASS, standard
        errors and intervals are made from the robust scale, and from the normal distribution.

        >>> rlm("dist ~ speed", dataset("cars")).predict({"speed": [10]}).round(2).tolist()
        [21.21]
        """
        fit = self._fit
        return predict(
            replace(fit, estimates=replace(fit.estimates, scale=fit.scale)),
            newdata,
            se_fit=se_fit,
            interval=interval,
            level=level,
            type=one_of("type", type, ("response", "terms")),
            terms=terms,
            weights=weights,
        )

    def anova(
        self, *others: FittedModel, type: SumsType = 1, test: Literal["F", "Chisq"] = "F", vcov: Covariance = None
    ) -> AnovaTable:
        """car's Wald `test` of each term, of `type` 2 or 3, perhaps under a robust `vcov`. `others` are refused.

        >>> list(rlm("mpg ~ wt + hp", dataset("mtcars")).anova(type=2).to_frame())
        ['Df', 'F', 'Pr(>F)']
        """
        numeral = numeral_of(type)
        if others or numeral == "I":
            raise LmpyError("anova of an rlm has no sums of squares to compare; use type=2 or type=3, or waldtest")
        estimates = estimates_of(self, "anova", vcov)
        chosen = one_of("test", test, ("F", "Chisq"))
        return wald_by_term(self._fit, estimates, numeral, chosen)

    def plot(self, which: int | Sequence[int] = (1, 2, 3, 5), id_n: int = 3, *, ax: Target = None) -> Figure:
        """R's diagnostic panels numbered in `which`, with the `id_n` most extreme rows labelled.

        1 residuals against fitted values, 2 normal Q-Q, 3 scale-location, 5 residuals against leverage. Residuals are
        standardized by the robust scale. `ax` is your own axes or empty figure to draw on.

        >>> len(rlm("dist ~ speed", dataset("cars")).plot().axes)
        4
        """
        from lmpy.plots.residuals import diagnostic_plots

        return diagnostic_plots(self._fits[0], which, id_n, ax)

    def update(self, formula: str | None = None, **arguments: Unpack[RlmUpdateArguments]) -> Self:
        """Refit with a changed `formula`, where `.` is what stood there, or with other `arguments` of `rlm`.

        >>> rlm("dist ~ speed", dataset("cars")).update(psi="bisquare").converged
        True
        """
        psi = arguments.pop("psi", self._fit.psi)
        maxit = arguments.pop("maxit", self._fit.maxit)
        return cast(Self, build_rlm(psi, maxit, self._changed(formula, arguments)))

    def tidy(self, conf_int: bool = False, conf_level: float = 0.95) -> pd.DataFrame:
        """broom's row for each coefficient, with no p-value. `conf_int` adds normal intervals at `conf_level`.

        >>> list(rlm("dist ~ speed", dataset("cars")).tidy())
        ['term', 'estimate', 'std.error', 'statistic']
        """
        return broom.tidy(self._fit, conf_int, conf_level, None).drop(columns="p.value")

    def glance(self) -> pd.DataFrame:
        """broom's one row for the model. As in R, its likelihood is the normal one, at the robust estimates.

        >>> list(rlm("dist ~ speed", dataset("cars")).glance())
        ['sigma', 'converged', 'logLik', 'AIC', 'BIC', 'deviance', 'nobs']
        """
        return self._fit.glance()

    def augment(self, data: Any = None, newdata: Any = None, *, se_fit: bool = False) -> pd.DataFrame:
        """broom's fitted values, residuals and leverages, beside the model frame, the fit's `data`, or `newdata`.

        `se_fit` adds the standard errors. As in R, .cooksd and .std.resid are NaN.

        >>> rlm("dist ~ speed", dataset("cars")).augment()[".resid"].round(2).max().item()
        45.97
        """
        rows = broom.rows_to_augment(self._fit, newdata)
        predicted = self.predict(rows, se_fit=se_fit)
        if rows is not None:
            return broom.augmented_new_rows(self._fit, predicted, rows)
        influence = self._fit.influence("augment")
        undefined = np.full(len(influence.hat), np.nan)
        measures = broom.influence_columns(influence, influence.cases.residuals, undefined) | {".cooksd": undefined}
        return broom.augmented(self._fit, predicted, data, measures)
