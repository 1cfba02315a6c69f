"""The arithmetic of principal components, on plain arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from lmpy.arrays import Array, ieee
from lmpy.data.columns import to_value
from lmpy.errors import LmpyError, listing
from lmpy.linalg.products import times
from lmpy.linalg.triangle import column_norms, triangulated
from lmpy.validation import non_negative


@dataclass(frozen=True, eq=False)
class Rotation:
    """The centres, scales and loadings that turn rows into their scores."""

    #: The standard deviations of all components, and the loadings of those that are kept.
    sdev: Array
    loadings: Array
    centres: Array | None
    spreads: Array | None

    @ieee
    def scores(self, matrix: Array) -> Array:
        centred = matrix if self.centres is None else matrix - self.centres
        return times(centred if self.spreads is None else centred / self.spreads, self.loadings)

    @property
    @ieee
    def shares(self) -> Array:
        """Each component's share of the total variance."""
        variances: Array = np.square(self.sdev / self.sdev[0])
        return variances / float(variances.sum())

    def enough(self, variance: float | None, eigenvalue: float | None) -> int:
        """The fewest components that hold this share of the variance, or all whose variance exceeds `eigenvalue`."""
        if (variance is None) == (eigenvalue is None):
            raise LmpyError("give one of `variance` and `eigenvalue`")
        if eigenvalue is not None:
            return int((self.sdev > np.sqrt(non_negative("eigenvalue", eigenvalue))).sum())
        if not 0 < (share := non_negative("variance", variance)) <= 1:
            raise LmpyError(f"'variance' is a share above 0 and at most 1, such as 0.9, not {variance!r}")
        return int((self.shares.cumsum() < share - 1e-14).sum()) + 1


def component_names(count: int) -> list[str]:
    return [f"PC{j + 1}" for j in range(count)]


@ieee
def rotate(matrix: Array, labels: Sequence[Any], center: Any, scale: Any, rows: int | None = None) -> Rotation:
    """Find all the principal components of the columns, which are centred and scaled in place.

    `matrix` may be the QR triangle of the data, and then `rows` is the data's number of rows.
    """
    if matrix.size == 0:
        raise LmpyError("a dimension is zero: principal components need rows and columns")
    sums = matrix.sum(axis=0)
    if not np.isfinite(sums).all() and (odd := np.asarray(~np.isfinite(matrix).all(axis=0))).any():
        raise LmpyError(f"infinite or missing values in 'x': see {_named(labels, odd)}; drop those rows")
    centres = _given("center", center, labels)
    spreads = _given("scale", scale, labels)
    if centres is not None:
        matrix -= centres
    elif center:
        rough = sums / len(matrix)
        matrix -= rough
        # A second pass takes off the mean's rounding error, so that a constant column comes to zero.
        rest = matrix.sum(axis=0) / len(matrix)
        matrix -= rest
        centres = rough + rest
    root_df = np.sqrt(max(1, (rows or len(matrix)) - 1))
    if spreads is None and scale:
        spreads = column_norms(matrix) / root_df
    if spreads is not None:
        if not spreads.all():
            raise LmpyError(f"cannot rescale a constant/zero column to unit variance: {_named(labels, spreads == 0)}")
        matrix /= spreads
    # From this shape on, LAPACK itself starts with a QR, so the components keep the signs that they have in R.
    is_tall = len(matrix) >= 2 * len(labels)
    _, singular, directions, _ = lapack.dgesdd(triangulated(matrix) if is_tall else matrix, full_matrices=False)
    return Rotation(singular / root_df, directions.T, centres, spreads)


def _named(labels: Sequence[Any], chosen: Array) -> str:
    return listing(repr(labels[j]) for j in np.flatnonzero(chosen).tolist())


def _given(argument: str, given: Any, labels: Sequence[Any]) -> Array | None:
    """Return the user's centre or scale for each column, or None if the argument is True or False."""
    if isinstance(given, bool | np.bool_):
        return None
    if isinstance(given, pd.Series):
        given = given[~given.index.duplicated(keep=False)].reindex(labels)
    numbers = to_value(given, argument).flat.numbers
    if len(numbers) != len(labels) or not np.isfinite(numbers).all():
        raise LmpyError(
            f"length of '{argument}' must equal the number of columns of 'x', with a finite number for each"
        )
    return np.array(numbers, float)
