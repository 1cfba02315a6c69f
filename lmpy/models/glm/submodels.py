"""The smaller models within a glm's design, each fitted as R would fit it on its own."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, listing, warn
from lmpy.formula.terms import Terms
from lmpy.linalg.solve import norm, regress
from lmpy.models.glm.fit import GlmFit
from lmpy.models.glm.irls import NoValidStart, Path, Scoring, Submodel
from lmpy.models.glm.null_model import flat_start
from lmpy.models.glm.response import Outcomes, prepare_outcomes
from lmpy.models.glm.working import residuals_at


def scoring_of(fit: GlmFit, purpose: str, terms: Terms | None = None) -> Scoring:
    """The fit's rows, ready to be fitted again: under its own design, or under that of other `terms`."""
    fit.rows(purpose)
    problem, _ = prepare_outcomes(fit.family, fit.request, terms or fit.terms)
    return Scoring(problem.with_rows(_as_shares), replace(fit.control, start=None))


def _as_shares(rows: Rows) -> Rows:
    """R refits a `cbind` response as shares with weights, whose iterations start elsewhere."""
    return rows if Outcomes(*rows.responses).trials is None else replace(rows, responses=rows.responses[:2])


class Submodels:
    """Each is named by a mask of the design's columns. None is fitted twice."""

    def __init__(self, scoring: Scoring) -> None:
        self.scoring = scoring
        self.assign = scoring.problem.design.assign
        self._paths: dict[bytes, Path] = {}

    def path(self, columns: Array) -> Path:
        key = columns.tobytes()
        if key not in self._paths:
            self._paths[key] = self._fitted(columns)
        return self._paths[key]

    def _fitted(self, columns: Array) -> Path:
        scoring, submodel = self.scoring, Submodel(np.flatnonzero(columns), np.zeros(len(columns)))
        try:
            path = scoring.run(submodel)
        except NoValidStart:
            try:
                path = scoring.run(submodel, flat_start(scoring) * columns)
            except NoValidStart:
                message = f"no valid set of coefficients has been found for the model of {self._named(columns)}"
                raise LmpyError(f"{message}; use a link that keeps the means in range") from None
        if path.ran_off:
            path = scoring.mended(path, flat_start(scoring) * columns, submodel)
        if not path.converged or path.ran_off:
            warn(f"glm.fit: algorithm did not converge for the model of {self._named(columns)}; raise `maxit`")
        return path

    def _named(self, columns: Array) -> str:
        labels = ["the intercept", *self.scoring.problem.design.terms.labels]
        return listing(labels[term] for term in np.unique(self.assign[columns])) or "no terms"

    @ieee
    def score_statistic(self, smaller: Array, larger: Array) -> float:
        """Rao's, unscaled: what the larger model explains of the smaller one's working residuals."""
        path = self.path(smaller)
        step = self.scoring.problem.step(partial(residuals_at, self.scoring.law, path.coefficients, path.previous))
        return self.explained(step.triangle, larger)

    def explained(self, triangle: Array, columns: Array) -> float:
        problem = self.scoring.problem
        solution = regress(triangle, np.flatnonzero(columns), problem.request.tol, problem.survey.observations)
        return float(norm(solution.effects[int(problem.design.terms.intercept) :, 0]) ** 2)
