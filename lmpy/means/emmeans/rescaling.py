"""Show a report on another scale, or move its estimates there."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from lmpy.arrays import ieee
from lmpy.errors import LmpyError, warn
from lmpy.fitting.links import LINKS
from lmpy.means.emmeans.report import Report
from lmpy.means.emmeans.scales import ScaleType, link_scale
from lmpy.validation import one_of

Transform = Literal["response", "log", "logit", "probit", "cloglog", "sqrt"]


def shown_as(report: Report, type: ScaleType | None) -> Report:
    if type is None:
        return report
    report = replace(report, response=one_of("type", type, get_args(ScaleType)) == "response")
    if report.undone and report.undone.remainder:
        warn(
            "There are unevaluated constants in the response formula: "
            f"the response scale is that of {report.undone.remainder}"
        )
    return report


@ieee
def regridded(report: Report, transform: Transform) -> Report:
    transform = one_of("transform", transform, get_args(Transform))
    undone, values = shown_as(report, "response"), report.numbers.values
    if undone.scale and undone.scale.steps is None:
        raise LmpyError(f'Unknown transformation "{undone.scale.name}": there is no way back from it to the response')
    values, slopes = undone.scale.undo(values) if undone.scale else (values, np.ones(len(values)))
    null, scale = np.array([report.null], float), None
    null = undone.scale.undo(null)[0] if undone.scale else null
    if transform != "response":
        link = LINKS[transform]
        scale, values = link_scale(link), link.of_mean(values)
        slopes, null = slopes / link.mu_eta(values), link.of_mean(null)
        if not np.isfinite(values[report.numbers.estimable]).all():
            warn(f"Invalid response predictions are flagged as non-estimable: they have no {transform}")
    # A null that means something moves with the estimates. R would go on to test a ratio against 0.
    keeps_null = (report.null or (report.contrast_columns and not scale)) and np.isfinite(null[0])
    return replace(
        report,
        grid=undone.shown_grid("/"),
        numbers=report.numbers.transformed(values, slopes),
        heading=undone.scale.heading if undone.scale else report.heading,
        scale=scale,
        null=float(null[0]) if keeps_null else 0,
    )
