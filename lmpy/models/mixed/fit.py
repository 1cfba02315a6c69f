"""Fit a linear mixed model, and put its optimum back in the data's own units."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NoReturn, Protocol, Self

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks
from lmpy.design.frame import Frame
from lmpy.design.rows import Rows
from lmpy.errors import FormulaError, LmpyError, listing
from lmpy.fitting import digest
from lmpy.fitting.cases import Cases, deferred, needs_rows
from lmpy.fitting.digest import Digest, ShownResiduals
from lmpy.fitting.equations import NormalEquations
from lmpy.fitting.estimates import Estimability, Estimates
from lmpy.fitting.fit import Fit, RCall
from lmpy.fitting.influence import Influence, PlotStyle
from lmpy.fitting.problem import Problem, check_contrasts, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Node
from lmpy.linalg.products import times
from lmpy.linalg.solve import norm, solve_triangle
from lmpy.linalg.triangle import merge, reduce_blocks, triangulated
from lmpy.models.mixed import leeway
from lmpy.models.mixed.design import CodedTerm, MixedProblem, factor_rows, fixed_runs, mixed_problem
from lmpy.models.mixed.engine.degrees import Asymptotic, KenwardRoger, Satterthwaite
from lmpy.models.mixed.engine.elimination import congruent
from lmpy.models.mixed.engine.likelihood import MixedLikelihood
from lmpy.models.mixed.engine.optimum import Information, Optimum, minimised, symmetric_matrices
from lmpy.models.mixed.terms import RandomTerm, split_terms
from lmpy.printing.names import make_names
from lmpy.settings import in_force
from lmpy.validation import one_of

SATTERTHWAITE = "Satterthwaite"
KENWARD_ROGER = "Kenward-Roger"
# lme4 gives no degrees of freedom, and so no p-values.
NO_DF = "lme4"
SINGULAR = "boundary (singular) fit"
# emmeans gives up Kenward and Roger's method past this many rows.
_MOST_ROWS_FOR_KENWARD_ROGER = 3000
# A change below this, in a direction of unit size, is a rounding error.
_NEGLIGIBLE = 1e-5
# The square of a standard deviation must be a float.
_LARGEST_DEVIATION = 1e140


@dataclass(frozen=True, eq=False)
class TermEstimates:
    """What the fit says of one random term."""

    coded: CodedTerm
    #: The covariance matrix of a level's effects, and its rank.
    covariance: Array
    rank: int
    #: The conditional means, with a row for each level, and each level's conditional covariance matrix.
    effects: Array
    conditional_covariances: Array

    @property
    def names(self) -> list[str]:
        return self.coded.names

    @property
    def is_singular(self) -> bool:
        return self.rank < len(self.covariance)

    @property
    def deviations(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    @property
    @ieee
    def correlations(self) -> Array:
        correlations = self.covariance / self.deviations / self.deviations[:, None]
        np.fill_diagonal(correlations, 1)
        return np.sign(correlations) if self.rank == 1 else np.clip(correlations, -1, 1)

    def contribution(self, frame: Frame, levels: Array) -> Array:
        """What the effects add to each row. A row whose level is -1 gets nothing."""
        effects = np.vstack([self.effects, np.zeros(len(self.names))]).T.take(levels, axis=1)
        added: Array = np.einsum("kn,kn->n", self.coded.columns(frame).T, effects)
        return added


class Extras(Protocol):
    """Results that take more work than the fit, and so wait until they are asked for. A saved fit has them ready."""

    @property
    def deviance(self) -> float:
        """-2 times the greatest log-likelihood, whichever criterion the fit used; NaN if it has no maximum."""

    @property
    def kenward_roger(self) -> Estimates | None:
        """The estimates with Kenward and Roger's covariance and df; None if the REML fit does not converge."""

    @property
    def unweighted_triangle(self) -> Array:
        """The triangular factor of the unweighted fixed design, from which the hypotheses of `anova` are built."""


