"""`Error()` strata: the fit within each of them, and the covariance that they give to adjusted means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT, Design
from lmpy.design.frame import Frame
from lmpy.errors import LmpyError, warn
from lmpy.fitting.estimates import Estimates, FReference
from lmpy.fitting.kinds import Kind, Trait
from lmpy.fitting.predictors import columns_behind, tallied
from lmpy.fitting.problem import prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import deparse
from lmpy.formula.terms import Formula, Terms, expand, is_call_to
from lmpy.formula.tree import Call, Chain, Name, Number, Parens, fault_at
from lmpy.formula.update import with_terms
from lmpy.inference.term_tests import VarianceSource
from lmpy.linalg.solve import Solution, regress
from lmpy.linalg.triangle import column_norms
from lmpy.models.aov.projection import column_count, error_spaces, stratum_triangles
from lmpy.models.aov.summary import AovSummary, Split, StratumTable, split_effects
from lmpy.models.lm.anova import residual_source, sequential, sources_of
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.responses import fit_problem
from lmpy.validation import true_or_false

STRATA = Kind(
    "a fit with Error() strata",
    Trait.MEANS,
    "use summary(), model_tables() or emmeans(), or fit a mixed model with lmer()",
)


@dataclass(frozen=True, eq=False)
class Stratum:
    """The fit within one stratum; without `Error()` there is only one. It holds no rows."""

    name: str
    solution: Solution
    #: The design columns that are not zero in this stratum.
    columns: Array
    design: Design
    residual: VarianceSource
    #: The triangle of the part of [design | response] that lies in this stratum, with all the design's columns.
    projection: Array
    #: Whether the occupied cells of its error term all hold as many rows.
    balanced: bool = True

    @staticmethod
    def of(fit: LeastSquaresFit) -> Stratum:
        columns = np.arange(len(fit.design.names))
        return Stratum("", fit.solution, columns, fit.design, residual_source(fit), fit.triangle)

    @property
    def sources(self) -> list[VarianceSource]:
        return sequential(self.solution, self.design.assign[self.columns], self.design.terms.labels)

    @property
    def kept(self) -> Array:
        """The design columns that are estimated here."""
        return self.columns[self.solution.kept]

    @property
    def variance(self) -> float:
        return self.residual.squares / (self.residual.df or np.nan)


def error_term(terms: Terms) -> Call | None:
    """Return the formula's `Error()` call, if it has one, and refuse one that is misplaced."""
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
def fit_strata(request: Request, terms: Terms, error: Call) -> StrataFit:
    """Fit the model without its `Error()` term, and then within each stratum."""
    if request.selection.weights is not None:
        raise LmpyError("weights are not supported in a multistratum aov() fit; lmer() takes them")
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
    frame = fit.cases("aov").frame
    _refuse_numeric_units(units, model, frame)
    columns = column_count(units, frame)
    spaces = error_spaces(units, frame, request.tol)
    lengths = column_norms(fit.triangle[:, :-1])
    strata = []
    for space, triangle in zip(spaces, stratum_triangles(fit, spaces), strict=True):
        present = np.flatnonzero(column_norms(triangle[:, :-1]) > request.tol * lengths)
        solution = regress(triangle, present, request.tol, space.df)
        residual = VarianceSource("Residuals", space.df - solution.rank, solution.rss)
        strata.append(Stratum(space.name, solution, present, fit.design, residual, triangle, space.balanced))
    rank = sum(space.df for space in spaces if space.term is not None)
    if rank < columns:
        warn(
            "Error() model is singular: some combinations of its factors have no rows. That is harmless where nested "
            "units have labels of their own; otherwise measurements are missing, and lmer() suits the data better"
        )
    return StrataFit(**{each.name: getattr(fit, each.name) for each in fields(fit)}, strata=strata)


def _refuse_numeric_units(units: Terms, model: Terms, frame: Frame) -> None:
    """Refuse a number in `Error()` that seems to label subjects, plots or times.

    R takes such a number as one slope, and prints a wrong table without a word.
    """
    for unit in units.predictors:
        value = frame[unit]
        if not isinstance(unit, Name) or value.is_categorical:
            continue
        # In y ~ day + Error(subject/day), each subject has its own slope.
        is_slope = unit in model.predictors and (unit,) not in units.terms[:1]
        # A number with two values spans the same columns as its factor, if Error() has its terms' margins too.
        margins = {tuple(each for each in term if each != unit) for term in units.terms if unit in term}
        acts_as_factor = len(np.unique(value.numbers)) == 2 and margins <= {(), *units.terms}
        if not (is_slope or acts_as_factor):
            raise fault_at(
                unit.place,
                f"'{unit.name}' in Error() is a number, so its stratum would be one slope and the F tests wrong. "
                f"Write factor({deparse(unit)}); if you do mean a slope, write I({deparse(unit)})",
            )


