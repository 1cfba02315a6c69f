"""Which `Error()` designs have adjusted means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import Estimates, FReference
from lmpy.fitting.predictors import columns_behind, tallied
from lmpy.models.aov.strata import Stratum, is_balanced
from lmpy.models.lm.fit import LeastSquaresFit


def require_balance(fit: LeastSquaresFit, strata: Sequence[Stratum], purpose: str) -> None:
    counts = [table for table in fit.predictors.counts if np.ptp(table.weights)]
    causes = [f"the units of stratum '{stratum.name}' differ in size" for stratum in strata if not stratum.balanced]
    for label, term in zip(fit.terms.labels, fit.terms.terms, strict=True):
        names = set(columns_behind(fit.spec, term))
        for table in (table for table in counts if names <= set(table.names) and set(term) <= set(fit.design.factors)):
            numbers = [own for name, own in zip(table.names, table.cells.T, strict=True) if name in names]
            if np.ptp(tallied(tuple(names), numbers, table.weights).weights):
                causes.append(f"the cells of '{label}' differ in size")
    if not is_balanced(fit, strata):
        homes = Counter(source.label for stratum in strata for source in stratum.sources)
        causes.append(f"'{homes.most_common(1)[0][0]}' is estimated in more than one stratum")
    if causes:
        raise LmpyError(
            f"{purpose} needs a balanced Error() design, and this one is unbalanced: {causes[0]}. "
            "Unbalanced data calls for a mixed model, which lmpy does not fit"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class StrataFit(LeastSquaresFit):
    """The least-squares fit that ignores the strata, with its projection on each of them."""

    strata: Sequence[Stratum]

    @staticmethod
    def of(fit: LeastSquaresFit, strata: Sequence[Stratum]) -> StrataFit:
        return StrataFit(**{each.name: getattr(fit, each.name) for each in fields(fit)}, strata=strata)

    def estimates_for_means(self, ddf: str | None = None) -> Estimates:
        """In a balanced design, least squares is right whatever the strata's variances, and each adds its own part."""
        estimates = super().estimates_for_means(ddf)
        strata = self.strata
        require_balance(self, strata, "emmeans")
        roots = [estimates.root @ (stratum.projection[:, estimates.kept] @ estimates.root).T for stratum in strata]
        if strata[0].name == INTERCEPT and len(strata) > 1:
            # The grand mean varies as the largest units do.
            roots = [np.hstack(roots[:2]), *roots[2:]]
            strata = strata[1:]
        # A stratum without residuals has no variance, and `StrataDf` marks what draws on it.
        deviations = [np.sqrt(stratum.variance) if stratum.residual.df else 1 for stratum in strata]
        root = np.hstack([deviation * own for deviation, own in zip(deviations, roots, strict=True)])
        ends = np.cumsum([own.shape[1] for own in roots])
        rule = StrataDf(ends, np.array([stratum.residual.df for stratum in strata]))
        return replace(estimates, root=root, scale=1.0, approximate_df=rule)


@dataclass(frozen=True, eq=False)
class StrataDf:
    """Satterthwaite's degrees of freedom, for a variance that is a sum of the strata's mean squares."""

    #: Where each stratum's columns of the covariance's root end.
    ends: Array
    df: Array
    method: str = ""

    @ieee
    def of_contrasts(self, rows: Array) -> Array:
        shares = np.array([np.einsum("ij,ij->i", own, own) for own in np.split(rows, self.ends[:-1], axis=1)])
        # A stratum that a contrast misses, but for rounding, needs no variance of its own.
        drawn_on = shares > 1e-18 * shares.sum(axis=0)
        spread = np.where(drawn_on, shares**2 / np.where(self.df, self.df, np.nan)[:, None], 0)
        return (shares.sum(axis=0) ** 2 / spread.sum(axis=0)).round(10)

    def of_hypothesis(self, rows: Array) -> FReference:
        """As in emmeans, the least of the contrasts' own."""
        return FReference(float(self.of_contrasts(rows).min()))
