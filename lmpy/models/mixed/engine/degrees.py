"""Denominator degrees of freedom by the methods of Satterthwaite and of Kenward and Roger.

Both ask how much the estimated covariance of the fixed effects would vary from one sample to the next. See Fai and
Cornelius (1996), J. Stat. Comput. Simul. 54, 363-378, and Kenward and Roger (1997), Biometrics 53, 983-997.

A contrast is given as its row of `contrast @ root`, where `root` is that of the covariance which goes with the method.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.fitting.estimates import FReference
from lmpy.linalg.products import times
from lmpy.models.mixed.engine.likelihood import MixedLikelihood
from lmpy.models.mixed.engine.optimum import Information, LocalCoordinates


class Asymptotic:
    """Takes the variances as known, so that t tests are z tests."""

    method = "asymptotic"

    def of_contrasts(self, rows: Array) -> Array:
        return np.full(len(rows), np.inf)

    def of_hypothesis(self, rows: Array) -> FReference:
        return FReference(np.inf)


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """Satterthwaite's degrees of freedom, by the delta method."""

    #: The sampling error of the estimated covariance, as independent components of one standard deviation each. They
    #: are in the coordinates that make that covariance the identity.
    errors: Array
    method = "satterthwaite"

    @staticmethod
    def at(optimum: MixedLikelihood) -> Satterthwaite:
        """The method at an optimum, from the observed information. A variance estimated as zero counts as known."""
        local = LocalCoordinates(optimum.roots, optimum.criterion.floors, optimum.derivatives)
        # The estimate of log σ² varies with the parameters, through the residual sum of squares, and also by itself.
        identity = np.eye(len(optimum.directions) - 1)
        parts = optimum.part_derivatives
        moves = parts.covariance + np.multiply.outer(parts.rss.gradient / optimum.rss, identity)
        errors = np.tensordot(Information.of(local.hessian / 2, local.jacobian).inverse_root.T, moves, 1)
        return Satterthwaite(np.concatenate([errors, np.sqrt(2 / optimum.criterion.df) * identity[None]]))

    @ieee
    def of_contrasts(self, rows: Array) -> Array:
        units = rows / np.abs(rows).max(axis=1, keepdims=True, initial=0)
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        variations = [np.einsum("ij,ij->i", times(units, error), units) for error in self.errors]
        return 2 / np.square(variations).sum(axis=0)

    def of_hypothesis(self, rows: Array) -> FReference:
        """Fai and Cornelius's df. As in SAS and lmerTest, they depend on the rows, and not only on their span."""
        df = self.of_contrasts(np.linalg.svd(rows, full_matrices=False)[2])
        if np.ptp(df) < 1e-8:
            return FReference(float(df.mean()))
        if (df <= 2).any():
            return FReference(2.0)
        # Choose the F distribution that has the same mean as the statistic.
        mean = float(np.sum(df / (df - 2)))
        return FReference(2 * mean / (mean - len(df)))


@dataclass(frozen=True, eq=False)
class KenwardRoger:
    """Kenward and Roger's adjusted covariance, degrees of freedom and scaled F statistic."""

    #: As Satterthwaite's, but from the expected information.
    errors: Array
    #: The root of the covariance times this is the root of the one that allows for the estimation of the variances.
    widening: Array
    method = "kenward-roger"

    @staticmethod
    def at(optimum: MixedLikelihood) -> KenwardRoger:
        """The method at the optimum of the restricted likelihood, from the expected information."""
        root = Information.at(optimum).inverse_root
        identity = np.eye(len(optimum.directions) - 1)
        errors = np.tensordot(root.T, np.concatenate([optimum.part_derivatives.covariance, identity[None]]), 1)
        # The covariance is linear in a factor that multiplies all of V, so that factor adds no curvature.
        return KenwardRoger(errors, np.linalg.cholesky(identity - optimum.curvature(root[:-1])))

    def _unadjusted(self, rows: Array) -> Array:
        return np.linalg.solve(self.widening.T, rows.T).T

    def of_contrasts(self, rows: Array) -> Array:
        return Satterthwaite(self.errors).of_contrasts(self._unadjusted(rows))

    @ieee
    def of_hypothesis(self, rows: Array) -> FReference:
        count = len(rows)
        if count == 1:
            return FReference(float(self.of_contrasts(rows)[0]))
        axes = np.linalg.qr(self._unadjusted(rows).T)[0]
        errors = axes.T @ self.errors @ axes
        # The names are those of Kenward and Roger's section 4.
        a1 = np.square(errors.trace(axis1=1, axis2=2)).sum()
        a2 = np.square(errors).sum()
        b = (a1 + 6 * a2) / (2 * count)
        g = ((count + 1) * a1 - (count + 4) * a2) / ((count + 2) * a2)
        c1, c2, c3 = np.array([g, count - g, count + 2 - g]) / (3 * count + 2 * (1 - g))
        inverse_mean = 1 - a2 / count
        # With two df both of these vanish, and their ratio tends to one.
        ratio = 1.0 if max(abs(inverse_mean), abs(1 - c2 * b)) < 1e-7 else inverse_mean / (1 - c2 * b)
        rho = ratio**2 * (1 + c1 * b) / (count * (1 - c3 * b))
        df = float(4 + (count + 2) / (count * rho - 1))
        return FReference(df, 1.0 if abs(df - 2) < 0.01 else float(df * inverse_mean / (df - 2)))
