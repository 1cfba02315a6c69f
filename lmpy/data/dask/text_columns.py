"""Dask turns every `object` column into text, Decimals, dates and flags too. Find those, before they become dummies."""

from __future__ import annotations

from typing import Any

import pandas as pd

from lmpy.errors import LmpyError

_KINDS = {
    "decimal": "Decimals",
    "date": "dates",
    "datetime": "times",
    "boolean": "flags",
    "integer": "numbers",
}


def stringified(frame: Any) -> dict[Any, pd.Series | None]:
    """Each column at the frame's sources. For one that Dask has made text of, some values that it had; else None."""
    found: dict[Any, pd.Series | None] = {}
    for step in frame.expr.walk():
        if type(step).__name__ == "FromPandas" and step.operand("pyarrow_strings_enabled"):
            source, sample = step.operand("frame").iloc[:], pd.Series.dropna
        elif type(step).__name__ == "ArrowStringConversion" and step.ndim == 2:
            source, sample = type(frame)(step.frame), _first_values
        else:
            continue
        source = source.to_frame() if source.ndim == 1 else source
        for label, dtype in source.dtypes.items():
            values = sample(source[label]) if pd.api.types.is_object_dtype(dtype) else None
            is_text = values is None or pd.api.types.infer_dtype(values) in ("string", "empty")
            found[label] = found.get(label) if is_text else values
    return found


def refuse_false_text(frame: Any, labels: list[Any], sources: dict[Any, pd.Series | None]) -> None:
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


def _first_values(column: Any) -> pd.Series:
    """The values of the first partition that has any."""
    parts = (part.compute().dropna() for part in column.to_delayed())
    return next((part for part in parts if len(part)), pd.Series())
