"""The score test that an ordered response has the same slopes at every cutpoint: for logits, of proportional odds.

The alternative gives each cutpoint slopes of its own. The test needs only that model's score and expected information
at the fit, so nothing is fitted again.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from functools import partial
from typing import cast

import numpy as np
from scipy import linalg, special

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import total
from lmpy.diagnostics.diagnose import CheckResult, Subject
from lmpy.errors import LmpyError
from lmpy.linalg.products import times
from lmpy.models.categorical.ordered import OrderedFit
from lmpy.models.categorical.probabilities import Batch, Cumulative
from lmpy.models.categorical.response import shares_of
from lmpy.settings import current


def parallel_slopes(subject: Subject) -> CheckResult:
    fit = cast(OrderedFit, subject.fit)
    cutpoints = len(fit.categories) - 1
    df = fit.slope_count * (cutpoints - 1)
    if not df:
        raise LmpyError("it needs a slope, and three categories or more")
    if fit.trouble:
        raise LmpyError("the likelihood has no clear maximum")
    if fit.rank + df > current().max_columns:
        raise LmpyError(f"slopes for each cutpoint would make {fit.rank + df:,} parameters")
    likelihood = fit.likelihood("diagnose")
    parameters = linalg.solve(likelihood.to_coefficients, fit.estimates.values)
    sums = total(likelihood.batches, partial(_information_and_score, fit.model, parameters))
    information = sums[:, :-1]
    score = sums[:, -1]
    # Scaling keeps a rare category from looking like a singular direction.
    scale = np.sqrt(information.diagonal())
    statistic = float(score / scale @ linalg.pinvh(information / np.outer(scale, scale)) @ (score / scale))
    assumption = "Proportional odds" if fit.model.latent.method == "logistic" else "Parallel slopes"
    detail = (
        f"{assumption} may not hold: the slopes differ between the cutpoints. multinom gives each category its own. "
        "The test also flags small departures in large samples, and too often when some categories are rare, so "
        "compare the two fits' AIC and probabilities."
    )
    p_value = float(special.chdtrc(df, statistic))
    # An offset of the latent variable has no counterpart in a multinomial model.
    remedy = "" if fit.terms.offsets or fit.spec.offset is not None else f"multinom({subject.name})"
    return CheckResult(f"score, {df} df", statistic, p_value, remedy, detail=detail)


@ieee
def _information_and_score(model: Cumulative, parameters: Array, batches: Iterable[Batch]) -> Array:
    """Sum the information of the model with coefficients for each cutpoint, and add its score as a last column."""
    cutpoints = model.categories - 1
    width = len(parameters) - cutpoints + 1
    information = np.zeros((cutpoints, width, cutpoints, width))
    score = np.zeros((cutpoints, width))
    for batch in batches:
        columns = batch.columns
        predictors = model.predictors(parameters, columns, batch.offset)
        densities = model.latent.density(predictors)
        probabilities = model.probabilities(predictors)
        inverses = np.where(probabilities > 1e-300, 1 / probabilities, 0)
        # Raising a cutpoint moves probability from the category above it to the one below.
        below = densities * inverses[:-1] * batch.weights
        above = densities * inverses[1:] * batch.weights
        shares = shares_of(batch.outcome, model.categories)
        score += times(shares[:-1] * below - shares[1:] * above, columns.T)
        for j in range(cutpoints):
            information[j, :, j] += times(columns * (densities[j] * (below[j] + above[j])), columns.T)
        for j, following in itertools.pairwise(range(cutpoints)):
            shared = times(columns * (above[j] * densities[following]), columns.T)
            information[j, :, following] -= shared
            information[following, :, j] -= shared
    return np.column_stack([information.reshape(score.size, score.size), score.ravel()])
