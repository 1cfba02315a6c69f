"""Fit the same model in a local R."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from importlib import resources
from pathlib import Path
from typing import Literal, cast

import numpy as np
import pandas as pd

from lmpy.data.chunks import InMemory
from lmpy.data.columns import to_value
from lmpy.data.row_labels import row_names
from lmpy.data.values import Value, factor_codes
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.fit import Fit, RCall
from lmpy.fitting.kinds import FittedModel, kind_of
from lmpy.formula.deparse import column_label, source_code
from lmpy.formula.terms import is_call_to
from lmpy.formula.tree import Call, Name, Node, names_in, walk
from lmpy.models.base import Model
from lmpy.models.mixed.terms import split_terms
from lmpy.printing.names import make_unique
from lmpy.settings import current
from lmpy.validation import one_of

_PATSY = ("Q", "Treatment", "Sum")


def run_in_r(
    fit: FittedModel,
    show: Literal["summary", "anova", "print"] = "summary",
    *,
    rscript: str | os.PathLike[str] = "Rscript",
) -> str:
    """Fit the same model to the same data in a local R, and return what R prints.

    `fit` comes from `lm`, `aov`, `manova`, `glm`, `glm_nb`, `rlm`, `lmer`, `polr`, `multinom` or `aov_car`; R needs the
    package of that function. `show` says what R is to print of it, and `rscript` is the program to run. Save the text
    as a golden file for `assert_matches_r`.

    >>> import shutil
    >>> from lmpy.testing import assert_matches_r, run_in_r
    >>> fit = lm("mpg ~ wt", dataset("mtcars"))
    >>> if shutil.which("Rscript"):
    ...     assert_matches_r(fit.summary(), run_in_r(fit), exact=True)
    """
    kind = kind_of(fit)
    if kind is None or not fit._fits:
        given = f"a {type(fit).__name__}" if kind is None else kind.description
        raise LmpyError(f"run_in_r takes a fit, such as one from lm, aov or glm, not {given}")
    record = fit._fits[0]
    show = one_of("show", show, ("summary", "anova", "print"))
    call = cast(Model, fit)._r_call()
    if not isinstance(record.rows("run_in_r"), InMemory):
        raise LmpyError("run_in_r needs the data in memory; fit on data.compute(), or on a sample of it")
    code = _code(record)
    program = shutil.which(rscript)
    if program is None:
        raise LmpyError(f"run_in_r needs R, and found no '{rscript}'. Install R, or pass rscript='/path/to/Rscript'")
    with tempfile.TemporaryDirectory() as folder, resources.as_file(resources.files(__package__) / "refit.R") as script:
        _Job(Path(folder)).write(record, call, code, show)
        command = [program, "--vanilla", str(script), folder]
        run = subprocess.run(command, capture_output=True, env=os.environ | _neutral_settings(), check=False)
        if run.returncode:
            raise LmpyError(f"R could not fit the model:\n{run.stderr.decode(errors='replace')[-2000:]}")
        return Path(folder, "out.txt").read_text("utf-8")


def _neutral_settings() -> dict[str, str]:
    """English, UTF-8, and clock times without summer time, whatever the user's machine is set to."""
    locale = {} if os.name == "nt" else {"LC_ALL": "en_US.UTF-8" if os.uname().sysname == "Darwin" else "C.UTF-8"}
    return locale | {"LANGUAGE": "en", "TZ": "UTC"}


def _formula_of(fit: Fit) -> Node:
    """The whole formula, with `.` written out. A mixed model's terms have it with the random ones."""
    is_mixed = bool(split_terms(fit.terms.formula).random)
    return (fit.terms if is_mixed else fit.request.terms()).formula.node


def _code(fit: Fit) -> dict[str, Node]:
    """The arguments that are R code. They call only the functions in lmpy's table."""
    request = fit.request
    arguments = {name: getattr(request.selection, name) for name in ("subset", "weights", "offset")}
    code = {"formula": _formula_of(fit)} | {name: node for name, node in arguments.items() if node is not None}
    for node in itertools.chain.from_iterable(map(walk, code.values())):
        if not isinstance(node, Call):
            continue
        if callable(request.scope.env.get(node.function)):
            raise LmpyError(f"'{node.function}' is a Python function, which R cannot run; add its result as a column")
        if node.function in _PATSY or node.function.startswith("np."):
            raise LmpyError(f"'{node.function}' is a Python function, which R does not have; write the formula as in R")
    return code


