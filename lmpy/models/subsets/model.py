"""`regsubsets`, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn, Unpack, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.design.coding import Design
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.arguments import FitArguments, new_request
from lmpy.fitting.cases import needs_rows
from lmpy.fitting.fit import Choice, Fit
from lmpy.fitting.kinds import Kind, Trait
from lmpy.fitting.problem import prepare
from lmpy.fitting.submodels import on_same_rows
from lmpy.formula.deparse import deparse_lines
from lmpy.formula.terms import expand, parse_formula
from lmpy.formula.tree import Argument, Call, Node, Number, String, call, walk
from lmpy.inference.coefficients import positions_of
from lmpy.labelled import labelled_series
from lmpy.linalg.solve import norm
from lmpy.models.base import Model
from lmpy.models.guesses import no_attribute
from lmpy.models.lm.constructor import build_lm
from lmpy.models.lm.fit import LeastSquaresFit, fit_single
from lmpy.models.lm.model import LinearModel
from lmpy.models.lm.responses import fit_problem
from lmpy.models.subsets.column_formula import column_formula
from lmpy.models.subsets.search import SubsetRule, fit_subsets, require_feasible
from lmpy.models.subsets.summary import Scale, SubsetsSummary
from lmpy.printing.numbers import count
from lmpy.printing.parts import Code, Column, Heading, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.settings import in_force
from lmpy.validation import one_of, whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target

_MOST_OF_A_SIZE = 1000


def regsubsets(
    formula: str,
    data: Any = None,
    *,
    nvmax: int | None = 8,
    method: Literal["exhaustive", "forward", "backward"] = "exhaustive",
    force_in: str | Sequence[str] | None = None,
    force_out: str | Sequence[str] | None = None,
    nbest: int = 1,
    **arguments: Unpack[FitArguments],
) -> BestSubsets:
    """leaps' `regsubsets`: of the columns that `formula` makes of `data`, the best subset of each size up to `nvmax`.

    `method` "exhaustive" is sure to find it, and can keep the `nbest` best. "forward" and "backward" move a column at
    a time. `force_in` and `force_out` name columns, or whole terms, that every model has or lacks. `nvmax=None`
    gives all sizes. Other `arguments` are those of `lm`.

    >>> regsubsets("mpg ~ .", dataset("mtcars")).fit(3).formula
    'mpg ~ wt + qsec + am'
    """
    search = one_of("method", method, ("exhaustive", "forward", "backward"))
    kept = whole_number("nbest", nbest, 1, _MOST_OF_A_SIZE)
    if kept > 1 and search != "exhaustive":
        raise LmpyError(f"a {search} search follows one model of each size; `nbest` needs method='exhaustive'")
    problem = prepare(new_request("lm", parse_formula(formula), data=data, **arguments))
    design = problem.design
    inside = _columns_named(design, force_in)
    outside = _columns_named(design, force_out)
    if both := [f"'{design.names[j]}'" for j in inside if j in outside]:
        raise LmpyError(f"can't force the same variable in and out: {listing(both)}")
    most = len(design.names) + 1 if nvmax is None else whole_number("nvmax", nvmax, len(inside) + 1)
    rule = SubsetRule(search, most, kept, inside, outside, problem.request.tol)
    if search == "exhaustive":
        require_feasible(len(rule.free(design)), min(most - len(inside), problem.survey.observations))
    fit, *others = fit_problem(problem)
    if others:
        raise LmpyError("regsubsets takes one response")
    if aliased := fit.estimates.aliased_names:
        warn(f"{len(aliased)}  linear dependencies found: earlier columns determine {listing(aliased)}")
    subsets = rule.search(design, fit.triangle, fit.n)
    coefficients, norms = fit_subsets(fit.triangle, subsets, fit.n)
    order = [*range(design.terms.intercept), *inside, *rule.free(design), *outside]
    which = np.zeros(coefficients.shape, bool)
    for chosen, subset in zip(which, subsets, strict=True):
        chosen[subset] = True
    sizes = which.sum(axis=1) - design.terms.intercept
    heading = _heading(fit, rule, order, _shown(nvmax, rule, design))
    names = [design.names[j] for j in order]
    summary = SubsetsSummary(heading, names, which[:, order], sizes.tolist(), _statistics(fit, sizes, norms))
    return BestSubsets(summary, coefficients[:, order], subsets, rule, fit)


def _columns_named(design: Design, names: str | Sequence[str] | None) -> tuple[int, ...]:
    """Return the positions of the named columns. A term's name stands for all its columns."""
    if names is None:
        return ()
    first = int(design.terms.intercept)
    labels = design.terms.labels
    meanings = {label: design.columns_of(term).tolist() for term, label in enumerate(labels)}
    meanings |= {name: [j] for j, name in enumerate(design.names) if j >= first and name not in meanings}
    columns = list(meanings.values())
    return tuple(sorted({j for each in positions_of(names, list(meanings), "column or term") for j in columns[each]}))


