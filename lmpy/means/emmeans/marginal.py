"""`emmeans` and `emtrends`: a model's means and slopes, averaged over a reference grid."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, get_args

import numpy as np

from lmpy.data.values import Value
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait
from lmpy.fitting.links import IDENTITY
from lmpy.fitting.predictors import columns_behind
from lmpy.formula.deparse import quoted_name
from lmpy.formula.parser import parse
from lmpy.formula.terms import is_call_to
from lmpy.formula.tree import Chain, Name, Node, Number, Unary, fault_at, names_in
from lmpy.inference.coefficients import Covariance
from lmpy.inference.grid import Grid
from lmpy.means.combinations import Combinations
from lmpy.means.emmeans.averaging import Averaging, Trend
from lmpy.means.emmeans.comparing import compared_columns, names_in_argument, renamed_contrasts
from lmpy.means.emmeans.contrasts import FamilyName, Reference
from lmpy.means.emmeans.counterfactuals import ACTUAL, counterfactual_means
from lmpy.means.emmeans.estimated import EstimatedMeans, ListOfMeans, MeansAndContrasts
from lmpy.means.emmeans.multiplicity import Adjustment, adjustment
from lmpy.means.emmeans.reference_grid import Kept, Reduction, ReferenceGrid, Weights, converted_response, known_column
from lmpy.means.emmeans.report import BIAS_NOTE, Report, ResidualSd, Source
from lmpy.means.emmeans.scales import ScaleType, response_scale, scale_of
from lmpy.means.model import MeanModel
from lmpy.validation import finite_number, one_of, probability

# emmeans' step, as a share of the covariate's range.
_TREND_STEP = 0.001
_MEANS_IN_WORDS = {
    "prob": "probability",
    "cumprob": "cumulative probability",
    "exc.prob": "exceedance probability",
    "mean.class": "mean class",
}
_CONTRASTS_IN_WORDS = {
    "pairwise": "pairwise differences",
    "revpairwise": "pairwise differences",
    "trt.vs.ctrl": "differences from control",
    "trt.vs.ctrl1": "differences from control",
    "trt.vs.ctrlk": "differences from control",
    "consec": "changes between consecutive levels",
    "poly": "polynomial contrasts",
    "eff": "differences from grand mean",
}


class Specs(NamedTuple):
    #: The columns whose means are compared, and those that split them into families.
    names: list[str]
    by: list[str]
    #: The contrasts on the formula's left side, if it has one.
    method: FamilyName | None = None


def emmeans(
    fit: FittedModel,
    specs: str | Sequence[str],
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    cov_reduce: Reduction = "mean",
    cov_keep: Kept = None,
    weights: Weights = "equal",
    counterfactuals: str | Sequence[str] | None = None,
    type: ScaleType = "link",
    mode: str | None = None,
    level: float = 0.95,
    adjust: Adjustment | None = None,
    infer: bool | tuple[bool, bool] | None = None,
    ref: Reference = None,
    df: float | None = None,
    ddf: str | None = None,
    vcov: Covariance = None,
    offset: float | None = None,
) -> EstimatedMeans:
    """R's `emmeans`: the means that `fit` predicts for the columns in `specs`, averaged over its other factors.

    `specs` is a formula such as "~ a * b | c". The columns after `|`, or in `by`, split the means into families.
    "pairwise ~ a" adds contrasts, and `ref` is the control of "trt.vs.ctrl ~ a". A list of formulas gives the
    tables of each.

    Covariates are held at their means, unless `at` gives values by column. `cov_reduce` holds them instead at
    their "median", "min" or "max", at both ends of their "range", or at what your function gives; False keeps all
    their values. `cov_keep` names the covariates that keep all their values as factors do, or is the most values that
    a covariate may have to keep them. The default is 2.

    `weights` averages other factors' levels equally ("equal"), by their joint counts ("proportional"), by each one's
    own counts ("outer"), or by the counts of the cells ("cells"). With `counterfactuals`, each
    row of the data is instead predicted at each level of those columns, and the predictions are averaged.
    `type="response"` undoes a link or a transformed response, and `mode` says which means of a `polr` or a `multinom`.

    `level`, `adjust` and `infer` are as for `EstimatedMeans.summary`. `df` replaces the degrees of freedom, and `ddf`
    names the method that finds a mixed model's. `vcov` is a covariance matrix or a function such as `vcov_hc`, and
    `offset` replaces the model's, so that 0 gives rates.

    >>> print(emmeans(lm("mpg ~ factor(cyl) + wt", dataset("mtcars")), "~ cyl"))  # doctest: +NORMALIZE_WHITESPACE
     cyl emmean    SE df lower.CL upper.CL
       4   23.7 1.040 28     21.5     25.8
       6   19.4 0.969 28     17.4     21.4
       8   17.6 0.903 28     15.8     19.5
    <BLANKLINE>
    Confidence level used: 0.95
    """
    weights = one_of("weights", weights, get_args(Weights))
    offset = None if offset is None else finite_number("offset", offset)
    model = MeanModel.of(fit, "emmeans", vcov, mode, ddf, on_response_scale=counterfactuals is not None)
    reference = ReferenceGrid.of(model, at, counterfactuals is None, cov_reduce, cov_keep)
    if counterfactuals is not None and (cov_reduce != "mean" or cov_keep is not None):
        raise LmpyError("`counterfactuals` keeps each row's own covariates, so it takes no `cov_reduce` or `cov_keep`")

    def means_of(specs: str | Sequence[str]) -> EstimatedMeans:
        if counterfactuals is None:
            asked = _read_specs(specs, by, reference.single_columns)
            report = marginal_report(Averaging(model, reference, weights, offset=offset), asked)
        elif weights != "equal":
            raise LmpyError("`counterfactuals` averages over the data's own rows, so it takes no `weights`")
        else:
            named = [known_column(name, reference.single_columns) for name in names_in_argument(counterfactuals)]
            asked = _read_specs(specs, by, [*reference.single_columns, *(ACTUAL + name for name in named)])
            report = _counterfactual_report(model, reference, asked, named, at or {}, offset)
        if Trait.LEAST_SQUARES in fit._kind.traits and report.source.as_fitted:
            residual_sd = ResidualSd(model.estimates.scale, model.fit.df_residual)
            report = replace(report, source=replace(report.source, residual_sd=residual_sd))
        return _result(report.shown_as(type).with_df(df), "emmeans", asked, level, adjust, infer, ref)

    if isinstance(specs, list | tuple) and all(_is_formula(each, reference.columns) for each in specs or [None]):
        return _listed({formula: means_of(formula) for formula in specs})
    return means_of(specs)


def emtrends(
    fit: FittedModel,
    specs: str | Sequence[str],
    var: str,
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    cov_reduce: Reduction = "mean",
    cov_keep: Kept = None,
    weights: Weights = "equal",
    mode: str | None = None,
    level: float = 0.95,
    adjust: Adjustment | None = None,
    infer: bool | tuple[bool, bool] | None = None,
    ref: Reference = None,
    df: float | None = None,
    ddf: str | None = None,
    vcov: Covariance = None,
) -> EstimatedMeans:
    """R's `emtrends`: the slope of the linear predictor in `var`, a covariate or an expression in one such as "log(x)".

    `fit`, `specs`, `by`, `at`, `cov_reduce`, `cov_keep`, `weights`, `mode`, `level`, `adjust`, `infer`, `ref`, `df`,
    `ddf` and `vcov` are as for `emmeans`.

    >>> slopes = emtrends(lm("mpg ~ factor(am) * wt", dataset("mtcars")), "~ am", var="wt")
    >>> slopes["wt.trend"].round(3).tolist()
    [-3.786, -9.084]
    """
    if not isinstance(var, str):
        raise LmpyError(f"'var' must name a covariate, not {var!r}")
    weights = one_of("weights", weights, get_args(Weights))
    model = MeanModel.of(fit, "emtrends", vcov, mode, ddf)
    reference = ReferenceGrid.of(model, at, cov_reduce=cov_reduce, cov_keep=cov_keep)
    asked = _read_specs(specs, by, reference.single_columns)
    report = marginal_report(Averaging(model, reference, weights, _trend(model.fit, reference, var)), asked)
    slope = f"slope of {report.source.quantity} in {var}"
    source = replace(report.source, fit=None, quantity=slope, response_quantity=slope)
    report = replace(report, source=source, heading=f"{var}.trend", scale=None)
    return _result(report.with_df(df), "emtrends", asked, level, adjust, infer, ref)


def _is_formula(specs: object, columns: Collection[str]) -> bool:
    return isinstance(specs, str) and "~" in specs and specs not in columns


def _read_specs(specs: str | Sequence[str], by: str | Sequence[str] | None, columns: Collection[str]) -> Specs:
    if isinstance(specs, str) and specs not in columns:
        asked = _formula_specs(parse(specs))
    elif isinstance(specs, str | list | tuple):
        asked = Specs(names_in_argument(specs), [])
    else:
        raise LmpyError(f"'specs' must be a formula such as \"~ a | b\", or column names, not a {type(specs).__name__}")
    families = [known_column(name, columns) for name in (*asked.by, *names_in_argument(by))]
    names = [known_column(name, columns) for name in asked.names if name not in families]
    return Specs(list(dict.fromkeys(names)), list(dict.fromkeys(families)), asked.method)


def _formula_specs(node: Node) -> Specs:
    match node:
        case Unary("~", right):
            return _formula_specs(right)
        case Chain(("~",), (Name(left), right)) if left in get_args(FamilyName):
            return _formula_specs(right)._replace(method=one_of("specs", left, get_args(FamilyName)))
        case Chain(("~", *_)):
            methods = listing(get_args(FamilyName), 20)
            raise fault_at(node.place, f"the left side of 'specs' can only name contrasts: {methods}")
        case Chain(("|",), (left, right)):
            return Specs(_names(left), _names(right))
    return Specs(_names(node), [])


def _names(node: Node) -> list[str]:
    if (isinstance(node, Chain) and "|" in node.operators) or not (names_in(node) or node == Number(1)):
        raise fault_at(node.place, '\'specs\' names columns, as in "~ a * b | c", or is "~ 1" for the overall mean')
    return names_in(node)


def _result(
    report: Report,
    purpose: str,
    asked: Specs,
    level: float,
    adjust: Adjustment | None,
    infer: bool | tuple[bool, bool] | None,
    ref: Reference,
) -> EstimatedMeans:
    """Wrap the report for the user. As in R, `adjust` is for the contrasts if there are any, else for the means."""
    report = replace(report, level=probability("level", level))
    if asked.method is not None:
        contrasts = EstimatedMeans(report).contrast(asked.method, ref=ref, adjust=adjust)
        result: EstimatedMeans = MeansAndContrasts(
            report, _parts={purpose: EstimatedMeans(report), "contrasts": contrasts}
        )
    elif ref is not None:
        raise LmpyError("'ref' names the control of contrasts, as in \"trt.vs.ctrl ~ a\", and `specs` asks for none")
    else:
        result = EstimatedMeans(report if adjust is None else replace(report, adjust=adjustment(adjust, False)))
    return result if infer is None else result.summary(infer)


def _listed(results: Mapping[str, EstimatedMeans]) -> ListOfMeans:
    """The tables of several formulas, under R's names for them."""
    parts: dict[str, EstimatedMeans] = {}
    for formula, result in results.items():
        asked = _formula_specs(parse(formula))
        by = result._report.by
        columns = " | ".join(filter(None, [", ".join(compared_columns(result._report)), ", ".join(by)]))
        tables = {f"emmeans of {columns}": result}
        if isinstance(result, MeansAndContrasts):
            # In such a list, R heads the names of the contrasts with a number.
            report = renamed_contrasts(result.contrasts._report, str(1 + len(by)))
            tables = {
                f"emmeans of {columns}": result.emmeans,
                f"{_CONTRASTS_IN_WORDS.get(str(asked.method), asked.method)} of {columns}": replace(
                    result.contrasts, _report=report
                ),
            }
        parts |= tables
    return ListOfMeans(next(iter(parts.values()))._report, _parts=parts)


