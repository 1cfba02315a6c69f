"""The R functions and operators that formulas can call. Importing each module fills the table."""

from lmpy.expressions.functions import (  # noqa: F401
    bases,
    codings,
    conversions,
    factors,
    indexing,
    intervals,
    mathematics,
    operators,
    ordering,
    strings,
    summaries,
    times,
    vectors,
)
from lmpy.expressions.functions.table import FUNCTIONS, Function

__all__ = ["FUNCTIONS", "Function"]
