"""`polr`, the model that it returns, and that model's summary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Never, Self, Unpack, cast

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.diagnostics.diagnose import Check
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.arguments import NaAction, UpdateArguments, new_request
from lmpy.fitting.kinds import Kind
from lmpy.fitting.request import SIGNATURES, Request, Signature
from lmpy.formula.terms import parse_formula
from lmpy.formula.tree import String
from lmpy.inference import coefficients
from lmpy.inference.coefficients import Covariance, adjusted_estimates, percent_labels, positions_of
from lmpy.inference.noise import with_profile_note
from lmpy.inference.summary import Shown, deleted_rows
from lmpy.labelled import labelled_frame
from lmpy.models.categorical.latent import METHODS, Latent
from lmpy.models.categorical.leeway import (
    margins,
    marked,
    marked_tidy,
    rough_cells,
    rough_table,
    with_limit_margins,
)
from lmpy.models.categorical.model import (
    TRAITS,
    CategoricalModel,
    CategoricalSummary,
    call_parts,
    deviance_parts,
    refuse_unused,
)
from lmpy.models.categorical.ordered import OrderedFit, fit_ordered
from lmpy.models.categorical.parallel_slopes import parallel_slopes
from lmpy.printing.numbers import format_rounded, with_leeway
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table, Vector
from lmpy.printing.tables import split_columns, table_digits
from lmpy.validation import one_of, probability, true_or_false

SIGNATURES["polr"] = Signature(("data", "weights", "offset", "subset", "na.action", "contrasts", "method"))
SAVED_LEVEL = 0.95

Method = Literal["logistic", "probit", "loglog", "cloglog", "cauchit"]


class PolrUpdateArguments(UpdateArguments, total=False):
    method: Method | None


def polr(
    formula: str,
    data: Any = None,
    *,
    method: Method | None = None,
    subset: Any = None,
    weights: Any = None,
    na_action: NaAction = "omit",
    singular_ok: bool = True,
    contrasts: Mapping[str, Any] | None = None,
    offset: Any = None,
    tol: float | None = None,
    env: Mapping[str, Any] | None = None,
    data_name: str | None = None,
    **unused: Never,
) -> OrderedModel:
    """Fit the cumulative link model of this `formula`, whose response is a factor with its levels in order.

    This is MASS's `polr`. `method` is the link: "logistic" (the default, for proportional odds), "probit", "loglog",
    "cloglog" or "cauchit". `weights` say how many cases each row stands for. `data`, `subset`, `na_action`,
    `singular_ok`, `contrasts`, `offset`, `tol`, `env` and `data_name` are as for `lm`.

    >>> fit = polr("Sat ~ Infl", dataset("housing"), weights="Freq")
    >>> fit.coef().round(3).to_dict()
    {'InflMedium': 0.564, 'InflHigh': 1.249}
    """
    refuse_unused(unused, "method")
    request = new_request(
        "polr",
        parse_formula(formula),
        data=data,
        subset=subset,
        weights=weights,
        na_action=na_action,
        singular_ok=singular_ok,
        contrasts=contrasts,
        offset=offset,
        tol=tol,
        env=env,
        data_name=data_name,
    )
    return _with_method(method, request)


def _with_method(method: str | None, request: Request) -> OrderedModel:
    latent = METHODS[one_of("method", "logistic" if method is None else method, list(METHODS))]
    return build_polr(latent, request.showing({"method": None if method is None else String(latent.method)}))


def build_polr(latent: Latent, request: Request) -> OrderedModel:
    return OrderedModel([fit_ordered(latent, request)], partial(build_polr, latent))


class OrderedModel(CategoricalModel):
    """A fitted model of an ordered response: P(Y <= j) = F(zeta[j] - x @ coef), so a positive slope raises Y.

    >>> polr("Sat ~ Infl", dataset("housing"), weights="Freq").zeta.round(3).to_dict()
    {'Low|Medium': -0.201, 'Medium|High': 0.948}
    """

    _kind = Kind("a polr fit", TRAITS, "see anova(type=2), predict(), plot_effects() and avg_slopes() for it")
    _checks = (Check("Parallel slopes", parallel_slopes, "slopes differ"), *CategoricalModel._checks)
    _anova_title = "Likelihood ratio tests of ordinal regression models"

    @property
    def _fit(self) -> OrderedFit:
        return cast(OrderedFit, self._fits[0])

    def _layout(self) -> list[Part]:
        fit = self._fit
        count = self._fit.slope_count
        names = fit.estimates.kept_names
        values = fit.estimates.values
        allowed = margins(fit).estimates
        slopes = Vector(names[:count], rough_cells(values[:count], allowed[:count])) if count else None
        return _parts(fit, slopes, Vector(names[count:], rough_cells(values[count:], allowed[count:])))

    @property
    def method(self) -> str:
        """The name of the link, as `polr` takes it."""
        return self._fit.model.latent.method

    @property
    def coefficients(self) -> pd.Series:
        """The slopes that are not aliased."""
        return self.coef()

    @property
    def zeta(self) -> pd.Series:
        """The cutpoints between the categories, which R's summary calls the intercepts."""
        return self._parameters(slice(1 - len(self._fit.categories), None), complete=False)

    def _parameters(self, chosen: slice, complete: bool) -> pd.Series:
        fit = self._fit
        allowed = margins(self._fit).estimates
        values = coefficients.coef(fit, complete).iloc[chosen]
        return cast(pd.Series, marked(values, (fit.estimates.padded(allowed) if complete else allowed)[chosen]))

    def coef(self, complete: bool = False) -> pd.Series:
        """The slopes, without the cutpoints. With `complete`, the aliased ones are there as NaN.

        >>> polr("Sat ~ Cont", dataset("housing"), weights="Freq").coef().round(3).to_dict()
        {'ContHigh': 0.165}
        """
        return self._parameters(slice(1 - len(self._fit.categories)), complete)

    def vcov(self, complete: bool = False) -> pd.DataFrame:
        """The covariance matrix of the slopes and the cutpoints. With `complete`, aliased slopes are there as NaN.

        >>> list(polr("Sat ~ Cont", dataset("housing"), weights="Freq").vcov())
        ['ContHigh', 'Low|Medium', 'Medium|High']
        """
        return super().vcov(complete)

    def summary(self, correlation: bool = False, digits: int | None = None) -> OrderedSummary:
        """The slopes and cutpoints with their standard errors. It prints with `digits`, and `correlation` if asked.

        R's table has no p-values. `coeftest` gives Wald's, and `drop1(test="Chisq")` those of likelihood ratios.

        >>> polr("Sat ~ Cont", dataset("housing"), weights="Freq").summary().coefficients.shape
        (3, 3)
        """
        return OrderedSummary(self._fit, Shown.of(correlation, digits))

    def confint(
        self,
        parm: str | Sequence[str] | None = None,
        level: float = 0.95,
        vcov: Covariance = None,
        *,
        df: float | None = None,
        method: Literal["profile", "wald"] | None = None,
    ) -> pd.DataFrame:
        """Confidence intervals at this `level`, for all the slopes or those named in `parm`.

        The default `method`, "profile", finds where the deviance has risen by the chi-squared quantile. "wald" is R's
        `confint.default`, and takes the names of cutpoints too. A robust `vcov`, or degrees of freedom `df`, make the
        intervals Wald's.

        >>> polr("Sat ~ Infl", dataset("housing"), weights="Freq").confint("InflHigh").round(3).to_dict("list")
        {'2.5 %': [1.005], '97.5 %': [1.495]}
        """
        fit = self._fit
        plain = vcov is None and df is None
        slopes = fit.estimates.kept_names[: fit.slope_count]
        if one_of("method", method or ("profile" if plain else "wald"), ("profile", "wald")) == "wald":
            estimates = adjusted_estimates(self, fit.estimates, vcov, df)
            return with_limit_margins(fit, coefficients.confint(estimates, slopes if parm is None else parm, level))
        if not plain:
            raise LmpyError('profile intervals take no `vcov` or `df`; use method="wald"')
        wanted = list(range(len(slopes))) if parm is None else positions_of(parm, slopes, "slope")
        if probability("level", level) == SAVED_LEVEL and fit.saved_profile is not None:
            limits = fit.saved_profile[wanted]
        elif fit.has_rows:
            limits = fit.profile_limits(wanted, level)
        else:
            raise LmpyError(
                'these profile limits need the rows of the fit, which are not saved with it; use method="wald", or '
                "fit it again to its data"
            )
        names = [slopes[j] for j in wanted]
        if lost := [name for name, row in zip(names, limits, strict=True) if np.isnan(row).any()]:
            warn(f'a profile limit of {listing(lost)} was not found. See also method="wald"')
        return with_limit_margins(fit, with_profile_note(labelled_frame(limits, names, percent_labels(level))))

    def update(self, formula: str | None = None, **arguments: Unpack[PolrUpdateArguments]) -> Self:
        """Refit with a changed `formula`, where `.` is what stood there, or with other `arguments` of `polr`.

        >>> polr("Sat ~ Infl", dataset("housing"), weights="Freq").update(method="probit").method
        'probit'
        """
        request = self._changed(formula, {name: value for name, value in arguments.items() if name != "method"})
        return cast(Self, _with_method(arguments["method"], request) if "method" in arguments else self._build(request))

    @ieee
    def tidy(self, conf_int: bool = False, conf_level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """broom's row for each slope and cutpoint. `conf_int` adds the slopes' profile intervals at `conf_level`.

        `exponentiate` gives the estimates and limits as odds ratios; the standard errors stay on the link scale.

        >>> fit = polr("Sat ~ Infl", dataset("housing"), weights="Freq")
        >>> fit.tidy(exponentiate=True)["estimate"].round(2).tolist()
        [1.76, 3.49, 0.82, 2.58]
        """
        table = self.summary().tidy()
        if true_or_false("conf_int", conf_int):
            limits = self.confint(level=conf_level)
            for place, (name, values) in enumerate(zip(("conf.low", "conf.high"), limits.to_numpy().T, strict=True)):
                table.insert(4 + place, name, pd.Series(values, dtype=float))
            table.attrs = limits.attrs
        if true_or_false("exponentiate", exponentiate):
            ratios = table.columns.intersection(["estimate", "conf.low", "conf.high"])
            table[ratios] = np.exp(table[ratios])
        return marked_tidy(table, margins(self._fit), exponentiate)


@dataclass(frozen=True, repr=False, eq=False)
class OrderedSummary(CategoricalSummary):
    """The slopes and cutpoints of a `polr` fit, with their standard errors.

    >>> round(polr("Sat ~ Infl", dataset("housing"), weights="Freq").summary().aic, 2)
    3551.42
    """

    _fit: OrderedFit

    @property
    @ieee
    def coefficients(self) -> pd.DataFrame:
        """The value, standard error and t value of each slope that is not aliased, and of each cutpoint."""
        estimates = self._fit.estimates
        numbers = np.column_stack([estimates.values, estimates.errors, estimates.values / estimates.errors])
        table = labelled_frame(numbers, estimates.kept_names, ["Value", "Std. Error", "t value"])
        return cast(pd.DataFrame, marked(table, np.column_stack(margins(self._fit))))

    def to_frame(self) -> pd.DataFrame:
        """The table of slopes and cutpoints.

        >>> list(polr("Sat ~ Cont", dataset("housing"), weights="Freq").summary().to_frame())
        ['Value', 'Std. Error', 't value']
        """
        return self.coefficients

    def tidy(self) -> pd.DataFrame:
        """broom's row for each slope and cutpoint.

        >>> polr("Sat ~ Cont", dataset("housing"), weights="Freq").summary().tidy()["coef.type"].tolist()
        ['coefficient', 'scale', 'scale']
        """
        table = self.coefficients.set_axis(["estimate", "std.error", "statistic"], axis=1).reset_index(names="term")
        table["coef.type"] = np.where(np.arange(len(table)) < self._fit.slope_count, "coefficient", "scale")
        return marked_tidy(table, margins(self._fit), exponentiated=False)

    def _layout(self) -> list[Part]:
        fit = self._fit
        table = self.coefficients
        count = self._fit.slope_count
        digits = self._shown.digits or table_digits(3)
        allowed = np.column_stack(margins(fit))
        slopes = rough_table(table.iloc[:count], allowed[:count], digits) if count else None
        # The cutpoints are rounded to `digits` decimals, in one format with the slopes.
        cells = with_leeway(format_rounded(table.to_numpy().ravel("F").tolist(), digits), 0, allowed.ravel("F"))
        columns = zip(table.columns, split_columns(cells, 3), strict=True)
        cutpoints = Table(list(table.index[count:]), [Column(label, own[count:], left=True) for label, own in columns])
        return [*_parts(fit, slopes, cutpoints), *self._correlation_parts(digits)]


def _parts(fit: OrderedFit, slopes: Part | None, cutpoints: Part) -> list[Part]:
    return [
        *call_parts(fit),
        BLANK,
        *([Line("No coefficients")] if slopes is None else [Heading("Coefficients:"), slopes]),
        *(BLANK, Heading("Intercepts:"), cutpoints),
        *deviance_parts(fit, fewest_decimals=2),
        *([Line("(", *deleted_rows(fit), ")")] if fit.counts.missing else []),
    ]
