"""`prcomp`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.columns import to_value
from lmpy.data.distributed import is_dask
from lmpy.data.scope import Scope, as_frame
from lmpy.design.rows import Rows
from lmpy.design.spec import Spec
from lmpy.errors import LmpyError, listing
from lmpy.fitting.arguments import new_request
from lmpy.fitting.problem import frames_for, prepare
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import parse_formula
from lmpy.linalg.solve import column_norms
from lmpy.printing.numbers import count, format_numbers, format_rounded
from lmpy.printing.parts import BLANK, Column, Heading, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import matrix_table, position_labels, table_digits
from lmpy.validation import non_negative, whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def prcomp(
    x: Any,
    data: Any = None,
    *,
    center: Any = True,
    scale: Any = False,
    rank: int | None = None,
    tol: float | None = None,
    subset: Any = None,
    env: Any = None,
) -> PrincipalComponents:
    """R's `prcomp`, of a frame, an array, or a formula such as "~ a + log(b)" with `data`.

    `center` and `scale` are flags, or a number for each column. At most `rank` components are kept, and only those
    whose standard deviation exceeds `tol` times the first. With a formula, rows with NA are left out.

    >>> prcomp(dataset("USArrests"), scale=True).sdev.round(4).tolist()
    [1.5749, 0.9949, 0.5971, 0.4164]
    """
    _require_in_memory(x if data is None else data)
    if not isinstance(x, str):
        if data is not None or subset is not None:
            raise LmpyError("'data' and 'subset' go with a formula; without one, pass the rows wanted as `x`")
        return principal_components(numeric_frame(x, "x"), center, scale, rank, tol)
    formula = parse_formula(x, needs_response=False)
    if formula.response is not None:
        raise LmpyError("response not allowed in formula: write it as ~ a + b")
    request = new_request("prcomp", formula, data=data, subset=subset, env=env)
    terms = replace(request.terms(), intercept=False)
    frames = frames_for(request, terms)
    values = frames.template.values
    if others := {column_label(each): None for each in terms.predictors if values[each].is_categorical}:
        raise LmpyError(f"PCA applies only to numerical variables, not to {listing(others)}")
    design = prepare(request, terms, frames).design
    columns = pd.DataFrame(Rows.of(design, frames.template).matrix(), frames.template.index, design.names)
    components = principal_components(columns, center, scale, rank, tol)
    return replace(components, _spec=Spec.of(design, frames, request.scope))


def _require_in_memory(data: Any) -> None:
    if is_dask(data):
        raise LmpyError("principal components need the data in memory; pass data.compute()")


def numeric_frame(x: Any, argument: str, wanted: Any = None) -> pd.DataFrame:
    """The columns, or the wanted ones, as floats. Text is refused by name."""
    is_array = isinstance(x, pd.Series | list | tuple) or (isinstance(x, np.ndarray) and not x.dtype.names)
    if is_array and np.ndim(np.asarray(x, object)) not in (1, 2):
        raise LmpyError(f"'{argument}' must have rows and columns")
    scope = Scope(pd.DataFrame(x) if is_array else as_frame(x, argument))
    if is_array and wanted is not None and not isinstance(x, pd.Series):
        if scope.data.shape[1] != len(wanted):
            raise LmpyError(f"'{argument}' does not have the correct number of columns, which is {len(wanted)}")
        scope = Scope(scope.data.set_axis(wanted, axis=1))
    labels = scope.data.columns if wanted is None else wanted
    if absent := [f"'{label}'" for label in labels if str(label) not in scope.labels]:
        raise LmpyError(f"'{argument}' does not have named columns matching the original columns: {listing(absent)}")
    values = [to_value(scope.column(str(label)), str(label)) for label in labels]
    if texts := [f"'{label}'" for label, value in zip(labels, values, strict=True) if value.is_coded or value.is_time]:
        raise LmpyError(f"'{argument}' must be numeric, and {listing(texts)} is not; leave it out")
    matrix = np.column_stack([value.numbers for value in values]) if values else np.empty((len(scope.data), 0))
    return pd.DataFrame(matrix, scope.data.index, labels, copy=False)


@ieee
def principal_components(
    frame: pd.DataFrame, center: Any, scale: Any, rank: int | None, tol: float | None
) -> PrincipalComponents:
    matrix, labels = frame.to_numpy(), frame.columns
    if matrix.size == 0:
        raise LmpyError("a dimension is zero: principal components need rows and columns")
    if not (finite := np.isfinite(matrix).all(axis=0)).all():
        raise LmpyError(
            f"infinite or missing values in 'x': see {listing(map(repr, labels[~finite]))}; drop those rows"
        )
    centres = _per_column("center", center, labels, matrix.mean(axis=0, dtype=np.longdouble))
    centred = matrix if centres is None else matrix - centres.to_numpy()
    root_df = np.sqrt(max(1, len(matrix) - 1))
    spreads = _per_column("scale", scale, labels, column_norms(centred) / root_df)
    if spreads is not None:
        constant = (spreads == 0) | ((scale is True and center is True) & (np.ptp(matrix, axis=0) == 0))
        if constant.any():
            raise LmpyError(
                f"cannot rescale a constant/zero column to unit variance: {listing(map(repr, labels[constant]))}"
            )
        centred = centred / spreads.to_numpy()
    _, singular, directions = np.linalg.svd(centred, full_matrices=False)
    kept = len(singular) if rank is None else min(len(singular), whole_number("rank", rank, 1))
    if tol is not None:
        kept = min(kept, max(1, int((singular > non_negative("tol", tol) * singular[0]).sum())))
    names, rotation = [f"PC{j + 1}" for j in range(len(singular))], directions[:kept].T
    return PrincipalComponents(
        pd.Series(singular / root_df, names),
        pd.DataFrame(rotation, labels, names[:kept]),
        centres,
        spreads,
        pd.DataFrame(centred @ rotation, frame.index, names[:kept]),
    )


def _per_column(argument: str, given: Any, labels: pd.Index, automatic: Array) -> pd.Series | None:
    if isinstance(given, bool | np.bool_):
        return pd.Series(automatic.astype(float), labels) if given else None
    numbers = to_value(given.reindex(labels) if isinstance(given, pd.Series) else given, argument).flat.numbers
    if len(numbers) != len(labels) or not np.isfinite(numbers).all():
        raise LmpyError(
            f"length of '{argument}' must equal the number of columns of 'x', with a finite number for each"
        )
    return pd.Series(numbers, labels, copy=True)


@dataclass(frozen=True, repr=False, eq=False)
class PrincipalComponents(Result):
    """The components' standard deviations (`sdev`), their loadings (`rotation`), and the rows' scores (`x`).

    `center` and `scale` hold what was taken off and divided by, or None.

    >>> prcomp(dataset("USArrests"), rank=2).x.shape
    (50, 2)
    """

    sdev: pd.Series
    rotation: pd.DataFrame
    center: pd.Series | None
    scale: pd.Series | None
    x: pd.DataFrame
    #: How a formula made the columns.
    _spec: Spec | None = None

    def to_frame(self) -> pd.DataFrame:
        """The rotation."""
        return self.rotation.copy()

    @ieee
    def summary(self) -> Importance:
        """How much of the variance each component holds.

        >>> prcomp(dataset("USArrests"), scale=True).summary().importance["PC1"].round(4).tolist()
        [1.5749, 0.6201, 0.6201]
        """
        variances = np.square(self.sdev.to_numpy() / self.sdev.iloc[0])
        shares = variances / variances.sum()
        rows = ["Standard deviation", "Proportion of Variance", "Cumulative Proportion"]
        return Importance(
            pd.DataFrame([self.sdev.to_numpy(), shares, shares.cumsum()], rows, self.sdev.index), self.x.shape[1]
        )

    @ieee
    def predict(self, newdata: Any = None) -> pd.DataFrame:
        """The scores of new rows. Columns are matched by name, or by position in an array.

        >>> arrests = dataset("USArrests")
        >>> prcomp(arrests).predict(arrests.head(3)).shape
        (3, 4)
        """
        if newdata is None:
            return self.x.copy()
        _require_in_memory(newdata)
        if self._spec is None:
            frame = numeric_frame(newdata, "newdata", self.rotation.index)
        else:
            frame = self._spec.matrix(self._spec.scope(newdata)).iloc[:, int(self._spec.design.terms.intercept) :]
        centred = frame.to_numpy() - (0 if self.center is None else self.center.to_numpy())
        scaled = centred / (1 if self.scale is None else self.scale.to_numpy())
        return pd.DataFrame(scaled @ self.rotation.to_numpy(), frame.index, self.rotation.columns)

    def n_components(self, *, variance: float | None = None, eigenvalue: float | None = None) -> int:
        """The fewest components that hold this share of the `variance`, or all whose variance exceeds `eigenvalue`.

        >>> components = prcomp(dataset("USArrests"), scale=True)
        >>> components.n_components(variance=0.9), components.n_components(eigenvalue=1)
        (3, 1)
        """
        if (variance is None) == (eigenvalue is None):
            raise LmpyError("give one of `variance` and `eigenvalue`")
        if eigenvalue is not None:
            return int((self.sdev > np.sqrt(non_negative("eigenvalue", eigenvalue))).sum())
        if not 0 < non_negative("variance", variance) <= 1:
            raise LmpyError(f"'variance' is a share above 0 and at most 1, such as 0.9, not {variance!r}")
        return int((self.summary().importance.iloc[2] < non_negative("variance", variance) - 1e-14).sum()) + 1

    def screeplot(self) -> Figure:
        """The variance of the first ten components.

        >>> figure = prcomp(dataset("USArrests"), scale=True).screeplot()
        """
        from lmpy.plots.components import scree_plot

        return scree_plot(self.sdev)

    def biplot(self, choices: tuple[int, int] = (1, 2)) -> Figure:
        """Rows and variables on two components, numbered from 1, scaled as in R's `biplot`.

        >>> figure = prcomp(dataset("USArrests"), scale=True).biplot()
        """
        from lmpy.plots.components import biplot

        return biplot(self.sdev, self.rotation, self.x, choices)

    def _layout(self) -> list[Part]:
        rotation = self.rotation
        if isinstance(rotation.index, pd.RangeIndex):
            rotation = rotation.set_axis(position_labels(len(rotation), "[{},]"))
        return [
            Heading("Standard deviations (1, .., p=", count(len(self.sdev)), "):"),
            *(Vector(None, format_numbers(self.sdev)), BLANK),
            Heading("Rotation (n x k) = (", count(len(rotation)), " x ", count(rotation.shape[1]), "):"),
            matrix_table(rotation),
        ]


@dataclass(frozen=True, repr=False, eq=False)
class Importance(Result):
    """Each component's standard deviation, and its own and cumulative share of the variance.

    >>> prcomp(dataset("USArrests")).summary().importance.shape
    (3, 4)
    """

    importance: pd.DataFrame
    _shown: int

    def to_frame(self) -> pd.DataFrame:
        """The table, for all components."""
        return self.importance.copy()

    def _layout(self) -> list[Part]:
        total, columns = self.importance.shape[1], []
        which = ["first k=", count(self._shown), " (out of ", count(total), ") "] if self._shown < total else []
        for name, values in self.importance.iloc[:, : self._shown].items():
            columns.append(Column(str(name), format_rounded(values.tolist(), [np.inf, 5, 5], table_digits(3))))
        return [Heading("Importance of ", *which, "components:"), Table(list(self.importance.index), columns)]