def marginal_report(averaging: Averaging, asked: Specs, warns: bool = True) -> Report:
    """The means over the reference grid, on the model's own scale. It `warns` of interactions that they hide."""
    model = averaging.model
    reference = averaging.reference
    names, by = reference.with_nests(asked.names, asked.by)
    table, numbers = averaging.means([*names, *reference.inner_first(by)])
    averaged = [name for name in reference.varying if name not in table.numbers]
    if warns:
        _warn_of_interactions(model.fit, reference, table.numbers.keys(), averaged, averaging.trend)
    if warns and averaging.trend is None:
        _warn_of_averaged_categories(model, reference, averaged)
    report = _report(model, reference, table, numbers, Specs(names, by), reference.inner_first(averaged))
    if model.structure.transform is not None:
        return report
    return replace(report, scale=scale_of(model.fit, model.structure, bool((numbers.estimates < 0).any())))


def _counterfactual_report(
    model: MeanModel,
    reference: ReferenceGrid,
    asked: Specs,
    named: Sequence[str],
    at: Collection[str],
    offset: float | None,
) -> Report:
    """Report standardised means.

    A column that is `named` but neither shown nor in `at` keeps each row's own value, as in R.
    """
    shown = [*asked.names, *asked.by]
    changed = {*set(named).intersection(shown), *at}.difference(reference.outcomes)
    scale = None if model.structure.transform else scale_of(model.fit, model.structure, any_negative=True)
    table, numbers = counterfactual_means(model, reference, shown, changed, scale, offset)
    others = [name for name in reference.varying if name in at or name in reference.outcomes]
    averaged = [*(ACTUAL + name for name in named), *named, *others]
    hidden = [name for name in dict.fromkeys(averaged) if name not in shown]
    report = _report(model, reference, table, numbers, asked, hidden)
    if scale is None:
        return report
    source = replace(report.source, quantity=report.source.response_quantity, as_fitted=False)
    # This gives the warning of a response that is only partly undone.
    replace(report, scale=scale).shown_as("response")
    return replace(report, source=source, heading=scale.heading)


