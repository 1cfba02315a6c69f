"""`diagnose`: the usual checks of a fit in one table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import ieee
from lmpy.diagnostics.collinearity import generalised_vif
from lmpy.diagnostics.influence import Influence
from lmpy.diagnostics.residual_tests import SHAPIRO_MOST_ROWS, Whitened, bgtest, bptest, resettest, shapiro_test
from lmpy.errors import LmpyError, listing
from lmpy.fitting.kinds import FittedModel, unwrap
from lmpy.inference.results import HypothesisTest, formula_part
from lmpy.printing.numbers import format_number, format_p_values
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table, Wrapped
from lmpy.printing.result import Result
from lmpy.validation import probability

_HIGH_VIF = 10


class Finding(NamedTuple):
    test: str
    statistic: float
    p_value: float
    #: Whether it is flagged whatever its p-value.
    alarming: bool = False
    detail: str = ""


class Check(NamedTuple):
    name: str
    run: Callable[[FittedModel], Finding]
    fault: str
    remedy: str


def _from(name: str, test: HypothesisTest) -> Finding:
    return Finding(name, test.statistic, test.p_value)


def _normality(fit: FittedModel) -> Finding:
    if unwrap(fit, "diagnose").n <= SHAPIRO_MOST_ROWS:
        return _from("Shapiro-Wilk", shapiro_test(fit))
    from scipy.stats import jarque_bera

    statistic, p_value = jarque_bera(Whitened.of(fit, "diagnose").residuals)
    return Finding("Jarque-Bera", float(statistic), float(p_value))


def _collinearity(model: FittedModel) -> Finding:
    fit = unwrap(model, "diagnose")
    if fit.solution.aliased.any():
        aliased = listing(fit.estimates.aliased_names)
        return Finding("largest VIF", np.inf, np.nan, True, f"Aliased: {aliased}.")
    if len(fit.terms.terms) < 2 or not fit.terms.intercept:
        raise LmpyError("VIFs need an intercept and two terms")
    # On this scale a factor's inflation compares with a single column's.
    inflation = generalised_vif(fit).iloc[:, 2] ** 2
    high = inflation.index[inflation > _HIGH_VIF]
    return Finding(
        "largest VIF", float(inflation.max()), np.nan, len(high) > 0, f"VIF over {_HIGH_VIF}: {listing(high)}."
    )


def _influence(model: FittedModel) -> Finding:
    white = Whitened.of(model, "diagnose")
    fit, influence = white.fit, Influence(white.fit, white.cases)
    if fit.df_residual < 2 or fit.rank == 0:
        raise LmpyError("too few residual degrees of freedom")
    distances, outlying = np.nan_to_num(influence.cooks_distance), np.nan_to_num(np.abs(influence.studentized))
    p_value = min(1.0, 2 * fit.n * float(special.stdtr(fit.df_residual - 1, -outlying.max())))
    far, worst = (influence.cases.frame.row_label(int(each.argmax())) for each in (distances, outlying))
    detail = f"Row {far} has the largest Cook's distance, and row {worst} the largest studentized residual."
    return Finding("largest Cook's D", float(distances.max()), p_value, bool(distances.max() > 1), detail)


_CHECKS = [
    Check("Normality", _normality, "not normal", "fit.plot(which=2)"),
    Check("Equal variance", lambda fit: _from("Breusch-Pagan", bptest(fit)), "unequal", "coeftest(fit, vcov_hc)"),
    Check(
        "Autocorrelation", lambda fit: _from("Breusch-Godfrey", bgtest(fit)), "correlated", "coeftest(fit, newey_west)"
    ),
    Check("Linearity", lambda fit: _from("RESET", resettest(fit)), "curved", 'fit.update("~ . + I(x^2)")'),
    Check("Collinearity", _collinearity, "collinear", "vif(fit), pcr(...)"),
    Check("Influential rows", _influence, "found", "fit.influence_measures()"),
]


@ieee
def diagnose(fit: FittedModel, alpha: float = 0.05) -> Diagnosis:
    """Check normality, equal variance, autocorrelation, linearity, collinearity and influential rows.

    A test is flagged when its p-value is below `alpha`. One that does not apply to the fit is marked so.

    >>> checks = diagnose(lm("mpg ~ wt + hp", dataset("mtcars"))).to_frame()
    >>> list(checks.index[checks["flagged"]])
    ['Normality', 'Linearity']
    """
    model, alpha = unwrap(fit, "diagnose"), probability("alpha", alpha)
    model.cases("diagnose")
    rows = {}
    for check in _CHECKS:
        try:
            found = check.run(fit)
            flagged = found.alarming or found.p_value < alpha
            reading, detail = (check.fault, found.detail) if flagged else ("no sign", "")
        except LmpyError as reason:
            found, flagged = Finding("", np.nan, np.nan), False
            reading, detail = "not checked", f"{check.name} was not checked: {reason}."
        rows[check.name] = (*found[:3], flagged, reading, check.remedy, detail)
    columns = ["test", "statistic", "p.value", "flagged", "reading", "remedy", "detail"]
    return Diagnosis(
        pd.DataFrame.from_dict(rows, orient="index", columns=columns), alpha, formula_part(model.terms.formula)
    )


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Result):
    """The checks of one fit.

    >>> diagnose(lm("mpg ~ wt", dataset("mtcars"))).to_frame().loc["Collinearity", "reading"]
    'not checked'
    """

    _table: pd.DataFrame
    alpha: float
    _formula: Part

    def to_frame(self) -> pd.DataFrame:
        """A row for each check: test, statistic, p.value, flagged, reading, remedy and detail."""
        return self._table.copy()

    def _layout(self) -> list[Part]:
        table = self._table
        columns = [
            Column("Test", list(table["test"]), left=True),
            Column("Statistic", ["" if np.isnan(each) else format_number(each, 3) for each in table["statistic"]]),
            Column("p-value", ["" if np.isnan(each) else format_p_values([each], 2)[0] for each in table["p.value"]]),
            Column("Reading", list(table["reading"]), left=True),
            Column("Try", list(table["remedy"].where(table["flagged"], "")), left=True),
        ]
        caution = [
            "Tests are flagged at p < ",
            format_number(self.alpha),
            ". No sign of a fault does not prove an assumption.",
        ]
        return [
            *(Heading("Checks of the model's assumptions"), self._formula, BLANK),
            *(Table(list(table.index), columns, wraps=False), BLANK),
            *(Wrapped(detail) for detail in table["detail"] if detail),
            Line(*caution),
        ]
