"""The influence measures under the rows' labels, one at a time or as R's table of them all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array
from lmpy.data.row_labels import row_names
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError
from lmpy.fitting.cases import on_index
from lmpy.fitting.digest import has_default_index
from lmpy.fitting.fit import Fit
from lmpy.fitting.influence import Influence
from lmpy.printing.names import abbreviate, make_names, make_unique
from lmpy.printing.parts import BLANK, Code, Column, Heading, Part, Table
from lmpy.printing.result import Result
from lmpy.printing.tables import matrix_table, table_digits


def measure(fit: Fit, purpose: str, values_of: Callable[[Influence], Array], pad: float = np.nan) -> Any:
    """One measure under the rows' labels, with `pad` for excluded rows. As in R, rows of weight zero are left out."""
    influence = fit.influence(purpose)
    values = values_of(influence)
    columns = fit.estimates.kept_names if values.ndim == 2 else None
    return influence.cases.labelled(values, columns, pad=pad, counted=True)


def influence_measures(fit: Fit) -> InfluenceMeasures:
    influence = fit.influence("influence_measures")
    k = fit.rank
    n = fit.n
    if n <= k or k == 0:
        raise LmpyError("too few cases i with h_ii > 0, n < k: influence needs more rows than coefficients")
    names = ["1_" if name == INTERCEPT else name for name in fit.estimates.kept_names]
    labels = [*(f"dfb.{name}" for name in abbreviate(names)), "dffit", "cov.r", "cook.d", "hat"]
    measures = [influence.dfbetas.T, influence.dffits, influence.covratio, influence.cooks_distance, influence.hat]
    cases = influence.cases
    values = np.vstack(measures).T
    index = cases.frame.index.view()
    if cases.rows.weights is not None or cases.frame.selection.na_action == "exclude":
        table = cases.labelled(values, labels, counted=True)
        values = table.to_numpy(copy=True)
        index = table.index
        # R gives an excluded row no leverage and no effect on the coefficients.
        values[np.isnan(values[:, -1])] = [*[0] * k, np.nan, 1, np.nan, 0]
    dfbetas = values[:, :k].T
    dffit, ratio, cook, hat = values[:, k:].T
    unusual = [
        np.abs(dfbetas) > 1,
        np.abs(dffit) > 3 * np.sqrt(k / (n - k)),
        np.abs(1 - ratio) > 3 * k / (n - k),
        cook > special.fdtri(k, n - k, 0.5),
        hat > 3 * k / n,
    ]
    flags = on_index(np.vstack(unusual).T, index, labels)
    return InfluenceMeasures(
        on_index(values, index, labels), flags, fit.request.call_lines(), has_default_index(fit.pieces)
    )


@dataclass(frozen=True, repr=False, eq=False)
class InfluenceMeasures(Result):
    """All the influence measures (`infmat`), and which pass R's cut-offs (`is_inf`).

    >>> measures = lm("mpg ~ wt", dataset("mtcars")).influence_measures()
    >>> bool(measures.is_inf.loc["Chrysler Imperial"].any())
    True
    """

    infmat: pd.DataFrame
    is_inf: pd.DataFrame
    _call: list[str]
    _default_index: bool

    def to_frame(self) -> pd.DataFrame:
        """The measures, one column each.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).influence_measures().to_frame())
        ['dfb.1_', 'dfb.wt', 'dffit', 'cov.r', 'cook.d', 'hat']
        """
        return self.infmat.copy()

    def tidy(self) -> pd.DataFrame:
        """The measures of each row, with its label in .rownames and whether it is starred in is.inf.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).influence_measures().tidy())[::7]
        ['.rownames', 'is.inf']
        """
        table = self.infmat.reset_index(drop=True).assign(**{"is.inf": self.is_inf.any(axis=1).to_numpy()})
        table.insert(0, ".rownames", self.infmat.index.to_flat_index())
        return table

    def _layout(self) -> list[Part]:
        shown = self.infmat.set_axis(make_names(self.infmat.columns), axis=1)
        undefined = self.infmat["hat"].to_numpy() > 0
        columns = matrix_table(shown, table_digits(4), nan_rows=undefined).columns
        marks = Column("inf", ["*" if each else " " for each in self.is_inf.any(axis=1)])
        call = Code([" ".join(self._call)], "\t ", " :")
        return [
            Heading("Influence measures of"),
            call,
            BLANK,
            Table(make_unique(row_names(shown.index, self._default_index)), [*columns, marks]),
        ]
