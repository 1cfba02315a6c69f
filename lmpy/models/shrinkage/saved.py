"""Ridge and component regressions, as a file holds them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from lmpy.arrays import Array
from lmpy.models.lm.saved import SavedLeastSquares
from lmpy.models.shrinkage.component_fit import ComponentRule
from lmpy.models.shrinkage.pcr import ComponentRegression, build_pcr
from lmpy.models.shrinkage.ridge import RidgePath, build_ridge
from lmpy.models.shrinkage.rotation import Rotation
from lmpy.saving.records import Record, require_shapes
from lmpy.saving.registry import saves


@saves(RidgePath, "ridge")
class SavedRidge(Record):
    fit: SavedLeastSquares
    lambdas: Array

    @classmethod
    def of(cls, model: RidgePath) -> Self:
        return cls(SavedLeastSquares.of(model._fits[0]), model._lambdas)

    def restored(self, env: Mapping[str, Any]) -> RidgePath:
        require_shapes("penalties", (self.lambdas, (self.lambdas.size,)))
        return RidgePath([self.fit.restored(env)], partial(build_ridge, self.lambdas), _lambdas=self.lambdas)


@saves(ComponentRegression, "pcr")
class SavedPcr(Record):
    #: The least-squares fits on the predictors, and on the components that are kept.
    fit: SavedLeastSquares
    on_scores: SavedLeastSquares
    #: The arguments of `pcr`.
    ncomp: int | None
    variance: float | None
    eigenvalue: float | None
    scale: bool
    #: The components of the predictors.
    sdev: Array
    loadings: Array
    centres: Array
    spreads: Array | None

    @classmethod
    def of(cls, model: ComponentRegression) -> Self:
        rule = model._rule
        rotation = model._rotation
        assert rotation.centres is not None, "pcr always centres"
        return cls(
            fit=SavedLeastSquares.of(model._on_predictors),
            on_scores=SavedLeastSquares.of(model._on_components),
            ncomp=rule.ncomp,
            variance=rule.variance,
            eigenvalue=rule.eigenvalue,
            scale=rule.scale,
            sdev=rotation.sdev,
            loadings=rotation.loadings,
            centres=rotation.centres,
            spreads=rotation.spreads,
        )

    def restored(self, env: Mapping[str, Any]) -> ComponentRegression:
        fits = [self.fit.restored(env), self.on_scores.restored(env)]
        predictors = len(fits[0].design.names) - 1
        require_shapes(
            "components",
            (self.sdev, (self.sdev.size,)),
            (self.loadings, (predictors, self.sdev.size)),
            (self.centres, (predictors,)),
            (self.spreads, (predictors,)),
        )
        rule = ComponentRule(self.ncomp, self.variance, self.eigenvalue, self.scale)
        rotation = Rotation(self.sdev, self.loadings, self.centres, self.spreads)
        return ComponentRegression(fits, partial(build_pcr, rule), _rule=rule, _rotation=rotation)