def _report(
    model: MeanModel,
    reference: ReferenceGrid,
    table: Grid,
    numbers: Combinations,
    asked: Specs,
    averaged: Sequence[str],
) -> Report:
    approximation = model.estimates.approximate_df
    notes = [f"Results are averaged over the levels of: {', '.join(averaged)}"] if averaged else []
    if approximation is not None and not approximation.method:  # R's note for Error() strata.
        notes.append(BIAS_NOTE)
    shown = [*asked.names, *asked.by]
    overall = Grid.crossing({"1": Value("factor", np.zeros(1, int), ("overall",))}, ["1"])
    return Report(
        source=_source(model, reference),
        grid=table.only(shown) if shown else overall,
        by=tuple(asked.by),
        numbers=numbers,
        heading="emmean" if model.structure.transform is None else model.structure.name,
        scale=None,
        response=False,
        notes=tuple(notes),
        level=0.95,
        has_df=model.fit.shows_df,
        df_method="" if approximation is None else approximation.method,
    )


def _source(model: MeanModel, reference: ReferenceGrid) -> Source:
    fit = model.fit
    structure = model.structure
    left_side = fit.terms.variables[0]
    has_link = structure.link.name != IDENTITY.name
    fitted = converted_response(fit) or fit.response_name
    if structure.name in _MEANS_IN_WORDS and not is_call_to("cbind", left_side):
        fitted = f"{_MEANS_IN_WORDS[structure.name]} of {fitted}"
    elif structure.transform is None and fit.response_structure().transform is not None:
        fitted = f"latent {fitted}"
    response = fitted
    if (scale := response_scale(fit)) and scale.steps:
        response = scale.remainder or ", ".join(columns_behind(fit.spec, [left_side])) or fitted
    return Source(
        fit=fit,
        quantity=f"{structure.link.name} of {fitted}" if has_link else fitted,
        response_quantity=response,
        as_fitted=not has_link,
        covariates=[name for name, column in reference.columns.items() if column.role in ("covariate", "binned")],
        labels=structure.labels,
        residual_sd=None,
        trouble=fit.trouble,
        r_shortfall=fit.r_shortfall,
    )


