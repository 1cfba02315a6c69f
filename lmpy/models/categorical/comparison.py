"""Likelihood ratio tests: between fits, of each term, and for `drop1`, `add1` and `step`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, warn
from lmpy.fitting.fit import Fit
from lmpy.formula.deparse import deparse
from lmpy.formula.terms import DOT, Formula, Term, Terms, expand
from lmpy.formula.tree import Chain
from lmpy.formula.update import term_node, updated
from lmpy.inference.comparison import require_comparable
from lmpy.inference.results import AnovaTable
from lmpy.inference.term_tests import Numeral, check_type_3
from lmpy.models.categorical.fit import DEVIANCE_SHARE, CategoricalFit
from lmpy.models.categorical.leeway import p_value_margins
from lmpy.models.categorical.likelihood import Likelihood
from lmpy.models.categorical.newton import SETTLED_DEVIANCE, maximise
from lmpy.printing.numbers import format_numbers, with_leeway
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table
from lmpy.printing.tables import Differences, Numbers, PValues
from lmpy.selection.stepwise.scorer import Move, Score, Scorer
from lmpy.validation import non_negative, one_of


@dataclass(frozen=True, repr=False, eq=False)
class LikelihoodRatios(AnovaTable):
    """Fits of categories from the smallest to the largest, each tested against the one before.

    >>> fit = polr("Sat ~ Infl + Cont", dataset("housing"), weights="Freq")
    >>> anova(fit.update(". ~ Infl"), fit).to_frame()["LR stat."].round(3).tolist()
    [nan, 8.356]
    """

    #: The right side of each model's formula.
    _right_sides: Sequence[str]

    def tidy(self) -> pd.DataFrame:
        """A row for each model, under broom's column names.

        >>> fit = polr("Sat ~ Infl + Cont", dataset("housing"), weights="Freq")
        >>> list(anova(fit.update(". ~ Infl"), fit).tidy())
        ['term', 'df.residual', 'residual.deviance', 'df', 'statistic', 'p.value']
        """
        table = self.to_frame().reset_index(drop=True)
        table.columns = pd.Index(["df.residual", "residual.deviance", "df", "statistic", "p.value"][: table.shape[1]])
        table.insert(0, "term", list(self._right_sides))
        return table

    def _layout(self) -> list[Part]:
        def column(label: str, margin: object = 0) -> Column:
            numbers = self._columns[label]
            # R prints the p-value as one minus a probability, so any below 1e-16 shows as 0.
            shown = [1 - (1 - each) if label == "Pr(Chi)" and each else each for each in numbers]
            cells = with_leeway(format_numbers(shown, exact=numbers), margin=margin)
            return Column(label, ["" if number is None else cell for number, cell in zip(numbers, cells, strict=True)])

        margin = DEVIANCE_SHARE * cast(float, self._columns["Resid. Dev"][0])
        columns = [
            Column("Model", self._right_sides),
            column("Resid. df"),
            column("Resid. Dev", margin),
            Column("Test", ["", *(f"{a} vs {b}" for a, b in itertools.pairwise(self._rows))]),
            replace(column("Df"), label="   Df"),
            column("LR stat.", margin),
        ]
        if "Pr(Chi)" in self._columns:
            allowed = p_value_margins(self._columns["Df"], self._columns["LR stat."], margin) + 2e-16
            columns.append(column("Pr(Chi)", allowed))
        return [*self._heading, Table(self._rows, columns)]


@ieee
def between_fits(title: str, fits: Sequence[CategoricalFit], df_left: Sequence[float], tests: bool) -> LikelihoodRatios:
    """Test each fit against the next smaller. `df_left` are their residual degrees of freedom, as R has them."""
    require_comparable(fits, same_weights=True)
    if any(fit.assumptions != fits[0].assumptions for fit in fits):
        raise LmpyError("the fits differ in their `method`, so none is nested in another; compare them by their AIC")
    order = sorted(range(len(fits)), key=lambda i: fits[i].rank)
    fits = [fits[i] for i in order]
    df = [larger.rank - smaller.rank for smaller, larger in itertools.pairwise(fits)]
    statistics = [smaller.deviance - larger.deviance for smaller, larger in itertools.pairwise(fits)]
    columns: dict[str, Numbers] = {
        "Resid. df": [df_left[i] for i in order],
        "Resid. Dev": [fit.deviance for fit in fits],
        "Df": [None, *df],
        "LR stat.": [None, *statistics],
    }
    if tests:
        # Without degrees of freedom, a better fit has no test. R gives it a p-value of zero.
        p_values = [
            1.0 if x <= 0 else float(special.chdtrc(d, x)) if d else None for d, x in zip(df, statistics, strict=True)
        ]
        columns["Pr(Chi)"] = [None, *p_values]
    heading = [Heading(title), BLANK, Line(f"Response: {fits[0].response_name}")]
    rows = [str(i + 1) for i in range(len(fits))]
    return LikelihoodRatios(heading, rows, columns, [deparse(fit.terms.formula.right) for fit in fits])


@ieee
def by_term(fit: CategoricalFit, numeral: Numeral) -> AnovaTable:
    """car's tests: each term after all the others (type III), or after those that do not contain it (type II)."""
    if not fit.terms.terms:
        raise LmpyError("the model contains only an intercept, so it has no term to test")
    if numeral == "III":
        check_type_3(fit)
    likelihood = fit.likelihood(f"anova of type {numeral}")
    assign = fit.design.assign
    known = {np.ones(len(assign), bool).tobytes(): (fit.rank, fit.deviance)}

    def fitted(columns: Array) -> tuple[int, float]:
        if columns.tobytes() not in known:
            rank, best = likelihood.within(columns)
            if not best.converged:
                warn(f"{fit.request.function}: algorithm did not converge for one of the smaller models")
            known[columns.tobytes()] = rank, best.deviance
        return known[columns.tobytes()]

    members = [frozenset(term) for term in fit.terms.terms]
    df: list[int] = []
    statistics: list[float | None] = []
    for number, term in enumerate(members, start=1):
        containing = [j for j, other in enumerate(members, start=1) if numeral == "II" and term < other]
        larger = ~np.isin(assign, containing)
        larger_rank, larger_deviance = fitted(larger)
        smaller_rank, smaller_deviance = fitted(larger & (assign != number))
        df.append(larger_rank - smaller_rank)
        statistics.append(max(smaller_deviance - larger_deviance, 0) if df[-1] else None)
    columns: dict[str, Numbers] = {
        "LR Chisq": Differences(statistics, [fit.deviance]),
        "Df": df,
        "Pr(>Chisq)": PValues(None if x is None else special.chdtrc(d, x) for d, x in zip(df, statistics, strict=True)),
    }
    title = Heading(f"Analysis of Deviance Table (Type {numeral} tests)")
    return AnovaTable([title, BLANK, Line(f"Response: {fit.response_name}")], fit.terms.labels, columns)


