"""What an `aov_car` fit prints: afex's table, in numbers or rounded for a report, and car's summary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, listing, suggestion, warn
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import String
from lmpy.inference.adjust import METHODS, AdjustMethod, adjusted
from lmpy.inference.results import AnovaTable
from lmpy.models.aov.sphericity import Sphericity, SphericityTest
from lmpy.models.repeated.analysis import Analysis, Effect
from lmpy.printing.numbers import Printed
from lmpy.printing.parts import BLANK, Column, Heading, Legend, Line, Part, Table
from lmpy.printing.tables import Numbers, PValues, Statistics
from lmpy.validation import one_of, true_or_false

Correction = Literal["GG", "HF", "none"]
EffectSize = Literal["ges", "pes", "none"]

_MARKS = ((0.001, " ***"), (0.01, " **"), (0.05, " *"), (0.1, " +"))


class TableArguments(TypedDict, total=False):
    """The arguments of afex's `anova` and `nice`."""

    correction: Correction
    es: EffectSize | Sequence[EffectSize]
    observed: str | Sequence[str] | None
    mse: bool
    intercept: bool
    p_adjust_method: AdjustMethod | None


class TableStyle(NamedTuple):
    """Those arguments once they are checked, with afex's defaults."""

    correction: Correction = "GG"
    es: tuple[EffectSize, ...] = ("ges",)
    observed: tuple[str, ...] = ()
    mse: bool = True
    intercept: bool = False
    p_adjust_method: AdjustMethod = "none"

    def changed(self, arguments: Mapping[str, Any]) -> TableStyle:
        for name in arguments.keys() - set(self._fields):
            raise LmpyError(f"unused argument '{name}'{suggestion(str(name), self._fields)}")
        given = self._asdict() | dict(arguments)
        return TableStyle(
            correction=one_of("correction", given["correction"], ("GG", "HF", "none")),
            es=tuple(one_of("es", each, ("ges", "pes", "none")) for each in _as_list(given["es"])),
            observed=tuple(map(str, _as_list(given["observed"]))),
            mse=true_or_false("mse", given["mse"]),
            intercept=true_or_false("intercept", given["intercept"]),
            p_adjust_method=one_of("p_adjust_method", given["p_adjust_method"] or "none", METHODS),
        )

    def r_arguments(self) -> dict[str, str]:
        """The arguments of afex's `aov_car` that give this style, as R code."""
        es, observed = (", ".join(deparse(String(each)) for each in names) for names in (self.es, self.observed))
        table = (
            f'list(correction = "{self.correction}", es = c({es}), '
            f"MSE = {str(self.mse).upper()}, intercept = {str(self.intercept).upper()}, "
            f'p_adjust_method = "{self.p_adjust_method}")'
        )
        return {"anova_table": table, "observed": f"c({observed})"}


def _as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if pd.api.types.is_list_like(given) else [given]


@dataclass(frozen=True, repr=False, eq=False)
class NiceTable(AnovaTable):
    """afex's table as it is rounded for a report. `to_frame` and `tidy` have the numbers at full precision.

    >>> fit = aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong"))
    >>> str(fit.nice(correction="none")).splitlines()[5]
    '2             phase  2, 28  6.04 13.86 ***  .153   <.001'
    """

    #: The correction that is named under the table, if any test has one.
    _correction: Correction

    def _layout(self) -> list[Part]:
        numbers = {name: np.array(values, float).tolist() for name, values in self._columns.items()}
        p_values = numbers["Pr(>F)"]
        df = zip(numbers["num Df"], numbers["den Df"], strict=True)
        columns = [Column("Effect", self._rows), Column("df", [f"{_df(above)}, {_df(below)}" for above, below in df])]
        if "MSE" in numbers:
            columns.append(Column("MSE", [Printed(_two_decimals(each), each) for each in numbers["MSE"]]))
        columns.append(Column("F", [_two_decimals(f) + _mark(p) for f, p in zip(numbers["F"], p_values, strict=True)]))
        columns += [Column(name, list(map(_proportion, numbers[name]))) for name in ("ges", "pes") if name in numbers]
        columns.append(Column("p.value", list(map(_proportion, p_values))))
        table = Table([str(number) for number in range(1, len(self._rows) + 1)], columns)
        note = [] if self._correction == "none" else [BLANK, Line(f"Sphericity correction method: {self._correction} ")]
        return [*self._heading, table, Legend("+"), *note]


def _two_decimals(value: float) -> str:
    return f"{value:.2f}" if np.isfinite(value) else "NaN" if np.isnan(value) else "Inf"


def _df(df: float) -> str:
    return f"{df:.0f}" if abs(df - round(df)) < 1e-8 else f"{df:.2f}"


def _mark(p_value: float) -> str:
    return next((mark for bound, mark in _MARKS if p_value < bound), "")


def _proportion(value: float) -> str:
    """Three decimals without the leading zero, as psychology journals print them."""
    if np.isnan(value):
        return "NA"
    text = f"{value:.3f}"
    return "<.001" if value < 0.001 else ">.999" if text == "1.000" else text.removeprefix("0")


