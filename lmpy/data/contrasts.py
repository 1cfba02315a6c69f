"""How a factor's levels become columns: patsy's numbers under R's names."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import patsy

from lmpy.arrays import Array
from lmpy.errors import LmpyError, listing
from lmpy.printing.numbers import as_character
from lmpy.settings import CONTRAST_NAMES, current
from lmpy.validation import one_of, real_array, true_or_false, whole_number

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
        suffixes = None
        base = 1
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
        return _named_matrix(self.name, count, base), suffixes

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
    return matrix


def polynomial_contrasts(scores: Array) -> Array:
    """Orthonormal polynomials in the scores, without the constant.

    R and patsy orthogonalise the powers, which loses every digit at a few dozen levels. Here each polynomial is the one
    before times the score, cleared twice of all the earlier ones.
    """
    centred = scores - scores.mean()
    centred /= np.abs(centred).max()
    basis = np.full((len(scores), len(scores)), 1 / np.sqrt(len(scores)))
    for degree in range(1, len(scores)):
        column = centred * basis[:, degree - 1]
        earlier = basis[:, :degree]
        for _ in range(2):
            column -= earlier @ (column @ earlier)
        basis[:, degree] = column / np.linalg.norm(column)
    return basis[:, 1:]


def contrast_matrix(
    name: str, levels: Sequence[str], contrasts: bool, base: int = 1, scores: Array | None = None
) -> tuple[Array, list[str]]:
    """The matrix of one of R's `contr.*` functions, and the names of its columns."""
    count = len(levels)
    if count < 2:
        raise LmpyError("not enough degrees of freedom to define contrasts")
    matrix, suffixes = Contrast(name, base).coding(levels)
    if scores is not None:
        if scores.shape != (count,) or len(set(scores.tolist())) < count or not np.isfinite(scores).all():
            raise LmpyError(f"'scores' must be {count} different numbers")
        matrix = polynomial_contrasts(scores)
    if contrasts:
        return matrix, suffixes
    if name == "contr.poly":
        return np.column_stack([np.ones(count), matrix]), [f"^{degree}" for degree in range(count)]
    return np.eye(count), list(levels)


def contr_treatment(n: int | Iterable[Any], base: int | str = 1, contrasts: bool = True) -> pd.DataFrame:
    """R's `contr.treatment`: a matrix that compares each level with a baseline, for `contrasts=` of a model.

    `n` is the number of levels, or the levels themselves. `base` is the baseline: its position from 1, or its label.
    With `contrasts` false, the result has an indicator for every level.

    >>> contr_treatment(["ctrl", "trt1", "trt2"], base=2)
          ctrl  trt2
    ctrl   1.0   0.0
    trt1   0.0   0.0
    trt2   0.0   1.0
    """
    return _labelled_matrix("contr.treatment", n, contrasts, base)


def contr_sum(n: int | Iterable[Any], contrasts: bool = True) -> pd.DataFrame:
    """R's `contr.sum`: a matrix that compares each level but the last with the mean of all levels.

    `n` is the number of levels, or the levels themselves. With `contrasts` false, the result has an indicator for
    every level.

    >>> lm("weight ~ group", dataset("PlantGrowth"), contrasts={"group": contr_sum(3)}).coef().round(3).to_dict()
    {'(Intercept)': 5.073, 'group1': -0.041, 'group2': -0.412}
    """
    return _labelled_matrix("contr.sum", n, contrasts)


def contr_helmert(n: int | Iterable[Any], contrasts: bool = True) -> pd.DataFrame:
    """R's `contr.helmert`: a matrix that compares each level with the mean of those before it.

    `n` is the number of levels, or the levels themselves. With `contrasts` false, the result has an indicator for
    every level.

    >>> contr_helmert(3)
         1    2
    1 -1.0 -1.0
    2  1.0 -1.0
    3  0.0  2.0
    """
    return _labelled_matrix("contr.helmert", n, contrasts)


def contr_poly(n: int | Iterable[Any], scores: Any = None, contrasts: bool = True) -> pd.DataFrame:
    """R's `contr.poly`: a matrix of orthogonal polynomials, for the linear, quadratic and higher trends of levels.

    `n` is the number of levels, or the levels themselves. `scores` are their values, such as doses; by default they
    are equally spaced. With `contrasts` false, the result has the constant column too.

    >>> contr_poly(3, scores=[0.5, 1, 2]).round(4)
           .L      .Q
    1 -0.6172  0.5345
    2 -0.1543 -0.8018
    3  0.7715  0.2673
    """
    numbers = None if scores is None else real_array(scores)
    if scores is not None and numbers is None:
        raise LmpyError("'scores' must be numbers, one for each level")
    return _labelled_matrix("contr.poly", n, contrasts, scores=numbers)


def _labelled_matrix(name: str, n: Any, contrasts: Any, base: Any = 1, scores: Array | None = None) -> pd.DataFrame:
    most = current().max_columns
    is_count = not pd.api.types.is_list_like(n)
    given = range(1, whole_number("n", n, 0, most) + 1) if is_count else n
    levels = [as_character(level) if isinstance(level, float) else str(level) for level in islice(given, most + 1)]
    if len(levels) > most or len(set(levels)) < len(levels):
        raise LmpyError(f"'n' must be the number of levels, or at most {most:,} different levels")
    # A number is a position, as in R. If it cannot be one, it is the level itself.
    label = as_character(base) if isinstance(base, float) else str(base)
    if label in levels and (isinstance(base, str) or base not in range(1, len(levels) + 1)):
        base = levels.index(label) + 1
    elif isinstance(base, str):
        raise LmpyError(f"'base' must be a position from 1 or one of {listing(levels)}, not {base!r}")
    contrasts = true_or_false("contrasts", contrasts)
    matrix, names = contrast_matrix(name, levels, contrasts, whole_number("base", base, 1), scores)
    # A model matches labelled rows to its levels by name, and numbered ones by position.
    rows = pd.RangeIndex(1, len(levels) + 1) if is_count or name == "contr.poly" else levels
    return pd.DataFrame(matrix, rows, names)


def contrast_from(factor: str, given: Any) -> Contrast:
    """A contrast from an entry of `lm`'s `contrasts`: a name, one of the `contr_*` functions, or a matrix."""
    if callable(given) and given in (contr_sum, contr_treatment, contr_helmert, contr_poly):
        given = given.__name__.replace("_", ".")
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
