"""`joint_tests`: a table like a type III anova, from joint tests of contrasts among a model's means."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np

from lmpy.arrays import ieee
from lmpy.errors import LmpyError
from lmpy.fitting.kinds import FittedModel
from lmpy.fitting.predictors import OFFSET_ARGUMENT
from lmpy.inference.coefficients import Covariance
from lmpy.inference.grid import Grid, shifted
from lmpy.means.combinations import Combinations
from lmpy.means.emmeans.averaging import Averaging
from lmpy.means.emmeans.comparing import names_in_argument
from lmpy.means.emmeans.estimated import EstimatedMeans
from lmpy.means.emmeans.hypotheses import JointTests, family_tests
from lmpy.means.emmeans.reference_grid import ReferenceGrid, Weights, known_column
from lmpy.means.model import MeanModel
from lmpy.validation import degrees_of_freedom, one_of

_MOST_TERMS = 1023


def joint_tests(
    fit: FittedModel | EstimatedMeans,
    by: str | Sequence[str] | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    weights: Weights = "equal",
    mode: str | None = None,
    df: float | None = None,
    ddf: str | None = None,
    vcov: Covariance = None,
) -> JointTests:
    """emmeans' `joint_tests`: for each term of `fit`, the joint test of its contrasts among the adjusted means.

    These are type III tests whatever contrasts the fit has. A covariate counts at one unit either side of its mean, so
    the factors that it interacts with are tested at that mean. `by` gives a table for each level of some columns, and
    `at`, `weights`, `mode`, `df`, `ddf` and `vcov` are as for `emmeans`. `fit` may also be a result of `emmeans`.

    >>> print(joint_tests(lm("mpg ~ factor(am) * wt", dataset("mtcars"))))  # doctest: +NORMALIZE_WHITESPACE
     model term df1 df2 F.ratio p.value
     am           1  28   2.334  0.1378
     wt           1  28  79.362 <0.0001
     am:wt        1  28  13.450  0.0010
    <BLANKLINE>
    """
    weights = one_of("weights", weights, get_args(Weights))
    df = None if df is None else degrees_of_freedom(df)
    if isinstance(fit, EstimatedMeans):
        if weights != "equal" or any(each is not None for each in (at, mode, ddf, vcov)):
            raise LmpyError("these means are made already: give `at`, `weights`, `mode`, `ddf` and `vcov` to emmeans")
        return _tests_of_means(fit._report.grid, fit._report.numbers.whole(), names_in_argument(by), df)
    model = MeanModel.of(fit, "joint_tests", vcov, mode, ddf)
    reference = _with_spread_covariates(ReferenceGrid.of(model, at), at or {})
    families = [known_column(name, reference.single_columns) for name in names_in_argument(by)]
    _, families = reference.with_nests([], list(dict.fromkeys(families)))
    covariates = set(reference.varying).difference(reference.counted)
    nests = {(inner, outer) for inner, outers in reference.parents.items() for outer in outers}
    nests |= {pair for pair in reference.nested_in_formula(reference.varying) if covariates.intersection(pair)}
    # Linear means differ only along the model's own terms. Probabilities can interact in any way.
    terms = reference.terms if model.structure.transform is None else [list(reference.predictors.columns)]
    compared = [name for name in reference.varying if name not in families and name != OFFSET_ARGUMENT]
    tested = _terms_to_test(compared, [[*term, *reference.outcomes] for term in terms or [()]], nests)
    # An offset is no part of the effect of a column that is in both, as t is in t + offset(log(t)).
    offset = 0.0 if model.structure.transform is None else None
    return _tests(Averaging(model, reference, weights, offset=offset).means, tested, families, nests, df)


def _with_spread_covariates(reference: ReferenceGrid, at: Collection[str]) -> ReferenceGrid:
    """A covariate needs two values to have a test. R's are its mean less and plus one."""
    columns = dict(reference.columns)
    for name in set(reference.single_columns).difference(at, [OFFSET_ARGUMENT]):
        if columns[name].role == "covariate" and any(name in term for term in reference.terms):
            ends = shifted(columns[name].values.take(np.zeros(2, int)), np.array([-1, 1]))
            columns[name] = replace(columns[name], values=ends)
    return replace(reference, columns=columns)


