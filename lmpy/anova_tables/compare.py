"""`anova` and `lrtest`: one fit's terms, or fits against each other."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.anova_tables import sums
from lmpy.arrays import Array, ieee
from lmpy.data.chunks import total
from lmpy.errors import LmpyError
from lmpy.fitting.fit import Cases, Fit, unwrap
from lmpy.fitting.least_squares import fit_reduced, reduce_rows
from lmpy.formula.terms import Formula
from lmpy.formula.tree import Number
from lmpy.inference.likelihood import log_lik
from lmpy.inference.results import AnovaTable, TestTable, formula_part
from lmpy.printing.numbers import MaybeNumber
from lmpy.printing.parts import BLANK, Heading, Part
from lmpy.validation import one_of

_TYPES = {1: sums.type_1, 2: sums.type_2, 3: sums.type_3, "I": sums.type_1, "II": sums.type_2, "III": sums.type_3}


def anova(*fits: Any, type: int | str = 1, test: str | None = "F") -> AnovaTable:
    """The analysis of variance of one fit, or the comparison of nested fits.

    For one fit, `type=1` gives R's sequential sums of squares, and 2 and 3 those of car's `Anova`.
    For several, `test` is "F", "Chisq", "Cp" or None.

    >>> mtcars = dataset("mtcars")
    >>> table = anova(lm("mpg ~ wt", mtcars), lm("mpg ~ wt + hp", mtcars))
    >>> table.to_frame()["F"].round(3).tolist()
    [nan, 12.381]
    """
    records = [unwrap(fit, "anova") for fit in fits]
    by_term = _TYPES[one_of("type", type, list(_TYPES))]
    test = one_of("test", test, ("F", "Chisq", "LRT", "Cp", None))
    if len(records) == 1:
        return by_term(records[0])
    if not records or by_term is not sums.type_1:
        raise LmpyError("anova takes one fit with a `type`, or several fits to compare")
    _require_comparable(records, same_weights=True)
    return _nested(records, test)


def lrtest(*fits: Any) -> TestTable:
    """lmtest's likelihood ratio test of each fit against the one before; of a single fit, against its intercept.

    >>> mtcars = dataset("mtcars")
    >>> round(lrtest(lm("mpg ~ wt", mtcars), lm("mpg ~ wt + hp", mtcars)).statistic, 3)
    11.377
    """
    records = [unwrap(fit, "lrtest") for fit in fits]
    if not records:
        raise LmpyError("lrtest takes one fit or more")
    if len(records) == 1:
        records.append(_intercept_only(records[0]))
    _require_comparable(records, same_weights=False)
    sizes, likelihoods = [fit.rank + 1 for fit in records], [log_lik(fit) for fit in records]
    df = [after - before for before, after in itertools.pairwise(sizes)]
    chisq = [2 * abs(after - before) for before, after in itertools.pairwise(likelihoods)]
    p = [float(special.chdtrc(abs(d), x)) if d else float(x == 0) for d, x in zip(df, chisq, strict=True)]
    columns = {
        "#Df": sizes,
        "LogLik": likelihoods,
        "Df": [None, *df],
        "Chisq": [None, *chisq],
        "Pr(>Chisq)": [None, *p],
    }
    heading, rows = _heading("Likelihood ratio test", records)
    return TestTable(heading, rows, columns, chisq[-1], abs(df[-1]), p[-1])  # type: ignore[arg-type]


def _intercept_only(fit: Fit) -> Fit:
    """The fit's variables stay in the frame, so that their NAs go on excluding rows."""
    request = replace(fit.request, formula=Formula(fit.request.formula.response, Number(1)))
    variables = tuple(each for each in fit.terms.variables if each not in fit.terms.offsets)
    return fit_reduced(request, reduce_rows(request, replace(request.terms(), variables=variables)))[0]


def _heading(title: str, fits: Sequence[Fit]) -> tuple[list[Part], list[str]]:
    rows = [str(i + 1) for i in range(len(fits))]
    models = [
        formula_part(fit.terms.formula, f"Model {row:>{len(rows[-1])}}: ") for row, fit in zip(rows, fits, strict=True)
    ]
    return [Heading(title), BLANK, *models], rows


@ieee
def _nested(fits: Sequence[Fit], test: str | None) -> AnovaTable:
    df = [before.df_residual - after.df_residual for before, after in itertools.pairwise(fits)]
    squares = [before.rss - after.rss for before, after in itertools.pairwise(fits)]
    largest = min(fits, key=lambda fit: fit.df_residual)
    scale = largest.sigma**2
    columns: dict[str, Sequence[MaybeNumber]] = {
        "Res.Df": [fit.df_residual for fit in fits],
        "RSS": [fit.rss for fit in fits],
        "Df": [None, *df],
        "Sum of Sq": [None, *squares],
    }
    tested = [(abs(d), s / d / scale) if d and not s / d < 0 else None for d, s in zip(df, squares, strict=True)]
    if test == "F":
        columns["F"] = [None, *(each and each[1] for each in tested)]
        columns["Pr(>F)"] = [None, *(each and special.fdtrc(each[0], largest.df_residual, each[1]) for each in tested)]
    elif test == "Cp":
        columns["Cp"] = [fit.rss + 2 * scale * (largest.survey.rows - fit.df_residual) for fit in fits]
    elif test is not None:
        columns["Pr(>Chi)"] = [None, *(each and special.chdtrc(each[0], each[0] * each[1]) for each in tested)]
    return AnovaTable(*_heading("Analysis of Variance Table", fits), columns)


def _require_comparable(fits: Sequence[Fit], same_weights: bool) -> None:
    first, *others = fits
    advice = "Drop the rows with NA in any model's variables first, and fit all models to what is left"
    for number, other in enumerate(others, start=2):
        if other.n != first.n:
            sizes = f"model 1 has {first.n:,} rows and model {number} has {other.n:,}"
            raise LmpyError(f"models were not all fitted to the same size of dataset: {sizes}. {advice}")
    rows, responses, weights = np.array([total(fit.pieces, _fingerprints) for fit in fits]).T
    if (rows != rows[0]).any():
        raise LmpyError(f"models were not all fitted to the same rows: their row labels differ. {advice}")
    if (responses != responses[0]).any():
        names = ", ".join(dict.fromkeys(fit.response_name for fit in fits))
        raise LmpyError(f"the response differs between the models ({names}), so they cannot be compared")
    if same_weights and (weights != weights[0]).any():
        raise LmpyError("the weights differ between the models, so their sums of squares cannot be compared")


def _fingerprints(cases: Cases) -> Array:
    """Hashes of the row labels, and of the response and weights under them, whatever the rows' order."""
    counted = cases.counted
    columns = (np.zeros(counted.sum()), cases.response[counted] + 0.0, cases.root_weights[counted])
    index = cases.frame.index[counted]
    return np.array([pd.util.hash_pandas_object(pd.Series(column, index)).to_numpy().sum() for column in columns])
