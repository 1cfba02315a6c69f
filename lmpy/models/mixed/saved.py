"""A mixed model, as a file holds it. Each level's label and effects are there; the sums over its rows are not."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from lmpy.arrays import Array
from lmpy.data.values import Value, coded
from lmpy.design.spec import Spec
from lmpy.expressions.learned import Learned
from lmpy.fitting.estimates import Estimates
from lmpy.models.mixed.design import CodedTerm
from lmpy.models.mixed.engine.degrees import KenwardRoger, Satterthwaite
from lmpy.models.mixed.fit import MixedFit, TermEstimates
from lmpy.models.mixed.grouping import GroupingFactor
from lmpy.models.mixed.model import MixedModel, build_lmer
from lmpy.models.mixed.terms import RandomTerm
from lmpy.saving.fits import SavedEstimates, SavedFit
from lmpy.saving.learned import SavedValue
from lmpy.saving.records import Code, Record, require_shapes
from lmpy.saving.registry import saves
from lmpy.saving.specs import SavedSpec


class _Grouping(Record):
    variables: list[Code]
    #: Each variable's value in each level.
    values: list[SavedValue]

    @staticmethod
    def of(grouping: GroupingFactor) -> _Grouping:
        return _Grouping(list(map(Code, grouping.variables)), [SavedValue.of(_used(each)) for each in grouping.values])

    def restored(self) -> GroupingFactor:
        values = tuple(each.restored() for each in self.values)
        if len(values) != len(self.variables) or len({each.data.shape for each in values}) != 1:
            raise ValueError("one of its grouping factors lacks levels")
        return GroupingFactor(tuple(each.node for each in self.variables), values)


def _used(value: Value) -> Value:
    """Without the labels of rows that the fit left out. Integers too long for an array become their labels."""
    if not (value.is_coded or value.data.dtype == object):
        return value
    return coded("factor", np.arange(len(value)), value.strings())


class _Term(Record):
    #: What stands before the bar, and its columns.
    spec: SavedSpec
    #: The place of its grouping factor among the model's.
    grouping: int
    standardiser: Array
    covariance: Array
    rank: int
    effects: Array
    conditional_covariances: Array

    @staticmethod
    def of(term: TermEstimates, grouping: int, spec: Spec) -> _Term:
        own = replace(spec, design=term.coded.design, learned=Learned(), offset=None, constants={})
        return _Term(
            spec=SavedSpec.of(own, 0),
            grouping=grouping,
            standardiser=term.coded.standardiser,
            covariance=term.covariance,
            rank=term.rank,
            effects=term.effects,
            conditional_covariances=term.conditional_covariances,
        )

    def restored(self, grouping: GroupingFactor, spec: Spec) -> TermEstimates:
        design = self.spec.restored({}, spec.options).design
        size = len(design.names)
        require_shapes(
            "random effects",
            (self.standardiser, (size, self.standardiser.shape[-1])),
            (self.covariance, (size, size)),
            (self.effects, (len(grouping), size)),
            (self.conditional_covariances, (len(grouping), size, size)),
        )
        term = CodedTerm(
            RandomTerm(design.terms.formula.right, grouping.variables), design, grouping, self.standardiser
        )
        return TermEstimates(term, self.covariance, self.rank, self.effects, self.conditional_covariances)


class _KenwardRoger(Record):
    root: Array
    scale: float
    errors: Array
    widening: Array

    @staticmethod
    def of(estimates: Estimates) -> _KenwardRoger:
        rule = estimates.approximate_df
        assert isinstance(rule, KenwardRoger)
        return _KenwardRoger(estimates.root, estimates.scale, rule.errors, rule.widening)

    def restored(self, estimates: Estimates) -> Estimates:
        square = estimates.root.shape
        require_shapes(
            "tests", (self.root, square), (self.widening, square), (self.errors, (len(self.errors), *square))
        )
        rule = KenwardRoger(self.errors, self.widening)
        return replace(estimates, root=self.root, scale=self.scale, approximate_df=rule)


@dataclass(frozen=True, eq=False)
class _LoadedExtras:
    deviance: float
    kenward_roger: Estimates | None
    unweighted_triangle: Array


@saves(MixedModel, "lmer")
class SavedLmer(Record):
    fit: SavedFit
    estimates: SavedEstimates
    satterthwaite_errors: Array
    #: None if there is no REML optimum.
    kenward_roger: _KenwardRoger | None
    groupings: list[_Grouping]
    terms: list[_Term]
    reml: bool
    criterion: float
    #: At the maximum of the ordinary likelihood.
    deviance: float
    converged: bool
    confounded: list[str]
    unweighted_triangle: Array

    @classmethod
    def of(cls, model: MixedModel) -> Self:
        fit = model._fit
        extras = fit.further_results()
        rule = fit.estimates.approximate_df
        assert isinstance(rule, Satterthwaite)
        groupings = list(dict.fromkeys(term.coded.grouping for term in fit.random))
        return cls(
            fit=SavedFit.of(fit),
            estimates=SavedEstimates.of(fit.estimates),
            satterthwaite_errors=rule.errors,
            kenward_roger=None if extras.kenward_roger is None else _KenwardRoger.of(extras.kenward_roger),
            groupings=list(map(_Grouping.of, groupings)),
            terms=[_Term.of(term, groupings.index(term.coded.grouping), fit.spec) for term in fit.random],
            reml=fit.reml,
            criterion=fit.criterion,
            deviance=extras.deviance,
            converged=fit.converged,
            confounded=list(fit.confounded),
            unweighted_triangle=extras.unweighted_triangle,
        )

    def restored(self, env: Mapping[str, Any]) -> MixedModel:
        shared = self.fit.arguments(env)
        estimates = self.estimates.restored()
        errors = self.satterthwaite_errors
        triangle = self.unweighted_triangle
        require_shapes(
            "tests", (errors, (len(errors), *estimates.root.shape)), (triangle, (len(triangle), len(estimates.names)))
        )
        groupings = [each.restored() for each in self.groupings]
        kenward_roger = None if self.kenward_roger is None else self.kenward_roger.restored(estimates)
        fit = MixedFit(
            **shared,
            estimates=replace(estimates, approximate_df=Satterthwaite(errors)),
            random=[term.restored(groupings[term.grouping], shared["spec"]) for term in self.terms],
            reml=self.reml,
            criterion=self.criterion,
            converged=self.converged,
            confounded=self.confounded,
            extras=_LoadedExtras(self.deviance, kenward_roger, triangle),
        )
        return MixedModel([fit], partial(build_lmer, self.reml))
