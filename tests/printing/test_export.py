"""HTML, Markdown and LaTeX."""

import html.parser
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from lmpy import aov, coeftest, diagnose, linear_hypothesis, lm, model_tables, pcr, regression_table, tukey_hsd, vcov_hc
from lmpy.printing.result import Result
from tests.cases import NUMBER, RECORDED, evaluate

LEVELS = ["0", "<b>", "a|b", "50%", "x_1", "$x$ & #1", "\\input{x}~^", "[*]`", "<script>alert(1)</script>"]


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.text += " " * (tag != "span")

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def odd_results():
    data = pd.DataFrame({"y_<i>": np.random.default_rng(0).normal(size=27), "g|": pd.Categorical(LEVELS * 3, LEVELS)})
    fit = aov("`y_<i>` ~ `g|`", data)
    return [
        fit.summary_lm(),
        fit,
        fit.anova(),
        tukey_hsd(fit),
        model_tables(fit),
        diagnose(fit),
        regression_table({"<u>%": fit}),
        regression_table([fit], conf_int=True, caption="".join(LEVELS), label="tab:odd_1"),
    ]


def test_every_result_shows_rs_numbers_in_every_format():
    results = (evaluate(case)[0] for case in RECORDED[::3] if "prints" in case)
    for result in (each for each in results if isinstance(each, Result)):
        printed = set(NUMBER.findall(re.sub(r"(?m)^ *\[\d+\]|\(1, \.\.,", "", str(result))))
        for text in (Page(result._repr_html_()).text, result.to_markdown().replace("\\", ""), result.to_latex()):
            assert printed <= set(NUMBER.findall(text)), result


def test_html_holds_only_tables_and_text(odd_results):
    for result in odd_results:
        assert Page(result.to_html()).tags <= {"div", "span", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert all(f"`g|`{level}" in Page(odd_results[0].to_html()).text for level in LEVELS[1:])


def test_markdown_cells_stay_whole(odd_results):
    rows = [line for line in odd_results[0].to_markdown().splitlines() if line.startswith("| \\`g")]
    names = [re.split(r"(?<!\\)\|", row)[1].strip() for row in rows]
    assert not any(re.search(r"(?<!\\)[<*_$\[`]", name) for name in names)
    assert [html.unescape(re.sub(r"\\(.)", r"\1", name)) for name in names] == [f"`g|`{level}" for level in LEVELS[1:]]


def test_latex_escapes(odd_results):
    text = odd_results[0].to_latex()
    assert all(
        each in text
        for each in (r"\textless{}b\textgreater{}", r"a\textbar{}b", r"50\%", r"x\_1", r"\textbackslash{}input\{x\}")
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on the PATH")
def test_latex_compiles(odd_results, mtcars, tmp_path):
    fit = lm("mpg ~ wt + hp", mtcars)
    results = [
        *odd_results,
        fit.influence_measures(),
        linear_hypothesis(fit, "wt = hp"),
        pcr("mpg ~ .", mtcars, ncomp=2),
    ]
    body = "\n".join(result.to_latex() for result in results)
    (tmp_path / "all.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}", "utf-8"
    )
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex"],
        cwd=tmp_path,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    assert run.returncode == 0, run.stdout[-800:]


def test_regression_table(mtcars):
    small, large = lm("mpg ~ wt", mtcars), lm("mpg ~ wt + hp", mtcars)
    lines = [line.split() for line in str(regression_table([small, large])).splitlines()]
    # The numbers of R's summaries of these two models.
    assert lines[4:12] == [
        ["wt", "-5.344", "***", "-3.878", "***"],
        ["(0.559)", "(0.633)"],
        ["hp", "-0.032", "**"],
        ["(0.009)"],
        ["n", "32", "32"],
        ["R²", "0.753", "0.827"],
        ["Adjusted", "R²", "0.745", "0.815"],
        ["F", "91.375", "***", "69.211", "***"],
    ]
    robust = regression_table([large], vcov=vcov_hc)
    np.testing.assert_array_equal(
        robust.to_frame()["(1)", "std.error"], coeftest(large, vcov_hc).to_frame()["Std. Error"]
    )
    assert f"{linear_hypothesis(large, ['wt', 'hp'], vcov=vcov_hc).statistic:.3f}" in str(robust)