@dataclass(frozen=True, eq=False)
class Solved:
    """The problem and its optimum. The factorisation is made again when it is needed, as it can be large."""

    problem: MixedProblem
    reml: bool
    roots: Sequence[Array]
    converged: bool
    estimates: Estimates
    #: The rows, if they have weights, and the triangle under those weights.
    weighted_rows: Chunks[Rows] | None
    triangle: Array

    def optimum(self, reml: bool) -> Optimum[MixedLikelihood]:
        criterion = self.problem.criterion(reml)
        return (
            Optimum(criterion.at(self.roots), self.converged) if reml == self.reml else minimised(criterion, self.roots)
        )

    @cached_property
    @ieee
    def deviance(self) -> float:
        optimum, converged = self.optimum(reml=False)
        return self.problem.in_own_units(optimum) if converged else np.nan

    @cached_property
    @ieee
    def kenward_roger(self) -> Estimates | None:
        """Kenward and Roger's method needs REML. As in emmeans, an ML fit borrows the REML fit's covariance."""
        optimum, converged = self.optimum(reml=True)
        if not converged:
            return None
        rule = KenwardRoger.at(optimum)
        root, sigma = _covariance_root(self.problem, optimum)
        adjusted = root @ rule.widening
        if not self.reml:  # emmeans takes the df from the REML covariance's errors, relative to the ML covariance.
            change = solve_triangle(sigma * root, self.estimates.scale * self.estimates.root)
            rule = KenwardRoger(change.T @ rule.errors @ change, solve_triangle(change, rule.widening))
        return replace(self.estimates, root=adjusted, scale=sigma, approximate_df=rule)

    @cached_property
    def unweighted_triangle(self) -> Array:
        if self.weighted_rows is None:
            return self.triangle
        return self.weighted_rows.reduce(_unweighted_triangle, merge)


@ieee
def _unweighted_triangle(rows: Rows) -> Array:
    counted = None if rows.weights is None else (rows.weights > 0).astype(float)
    return reduce_blocks(replace(rows, weights=counted).blocks(), len(rows.design.names) + 1)[:, :-1]


