"""The fit of a model of categories: what `polr` and `multinom` share, and how one is made from a request."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, cast

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.values import EXACT_INTEGERS
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.cases import Cases
from lmpy.fitting.equations import EstimatingEquations, Scores
from lmpy.fitting.estimates import Estimability, Estimates
from lmpy.fitting.fit import Fit, RCall
from lmpy.fitting.mean_structure import MeanStructure
from lmpy.fitting.request import Request
from lmpy.fitting.separation import runaway_positions, separation_message
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Terms
from lmpy.linalg.products import times
from lmpy.models.categorical.likelihood import Likelihood, batches_of
from lmpy.models.categorical.probabilities import Batch, CategoryModel
from lmpy.models.categorical.response import CategoryCases, Sample, prepare_sample, shares_of

#: R's deviance may be too high by this share of itself.
DEVIANCE_SHARE = 5e-7
#: R's standard errors may be off by this share, since it takes them at its own estimates or by finite differences.
ERROR_SHARE = 2e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoricalFit(Fit):
    """A maximum likelihood fit to a response in categories.

    A row's weight, and each count in a matrix of them, stands for that many separate cases.
    """

    wald_test = "Chisq"
    is_ordered: ClassVar[bool]
    #: What can still be trusted under separation, for the warning.
    sound_under_separation: ClassVar[str]

    model: CategoryModel
    categories: tuple[str, ...]
    #: Whether the response is a matrix of counts.
    has_counts: bool
    #: Whether an offset has a column for each category.
    has_offset_matrix: bool
    #: The number of cases in each category.
    totals: Array
    #: The aliasing among the design's columns. That of `estimates` is among the parameters.
    column_estimability: Estimability
    deviance: float
    iterations: int
    converged: bool
    #: The coefficients that have gone so far that the likelihood is flat, and whether they are proved to be infinite.
    runaway: tuple[str, ...]
    separated: bool

    @classmethod
    @ieee
    def of_sample(cls, sample: Sample, model: CategoryModel) -> Self:
        problem = sample.problem
        likelihood = Likelihood.of(sample, model)
        best = likelihood.maximum
        if not best.derivatives.is_finite:
            raise LmpyError("attempt to find suitable starting values failed: the offsets or weights are too large")
        columns = Estimability.of(likelihood.solution, cast(int, likelihood.total_weight), problem.request.tol)
        estimates = Estimates(
            names=cls.parameter_names(problem.design.names, tuple(sample.totals), sample.has_counts),
            values=likelihood.to_coefficients @ best.parameters,
            root=times(likelihood.to_coefficients, best.root),
            scale=1.0,
            df=np.inf,
            estimability=model.estimability(columns),
        )
        runaway: Array = np.empty(0, np.intp)
        if best.runaway is not None:
            lengths = model.by_parameter(likelihood.solution.lengths)
            runaway = runaway_positions(likelihood.to_coefficients @ best.runaway, lengths)
        return cls(
            request=problem.request,
            spec=problem.spec,
            estimates=estimates,
            counts=problem.survey.counts,
            response_name=column_label(problem.design.terms.variables[0]),
            pieces=sample.pieces,
            model=model,
            categories=tuple(sample.totals),
            has_counts=sample.has_counts,
            has_offset_matrix=sample.offset_columns > 1,
            totals=np.array(list(sample.totals.values())),
            column_estimability=columns,
            deviance=best.deviance,
            iterations=best.iterations,
            converged=best.converged,
            runaway=tuple(estimates.kept_names[j] for j in runaway),
            separated=best.separated,
        )

    @staticmethod
    @abstractmethod
    def parameter_names(columns: Sequence[str], categories: Sequence[str], has_counts: bool) -> list[str]:
        """R's names for all the parameters, from those of the design's columns."""

    def sample(self, request: Request, terms: Terms | None = None) -> Sample:
        return prepare_sample(request, terms, self.is_ordered)

    def likelihood(self, purpose: str) -> Likelihood:
        """The fit's own rows, ready to be fitted again."""
        self.rows(purpose)
        return Likelihood.of(self.sample(self.request, self.terms), self.model)

    @property
    def n(self) -> int:
        """The number of cases. Weights that are not whole can make it a fraction."""
        cases = float(self.totals.sum())
        is_whole = cases < EXACT_INTEGERS and abs(round(cases) - cases) < 1e-12 * cases
        return round(cases) if is_whole else cast(int, cases)

    @property
    def df_residual(self) -> int:
        """The cases less the parameters, but not below zero: small weights can add up to very few cases."""
        return max(self.n - self.rank, 0)

    @property
    def assign(self) -> Array:
        return self.model.by_parameter(self.design.assign)

    def log_likelihood(self) -> float:
        return -self.deviance / 2

    def parameter_count(self) -> int:
        return self.rank

    @property
    def distribution(self) -> str:
        return "multinomial"

    def require_comparable_with(self, other: Fit) -> None:
        super().require_comparable_with(other)
        if self.fingerprints[-1] != other.fingerprints[-1]:
            raise LmpyError("the weights differ between the models, so their likelihoods cannot be compared")

    @property
    def r_shortfall(self) -> float:
        return max(ERROR_SHARE, (DEVIANCE_SHARE * self.deviance) ** 0.5)

    @property
    def trouble(self) -> tuple[str, ...]:
        if self.separated:
            example = "a level has no cases of some category"
            return (separation_message(self, self.runaway, example, self.sound_under_separation),)
        messages = []
        if not self.converged:
            messages.append(f"{self.request.function}: algorithm did not converge in {self.iterations} iterations")
        if self.runaway:
            messages.append(
                f"fitted probabilities numerically 0 or 1 occurred: the data are separated or nearly so, and the "
                f"estimates of {listing(self.runaway)} may be infinite. Look for extreme rows and empty cells"
            )
        return tuple(messages)

    def estimating_equations(self) -> CategoryEquations:
        kept = np.flatnonzero(~self.column_estimability.aliased)
        return CategoryEquations(self.estimates.covariance, self.model, self.estimates.values, kept)

    def response_structure(self) -> MeanStructure:
        return self.mean_structure("prob")

    def table_statistics(self) -> dict[str, float]:
        """The number of observations here is that of the cases."""
        statistics = {
            "nobs": self.n,
            "logLik": self.log_likelihood(),
            "AIC": self.aic(),
            "BIC": self.bic(),
            "deviance": self.deviance,
            "df.residual": self.df_residual,
        }
        if self.terms.intercept and not self.terms.offsets and self.spec.offset is None:
            statistics["null.deviance"] = float(-2 * self.totals @ np.log(self.totals / self.totals.sum()))
        return statistics

    @property
    @abstractmethod
    def departure_from_r(self) -> str | None:
        """Why R's numbers for this very model are known to be wrong, for a comparison that fails."""

    def _r_call(self, package: str, arguments: dict[str, str]) -> RCall:
        if self.request.selection.offset is not None:
            raise LmpyError(f"R's {self.request.function} has no `offset` argument; write offset(...) in the formula")
        return RCall(package, self.request.function, arguments)


