"""`cross_validate`: how well a model predicts rows that it has not seen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases, needs_rows
from lmpy.fitting.fit import QRFit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.formula.terms import Formula
from lmpy.inference.predict import require_room
from lmpy.inference.results import formula_part
from lmpy.labelled import text_index
from lmpy.printing.numbers import count, format_number, format_numbers
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.printing.tables import table_digits
from lmpy.selection.validation.folds import Folds
from lmpy.selection.validation.held_out import held_out

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target


@ieee
def cross_validate(
    fit: FittedModel, folds: int | Literal["loo"] | str | ArrayLike = 10, *, seed: int = 0
) -> CrossValidation:
    """Predict each fold's rows from the model fitted to the others. Knots, scales and weights come from those alone.

    `fit` is from `lm`, `aov`, `fwls`, `glm`, `glm_nb` or `rlm`; or from `pcr`, `lm_ridge` or `regsubsets`, which are
    judged at every number of components, penalty or size. If `step` or `regsubsets` chose the fit's terms, each fold
    makes that search again. `folds` is a number of random folds, drawn from `seed`; "loo", to leave out one row at a
    time; or a label for each row, as an array or a formula such as "~ site".

    >>> round(cross_validate(lm("mpg ~ wt + hp", dataset("mtcars")), "loo").mse, 3)
    7.703
    """
    model: Any = fit
    path = model._path if hasattr(type(fit), "_path") else None
    record = unwrap(fit, "cross_validate", Trait(0) if path else Trait.ESTIMATES)
    if not isinstance(record, QRFit):
        record.refuse("cross_validate")
    cases = record.cases("cross_validate")
    parts = Folds.of(record, folds, seed)
    steps = model._path_index() if path else None
    require_room(len(cases.frame), 1 if steps is None else len(steps))
    least_squares = bool(path) or Trait.LEAST_SQUARES in fit._kind.traits
    observed, predicted = held_out(record, parts, path, least_squares)
    squares = np.square(observed[:, None] - predicted)
    squares = squares if cases.rows.weights is None else squares[cases.counted]
    means = squares.mean(axis=0)
    return CrossValidation(
        _means=means,
        _errors=squares.std(axis=0, ddof=1) / np.sqrt(len(squares)),
        _steps=None if steps is None else steps[: len(means)],
        _fold_count=None if len(parts) == len(cases.frame) else len(parts),
        _row_count=record.n,
        _formula=record.terms.formula,
        _repeats_search=record.choice is not None,
        _response=record.response_name,
        _held=_HeldOutRows(cases, observed, predicted, parts),
    )


class _HeldOutRows(NamedTuple):
    cases: Cases
    observed: Array
    #: A column for each step of a path.
    predicted: Array
    folds: Folds


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Result):
    """Each row's held-out prediction in `predictions`, and their mean squared error `mse`.

    For a path, these have a column and an entry for each number of components, penalty or model.

    >>> cross_validate(pcr("mpg ~ .", dataset("mtcars"), ncomp=2, scale=True), "loo").predictions.shape
    (32, 10)
    """

    _means: Array
    _errors: Array
    _steps: pd.Index | None
    #: None for leave-one-out.
    _fold_count: int | None
    _row_count: int
    _formula: Formula
    _repeats_search: bool
    _response: str
    #: A pickle leaves the rows out.
    _held: _HeldOutRows | None

    def _rows(self, purpose: str) -> _HeldOutRows:
        if self._held is None:
            raise needs_rows(purpose)
        return self._held

    @property
    def predictions(self) -> Any:
        """Each row's prediction from the fit without its fold, on the response's scale."""
        rows = self._rows("`predictions`")
        return rows.cases.labelled(rows.predicted[:, 0] if self._steps is None else rows.predicted, self._steps)

    @property
    def mse(self) -> Any:
        """The plain mean of the squared errors, on the response's scale. Rows of weight zero do not count."""
        return self._by_step(self._means)

    @property
    def se(self) -> Any:
        """A rough standard error of `mse`, which takes the rows' errors to be independent."""
        return self._by_step(self._errors)

    @property
    def best(self) -> Any:
        """The number of components, the penalty or the model's id with the least `mse`."""
        if self._steps is None:
            raise LmpyError("one model has no `best`; that is for pcr, lm_ridge and regsubsets. Compare each `mse`")
        return self._steps.tolist()[int(self._means.argmin())]

    @property
    def folds(self) -> pd.Series:
        """The fold of each row used. Pass it as `folds` to judge another model on the same ones."""
        folds = self._rows("`folds`").folds
        return pd.Series(folds.labels[folds.codes], folds.frame.index.view())

    def _by_step(self, values: Array) -> Any:
        return float(values[0]) if self._steps is None else pd.Series(values, self._steps, copy=True)

    def to_frame(self) -> pd.DataFrame:
        """The columns mse, std.error and rmse: one row, or one for each step of a path.

        >>> cross_validate(lm("mpg ~ wt + hp", dataset("mtcars")), "loo").to_frame()["rmse"].round(3).tolist()
        [2.775]
        """
        numbers = np.column_stack([self._means, self._errors, np.sqrt(self._means)])
        return pd.DataFrame(numbers, self._steps, text_index(["mse", "std.error", "rmse"]), copy=False)

    def tidy(self) -> pd.DataFrame:
        """The table of `to_frame`, with a path's steps as a column.

        >>> list(cross_validate(lm_ridge("mpg ~ .", dataset("mtcars"), lambdas=[1, 10])).tidy())
        ['lambda', 'mse', 'std.error', 'rmse']
        """
        return self.to_frame().reset_index(drop=self._steps is None)

    def plot(self, *, ax: Target = None) -> Figure:
        """The error along a path; for one model, the response against its held-out predictions.

        `ax` is your own axes or empty figure to draw on.

        >>> figure = cross_validate(lm_ridge("mpg ~ .", dataset("mtcars"), lambdas=range(40))).plot()
        """
        from lmpy.plots.choices import error_curve, held_out_plot

        if self._steps is not None:
            return error_curve(self.mse, self._errors, self.best, ax)
        rows = self._rows("this plot")
        return held_out_plot(rows.observed, rows.predicted[:, 0], self._response, ax)

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, _held=None))

    def _layout(self) -> list[Part]:
        table = self.to_frame()
        kind = ["Leave-one-out"] if self._fold_count is None else [count(self._fold_count), "-fold"]
        columns = [Column(str(name), format_numbers(values, table_digits(3))) for name, values in table.items()]
        ending: list[Part] = []
        if self._steps is not None:
            columns.insert(0, Column(str(self._steps.name), format_numbers(self._steps, table_digits(3))))
            ending = [BLANK, Line(f"Least at {self._steps.name} = ", format_number(self.best))]
        if self._repeats_search:
            ending = [BLANK, Line("Each fold chose its own terms, by the search that chose these")]
        title = Heading(*kind, " cross-validation of ", count(self._row_count), " rows")
        return [title, formula_part(self._formula), BLANK, Table([""] * len(table), columns), *ending]
