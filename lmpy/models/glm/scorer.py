"""The scorer of a glm. It fits each candidate, and compares their deviances."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from lmpy.arrays import Array
from lmpy.errors import LmpyError, warn
from lmpy.fitting.fit import Fit
from lmpy.formula.terms import Term, Terms, expand
from lmpy.formula.update import with_terms
from lmpy.models.glm.fit import GlmFit
from lmpy.models.glm.submodels import Submodels
from lmpy.printing.tables import Differences, Numbers, PValues, Statistics
from lmpy.selection.stepwise.scorer import Move, Score, Scorer
from lmpy.validation import non_negative, one_of


class DevianceScorer(Scorer):
    def __init__(self, fit: GlmFit, scale: float, k: float) -> None:
        super().__init__(fit, non_negative("scale", scale), k)
        self._present = fit
        #: For each move's term: where its two models are, as masks of columns, the smaller first.
        self._pairs: dict[Term, tuple[Submodels, Array, Array]] = {}

    def check(self, stepping: bool) -> None:
        fit = self._present
        if stepping and fit.family.quasi:
            raise LmpyError("AIC is not defined for this model, so 'step' cannot proceed; use drop1(test=\"F\")")
        if stepping and not np.isfinite(fit.aic()):
            raise LmpyError(f"AIC is {'-' if fit.aic() < 0 else ''}infinity for this model, so 'step' cannot proceed")

    def score(self) -> Score:
        return Score(self._present.rank, self._present.deviance, self._present.extract_aic(self.k)[1])

    def move_to(self, terms: Terms) -> None:
        super().move_to(terms)
        self._present = self._present.refit(replace(self.fit.request, formula=terms.formula))

    def arrived(self) -> Fit:
        return self._present

    def drops(self, terms: Sequence[Term]) -> list[Move]:
        if not terms:
            return []
        models = Submodels(self._present.irls("drop1"))
        moves = []
        numbers = {frozenset(term): i for i, term in enumerate(self._present.terms.terms, start=1)}
        for term in terms:
            smaller = models.assign != numbers[frozenset(term)]
            self._pairs[term] = models, smaller, np.ones(len(smaller), bool)
            moves.append(self._move(-1, term, self.score(), models, smaller))
        return moves

    def additions(self, terms: Sequence[Term]) -> list[Move]:
        """As in R, the columns are coded as in the model that has all the candidates."""
        union = expand(with_terms(self.terms, [*self.terms.terms, *terms]))
        # The fit's own variables stay in the frame, so that their NAs go on excluding rows.
        union = replace(union, variables=tuple(dict.fromkeys(union.variables + self.fit.terms.variables)))
        self.require_same_rows(union)
        models = Submodels(self._present.irls("add1", union))
        moves = []
        numbers = {frozenset(term): i for i, term in enumerate(union.terms, start=1)}
        smaller = ~np.isin(models.assign, [numbers[frozenset(term)] for term in terms])
        before = self.score()
        if self._present.control.start is not None or smaller.sum() != len(self._present.design.names):
            before = before._replace(
                rank=models.fitted(smaller).solution.rank, deviance=models.fitted(smaller).deviance
            )
        for term in terms:
            larger = smaller | (models.assign == numbers[frozenset(term)])
            self._pairs[term] = models, smaller, larger
            moves.append(self._move(1, term, before, models, larger))
        return moves

    def columns(self, moves: Sequence[Move]) -> dict[str, Numbers]:
        scores = [moves[0].before if moves else self.score(), *(move.after for move in moves)]
        columns: dict[str, Numbers] = {
            "Df": [None, *(move.df for move in moves)],
            "Deviance": [score.deviance for score in scores],
        }
        return columns if self._present.family.quasi else columns | {"AIC": [score.criterion for score in scores]}

    def tests(self, moves: Sequence[Move], test: str) -> dict[str, Numbers]:
        test = one_of("test", test, ("none", "Chisq", "LRT", "Rao", "F"))
        if test in ("none", "F"):
            return self._f_tests(moves) if test == "F" else {}
        scaled = self._dispersion != 1
        if test == "Rao":
            pairs = [self._pairs[move.term] for move in moves]
            label = "scaled Rao sc." if scaled else "Rao score"
            values = [float(models.score_statistic(*masks) / self._dispersion) for models, *masks in pairs]
        else:
            label = "scaled dev." if scaled else "LRT"
            values = [max(move.sign * self._misfit_lost(move.before, move.after.deviance), 0) for move in moves]
        p_values = [special.chdtrc(move.df, x) if move.df else None for move, x in zip(moves, values, strict=True)]
        sums = [self._present.null_deviance / self._dispersion]
        return {label: Differences([None, *values], sums), "Pr(>Chi)": PValues([None, *p_values])}

    def _f_tests(self, moves: Sequence[Move]) -> dict[str, Numbers]:
        fit = self._present
        statistics = Statistics([None])
        p_values = PValues([None])
        if not fit.family.estimates_dispersion:
            name = f"quasi{fit.family.name}"
            warn(f"F test assumes {name if moves and moves[0].sign > 0 else repr(name)} family")
        for move in moves:
            larger = move.after if move.sign > 0 else move.before
            df_residual = fit.n - larger.rank
            f = np.float64(move.change) / move.df / (np.float64(larger.deviance) / df_residual)
            statistics.append(f if move.df else None)
            p_values.append(special.fdtrc(move.df, df_residual, f) if move.df else None)
        return {"F value": statistics, "Pr(>F)": p_values}

    @property
    def _dispersion(self) -> np.float64:
        return np.float64(self.scale or self._present.dispersion)

    def _misfit_lost(self, before: Score, deviance: float) -> float:
        """The fall in -2 log-likelihood: exact for a gaussian family, and else at the present dispersion."""
        if self._present.family.name == "gaussian" and not self.scale:
            return float(self.fit.counts.rows * np.log(np.float64(before.deviance) / deviance))
        return float((before.deviance - deviance) / self._dispersion)

    def _move(self, sign: int, term: Term, before: Score, models: Submodels, columns: Array) -> Move:
        result = models.fitted(columns)
        rank = result.solution.rank
        deviance = result.deviance
        criterion = before.criterion - self._misfit_lost(before, deviance) + self.k * (rank - before.rank)
        change = max(sign * (before.deviance - deviance), 0)
        return Move(sign, term, sign * (rank - before.rank), change, before, Score(rank, deviance, criterion))