@ieee
def _statistics(fit: LeastSquaresFit, sizes: Array, norms: Array) -> dict[str, Array]:
    first = int(fit.terms.intercept)
    unexplained = (norms / norm(fit.triangle[first:, -1])) ** 2
    parameters = sizes + first
    return {
        "rsq": 1 - unexplained,
        "rss": norms**2,
        "adjr2": 1 - unexplained * (fit.n - first) / (fit.n - parameters),
        "cp": (norms / fit.sigma) ** 2 + 2 * parameters - fit.n,
        "bic": fit.n * np.log(unexplained) + parameters * np.log(fit.n),
    }


def _shown(nvmax: int | None, rule: SubsetRule, design: Design) -> dict[str, Node]:
    """Return the search's own arguments for the printed call, where they are not at their defaults."""
    shown: dict[str, Node] = {} if rule.nbest == 1 else {"nbest": Number(rule.nbest)}
    if nvmax != 8:
        shown["nvmax"] = Number(len(design.names) - design.terms.intercept if nvmax is None else rule.nvmax)
    for name, columns in (("force.in", rule.forced_in), ("force.out", rule.forced_out)):
        if names := [String(design.names[j]) for j in columns]:
            shown[name] = call("c", *names) if names[1:] else names[0]
    return shown if rule.method == "exhaustive" else shown | {"method": String(rule.method)}


def _heading(fit: LeastSquaresFit, rule: SubsetRule, order: list[int], shown: Mapping[str, Node]) -> list[Part]:
    request = fit.request
    first = int(fit.terms.intercept)
    given = {name: request.shown[name] for name in sorted(request.shown, key=lambda name: name != "data")}
    arguments = [Argument(None, request.formula.node), *(Argument(*each) for each in {**given, **shown}.items())]
    forced = [
        Column(label, ["TRUE" if j in columns else "FALSE" for j in order[first:]])
        for label, columns in (("Forced in", rule.forced_in), ("Forced out", rule.forced_out))
    ]
    return [
        Heading("Subset selection object"),
        Code(deparse_lines(Call("regsubsets.formula", tuple(arguments)), 60), "Call: "),
        Line(count(len(order) - first), " Variables ", " (and intercept)" if first else ""),
        Table([fit.design.names[j] for j in order[first:]], forced),
        Line(count(rule.nbest), " subsets of each size up to ", count(min(rule.nvmax, fit.rank - first))),
        Line(f"Selection Algorithm: {rule.method}"),
    ]


def _fit_of_columns(full: Fit, columns: Sequence[int]) -> LeastSquaresFit:
    """Fit the model that has only these columns of the `full` fit, on the same rows."""
    with in_force(full.request.options):
        formula = column_formula(full.design, columns)
    variables = expand(formula).variables
    parts = {part for variable in variables for part in walk(variable)}
    as_dummies = {
        variable: factor.levels
        for variable, factor in full.design.factors.items()
        if variable in parts and variable not in variables
    }
    return fit_single(replace(on_same_rows(full, formula), dummy_levels=as_dummies))


def _searched_again(rule: SubsetRule, names: list[str], row: int, full: Fit) -> Fit:
    """Repeat the search on a fold's `full` fit, and fit the model in this `row` of its summary."""
    if (rule.forced_in or rule.forced_out) and (absent := [name for name in names if name not in full.design.names]):
        raise LmpyError(f"the search lacks the column {listing(absent)}. Merge that level, or choose other folds")
    subsets = rule.search(full.design, cast(LeastSquaresFit, full).triangle, full.n)
    if row >= len(subsets):
        raise LmpyError(f"the search finds only {len(subsets)} models; use a smaller one, or more folds")
    return _fit_of_columns(full, subsets[row])


