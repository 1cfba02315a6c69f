"""broom.mixed's tables of a mixed model's parameters and of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.errors import LmpyError
from lmpy.fitting.estimates import critical_value
from lmpy.inference.margins import with_margins
from lmpy.models.mixed import leeway
from lmpy.models.mixed.fit import MixedFit
from lmpy.models.mixed.prediction import predict
from lmpy.models.mixed.tables.intervals import intervals
from lmpy.models.mixed.tables.random_effects import GroupCoefficients, RandomEffects, VarCorr, components
from lmpy.models.mixed.tables.summary import broom_columns
from lmpy.reports import broom
from lmpy.validation import one_of

_EFFECTS = ("fixed", "ran_pars", "ran_vals", "ran_coefs")
_COLUMNS = (
    "effect", "group", "level", "term", "estimate", "std.error", "statistic", "df", "p.value", "conf.low", "conf.high"
)  # fmt: skip


def tidy(fit: MixedFit, effects: str | Sequence[str], level: float | None, profile: bool, ddf: str) -> pd.DataFrame:
    """The rows for each kind of effect, with intervals at `level` unless that is None."""
    wanted = [one_of("effects", each, _EFFECTS) for each in ([effects] if isinstance(effects, str) else effects)]
    if not wanted:
        raise LmpyError(f"'effects' takes one or more of {', '.join(_EFFECTS)}")
    tables = [_rows(fit, each, level, profile, ddf).assign(effect=each) for each in _EFFECTS if each in wanted]
    table = pd.concat(tables, ignore_index=True)
    margins = table["margin"].to_numpy()
    table = table[[name for name in _COLUMNS if name in table]]
    rules = {"estimate": margins, "std.error": margins, "conf.low": 5 * margins, "conf.high": 5 * margins}
    rules |= {"statistic": leeway.of_statistic, "df": leeway.of_statistic, "p.value": leeway.of_p_value}
    return with_margins(table, rules)


def _rows(fit: MixedFit, effect: str, level: float | None, profile: bool, ddf: str) -> pd.DataFrame:
    limits = None
    if effect == "fixed":
        estimates = fit.estimates_under(ddf)
        table = broom_columns(estimates).assign(margin=leeway.SHARE * estimates.errors)
        if level is not None:
            limits = intervals(fit, "beta_", level, profile).to_numpy().T if profile else estimates.limits(level)
    elif effect == "ran_pars":
        table = VarCorr(fit).tidy().assign(margin=[each.margin for each in components(fit)])
        if level is not None:
            limits = intervals(fit, "theta_", level, profile).to_numpy().T
    else:
        table = (RandomEffects if effect == "ran_vals" else GroupCoefficients)(fit).tidy()
        table["margin"] = 2 * max(each.margin for each in components(fit) if each.second is None)
        if level is not None and effect == "ran_vals":
            width = critical_value(level, np.inf) * table["std.error"]
            limits = table["estimate"] - width, table["estimate"] + width
    return table if limits is None else table.assign(**{"conf.low": limits[0], "conf.high": limits[1]})


def augment(fit: MixedFit, data: Any, newdata: Any, re_form: str | None, allow_new_levels: bool) -> pd.DataFrame:
    rows = broom.rows_to_augment(fit, newdata)
    predicted = predict(fit, rows, re_form, allow_new_levels, se_fit=False)
    if rows is not None:
        return broom.augmented_new_rows(fit, predicted, rows)
    influence = fit.influence("augment")
    cases = influence.cases
    root_weights = influence.cases.root_weights
    offset = np.zeros(len(root_weights)) if cases.offset is None else cases.offset
    measures = {
        ".resid": cases.residuals,
        ".hat": influence.hat,
        ".cooksd": influence.cooks_distance,
        ".fixed": cases.rows.times(fit.estimates.padded(fit.estimates.values, 0)) + offset,
        ".mu": cases.fitted,
        ".offset": offset,
        ".sqrtXwt": root_weights,
        ".sqrtrwt": root_weights,
        ".weights": root_weights**2 if cases.rows.weights is None else cases.rows.weights,
        ".wtres": cases.weighted_residuals,
    }
    return broom.augmented(fit, predicted, data, measures)
