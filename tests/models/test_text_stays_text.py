"""Names and levels that HTML, Markdown, LaTeX or matplotlib would read as markup stay text in every result."""

import contextlib
import html
import io
import re
import shutil
import subprocess
import warnings

import pytest
from markdown_it import MarkdownIt
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

import lmpy
from lmpy import LmpyError
from lmpy.printing.result import Result
from tests.models.test_contract import FRAME, FUNCTIONS, MEMBERS

#: Each piece of markup ends in ZZ, which no result has of its own.
MARKUP = r"<i>ZZ</i>&amp;*ZZ*_ZZ_|[ZZ](ZZ)$^ZZ^$%#~{\ZZ"
ESCAPED = MARKUP.replace("\\", "\\\\")
Y, X, G = (f"`{name}{ESCAPED}`" for name in "yxg")
DATA = (
    FRAME.assign(g=MARKUP + FRAME["g"])
    .rename(columns={name: name + MARKUP for name in "yxg"})
    .rename(index=lambda row: f"{MARKUP}{row}")
)
MAKERS = {
    "lm": lambda: lmpy.lm(f"{Y} ~ {X} + {G}", DATA),
    "aov": lambda: lmpy.aov(f"{Y} ~ {G}", DATA),
    "strata": lambda: lmpy.aov(f"{Y} ~ {G} + Error(id/{G})", DATA),
    "manova": lambda: lmpy.manova(f"cbind({Y}, v) ~ {X} + {G}", DATA),
    "responses": lambda: lmpy.lm(f"cbind({Y}, v) ~ {X} + {G}", DATA),
    "glm": lambda: lmpy.glm(f"{Y} ~ {X} + {G}", DATA, family="Gamma"),
    "rlm": lambda: lmpy.rlm(f"{Y} ~ {X} + {G}", DATA),
    "pcr": lambda: lmpy.pcr(f"{Y} ~ {X} + {G}", DATA, ncomp=2),
    "ridge": lambda: lmpy.lm_ridge(f"{Y} ~ {X} + {G}", DATA, lambdas=[0, 1]),
    "groups": lambda: lmpy.lm_list(f"{Y} ~ {X} | {G}", DATA),
}
ARGUMENTS = {
    "add1": ("~ . + z",),
    "plot_fit": (f"x{MARKUP}",),
    "linear_hypothesis": (f"{X} = 0",),
    "delta_method": (f"2 * {X}",),
    "emmeans": (f"~ {G}",),
    "emtrends": (f"~ {G}", f"x{MARKUP}"),
    "vcov_cl": ("~ id",),
}
OTHERS = [
    lambda: lmpy.regression_table(
        {MARKUP: MAKERS["lm"]()}, rename={"(Intercept)": MARKUP}, indicate={MARKUP: G}, caption=MARKUP, label="tab:a_b"
    ),
    lambda: lmpy.regsubsets(f"{Y} ~ {X} + {G}", DATA),
    lambda: lmpy.prcomp(DATA[[f"y{MARKUP}", f"x{MARKUP}"]][:5]),
    lambda: lmpy.t_test(f"{Y} ~ {G}", DATA[DATA[f"g{MARKUP}"] != f"{MARKUP}c"]),
    lambda: lmpy.compare_fits({MARKUP: MAKERS["lm"]()}),
    *(
        lambda test=test: test(f"{Y} ~ {G}", DATA)
        for test in (lmpy.pairwise_t_test, lmpy.oneway_test, lmpy.levene_test, lmpy.bartlett_test)
    ),
]
FOLLOWING = ("summary", "pairs", "cld", "confint")
NOT_RESULTS = {"update", "step", "family"}


def attempt(function, *arguments):
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        try:
            return function(*arguments)
        except LmpyError:
            return None


def uses(holder, names):
    methods = {name: getattr(holder, name, None) for name in names}
    return [attempt(method, *ARGUMENTS.get(name, ())) for name, method in methods.items() if callable(method)]


def results_of(kind):
    if kind == "others":
        found = [make() for make in OTHERS]
    else:
        fit = MAKERS[kind]()
        found = [attempt(getattr(lmpy, name), fit, *ARGUMENTS.get(name, ())) for name in FUNCTIONS]
        found += [fit, *uses(fit, [name for name in MEMBERS if "plot" not in name and name not in NOT_RESULTS])]
    found = [each for each in found if isinstance(each, Result)]
    return found + [more for each in found for more in uses(each, FOLLOWING) if isinstance(more, Result)]


def assert_is_text(page, result):
    assert not re.search(r"<(i|em|strong|a|s)\b[^>]*>ZZ|\$[^<]*\$", page), type(result)
    whole_names = re.sub(r">dfb\..*?</th>", ">", page)  # R abbreviates these.
    shown = html.unescape(re.sub("<[^>]*>", "", whole_names))
    as_typed = re.sub(r"\\+", r"\\", shown)  # R code doubles a backslash.
    assert shown.count("ZZ") == as_typed.count(MARKUP) * MARKUP.count("ZZ"), shown


@pytest.mark.parametrize("kind", [*MAKERS, "others"])
def test_in_documents(kind, tmp_path):
    results = results_of(kind)
    assert any("ZZ" in str(result) for result in results)
    for result in results:
        assert_is_text(result.to_html(), result)
        rendered = MarkdownIt("gfm-like", {"linkify": False}).render(markdown := result.to_markdown())
        assert_is_text(rendered.replace("$", "&#36;"), result)
        assert not re.search(r"(?<!\\)\$", re.sub(r"(?<!\\)(`+).*?\1(?!`)", "", markdown)), markdown
    if shutil.which("pdflatex"):
        body = "\n\n".join(result.to_latex() for result in results)
        (tmp_path / "a.tex").write_text(
            rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}", "utf-8"
        )
        run = subprocess.run(["pdflatex", "-halt-on-error", "-draftmode", "a.tex"], cwd=tmp_path, capture_output=True)
        assert run.returncode == 0, run.stdout[-600:]


@pytest.mark.parametrize("kind", [*MAKERS, "others"])
def test_in_plots(kind):
    holders = {type(each): each for each in results_of(kind)}.values()
    for holder in holders:
        for figure in uses(holder, [name for name in dir(holder) if "plot" in name and name[0] != "_"]):
            texts = figure.findobj(Text) if isinstance(figure, Figure) else []
            assert not any(text.get_parse_math() for text in texts if "$" in text.get_text()), type(holder)
        pyplot.close("all")
