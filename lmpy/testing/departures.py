"""Differences from R that lmpy means to have, so that a failure does not blame the data for them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lmpy.fitting.fit import QRFit
from lmpy.inference.coefficients import CoefficientTests
from lmpy.inference.results import HypothesisTest
from lmpy.printing.numbers import Printed
from lmpy.testing.matching import Comparison, Difference
from lmpy.testing.reading import number_value

LISTED = "one of lmpy's listed departures from R (see Differences from R in the manual): "
_SECONDS_IN = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_ILL_CONDITIONED = 1e6


def departures(result: Any, fit: QRFit | None, comparison: Comparison) -> Iterator[str]:
    """Those that the result is known to have, or that the differing cells bear the mark of."""
    cells = comparison.differences
    if "dunnettx" in (comparison.parting or ""):
        yield LISTED + 'R approximates Dunnett\'s test; give adjust = "mvt" there, and compare to three decimals'
    if (
        comparison.parting
        or not cells
        or not all(isinstance(cell.ours, Printed) or cell.column == "stars" for cell in cells)
    ):
        return
    cells = [cell for cell in cells if cell.column != "stars"]
    theirs, ours = np.array([(number_value(cell.theirs), cell.number) for cell in cells]).reshape(-1, 2).T
    with np.errstate(all="ignore"):
        ratios = theirs / ours
    if known := getattr(result, "_departure", None) if not isinstance(result, pd.Series | pd.DataFrame) else None:
        yield LISTED + known
    if (
        isinstance(result, HypothesisTest)
        and result.statistic_name == "DW"
        and len(cells) == 1
        and "p-value" in cells[0].row
    ):
        yield LISTED + "from about 50 rows, dwtest's exact p-value has not converged in R; try iterations = 100 there"
    if cells and np.isnan(ours).all():
        yield f"values that are missing here; or {LISTED}NaN for what the data cannot estimate, where R has a number"
    only_limits = {cell.column.startswith("conf.") or cell.column.endswith(" %") for cell in cells} == {True}
    if isinstance(result, pd.DataFrame) and only_limits:
        rough = LISTED + "R interpolates profile limits, and lmpy solves for them"
        if "profile" in result.attrs and np.allclose(ratios, 1, rtol=0.05):
            yield f"{rough}; print fewer digits in R"
        elif np.allclose(ratios, 1, rtol=1e-3):
            yield f"if these are a glm's limits, {rough}. Build on confint()'s own frame, as with assign()"
    yield from _time_units(cells, ratios)
    yield from _robust_scaling(result, cells, ratios)
    if fit and cells and fit.solution.condition > _ILL_CONDITIONED:
        reach = 1e-15 * fit.solution.condition**2
        if (np.abs(ratios - 1) < min(reach, 0.01)).all():
            yield LISTED + "the model is ill-conditioned, and R's later digits are wrong; print fewer in R"


def _time_units(cells: list[Difference], ratios: Any) -> Iterator[str]:
    """Slopes on a time differ by the ratio of two units, and nothing else differs."""
    pairs = [(here, there) for there in _SECONDS_IN for here in ("days", *_SECONDS_IN) if here != there]
    # Sixty is also minutes to an hour, so the likelier pair comes first.
    pairs.sort(key=lambda pair: "days" not in pair)
    for here, there in pairs if cells else ():
        if np.allclose(ratios, _SECONDS_IN[there] / _SECONDS_IN[here], rtol=0.01, atol=0):
            name = cells[0].row if cells[0].row[:1].isalpha() else "a term"
            yield (
                f"{LISTED}the unit of time, as if {name} were in {here} here and in {there} in R. Timestamps that "
                "are all at midnight are dates here, and count in days; write the unit into the formula on both sides"
            )


def _robust_scaling(result: Any, cells: list[Difference], ratios: Any) -> Iterator[str]:
    """Counting more clusters or rows shrinks the small-sample correction, which all variances share."""
    is_square = isinstance(result, pd.DataFrame) and len(result) > 1 and result.index.equals(result.columns)
    if isinstance(result, CoefficientTests) and all(cell.column != "Estimate" for cell in cells):
        scaled, of = ratios[[cell.column == "Std. Error" for cell in cells]], result.to_frame()["Std. Error"].count()
    elif is_square:
        scaled, of = ratios, result.count().sum()
    else:
        return
    if len(scaled) == of > 0 and np.allclose(scaled, scaled[0], rtol=2e-3) and 0.5 < scaled[0] < 1:
        yield (
            f"{LISTED}R's robust covariance counts clusters with no rows (unused levels) and rows of weight zero, and "
            "lmpy's does not. All of R's errors are smaller in one ratio, as that makes them. Use droplevels() on the "
            "clusters in R; if there are no such clusters or rows, check `type` and `cadjust`"
        )
