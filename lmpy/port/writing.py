"""Write a port's files: the analysis, its tests, and R's output and data."""

from __future__ import annotations

import ast
import re
import subprocess
import sys
import textwrap
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

import lmpy
from lmpy.errors import LmpyError
from lmpy.port.program import Definition, comment, quoted
from lmpy.port.recording import r_program
from lmpy.port.statements import Omission, Output, Port, set_options_line
from lmpy.port.values import Origin, origin_of
from lmpy.settings import Options

#: A file of one of these names would be imported in place of the library, when it is run.
_LIBRARIES = frozenset({"lmpy", "numpy", "pandas", "scipy", "patsy", "matplotlib", "pytest", "conftest", "rdata", "r"})
_IMPORTS = {"runpy": "import runpy", "Path": "from pathlib import Path"}
_OTHER_IMPORTS = {"np": "import numpy as np", "pd": "import pandas as pd", "pytest": "import pytest"}
#: A comment that Python's tools would obey.
_DIRECTIVE = re.compile(r"[#'\s]*(?:(?:fmt|yapf|isort|ruff|flake8|mypy|type)\s*:|noqa)", re.IGNORECASE)
_HERE = "HERE = Path(__file__).resolve().parent"


@dataclass(frozen=True)
class PortFiles:
    analysis: Path
    tests: Path
    snapshots: list[Path]
    #: What each test is about, by its name.
    subjects: dict[str, Output | Omission]


def write_port(port: Port, folder: Path, rscript: str) -> PortFiles:
    """Write the files into the `folder`. R's `rscript` cuts the snapshots down to the columns in use."""
    (folder / "r").mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"\W+", "_", port.program.recording.script.path.stem)
    if stem.lower() in {*_LIBRARIES, *sys.stdlib_module_names} or stem.startswith("test_") or stem.endswith("_test"):
        stem = f"ported_{stem}_analysis"
    origins = _origins(port, folder)
    files = PortFiles(
        analysis=folder / f"{stem}.py",
        tests=folder / f"test_{stem}.py",
        snapshots=[folder / origin.snapshot[0] for origin in origins.values() if origin.snapshot],
        subjects=_test_names(port),
    )
    _write_snapshots(port, origins, folder, rscript)
    for name, subject in files.subjects.items():
        if isinstance(subject, Output):
            (folder / _output_file(name)).write_text(subject.printed, "utf-8")
    analysis = _analysis(port, origins)
    files.analysis.write_text(analysis, "utf-8")
    files.tests.write_text(_tests(port, files), "utf-8")
    _format(files)
    return files


def _format(files: PortFiles) -> None:
    """Lay the code out with ruff, under the settings of the project that it is in. It runs without that too."""
    command = [sys.executable, "-P", "-m", "ruff", "format", "--no-cache", files.analysis.name, files.tests.name]
    subprocess.run(command, cwd=files.analysis.parent, capture_output=True, check=False)


# ---- Data ----


def _origins(port: Port, folder: Path) -> dict[Definition, Origin]:
    origins = {}
    # Some file systems take capitals and small letters for the same.
    taken: set[str] = set()
    for block in port.program.blocks:
        for definition in (*block.before, *block.after):
            if not definition.is_used:
                continue
            stem = definition.name
            number = 1
            while stem.casefold() in taken:
                number += 1
                stem = f"{definition.name}_{number}"
            origins[definition] = origin_of(port.program, definition, folder, f"r/{stem}.rds")
            if origins[definition].snapshot:
                taken.add(stem.casefold())
    return origins


def _write_snapshots(port: Port, origins: dict[Definition, Origin], folder: Path, rscript: str) -> None:
    recording = port.program.recording
    job = []
    for definition, origin in origins.items():
        if origin.snapshot:
            file, columns = origin.snapshot
            job += [recording.file_of(definition.node.value), (folder / file).resolve(), " ".join(map(str, columns))]
    if not job:
        return
    job_file = recording.folder / "snapshots.job"
    job_file.write_text("".join(f"{each}\0" for each in job), "utf-8")
    with r_program("snapshots.R") as program:
        command = [rscript, "--vanilla", "--default-packages=base", program, str(job_file)]
        run = subprocess.run(command, capture_output=True, check=False)
    if run.returncode:
        raise LmpyError(f"R could not write the data into {folder}:\n{run.stderr.decode(errors='replace')[-1000:]}")


# ---- The analysis ----


def _analysis(port: Port, origins: dict[Definition, Origin]) -> str:
    recording = port.program.recording
    comments = recording.script.comments()
    # A statement that made data is shown once, above the first line that stands for that data.
    unshown = {maker for definition in origins for maker in definition.makers}
    noted = {i for i, block in enumerate(port.program.blocks) if block.note or block.lines}
    moved = unshown - noted
    lines = [set_options_line(port.first_options), ""] if port.first_options else []
    line_number = 0
    for i, (statement, block) in enumerate(zip(recording.statements, port.program.blocks, strict=True)):
        first, last = statement.lines
        shows_source = block.shows_source and i not in moved
        at_end = comments.pop(last, "") if shows_source else ""
        for number in range(line_number + 1, last + 1):
            is_in_source = first <= number < last and block.shows_source
            if number in comments and not is_in_source:
                lines += _script_comment(comments[number])
            elif number < first and not recording.script.lines[number - 1].strip():
                lines.append("")
        line_number = max(line_number, last)
        for definition in filter(origins.__contains__, block.before):
            lines += _definition(port, definition, origins[definition], unshown)
        if shows_source:
            lines += [*_r_source(f"{statement.source} {at_end}"), *comment(block.note)]
        lines += block.lines
        for definition in filter(origins.__contains__, block.after):
            lines += _definition(port, definition, origins[definition], unshown)
    stopped = recording.statements and recording.statements[-1].error is not None
    for number in range(line_number + 1, 0 if stopped else len(recording.script.lines) + 1):
        lines += _script_comment(comments[number]) if number in comments else [""]
    if port.plots:
        lines += ["", 'if __name__ == "__main__":']
        lines += [f"    {name}.savefig(HERE / {quoted(name + '.png')})" for name in port.plots]
    return _module(f"{recording.script.path.name}, ported from R to lmpy.", lines)