class RefitScorer(Scorer):
    """It fits each candidate from its own formula, as R does for a model that is not linear."""

    def __init__(self, fit: Fit, scale: float, k: float) -> None:
        super().__init__(fit, scale, k)
        if scale:
            raise LmpyError(f"`scale` is not defined for {fit.description}, which has no dispersion")
        self._fit = cast(CategoricalFit, fit)
        self._scores = {_key(fit.terms): self._score(fit.rank, self._fit.deviance)}

    def check(self, stepping: bool) -> None:
        """Every fit of categories has a finite AIC."""

    def score(self) -> Score:
        return self._score_of(self.terms)

    def drops(self, terms: Sequence[Term]) -> list[Move]:
        return [self._move(-1, term) for term in terms]

    def additions(self, terms: Sequence[Term]) -> list[Move]:
        return [self._move(1, term) for term in terms]

    def columns(self, moves: Sequence[Move]) -> dict[str, Numbers]:
        criteria = [self.score().criterion, *(move.after.criterion for move in moves)]
        return {"Df": [None, *(move.df for move in moves)], "AIC": criteria}

    def tests(self, moves: Sequence[Move], test: str) -> dict[str, Numbers]:
        if one_of("test", test, ("none", "Chisq", "LRT")) == "none":
            return {}
        p_values = [special.chdtrc(move.df, move.change) if move.df > 0 else None for move in moves]
        changes = Differences([None, *(move.change for move in moves)], [self._fit.deviance])
        return {"LRT": changes, "Pr(>Chi)": PValues([None, *p_values])}

    def _move(self, sign: int, term: Term) -> Move:
        change = Formula(None, Chain(("+" if sign > 0 else "-",), (DOT, term_node(term))))
        before = self.score()
        after = self._score_of(expand(updated(self.terms.formula, change)))
        explained = max(sign * (before.deviance - after.deviance), 0)
        return Move(sign, term, sign * (after.rank - before.rank), explained, before, after)

    def _score_of(self, terms: Terms) -> Score:
        if _key(terms) not in self._scores:
            fit = self._fit
            fit.rows("adding or dropping a term")
            self.require_same_rows(terms)
            likelihood = Likelihood.of(fit.sample(replace(fit.request, formula=terms.formula), terms), fit.model)
            best = maximise(likelihood, likelihood.start, enough=SETTLED_DEVIANCE)
            if not best.converged:
                warn(f"{fit.request.function}: algorithm did not converge for {terms.formula}")
            self._scores[_key(terms)] = self._score(len(best.parameters), best.deviance)
        return self._scores[_key(terms)]

    def _score(self, rank: int, deviance: float) -> Score:
        return Score(rank, deviance, deviance + non_negative("k", self.k) * rank)


def _key(terms: Terms) -> frozenset[frozenset[object]]:
    """Return a key that is the same for two formulas with the same terms, in any order."""
    return frozenset(map(frozenset, terms.terms))
