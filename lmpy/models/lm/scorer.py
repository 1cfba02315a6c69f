"""The scorer of least squares. It compares models through triangles rather than by refitting the rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from lmpy.arrays import Array
from lmpy.design.coding import Design, code_terms
from lmpy.errors import LmpyError
from lmpy.fitting.problem import prepare
from lmpy.formula.terms import Term, Terms, expand
from lmpy.formula.tree import Node
from lmpy.formula.update import with_terms
from lmpy.linalg.solve import Solution, regress, solve
from lmpy.linalg.triangle import column_norms, triangulated
from lmpy.models.lm.anova import warn_if_perfect, without_columns
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.goodness import selection_criterion
from lmpy.printing.tables import Differences, Numbers, PValues, Statistics
from lmpy.selection.stepwise.scorer import Move, Score, Scorer, term_numbers
from lmpy.validation import one_of


class SquaresScorer(Scorer):
    """Keeps the triangle of the latest design, and goes back to the rows only for columns that it lacks."""

    fit: LeastSquaresFit

    def __init__(self, fit: LeastSquaresFit, scale: float, k: float) -> None:
        super().__init__(fit, scale, k)
        self._keep_triangle(fit.design, fit.triangle)
        # The current model's columns of that triangle, with the response last.
        self._model_columns = fit.triangle
        self._assign = fit.design.assign
        self._solution = fit.solution

    def check(self, stepping: bool) -> None:
        if stepping and not self.fit.residual_norm and not self.scale:
            raise LmpyError("AIC is -infinity for this model, so 'step' cannot proceed")
        warn_if_perfect(self.fit, "attempting model selection on an essentially perfect fit is nonsense")

    def score(self) -> Score:
        rows = self.fit.counts.rows
        rank = self._solution.rank
        rss = self._solution.rss
        # R counts rows of weight zero as parameters here.
        return Score(rank, rss, selection_criterion(rows, rss, rows - self.fit.n + rank, self.scale, self.k))

    def move_to(self, terms: Terms) -> None:
        super().move_to(terms)
        self._model_columns, self._assign = self._columns(terms)
        self._solution = regress(self._model_columns, np.arange(len(self._assign)), self.fit.request.tol, self.fit.n)

    def drops(self, terms: Sequence[Term]) -> list[Move]:
        numbers = term_numbers(self.terms)
        moves = []
        for term in terms:
            own = np.flatnonzero(self._assign == numbers[frozenset(term)])
            df, squares = without_columns(self._solution, self._model_columns, own, self.fit.request.tol)
            moves.append(self._move(-1, term, df, squares, self._solution))
        return moves

    def additions(self, terms: Sequence[Term]) -> list[Move]:
        """As in R, the columns are coded as in the model that has all the candidates."""
        union = expand(with_terms(self.terms, [*self.terms.terms, *terms]))
        triangle, assign = self._columns(union)
        numbers = term_numbers(union)
        is_new = np.isin(assign, [numbers[frozenset(term)] for term in terms])
        order = np.concatenate([np.flatnonzero(~is_new), np.flatnonzero(is_new), [-1]])
        tol = self.fit.request.tol
        lengths = column_norms(triangle[:, :-1][:, is_new])
        base = solve(triangulated(triangle[:, order]), int((~is_new).sum()), tol, self.fit.n)
        moves = []
        for term in terms:
            own = np.flatnonzero(assign[is_new] == numbers[frozenset(term)])
            gain = regress(base.remainder, own, tol, self.fit.n - base.rank, lengths[own])
            moves.append(self._move(1, term, gain.rank, float(np.square(gain.effects).sum()), base))
        return moves

    def columns(self, moves: Sequence[Move]) -> dict[str, Numbers]:
        before = moves[0].before if moves else self._scored(self._solution.rank, self._solution.rss)
        scores = [before, *(move.after for move in moves)]
        rss = [score.deviance for score in scores]
        criteria = [score.criterion for score in scores]
        return {
            "Df": [None, *(move.df for move in moves)],
            "Sum of Sq": Differences([None, *(move.change for move in moves)], rss),
            "RSS": rss,
            "Cp" if self.scale else "AIC": Statistics(criteria) if self.scale else criteria,
        }

    def tests(self, moves: Sequence[Move], test: str) -> dict[str, Numbers]:
        test = one_of("test", test, ("none", "Chisq", "F"))
        statistics = Statistics([None])
        p_values = PValues([None])
        for move in moves:
            larger_rss = np.float64(min(move.after.deviance, move.before.deviance))
            df_residual = self.fit.df_residual - (move.df if move.sign > 0 else 0)
            f = np.float64(move.change) / move.df / (larger_rss / df_residual)
            chisq = (
                move.change / self.scale if self.scale else self.fit.counts.rows * np.log1p(move.change / larger_rss)
            )
            p_value = special.fdtrc(move.df, df_residual, f) if test == "F" else special.chdtrc(move.df, chisq)
            statistics.append(f if move.df else None)
            p_values.append(p_value if move.df else None)
        if test == "F":
            return {"F value": statistics, "Pr(>F)": p_values}
        return {"Pr(>Chi)": p_values} if test == "Chisq" else {}

    def _scored(self, rank: int, rss: float) -> Score:
        return Score(rank, rss, selection_criterion(self.fit.counts.rows, rss, rank, self.scale, self.k))

    def _move(self, sign: int, term: Term, df: int, squares: float, base: Solution) -> Move:
        before = self._scored(base.rank, base.rss)
        after = self._scored(base.rank + sign * df, max(0, before.deviance - sign * squares))
        return Move(sign, term, df, squares, before, after)

    def _keep_triangle(self, design: Design, triangle: Array) -> None:
        self._triangle = triangle
        self._factors = design.factors
        self._term_columns = {
            (frozenset(term), frozenset(crossing)): design.columns_of(i)
            for i, (term, crossing) in enumerate(zip(design.terms.terms, design.crossings, strict=True))
        }

    def _columns(self, terms: Terms) -> tuple[Array, Array]:
        """Return the triangle's columns for these terms and the response, and the term number of each."""

        def keys() -> list[tuple[frozenset[Node], frozenset[tuple[Node, bool]]]]:
            crossings = code_terms(terms, self._factors)
            return [(frozenset(term), frozenset(each)) for term, each in zip(terms.terms, crossings, strict=True)]

        if not all(key in self._term_columns for key in keys()):
            self.fit.rows("adding a term")
            problem = prepare(self.fit.request, self.with_own_variables(terms))
            self._keep_triangle(problem.design, problem.triangle())
        groups = [np.arange(int(terms.intercept)), *(self._term_columns[key] for key in keys())]
        assign = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        return self._triangle[:, np.concatenate([*groups, [-1]])], assign
