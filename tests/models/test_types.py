"""Mistakes that a type checker must catch in users' code, beside the right calls that it must accept."""

import subprocess
import sys
from pathlib import Path

WRONG = [
    'fit.predict(interval="confidnce")',
    'vcov_hc("not a fit")',
    'vcov_hc(fit, "HC9")',
    'aov("mpg ~ wt", cars, wieghts="hp")',
    "options(digitz=3)",
    'fit.update(". ~ . + hp").sumary()',
    'fit.update(wieghts="hp")',
    'lm("mpg ~ wt", cars, family="binomial")',
    "anova(fit, type=4)",
    "lmpy.TukeyHSD",
]
RIGHT = [
    'fit.predict(interval="confidence")',
    'vcov_hc(fit, "HC1")',
    'aov("mpg ~ wt", cars, weights="hp").summary_lm()',
    "set_options(**set_options(digits=3))",
    'summary: Summary = fit.update(". ~ . + hp", data=cars).step().summary()',
    "coeftest(fit, vcov_hc)",
    'anova(glm("am ~ wt", cars, family="binomial").update(". ~ . + hp"), type=2)',
    'emmeans(rlm("mpg ~ wt", cars), "~ wt").pairs()',
]


def test_mypy_flags_the_wrong_calls_and_no_others(tmp_path):
    opening = ["import lmpy", "from lmpy import *", 'cars = dataset("mtcars")', 'fit = lm("mpg ~ wt", cars)']
    lines = [*opening, *WRONG, *RIGHT]
    (tmp_path / "analysis.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "analysis.py"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    flagged = {int(line.split("analysis.py:")[1].split(":")[0]) for line in run.stdout.splitlines() if "error:" in line}
    assert [lines[number - 1] for number in sorted(flagged)] == WRONG
