"""Whether fits can be compared with each other, and lmtest's `lrtest`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy import special

from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, kind_of, unwrap
from lmpy.fitting.submodels import on_same_rows
from lmpy.formula.terms import Formula, parse_formula
from lmpy.formula.tree import Number
from lmpy.formula.update import updated, with_terms
from lmpy.inference.coefficients import positions_of
from lmpy.inference.results import TestTable, formula_part
from lmpy.printing.parts import BLANK, Heading, Part
from lmpy.printing.tables import PValues, Statistics
from lmpy.validation import whole_number

#: A model in a sequence. It is a fit, or a change to the model before it: a formula for `update`, or the names or
#: numbers of terms to drop.
NextModel: TypeAlias = FittedModel | str | int | Sequence[str] | Sequence[int]


def lrtest(*fits: NextModel) -> TestTable:
    """lmtest's likelihood ratio test of each of the `fits` against the one before; of one, against its intercept.

    After the first, a model may be given as a formula such as ". ~ . - x", or as terms to drop: names, or numbers
    from 1. It is fitted to the same rows.

    >>> mtcars = dataset("mtcars")
    >>> round(lrtest(lm("mpg ~ wt", mtcars), lm("mpg ~ wt + hp", mtcars)).statistic, 3)
    11.377
    """
    models: list[Fit] = []
    for given in fits:
        if kind_of(given) or not models:
            models.append(unwrap(cast(FittedModel, given), "lrtest", Trait.LIKELIHOOD))
        else:
            (before := models[-1]).rows("lrtest of a changed model")
            models.append(before.refit(on_same_rows(before, changed_formula(before, given))))
    for fit in models:
        fit.require_likelihood("lrtest")
    if not models:
        raise LmpyError("lrtest takes one fit or more")
    if len(models) == 1:
        models.append(_intercept_only(models[0]))
    require_comparable(models, same_weights=False)
    sizes = [fit.parameter_count() for fit in models]
    likelihoods = [fit.log_likelihood() for fit in models]
    df = [after - before for before, after in itertools.pairwise(sizes)]
    chisq = [2 * abs(after - before) for before, after in itertools.pairwise(likelihoods)]
    p = [float(special.chdtrc(abs(d), x)) if d else float(x == 0) for d, x in zip(df, chisq, strict=True)]
    columns = {
        "#Df": sizes,
        "LogLik": likelihoods,
        "Df": [None, *df],
        "Chisq": Statistics([None, *chisq]),
        "Pr(>Chisq)": PValues([None, *p]),
    }
    heading, rows = models_heading("Likelihood ratio test", [fit.terms.formula for fit in models])
    return TestTable(heading, rows, columns, chisq[-1], abs(df[-1]), p[-1])  # type: ignore[arg-type]


def changed_formula(before: Fit, given: Any) -> Formula:
    """Apply a `NextModel` that is not a fit to the terms of the model before it."""
    terms = before.terms
    if isinstance(given, str) and "~" in given:
        if not before.takes_changed_formula:
            raise LmpyError(f"for {before.description}, give the other model as a fit: fit.update({given!r})")
        return updated(terms.formula, parse_formula(given, needs_response=False))
    dropped = {
        positions_of(each, terms.labels, "term")[0]
        if isinstance(each, str)
        else whole_number("a term's number", each, 1, len(terms.terms)) - 1
        for each in (given if pd.api.types.is_list_like(given) else [given])
    }
    return with_terms(terms, [term for i, term in enumerate(terms.terms) if i not in dropped])


def _intercept_only(fit: Fit) -> Fit:
    """Fit the intercept alone. The fit's variables stay in the frame, so that their NAs go on excluding rows."""
    fit.rows("lrtest of one fit")
    request = replace(fit.request, formula=Formula(fit.request.formula.response, Number(1)))
    variables = tuple(each for each in fit.terms.variables if each not in fit.terms.offsets)
    terms = replace(request.terms(), variables=variables)
    return fit.refit(request, terms)


def models_heading(title: str, formulas: Sequence[Formula]) -> tuple[list[Part], list[str]]:
    rows = [str(i + 1) for i in range(len(formulas))]
    models = [formula_part(each, f"Model {row:>{len(rows[-1])}}: ") for row, each in zip(rows, formulas, strict=True)]
    return [Heading(title), BLANK, *models], rows


def require_comparable(fits: Sequence[Fit], same_weights: bool) -> None:
    first, *others = fits
    advice = "Drop the rows with NA in any model's variables first, and fit all models to what is left"
    for number, other in enumerate(others, start=2):
        if other.n != first.n:
            sizes = f"model 1 has {first.n:,} rows and model {number} has {other.n:,}"
            raise LmpyError(f"models were not all fitted to the same size of dataset: {sizes}. {advice}")
    rows, responses, weights = np.array([fit.fingerprints for fit in fits]).T
    if (rows != rows[0]).any():
        raise LmpyError(f"models were not all fitted to the same rows: their row labels differ. {advice}")
    if (responses != responses[0]).any():
        names = ", ".join(dict.fromkeys(fit.response_name for fit in fits))
        raise LmpyError(f"the response differs between the models ({names}), so they cannot be compared")
    for one, other in itertools.permutations(fits, 2):
        one.require_comparable_with(other)
    if same_weights and (weights != weights[0]).any():
        raise LmpyError("the weights differ between the models, so their sums of squares cannot be compared")