@ieee
def probabilities_and_slopes(model: CategoryModel, predictors: Array) -> tuple[Array, Array]:
    """Return the probabilities and their derivatives with the rows first, for a `MeanStructure`."""
    by_predictor = np.ascontiguousarray(predictors.T)
    return model.probabilities(by_predictor).T, model.probability_slopes(by_predictor).transpose(2, 0, 1)


def warn_of_empty_categories(sample: Sample) -> None:
    if sample.empty:
        labels = " ".join(f"‘{label}’" for label in sample.empty[:10]) + " ..." * (len(sample.empty) > 10)
        subject = f"group {labels} is" if len(sample.empty) == 1 else f"groups {labels} are"
        warn(f"{subject} empty: the rows used have no such cases, so the model is of the other categories")


@dataclass(frozen=True, eq=False)
class CategoryEquations(EstimatingEquations):
    """The scores for robust covariances, which are those of the same data with a row for each case."""

    model: CategoryModel
    parameters: Array
    #: The design's columns that are not aliased.
    kept: Array

    def scores(self, cases: Cases, with_leverages: bool = False) -> Iterator[Scores]:
        """A row's score is scaled so that its square counts each of its cases once."""
        if with_leverages:
            raise LmpyError('a model of categories has no leverages, which HC2 to HC4 need; use type="HC0" or "HC1"')
        for positions, batch in batches_of(cast(CategoryCases, cases), self.kept):
            if batch.outcome.ndim == 1:
                yield Scores(positions, self._scaled(batch, np.sqrt(batch.weights)))
                continue
            for category, shares in enumerate(shares_of(batch.outcome, self.model.categories)):
                alike = batch._replace(outcome=np.full(len(shares), category))
                yield Scores(positions, self._scaled(alike, np.sqrt(batch.weights * shares)))

    def all_scores(self, cases: Cases) -> Array:
        if cases.rows.weights is not None and not np.isin(cases.rows.weights, (0, 1)).all():
            raise LmpyError("a series needs one case in each row, so it cannot have case weights or counts")
        return self._row_totals(cases)

    def cluster_sums(self, cases: Cases) -> Callable[[Array], Array]:
        columns = self._row_totals(cases).T
        return lambda clusters: np.array([np.bincount(clusters, column) for column in columns]).T

    def _row_totals(self, cases: Cases) -> Array:
        """The summed scores of each row's cases."""
        totals = np.empty((len(cases.frame), len(self.parameters)), order="F")
        for positions, batch in batches_of(cast(CategoryCases, cases), self.kept):
            totals[positions] = self._scaled(batch, batch.weights)
        return cases.of_counted(totals)

    def _scaled(self, batch: Batch, multiples: Array) -> Array:
        return np.where(multiples > 0, self.model.case_scores(self.parameters, batch) * multiples, 0).T
