"""`anova` and `lrtest`: one fit's terms, or fits against each other."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import ieee
from lmpy.errors import LmpyError, listing
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, kind_of, unwrap
from lmpy.fitting.problem import prepare
from lmpy.fitting.submodels import on_same_rows
from lmpy.formula.terms import Formula, Terms, parse_formula
from lmpy.formula.tree import Number
from lmpy.formula.update import updated, with_terms
from lmpy.inference.coefficients import positions_of
from lmpy.inference.likelihood import log_lik, parameters
from lmpy.inference.results import AnovaTable, TestTable, formula_part
from lmpy.models.glm.control import DEFAULT
from lmpy.models.glm.families import law_of
from lmpy.models.glm.fit import GlmFit, refit_glm
from lmpy.models.lm.anova import Numeral, adjusted_table, sequential_table
from lmpy.models.lm.fit import fit_problem
from lmpy.printing.numbers import MaybeNumber
from lmpy.printing.parts import BLANK, Heading, Part
from lmpy.printing.tables import Differences, PValues, Statistics
from lmpy.validation import one_of, whole_number

#: A fit; or, from the one before, a formula for `update` or the names or numbers of terms to drop.
NextModel: TypeAlias = FittedModel | str | int | Sequence[str] | Sequence[int]


def anova(models: Sequence[FittedModel], numeral: Numeral, test: str | None) -> AnovaTable:
    """Of least-squares fits."""
    fits = [unwrap(model, "anova against a linear model") for model in models]
    test = one_of("test", test, ("F", "Chisq", "LRT", "Cp", None))
    if len(fits) == 1:
        return sequential_table(fits[0]) if numeral == "I" else adjusted_table(fits[0], numeral)
    if numeral != "I":
        raise LmpyError("anova takes one fit with a `type`, or several fits to compare")
    require_comparable(fits, same_weights=True)
    return _nested(fits, test)


def lrtest(*fits: NextModel) -> TestTable:
    """lmtest's likelihood ratio test of each of the `fits` against the one before; of one, against its intercept.

    After the first, a model may be given as a formula such as ". ~ . - x", or as terms to drop: names, or numbers
    from 1. It is fitted to the same rows.

    >>> mtcars = dataset("mtcars")
    >>> round(lrtest(lm("mpg ~ wt", mtcars), lm("mpg ~ wt + hp", mtcars)).statistic, 3)
    11.377
    """
    records: list[Fit] = []
    for given in fits:
        if kind_of(given) or not records:
            records.append(unwrap(cast(FittedModel, given), "lrtest", Trait.LIKELIHOOD))
        else:
            (before := records[-1]).rows("lrtest of a changed model")
            records.append(before.refit(on_same_rows(before, changed_formula(before.terms, given))))
    if any(isinstance(fit, GlmFit) and fit.law.quasi for fit in records):
        raise LmpyError('lrtest needs a likelihood, and a quasi family has none; use anova(..., test="F")')
    if not records:
        raise LmpyError("lrtest takes one fit or more")
    if len(records) == 1:
        records.append(_intercept_only(records[0]))
    require_comparable(records, same_weights=False)
    sizes, likelihoods = [parameters(fit) for fit in records], [log_lik(fit) for fit in records]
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
    heading, rows = models_heading("Likelihood ratio test", [fit.terms.formula for fit in records])
    return TestTable(heading, rows, columns, chisq[-1], abs(df[-1]), p[-1])  # type: ignore[arg-type]


def changed_formula(terms: Terms, given: Any) -> Formula:
    """For a `NextModel` that is not a fit."""
    if isinstance(given, str) and "~" in given:
        return updated(terms.formula, parse_formula(given, needs_response=False))
    dropped = {
        positions_of(each, terms.labels, "term")[0]
        if isinstance(each, str)
        else whole_number("a term's number", each, 1, len(terms.terms)) - 1
        for each in (given if pd.api.types.is_list_like(given) else [given])
    }
    return with_terms(terms, [term for i, term in enumerate(terms.terms) if i not in dropped])


def _intercept_only(fit: Fit) -> Fit:
    """The fit's variables stay in the frame, so that their NAs go on excluding rows."""
    fit.rows("lrtest of one fit")
    request = replace(fit.request, formula=Formula(fit.request.formula.response, Number(1)))
    variables = tuple(each for each in fit.terms.variables if each not in fit.terms.offsets)
    terms = replace(request.terms(), variables=variables)
    return (
        refit_glm(fit.control, request, terms) if isinstance(fit, GlmFit) else fit_problem(prepare(request, terms))[0]
    )


def models_heading(title: str, formulas: Sequence[Formula]) -> tuple[list[Part], list[str]]:
    rows = [str(i + 1) for i in range(len(formulas))]
    models = [formula_part(each, f"Model {row:>{len(rows[-1])}}: ") for row, each in zip(rows, formulas, strict=True)]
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
        "Sum of Sq": Differences([None, *squares], [fit.rss for fit in fits]),
    }
    tested = [(abs(d), s / d / scale) if d and not s / d < 0 else None for d, s in zip(df, squares, strict=True)]
    if test == "F":
        columns["F"] = Statistics([None, *(each and each[1] for each in tested)])
        columns["Pr(>F)"] = PValues(
            [None, *(each and special.fdtrc(each[0], largest.df_residual, each[1]) for each in tested)]
        )
    elif test == "Cp":
        columns["Cp"] = Statistics([fit.rss + 2 * scale * (largest.counts.rows - fit.df_residual) for fit in fits])
    elif test is not None:
        columns["Pr(>Chi)"] = PValues([None, *(each and special.chdtrc(each[0], each[0] * each[1]) for each in tested)])
    return AnovaTable(*models_heading("Analysis of Variance Table", [fit.terms.formula for fit in fits]), columns)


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
    families = [fit.family if isinstance(fit, GlmFit) else DEFAULT.family for fit in fits]
    if len({type(law_of(family).distribution) for family in families}) > 1:
        names = listing(dict.fromkeys(family.family for family in families))
        raise LmpyError(f"the families differ between the models ({names}), so neither is nested in the other")
    if same_weights and (weights != weights[0]).any():
        raise LmpyError("the weights differ between the models, so their sums of squares cannot be compared")
