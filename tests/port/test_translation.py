"""One script with many of the ways in which R users write a model call, ported once for all the tests."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lmpy import read_data
from lmpy.port.proof import Verdict, run_tests
from lmpy.port.recording import record
from lmpy.port.script import read_script
from lmpy.port.statements import translate
from lmpy.port.writing import write_port

SCRIPT = Path(__file__).with_name("forms.R")
LINES = SCRIPT.read_text("utf-8").splitlines()


@pytest.fixture(scope="module")
def files(rscript, tmp_path_factory):
    program = shutil.which("Rscript")
    recording = record(read_script(SCRIPT), program, tmp_path_factory.mktemp("scratch"))
    return write_port(translate(recording), tmp_path_factory.mktemp("ported"), program)


@pytest.fixture(scope="module")
def findings(files, tmp_path_factory):
    return run_tests(files, tmp_path_factory.mktemp("scratch"))


def lines_with(verdict, findings):
    return {each.subject.line for each in findings if each.verdict is verdict}


def test_every_output_is_proven_but_those_that_cannot_be(findings):
    assert lines_with(Verdict.NOT_PORTED, findings) == {i for i, line in enumerate(LINES, 1) if line.endswith("#-")}
    assert [each for each in findings if each.verdict in (Verdict.DIFFERENT, Verdict.DEPARTURE)] == []
    assert len(lines_with(Verdict.PROVEN, findings)) == 48
    assert [each.subject.r_code for each in findings if getattr(each.subject, "is_within", False)] == [
        "resid(fit)",
        "predict(loose, new)",
    ]


@pytest.mark.parametrize(
    ("r_code", "reason"),
    [
        ("symbolic.cor", "the argument symbolic.cor of summary is not translated"),
        ("summary(looms)", "it needs looms from line"),
        ("twice(wt)", "twice is the script's own function"),
        ("summary(loose)", "summary is the script's own function"),
    ],
)
def test_what_is_left_out_has_its_reason(files, findings, r_code, reason):
    (finding,) = (each for each in findings if r_code in each.subject.r_code)
    assert reason in finding.explanation
    assert r_code in files.analysis.read_text("utf-8") and r_code in files.tests.read_text("utf-8")


def test_each_test_fails_when_the_models_are_changed(files, findings, tmp_path):
    folder = shutil.copytree(files.analysis.parent, tmp_path / "changed")
    text = files.analysis.read_text("utf-8")
    for old, new in {
        "mpg ~": "I(mpg + seq_along(mpg)/5) ~",
        "carb ~": "gear ~",
        "am ~": "vs ~",
        "len ~ supp": "sqrt(len) ~ supp",
        '"bonf"': '"none"',
        "paired=True": "paired=False",
        "sleep$extra ~": "I(sleep$extra^2) ~",
        "my.y ~": "I(my.y^2) ~",
        "dist ~": "sqrt(dist) ~",
        "breaks ~": "round(breaks^1.5) ~",
        "Reaction ~": "I(1.01 * Reaction) ~",
        "Sat ~ Infl": "Sat ~ Infl + Cont",
    }.items():
        assert old in text
        text = text.replace(old, new)
    (folder / files.analysis.name).write_text(text, "utf-8")
    changed = run_tests(
        type(files)(folder / files.analysis.name, folder / files.tests.name, [], files.subjects), folder
    )
    assert lines_with(Verdict.DIFFERENT, changed) == lines_with(Verdict.PROVEN, findings)
    assert all("differs from R's" in each.explanation for each in changed if each.verdict is Verdict.DIFFERENT)


def test_the_python_keeps_names_comments_and_order(files):
    text = files.analysis.read_text("utf-8")
    assert len(re.findall(r"(?m)^from lmpy import", text)) == 1
    pieces = [
        "# Model calls as",
        'mtcars = dataset("mtcars")',
        "fit = lm(",
        'form = "am ~ wt"',
        "lambda_ = aov(",
        "my_y =",
    ]
    assert [text.index(each) for each in pieces] == sorted(text.index(each) for each in pieces)
    assert "# R> contrasts(breaks$tension) <- contr.sum(3)\n# R's snapshot" in text


def test_the_python_is_clean_under_ruff(files):
    for command in (["check", "--select", "E,F,W,B,UP"], ["format", "--check"]):
        command = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", "."]
        run = subprocess.run(command, cwd=files.analysis.parent, capture_output=True, text=True, check=False)
        assert run.returncode == 0, run.stdout


def test_a_snapshot_holds_only_the_columns_in_use(files):
    assert list(read_data(files.analysis.parent / "r/breaks.rds")) == ["breaks", "wool", "tension"]
    assert not any("secret" in read_data(each) for each in files.snapshots)


@pytest.mark.filterwarnings("ignore:Results may be misleading")
def test_the_analysis_runs_from_any_folder(files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lmpy.set_options", lambda **_: None)
    runpy.run_path(str(files.analysis), run_name="__main__")
    assert "Analysis of Variance Table" in capsys.readouterr().out
    assert (files.analysis.parent / "plot_fit.png").exists()
