"""Run a script in R, and read what record.R wrote down about it."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from lmpy.errors import LmpyError
from lmpy.port.script import Script
from lmpy.progress import progress
from lmpy.r_names import entries

#: R's functions of numbers that are translated around a model call, and the function that each is in numpy.
ELEMENTARY = {"exp": "exp", "log": "log", "sqrt": "sqrt", "abs": "abs", "round": "round"}
OPERATORS = ("+", "-", "*", "/", "^")
#: Calls that give the value of their argument.
TRANSPARENT = ("(", "with", "invisible", "suppressWarnings", "suppressMessages", "print")
_OTHERS = ("cbind", "head", "tail", "diag", "sum", "mean", "$", "[", "[[")


@dataclass
class RValue:
    """What R said about a value."""

    classes: list[str] = field(default_factory=list)
    #: The code of a formula or a family, or the name of a function of contrasts.
    text: str | None = None
    #: The length of a vector, or the dimensions of a matrix or frame.
    shape: list[int] | None = None
    #: The elements of a short vector or a small matrix, column by column.
    items: list[Any] | None = None
    #: The elements of a short list or the columns of a narrow frame.
    entries: list[RValue] | None = None
    #: The names of those elements, or of a matrix's columns.
    names: list[str | None] | None = None
    #: For a vector, matrix or frame, the number of the file that holds it as a frame, and that frame's columns.
    file: int | None = None
    columns: list[str | None] = field(default_factory=list)

    def is_a(self, *classes: str) -> bool:
        return not set(classes).isdisjoint(self.classes)


@dataclass
class Node:
    """A piece of a statement. Only the calls that involve a model have their arguments."""

    #: "call", "name" or "constant".
    kind: str = "call"
    #: The variable's name, or the function's.
    name: str = ""
    code: str = ""
    #: The argument that it is given as, in full; empty for an unnamed one in R's `...`.
    label: str = ""
    #: The package of the function that it calls or names.
    package: str = ""
    #: The package of the method that R runs for the call.
    method_package: str = ""
    #: All the variables that it mentions.
    uses: list[str] = field(default_factory=list)
    value: RValue = field(default_factory=RValue)
    #: What R prints for the value of a model call within a statement.
    printed: str | None = None
    #: How many of its rows that shows, if the value is too long to be printed whole.
    printed_rows: int | None = None
    arguments: list[Node] = field(default_factory=list)
    #: The variable that an assignment sets.
    target: str | None = None
    #: The full name after a `$`.
    field_name: str | None = None
    #: The frame that a name is a column of, through `with` or `attach`.
    frame: Node | None = None
    #: The variables that a call's formulas, subset, weights and offset find outside its data.
    variables: list[Node] = field(default_factory=list)
    #: The functions in those that the script defined itself.
    own_functions: list[str] = field(default_factory=list)
    #: For `update`, the call that R then makes.
    refit: Node | None = None

    def argument(self, label: str) -> Node | None:
        return next((each for each in self.arguments if each.label == label), None)

    def walk(self) -> Iterator[Node]:
        yield self
        for each in self.arguments:
            yield from each.walk()


@dataclass
class Statement:
    """One top-level statement, as R ran it."""

    #: Its first line and its last.
    lines: tuple[int, int]
    source: str = ""
    tree: Node = field(default_factory=Node)
    value: RValue = field(default_factory=RValue)
    #: R's options before it ran, under lmpy's names.
    options: dict[str, Any] = field(default_factory=dict)
    #: Whether R printed its value.
    visible: bool = False
    #: Whether its value is a model of any kind, even one that lmpy does not have.
    is_model: bool = False
    #: The variables that it set.
    changed: list[str] = field(default_factory=list)
    #: The files that it may have read.
    files: list[str] = field(default_factory=list)
    error: str | None = None
    #: Where in R's output it starts, where the print of its value starts, and where it ends.
    output: tuple[int, int, int] = (0, 0, 0)
    #: What it printed while it ran, such as the trace of `step`.
    trace: str = ""
    #: The print of its value.
    value_printed: str = ""
    #: For an ANOVA table or a tibble, its print as a plain data frame: with no heading, and with nothing hidden.
    table_printed: str = ""


@dataclass(frozen=True)
class Recording:
    script: Script
    statements: list[Statement]
    #: The folder that holds the values' files.
    folder: Path

    def file_of(self, value: RValue) -> Path:
        return self.folder / f"{value.file}.rds"


def find_rscript(rscript: str) -> str:
    """The full path of the program that runs R."""
    program = shutil.which(rscript)
    if program is None:
        raise LmpyError(
            f"lmpy port runs the script in R, and found no '{rscript}'. "
            "Install R from https://www.r-project.org, or name its Rscript with --rscript"
        )
    return os.path.abspath(program)


@contextlib.contextmanager
def r_program(name: str) -> Iterator[str]:
    """The path of one of the R programs in this package."""
    with resources.as_file(resources.files(__package__) / name) as path:
        yield str(path)


def write_job(script: Script, folder: Path) -> None:
    """Write the files that record.R starts from."""
    translated = [entry for entry in entries() if entry.lmpy]
    files: dict[str, Sequence[str]] = {
        "script.R": script.lines,
        "known.txt": [*(name for entry in translated for name in entry.names), *ELEMENTARY, *OPERATORS, *_OTHERS],
        "transparent.txt": TRANSPARENT,
        "take_data.txt": [name for entry in translated if entry.takes_data for name in entry.names],
        "may_fail.txt": [str(line) for line in script.may_fail],
    }
    for name, lines in files.items():
        (folder / name).write_text("".join(line + "\n" for line in lines), "utf-8")
    for name in ("statements.json", "printed.txt"):
        (folder / name).touch()


def record(script: Script, rscript: str, folder: Path) -> Recording:
    """Run the script once, with the empty `folder` for R's records."""
    write_job(script, folder)
    environment = os.environ | {"LMPY_PORT": str(folder), "LANGUAGE": "en", "NO_COLOR": "1"}
    log = folder / "messages.txt"
    with r_program("record.R") as recorder:
        status = run_with_progress(
            [rscript, recorder],
            f"R is running {script.path.name}",
            lambda: _line_reached(folder) / len(script.lines),
            log,
            environment,
            script.working_folder(),
        )
    recording = read_recording(script, folder)
    if status:
        message = f"R ended with status {status}. {log.read_text('utf-8', 'replace')[-1000:]}".strip()
        if not (line := _line_reached(folder)):
            raise LmpyError(f"R could not start the script: {message}")
        recording.statements.append(Statement((line, line), error=message))
    return recording