@dataclass(frozen=True, eq=False)
class MixedInfluence(Influence):
    """Leverages, and what follows from them with the variances held fixed."""

    leverages: Array

    @cached_property
    def hat(self) -> Array:
        return self.leverages

    @property
    def plotted_residuals(self) -> Array:
        return self.cases.pearson_residuals

    @cached_property
    def sigma(self) -> NoReturn:
        raise LmpyError("the fit without a row is not known for a mixed model; refit with update(subset=...)")


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedFit(Fit):
    description = "a mixed model"
    wald_test = "Chisq"
    takes_changed_formula = False
    plot_style = PlotStyle(residuals="Pearson residuals")

    #: In lme4's order.
    random: Sequence[TermEstimates]
    reml: bool
    #: -2 times the log-likelihood, or the restricted one.
    criterion: float
    converged: bool
    #: The random terms whose variances can be traded against each other without changing the model.
    confounded: Sequence[str]
    extras: Extras | None

    @property
    def sigma(self) -> float:
        return self.estimates.scale

    @property
    def is_singular(self) -> bool:
        return any(term.is_singular for term in self.random)

    @property
    def group_names(self) -> list[str]:
        """Each random term's grouping factor, made distinct as lme4 does."""
        names = [term.coded.grouping.name for term in self.random]
        return names if len(set(names)) == len(names) else make_names(names)

    @property
    def level_counts(self) -> dict[str, int]:
        return {term.coded.grouping.name: len(term.coded.grouping) for term in self.random}

    @property
    def df_residual(self) -> int:
        return self.n - self.parameter_count()

    @cached_property
    def spread(self) -> ShownResiduals:
        return self.digest.spread or digest.residual_spread(self.pieces, np.iinfo(int).max)

    def further_results(self) -> Extras:
        if self.extras is None:
            raise needs_rows("this")
        return self.extras

    def solved(self, purpose: str) -> Solved:
        if not isinstance(self.extras, Solved):
            raise needs_rows(purpose)
        return self.extras

    def for_display(self, kept: Digest) -> Self:
        return replace(super().for_display(kept), extras=None)

    def refit(self, request: Request, terms: Terms | None = None) -> MixedFit:
        if not split_terms(request.formula, request.dot_columns).random:
            raise LmpyError("a mixed model is compared with a smaller one that you fit: anova(fit, fit.update(...))")
        return fit_mixed(self.reml, request, () if terms is None else terms.variables)

    def r_call(self) -> RCall:
        return RCall("lmerTest", "lmer", {"REML": "TRUE" if self.reml else "FALSE"})

    @property
    def trouble(self) -> tuple[str, ...]:
        if self.converged:
            return ()
        return (
            "Model failed to converge: the estimates are not at a maximum of the likelihood. That happens when the "
            "random effects fit the response all but exactly, so that no residual variance is left",
        )

    @property
    def r_shortfall(self) -> float:
        return leeway.SHARE

    @property
    def cautions(self) -> list[str]:
        """The warnings that are given once, when the model is fitted."""
        found = list(self.trouble)
        if self.confounded:
            found.append(
                f"the variances in {listing(self.confounded)} are not identified: other values give the same model. "
                "The fixed effects and their tests are not affected"
            )
        if singular := [str(term.coded.term) for term in self.random if term.is_singular]:
            found.append(
                f"{SINGULAR}: in {listing(singular)}, a variance is zero or some effects are perfectly correlated. "
                "The data may not support so many random effects; see var_corr()"
            )
        return found

    def log_likelihood(self) -> float:
        return -self.criterion / 2

    def parameter_count(self) -> int:
        return self.rank + sum(term.coded.parameter_count for term in self.random) + 1

    @property
    def distribution(self) -> str:
        return "gaussian"

    def require_comparable_with(self, other: Fit) -> None:
        super().require_comparable_with(other)
        if not self.reml:
            return
        advice = "Fit with reml=False, or let anova() refit them so, as it does unless refit=False"
        if not (isinstance(other, MixedFit) and other.reml):
            raise LmpyError(f"a REML likelihood cannot be compared with an ordinary one. {advice}")
        same_terms = set(map(frozenset, self.terms.terms)) == set(map(frozenset, other.terms.terms))
        if not (same_terms and self.rank == other.rank and np.isclose(self._log_volume, other._log_volume, 0, 1e-6)):
            raise LmpyError(
                f"REML likelihoods cannot be compared between models whose fixed effects or contrasts differ. {advice}"
            )

    @property
    def _log_volume(self) -> float:
        """Half of log |X'X|. The restricted likelihood depends on the coding of the fixed effects through this."""
        columns = self.further_results().unweighted_triangle[:, self.estimates.kept]
        return float(np.log(np.abs(triangulated(columns).diagonal())).sum())

    def estimates_under(self, ddf: str) -> Estimates:
        """With the covariance and the degrees of freedom of one of lmerTest's methods."""
        if ddf == KENWARD_ROGER:
            if not self.reml:
                raise LmpyError("Kenward-Roger's method is only available for REML model fits; refit with reml=True")
            return self._kenward_roger()
        return self.estimates if ddf == SATTERTHWAITE else replace(self.estimates, approximate_df=None)

    def _kenward_roger(self) -> Estimates:
        if (estimates := self.further_results().kenward_roger) is None:
            raise LmpyError("Kenward-Roger's method needs a REML fit that converges; use ddf='Satterthwaite'")
        return estimates

    def estimates_for_means(self, ddf: str | None = None) -> Estimates:
        if ddf is None:
            ddf = KENWARD_ROGER if self.n <= _MOST_ROWS_FOR_KENWARD_ROGER else SATTERTHWAITE
        method = df_method(ddf, "asymptotic")
        if method == "asymptotic":
            return replace(self.estimates, approximate_df=Asymptotic())
        return self._kenward_roger() if method == KENWARD_ROGER else self.estimates

    @ieee
    def influence(self, purpose: str) -> MixedInfluence:
        cases = self.cases(purpose)
        solved = self.solved(purpose)
        problem = solved.problem
        factors = factor_rows(problem.factors, cases.rows)
        hat = solved.optimum(self.reml).point.leverages(factors, fixed_runs(problem.standardised, cases.rows))
        least_squares = problem.standardised.least_squares
        equations = NormalEquations(least_squares.inverse.T, least_squares)
        return MixedInfluence(cases, equations, np.float64(self.sigma), np.float64(np.nan), self.df_residual, hat)

    def glance(self) -> pd.DataFrame:
        row = {"nobs": self.n, "sigma": self.sigma, "logLik": self.log_likelihood(), "AIC": self.aic()}
        row |= {"BIC": self.bic(), "REMLcrit" if self.reml else "deviance": self.criterion}
        return pd.DataFrame([row | {"df.residual": self.df_residual}])

    def table_statistics(self) -> dict[str, float]:
        """A restricted likelihood is kept out of the rows in which other models' likelihoods stand."""
        shown = ["nobs"] if self.reml else ["nobs", "logLik", "AIC", "BIC", "deviance"]
        return {name: value for name, value in super().table_statistics().items() if name in shown}

    def table_rows(self) -> dict[str, float]:
        rows: dict[str, float] = {}
        for term in self.random:
            group = term.coded.grouping.name
            names = term.names
            rows |= {f"SD {name} | {group}": float(each) for name, each in zip(names, term.deviations, strict=True)}
            for i, j in itertools.combinations(range(len(names)), 2):
                rows[f"Cor {names[i]}, {names[j]} | {group}"] = float(term.correlations[i, j])
        rows["SD Residual"] = self.sigma
        rows |= {f"Groups: {name}": count for name, count in self.level_counts.items()}
        return rows | ({"REML criterion": self.criterion} if self.reml else {})


