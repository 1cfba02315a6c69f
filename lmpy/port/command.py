"""The `lmpy port` command."""

from __future__ import annotations

import argparse
import importlib.util
import sys
import tempfile
from pathlib import Path

from lmpy.errors import LmpyError
from lmpy.port.proof import Verdict, report, run_tests
from lmpy.port.recording import find_rscript, record
from lmpy.port.script import read_script
from lmpy.port.statements import translate
from lmpy.port.writing import write_port


def port_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "lmpy port",
        description="Run an R script, write its models in Python, and prove them against what R printed. "
        "The script is run in R, with all that it does.",
    )
    parser.add_argument("script", metavar="SCRIPT", type=Path, help="an .R, .Rmd or .qmd file")
    parser.add_argument(
        "-o", "--output", metavar="FOLDER", type=Path, default=Path("ported"), help="where to write (default: ported)"
    )
    parser.add_argument("--overwrite", action="store_true", help="write into the folder even if it holds files")
    parser.add_argument("--rscript", metavar="PROGRAM", default="Rscript", help="the Rscript that runs the script")
    return parser


def port(given: argparse.Namespace) -> int:
    """Port a script. The result is 1 if anything differs from R, or else 2 if the script failed in R, or else 0."""
    script = read_script(given.script)
    folder: Path = given.output
    if folder.exists() and not folder.is_dir():
        raise LmpyError(f"{folder} is a file; name a folder with -o")
    if folder.exists() and any(folder.iterdir()) and not given.overwrite:
        raise LmpyError(f"{folder} already holds files; name another folder with -o, or add --overwrite")
    if lacking := [name for name in ("pytest", "rdata") if importlib.util.find_spec(name) is None]:
        raise LmpyError(f'lmpy port needs {" and ".join(lacking)}; install the extra with pip install "lmpy[port]"')
    rscript = find_rscript(given.rscript)
    with tempfile.TemporaryDirectory() as scratch:
        recording = record(script, rscript, Path(scratch))
        files = write_port(translate(recording), folder, rscript)
        findings = run_tests(files, Path(scratch))
    print(report(files, findings), flush=True)
    failures = [
        each for each in recording.statements if each.error is not None and each.lines[0] not in script.may_fail
    ]
    for failure in failures:
        place = f"{script.path}, line {failure.lines[0]}"
        print(f"lmpy: R stopped at {place}: {failure.error}\nWhat ran before that is ported.", file=sys.stderr)
    if any(each.verdict is Verdict.DIFFERENT for each in findings):
        return 1
    return 2 if failures else 0
