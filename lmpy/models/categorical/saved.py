"""A fit of categories, as a file holds it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from lmpy.arrays import Array
from lmpy.fitting.estimates import Estimability, Estimates
from lmpy.models.categorical.fit import CategoricalFit
from lmpy.models.categorical.latent import METHODS
from lmpy.models.categorical.multinom import UnorderedModel, build_multinom
from lmpy.models.categorical.ordered import OrderedFit
from lmpy.models.categorical.polr import SAVED_LEVEL, OrderedModel, build_polr
from lmpy.models.categorical.probabilities import CategoryModel, Cumulative, Multinomial
from lmpy.models.categorical.unordered import UnorderedFit
from lmpy.saving.fits import SavedFit, digest_of
from lmpy.saving.records import Record, require_shapes
from lmpy.saving.registry import saves

# Profile limits are worked out for the file if the rows times the slopes are at most this, which takes under a second.
_MOST_PROFILED = 200_000
_LEAST_ROWS_COUNTED = 4_000


class SavedCategoricalFit(Record):
    fit: SavedFit
    categories: tuple[str, ...]
    totals: Array
    has_counts: bool
    has_offset_matrix: bool
    #: The parameters that are not aliased, and a root of their covariance.
    values: Array
    root: Array
    #: These three are of the design's columns.
    aliased: Array
    aliasing: Array
    aliased_sizes: Array
    deviance: float
    iterations: int
    converged: bool
    runaway: tuple[str, ...]
    separated: bool

    @staticmethod
    def of(fit: CategoricalFit) -> SavedCategoricalFit:
        return SavedCategoricalFit(
            fit=SavedFit.of(fit, digest_of(fit, residuals=False)),
            categories=fit.categories,
            totals=fit.totals,
            has_counts=fit.has_counts,
            has_offset_matrix=fit.has_offset_matrix,
            values=fit.estimates.values,
            root=fit.estimates.root,
            aliased=fit.column_estimability.aliased,
            aliasing=fit.column_estimability.aliasing,
            aliased_sizes=fit.column_estimability.sizes,
            deviance=fit.deviance,
            iterations=fit.iterations,
            converged=fit.converged,
            runaway=fit.runaway,
            separated=fit.separated,
        )

    def arguments(self, env: Mapping[str, Any], kind: type[CategoricalFit], model: CategoryModel) -> dict[str, Any]:
        """The keyword arguments for this kind of fit, apart from its own."""
        columns = self.fit.spec.names
        if self.aliased.dtype != bool or self.aliased.shape != (len(columns),):
            raise ValueError("it does not say which of its columns are aliased")
        if len(set(self.categories)) != len(self.categories) or len(self.categories) < 2:
            raise ValueError("it needs two or more different categories")
        aliased = int(self.aliased.sum())
        count = model.parameter_count(len(columns) - aliased)
        require_shapes(
            "estimates",
            (self.values, (count,)),
            (self.root, (count, count)),
            (self.aliasing, (len(columns) - aliased, aliased)),
            (self.aliased_sizes, (aliased,)),
            (self.totals, (len(self.categories),)),
        )
        if not ((self.totals > 0) & (self.totals < np.inf)).all():
            raise ValueError("one of its categories has no cases")
        estimability = Estimability(self.aliased, self.aliasing, self.aliased_sizes, self.fit.request.tol)
        names = kind.parameter_names(columns, self.categories, self.has_counts)
        return self.fit.arguments(env) | {
            "estimates": Estimates(names, self.values, self.root, 1.0, np.inf, model.estimability(estimability)),
            "model": model,
            "categories": self.categories,
            "totals": self.totals,
            "has_counts": self.has_counts,
            "has_offset_matrix": self.has_offset_matrix,
            "column_estimability": estimability,
            "deviance": self.deviance,
            "iterations": self.iterations,
            "converged": self.converged,
            "runaway": self.runaway,
            "separated": self.separated,
        }


@saves(OrderedModel, "polr")
class SavedPolr(Record):
    fit: SavedCategoricalFit
    method: str
    #: The 95% profile limits of each slope that is not aliased. None if they would have taken long to work out.
    profile: Array | None

    @classmethod
    def of(cls, model: OrderedModel) -> Self:
        fit = model._fit
        profile = model._fit.saved_profile
        if fit.has_rows and max(fit.counts.rows, _LEAST_ROWS_COUNTED) * fit.slope_count <= _MOST_PROFILED:
            profile = fit.profile_limits(range(fit.slope_count), SAVED_LEVEL)
        return cls(SavedCategoricalFit.of(fit), model.method, profile)

    def restored(self, env: Mapping[str, Any]) -> OrderedModel:
        if self.method not in METHODS:
            raise ValueError(f"this lmpy knows no method {self.method!r}")
        latent = METHODS[self.method]
        fit = OrderedFit(**self.fit.arguments(env, OrderedFit, Cumulative(len(self.fit.categories), latent)))
        require_shapes("profile limits", (self.profile, (fit.slope_count, 2)))
        return OrderedModel([replace(fit, saved_profile=self.profile)], partial(build_polr, latent))


@saves(UnorderedModel, "multinom")
class SavedMultinom(Record):
    fit: SavedCategoricalFit

    @classmethod
    def of(cls, model: UnorderedModel) -> Self:
        return cls(SavedCategoricalFit.of(model._fit))

    def restored(self, env: Mapping[str, Any]) -> UnorderedModel:
        fit = UnorderedFit(**self.fit.arguments(env, UnorderedFit, Multinomial(len(self.fit.categories))))
        return UnorderedModel([fit], build_multinom)