def _trend(fit: Fit, reference: ReferenceGrid, var: str) -> Trend:
    variable = Name(var) if var in reference.columns else parse(var)
    columns = (
        [known_column(variable.name, reference.columns)]
        if isinstance(variable, Name)
        else columns_behind(fit.spec, [variable])
    )
    if len(columns) != 1:
        raise LmpyError(f"'var' must be a function of exactly one covariate, and '{var}' is not")
    predictor = reference.predictors.columns[known_column(columns[0], reference.predictors.columns)]
    if predictor.role in ("factor", "binned") or predictor.values.width > 1:
        raise LmpyError(f"'{columns[0]}' is a factor or a matrix in this model, so it has no slope; use emmeans()")
    return Trend(variable, columns[0], _TREND_STEP * (predictor.span or 1))


def _warn_of_averaged_categories(model: MeanModel, reference: ReferenceGrid, averaged: Collection[str]) -> None:
    structure = model.structure
    if structure.transform is None or structure.name != "prob":
        return
    for name in reference.outcomes:
        if name in averaged and len(reference.levels[name]) == structure.count:
            warn(
                f"the probabilities are averaged over all the categories of '{name}', so the results say nothing of "
                f'the predictors. Name it in `specs`, as in "~ {quoted_name(name)} | group"'
            )


def _warn_of_interactions(
    fit: Fit, reference: ReferenceGrid, shown: Collection[str], averaged: Collection[str], trend: Trend | None
) -> None:
    """Warn of terms that join a shown column to one that is averaged over, or all the shown ones to a covariate."""
    involved = []
    for label, term, columns in zip(fit.terms.labels, fit.terms.terms, reference.terms, strict=True):
        own = set(columns)
        hidden = own.difference(shown, [trend.column] if trend else [])
        mixes = hidden.intersection(averaged) or (hidden and own.issuperset(shown))
        if len(term) > 1 and mixes and own.intersection(shown) and (trend is None or trend.column in own):
            involved.append(label)
    if involved:
        warn(
            f"Results may be misleading due to involvement in interactions: {listing(involved)}. "
            "Name their other columns after '|' to see the results at each of their levels"
        )
