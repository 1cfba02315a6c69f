"""HTML, Markdown, LaTeX and Word."""

import html.parser
import re
import shutil
import subprocess

import docx
import numpy as np
import pandas as pd
import pytest
from docx.enum.text import WD_ALIGN_PARAGRAPH

from lmpy import (
    LmpyError,
    aov,
    aov_car,
    coeftest,
    dataset,
    diagnose,
    emmeans,
    linear_hypothesis,
    lm,
    lmer,
    model_tables,
    pcr,
    prcomp,
    regression_table,
    tukey_hsd,
    vcov_hc,
)
from lmpy.printing.result import Result
from tests.cases import NUMBER, RECORDED, evaluate

LEVELS = ["0", "<b>", "a|b", "50%", "x_1", "$x$ & #1", "\\input{x}~^", "[*]`", "<script>alert(1)</script>"]
LEVELS += ["≥65 µg/m³", "ΔΔCt ± 5 °C", "CO₂ → é"]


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


def printed_numbers(result):
    """Those that R prints, but for the numbers of a vector's lines and of a data frame's named rows."""
    return NUMBER.findall(re.sub(r"(?m)^ *\[\d+\]|\(1, \.\.,|^\d+ +(?=[A-Za-z(])", "", str(result)))


def in_word(result):
    document = docx.Document()
    result.to_docx(document)
    return document


def cells_of(table):
    return [[cell.text for cell in row.cells] for row in table.rows]


@pytest.fixture(scope="module")
def odd_results():
    data = pd.DataFrame({"y_<i>": np.random.default_rng(0).normal(size=36), "g|": pd.Categorical(LEVELS * 3, LEVELS)})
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
        printed = set(printed_numbers(result))
        latex = result.to_latex().replace("$-$", "-")
        for text in (Page(result._repr_html_()).text, result.to_markdown().replace("\\", ""), latex):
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


def test_latex_spells_symbols_and_keeps_words_of_other_scripts(mtcars):
    text = regression_table({"≥ µ": lm("mpg ~ wt", mtcars)}, caption="é μέγεθος доза").to_latex()
    assert r"{\ensuremath{\geq}} {\textmu}" in text and "é μέγεθος доза" in text


def test_a_wide_or_long_table_is_split_and_loses_nothing(mtcars):
    wide = prcomp(mtcars).summary().to_latex()
    assert wide.count("Standard deviation") == wide.count(r"\begin{tabular}") == 2
    assert re.findall(r"PC\d+", wide) == [f"PC{i}" for i in range(1, 12)]
    long = tukey_hsd(aov("mpg ~ factor(round(qsec))", mtcars)).to_latex()
    longer = tukey_hsd(aov("mpg ~ factor(hp)", mtcars)).to_latex()
    assert long.count("p adj") == 1 and longer.count("p adj") == 6
    assert longer.count("\\\\\n") == 6 + 22 * 21 // 2


def test_every_result_shows_rs_numbers_in_word():
    results = (evaluate(case)[0] for case in RECORDED[::12] if "prints" in case)
    document = docx.Document()
    for result in (each for each in results if isinstance(each, Result)):
        document.element.body.clear_content()
        result.to_docx(document)
        text = " ".join(document.element.xpath("//w:t/text()")).replace("−", "-")
        printed = printed_numbers(result)
        assert set(printed) <= set(NUMBER.findall(text)), result


def test_word_keeps_stars_in_their_numbers_cell(mtcars, tmp_path):
    fit = lm("mpg ~ wt + hp", mtcars)
    fit.summary().to_docx(tmp_path / "summary.docx")
    coefficients = cells_of(docx.Document(tmp_path / "summary.docx").tables[1])
    # The numbers of R's summary.
    assert coefficients[0] == ["", "Estimate", "Std. Error", "t value", "Pr(>|t|)"]
    assert coefficients[3] == ["hp", "−0.03177", "0.00903", "−3.519", "0.00145**"]
    table = regression_table([fit])
    assert cells_of(in_word(table).tables[0])[4:6] == [["wt", "−3.878***"], ["", "(0.633)"]]
    assert r"-3.878\*\*\* |" in table.to_markdown() and "-3.878***" in Page(table.to_html()).text


def test_a_repeated_measures_table_is_set_as_a_paper_has_it():
    fit = aov_car("score ~ treatment + Error(id/(phase * hour))", dataset("OBrienKaiserLong"))
    (table,) = in_word(fit).tables
    assert [row[0] for row in cells_of(table)[:3]] == ["Effect", "treatment", "phase"]
    assert table.cell(1, 0).paragraphs[0].alignment == WD_ALIGN_PARAGRAPH.LEFT
    assert "**Greenhouse-Geisser and Huynh-Feldt Corrections for Departure" in fit.summary().to_markdown()


def test_word_keeps_names_as_text(odd_results):
    names = [row[0] for row in cells_of(in_word(odd_results[0]).tables[1])]
    assert names[2:] == [f"`g|`{level}" for level in LEVELS[1:]]
    control = lm("`a\x01` ~ 1", pd.DataFrame({"a\x01": [1.0, 2, 4]}))
    assert in_word(control.summary()).tables


@pytest.mark.parametrize(
    ("path", "message"), [("table.doc", "ends in .docx"), ("none/table.docx", "cannot write"), (3, "not a int")]
)
def test_word_refuses_a_bad_path(mtcars, tmp_path, path, message):
    with pytest.raises(LmpyError, match=message):
        lm("mpg ~ wt", mtcars).to_docx(tmp_path / path if isinstance(path, str) else path)
    assert not list(tmp_path.iterdir())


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


def test_a_title_that_r_breaks_after_a_bracket_is_joined_without_a_space():
    summary = lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).summary()
    assert "method [\nlmerModLmerTest]" in str(summary)
    assert "method [lmerModLmerTest]" in summary.to_html()


def test_the_groups_of_means_are_one_table_in_a_document():
    means = emmeans(lm("breaks ~ wool * tension", dataset("warpbreaks")), "~ wool | tension")
    rows = [line.replace("|", " ").split()[:3] for line in means.to_markdown().splitlines() if line.startswith("| ")]
    assert rows[0] == ["tension", "wool", "emmean"] and len(rows) == 7 and rows[4] == ["M", "B", "28.8"]
    assert "tension = M:" in str(means)
