"""The model behind `aov_car`: a row for each subject, a response for each cell, and the terms between subjects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.binding import with_data
from lmpy.data.chunks import InMemory
from lmpy.data.contrasts import Contrast
from lmpy.data.scope import NO_DATA, Scope
from lmpy.data.values import Value, factor_of_levels
from lmpy.design.frame import Frames, Selection, model_frames
from lmpy.design.spec import names_used
from lmpy.errors import LmpyError, listing, warn
from lmpy.expressions.functions.factors import sorted_factor
from lmpy.fitting.cases import needs_rows
from lmpy.fitting.fit import RCall
from lmpy.fitting.frozen_functions import with_frozen_functions
from lmpy.fitting.mean_structure import MeanStructure
from lmpy.fitting.problem import Problem, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Call, Name, Node, names_in
from lmpy.inference.term_tests import Numeral
from lmpy.linalg.triangle import triangulated
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.responses import ResponseFits, fit_problem
from lmpy.models.multivariate.joint import JointFit
from lmpy.models.multivariate.model import residuals_of
from lmpy.models.repeated.subjects import Aggregate, SubjectTable, roles_of, subject_table
from lmpy.printing.names import make_names
from lmpy.settings import in_force


class RepeatedArguments(NamedTuple):
    """The arguments of `aov_car` that change the fit."""

    numeral: Numeral
    factorize: bool
    aggregate: Aggregate


class Measurements(NamedTuple):
    """The cells of the subjects that were analysed, with an entry for each."""

    #: The subject, and the factors within subjects.
    labels: Mapping[str, Value]
    fitted: Array
    residuals: Array

    def labelled(self, values: Array) -> pd.Series:
        """Label one of the arrays, and sort it by subject and then by cell, as afex does."""
        labels = pd.DataFrame({name: each.to_python() for name, each in self.labels.items()})
        labels = labels.astype({name: np.int64 for name, each in self.labels.items() if each.kind == "integer"})
        return pd.Series(values, labels.set_index(list(labels)).index).sort_index()


@dataclass(frozen=True, eq=False, kw_only=True)
class RepeatedFit(JointFit):
    """`request` is the user's, with a row for each measurement. The design and its rows are the subjects'."""

    description = "an aov_car fit"

    settings: RepeatedArguments
    #: The model between subjects, on the data with a row for each of them.
    subjects: Request
    #: For each factor within subjects, a map from afex's name of a level to the data's own label.
    labels: Mapping[str, Mapping[str, str]]
    #: None in a fit that was loaded from a file.
    kept_measurements: Measurements | None = None

    def measurements(self, purpose: str) -> Measurements:
        if self.kept_measurements is None:
            raise needs_rows(purpose)
        return self.kept_measurements

    @property
    def row_request(self) -> Request:
        return self.subjects

    def mean_structure(self, mode: str | None = None) -> MeanStructure:
        return replace(super().mean_structure(mode), labels=self.labels)

    def r_call(self) -> RCall:
        numeral, factorize, aggregate = self.settings
        if callable(aggregate):
            raise LmpyError("run_in_r cannot hand a Python function to R as `fun_aggregate`")
        arguments = {"type": "2" if numeral == "II" else "3", "factorize": str(factorize).upper()}
        return RCall("afex", "aov_car", arguments | ({"fun_aggregate": aggregate} if aggregate else {}))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps the columns in Error() too."""
        return super().__getstate__() | {"request": self.request.cut_to(self.request.terms(), self.spec.learned)}


@ieee
def fit_repeated(request: Request, settings: RepeatedArguments) -> RepeatedFit:
    terms = request.terms()
    request = replace(request, scope=with_frozen_functions(request.scope, request.names_used(terms)))
    with in_force(request.options):
        roles = roles_of(terms)
        table = subject_table(request, roles, settings.aggregate)
        converted = _numbers_as_factors(roles.between, table) if settings.factorize else []
        problem = _between_subjects(request, roles.between, table, converted)
    fits = fit_problem(problem)
    _require_estimable(fits[0], converted)
    if converted:
        warn(f"Converting to factor: {listing(converted)}. For covariates, pass factorize=False")
    _warn_of_covariates(fits[0], has_within=bool(table.within))
    if isinstance(fits, ResponseFits):
        solution = fits.responses.solution
        residuals = residuals_of(fits, "aov_car")
    else:
        solution = fits[0].solution
        residuals = fits[0].cases("aov_car").residuals[:, None]
    labels = {name: under_afex_names(table.within[name]) for name in reversed(table.within)}
    return RepeatedFit.of(
        fits[0],
        solution,
        triangulated(residuals),
        {name: factor_of_levels(list(own)) for name, own in labels.items()},
        request=request,
        response_name=_response_name(terms.variables[0]),
        settings=settings,
        subjects=problem.request,
        labels=labels,
        kept_measurements=Measurements(table.labels, (table.responses - residuals).ravel(), residuals.ravel()),
    )


