"""`aov_car`, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self, TypedDict, Unpack, cast, get_args

import pandas as pd

from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.arguments import NaAction, new_request
from lmpy.fitting.fit import RCall
from lmpy.fitting.kinds import FittedModel, Kind, Trait
from lmpy.fitting.request import SIGNATURES, Request, Signature
from lmpy.formula.terms import Formula, parse_formula
from lmpy.inference.adjust import AdjustMethod
from lmpy.inference.results import AnovaTable
from lmpy.inference.term_tests import Numeral, numeral_of
from lmpy.models.base import Model
from lmpy.models.repeated.analysis import Analysis, analyse
from lmpy.models.repeated.fit import RepeatedArguments, RepeatedFit, fit_repeated
from lmpy.models.repeated.subjects import Aggregate
from lmpy.models.repeated.tables import (
    Correction,
    EffectSize,
    NiceTable,
    TableArguments,
    TableStyle,
    nice_table,
    numeric_table,
    univariate_summary,
)
from lmpy.printing.parts import Part
from lmpy.printing.result import Result
from lmpy.validation import one_of, true_or_false

REPEATED = Kind("an aov_car fit", Trait.MEANS, "use summary(), resid(), emmeans() or effect_sizes(), or fit lmer()")
SIGNATURES["aov_car"] = Signature(("data",))

AdjustedType = Literal[2, 3, "II", "III"]
_LM_ONLY = ("weights", "offset", "contrasts", "singular_ok", "tol")


class RowArguments(TypedDict, total=False):
    """The arguments of `lm` that `aov_car` takes."""

    subset: Any
    na_action: NaAction | None
    env: Mapping[str, Any] | None
    data_name: str | None


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RepeatedMeasuresModel(Model, Result):
    """An analysis of variance with factors between and within subjects. It prints afex's table.

    >>> fit = aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong"))
    >>> fit.to_frame().loc["phase", "ges"].round(3).item()
    0.153
    """

    _kind = REPEATED
    _analysis: Analysis
    _style: TableStyle

    @property
    def _fit(self) -> RepeatedFit:
        return cast(RepeatedFit, self._fits[0])

    @property
    def _written_out(self) -> Formula:
        return self._fit.request.terms().formula

    def _layout(self) -> list[Part]:
        return self.nice()._layout()

    def _r_call(self) -> RCall:
        call = self._fit.r_call()
        return call._replace(arguments={**call.arguments, **self._style.r_arguments()})

    def _analysis_of_type(self, type: int | str | None) -> Analysis:
        return self._analysis if type is None else analyse(self._fit, _numeral(type))

    def nice(self, **arguments: Unpack[TableArguments]) -> NiceTable:
        """The table that the fit prints, rounded for a report, with any `arguments` of `anova` changed.

        >>> fit = aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong"))
        >>> str(fit.nice(es="pes", mse=False)).splitlines()[3].split()
        ['Effect', 'df', 'F', 'pes', 'p.value']
        """
        return nice_table(self._analysis, self._style.changed(arguments))

    def anova(
        self,
        *others: FittedModel,
        type: AdjustedType | None = None,
        correction: Correction = "GG",
        es: EffectSize | Sequence[EffectSize] = "ges",
        observed: str | Sequence[str] | None = None,
        mse: bool = True,
        intercept: bool = False,
        p_adjust_method: AdjustMethod | None = None,
    ) -> AnovaTable:
        """afex's table in numbers. There is no comparison with `others`.

        `correction` for sphericity is "GG", "HF" or "none". `es` is "ges" for generalised eta squared, "pes" for
        partial, both in a list, or "none". `observed` is as in `aov_car`. `mse` and `intercept` show that column and
        row. As in afex, only `type` and `p_adjust_method`, a method of `p_adjust`, are the fit's own by default.

        >>> fit = aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong"))
        >>> fit.anova(correction="HF").to_frame().loc["phase", "num Df"].round(3).item()
        1.699
        """
        if others:
            raise LmpyError(REPEATED.refusal("a comparison of fits"))
        arguments = {
            "correction": correction,
            "es": es,
            "observed": observed,
            "mse": mse,
            "intercept": intercept,
            "p_adjust_method": p_adjust_method or self._style.p_adjust_method,
        }
        return numeric_table(self._analysis_of_type(type), self._style.changed(arguments))

    def summary(self) -> AnovaTable:
        """car's summary: the tests that assume sphericity, Mauchly's test of it, and both corrections.

        Without a factor within subjects, it is the table of `to_frame`.

        >>> fit = aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong"))
        >>> fit.summary().to_frame().loc["phase"].round(2).tolist()[:5]
        [167.5, 2.0, 169.17, 28.0, 13.86]
        """
        if self._analysis.has_within:
            return univariate_summary(self._analysis)
        return numeric_table(self._analysis, self._style)

    def to_frame(self) -> pd.DataFrame:
        """The printed table at full precision, which afex calls `anova_table`.

        >>> list(aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong")).to_frame())
        ['num Df', 'den Df', 'MSE', 'F', 'ges', 'Pr(>F)']
        """
        return self.nice().to_frame()

    def tidy(self) -> pd.DataFrame:
        """The same rows, as broom gives them for `anova_table`.

        >>> list(aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong")).tidy())
        ['term', 'num.Df', 'den.Df', 'MSE', 'statistic', 'ges', 'p.value']
        """
        return self.nice().tidy()

    def fitted(self) -> pd.Series:
        """The fitted value of each subject in each cell, labelled and sorted by the subject and the factors within.

        >>> fit = aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong"))
        >>> fit.fitted().index.names
        FrozenList(['id', 'phase', 'hour'])
        """
        measurements = self._fit.measurements("fitted")
        return measurements.labelled(measurements.fitted)

    def resid(self) -> pd.Series:
        """Each subject's value in each cell less the fitted one, labelled as in `fitted`.

        As in afex, a residual includes its subject's own level, so those of one subject are correlated.

        >>> len(aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong")).resid())
        240
        """
        measurements = self._fit.measurements("resid")
        return measurements.labelled(measurements.residuals)

    def nobs(self) -> int:
        """The number of subjects that were analysed.

        >>> aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong")).nobs()
        16
        """
        return super().nobs()

    def update(self, formula: str | None = None, **arguments: Any) -> Self:
        """Refit with a changed `formula`, where `.` is what stood there, or with other `arguments` of `aov_car`.

        >>> fit = aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong"))
        >>> fit.update(". ~ . + treatment", type=2).formula
        'score ~ gender + Error(id/(phase * hour)) + treatment'
        """
        old = self._fit.settings
        settings = _settings(
            arguments.pop("type", old.numeral),
            arguments.pop("factorize", old.factorize),
            arguments.pop("fun_aggregate", old.aggregate),
        )
        style = _style(self._style, arguments.pop("anova_table", None), arguments.pop("observed", None))
        _refuse_lm_arguments(arguments)
        return cast(Self, build_aov_car(settings, style, self._changed(formula, arguments)))


def aov_car(
    formula: str,
    data: Any = None,
    *,
    fun_aggregate: Aggregate = None,
    type: AdjustedType = 3,
    factorize: bool = True,
    observed: str | Sequence[str] | None = None,
    anova_table: TableArguments | None = None,
    **arguments: Unpack[RowArguments],
) -> RepeatedMeasuresModel:
    """afex's analysis of variance, for any factors between and within subjects, and groups of any size.

    `data` has a row for each measurement. The `formula` names the terms between subjects, and then the subject and the
    factors within: "y ~ group + Error(subject/(a * b))". Tests are of `type` 3 or 2, with sum contrasts, and are
    corrected by Greenhouse and Geisser's method.

    Subjects who lack a cell are left out, with a warning. Several rows in one cell are averaged, with a warning unless
    `fun_aggregate` is given: "mean", "median" or a function. Numbers between subjects become factors, unless
    `factorize` is False or they are computed with, as in scale(age). `observed` names the variables that were measured
    and not manipulated, for generalised eta squared. `anova_table` is a dict of arguments of the fit's `anova`, for
    the table that it prints. The other `arguments` are `subset`, `na_action`, `env` and `data_name`, as in `lm`.

    >>> fit = aov_car("score ~ treatment + Error(id/phase)", dataset("OBrienKaiserLong"), fun_aggregate="mean")
    >>> fit.to_frame()["F"].round(2).to_dict()
    {'treatment': 2.91, 'phase': 19.29, 'treatment:phase': 5.43}
    """
    settings = _settings(type, factorize, fun_aggregate)
    style = _style(TableStyle(), anova_table, observed)
    _refuse_lm_arguments(arguments)
    return build_aov_car(settings, style, new_request("aov_car", parse_formula(formula), data=data, **arguments))


def build_aov_car(settings: RepeatedArguments, style: TableStyle, request: Request) -> RepeatedMeasuresModel:
    model = model_of(fit_repeated(request, settings), style)
    model.nice()  # It refuses an `observed` variable that the model does not have.
    if any(effect.test.error.squares == 0 for effect in model._analysis.effects):
        warn("ANOVA F-tests on an essentially perfect fit are unreliable")
    elif singular := model._analysis.singular:
        warn(
            f"the errors of {listing(singular)} are singular, as they are with fewer subjects than cells: "
            "corresponding non-sphericity tests and corrections not available. As in afex, their p-values assume "
            "sphericity; aov(...).sphericity() estimates a correction all the same"
        )
    return model


def model_of(fit: RepeatedFit, style: TableStyle) -> RepeatedMeasuresModel:
    build = partial(build_aov_car, fit.settings, style)
    return RepeatedMeasuresModel([fit], build, _analysis=analyse(fit, fit.settings.numeral), _style=style)


def _numeral(type: int | str) -> Numeral:
    return numeral_of(one_of("type", type, get_args(AdjustedType)))


def _settings(type: int | str, factorize: bool, aggregate: Aggregate) -> RepeatedArguments:
    if not callable(aggregate):
        aggregate = one_of("fun_aggregate", aggregate, (None, "mean", "median"))
    return RepeatedArguments(_numeral(type), true_or_false("factorize", factorize), aggregate)


def _style(old: TableStyle, anova_table: Mapping[str, Any] | None, observed: Any) -> TableStyle:
    if not isinstance(anova_table, Mapping | None):
        raise LmpyError("'anova_table' must be a dict, such as {'correction': 'none', 'es': 'pes'}")
    return old.changed({**(anova_table or {}), **({} if observed is None else {"observed": observed})})


def _refuse_lm_arguments(arguments: Mapping[str, Any]) -> None:
    for name in _LM_ONLY:
        if arguments.get(name) is not None:
            raise LmpyError(f"aov_car takes no `{name}`; lmer() does")