def df_method(ddf: object, without_df: str = NO_DF) -> str:
    """The method that `ddf` names, in either case: lmerTest spells it with capitals, and emmeans without."""
    methods = [SATTERTHWAITE, KENWARD_ROGER, without_df]
    named = (method for method in methods if isinstance(ddf, str) and ddf and method.lower().startswith(ddf.lower()))
    return next(named, None) or one_of("ddf", ddf, methods)


@ieee
def fit_mixed(reml: bool, request: Request, also: Sequence[Node] = ()) -> MixedFit:
    """Fit the model by REML or maximum likelihood. Rows with NA in the variables `also` are left out too."""
    with in_force(request.options):
        terms, random = split_terms(request.formula, request.dot_columns)
        if not random:
            raise FormulaError(
                "No random effects terms specified in formula: add one such as (1 | subject), or use lm()"
            )
        fixed = prepare(request, replace(terms, variables=tuple(dict.fromkeys([*terms.variables, *also]))))
        check_contrasts(request.contrasts, fixed.frames.template)
        return _fitted(fixed, random, reml)


def lowest_criterion(fixed: Problem, random: Sequence[RandomTerm], reml: bool) -> tuple[int, float]:
    """The number of parameters and the criterion of the model with these random terms, which may be none."""
    if random:
        with in_force(fixed.request.options):
            fit = _fitted(fixed, random, reml)
        fit.warn_of_trouble()
        return fit.parameter_count(), fit.criterion
    solution = fixed.solve(fixed.triangle())
    df = fixed.survey.observations - reml * solution.rank
    log_variance = 2 * np.log(norm(solution.remainder[:, 0])) - np.log(df)
    log_determinant = 2 * reml * np.log(np.abs(solution.triangle.diagonal())).sum() - fixed.survey.log_weight_sum
    return solution.rank + 1, float(log_determinant + df * (1 + np.log(2 * np.pi) + log_variance))


