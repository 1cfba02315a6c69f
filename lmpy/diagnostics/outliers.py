"""The check for influential rows, of any fit that has influence measures."""

from __future__ import annotations

import json

import numpy as np

from lmpy.diagnostics.findings import Finding, Subject
from lmpy.diagnostics.leaving_out import subset_without
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import two_sided_p


def influential_rows(subject: Subject) -> Finding:
    """Cook's distance, and Bonferroni's bound for the largest studentized residual."""
    fit = subject.fit
    influence = fit.influence("diagnose")
    if fit.df_residual < 2 or fit.rank == 0:
        raise LmpyError("too few residual degrees of freedom")
    distances, outlying = np.nan_to_num(influence.cooks_distance), np.nan_to_num(np.abs(influence.studentized))
    p_value = min(1.0, fit.n * float(two_sided_p(outlying.max(), influence.outlier_df)))
    frame = influence.cases.frame
    far = int(distances.argmax())
    worst = int(outlying.argmax())
    suspect = worst if p_value < subject.alpha else far
    subset = json.dumps(subset_without(fit, frame, suspect), ensure_ascii=False)
    remedy = f"{subject.name}.update(subset={subset})"
    detail = (
        f"Row {frame.row_label(far)} has the largest Cook's distance, and row {frame.row_label(worst)} the largest "
        f"studentized residual. This leaves out {frame.row_label(suspect)}, since `subset` counts from 1:\n{remedy}"
    )
    return Finding("largest Cook's D", float(distances.max()), p_value, remedy, bool(distances.max() > 1), detail)
