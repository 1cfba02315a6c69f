"""The check for influential rows, of any fit that has influence measures."""

from __future__ import annotations

import numpy as np

from lmpy.diagnostics.findings import Finding, Subject
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import two_sided_p


def influential_rows(subject: Subject) -> Finding:
    """Cook's distance, and Bonferroni's bound for the largest studentized residual."""
    fit = subject.fit
    influence = fit.influence("diagnose")
    remedy = f"{subject.name}.influence_measures()"
    if fit.df_residual < 2 or fit.rank == 0:
        raise LmpyError("too few residual degrees of freedom")
    distances, outlying = np.nan_to_num(influence.cooks_distance), np.nan_to_num(np.abs(influence.studentized))
    p_value = min(1.0, fit.n * float(two_sided_p(outlying.max(), influence.outlier_df)))
    far, worst = (influence.cases.frame.row_label(int(each.argmax())) for each in (distances, outlying))
    detail = f"Row {far} has the largest Cook's distance, and row {worst} the largest studentized residual."
    return Finding("largest Cook's D", float(distances.max()), p_value, remedy, bool(distances.max() > 1), detail)