def _script_comment(text: str) -> list[str]:
    if _DIRECTIVE.match(text):
        return _r_source(text.lstrip("# "))
    hashes = len(text) - len(text.lstrip("#"))
    return comment(text[hashes:].removeprefix("'").removeprefix(" ") or " ", "#" * min(hashes, 6) + " ")


def _r_source(source: str) -> list[str]:
    return comment(source, "# R> ", "  ")


def _definition(port: Port, definition: Definition, origin: Origin, unshown: set[int]) -> list[str]:
    """The line that gives a variable R's value, under the statements that made it."""
    statements = port.program.recording.statements
    makers = sorted(definition.makers & unshown)
    unshown -= definition.makers
    is_expression = definition.node.kind == "call"
    # The Python says the same as `x <- 2`, `data(cars)` or `df <- read.csv("a.csv")`.
    is_plain = len(definition.makers) == 1 and not is_expression and origin.snapshot is None
    if is_plain and not (definition.literal and "(" in statements[min(definition.makers)].source.replace("c(", "")):
        makers = []
    lines = [line for i in makers for line in _r_source(statements[i].source)]
    if is_expression:
        lines += _r_source(definition.node.code)
    if origin.snapshot:
        lines += comment(
            f"R's snapshot of {'that' if lines else definition.node.name}. The tests also prove code that replaces it."
        )
    return [*lines, f"{definition.name} = {origin.code}"]


def _module(docstring: str, lines: list[str]) -> str:
    """The lines under a docstring and the imports that they need."""
    body = re.sub(r"\n{4,}", "\n\n\n", "\n".join(lines).strip("\n"))
    names = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    if "HERE" in names:
        names.add("Path")
        body = f"{_HERE}\n\n{body}"
    standard = [line for name, line in _IMPORTS.items() if name in names]
    others = [line for name, line in _OTHER_IMPORTS.items() if name in names]
    if ours := sorted(names.intersection(dir(lmpy))):
        others.append(f"from lmpy import {', '.join(ours)}")
    if "assert_matches_r" in names:
        others.append("from lmpy.testing import assert_matches_r")
    text = re.sub(r"""[^\w .,()+-]""", "_", docstring)
    return "\n\n".join(filter(None, [f'"""{text}"""', "\n".join(standard), "\n".join(others), body])) + "\n"


# ---- The tests ----


def _test_names(port: Port) -> dict[str, Output | Omission]:
    subjects: dict[str, Output | Omission] = {}
    counts = Counter[str]()
    everything: list[Output | Omission] = [*port.outputs, *port.omissions]
    for subject in sorted(everything, key=lambda each: each.line):
        name = f"test_line_{subject.line}_{subject.name.lower() if isinstance(subject, Output) else 'not_ported'}"
        counts[name] += 1
        subjects[name if counts[name] == 1 else f"{name}_again_{counts[name]}"] = subject
    return subjects


def _output_file(test_name: str) -> str:
    return f"r/{test_name.removeprefix('test_')}.txt"


def _tests(port: Port, files: PortFiles) -> str:
    run = f"runpy.run_path(str(HERE / {quoted(files.analysis.name)}))"
    body = [f"return {run}"]
    if port.program.options:
        defaults = {name: asdict(Options())[name] for name in port.program.options}
        body = [
            "# The options that the analysis sets must not outlast it.",
            f"former = {set_options_line(defaults)}",
            "try:",
            f"    return {run}",
            "finally:",
            "    set_options(**former)",
        ]
    lines = ["", '@pytest.fixture(scope="module")', "def results():", _indented(body)]
    for name, subject in files.subjects.items():
        lines += ["", "", *(_proof(name, subject) if isinstance(subject, Output) else _skip(name, subject))]
    script = port.program.recording.script.path.name
    return _module(f"Prove the port of {script} against what R printed. No R is needed.", lines)


def _proof(name: str, output: Output) -> list[str]:
    allowance = "".join(f", {keyword}={size!r}" for keyword, size in output.allowance.items())
    body = [f"assert_matches_r(results[{quoted(output.name)}], HERE / {quoted(_output_file(name))}{allowance})"]
    if output.options:
        body = [f"with {set_options_line(output.options).removeprefix('set_')}:", _indented(body)]
    marks = []
    if output.departure:
        marks = [f"@pytest.mark.xfail(raises=AssertionError, strict=True, reason={quoted(output.departure)})"]
    return [*marks, f"def {name}(results):", *comment(output.r_code, "    # R> ", "  "), _indented(body)]


def _skip(name: str, omission: Omission) -> list[str]:
    reason = f"line {omission.line}: {omission.r_code}: {omission.reason}"
    return [f"def {name}():", f"    pytest.skip({quoted(reason)})"]


def _indented(lines: list[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")