def _zone_in_r(zone: str | None) -> str:
    """R takes a fixed offset as POSIX writes it: counted west of Greenwich."""
    if zone is None or zone[0] not in "+-":
        return zone or "UTC"
    return f"<{zone.replace(':', '')[:5].removesuffix('00')}>{'-' if zone[0] == '+' else '+'}{zone[1:]}"


class _Job:
    """The files that refit.R reads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ids = map(str, itertools.count())

    def write(self, fit: Fit, call: RCall, code: dict[str, Node], show: str) -> None:
        request = fit.request
        scope = fit.request.scope
        evaluator = Evaluator(scope)
        names = {name for node in code.values() for name in names_in(node)}
        scope.load(names)
        columns = {name: evaluator.value(Name(name)) for name in names if scope.column_name(name)}
        if scope.data_name in names:
            columns = self._convertible(scope.data) | columns
        others = {name: scope.env[name] for name in names if name in scope.env and name not in columns}
        if frames := [
            name
            for name, each in others.items()
            if isinstance(each, pd.DataFrame) and name not in fit.spec.learned.columns
        ]:
            raise LmpyError(f"run_in_r cannot send the frame '{frames[0]}'; pass it as `data`")
        # R's integers overflow, so they are sent as such only where they label a factor: 100000, not 1e+05.
        labelling = {name for variable in fit.design.factors for name in names_in(variable)}
        for name in {name for name, value in columns.items() if value.kind == "integer"} - labelling:
            columns[name] = replace(columns[name], kind="numeric")
        self._values("columns", columns)
        self._values("env", {name: evaluator.value(Name(name)) for name, each in others.items() if not callable(each)})
        self._strings("rows", make_unique(row_names(scope.index)))
        self._named("code", {name: source_code(node) for name, node in code.items()} | dict(call.arguments))
        self._write_contrasts(fit)
        job = {"package": call.package, "function": call.function, "call": request.call_lines(10**9)[0], "show": show}
        job |= {"data_name": scope.data_name or "", "na_action": f"na.{request.selection.na_action}"}
        self._named("job", job | asdict(current()) | {"collation": request.options.collation})

    def _write_contrasts(self, fit: Fit) -> None:
        factors = {column_label(node): each for node, each in fit.design.factors.items() if not is_call_to("C", node)}
        given = {name: each for name, each in factors.items() if each.contrast.matrix is not None}
        self._named("contrast_names", {name: each.contrast.name for name, each in factors.items() if name not in given})
        matrices = {name: Value("numeric", each.matrix, columns=tuple(each.suffixes)) for name, each in given.items()}
        self._values("contrast_matrices", matrices)

    def _convertible(self, frame: pd.DataFrame) -> dict[str, Value]:
        """Every column in its place, for a formula that indexes the frame itself."""
        values = {}
        for label, column in frame.items():
            values[str(label)] = Value("logical", np.full(len(frame), np.nan))
            with contextlib.suppress(LmpyError):
                values[str(label)] = to_value(column, str(label))
        return values

    def _values(self, name: str, values: Mapping[str, Value]) -> None:
        ids = {label: next(self.ids) for label in values}
        for label, value in values.items():
            numbers = (factor_codes(value) if value.is_coded else value).flat.numbers
            numbers.astype("<f8").tofile(self.folder / f"{ids[label]}.numbers")
            self._strings(f"{ids[label]}.labels", value.levels or value.columns or ())
            columns = value.width if value.data.ndim == 2 else 0
            about: dict[str, object] = {"kind": value.kind, "ordered": value.ordered, "columns": columns}
            about |= {"zone": _zone_in_r(value.zone), "unit": value.unit or ""}
            self._named(f"{ids[label]}.about", about)
        self._named(name, ids)

    def _named(self, name: str, entries: Mapping[str, object]) -> None:
        texts = (
            str(each).upper() if isinstance(each, bool) else str(each) for each in itertools.chain(*entries.items())
        )
        self._strings(name, texts)

    def _strings(self, name: str, texts: Iterable[str]) -> None:
        texts = list(texts)
        if any("\0" in text for text in texts):
            raise LmpyError("R's strings cannot hold the NUL character, and a name or label here has one")
        (self.folder / name).write_bytes("".join(text + "\0" for text in texts).encode(errors="replace"))