def _fitted(fixed: Problem, random: Sequence[RandomTerm], reml: bool) -> MixedFit:
    triangle = fixed.triangle()
    problem = mixed_problem(fixed, triangle, random)
    # Without fixed effects there is nothing to restrict, and lme4 calls the fit one by maximum likelihood.
    reml = reml and problem.standardised.least_squares.rank > 0
    optimum, converged = minimised(problem.criterion(reml))
    confounded = _confounded(problem, optimum) if converged else []
    estimates = _fixed_estimates(fixed, problem, optimum)
    terms = _term_estimates(problem, optimum, estimates.scale)
    weighted_rows = None if fixed.request.selection.weights is None else fixed.rows
    return MixedFit(
        request=fixed.request,
        spec=fixed.spec,
        estimates=estimates,
        counts=problem.counts,
        response_name=column_label(fixed.design.terms.variables[0]),
        pieces=deferred(fixed.rows, partial(_cases, estimates.padded(estimates.values, 0), terms)),
        random=terms,
        reml=reml,
        criterion=problem.in_own_units(optimum),
        converged=converged,
        confounded=confounded,
        extras=Solved(problem, reml, optimum.roots, converged, estimates, weighted_rows, triangle[:, :-1]),
    )


def _confounded(problem: MixedProblem, optimum: MixedLikelihood) -> list[str]:
    """The random terms whose parameters are not identified.

    Such a model is refused if the standard errors of its fixed effects depend on those parameters.
    """
    unknown = Information.at(optimum).unknown
    if not unknown.size:
        return []
    sizes = np.abs(unknown).max(axis=1)
    blocks = symmetric_matrices(sizes[:-1] / sizes.max(), optimum.roots)
    terms = [str(each.term) for each, own in zip(problem.eliminated_terms, blocks, strict=True) if own.max() > 1e-3]
    moves = np.tensordot(unknown[:-1].T, optimum.part_derivatives.covariance, 1)
    moves += np.multiply.outer(unknown[-1], np.eye(moves.shape[-1]))
    if np.abs(moves).max(initial=0) > _NEGLIGIBLE:
        raise LmpyError(
            f"the random-effects parameters of {listing(terms)} are unidentifiable, because the fixed effects already "
            "tell those levels apart. Make the factor either fixed or random"
        )
    return terms


def _covariance_root(problem: MixedProblem, optimum: MixedLikelihood) -> tuple[Array, float]:
    """A square root of the fixed effects' covariance divided by σ², and the estimate of σ."""
    least_squares, length = problem.standardised
    return least_squares.inverse @ optimum.directions[:-1, :-1].T, length * optimum.variance**0.5


def _fixed_estimates(fixed: Problem, problem: MixedProblem, optimum: MixedLikelihood) -> Estimates:
    least_squares, length = problem.standardised
    observations = problem.counts.observations
    root, sigma = _covariance_root(problem, optimum)
    return Estimates(
        names=fixed.design.names,
        values=least_squares.estimates - length * least_squares.inverse @ optimum.directions[-1, :-1],
        root=root,
        scale=sigma,
        df=np.inf,
        estimability=Estimability.of(least_squares, observations, fixed.request.tol),
        approximate_df=Satterthwaite.at(optimum),
    )


def _term_estimates(problem: MixedProblem, optimum: MixedLikelihood, sigma: float) -> list[TermEstimates]:
    found = {}
    roots = iter(optimum.roots)
    means = optimum.predicted_effects(optimum.directions[-1:])
    for terms, (effects,), covariances in zip(problem.factors, means, optimum.conditional_covariances(), strict=True):
        start = 0
        for term in terms:
            root = next(roots)
            scaling = sigma * term.standardiser
            if not 1 / _LARGEST_DEVIATION < np.abs(scaling).max() < _LARGEST_DEVIATION:
                raise LmpyError(f"the variances of {term.term} are out of the range of floats; change the data's units")
            own = slice(start, start + len(root))
            start = own.stop
            found[term] = TermEstimates(
                coded=term,
                covariance=(scaling @ root) @ (scaling @ root).T,
                rank=int(root.any(axis=0).sum()),
                effects=problem.standardised.residual_length * times(effects[own].T, term.standardiser.T) + 0.0,
                conditional_covariances=np.moveaxis(congruent(scaling, covariances[own, own]), -1, 0),
            )
    return [found[term] for term in problem.terms]


@ieee
def _cases(coefficients: Array, terms: Sequence[TermEstimates], rows: Rows) -> Cases:
    residuals = rows.responses[0] - rows.times(coefficients)
    for term in terms:
        residuals -= term.contribution(rows.frame, term.coded.levels(rows.frame))
    return Cases(rows, residuals, 0)
