"""What the command checks in a text file or a sheet, since it knows which columns the model uses, and how."""

from __future__ import annotations

from collections.abc import Collection

import pandas as pd

from lmpy.data.labels import DATE_ADVICE, DATE_AS_TYPED, NUMBER_AS_TYPED, is_number
from lmpy.errors import LmpyError
from lmpy.printing.names import make_names


def screened(
    frame: pd.DataFrame, names: Collection[str], bare: Collection[str] | None, blank: str | None
) -> pd.DataFrame:
    """The frame as the command fits it, after refusing text columns that were probably meant as numbers.

    `names` are all that the model mentions, and `bare` the columns that it takes as they are, or None for all.
    `blank` says whether an empty cell in a text column is "missing" or a "level"; None refuses it.
    """
    # A formula from R may use the names that read.csv makes: `a b` becomes a.b.
    written = frame.columns.tolist()
    pairs = zip(written, make_names(written), strict=True)
    frame = frame.set_axis([made if made in names or not name else name for name, made in pairs], axis=1)
    if isinstance(frame.index, pd.RangeIndex):
        frame.index = pd.RangeIndex(1, len(frame) + 1, name="data row")
    for place, (name, cells) in enumerate(frame.items()):
        if not (bare is None or name in names) or pd.api.types.infer_dtype(cells) != "string":
            continue
        if bare is None or name in bare:
            _refuse_numbers(name, cells)
        if (empty := (cells == "").to_numpy(bool, na_value=False)).any():
            if blank is None:
                raise LmpyError(
                    f"column '{name}' is text, and is empty in data row {empty.argmax() + 1}. Use --blank missing to "
                    "leave such rows out, or --blank level to make it a level as R's read.csv does"
                )
            if blank == "missing":
                frame.isetitem(place, cells.mask(empty))
    return frame


def _refuse_numbers(name: str, cells: pd.Series) -> None:
    counts = {text: count for text, count in cells.value_counts(sort=False).items() if text}
    numeric = {text: count for text, count in counts.items() if is_number(text) or NUMBER_AS_TYPED.fullmatch(text)}
    if 2 * sum(numeric.values()) <= sum(counts.values()):
        return
    odd = next((text for text in counts if not is_number(text)), None)
    if odd is None:
        raise LmpyError(f"column '{name}' has numbers that are text, or too long to hold; use factor() or as.numeric()")
    row = cells.tolist().index(odd) + 1
    if DATE_AS_TYPED.fullmatch(odd):
        raise LmpyError(f"column '{name}' holds dates as text, such as {odd!r} in data row {row}. {DATE_ADVICE}")
    if is_number(odd.replace(",", ".")):
        advice = "Give the decimal mark with --decimal, or leave out thousands separators"
    elif any(map(str.isdigit, odd)) and not odd.startswith("#"):
        advice = "Write plain numbers, such as -1200.5, without units or thousands separators"
    else:
        advice = f"If that means a missing value, give --na {odd!r}; else mend the cell"
    raise LmpyError(
        f"column '{name}' looks numeric, but data row {row} has {odd!r}. {advice}; or wrap the column in factor()"
    )
