"""`diagnose`, which runs the usual checks of a fit and shows them in one table; and what a check consists of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.data.callsite import name_of
from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.inference.results import formula_part
from lmpy.printing.numbers import format_number, format_p_values
from lmpy.printing.parts import BLANK, Code, Column, Heading, Line, Part, Table, Wrapped
from lmpy.printing.result import Result
from lmpy.validation import probability


@ieee
def diagnose(fit: FittedModel, alpha: float = 0.05) -> Diagnosis:
    """Check the `fit` for normality, equal variance, autocorrelation, linearity, collinearity and influential rows.

    A glm is checked for overdispersion, its link, separation, collinearity and influential rows.
    A test is flagged when its p-value is below `alpha`, and then comes with a call to try. One that does not apply to
    the fit is marked so.

    >>> checks = diagnose(lm("mpg ~ wt + hp", dataset("mtcars"))).to_frame()
    >>> list(checks.index[checks["flagged"]])
    ['Normality', 'Linearity']
    """
    model = unwrap(fit, "diagnose", Trait.LIKELIHOOD)
    checks: Sequence[Check] = getattr(type(fit), "_checks", ())
    if not checks:
        raise LmpyError(fit._kind.refusal("diagnose"))
    model.cases("diagnose")
    subject = Subject(fit, name_of(fit, "fit"), probability("alpha", alpha))
    rows = {}
    for check in checks:
        try:
            found = check.run(subject)
            flagged = bool(found.alarming or found.p_value < subject.alpha)
            reading, detail = (check.fault, found.detail) if flagged else ("no sign", "")
        except LmpyError as reason:
            found = CheckResult("", np.nan, np.nan, "")
            flagged = False
            reading = "not checked"
            detail = f"{check.name} was not checked: {reason}."
        rows[check.name] = (found.test, found.statistic, found.p_value, flagged, reading, found.remedy, detail)
    columns = ["test", "statistic", "p.value", "flagged", "reading", "remedy", "detail"]
    return Diagnosis(
        pd.DataFrame.from_dict(rows, orient="index", columns=columns), subject.alpha, formula_part(model.terms.formula)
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
        """A row for each check: test, statistic, p.value, flagged, reading, remedy and detail.

        >>> diagnose(lm("mpg ~ wt + hp", dataset("mtcars"))).to_frame().loc["Linearity", "remedy"]
        'fit.update("~ . + I(wt^2)")'
        """
        return self._table.copy()

    def tidy(self) -> pd.DataFrame:
        """The same, with the checks' names as a column.

        >>> diagnose(lm("mpg ~ wt + hp", dataset("mtcars"))).tidy()["check"][0]
        'Normality'
        """
        return self._table.rename_axis("check").reset_index()

    def _layout(self) -> list[Part]:
        table = self._table
        columns = [
            Column("Test", list(table["test"]), left=True),
            Column("Statistic", ["" if np.isnan(each) else format_number(each, 3) for each in table["statistic"]]),
            Column("p-value", ["" if np.isnan(each) else format_p_values([each], 2)[0] for each in table["p.value"]]),
            Column("Reading", list(table["reading"]), left=True),
            Column("Try", list(table["remedy"].where(table["flagged"], "")), left=True),
        ]
        details: list[Part] = []
        for sentence, *code in (detail.split("\n") for detail in table["detail"] if detail):
            details += [Wrapped(sentence), *(Code([line], "  ") for line in code)]
        caution = [
            "Tests are flagged at p < ",
            format_number(self.alpha),
            ". No sign of a fault does not prove an assumption.",
        ]
        return [
            *(Heading("Checks of the model's assumptions"), self._formula, BLANK),
            *(Table(list(table.index), columns, wraps=False), BLANK),
            *details,
            Line(*caution),
        ]


class Subject(NamedTuple):
    """The model that is being checked, and the significance level."""

    model: FittedModel
    #: The caller's variable that holds the model, for remedies to name.
    name: str
    alpha: float

    @property
    def fit(self) -> Fit:
        return self.model._fits[0]


class CheckResult(NamedTuple):
    """The result of one check. Its `remedy` is Python code that runs as it stands."""

    test: str
    statistic: float
    p_value: float
    remedy: str
    #: Whether it is flagged whatever its p-value.
    alarming: bool = False
    #: A sentence to show if it is flagged. Any further lines are code.
    detail: str = ""


class Check(NamedTuple):
    name: str
    #: Raises an `LmpyError` that says why, if the check does not apply.
    run: Callable[[Subject], CheckResult]
    #: The word that the table shows if the check is flagged, such as "collinear".
    fault: str
