"""The fit within each stratum of an `Error()` term."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT, Design
from lmpy.design.frame import Frame
from lmpy.errors import LmpyError, warn
from lmpy.fitting.kinds import Kind, Trait
from lmpy.fitting.problem import prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import deparse
from lmpy.formula.terms import Formula, Terms, expand, is_call_to
from lmpy.formula.tree import Call, Chain, Name, Number, Parens, fault_at
from lmpy.formula.update import with_terms
from lmpy.inference.variance_table import Source
from lmpy.linalg.solve import Solution, regress
from lmpy.linalg.triangle import column_norms, triangulated
from lmpy.models.aov.projection import Layer, column_count, layers_of
from lmpy.models.aov.splits import Split, split_effects
from lmpy.models.aov.summary import AovSummary, Sources
from lmpy.models.lm.anova import residual_source, sequential, sources_of
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.responses import fit_problem
from lmpy.validation import true_or_false

STRATA = Kind("a fit with Error() strata", Trait.MEANS, "use summary(), model_tables() or emmeans()")


@dataclass(frozen=True, eq=False)
class Stratum:
    """The fit within one stratum; without `Error()` there is only one. It holds no rows."""

    name: str
    solution: Solution
    #: The design columns that reach into this stratum.
    columns: Array
    design: Design
    residual: Source
    #: The triangle of the part of [design | response] that lies in this stratum, with all the design's columns.
    projection: Array
    #: Whether the occupied cells of its error term all hold as many rows.
    balanced: bool = True

    @staticmethod
    def of(fit: LeastSquaresFit) -> Stratum:
        columns = np.arange(len(fit.design.names))
        return Stratum("", fit.solution, columns, fit.design, residual_source(fit), fit.triangle)

    @property
    def sources(self) -> list[Source]:
        return sequential(self.solution, self.design.assign[self.columns], self.design.terms.labels)

    @property
    def kept(self) -> Array:
        """The design columns that are estimated here."""
        return self.columns[self.solution.kept]

    @property
    def variance(self) -> float:
        return self.residual.squares / (self.residual.df or np.nan)


def is_balanced(fit: LeastSquaresFit, strata: Sequence[Stratum]) -> bool:
    """Whether each contrast is estimated in one stratum only."""
    return sum(stratum.solution.rank for stratum in strata) == fit.rank


def error_term(terms: Terms) -> Call | None:
    found = [variable for variable in terms.variables if isinstance(variable, Call) and is_call_to("Error", variable)]
    if len(found) > 1:
        raise fault_at(found[1].place, f"there are {len(found)} Error terms: only 1 is allowed")
    if found and (len(found[0].arguments) != 1 or [term for term in terms.terms if found[0] in term] != [(found[0],)]):
        raise fault_at(
            found[0].place, "Error() takes one formula of strata, and is added to the model as a term of its own"
        )
    return found[0] if found else None


def error_terms(terms: Terms, error: Call) -> Terms:
    """The terms within `Error()`, with an intercept only if the model has one."""
    inner = error.arguments[0].value
    return expand(Formula(None, inner if terms.intercept else Chain(("-",), (Parens(inner), Number(1)))))


@ieee
def fit_strata(request: Request, terms: Terms, error: Call) -> tuple[LeastSquaresFit, list[Stratum]]:
    """The fit without its strata, and its projection on each of them."""
    if request.selection.weights is not None:
        raise LmpyError("weights are not supported in a multistratum aov() fit")
    if request.scope.partitions is not None:
        raise LmpyError("aov with Error() strata needs the data in memory; fit on data.compute()")
    model = expand(with_terms(terms, [term for term in terms.terms if term != (error,)]))
    units = error_terms(terms, error)
    if terms.formula.response in units.variables:
        raise fault_at(error.place, "the response cannot name the strata in Error()")
    model = replace(model, variables=tuple(dict.fromkeys(model.variables + units.variables)))
    fits = fit_problem(prepare(request, model))
    if len(fits) > 1:
        raise LmpyError("aov with Error() strata takes one response at a time")
    fit = fits[0]
    columns = column_count(units, fit.cases("aov").frame)
    _warn_of_numbered_units(units, fit.cases("aov").frame)
    strata, rank = [], 0
    lengths = column_norms(fit.triangle[:, :-1])
    for layer in projected(fit, units, "aov"):
        triangle = triangulated(layer.rows)
        reaching = np.flatnonzero(column_norms(triangle[:, :-1]) > request.tol * lengths)
        solution = regress(triangle, reaching, request.tol, layer.df)
        residual = Source("Residuals", layer.df - solution.rank, solution.rss)
        strata.append(Stratum(layer.name, solution, reaching, fit.design, residual, triangle, layer.balanced))
        rank += 0 if layer.term is None else layer.df
    if rank < columns:
        warn(
            "Error() model is singular: some combinations of its factors have no rows. That is harmless where nested "
            "units have labels of their own; otherwise look for missing measurements"
        )
    return fit, strata


def _warn_of_numbered_units(units: Terms, frame: Frame) -> None:
    """As in R, a number is a slope. Whole numbers that repeat, in the outermost place, were surely meant as labels."""
    for unit in units.terms[0] if units.terms else ():
        if isinstance(unit, Name) and not (value := frame[unit]).is_categorical and value.width == 1:
            distinct = np.unique(value.numbers)
            if 2 < len(distinct) < len(frame) and (distinct % 1 == 0).all():
                warn(
                    f"'{unit.name}' in Error() is a number, so its stratum is one slope, and the F tests are wrong if "
                    f"it labels subjects or blocks; write factor({deparse(unit)})"
                )


def projected(fit: LeastSquaresFit, units: Terms, purpose: str) -> Iterator[Layer]:
    """The rows of [design | response] in each stratum."""
    cases = fit.cases(purpose)
    matrix = np.column_stack([cases.rows.matrix(), cases.rows.responses[0]])
    return layers_of(units, cases.frame, matrix, fit.request.tol)


def aov_summary(strata: Sequence[Stratum], note: Sequence[str], intercept: bool, split: Split | None) -> AovSummary:
    tables, intercept = {}, true_or_false("intercept", intercept)
    for stratum in strata:
        if stratum.name != INTERCEPT:
            sources = sources_of(split_effects(stratum.solution, stratum.design, stratum.columns, split))
            width = max((len(source.label) for source in sources), default=0)
            shown = [source for source in sources if intercept or source.label != INTERCEPT]
            tables[stratum.name] = Sources(shown, stratum.residual, width)
    return AovSummary(tables, note)
