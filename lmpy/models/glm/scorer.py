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
from lmpy.selection.stepwise.scorer import Move, Score, Scorer, term_numbers
from lmpy.validation import non_negative, one_of


class DevianceScorer(Scorer):
    def __init__(self, fit: GlmFit, scale: float, k: float) -> None:
        super().__init__(fit, non_negative("scale", scale), k)
        self._current = fit
        #: For each move's term: the design that holds both its models, and the masks of the smaller's and the larger's
        #: columns.
        self._pairs: dict[Term, tuple[Submodels, Array, Array]] = {}

    def check(self, stepping: bool) -> None:
        fit = self._current
        if stepping and fit.family.quasi:
            raise LmpyError("AIC is not defined for this model, so 'step' cannot proceed; use drop1(test=\"F\")")
        if stepping and not np.isfinite(fit.aic()):
            raise LmpyError(f"AIC is {'-' if fit.aic() < 0 else ''}infinity for this model, so 'step' cannot proceed")

    def score(self) -> Score:
        _, aic = self._current.extract_aic(self.k)
        return Score(self._current.rank, self._current.deviance, aic)

    def move_to(self, terms: Terms) -> None:
        super().move_to(terms)
        self._current = self._current.refit(replace(self.fit.request, formula=terms.formula))

    def current_fit(self) -> Fit:
        return self._current

    def drops(self, terms: Sequence[Term]) -> list[Move]:
        if not terms:
            return []
        models = Submodels(self._current.irls("drop1"))
        moves = []
        numbers = term_numbers(self._current.terms)
        for term in terms:
            smaller = models.assign != numbers[frozenset(term)]
            self._pairs[term] = models, smaller, np.ones(len(smaller), bool)
            moves.append(self._move(-1, term, self.score(), models, smaller))
        return moves

    def additions(self, terms: Sequence[Term]) -> list[Move]:
        """As in R, the columns are coded as in the model that has all the candidates."""
        union = expand(with_terms(self.terms, [*self.terms.terms, *terms]))
        union = self.with_own_variables(union)
        models = Submodels(self._current.irls("add1", union))
        moves = []
        numbers = term_numbers(union)
        smaller = ~np.isin(models.assign, [numbers[frozenset(term)] for term in terms])
        before = self.score()
        if self._current.control.start is not None or smaller.sum() != len(self._current.design.names):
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
        return columns if self._current.family.quasi else columns | {"AIC": [score.criterion for score in scores]}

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
            values = [max(move.sign * self._likelihood_ratio(move.before, move.after.deviance), 0) for move in moves]
        p_values = [special.chdtrc(move.df, x) if move.df else None for move, x in zip(moves, values, strict=True)]
        sums = [self._current.null_deviance / self._dispersion]
        return {label: Differences([None, *values], sums), "Pr(>Chi)": PValues([None, *p_values])}

    def _f_tests(self, moves: Sequence[Move]) -> dict[str, Numbers]:
        fit = self._current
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
        return np.float64(self.scale or self._current.dispersion)

    def _likelihood_ratio(self, before: Score, deviance: float) -> float:
        """Return the fall in -2 log-likelihood: exact for a gaussian family, else at the current dispersion."""
        if self._current.family.name == "gaussian" and not self.scale:
            return float(self.fit.counts.rows * np.log(np.float64(before.deviance) / deviance))
        return float((before.deviance - deviance) / self._dispersion)

    def _move(self, sign: int, term: Term, before: Score, models: Submodels, columns: Array) -> Move:
        result = models.fitted(columns)
        rank = result.solution.rank
        deviance = result.deviance
        criterion = before.criterion - self._likelihood_ratio(before, deviance) + self.k * (rank - before.rank)
        change = max(sign * (before.deviance - deviance), 0)
        return Move(sign, term, sign * (rank - before.rank), change, before, Score(rank, deviance, criterion))