def aov_summary(strata: Sequence[Stratum], note: Sequence[str], intercept: bool, split: Split | None) -> AovSummary:
    intercept = true_or_false("intercept", intercept)
    tables = {}
    for stratum in strata:
        if stratum.name != INTERCEPT:
            sources = sources_of(split_effects(stratum.solution, stratum.design, stratum.columns, split))
            width = max((len(source.label) for source in sources), default=0)
            shown = [source for source in sources if intercept or source.label != INTERCEPT]
            tables[stratum.name] = StratumTable(shown, stratum.residual, width)
    return AovSummary(tables, note)


def _require_balance(fit: StrataFit) -> None:
    """Refuse adjusted means where least squares would weigh the strata wrongly."""
    strata = fit.strata
    counts = [table for table in fit.predictors.counts if np.ptp(table.weights)]
    causes = [f"the units of stratum '{stratum.name}' differ in size" for stratum in strata if not stratum.balanced]
    for label, term in zip(fit.terms.labels, fit.terms.terms, strict=True):
        names = set(columns_behind(fit.spec, term))
        for table in (table for table in counts if names <= set(table.names) and set(term) <= set(fit.design.factors)):
            numbers = [own for name, own in zip(table.names, table.cells.T, strict=True) if name in names]
            if np.ptp(tallied(tuple(names), numbers, table.weights).weights):
                causes.append(f"the cells of '{label}' differ in size")
    if sum(stratum.solution.rank for stratum in strata) != fit.rank:
        strata_of_term = Counter(source.label for stratum in strata for source in stratum.sources)
        causes.append(f"'{strata_of_term.most_common(1)[0][0]}' is estimated in more than one stratum")
    if causes:
        raise LmpyError(
            f"emmeans needs a balanced Error() design, and this one is unbalanced: {causes[0]}. "
            "For unequal groups of complete subjects use aov_car(), and for any unbalanced data lmer()"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class StrataFit(LeastSquaresFit):
    """The least-squares fit that ignores the strata, with its projection on each of them."""

    strata: Sequence[Stratum]

    def estimates_for_means(self, ddf: str | None = None) -> Estimates:
        """Return the least-squares estimates, with a covariance that sums a part from each stratum.

        In a balanced design those estimates are the best whatever the strata's variances are.
        """
        estimates = super().estimates_for_means(ddf)
        strata = self.strata
        _require_balance(self)
        roots = [estimates.root @ (stratum.projection[:, estimates.kept] @ estimates.root).T for stratum in strata]
        if strata[0].name == INTERCEPT and len(strata) > 1:
            # The grand mean has no error of its own, so it takes the variance of the first stratum.
            roots = [np.hstack(roots[:2]), *roots[2:]]
            strata = strata[1:]
        # A stratum without residuals has no variance. `StrataDf` gives NaN to any contrast that needs it.
        deviations = [np.sqrt(stratum.variance) if stratum.residual.df else 1 for stratum in strata]
        root = np.hstack([deviation * own for deviation, own in zip(deviations, roots, strict=True)])
        ends = np.cumsum([own.shape[1] for own in roots])
        rule = StrataDf(ends, np.array([stratum.residual.df for stratum in strata]))
        return replace(estimates, root=root, scale=1.0, approximate_df=rule)


@dataclass(frozen=True, eq=False)
class StrataDf:
    """Satterthwaite's degrees of freedom, for a variance that is a sum of the strata's mean squares."""

    #: Where each stratum's columns of the covariance's root end.
    ends: Array
    df: Array
    method: str = ""

    @ieee
    def of_contrasts(self, rows: Array) -> Array:
        shares = np.array([np.einsum("ij,ij->i", own, own) for own in np.split(rows, self.ends[:-1], axis=1)])
        # A share that is only rounding error does not count, so that its stratum may lack degrees of freedom.
        drawn_on = shares > 1e-18 * shares.sum(axis=0)
        spread = np.where(drawn_on, shares**2 / np.where(self.df, self.df, np.nan)[:, None], 0)
        return (shares.sum(axis=0) ** 2 / spread.sum(axis=0)).round(10)

    def of_hypothesis(self, rows: Array) -> FReference:
        """Take the least of the contrasts' degrees of freedom, as emmeans does."""
        return FReference(float(self.of_contrasts(rows).min()))