def _tests_of_means(grid: Grid, numbers: Combinations, by: Sequence[str], df: float | None) -> JointTests:
    families = list(dict.fromkeys(known_column(name, grid.levels, "these results") for name in by))
    if grid.size < np.prod([len(levels) for levels in grid.levels.values()]):
        raise LmpyError("joint_tests of means needs crossed factors, and some of these are nested; give it the fit")
    compared = [name for name, levels in grid.levels.items() if len(levels) > 1 and name not in families]
    return _tests(partial(_margin, grid, numbers), _terms_to_test(compared, [compared], set()), families, set(), df)


def _margin(grid: Grid, numbers: Combinations, names: Sequence[str]) -> tuple[Grid, Combinations]:
    cells = grid.groups(names)
    return grid.take(np.array([rows[0] for rows in cells])), numbers.averaged(cells)


def _terms_to_test(
    compared: Sequence[str], terms: Sequence[Collection[str]], nests: Collection[tuple[str, str]]
) -> list[list[str]]:
    """Each set of compared columns that lies within a term, with those it is nested in. Main effects come first."""
    found = set()
    for term in terms:
        own = [name for name in compared if name in term]
        if 2 ** len(own) - 1 > _MOST_TERMS:
            raise LmpyError(
                f"joint_tests would cross {len(own)} columns into more than {_MOST_TERMS:,} tests, which is the limit; "
                "give it the result of emmeans for a few of them"
            )
        for size in range(1, len(own) + 1):
            for names in itertools.combinations(own, size):
                whole = {*names, *(outer for inner, outer in nests if inner in names)}
                found.add(tuple(place for place, name in enumerate(compared) if name in whole))
    return [[compared[place] for place in places] for places in sorted(found, key=lambda each: (len(each), each))]


@ieee
def _tests(
    means_of: Callable[[Sequence[str]], tuple[Grid, Combinations]],
    terms: Sequence[Sequence[str]],
    by: Sequence[str],
    nests: Collection[tuple[str, str]],
    df: float | None,
) -> JointTests:
    families, _ = means_of(by)
    places = {cell: place for place, cell in enumerate(families.cells(by).tolist())}
    contrasts: list[dict[str, Combinations]] = [{} for _ in places]
    for names in terms:
        grid, numbers = means_of([*names, *by])
        numbers = numbers if df is None else numbers.with_df(df)
        outers = {outer for inner, outer in nests if inner in names}
        for name in (name for name in names if name not in outers):
            grid, numbers = _consecutive(grid, numbers, name, [*names, *by])
        for rows in grid.groups(by) if grid.size else ():
            contrasts[places[int(grid.cells(by)[rows[0]])]][":".join(names)] = numbers.take(rows)
    found = [(place, test) for place, own in enumerate(contrasts) for test in family_tests(own)]
    if not found:
        raise LmpyError("there is nothing to test: no column has contrasts that can be estimated, with an error")
    family_of, tests = zip(*found, strict=True)
    return JointTests(tests, families.take(np.array(family_of)).only(by))


def _consecutive(grid: Grid, numbers: Combinations, name: str, columns: Sequence[str]) -> tuple[Grid, Combinations]:
    """Each level of one column less the one before it, at each cell of the other columns."""
    cells = grid.groups(other for other in columns if other != name)
    later = np.concatenate([rows[1:] for rows in cells])
    earlier = np.concatenate([rows[:-1] for rows in cells])
    order = np.argsort(later)
    return grid.take(later[order]), numbers.subtracted(later[order], earlier[order])
