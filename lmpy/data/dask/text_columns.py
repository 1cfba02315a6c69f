"""Finds the columns of Decimals, dates or flags that Dask has turned into text, before they become dummies.

Dask does that to every `object` column. Only the private classes of its expressions tell where it happened.
"""

from __future__ import annotations

import re
from typing import Any

import pandas as pd

from lmpy.errors import LmpyError

#: What a message calls the values, by pandas' word for their type.
_KINDS = {"decimal": "Decimals", "date": "dates", "datetime": "times", "boolean": "flags", "integer": "numbers"}
#: How Python writes each kind of value as text, and how to get the values back.
_WRITTEN_AS = {
    "numbers": (re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]+)?|NaN|-?Infinity"), "astype(float)"),
    "dates": (re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}( [0-9:.+-]+)?"), "dd.to_datetime"),
    "flags": (re.compile("True|False"), '== "True"'),
}


def _expression_classes() -> tuple[Any, Any, Any]:
    """The steps that read a pandas frame, that turn objects into text, and that stand for a persisted frame."""
    try:
        from dask.dataframe.dask_expr._expr import ArrowStringConversion
        from dask.dataframe.dask_expr.io import FromGraph, FromPandas
    except ImportError as error:
        raise LmpyError(
            f"with this version of Dask, lmpy cannot tell which text columns once held numbers or dates ({error}). "
            'Give the text columns a type with astype("category"), or use an earlier Dask'
        ) from None
    return FromPandas, ArrowStringConversion, FromGraph


def values_before_text(frame: Any) -> dict[Any, pd.Series | None]:
    """For each column of the frame's sources, some of its values if Dask has made text of them, and else None."""
    from_pandas, to_text, _ = _expression_classes()
    found: dict[Any, pd.Series | None] = {}
    for step in frame.expr.walk():
        if isinstance(step, from_pandas) and step.operand("pyarrow_strings_enabled"):
            source = step.operand("frame").iloc[:]
            sample = pd.Series.dropna
        elif isinstance(step, to_text) and step.ndim == 2:
            source = type(frame)(step.frame)
            sample = _first_values
        else:
            continue
        source = source.to_frame() if source.ndim == 1 else source
        for label, dtype in source.dtypes.items():
            values = sample(source[label]) if pd.api.types.is_object_dtype(dtype) else None
            is_text = values is None or pd.api.types.infer_dtype(values) in ("string", "empty")
            found[label] = found.get(label) if is_text else values
    return found


def refuse_false_text(frame: Any, labels: list[Any], sources: dict[Any, pd.Series | None]) -> None:
    """Refuse the text columns with these labels if `sources`, from `values_before_text`, shows that they were not."""
    suspects = [values for values in sources.values() if values is not None]
    for label in labels if suspects else ():
        values = sources.get(label)
        if label not in sources:  # It has been renamed or copied.
            cells = _first_values(frame[label])[:1].tolist()
            values = next((each for each in suspects if each.map(str).isin(cells).any()), None)
        if values is not None:
            kind = _KINDS.get(pd.api.types.infer_dtype(values), "values that are not text")
            raise LmpyError(
                f"column '{label}' held {kind}, which Dask has turned into text. Give it a type before Dask sees it: "
                'astype(float), pd.to_datetime or astype("boolean"); or set dataframe.convert-string to False'
            )


def refuse_doubtful_text(frame: Any, label: Any) -> None:
    """A persisted frame has forgotten its sources, so refuse its text if that looks like numbers, dates or flags."""
    _, _, persisted = _expression_classes()
    if not any(isinstance(step, persisted) for step in frame.expr.walk()):
        return
    cells = _first_values(frame[label]).unique().tolist()
    for kind, (pattern, conversion) in _WRITTEN_AS.items():
        if cells and all(map(pattern.fullmatch, cells)):
            raise LmpyError(
                f"column '{label}' is text that looks like {kind}, such as {cells[0]!r}. Dask may have made text of "
                f"them, which a persisted frame no longer shows. Convert the column with {conversion}, or write "
                f"factor({label}) if it holds labels"
            )


def _first_values(column: Any) -> pd.Series:
    """The values of the first partition that has any."""
    parts = (part.compute().dropna() for part in column.to_delayed())
    return next((part for part in parts if len(part)), pd.Series())
