"""What adjusted means and average effects take from a fit of any kind."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lmpy.arrays import Array
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.fitting.mean_structure import MeanStructure
from lmpy.inference.coefficients import Covariance, adjusted_estimates


@dataclass(frozen=True, eq=False)
class MeanModel:
    """A fit, with the estimates and the mean structure that the user's arguments choose."""

    fit: Fit
    estimates: Estimates
    structure: MeanStructure

    @staticmethod
    def of(
        model: FittedModel,
        purpose: str,
        vcov: Covariance = None,
        mode: str | None = None,
        ddf: str | None = None,
        on_response_scale: bool = False,
    ) -> MeanModel:
        """Take the estimates and the mean structure from the user's `model`.

        `on_response_scale` makes the response's own means the default, in place of emmeans' default `mode`.
        """
        fit = unwrap(model, purpose, Trait.MEANS)
        if vcov is not None and Trait.ESTIMATES not in model._kind.traits:
            raise LmpyError(f"'vcov' cannot be used with {model._kind.description}, whose errors have several sources")
        estimates = fit.estimates_for_means(ddf)
        if vcov is not None and estimates.approximate_df and estimates.approximate_df.method == "kenward-roger":
            # Kenward and Roger's method changes the covariance, so as in R it gives way to the user's.
            estimates = fit.estimates_for_means("Satterthwaite")
        structure = fit.response_structure() if mode is None and on_response_scale else fit.mean_structure(mode)
        fit.warn_of_trouble()
        return MeanModel(fit, adjusted_estimates(model, estimates, vcov, None), structure)

    @property
    def coefficients(self) -> Array:
        """A row of coefficients of the design's columns for each linear predictor. Aliased ones count as zero."""
        values = self.estimates.padded(self.estimates.values, 0)
        return values[None] if self.structure.loadings is None else self.structure.loadings @ values

    @property
    def offset_loadings(self) -> Array:
        """What each linear predictor gains from one unit of offset."""
        loadings = self.structure.loadings
        given = self.structure.offset_loadings
        return np.ones(1 if loadings is None else len(loadings)) if given is None else given

    def on_coefficients(self, gradients: Array) -> Array:
        """Turn derivatives by `coefficients`, in the last two axes, into derivatives by the fit's own coefficients."""
        loadings = self.structure.loadings
        return gradients[..., 0, :] if loadings is None else np.tensordot(gradients, loadings, 2)