def run_with_progress(
    command: list[str],
    job: str,
    share_done: Callable[[], float],
    log: Path,
    environment: dict[str, str],
    folder: Path | None = None,
) -> int:
    """Run a program with its output in the `log`, and show how far the `job` has come. The result is its status."""
    with (
        log.open("wb") as output,
        progress(job) as report,
        subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as process,
    ):
        while process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
            report(share_done())
    return process.returncode


def _line_reached(folder: Path) -> int:
    """record.R adds a byte to this file for each line that it comes to."""
    reached = folder / "reached"
    return reached.stat().st_size if reached.exists() else 0


def read_recording(script: Script, folder: Path) -> Recording:
    """Read what record.R left in the `folder`."""
    output = (folder / "printed.txt").read_bytes()
    statements = []
    for text in (folder / "statements.json").read_bytes().split(b"\0")[:-1]:
        statement = msgspec.convert(json.loads(text.decode(errors="replace"), strict=False), Statement)
        start, middle, end = statement.output
        statement.trace = output[start:middle].decode(errors="replace")
        statement.value_printed = statement.value_printed or output[middle:end].decode(errors="replace")
        _pass_value_down(statement.tree, statement.value)
        statements.append(statement)
    return Recording(script, statements, folder)


def _pass_value_down(node: Node, value: RValue) -> None:
    """R evaluates the outermost call only by running the statement, so it has the statement's value."""
    node.value = value
    if node.name in ("<-", "=", "(", "with") and len(node.arguments) == 1:
        _pass_value_down(node.arguments[0], value)