def numeric_table(analysis: Analysis, style: TableStyle) -> AnovaTable:
    return AnovaTable(_heading(analysis, style), *_rows_and_columns(analysis, style))


def nice_table(analysis: Analysis, style: TableStyle) -> NiceTable:
    has_contrasts = any(effect.test.sphericity.contrasts > 1 for effect in analysis.effects)
    correction = style.correction if has_contrasts else "none"
    return NiceTable(_heading(analysis, style), *_rows_and_columns(analysis, style), correction)


def _heading(analysis: Analysis, style: TableStyle) -> list[Part]:
    adjustment = "" if style.p_adjust_method == "none" else f", {style.p_adjust_method}-adjusted"
    number = 2 if analysis.numeral == "II" else 3
    title = f"Anova Table (Type {number} tests{adjustment})"
    return [Heading(title), BLANK, Line(f"Response: {analysis.response}")]


@ieee
def _rows_and_columns(analysis: Analysis, style: TableStyle) -> tuple[list[str], dict[str, Numbers]]:
    shown = np.array([style.intercept or effect.test.term.label != INTERCEPT for effect in analysis.effects])
    tests = [effect.test for effect, is_shown in zip(analysis.effects, shown, strict=True) if is_shown]
    epsilons = np.array([_epsilon(test.sphericity, style.correction) for test in tests])
    squares = np.array([test.term.squares for test in tests])
    error_squares = np.array([test.error.squares for test in tests])
    error_df = epsilons * [test.error.df for test in tests]
    columns: dict[str, Numbers] = {
        "num Df": (epsilons * [test.term.df for test in tests]).tolist(),
        "den Df": error_df.tolist(),
    }
    if style.mse:
        columns["MSE"] = (error_squares / error_df).tolist()
    columns["F"] = Statistics(test.f for test in tests)
    if "pes" in style.es:
        columns["pes"] = (squares / (squares + error_squares)).tolist()
    if "ges" in style.es:
        columns["ges"] = _generalised_eta_squared(analysis.effects, style.observed)[shown].tolist()
    p_values = np.array([test.p_value(epsilon) for test, epsilon in zip(tests, epsilons, strict=True)])
    columns["Pr(>F)"] = PValues(adjusted(p_values, style.p_adjust_method).tolist())
    return [test.term.label for test in tests], columns


def _epsilon(sphericity: SphericityTest, correction: Correction) -> float:
    return min(1, {"GG": sphericity.greenhouse_geisser, "HF": sphericity.huynh_feldt, "none": 1}[correction])


def _generalised_eta_squared(effects: Sequence[Effect], observed: Sequence[str]) -> Array:
    """Divide each effect by the sum of itself, the errors and the observed effects.

    This is the generalised eta squared of Olejnik and Algina (2003).
    """
    known = frozenset().union(*(effect.columns for effect in effects))
    if unknown := [name for name in observed if name not in known]:
        raise LmpyError(
            f"Observed variable not in data: {listing(unknown)}; the model has {listing(sorted(known), 10)}"
        )
    squares = np.array([effect.test.term.squares for effect in effects])
    is_observed = np.array([not effect.columns.isdisjoint(observed) for effect in effects])
    errors = {effect.stratum: effect.test.error.squares for effect in effects}
    natural_variation = sum(errors.values()) + squares[is_observed].sum()
    shares: Array = squares / (natural_variation + np.where(is_observed, 0, squares))
    return shares


@dataclass(frozen=True, repr=False, eq=False)
class RepeatedSummary(AnovaTable):
    """car's summary: the tests without correction, then Mauchly's test and the corrections (`sphericity`).

    `to_frame` and `tidy` give the first table.

    >>> summary = aov_car("score ~ gender + Error(id/(phase * hour))", dataset("OBrienKaiserLong")).summary()
    >>> summary.sphericity.to_frame().loc["hour", "GG eps"].round(3).item()
    0.476
    """

    sphericity: Sphericity

    def _layout(self) -> list[Part]:
        return [*super()._layout(), *([BLANK, *self.sphericity._layout()] if self.sphericity._tests else [])]


def univariate_summary(analysis: Analysis) -> RepeatedSummary:
    tests = [effect.test for effect in analysis.effects]
    if any(test.sphericity.huynh_feldt > 1 for test in tests):
        warn("HF eps > 1 treated as 1")
    columns: dict[str, Numbers] = {
        "Sum Sq": [test.term.squares for test in tests],
        "num Df": [test.term.df for test in tests],
        "Error SS": [test.error.squares for test in tests],
        "den Df": [test.error.df for test in tests],
        "F value": Statistics(test.f for test in tests),
        "Pr(>F)": PValues(test.p_value() for test in tests),
    }
    # Without terms between subjects the types are the same, and car calls them III.
    numeral = analysis.numeral if analysis.has_between else "III"
    title = Heading(f"Univariate Type {numeral} Repeated-Measures ANOVA Assuming Sphericity")
    rows = [test.term.label for test in tests]
    return RepeatedSummary([BLANK, title, BLANK], rows, columns, Sphericity(analysis.correctable))
