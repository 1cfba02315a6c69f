"""Keep a port of an R analysis proven against R's own output, without R."""

from lmpy.testing.assertions import assert_matches_r
from lmpy.testing.r_output.summary import ParsedSummary, parse_summary
from lmpy.testing.rscript import run_in_r

__all__ = ["ParsedSummary", "assert_matches_r", "parse_summary", "run_in_r"]
