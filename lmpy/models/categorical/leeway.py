"""How far R's printed numbers may be from the converged ones, for `assert_matches_r`.

`polr` and `multinom` stop when a step gains less than about 1e-8 of the deviance, which can be some way short of the
maximum. A fit whose deviance is too high by g has each estimate within the square root of g standard errors.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.inference.margins import widened, with_margin
from lmpy.inference.results import AnovaTable
from lmpy.models.categorical.fit import DEVIANCE_SHARE, ERROR_SHARE, CategoricalFit
from lmpy.printing.numbers import Printed, format_numbers, with_leeway, with_na
from lmpy.printing.parts import Column, Part, Table

# pandas copies a result's margins at every step, so a large one goes without.
_MOST_MARGINS = 2500


def deviance_margin(fit: CategoricalFit) -> float:
    return DEVIANCE_SHARE * fit.deviance


class Margins(NamedTuple):
    """How far R's estimate, its standard error and their ratio may be off, for each parameter that is not aliased."""

    estimates: Array
    errors: Array
    ratios: Array

    @property
    def limits(self) -> Array:
        """The margin of a Wald limit that lies up to three standard errors out."""
        return self.estimates + 3 * self.errors


@ieee
def margins(fit: CategoricalFit) -> Margins:
    in_errors = math.sqrt(deviance_margin(fit))
    errors = fit.estimates.errors
    ratios = np.abs(fit.estimates.values) / errors
    return Margins(in_errors * errors, ERROR_SHARE * errors, in_errors + ERROR_SHARE * ratios)


def probability_margin(fit: CategoricalFit) -> float:
    """Bound the error of a probability, whose standard error is seldom above sqrt(parameters / cases)."""
    return math.sqrt(deviance_margin(fit) * fit.rank / fit.n)


def p_value_margins(df: Any, chisq: Any, margin: Any) -> Array:
    """How far the p-values move if their statistics are off by this margin."""
    chisq = np.maximum(np.array(chisq, float), 0)
    df = np.array(df, float)
    return np.nan_to_num(special.chdtrc(df, np.maximum(chisq - margin, 0)) - special.chdtrc(df, chisq + margin))


def marked(result: Any, margin: Any) -> Any:
    """Attach margins to a pandas result: one number, or an array of its shape. A Dask result stays as it is."""
    can_hold = isinstance(result, pd.Series | pd.DataFrame) and np.size(margin) <= _MOST_MARGINS
    return with_margin(result, margin) if can_hold else result


def with_limit_margins(fit: CategoricalFit, limits: pd.DataFrame) -> pd.DataFrame:
    """Confidence limits of some parameters, with their margins."""
    allowed = dict(zip(fit.estimates.kept_names, margins(fit).limits.tolist(), strict=True))
    result: pd.DataFrame = marked(limits, [[allowed.get(name, 0)] * 2 for name in limits.index])
    return result


@ieee
def marked_tidy(table: pd.DataFrame, allowed: Margins, exponentiated: bool) -> pd.DataFrame:
    """broom's table with its margins. `allowed` has an entry for each row."""
    sizes = {"estimate": allowed.estimates, "conf.low": allowed.limits, "conf.high": allowed.limits}
    if exponentiated:
        sizes = {name: table[name].to_numpy() * np.expm1(own) for name, own in sizes.items() if name in table}
    ratios = table["statistic"].to_numpy()
    p_values = p_value_margins(1, ratios**2, allowed.ratios * (2 * np.abs(ratios) + allowed.ratios))
    sizes |= {"std.error": allowed.errors, "statistic": allowed.ratios, "p.value": p_values}
    result: pd.DataFrame = marked(table, np.column_stack([sizes.get(name, np.zeros(len(table))) for name in table]))
    return result


def rough_cells(values: Array, allowed: Array, digits: int | None = None) -> list[Printed]:
    """Numbers in one format, which R may miss by these margins."""
    return with_leeway(format_numbers(with_na(values.tolist()), digits), 0, np.nan_to_num(allowed))


def rough_table(frame: pd.DataFrame, allowed: Array, digits: int | None = None) -> Table:
    """A matrix as R prints it, a format to each column, with a margin for each number."""
    columns = zip(frame.columns, frame.to_numpy().T, allowed.T, strict=True)
    return Table(list(frame.index), [Column(label, rough_cells(values, own, digits)) for label, values, own in columns])


@dataclass(frozen=True, repr=False, eq=False)
class DevianceTable(AnovaTable):
    """Likelihood ratio tests of terms, whose deviances R may miss by a margin."""

    _margin: float

    @staticmethod
    def of(table: AnovaTable, fit: CategoricalFit) -> DevianceTable:
        return DevianceTable(table._heading, table._rows, table._columns, deviance_margin(fit))

    def _layout(self) -> list[Part]:
        allowed: dict[str, Any] = dict.fromkeys(("AIC", "LRT", "LR Chisq"), self._margin)
        for statistic, p_value in (("LRT", "Pr(>Chi)"), ("LR Chisq", "Pr(>Chisq)")):
            if statistic in self._columns:
                allowed[p_value] = p_value_margins(self._columns["Df"], self._columns[statistic], self._margin)
        return widened(super()._layout(), allowed)
