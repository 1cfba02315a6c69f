import subprocess
import sys
from pathlib import Path

import pytest

from lmpy.cli import main
from lmpy.port.program import comment, quoted
from lmpy.port.script import read_script

REPORT = """---
title: Doses
---

# The model

```{r}
doses <- read.csv("my data.csv")
fit <- lm(y ~ x + g, doses)
```

> ```{r quoted, echo = FALSE}
> summary(fit)
> ```

The AIC is `r AIC(fit)`.

```{r}
#| eval: false
stop("never run")
```

```{python}
print(1)
```

```{r, error = TRUE}
stop("expected")
coef(fit)
```
"""
DOSES = "x,g,y,unused\n1,a,2.5,0\n2,b,3.1,0\n3,a,4.8,0\n4,b,4.9,0\n5,a,7.0,0\n6,b,6.1,0\n"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.chdir(tmp_path)


def port(text, *options, name="analysis.R"):
    Path(name).write_text(text, "utf-8")
    return main(["port", name, *options])


def test_a_string_may_be_too_long_for_a_file_name():
    Path("analysis.R").write_text(f'cat("{"модель " * 25}")', "utf-8")
    assert read_script(Path("analysis.R")).working_folder() == Path.cwd().resolve()


def test_a_document_keeps_its_line_numbers():
    Path("report.qmd").write_text(REPORT, "utf-8")
    script = read_script(Path("report.qmd"))
    code = {i: line for i, line in enumerate(script.lines, 1) if line and not line.startswith("#")}
    assert code == {
        8: 'doses <- read.csv("my data.csv")',
        9: "fit <- lm(y ~ x + g, doses)",
        13: "summary(fit)",
        16: "AIC(fit); # The AIC is `r AIC(fit)`.",
        28: 'stop("expected")',
        29: "coef(fit)",
    }
    assert script.may_fail == {28, 29}


def test_a_document_is_ported_and_reads_the_users_own_file(rscript, capsys):
    Path("my data.csv").write_text(DOSES, "utf-8")
    assert port(REPORT, name="report.Rmd") == 0
    printed = capsys.readouterr().out
    assert "3 proven              lines 13, 16, 29" in printed and "your data" not in printed
    assert 'doses = read_data(HERE / "../my data.csv")' in Path("ported/report.py").read_text("utf-8")


def test_a_script_that_fails_is_ported_as_far_as_it_ran(rscript, capsys):
    script = 'cat("x", file = "runs", append = TRUE)\ncoef(lm(dist ~ speed, cars))\nstop("no such thing")\ncars'
    assert port(script) == 2
    printed = capsys.readouterr()
    assert "analysis.R, line 3: no such thing" in printed.err and "1 proven              line 2" in printed.out
    assert Path("runs").read_text() == "x"


def test_a_difference_and_a_departure_are_told_apart(rscript, capsys):
    script = """
fit <- lm(dist ~ speed, cars, weights = speed)
lmtest::dwtest(lm(dist ~ speed, cars, offset = speed^2))
print.lm <- function(x, ...) cat("R prints something else\\n")
fit
1 +* 2
"""
    assert port(script) == 1
    printed = capsys.readouterr()
    assert "1 different           line 5" in printed.out and "1 a listed departure  line 3" in printed.out
    assert "line 6: unexpected '*'" in printed.err


def test_text_from_the_script_stays_text(rscript):
    script = (
        r'''
# """ \
d <- data.frame(y = c(1, 3, 2, 5, 4, 7), g = c("\"\"\"", "a\nraise SystemExit"), check.names = FALSE)
d$`x"); raise SystemExit #` <- c(1, 2, 4, 3, 6, 9)
`import os` <- lm(y ~ `x"); raise SystemExit #` + g, d, subset = g != "\\")
coef(`import os`)
cat("'''
        + "'''"
        + r"""\r\nraise SystemExit
raise SystemExit")
"""
    )
    assert port(script, name="random.R") == 0
    assert "import_os = lm(" in Path("ported/ported_random_analysis.py").read_text("utf-8")


@pytest.mark.parametrize("text", ["", "a\nb\rc\x0cd\x85e\u2028f\0", "\\" * 200, "'\"" * 99, "word " * 60])
def test_strings_and_comments_hold_any_text(text):
    assert eval(f"({quoted(text)})") == text
    exec("\n".join(comment(text + "\rraise SystemExit")))


def test_odd_scripts_give_clean_python(rscript, capsys):
    script = f"""# fmt: off
runpy <- lm(mpg ~ wt + hp + qsec + drat + disp + gear + carb + cyl + am + vs, mtcars, subset = mpg > 11)
deep <- coef(runpy){" + 1" * 300}
options(OutDec = ",")
summary(runpy)
"""
    assert port(script) == 0
    report = capsys.readouterr().out
    assert "1 proven              line 5" in report and "1 not ported          line 3" in report
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "E,F", "ported"]
    assert subprocess.run(lint, check=False).returncode == 0


def test_a_long_value_within_a_statement_is_proven_by_its_first_rows(rscript, capsys):
    script = "x <- 1:6000\nfit <- lm(sin(x) ~ x)\nquantile(fitted(fit))\nprint(resid(fit))"
    assert port(script) == 0
    assert "2 proven" in capsys.readouterr().out
    within, whole = (each.read_text().split() for each in sorted(Path("ported/r").glob("*.txt")))
    assert (len(within), len(whole)) == (2 * 5000, 2 * 6000)


def test_bad_input_is_refused_before_anything_runs(capsys):
    script = 'cat("x", file = "runs")'
    Path("ported").mkdir()
    Path("ported/analysis.py").write_text("mine")
    for options, name, words in [
        ((), "analysis.R", "add --overwrite"),
        (("-o", "ported/analysis.py"), "analysis.R", "is a file"),
        (("-o", "new", "--rscript", "no-such-rscript"), "analysis.R", "Install R"),
        (("-o", "new"), "analysis.do", "must end in .R, .Rmd or .qmd"),
    ]:
        assert port(script, *options, name=name) == 2
        assert words in capsys.readouterr().err
    assert main(["port", "absent.R"]) == 2 and "cannot read absent.R" in capsys.readouterr().err
    assert Path("ported/analysis.py").read_text() == "mine" and not Path("runs").exists() and not Path("new").exists()
