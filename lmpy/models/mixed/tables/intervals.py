"""Confidence intervals for a mixed model's standard deviations, correlations and fixed effects."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.inference.coefficients import percent_labels, positions_of
from lmpy.inference.margins import with_margin
from lmpy.labelled import labelled_frame
from lmpy.models.mixed import leeway
from lmpy.models.mixed.engine.profile import Profile
from lmpy.models.mixed.fit import NO_DF, MixedFit, TermEstimates
from lmpy.progress import progress
from lmpy.validation import probability

#: A term with one effect for its standard deviation, or two for their correlation.
Parameter = tuple[TermEstimates, tuple[int, ...]]


def _variance_parameters(fit: MixedFit) -> list[Parameter]:
    return [
        (term, effects)
        for term in fit.random
        for count in (1, 2)
        for effects in itertools.combinations(range(len(term.names)), count)
    ]


def _names(fit: MixedFit, signames: bool) -> list[str]:
    parameters = _variance_parameters(fit)
    if signames:
        return [*(f".sig{number + 1:02d}" for number in range(len(parameters))), ".sigma", *fit.estimates.kept_names]
    names = []
    for term, effects in parameters:
        kind = "sd" if len(effects) == 1 else "cor"
        names.append(f"{kind}_{'.'.join(term.names[j] for j in reversed(effects))}|{term.coded.grouping.name}")
    return [*names, "sigma", *fit.estimates.kept_names]


def _chosen(parm: str | Sequence[str] | None, names: list[str], fixed: int) -> list[int]:
    """The parameters' positions. In lme4, "theta_" means the variance parameters, and "beta_" the fixed effects."""
    every = list(range(len(names)))
    if parm is None or (isinstance(parm, str) and parm in ("theta_", "beta_")):
        return {None: every, "theta_": every[: len(names) - fixed], "beta_": every[len(names) - fixed :]}[parm]
    return positions_of(parm, names, "parameter")


def intervals(
    fit: MixedFit, parm: str | Sequence[str] | None, level: float, profile: bool, signames: bool = True
) -> pd.DataFrame:
    names = _names(fit, signames)
    chosen = _chosen(parm, names, fit.rank)
    if profile:
        limits = _profile_limits(fit, chosen, probability("level", level))
    else:
        fixed = np.column_stack(fit.estimates_under(NO_DF).limits(level))
        limits = np.vstack([np.full((len(names) - fit.rank, 2), np.nan), fixed])[chosen]
    table = labelled_frame(limits, [names[j] for j in chosen], percent_labels(level))
    # lme4 also interpolates its profiles.
    return with_margin(table, leeway.SHARE * np.diff(limits).repeat(2, axis=1))


@ieee
def _profile_limits(fit: MixedFit, chosen: Sequence[int], level: float) -> Array:
    """As in lme4, the profile is that of the ordinary likelihood, even for a REML fit."""
    solved = fit.solved("a profile interval (method='wald' needs none)")
    optimum, converged = solved.optimum(reml=False)
    if not converged:
        raise LmpyError(
            "the likelihood has no maximum to profile from: the fit by maximum likelihood does not converge"
        )
    problem = solved.problem
    parameters = _variance_parameters(fit)
    least_squares, length = problem.standardised
    profile = Profile(optimum, float(special.chdtri(1, 1 - level)))
    deviations: dict[tuple[TermEstimates, int], Array] = {}

    def deviation(term: TermEstimates, effect: int) -> Array:
        if (term, effect) not in deviations:
            number = problem.eliminated_terms.index(term.coded)
            combination = term.coded.standardiser[effect]
            variances = profile.variance(number, combination) if combination.any() else [0, np.inf]
            deviations[term, effect] = length * np.sqrt(variances)
        return deviations[term, effect]

    def correlation(term: TermEstimates, first: int, second: int) -> Sequence[float]:
        # An effect that may have no variance may have any correlation.
        if deviation(term, first)[0] == 0 or deviation(term, second)[0] == 0:
            return [-1, 1]
        return profile.correlation(
            problem.eliminated_terms.index(term.coded), *term.coded.standardiser[[first, second]]
        )

    def limits_of(position: int) -> Array | Sequence[float]:
        if position < len(parameters):
            term, effects = parameters[position]
            return deviation(term, *effects) if len(effects) == 1 else correlation(term, *effects)
        if position == len(parameters):
            return length * np.sqrt(profile.residual_variance())
        coefficient = position - len(parameters) - 1
        size = least_squares.unit_errors[coefficient]
        shifts = np.array(profile.coefficient(least_squares.inverse[coefficient] / size))
        return least_squares.estimates[coefficient] + length * size * shifts

    limits = np.empty((len(chosen), 2))
    with progress("confint") as report:
        for done, position in enumerate(chosen):
            profile.on_step = partial(report, done / len(chosen))
            limits[done] = limits_of(position)
    return limits
