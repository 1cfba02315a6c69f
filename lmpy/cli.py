"""The `lmpy` command."""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import lmpy
from lmpy.data.files.dialect import WHITESPACE, Dialect
from lmpy.data.files.reading import Format, read_file
from lmpy.data.files.screening import screened
from lmpy.datasets import catalogue, dataset
from lmpy.errors import LmpyError, suggestion
from lmpy.formula.deparse import quoted_name
from lmpy.formula.parser import parse
from lmpy.formula.terms import parse_formula
from lmpy.formula.tree import Call, Name, Node, children, column_names
from lmpy.models.mixed.terms import split_terms
from lmpy.printing.result import NumberTable, Result

_TAKE_LABELS = frozenset({
    "factor", "as.factor", "ordered", "as.ordered", "C", "relevel", "interaction", "as.numeric", "as.Date",
    "as.POSIXct", "as.character", "substring", "substr", "grepl", "nchar", "paste", "paste0",
})  # fmt: skip
#: The families that have a function of their own. With a theta, the negative binomial is a family of `glm`.
_OWN_FAMILY = re.compile(
    r"""(?P<name>negative\.binomial|ordinal|multinomial)(?: *\( *(?:(?:link *= *)?["']?(?P<link>[a-z]+)["']? *)?\))?"""
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. It returns 0, or 1 if there is a difference from R, or 2 on bad input."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if arguments[:1] == ["port"]:
        from lmpy.port.command import port, port_parser

        run = partial(port, port_parser().parse_args(arguments[1:]))
    else:
        run = partial(_run, _parser().parse_args(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"lmpy: warning: {message}", file=sys.stderr)
        try:
            return run()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except (LmpyError, OSError, MemoryError) as error:
            print(f"lmpy: {str(error) or 'out of memory'}", file=sys.stderr)
            return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "lmpy",
        description="Fit a model, and print what R prints.",
        epilog="To turn a whole R script into Python with tests, see: lmpy port --help",
    )
    parser.add_argument("formula", metavar="FORMULA", help='an R formula, such as "mpg ~ wt + hp"')
    parser.add_argument(
        "data", metavar="DATA", help=f"a data file, - for standard input, or one of: {', '.join(catalogue())}"
    )
    parser.add_argument(
        "--family",
        metavar="CODE",
        help='binomial, poisson, Gamma(link = "log"), negative.binomial, ordinal, multinomial, ...',
    )
    parser.add_argument("--weights", metavar="CODE", help='R code, such as "1/disp"')
    parser.add_argument("--subset", metavar="CODE", help='R code, such as "cyl > 4"')
    parser.add_argument("--show", choices=["summary", "anova", "confint", "diagnose"], default="summary")
    parser.add_argument("--format", choices=["text", "markdown", "latex", "html"], default="text")
    parser.add_argument("--plot", metavar="FILE", type=Path, help="save the diagnostic plots (png, pdf, svg)")
    parser.add_argument(
        "--check", metavar="R_OUTPUT", type=Path, help="compare with R's output: exit 0 on a match, 1 if not"
    )
    parser.add_argument("--command", metavar="CODE", help='the R command whose output to check, such as "summary(fit)"')
    parser.add_argument(
        "--occurrence", metavar="N", type=int, help="which run of that command: from 1, or -1 for the last"
    )
    parser.add_argument("--version", action="version", version=f"lmpy {lmpy.__version__}")
    files = parser.add_argument_group("data files: text, .rds, .RData, .xlsx, .dta, .sav or Parquet")
    files.add_argument("--name", help="the sheet, or the object of an .RData file")
    files.add_argument("--sep", type=_separator, help=f"the separator: one character, 'tab' or '{WHITESPACE}'")
    files.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    files.add_argument("--no-header", dest="header", action="store_false", help="the columns are V1, V2, ...")
    files.add_argument("--skip", metavar="N", type=int, default=0, help="how many lines stand above the header")
    files.add_argument(
        "--na", metavar="TEXT", action="append", help="what marks a missing value, if not NA; repeatable"
    )
    files.add_argument("--encoding", default=Dialect.encoding, help="if not UTF-8: cp1252, utf-16, ...")
    files.add_argument("--blank", choices=["missing", "level"], help="what an empty cell in a text column is")
    return parser


def _separator(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text


def _run(given: argparse.Namespace) -> int:
    if given.check is None and (given.command is not None or given.occurrence is not None):
        raise LmpyError("--command and --occurrence pick from R's output: give its file with --check")
    stem = "data" if given.data == "-" else Path(given.data.removesuffix(".gz")).stem or "data"
    name = given.data if given.data in catalogue() else quoted_name(given.name or stem)
    data = _data(given)
    model = _constructor(given.formula, given.family, data)
    fit = model(given.formula, data, subset=given.subset, weights=given.weights, data_name=name)
    result = _result(fit, given.show)
    if given.plot:
        _save_plot(fit, given.plot)
    if given.check is None:
        text = str(result) if given.format == "text" else getattr(result, f"to_{given.format}")().rstrip("\n")
        print(text, flush=True)
        return 0
    from lmpy.testing import assert_matches_r

    try:
        assert_matches_r(result, given.check, command=given.command, occurrence=given.occurrence)
    except AssertionError as difference:
        print(difference)
        return 1
    print(f"matches {given.check}")
    return 0


def _constructor(formula: str, family: str | None, data: pd.DataFrame) -> Callable[..., Any]:
    """The function that fits this formula and family."""
    if split_terms(parse_formula(formula), map(str, data.columns)).random:
        if family is not None:
            raise LmpyError("a term with a bar asks for a linear mixed model, which takes no --family")
        return lmpy.lmer
    if family is None:
        return lmpy.lm
    found = _OWN_FAMILY.fullmatch(family.strip())
    if found is None:
        return partial(lmpy.glm, family=family)
    link: Any = found["link"]
    if found["name"] == "multinomial":
        if link:
            raise LmpyError("the multinomial family takes no link")
        return lmpy.multinom
    if found["name"] == "ordinal":
        return partial(lmpy.polr, method="logistic" if link == "logit" else link)
    return partial(lmpy.glm_nb, link=link)


def _result(fit: Any, show: str) -> Result:
    if show == "confint":
        return NumberTable(fit.confint())
    if show == "anova" and isinstance(fit, lmpy.OrderedModel | lmpy.UnorderedModel):
        # R has no sequential table for these.
        return fit.anova(type=2)
    return lmpy.diagnose(fit) if show == "diagnose" else getattr(fit, show)()


def _data(given: argparse.Namespace) -> pd.DataFrame:
    if given.data in catalogue():
        return dataset(given.data)
    if given.data != "-" and not Path(given.data).exists():
        raise LmpyError(f"there is no file or data set {given.data!r}{suggestion(given.data, catalogue())}")
    nodes = [parse_formula(given.formula).node, *(parse(code) for code in (given.weights, given.subset) if code)]
    names = {name for node in nodes for name in column_names(node)}
    bare = None if "." in names else {name for node in nodes for name in _taken_as_they_are(node)}
    na = tuple(given.na) if given.na else None
    dialect = Dialect(given.name, given.sep, given.decimal, given.header, given.skip, na, given.encoding, False)
    frame, kind = read_file(given.data, dialect)
    if kind not in (Format.TEXT, Format.SHEET):
        return frame
    # Screening numbers the rows from 1 for its own messages. Results name them as `read_data` does.
    index = frame.index
    return screened(frame, names, bare, given.blank).set_axis(index)


def _taken_as_they_are(node: Node) -> list[str]:
    """The names outside `factor()` and its like."""
    if isinstance(node, Call) and node.function in _TAKE_LABELS:
        return []
    return (
        [node.name]
        if isinstance(node, Name)
        else [name for child in children(node) for name in _taken_as_they_are(child)]
    )


def _save_plot(fit: Any, path: Path) -> None:
    figure = fit.plot()
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise LmpyError(f"cannot tell the format of {path}; end its name with .png, .pdf or .svg")
    figure.savefig(path, dpi=120)
