"""Which `Error()` designs have adjusted means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.fitting.predictors import columns_behind, tallied
from lmpy.models.aov.strata import Stratum, is_balanced


def require_balance(fit: Fit, strata: Sequence[Stratum], purpose: str) -> None:
    counts = [table for table in fit.predictors.counts if np.ptp(table.weights)]
    causes = [f"the units of stratum '{stratum.name}' differ in size" for stratum in strata if not stratum.balanced]
    for label, term in zip(fit.terms.labels, fit.terms.terms, strict=True):
        names = set(columns_behind(fit.spec, term))
        for table in (table for table in counts if names <= set(table.names) and set(term) <= set(fit.design.factors)):
            numbers = [own for name, own in zip(table.names, table.cells.T, strict=True) if name in names]
            if np.ptp(tallied(tuple(names), numbers, table.weights).weights):
                causes.append(f"the cells of '{label}' differ in size")
    if not is_balanced(fit, strata):
        homes = Counter(source.label for stratum in strata for source in stratum.sources)
        causes.append(f"'{homes.most_common(1)[0][0]}' is estimated in more than one stratum")
    if causes:
        raise LmpyError(
            f"{purpose} needs a balanced Error() design, and this one is unbalanced: {causes[0]}. "
            "Unbalanced data calls for a mixed model, which lmpy does not fit"
        )
