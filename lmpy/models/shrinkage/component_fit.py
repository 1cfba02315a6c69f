"""Regression on principal components: the fit on the scores, and what each number of components explains."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.fitting.arguments import new_request
from lmpy.fitting.cases import Cases
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Formula
from lmpy.formula.tree import Name, joined
from lmpy.inference.summary import deleted_rows
from lmpy.labelled import labelled_frame
from lmpy.linalg.solve import norm
from lmpy.models.lm.fit import LeastSquaresFit, fit_single
from lmpy.models.shrinkage.directions import Directions, centred_predictors, numerical_rank
from lmpy.models.shrinkage.rotation import Rotation, component_names, rotate
from lmpy.printing.numbers import count, format_numbers
from lmpy.printing.parts import Column, Heading, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.settings import in_force
from lmpy.validation import whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target


@dataclass(frozen=True)
class ComponentRule:
    """How `pcr` was told to make its components, and how many to keep."""

    ncomp: int | None
    variance: float | None
    eigenvalue: float | None
    scale: bool

    def count(self, rotation: Rotation, rows: int) -> int:
        """The number of components to keep."""
        sdev = rotation.sdev
        wanted = self.ncomp
        available = min(rows - 1, numerical_rank(sdev, max(rows, len(rotation.loadings))))
        if wanted is None and self.variance is None and self.eigenvalue is None:
            wanted = max(available, 1)
        elif wanted is None:
            wanted = min(available, rotation.enough(self.variance, self.eigenvalue))
            if wanted == 0:
                raise LmpyError(f"no component has that much variance: the largest has {sdev[0] ** 2:.4g}")
        if (wanted := whole_number("ncomp", wanted, 1)) > available:
            raise LmpyError(f"'ncomp' is {wanted}, but the predictors vary in only {available} directions")
        return wanted


def rotation_of(fit: LeastSquaresFit, scale: bool) -> Rotation:
    """Find the predictors' principal components. In memory they have `prcomp`'s signs; on Dask they may not."""
    names = fit.design.names[1:]
    if fit.request.scope.partitions is None:
        return rotate(fit.cases("pcr").rows.matrix()[:, 1:], names, center=True, scale=scale)
    rotation = rotate(centred_predictors(fit.triangle, 1), names, center=False, scale=scale, rows=fit.n)
    return replace(rotation, centres=fit.triangle[0, 1:-1] / fit.triangle[0, 0])


@ieee
def component_coefficients(fit: LeastSquaresFit, rotation: Rotation, ncomp: int) -> Array:
    """The coefficients of the regression on the first `ncomp` components, in the variables' own units."""
    triangle = fit.triangle
    loadings = rotation.loadings[:, :ncomp]
    loadings = loadings if rotation.spreads is None else loadings / rotation.spreads[:, None]
    on_scores = lapack.dgels(triangle[1:, 1:-1] @ loadings, triangle[1:, -1])[1][:ncomp]
    slopes = loadings @ on_scores
    return np.append(triangle[0, -1] / triangle[0, 0] - slopes @ rotation.centres, slopes)


class ComponentFits(Sequence[LeastSquaresFit]):
    """The fit on the predictors, and that on the leading components, which is made when it is first asked for."""

    def __init__(self, fit: LeastSquaresFit, rotation: Rotation, ncomp: int) -> None:
        self._fit = fit
        self._leading = replace(rotation, loadings=rotation.loadings[:, :ncomp])

    def __len__(self) -> int:
        return 2

    def __getitem__(self, place: Any) -> Any:
        return self._fit if place == 0 else (self._fit, self._on_scores)[place]

    @cached_property
    def _on_scores(self) -> LeastSquaresFit:
        fit = self._fit
        names = component_names(self._leading.loadings.shape[1])
        response = "response" if (label := column_label(fit.terms.variables[0])) in names else label
        scores = fit.pieces.map(partial(_with_scores, self._leading, [response, *names])).collection()
        formula = Formula(Name(response), joined("+", [Name(name) for name in names]))
        with in_force(fit.request.options):
            request = new_request("lm", formula, data=scores, na_action=fit.request.selection.na_action)
        return fit_single(replace(request, shown={"data": Name("components")}))


def _with_scores(rotation: Rotation, names: list[str], cases: Cases) -> Any:
    """Return a frame of the response and the rows' scores on the components."""
    return cases.labelled(np.column_stack([cases.response, rotation.scores(cases.rows.matrix()[:, 1:])]), names)


@ieee
def explained_variance(fit: LeastSquaresFit, directions: Directions, most: int) -> ExplainedVariance:
    lengths = directions.singular_values
    effects = directions.effects
    total = np.hypot(norm(effects), directions.residual_norm)
    percent = 100 * np.square([lengths / norm(lengths), effects / total]).cumsum(axis=1)[:, :most]
    table = labelled_frame(percent, ["X", fit.response_name], [f"{j + 1} comps" for j in range(most)])
    return ExplainedVariance(table, fit.n, len(directions.scales), deleted_rows(fit))


@dataclass(frozen=True, repr=False, eq=False)
class ExplainedVariance(Result):
    """The percentage of variance that each number of components explains, as pls's `summary` prints it.

    >>> pcr("mpg ~ wt + hp + disp", dataset("mtcars"), ncomp=2).explained_variance().to_frame().shape
    (2, 3)
    """

    _table: pd.DataFrame
    _rows: int
    _predictors: int
    _deleted: list[str]

    def to_frame(self) -> pd.DataFrame:
        """A row for the predictors (X) and one for the response, and a column for each number of components.

        >>> list(pcr("mpg ~ wt + hp", dataset("mtcars"), ncomp=1).explained_variance().to_frame())
        ['1 comps', '2 comps']
        """
        return self._table.copy()

    def tidy(self) -> pd.DataFrame:
        """A row for each number of components, with shares between 0 and 1.

        >>> list(pcr("mpg ~ wt + hp", dataset("mtcars"), ncomp=1).explained_variance().tidy())
        ['ncomp', 'predictors', 'response']
        """
        predictors, response = self._table.to_numpy() / 100
        return pd.DataFrame({"ncomp": np.arange(len(response)) + 1, "predictors": predictors, "response": response})

    def plot(self, *, ax: Target = None) -> Figure:
        """Both percentages against the number of components. `ax` is your own axes or empty figure to draw on.

        >>> figure = pcr("mpg ~ .", dataset("mtcars"), ncomp=2, scale=True).explained_variance().plot()
        """
        from lmpy.plots.choices import explained_plot

        return explained_plot(self._table, ax)

    def _layout(self) -> list[Part]:
        columns = [Column(str(label), format_numbers(values, 4)) for label, values in self._table.items()]
        return [
            Line("Data: \tX dimension: ", count(self._rows), " ", count(self._predictors), " "),
            Line("\tY dimension: ", count(self._rows), " ", count(1)),
            Line("Fit method: svdpc"),
            Line("Number of components considered: ", count(len(columns))),
            Heading("TRAINING: % variance explained"),
            Table(list(self._table.index), columns, gap=2),
            *([Line("(", *self._deleted, ")")] if self._deleted else []),
        ]
