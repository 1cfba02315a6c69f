"""Keep a port of an R analysis proven against R's own output, without R."""

from lmpy.testing.assertions import assert_matches_r
from lmpy.testing.rscript import run_in_r
from lmpy.testing.summary_text import ParsedSummary, parse_summary

__all__ = ["ParsedSummary", "assert_matches_r", "parse_summary", "run_in_r"]
