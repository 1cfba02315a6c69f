"""Margins on printed numbers, for models that R fits only roughly. `assert_matches_r` allows that much difference."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lmpy.printing.numbers import Printed, with_leeway
from lmpy.printing.parts import Part, Table

Labelled = TypeVar("Labelled")


def statistic_margin(share: float, value: Any) -> Any:
    """The margin of a test statistic or of degrees of freedom, where estimates are off by `share` standard errors."""
    return 2 * share * (abs(value) + 1)


def p_value_margin(share: float, value: float) -> float:
    """The same for a p-value. Its logarithm grows like the square of its statistic, so a small one may differ more."""
    return value * math.expm1(min(2 * share * (1 - math.log(value)), 100)) + share * value**0.5 if value > 0 else 0


def with_margin(result: Labelled, margin: Any) -> Labelled:
    """Mark a pandas result with its leeway: one number, or an array of its shape."""
    result.attrs["margin"] = np.nan_to_num(margin).tolist()  # type: ignore[attr-defined]
    return result


def with_margins(table: pd.DataFrame, margins: Mapping[str, Any]) -> pd.DataFrame:
    """The same for a frame, with a rule for each column as `widened` takes them."""
    columns = [_sizes(margins.get(label, 0), values) for label, values in zip(table, table.to_numpy().T, strict=True)]
    return with_margin(table, np.column_stack(columns))


def _sizes(rule: Any, values: Any) -> Any:
    return [rule(value) for value in values] if callable(rule) else np.broadcast_to(rule, len(values))


def widened(parts: Sequence[Part], margins: Mapping[str, Any]) -> list[Part]:
    """The parts, with a margin on each table column that `margins` names: numbers, or a function of a cell's value."""

    def cells_of(label: str, cells: Sequence[str]) -> Sequence[str]:
        if label not in margins:
            return cells
        pairs = zip(cells, _sizes(margins[label], [getattr(cell, "value", 0) for cell in cells]), strict=True)
        return [with_leeway([cell], cell.noise, size)[0] if isinstance(cell, Printed) else cell for cell, size in pairs]

    return [
        replace(part, columns=[replace(each, cells=cells_of(each.label, each.cells)) for each in part.columns])
        if isinstance(part, Table)
        else part
        for part in parts
    ]
