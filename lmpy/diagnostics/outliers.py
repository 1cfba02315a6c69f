"""The check for influential rows, of any fit that has influence measures."""

from __future__ import annotations

import numpy as np
from scipy import special

from lmpy.diagnostics.findings import Finding
from lmpy.diagnostics.influence import Influence
from lmpy.errors import LmpyError


def influential_rows(influence: Influence, df: float, remedy: str) -> Finding:
    """Cook's distance, and Bonferroni's bound for the largest studentized residual on `df` degrees of freedom."""
    fit = influence.fit
    if fit.df_residual < 2 or fit.rank == 0:
        raise LmpyError("too few residual degrees of freedom")
    distances, outlying = np.nan_to_num(influence.cooks_distance), np.nan_to_num(np.abs(influence.studentized))
    p_value = min(1.0, 2 * fit.n * float(special.stdtr(df, -outlying.max())))
    far, worst = (influence.cases.frame.row_label(int(each.argmax())) for each in (distances, outlying))
    detail = f"Row {far} has the largest Cook's distance, and row {worst} the largest studentized residual."
    return Finding("largest Cook's D", float(distances.max()), p_value, remedy, bool(distances.max() > 1), detail)
