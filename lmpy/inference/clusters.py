"""A clustered covariance matrix: the cross products of each cluster's summed scores."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases
from lmpy.fitting.equations import basis_of
from lmpy.fitting.fit import Fit, QRFit
from lmpy.linalg.products import cross_products, times

_ENTRIES_AT_ONCE = 1 << 18


def clustered_covariance(fit: Fit, cases: Cases, ways: Sequence[Array], kind: str, cadjust: bool) -> Array:
    """`ways` number the clusters from 0. Each way is added, each pair's crossing taken off, and so on."""
    matrix = np.zeros((fit.rank, fit.rank))
    equations = fit.estimating_equations()
    adjusted = kind in ("HC2", "HC3")
    sums_of: Callable[[Array], Any] = (
        _AdjustedSums(cast(QRFit, fit), cases, kind) if adjusted else equations.cluster_sums(cases)
    )
    for size in range(1, len(ways) + 1):
        for codes, *others in itertools.combinations(ways, size):
            for other in others:
                codes = pd.factorize(codes * (other.max() + 1) + other)[0]
            if (count := int(codes.max()) + 1) < 2:
                raise LmpyError("clustered errors need at least 2 clusters")
            # HC2 and HC3 have the cluster adjustment built in, so R takes it off again where it is not wanted.
            power = int(cadjust) - adjusted
            batches = sums_of(codes) if adjusted else [sums_of(codes)]
            moves = (times(sums, equations.bread) for sums in batches)
            matrix -= (-1) ** size * (count / (count - 1)) ** power * sum(map(cross_products, moves))
    return matrix * ((fit.n - 1) / fit.df_residual if kind == "HC1" else 1)


class _AdjustedSums:
    """Each cluster's residuals are first multiplied by a power of I - H, its own block of the hat matrix.

    With Q its rows of the basis, H = QQ' has the eigenvalues of Q'Q, so the smaller of the two serves.
    """

    def __init__(self, fit: QRFit, cases: Cases, kind: str) -> None:
        self._kind, self._cases = kind, cases
        self._basis = np.ascontiguousarray(basis_of(fit.solution, cases, np.ones(1)))
        self._weights = cases.root_weights[cases.counted] ** 2
        # R adjusts the residuals times their weights, under the hat matrix that is not symmetric.
        self._residuals = cases.weighted_residuals[cases.counted] * self._weights
        self._least = min(1e-8, max(1e-12, 2e-14 * fit.solution.condition))

    def __call__(self, codes: Array) -> Iterator[Array]:
        """For a batch of clusters of one size at a time."""
        sizes, rank = np.bincount(codes), self._basis.shape[1]
        order, starts = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable"), sizes.cumsum() - sizes
        for size in np.unique(sizes).tolist():
            firsts, step = starts[sizes == size], max(1, _ENTRIES_AT_ONCE // (size * rank))
            for start in range(0, len(firsts), step):
                yield self._sums(order[firsts[start : start + step, None] + np.arange(size)])

    def _sums(self, rows: Array) -> Array:
        basis, residuals = self._basis[rows], self._residuals[rows][:, :, None]
        turned = basis.transpose(0, 2, 1)
        is_small = rows.shape[1] <= basis.shape[2]
        hats, vectors = np.linalg.eigh(basis @ turned if is_small else turned @ basis)
        left = 1 - hats
        exact = self._exact(left, rows)
        # (left ** -power - 1) / hats, in a form that holds where hats is zero.
        growth = np.where(exact, -1, 1 / (left if self._kind == "HC3" else left + np.sqrt(left)))
        if is_small:
            added = vectors @ ((growth * hats)[:, :, None] * (vectors.transpose(0, 2, 1) @ residuals))
        else:
            added = basis @ (vectors @ (growth[:, :, None] * (vectors.transpose(0, 2, 1) @ (turned @ residuals))))
        sums: Array = (turned @ ((residuals + added) / self._weights[rows][:, :, None]))[:, :, 0]
        return sums

    def _exact(self, left: Array, rows: Array) -> Array:
        """Directions that are fitted exactly. HC2 leaves them out, as Pustejovsky and Tipton (2018) do."""
        exact = left < self._least
        if exact.any():
            weights = self._weights[rows]
            refused = exact.any(axis=1) & (self._kind == "HC3" or np.ptp(weights, axis=1) > 1e-12 * weights[:, 0])
            if refused.any():
                row = self._cases.frame.row_label(int(np.flatnonzero(self._cases.counted)[rows[refused.argmax(), 0]]))
                raise LmpyError(
                    f"{self._kind} is computationally singular here: the cluster of row {row} alone determines a "
                    'coefficient, as it does with a dummy of its own; use type="HC1"'
                )
        return exact
