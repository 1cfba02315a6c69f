"""How a factor's levels become columns: patsy's numbers under R's names."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy

from lmpy.arrays import Array
from lmpy.errors import LmpyError, listing
from lmpy.settings import CONTRAST_NAMES
from lmpy.validation import one_of, real_array

_MOST_POLY_LEVELS = 95


@dataclass(frozen=True, eq=False)
class Contrast:
    """One of R's named schemes, or a matrix with a row for each level."""

    name: str = "matrix"
    base: int = 1
    matrix: Array | None = None
    row_labels: tuple[str, ...] = ()
    suffixes: tuple[str, ...] | None = None
    #: How many columns to use; all that the levels allow if None.
    how_many: int | None = None

    def coding(self, levels: Sequence[str]) -> tuple[Array, list[str]]:
        """The matrix, and what each of its columns adds to the factor's name."""
        wanted = min(len(levels) - 1, self.how_many or len(levels))
        matrix, suffixes = self._named(levels) if self.matrix is None else self._given(self.matrix, levels, wanted)
        return matrix[:, :wanted], list(suffixes or map(str, range(1, wanted + 1)))[:wanted]

    def _named(self, levels: Sequence[str]) -> tuple[Array, Sequence[str] | None]:
        count = len(levels)
        suffixes, base = None, 1
        if self.name in ("contr.treatment", "contr.SAS"):
            base = count if self.name == "contr.SAS" else self.base
            if base > count:
                raise LmpyError(f"baseline group number out of range: there are {count} levels")
            suffixes = [*levels[: base - 1], *levels[base:]]
        elif self.name == "contr.poly":
            if count > _MOST_POLY_LEVELS:
                raise LmpyError(
                    f"orthogonal polynomials cannot be represented accurately enough for {count - 1} degrees of "
                    "freedom; make the factor unordered"
                )
            suffixes = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count))]
        return (_small_matrix if count <= _MOST_POLY_LEVELS else _named_matrix)(self.name, count, base), suffixes

    def _given(self, matrix: Array, levels: Sequence[str], wanted: int) -> tuple[Array, Sequence[str] | None]:
        if len(matrix) != len(levels):
            raise LmpyError(f"wrong number of contrast matrix rows: {len(matrix)}, for the levels {listing(levels)}")
        if self.row_labels:
            if set(self.row_labels) != set(levels):
                raise LmpyError(f"the contrast matrix has rows {listing(self.row_labels)}, not {listing(levels)}")
            matrix = matrix[[self.row_labels.index(level) for level in levels]]
        given = matrix.shape[1]
        if given >= wanted:
            return matrix, self.suffixes
        with_ones = np.column_stack([np.ones(len(levels)), matrix])
        if np.linalg.matrix_rank(with_ones) <= given:
            raise LmpyError("singular contrast matrix")
        complement = np.linalg.qr(with_ones, mode="complete")[0][:, given + 1 :]
        return np.column_stack([matrix, complement]), self.suffixes and (*self.suffixes, *[""] * (wanted - given))


def _named_matrix(name: str, count: int, base: int) -> Array:
    if name == "contr.poly":
        matrix = polynomial_contrasts(np.arange(count, dtype=float))
    else:
        scheme = {"contr.sum": patsy.Sum(), "contr.helmert": patsy.Helmert()}.get(name, patsy.Treatment(base - 1))
        matrix = scheme.code_without_intercept(list(range(count))).matrix
    matrix.setflags(write=False)
    return matrix


_small_matrix = functools.lru_cache(maxsize=64)(_named_matrix)


def polynomial_contrasts(scores: Array) -> Array:
    """Orthonormal polynomials in the scores, without the constant.

    R and patsy orthogonalise the powers, which loses every digit at a few dozen levels. Here each polynomial is the one
    before times the score, cleared twice of all the earlier ones.
    """
    centred = scores - scores.mean()
    centred /= np.abs(centred).max()
    basis = np.full((len(scores), len(scores)), 1 / np.sqrt(len(scores)))
    for degree in range(1, len(scores)):
        column, earlier = centred * basis[:, degree - 1], basis[:, :degree]
        for _ in range(2):
            column -= earlier @ (column @ earlier)
        basis[:, degree] = column / np.linalg.norm(column)
    return basis[:, 1:]


def contrast_from(factor: str, given: Any) -> Contrast:
    """A contrast from an entry of `lm`'s `contrasts`: a name or a matrix."""
    if isinstance(given, str):
        full = given if given.startswith("contr.") else f"contr.{given}"
        return Contrast(one_of(f"contrasts[{factor!r}]", full, CONTRAST_NAMES))
    matrix = real_array(given)
    if matrix is None or matrix.ndim not in (1, 2) or matrix.size == 0 or not np.isfinite(matrix).all():
        raise LmpyError(f"the contrasts for '{factor}' must be a name such as 'contr.sum', or a matrix of numbers")
    if matrix.ndim == 1:
        return Contrast(matrix=matrix[:, None])

    def labels(axis: str) -> tuple[str, ...]:
        labelled = isinstance(given, pd.DataFrame) and not isinstance(getattr(given, axis), pd.RangeIndex)
        return tuple(map(str, getattr(given, axis))) if labelled else ()

    return Contrast(
        matrix=matrix, row_labels=labels("index"), suffixes=labels("columns") or None, how_many=matrix.shape[1]
    )


def factor_type(levels: Sequence[str], ordered: bool, contrast: Contrast | None) -> pd.CategoricalDtype:
    """The pandas type of a factor that has its own contrasts, as R's `contrasts(x) <-` gives it.

    The contrast is stored as the name of the categories. pandas carries that through filters, merges and renaming, and
    drops it when the levels are given anew, as R does. A matrix must have the levels as its `row_labels`.
    """
    return pd.CategoricalDtype(pd.Index(levels, name=contrast), ordered)


def stored_contrast(dtype: pd.CategoricalDtype) -> Contrast | None:
    """The contrast that `factor_type` stored, if it still fits the levels."""
    contrast = dtype.categories.name
    if not isinstance(contrast, Contrast):
        return None
    return contrast if contrast.matrix is None or contrast.row_labels == tuple(dtype.categories) else None
