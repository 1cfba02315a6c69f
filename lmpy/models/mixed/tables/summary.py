"""`print(fit)` and `summary(fit)` of a mixed model, as lmerTest prints them."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.fitting.digest import Digest
from lmpy.fitting.estimates import Estimates
from lmpy.formula.deparse import deparse_lines
from lmpy.inference.coefficients import coefficient_tests, labelled_square
from lmpy.inference.margins import widened, with_margins
from lmpy.labelled import labelled_frame
from lmpy.models.mixed import leeway
from lmpy.models.mixed.fit import NO_DF, SINGULAR, MixedFit
from lmpy.models.mixed.tables.random_effects import VarCorr, fixed_decimals, variance_table
from lmpy.printing.names import abbreviate
from lmpy.printing.numbers import Printed, count, format_numbers, format_rounded, format_zapped, with_leeway
from lmpy.printing.parts import BLANK, CallerName, Code, Column, Heading, Line, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import estimate_cells, statistic_digits, table_digits, with_p_values
from lmpy.printing.text import display_width
from lmpy.settings import current

_CLASS = "lmerModLmerTest"
_MOST_CORRELATED = 12
_ARGUMENTS = {"data": "   Data: ", "weights": "Weights: ", "offset": " Offset: ", "subset": " Subset: "}
_BROOM_NAMES = {
    "Estimate": "estimate", "Std. Error": "std.error", "t value": "statistic", "df": "df", "Pr(>|t|)": "p.value"
}  # fmt: skip


def fit_parts(fit: MixedFit) -> list[Part]:
    digits = table_digits(3)
    estimates = fit.estimates
    cells = with_leeway(format_numbers(estimates.values, digits), margin=leeway.SHARE * estimates.errors)
    fixed: list[Part] = [Heading("Fixed Effects:"), Vector(estimates.kept_names, cells, gap=2)]
    return [
        *_title(_method(fit), _CLASS),
        *_call(fit),
        *_criterion(fit, decimals=4),
        *(Heading("Random effects:"), variance_table(fit, digits, with_variances=False)),
        *_sizes(fit),
        *(fixed if fit.rank else [Line("No fixed effect coefficients")]),
        *_dropped(fit),
        *_convergence(fit, " ; "),
    ]


def _method(fit: MixedFit) -> str:
    return f"Linear mixed model fit by {'REML' if fit.reml else 'maximum likelihood '}"


def _title(title: str, class_name: str) -> list[Part]:
    """The title, broken where R breaks it. The name of R's class depends only on whether lmerTest is loaded."""
    width = current().width
    if len(f"{title} ['{class_name}']") <= width:
        return [Heading(f"{title} [", CallerName(f"'{class_name}']"))]
    first, *rest = textwrap.wrap(
        title, width - 3, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    lines = [first]
    for piece in (*rest, " [", class_name, "]"):
        lines += [""] * (len(lines[-1]) + len(piece) > width)
        lines[-1] += piece
    return [Heading("\n".join(lines))]


def _call(fit: MixedFit) -> list[Part]:
    shown = {"Formula: ": fit.request.formula.node}
    shown |= {prefix: fit.request.shown[name] for name, prefix in _ARGUMENTS.items() if name in fit.request.shown}
    parts: list[Part] = []
    for prefix, node in shown.items():
        first, *rest = _filled([prefix[:-1], *deparse_lines(node)])
        lines = [first[len(prefix) :], *rest]
        parts.append(Line(prefix, CallerName("\n".join(lines))) if "Data" in prefix else Code(lines, prefix))
    return parts


def _filled(pieces: Sequence[str]) -> list[str]:
    """The pieces with spaces between them, on as few lines as fit the console: R's `cat(fill = TRUE)`."""
    lines = [pieces[0]]
    for piece in pieces[1:]:
        lines[-1] += " "
        if display_width(lines[-1] + piece) >= current().width:
            lines.append("")
        lines[-1] += piece
    return lines


def _criterion(fit: MixedFit, decimals: int) -> list[Part]:
    if fit.reml:
        (cell,) = with_leeway(format_rounded([fit.criterion], decimals), margin=leeway.DEVIANCE)
        return [Line("REML criterion at convergence: ", cell)]
    values = format_rounded([fit.aic(), fit.bic(), fit.log_likelihood(), fit.criterion], decimals)
    names = ["AIC", "BIC", "logLik", "-2*log(L)", "df.resid"]
    return [Vector(names, [*with_leeway(values, margin=leeway.DEVIANCE), count(fit.df_residual)])]


def _sizes(fit: MixedFit) -> list[Part]:
    rows = ["Number of obs: ", count(fit.n), ", groups: "]
    groups = [piece for name, levels in fit.level_counts.items() for piece in ("; ", f"{name}, ", count(levels))][1:]
    fits = len(_filled(["".join(rows), "".join(groups)])) == 1
    return [Line(*rows, " ", *groups)] if fits else [Line(*rows, " "), Line(*groups)]


def _dropped(fit: MixedFit) -> list[Part]:
    if not (dropped := len(fit.estimates.aliased_names)):
        return []
    what = " column / coefficient" if dropped == 1 else " columns / coefficients"
    return [
        Line("fit warnings:"),
        Line("fixed-effect model matrix is rank deficient so dropping ", count(dropped), what),
    ]


def _convergence(fit: MixedFit, separator: str) -> list[Part]:
    """What R says of its optimiser is no part of the model, so a comparison with R passes over these words."""
    if fit.converged and not fit.is_singular:
        return []
    remarks = [f"optimizer (Newton) convergence code: {'0 (OK)' if fit.converged else '1 (Model failed to converge)'}"]
    remarks += [f"{SINGULAR}: see help('isSingular')"] * fit.is_singular
    return [Line(CallerName(line)) for line in separator.join(remarks).splitlines()]


def coefficient_columns(estimates: Estimates) -> dict[str, Any]:
    """lmerTest's columns; or lme4's, which has no tests, if the estimates have no degrees of freedom."""
    values, errors, statistics, p_values = coefficient_tests(estimates).values()
    if estimates.approximate_df is None:
        return {"Estimate": values, "Std. Error": errors, "t value": statistics}
    df = estimates.coefficient_df
    return {"Estimate": values, "Std. Error": errors, "df": df, "t value": statistics, "Pr(>|t|)": p_values}


def coefficient_margins(estimates: Estimates) -> dict[str, Any]:
    errors = leeway.SHARE * estimates.errors
    margins = {"Estimate": errors, "Std. Error": errors, "df": leeway.of_statistic, "t value": leeway.of_statistic}
    return margins | {"Pr(>|t|)": leeway.of_p_value}


def broom_columns(estimates: Estimates) -> pd.DataFrame:
    columns = coefficient_columns(estimates)
    renamed = {name: columns[label] for label, name in _BROOM_NAMES.items() if label in columns}
    return pd.DataFrame({"term": estimates.kept_names} | renamed)


@dataclass(frozen=True, repr=False, eq=False)
class MixedSummary(Result):
    """The variance components and the coefficient table of a mixed model.

    >>> summary = lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).summary()
    >>> summary.coefficients["df"].round(2).tolist(), summary.ngrps
    ([17.0, 17.0], {'Subject': 18})
    """

    _fit: MixedFit
    _ddf: str
    _estimates: Estimates
    _correlation: bool | None
    _digits: int | None
    _signif_stars: bool | None

    @property
    def coefficients(self) -> pd.DataFrame:
        """The estimate, standard error, degrees of freedom, statistic and p-value of each fixed effect."""
        columns = coefficient_columns(self._estimates)
        table = labelled_frame(np.column_stack(list(columns.values())), self._estimates.kept_names, list(columns))
        return with_margins(table, coefficient_margins(self._estimates))

    @property
    def sigma(self) -> float:
        """The residual standard deviation."""
        return self._fit.sigma

    @property
    def varcor(self) -> VarCorr:
        """The variances and correlations of the random effects."""
        return VarCorr(self._fit)

    @property
    def ngrps(self) -> dict[str, int]:
        """The number of levels of each grouping factor."""
        return self._fit.level_counts

    @property
    def correlation(self) -> pd.DataFrame:
        """The correlations of the fixed effects."""
        return labelled_square(self._fit.estimates, self._fit.estimates.correlation)

    def to_frame(self) -> pd.DataFrame:
        """The coefficient table.

        >>> list(lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).summary().to_frame())
        ['Estimate', 'Std. Error', 'df', 't value', 'Pr(>|t|)']
        """
        return self.coefficients

    def tidy(self) -> pd.DataFrame:
        """broom's row for each fixed effect.

        >>> list(lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).summary().tidy())
        ['term', 'estimate', 'std.error', 'statistic', 'df', 'p.value']
        """
        return broom_columns(self._estimates)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only what is shown."""
        return vars(self) | {"_fit": self._fit.for_display(Digest(self._fit.spread))}

    def _layout(self) -> list[Part]:
        fit = self._fit
        digits = self._digits or table_digits(3)
        quantiles = format_zapped((fit.spread.values / fit.sigma).tolist(), digits + 1, digits)
        tested = f"{_method(fit)}. t-tests use {self._ddf}'s method"
        remarks = _convergence(fit, "\n")
        return [
            *(_title(_method(fit), "lmerMod") if self._ddf == NO_DF else _title(tested, _CLASS)),
            *(*_call(fit), BLANK, *_criterion(fit, decimals=1), BLANK),
            Heading("Scaled residuals: "),
            Vector(["Min", "1Q", "Median", "3Q", "Max"], with_leeway(quantiles, margin=2 * leeway.SHARE)),
            *(BLANK, Heading("Random effects:"), variance_table(fit, digits, with_variances=True)),
            *_sizes(fit),
            *self._coefficient_parts(digits),
            *self._correlation_parts(),
            *_dropped(fit),
            *([*remarks, BLANK] if remarks else []),
        ]

    def _coefficient_parts(self, digits: int) -> list[Part]:
        if not self._fit.rank:
            return []
        columns = {label: values.tolist() for label, values in coefficient_columns(self._estimates).items()}
        # R formats the degrees of freedom together with the estimates.
        together = [columns[label] for label in ("Estimate", "Std. Error", "df") if label in columns]
        statistics = format_rounded(columns["t value"], statistic_digits(digits), digits)
        cells: list[Sequence[str]] = [*estimate_cells(digits, *together), statistics]
        table = with_p_values(self._estimates.kept_names, columns, cells, digits, self._signif_stars, missing="NA")
        return [BLANK, Heading("Fixed effects:"), *widened(table, coefficient_margins(self._estimates))]

    def _correlation_parts(self) -> list[Part]:
        names = self._estimates.kept_names
        wanted = len(names) <= _MOST_CORRELATED if self._correlation is None else self._correlation
        if len(names) < 2 or not wanted:
            return []
        exact = self.correlation.to_numpy()
        texts = fixed_decimals(exact, 3)

        def cell(i: int, j: int) -> str:
            return Printed(texts[i][j], exact[i, j], margin=leeway.SHARE) if i > j else ""

        labels = enumerate(abbreviate(names, 6)[:-1])
        columns = [Column(label, [cell(i, j) for i in range(1, len(names))], left=True) for j, label in labels]
        return [BLANK, Heading("Correlation of Fixed Effects:"), Table(abbreviate(names, 11)[1:], columns)]