@dataclass(frozen=True, repr=False, eq=False)
class BestSubsets(Result):
    """The models that `regsubsets` found. As in R, a model's `id` is its row in the summary, counted from 1.

    That is its size, unless columns were forced in or `nbest` is above 1.

    >>> best = regsubsets("mpg ~ .", dataset("mtcars"))
    >>> list(best.coef(best.summary().bic.idxmin()).index)
    ['(Intercept)', 'wt', 'qsec', 'am']
    """

    _kind: ClassVar[Kind] = Kind("a search for subsets", Trait(0), "take one of its models, as in best.fit(3)")

    _summary: SubsetsSummary
    _coefficients: Array
    _subsets: list[list[int]]
    _rule: SubsetRule
    #: The fit with all columns. A pickle leaves it out.
    _full: LeastSquaresFit | None

    @property
    def _fits(self) -> Sequence[LeastSquaresFit]:
        if self._full is None:
            raise needs_rows("refitting a pickled search's models")
        return [self._full]

    def _fit_for(self, needs: Trait) -> Fit:
        return self._fits[0]

    def summary(self) -> SubsetsSummary:
        """Which columns each model has, with its R², adjusted R², Cp and BIC.

        >>> regsubsets("mpg ~ wt + hp", dataset("mtcars")).summary().which.to_dict("list")
        {'(Intercept)': [True, True], 'wt': [True, True], 'hp': [False, True]}
        """
        return self._summary

    def coef(self, id: int) -> pd.Series:
        """The coefficients of the model with this `id`.

        >>> regsubsets("mpg ~ .", dataset("mtcars")).coef(1).round(3).to_dict()
        {'(Intercept)': 37.285, 'wt': -5.344}
        """
        row = self._row(id)
        chosen = np.flatnonzero(self._summary._which[row])
        return labelled_series(self._coefficients[row, chosen], [self._summary._names[j] for j in chosen])

    def fit(self, id: int) -> LinearModel:
        """The model with this `id`, as an ordinary fit on the same rows. Its p-values ignore the search.

        `cross_validate` repeats the search in each fold. Part of a term, such as one of a factor's dummies, is written
        out as R code.

        >>> regsubsets("Sepal.Length ~ Sepal.Width + Species", dataset("iris")).fit(1).formula
        'Sepal.Length ~ as.numeric(Species == "virginica")'
        """
        (full,) = self._fits
        row = self._row(id)
        choice = Choice.after(full, partial(_searched_again, self._rule, full.design.names, row))
        return LinearModel([replace(_fit_of_columns(full, self._subsets[row]), choice=choice)], build_lm)

    def _row(self, id: int) -> int:
        return whole_number("id", id, 1, len(self._subsets)) - 1

    def to_frame(self) -> pd.DataFrame:
        """The summary's table of statistics.

        >>> list(regsubsets("mpg ~ .", dataset("mtcars")).to_frame())
        ['size', 'rsq', 'rss', 'adjr2', 'cp', 'bic']
        """
        return self._summary.to_frame()

    def tidy(self) -> pd.DataFrame:
        """broom's row for each model.

        >>> regsubsets("mpg ~ .", dataset("mtcars")).tidy().shape
        (8, 15)
        """
        return self._summary.tidy()

    def plot(self, scale: Scale = "bic", *, ax: Target = None) -> Figure:
        """Each model's columns, with the best model on this `scale` at the top.

        `ax` is your own axes or empty figure to draw on.

        >>> figure = regsubsets("mpg ~ .", dataset("mtcars")).plot()
        """
        return self._summary.plot(scale, ax=ax)

    def _path(self, design: Design, triangle: Array, rows: int) -> Array:
        return fit_subsets(triangle, self._rule.search(design, triangle, rows), rows)[0]

    def _path_index(self) -> pd.Index:
        return self._summary._ids

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattr__(self, name: str) -> NoReturn:
            raise no_attribute(self, self._kind, Model, name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, _full=None))

    def _layout(self) -> list[Part]:
        return self._summary._heading