def under_afex_names(levels: Sequence[str]) -> dict[str, str]:
    """Map afex's name for each level within subjects to the level: X1 to 1, and Week.0 to "Week 0"."""
    return dict(zip(make_names(levels), levels, strict=True))


def _response_name(response: Node) -> str:
    """Name the response as afex does, so that log(score) is log.score."""
    names = names_in(response)
    if isinstance(response, Call) and response.function != "I" and len(names) == 1:
        return f"{response.function}.{names[0]}"
    return column_label(response)


def _numbers_as_factors(between: Terms, table: SubjectTable) -> list[str]:
    """The numeric columns that afex makes factors of. One that is computed with, as in scale(age), stays a number."""
    computed_with = names_used(each for each in between.predictors if not isinstance(each, Name))
    return [name for name, column in table.between.items() if not column.is_categorical and name not in computed_with]


def _between_subjects(request: Request, terms: Terms, table: SubjectTable, converted: list[str]) -> Problem:
    """The subjects' design, with sum contrasts whatever the options say, and their cells as the responses."""
    columns = {
        name: (sorted_factor(column) if name in converted else column).to_python()
        for name, column in table.between.items()
    }
    names = names_used(terms.variables)
    constants = {name: value for name, value in request.scope.env.items() if name in names and name not in columns}
    empty = Scope(NO_DATA, constants, request.scope.data_name, options=request.options)
    scope = with_data(empty, columns or pd.DataFrame(index=pd.RangeIndex(len(table.responses))), "data")

    frames = model_frames(scope, terms.predictors, Selection(na_action="fail"))
    values = frames.template.values
    contrasts = {column_label(node): Contrast("contr.sum") for node, value in values.items() if value.is_categorical}
    responses: Array = table.responses if table.within else table.responses[:, 0]
    frame = replace(frames.template, values={terms.variables[0]: Value("numeric", responses), **values})
    subjects = Request("aov_car", terms.formula, scope, contrasts=contrasts, has_data=True)
    return prepare(subjects, terms, Frames(InMemory(frame), frame, frames.learned))


def _require_estimable(fit: LeastSquaresFit, converted: list[str]) -> None:
    advice = ""
    if converted:
        advice = f" {listing(converted)} was converted to a factor; for a covariate, pass factorize=False."
    if fit.df_residual == 0:
        raise LmpyError(
            f"residual df = 0: the model has as many coefficients as there are complete subjects ({fit.n:,}), so "
            f"there is no error variance to test against.{advice}"
        )
    if aliased := fit.estimates.aliased_names:
        raise LmpyError(
            "Rank deficient model matrix; insufficient data to estimate full model. Model coefficient(s) estimated "
            f"as NA: {listing(aliased)}. Likely empty cells in between-subjects design.{advice}"
        )


def _warn_of_covariates(fit: LeastSquaresFit, has_within: bool) -> None:
    """Warn of uncentred covariates, as Type III tests a term where those it interacts with are zero."""
    frame = fit.cases("aov_car").frame
    crossed = {variable for term in fit.terms.terms if has_within or len(term) > 1 for variable in term}
    off_centre = [
        column_label(variable)
        for variable in fit.design.numbers
        if variable in crossed
        and (np.abs((numbers := frame[variable].numbers).mean(axis=0)) > 1e-8 * numbers.std(axis=0)).any()
    ]
    if off_centre:
        warn(
            f"Numerical variables NOT centered on 0 (matters if variable in interaction): {listing(off_centre)}. "
            f"The other terms are tested where these are 0; to test them at the mean, write scale({off_centre[0]})"
        )
