"""Read the numbers out of R's printed `summary(lm(...))`."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.errors import LmpyError
from lmpy.testing.r_output.pasted import NUMBER, STARS, number_value, output_lines
from lmpy.testing.r_output.transcript import chosen_text

_COLUMNS = ("Estimate", "Std. Error", "t value", "Pr(>|t|)")
_HEADERS = {" ".join(_COLUMNS[i:j]): _COLUMNS[i:j] for i in range(4) for j in range(i + 1, 5)}
_OTHER_MODELS = {"(Dispersion parameter for": "a glm", "Value Std. Error": "an rlm"}
_N = f"({NUMBER.pattern})"


@dataclass(frozen=True, eq=False)
class ParsedSummary:
    """What R printed, to the digits that it printed. A p-value below a bound is given as the bound.

    >>> from lmpy.testing import parse_summary
    >>> parse_summary(str(lm("mpg ~ wt", dataset("mtcars")).summary())).df_residual
    30
    """

    call: str
    #: Estimate, Std. Error, t value and Pr(>|t|) of the coefficients that are not aliased.
    coefficients: pd.DataFrame
    aliased: pd.Series
    sigma: float
    df_residual: int
    #: These four are None for a model without terms.
    r_squared: float | None
    adj_r_squared: float | None
    fstatistic: pd.Series | None
    f_p_value: float | None
    #: How many rows were deleted due to missingness.
    deleted: int
    weighted: bool


def parse_summary(
    text: str | os.PathLike[str], *, command: str | None = None, occurrence: int | None = None
) -> ParsedSummary:
    """Read R's printed summary of one linear model. That of a glm or an rlm is refused.

    `text` is R's output or a `Path` to it. In a log or a knitted report, `command` and `occurrence` pick the summary,
    as for `assert_matches_r`.

    >>> from lmpy.testing import parse_summary
    >>> parse_summary(str(lm("mpg ~ wt", dataset("mtcars")).summary())).coefficients["Estimate"].tolist()
    [37.2851, -5.3445]
    """
    lines = [" ".join(line.split()) for line in output_lines(chosen_text(text, command, occurrence))]
    for mark, kind in _OTHER_MODELS.items():
        if any(line.startswith(mark) for line in lines):
            raise LmpyError(
                f"parse_summary reads the summary of an lm, and this is {kind}'s; assert_matches_r checks it"
            )
    start = _only(lines, "Coefficients:|No Coefficients")
    end = _only(lines, "Residual standard error:")
    table = _coefficients(lines[start + 1 : end])
    tail = " ".join(lines[end:])
    sigma, df = _numbers(f"Residual standard error: {_N} on ([0-9]{{1,18}}) degrees of freedom", tail)
    aliased = table["Estimate"].isna()
    tests: list[float | None] = [None] * 6
    if "Multiple R-" in tail or (~aliased & (table.index != "(Intercept)")).any():
        tests = [
            *_numbers(
                f"Multiple R-[sS]quared: {_N}, Adjusted R-squared: {_N} "
                f"F-statistic: {_N} on {_N} and {_N} DF, p-value: {_N}",
                tail,
            )
        ]
    deleted = re.search(r"\(([0-9]{1,18}) observations? deleted", tail)
    call = re.search("Call: (.*?) (?:Weighted )?Residuals:", " ".join(lines[:start])[:100_000])
    fstatistic = None if tests[2] is None else pd.Series(tests[2:5], ["value", "numdf", "dendf"])
    return ParsedSummary(
        call[1] if call else "",
        table[~aliased],
        aliased.rename(None),
        sigma,
        int(df),
        tests[0],
        tests[1],
        fstatistic,
        tests[5],
        int(deleted[1]) if deleted else 0,
        "Weighted Residuals:" in lines,
    )


def coefficient_names(text: str) -> list[str]:
    """The rows of the coefficient table in the summary of an lm or a glm."""
    lines = [" ".join(line.split()) for line in output_lines(text)]
    start = _only(lines, "Coefficients:")
    end = _only(lines, r"Residual standard error:|\(Dispersion parameter")
    table = [line.replace("z value", "t value").replace("Pr(>|z|)", "Pr(>|t|)") for line in lines[start + 1 : end]]
    return list(_coefficients(table).index)


def _only(lines: list[str], pattern: str) -> int:
    found = [i for i, line in enumerate(lines) if re.match(pattern, line)]
    if len(found) != 1:
        problem = f"it has {len(found)} lines that start with '{pattern.split('|')[0]}'"
        raise LmpyError(f"this is not R's whole summary of one linear model: {problem}")
    return found[0]


def _numbers(pattern: str, text: str) -> list[float]:
    found = re.search(pattern, text)
    if found is None:
        raise LmpyError(f"R's summary is cut off or changed at '{pattern.split(' ')[0]} ...'")
    return [number_value(each) for each in found.groups()]


def _coefficients(lines: list[str]) -> pd.DataFrame:
    """A narrow console breaks the table into bands of columns, each with the names again."""
    bands: list[tuple[tuple[str, ...], list[str]]] = []
    for line in lines[: lines.index("---")] if "---" in lines else lines:
        if line in _HEADERS:
            bands.append((_HEADERS[line], []))
        elif bands:
            bands[-1][1].append(line)
    if lines and tuple(label for labels, _ in bands for label in labels) != _COLUMNS:
        raise LmpyError(f"R's coefficient table must have the columns {', '.join(_COLUMNS)}")
    if not lines:
        return pd.DataFrame(np.empty((0, 4)), columns=list(_COLUMNS))
    first = bands[0][1]
    # Stars that did not fit follow as rows of their own, from the first name again.
    top = _row(first[0], len(bands[0][0]))[0] if first else ""
    again = [i for i, line in enumerate(first) if i and not line.removeprefix(top).strip(" *.")]
    count = again[0] if again else len(first)
    parsed = [[_row(line, len(labels)) for line in rows[:count]] for labels, rows in bands]
    names = [name for name, _ in parsed[0]]
    if not names or any([name for name, _ in band] != names for band in parsed):
        raise LmpyError("the parts of R's coefficient table do not have the same rows")
    return pd.DataFrame(np.hstack([[numbers for _, numbers in band] for band in parsed]), names, list(_COLUMNS))


def _row(line: str, count: int) -> tuple[str, list[float]]:
    words = re.sub(r"< (?=[0-9.]+e-[0-9]+(?: [*]+)?$)", "<", line).split(" ")
    words = words[:-1] if STARS.fullmatch(words[-1]) else words
    if len(words) <= count or not all(map(NUMBER.fullmatch, words[-count:])):
        raise LmpyError(f"cannot read this row of R's coefficient table: {line[:200]!r}")
    return " ".join(words[:-count]), [number_value(word) for word in words[-count:]]
