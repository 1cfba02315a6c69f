"""Run a port's tests, and say what they showed."""

from __future__ import annotations

import enum
import os
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from lmpy.errors import LmpyError
from lmpy.port.recording import run_with_progress
from lmpy.port.statements import Omission, Output
from lmpy.port.writing import PortFiles

_MOST_LINES_SHOWN = 4
_ALLOWANCES = {"rtol": "R's early stop or approximation", "noise": "rounding noise"}


class Verdict(enum.Enum):
    PROVEN = "proven"
    DIFFERENT = "different"
    DEPARTURE = "a listed departure"
    NOT_PORTED = "not ported"


@dataclass(frozen=True)
class Finding:
    subject: Output | Omission
    verdict: Verdict
    explanation: str = ""


def run_tests(files: PortFiles, scratch: Path) -> list[Finding]:
    """Run the tests with pytest, as the user will, but without the settings and plugins of any project around them."""
    if not files.subjects:
        return []
    results = scratch / "results.xml"
    settings = scratch / "pytest.ini"
    settings.write_text("[pytest]\n", "utf-8")
    command = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", "--noconftest", "--tb=line", "-q"]
    command += ["-c", str(settings), f"--rootdir={files.tests.parent.resolve()}", f"--junitxml={results}"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "MPLBACKEND": "agg"}
    log = scratch / "pytest.txt"
    # pytest writes a character for each test.
    run_with_progress(
        [*command, str(files.tests.resolve())],
        "running the tests",
        lambda: log.stat().st_size / len(files.subjects),
        log,
        environment,
    )
    cases = {each.get("name"): each for each in ElementTree.parse(results).iter("testcase")} if results.exists() else {}
    if not files.subjects.keys() <= cases.keys():
        raise LmpyError(f"pytest could not run {files.tests}:\n{log.read_text('utf-8', 'replace')[-2000:]}")
    return [_finding(subject, cases[name]) for name, subject in files.subjects.items()]


def _finding(subject: Output | Omission, case: ElementTree.Element) -> Finding:
    for fault in (*case.iter("failure"), *case.iter("error")):
        message = (fault.get("message") or fault.text or "").removeprefix("AssertionError: ")
        return Finding(subject, Verdict.DIFFERENT, message)
    if isinstance(subject, Omission):
        return Finding(subject, Verdict.NOT_PORTED, subject.reason)
    if subject.departure:
        return Finding(subject, Verdict.DEPARTURE, subject.departure)
    return Finding(subject, Verdict.PROVEN)


def report(files: PortFiles, findings: list[Finding]) -> str:
    """The counts with the script's line numbers, and then a word on each line that is not proven."""
    lines = [f"Wrote {files.analysis} and {files.tests}."]
    if files.snapshots:
        lines += textwrap.wrap(f"These files contain your data: {', '.join(map(str, files.snapshots))}.", 100)
    for verdict in (Verdict.NOT_PORTED, Verdict.DEPARTURE, Verdict.DIFFERENT):
        chosen = [each for each in findings if each.verdict is verdict]
        lines += ["", f"{verdict.value.capitalize()}:"] if chosen else []
        for finding in chosen:
            lines.append(
                f"  line {finding.subject.line}: {textwrap.shorten(finding.subject.r_code, 90, placeholder=' ...')}"
            )
            lines += [f"      {line.strip()}" for line in finding.explanation.splitlines()[:_MOST_LINES_SHOWN]]
    lines.append("")
    for verdict in Verdict:
        numbers = [each.subject.line for each in findings if each.verdict is verdict]
        lines.append(f"{len(numbers):4} {verdict.value:20}{_line_numbers(numbers)}".rstrip())
    outputs = [each.subject for each in findings if isinstance(each.subject, Output)]
    if within := [each.line for each in outputs if each.is_within]:
        lines.append(f"On {_line_numbers(within)}, the model calls are ported without the code around them.")
    for allowance, words in _ALLOWANCES.items():
        if allowed := [each.line for each in outputs if allowance in each.allowance]:
            lines.append(f"On {_line_numbers(allowed)}, the tests allow for {words}, with {allowance}=.")
    return "\n".join(lines)


def _line_numbers(numbers: list[int]) -> str:
    distinct = list(dict.fromkeys(numbers))
    return f"line{'s' if len(distinct) > 1 else ''} {', '.join(map(str, distinct))}" if distinct else ""
