"""Principal components: `prcomp`, the columns that it takes, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lmpy.arrays import Array
from lmpy.data.columns import to_value
from lmpy.data.containers import as_table
from lmpy.data.dask.partitions import is_dask
from lmpy.data.row_labels import row_names
from lmpy.data.scope import Scope
from lmpy.design.rows import Rows
from lmpy.design.spec import Spec, names_used
from lmpy.errors import LmpyError, listing
from lmpy.fitting.arguments import new_request
from lmpy.fitting.problem import frames_for, prepare
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import parse_formula
from lmpy.labelled import labelled_frame, labelled_series, text_index
from lmpy.linalg.products import times
from lmpy.models.shrinkage.rotation import Rotation, component_names, rotate
from lmpy.printing.numbers import count, format_numbers, format_rounded, round_half_even
from lmpy.printing.parts import BLANK, Column, Heading, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import matrix_table, position_labels, table_digits
from lmpy.validation import non_negative, one_of, whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target


def prcomp(
    x: Any,
    data: Any = None,
    *,
    center: bool | ArrayLike = True,
    scale: bool | ArrayLike = False,
    rank: int | None = None,
    tol: float | None = None,
    subset: Any = None,
    env: Mapping[str, Any] | None = None,
) -> PrincipalComponents:
    """R's `prcomp`, of `x`: a frame, an array, or a formula such as "~ a + log(b)" with `data`.

    `center` and `scale` are flags, or a number for each column. At most `rank` components are kept, and only those
    whose standard deviation exceeds `tol` times the first. A formula leaves out rows with NA, and takes `subset` and
    `env` as `lm` does.

    >>> prcomp(dataset("USArrests"), scale=True).sdev.round(4).tolist()
    [1.5749, 0.9949, 0.5971, 0.4164]
    """
    _require_in_memory(x if data is None else data)
    if isinstance(x, str):
        columns, spec = _formula_columns(x, data, subset, env)
    elif data is not None or subset is not None:
        raise LmpyError("'data' and 'subset' go with a formula; without one, pass the rows wanted as `x`")
    else:
        columns = _numeric_columns(x, "x")
        spec = None
    rotation = rotate(columns.matrix, columns.labels, center, scale)
    sdev = rotation.sdev
    kept = len(sdev) if rank is None else min(len(sdev), whole_number("rank", rank, 1))
    if tol is not None:
        kept = min(kept, max(1, int((sdev > non_negative("tol", tol) * float(sdev[0])).sum())))
    if kept < len(sdev):
        rotation = replace(rotation, loadings=rotation.loadings[:, :kept])
    scores = times(columns.matrix, rotation.loadings)
    return PrincipalComponents(rotation, columns.labels, (scores, columns.index), spec)


class _Variables(NamedTuple):
    """The numbers that components are made of, with the labels of their rows and columns."""

    matrix: Array
    index: pd.Index
    labels: Sequence[Any]


def _require_in_memory(data: Any) -> None:
    if is_dask(data):
        raise LmpyError("principal components need the data in memory; pass data.compute()")


def _formula_columns(text: str, data: Any, subset: Any, env: Mapping[str, Any] | None) -> tuple[_Variables, Spec]:
    formula = parse_formula(text, needs_response=False)
    if formula.response is not None:
        raise LmpyError("response not allowed in formula: write it as ~ a + b")
    request = new_request("prcomp", formula, data=data, subset=subset, env=env)
    terms = replace(request.terms(), intercept=False)
    frames = frames_for(request, terms)
    values = frames.template.values
    if others := {column_label(each): None for each in terms.predictors if values[each].is_categorical}:
        raise LmpyError(f"PCA applies only to numerical variables, not to {listing(others)}")
    problem = prepare(request, terms, frames)
    design = problem.design
    columns = _Variables(Rows.of(design, frames.template).matrix(), frames.template.index, design.names)
    return columns, problem.spec


def _numeric_columns(x: Any, argument: str, wanted: Sequence[Any] | None = None) -> _Variables:
    """A copy of the columns, or of the wanted ones, as floats. Text is refused by name."""
    if isinstance(x, pd.Series | list | tuple) or (isinstance(x, np.ndarray) and not x.dtype.names):
        cells = x if isinstance(x, np.ndarray) else np.asarray(x, object)
        if cells.ndim not in (1, 2) or (isinstance(x, list | tuple) and cells.ndim == 1 and any(map(np.ndim, x))):
            raise LmpyError(f"'{argument}' must have rows and columns, with as many columns in each row")
        has_name = isinstance(x, pd.Series)
        x = pd.DataFrame(x, copy=False)
        if wanted is not None and not has_name:
            if x.shape[1] != len(wanted):
                raise LmpyError(f"'{argument}' does not have the correct number of columns, which is {len(wanted)}")
            x = x.set_axis(wanted, axis=1)
    if wanted is None and _is_all_numbers(x):
        return _Variables(np.array(x.to_numpy(), float, order="F"), x.index.view(), x.columns.tolist())
    scope = Scope(as_table(x, argument))
    labels = list(scope.table.all_labels()) if wanted is None else wanted
    names = [str(label) for label in labels]
    if absent := [f"'{name}'" for name in names if name not in scope.labels]:
        raise LmpyError(f"'{argument}' does not have named columns matching the original columns: {listing(absent)}")
    scope.load(names)
    values = [to_value(scope.column(name), name) for name in names]
    if texts := [f"'{name}'" for name, value in zip(names, values, strict=True) if value.is_coded or value.is_time]:
        raise LmpyError(f"'{argument}' must be numeric, and {listing(texts)} is not; leave it out")
    lines = np.array([value.numbers for value in values], float).reshape(len(values), scope.size)
    return _Variables(lines.T, scope.index, labels)


def _is_all_numbers(x: Any) -> bool:
    """Whether this is a frame of plain numbers, which converts far quicker whole than a column at a time."""
    if not (isinstance(x, pd.DataFrame) and x.columns.nlevels == 1 and x.columns.is_unique):
        return False
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in x.dtypes.tolist())


def _scores_in(spec: Spec, rotation: Rotation, scope: Scope) -> pd.DataFrame:
    scores = rotation.scores(spec.matrix(scope).to_numpy()[:, int(spec.design.terms.intercept) :])
    return pd.DataFrame(scores, scope.index, text_index(component_names(scores.shape[1])), copy=False)


@dataclass(frozen=True, repr=False, eq=False)
class PrincipalComponents(Result):
    """The components' standard deviations (`sdev`), their loadings (`rotation`), and the rows' scores (`x`).

    >>> prcomp(dataset("USArrests"), rank=2).x.shape
    (50, 2)
    """

    _rotation: Rotation
    _labels: Sequence[Any]
    #: The scores and their rows' labels. A `pcr` fit that was loaded, or made on Dask, has none.
    _scores: tuple[Array, pd.Index] | None
    #: How a formula made the columns.
    _spec: Spec | None = None

    @cached_property
    def sdev(self) -> pd.Series:
        """The standard deviation of each component, kept or not."""
        return labelled_series(self._rotation.sdev.copy(), component_names(len(self._rotation.sdev)))

    @cached_property
    def rotation(self) -> pd.DataFrame:
        """The loadings: a row for each variable, and a column for each component."""
        return self.to_frame()

    @property
    def center(self) -> pd.Series | None:
        """What was taken off each variable, or None."""
        return self._by_variable(self._rotation.centres)

    @property
    def scale(self) -> pd.Series | None:
        """What each variable was divided by, or None."""
        return self._by_variable(self._rotation.spreads)

    @cached_property
    def x(self) -> pd.DataFrame:
        """The rows' scores."""
        return self.predict()

    @property
    def _names(self) -> pd.Index:
        return text_index(component_names(self._rotation.loadings.shape[1]))

    @property
    def _variables(self) -> pd.Index:
        return text_index(self._labels) if all(type(each) is str for each in self._labels) else pd.Index(self._labels)

    def _by_variable(self, numbers: Array | None) -> pd.Series | None:
        return None if numbers is None else pd.Series(numbers, self._variables, copy=True)

    def to_frame(self) -> pd.DataFrame:
        """The rotation.

        >>> prcomp(dataset("USArrests"), rank=2).to_frame().shape
        (4, 2)
        """
        return pd.DataFrame(self._rotation.loadings, self._variables, self._names, copy=True)

    def tidy(self, matrix: Literal["scores", "rotation", "eigenvalues", "u", "v", "d"] = "scores") -> pd.DataFrame:
        """broom's long table of one `matrix`: the "scores" ("u"), the "rotation" ("v") or the "eigenvalues" ("d").

        >>> list(prcomp(dataset("USArrests")).tidy("eigenvalues"))
        ['PC', 'std.dev', 'percent', 'cumulative']
        """
        known = {
            "scores": ("u", "x", "samples"),
            "rotation": ("v", "loadings", "variables"),
            "eigenvalues": ("d", "pcs"),
        }
        meanings = {word: name for name, others in known.items() for word in (name, *others)}
        wanted = meanings[one_of("matrix", matrix, list(meanings))]
        if wanted == "eigenvalues":
            return self.summary().tidy()
        if wanted == "scores":
            name = "row"
            labels = row_names(self.x.index)
            numbers = self.x.to_numpy()
        else:
            name = "column"
            labels = [str(each) for each in self._labels]
            numbers = self._rotation.loadings
        rows, components = np.indices(numbers.shape).reshape(2, -1)
        return pd.DataFrame({name: np.array(labels, object)[rows], "PC": components + 1, "value": numbers.ravel()})

    def summary(self) -> Importance:
        """How much of the variance each component holds.

        >>> prcomp(dataset("USArrests"), scale=True).summary().importance["PC1"].round(4).tolist()
        [1.5749, 0.6201, 0.6201]
        """
        sdev = self._rotation.sdev
        shares = self._rotation.shares
        rows = ["Standard deviation", "Proportion of Variance", "Cumulative Proportion"]
        table = labelled_frame(np.array([sdev, shares, shares.cumsum()]), rows, component_names(len(sdev)))
        return Importance(table, self._rotation.loadings.shape[1])

    def predict(self, newdata: Any = None) -> pd.DataFrame:
        """The scores of the rows of `newdata`. Columns are matched by name, or by position in an array.

        >>> arrests = dataset("USArrests")
        >>> prcomp(arrests).predict(arrests.head(3)).shape
        (3, 4)
        """
        if newdata is None:
            if self._scores is None:
                raise LmpyError("the scores need the fit's rows in memory; pass the rows as `newdata` to predict()")
            return pd.DataFrame(*self._scores, self._names, copy=True)
        if self._spec is not None:
            pieces = self._spec.scope(newdata).pieces(names_used(self._spec.inputs))
            return pieces.map(partial(_scores_in, self._spec, self._rotation)).collection()
        _require_in_memory(newdata)
        matrix, index, _ = _numeric_columns(newdata, "newdata", self._labels)
        return pd.DataFrame(self._rotation.scores(matrix), index, self._names, copy=False)

    def n_components(self, *, variance: float | None = None, eigenvalue: float | None = None) -> int:
        """The fewest components that hold this share of the `variance`, or all whose variance exceeds `eigenvalue`.

        >>> components = prcomp(dataset("USArrests"), scale=True)
        >>> components.n_components(variance=0.9), components.n_components(eigenvalue=1)
        (3, 1)
        """
        return self._rotation.enough(variance, eigenvalue)

    def screeplot(self, *, ax: Target = None) -> Figure:
        """The variance of the first ten components. `ax` is your own axes or empty figure to draw on.

        >>> figure = prcomp(dataset("USArrests"), scale=True).screeplot()
        """
        from lmpy.plots.components import scree_plot

        return scree_plot(self.sdev, ax)

    def biplot(self, choices: tuple[int, int] = (1, 2), *, ax: Target = None) -> Figure:
        """Rows and variables on the two components in `choices`, numbered from 1, scaled as in R's `biplot`.

        `ax` is your own axes or empty figure to draw on.

        >>> figure = prcomp(dataset("USArrests"), scale=True).biplot()
        """
        from lmpy.plots.components import biplot

        return biplot(self.sdev, self.rotation, self.x, choices, ax)

    def _layout(self) -> list[Part]:
        rotation = self.rotation
        if list(self._labels) == list(range(len(rotation))):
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
        """The table, for all components.

        >>> prcomp(dataset("USArrests"), rank=2).summary().to_frame().shape
        (3, 4)
        """
        return self.importance.copy()

    def tidy(self) -> pd.DataFrame:
        """broom's row for each component. As in R, the shares are rounded to five decimals.

        >>> prcomp(dataset("USArrests"), scale=True).summary().tidy()["percent"].tolist()
        [0.62006, 0.24744, 0.08914, 0.04336]
        """
        sdev, *shares = self.importance.to_numpy()
        percent, cumulative = round_half_even(np.array(shares), 5)
        return pd.DataFrame(
            {"PC": np.arange(len(sdev)) + 1, "std.dev": sdev, "percent": percent, "cumulative": cumulative}
        )

    def _layout(self) -> list[Part]:
        total = self.importance.shape[1]
        columns = []
        which = ["first k=", count(self._shown), " (out of ", count(total), ") "] if self._shown < total else []
        for name, values in self.importance.iloc[:, : self._shown].items():
            columns.append(Column(str(name), format_rounded(values.tolist(), [np.inf, 5, 5], table_digits(3))))
        return [Heading("Importance of ", *which, "components:"), Table(list(self.importance.index), columns)]
