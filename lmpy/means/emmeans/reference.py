"""What the user asks of a reference grid: the columns to show, and the values to hold or cross."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lmpy.data.columns import conformed, to_value
from lmpy.data.values import Value
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.fitting.fit import Fit
from lmpy.fitting.predictors import MOST_CELLS, Predictor, Predictors, describe_predictors, level_numbers
from lmpy.formula.parser import parse
from lmpy.formula.tree import Chain, Node, Number, Unary, fault_at, names_in
from lmpy.means.emmeans.cells import MOST_ROWS


def known_column(name: object, columns: Collection[str], owner: str = "the reference grid") -> str:
    if not isinstance(name, str) or name not in columns:
        hint = suggestion(str(name), columns) or f"; it has {listing(columns, 10) or 'none'}"
        raise LmpyError(f"No variable named {name} in {owner}{hint}")
    return name


def shown_columns(specs: str | Sequence[str], columns: Collection[str]) -> tuple[list[str], list[str]]:
    """The columns whose means are compared, and those after `|` that split them into families."""
    if isinstance(specs, str) and specs not in columns:
        names, by = _read_specs(parse(specs))
    elif isinstance(specs, str | list | tuple):
        names, by = [specs] if isinstance(specs, str) else list(specs), []
    else:
        raise LmpyError(f"'specs' must be a formula such as \"~ a | b\", or column names, not a {type(specs).__name__}")
    for name in (*names, *by):
        known_column(name, columns)
    return [name for name in dict.fromkeys(names) if name not in by], list(dict.fromkeys(by))


def _read_specs(node: Node) -> tuple[list[str], list[str]]:
    match node:
        case Unary("~", right):
            return _read_specs(right)
        case Chain(("~", *_)):
            advice = 'leave out the left side, and ask the result for contrasts: emmeans(fit, "~ a").pairs()'
            raise fault_at(node.place, f"'specs' is a one-sided formula; {advice}")
        case Chain(("|",), (left, right)):
            return _names(left), _names(right)
    return _names(node), []


def _names(node: Node) -> list[str]:
    if (isinstance(node, Chain) and "|" in node.operators) or not (names_in(node) or node == Number(1)):
        raise fault_at(node.place, '\'specs\' names columns, as in "~ a * b | c", or is "~ 1" for the overall mean')
    return names_in(node)


def reference_values(fit: Fit, at: Mapping[str, Any] | None) -> tuple[Predictors, dict[str, Predictor]]:
    """The fit's own predictors, and each column's values in the grid."""
    if not isinstance(at, Mapping | None):
        raise LmpyError(f"'at' must be a dict of values by column, such as {{'wt': [2, 3]}}, not {at!r}")
    predictors, at = fit.predictors, at or {}
    if _binned(predictors, at) and fit.has_rows:
        predictors = describe_predictors(fit.request, fit.spec, fit.pieces, MOST_CELLS)
    if binned := _binned(predictors, at):
        raise LmpyError(
            f"'{binned[0]}' has too many values to average over, and the model cuts it into a factor. "
            "Make that factor a column of the data, or give values with `at`"
        )
    chosen = {name: _at(name, predictors.columns[known_column(name, predictors.columns)], at[name]) for name in at}
    return predictors, predictors.columns | chosen


def _binned(predictors: Predictors, at: Collection[str]) -> list[str]:
    return [name for name, each in predictors.columns.items() if each.role == "binned" and name not in at]


def _at(name: str, predictor: Predictor, given: Any) -> Predictor:
    own, value = predictor.values, to_value(given, name)
    if own.width > 1:
        raise LmpyError(f"'at' cannot set '{name}', which is a matrix")
    value = value.flat
    if len(value) > MOST_ROWS:
        raise LmpyError(f"'at' gives '{name}' {len(value):,} values, and the limit is {MOST_ROWS:,}")
    is_usable = value.data.dtype != object and (np.isfinite(value.data) & ~value.missing).all()
    if not is_usable or not 0 < len(np.unique(value.data)) == len(value):
        raise LmpyError(f"'at' needs one or more distinct values for '{name}', none of them NA or infinite")
    if predictor.role == "factor" and (own.is_coded or value.is_coded):
        return replace(predictor, values=_some_levels(name, own, value))
    value = conformed(value, own, name)
    is_level = predictor.role == "factor" and (level_numbers(value, own) >= 0).all()
    kind = "numeric" if value.kind == "integer" and (value.data % 1).any() else value.kind
    return replace(predictor, role="factor" if is_level else "covariate", values=replace(value, kind=kind))


def _some_levels(name: str, levels: Value, wanted: Value) -> Value:
    labels = [str(label) for label in levels.strings()]
    numbers = wanted.recoded(labels)
    if (numbers < 0).any():
        unknown = listing(wanted.take(np.flatnonzero(numbers < 0)).strings())
        raise LmpyError(f"'at' gives '{name}' the new level {unknown}; the fit knows {listing(labels)}")
    if levels.is_coded:
        return replace(levels, data=np.arange(len(numbers)), levels=tuple(labels[number] for number in numbers))
    return levels.take(numbers)
