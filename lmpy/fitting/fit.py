"""The frozen record of one fit, and the questions that shared code may ask of any kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks, InMemory
from lmpy.design.coding import Design
from lmpy.design.spec import Spec
from lmpy.design.survey import Counts
from lmpy.errors import LmpyError, warn
from lmpy.expressions.learned import Learned
from lmpy.fitting import digest
from lmpy.fitting.cases import AbsentRows, Cases, needs_rows
from lmpy.fitting.digest import Digest, ShownResiduals
from lmpy.fitting.equations import EstimatingEquations, NormalEquations
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.influence import Influence, PlotStyle
from lmpy.fitting.mean_structure import MeanStructure
from lmpy.fitting.predictors import Predictors, describe_predictors
from lmpy.fitting.request import Request
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Node
from lmpy.linalg.solve import Solution
from lmpy.settings import in_force
from lmpy.validation import non_negative

#: Rounding errors in a fit stay below this share of the response's length.
NOISE = 1e-13


class RCall(NamedTuple):
    """How R fits the same model."""

    package: str
    function: str
    #: The arguments other than the formula, the data and those that choose rows. Each is R code, in which any text of
    #: the user's is a quoted string.
    arguments: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Choice:
    """How a fit's terms were chosen from its rows, so that cross-validation can choose again from other rows."""

    #: The fit that the first search began from. A pickle drops it, and so the columns that only it uses.
    start: Fit | None
    #: Each search in turn, from a fit to the one that it chooses.
    searches: tuple[Callable[[Fit], Fit], ...] = ()
    #: The variables that the searches may add.
    candidates: tuple[Node, ...] = ()

    @staticmethod
    def after(fit: Fit, search: Callable[[Fit], Fit], candidates: Iterable[Node] = ()) -> Choice:
        """Record that `search` was applied to `fit`, which may itself have come from a search."""
        former = fit.choice or Choice(fit)
        return Choice(former.start, (*former.searches, search), (*former.candidates, *candidates))

    def __reduce__(self) -> tuple[Any, ...]:
        return Choice, (None,)


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(ABC):
    """A model's specification and estimates, and its rows unless it was loaded from a file.

    A kind of model overrides the methods that it can answer. The others raise an error.
    """

    #: For messages, such as "a glm".
    description: ClassVar[str]
    #: The default `test` of `linear_hypothesis`.
    wald_test: ClassVar[str] = "F"
    #: The default `type` of `vcov_hc`.
    hc_type: ClassVar[str] = "HC0"
    #: The default `type` of `vcov_cl`, and whether it may be HC2 or HC3.
    cluster_type: ClassVar[str] = "HC0"
    has_cluster_leverages: ClassVar[bool] = False
    #: Whether `outlier_test` refers a studentized residual to t, and not to the normal distribution.
    tests_outliers_by_t: ClassVar[bool] = True
    #: Whether `lrtest` and `waldtest` can make the next model from a formula such as ". ~ . - x".
    takes_changed_formula: ClassVar[bool] = True
    #: Whether emmeans shows degrees of freedom, or NA.
    shows_df: ClassVar[bool] = True
    plot_style: ClassVar[PlotStyle] = PlotStyle()

    request: Request
    spec: Spec
    estimates: Estimates
    counts: Counts
    response_name: str
    #: The rows with their residuals: one piece in memory, or one for each partition.
    pieces: Chunks[Cases]
    #: Summaries that stand in for the rows once they are gone.
    digest: Digest = field(default_factory=Digest)
    #: None unless a search, such as `step`, chose the terms.
    choice: Choice | None = None

    # What every fit knows.

    @property
    def design(self) -> Design:
        return self.spec.design

    @property
    def terms(self) -> Terms:
        return self.spec.design.terms

    @property
    def n(self) -> int:
        return self.counts.observations

    @property
    def rank(self) -> int:
        return self.estimates.rank

    @property
    def df_residual(self) -> int:
        return self.n - self.rank

    @property
    def coefficients(self) -> Array:
        """All of them, with NaN for an aliased one."""
        return self.estimates.padded(self.estimates.values)

    @property
    def assign(self) -> Array:
        """The term of each coefficient, from 1. An intercept has 0."""
        return self.design.assign

    @cached_property
    def spread(self) -> ShownResiduals:
        return self.digest.spread or digest.residual_spread(self.pieces, self.df_residual)

    @cached_property
    def column_means(self) -> Array:
        known = self.digest.column_means
        return digest.column_sums(self.pieces) / self.counts.rows if known is None else known

    @cached_property
    def fingerprints(self) -> Array:
        known = self.digest.fingerprints
        return digest.fingerprints(self.pieces) if known is None else known

    @property
    def row_request(self) -> Request:
        """The request whose data the design's rows come from. It is the user's, unless the kind reshapes the data."""
        return self.request

    @cached_property
    def predictors(self) -> Predictors:
        with in_force(self.request.options):
            return self.digest.predictors or describe_predictors(
                self.row_request, self.spec, self.rows("a reference grid")
            )

    @property
    def has_rows(self) -> bool:
        return not isinstance(self.pieces, AbsentRows)

    def rows(self, purpose: str) -> Chunks[Cases]:
        """Return the rows for a `purpose` that can work a partition at a time, or refuse if there are none."""
        if not self.has_rows:
            raise needs_rows(purpose)
        return self.pieces

    def cases(self, purpose: str) -> Cases:
        """Return the rows for a `purpose` that needs them all in memory, or refuse."""
        pieces = self.rows(purpose)
        if not isinstance(pieces, InMemory):
            raise LmpyError(f"{purpose} needs the data in memory; fit on data.compute(), or on a sample of it")
        cases: Cases = pieces.piece
        return cases

    def for_display(self, kept: Digest) -> Self:
        """Return a copy that holds just enough to print: no rows, and nothing that only new data needs."""
        spec = replace(self.spec, learned=Learned(), constants={})
        request = self.request.without_rows()
        return replace(self, request=request, spec=spec, pieces=AbsentRows(), digest=kept, choice=None)

    @classmethod
    def extending(cls, fit: Fit, **own: Any) -> Self:
        """Make a fit of this class from a `fit` of a parent class, and the values of its `own` further fields."""
        return cls(**{each.name: getattr(fit, each.name) for each in fields(fit)} | own)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only the columns that the model uses."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return state | {"request": self.request.cut_to(self.terms, self.spec.learned)}

    def refuse(self, purpose: str) -> NoReturn:
        raise LmpyError(f"{purpose} is not defined for {self.description}")

    # Fitting again.

    @abstractmethod
    def refit(self, request: Request, terms: Terms | None = None) -> Fit:
        """Fit another request in the way that this one was fitted, under these `terms` in place of its own if given."""

    def refit_to_other_rows(self, request: Request) -> Fit:
        """Do as `refit`, but reuse nothing that was estimated from this fit's rows, such as weights."""
        return self.refit(request)

    @property
    def variance_model(self) -> Fit | None:
        """The regression of log variance that the weights came from, if they were estimated."""
        return None

    def r_call(self) -> RCall:
        self.refuse("run_in_r")

    @property
    def trouble(self) -> tuple[str, ...]:
        """Why the estimates cannot be taken at face value, as under separation."""
        return ()

    @property
    def r_shortfall(self) -> float:
        """How far R's estimates may be from these, in standard errors, because its optimiser stops early."""
        return 0

    def warn_of_trouble(self) -> None:
        for message in self.trouble:
            warn(message)

    # The likelihood, and comparisons of models.

    def log_likelihood(self) -> float:
        self.refuse("the likelihood")

    def parameter_count(self) -> int:
        """Return the degrees of freedom of the log-likelihood, as in R's `logLik`."""
        self.refuse("the likelihood")

    def aic(self, k: float = 2) -> float:
        return -2 * self.log_likelihood() + non_negative("k", k) * self.parameter_count()

    def bic(self) -> float:
        return self.aic(np.log(self.n))

    def require_likelihood(self, purpose: str) -> None:
        """Refuse a likelihood ratio test, if this fit has no likelihood to make one of."""
        self.log_likelihood()

    @property
    def distribution(self) -> str:
        """The name of the response's distribution. Likelihoods compare only under the same one."""
        self.refuse("a comparison of fits")

    def require_comparable_with(self, other: Fit) -> None:
        """Refuse another fit to the same rows if its likelihood or deviance cannot be compared with this one's."""
        if self.distribution != other.distribution:
            names = f"{self.distribution}, {other.distribution}"
            raise LmpyError(f"the families differ between the models ({names}), so neither is nested in the other")

    @property
    def assumptions(self) -> Hashable:
        """What fits must share, beside their rows and offsets, for one to be nested in the other."""
        return type(self)

    # Tests and intervals.

    @property
    def wald_estimates(self) -> Estimates:
        """The estimates, with the degrees of freedom that `coeftest` and Wald intervals take by default."""
        return self.estimates

    @property
    def coeftest_names(self) -> list[str] | None:
        """The coefficients that `coeftest` lists, if it is not all of them."""
        return None

    def estimating_equations(self) -> EstimatingEquations:
        self.refuse("a robust covariance")

    def influence(self, purpose: str) -> Influence:
        self.refuse(purpose)

    def coefficient_noise(self) -> Array | None:
        """How large each kept coefficient may be and still be only rounding noise, if that is known."""
        return None

    # Means and predictions.

    def mean_structure(self, mode: str | None = None) -> MeanStructure:
        """Describe how emmeans gets means from the coefficients.

        A `mode` of None is R's default for the kind of model.
        """
        if mode is not None:
            self.refuse("`mode`")
        return MeanStructure(link=self.estimates.link)

    def response_structure(self) -> MeanStructure:
        """Return the mean structure for effects on the scale of the response."""
        return self.mean_structure()

    def estimates_for_means(self, ddf: str | None = None) -> Estimates:
        """Return the estimates with the covariance and df that emmeans uses.

        `ddf` names a way to approximate the df.
        """
        if ddf is not None:
            self.refuse("`ddf`")
        return self.estimates

    @property
    def has_prediction_intervals(self) -> bool:
        """Whether the fit itself knows how a new row's response varies about its mean."""
        return False

    # Reports.

    def glance(self) -> pd.DataFrame:
        """broom's one row."""
        self.refuse("glance")

    def table_statistics(self) -> dict[str, float]:
        """What `regression_table` may show below the coefficients, under broom's names."""
        row = self.glance()
        return dict(zip(row.columns.tolist(), row.to_numpy(float)[0], strict=True)) | {"df.residual": self.df_residual}

    def table_rows(self) -> dict[str, float]:
        """This kind's own rows of `regression_table`, such as variance components, by label. An int is a count."""
        return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class QRFit(Fit):
    """A fit that ends in a weighted least-squares step, as lm, glm and rlm do. Its QR decomposition gives leverages."""

    hc_type = "HC3"

    solution: Solution
    #: The triangle of the weighted [design | response], aliased columns included.
    triangle: Array
    #: The square root of the residual sum of squares, which can itself overflow.
    residual_norm: np.float64

    @property
    @ieee
    def rss(self) -> np.float64:
        return self.residual_norm**2

    @property
    def sigma(self) -> np.float64:
        return np.float64(self.estimates.scale)

    def estimating_equations(self) -> NormalEquations:
        return NormalEquations(self.solution.inverse.T, self.solution)

    def influence(self, purpose: str) -> Influence:
        return self._influence(Influence, purpose)

    def _influence(self, kind: Callable[..., Influence], purpose: str) -> Influence:
        return kind(self.cases(purpose), self.estimating_equations(), self.sigma, self.residual_norm, self.df_residual)

    @ieee
    def coefficient_noise(self) -> Array:
        """A coefficient is rounding noise if its column's whole contribution to the fitted values is."""
        return NOISE * self.solution.fitted_norm / self.solution.lengths
