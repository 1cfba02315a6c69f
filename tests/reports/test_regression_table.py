"""The numbers are checked against R in fixtures/cases/reports.toml; here is what is shown, and where."""

import pickle
import re

import pytest

from lmpy import LmpyError, glm, lm, regression_table, rlm


@pytest.fixture
def fits(mtcars):
    return [lm("mpg ~ wt + hp", mtcars), lm("mpg ~ wt + factor(cyl)", mtcars)]


def words(table):
    return [line.split() for line in str(table).splitlines()]


def test_keep_and_omit_take_coefficients_terms_and_patterns(fits):
    def shown(**arguments):
        return list(regression_table(fits, **arguments).to_frame().index)

    assert shown(keep=["factor(cyl)", "wt"]) == ["factor(cyl)6", "factor(cyl)8", "wt"]
    assert shown(omit=["(Intercept)", re.compile("8$")]) == ["wt", "hp", "factor(cyl)6"]
    assert shown(keep="factor(cyl)", omit="factor(cyl)6") == ["factor(cyl)8"]


def test_a_row_stands_for_a_factors_dummies(fits):
    table = regression_table(fits, indicate={"Cylinders": "factor(cyl)"}, keep="wt", statistics=["nobs"])
    assert words(table)[2:6] == [
        ["wt", "-3.878", "***", "-3.206", "***"],
        ["(0.633)", "(0.754)"],
        ["Cylinders", "no", "yes"],
        ["n", "32", "32"],
    ]
    assert b"cyl" not in pickle.dumps(table)


def test_renamed_coefficients_of_different_fits_share_a_row(mtcars):
    fits = [lm("mpg ~ wt", mtcars), lm("mpg ~ I(wt)", mtcars)]
    lines = words(regression_table(fits, rename={"wt": "Weight", "I(wt)": "Weight", "mpg": "Miles"}))
    assert lines[1] == ["Response", "Miles", "Miles"]
    assert lines[4] == ["Weight", "-5.344", "***", "-5.344", "***"]


def test_star_levels(fits):
    # R gives hp a p-value of 0.00145.
    lines = words(regression_table(fits[0], keep="hp", stars=[0.001, 0.1]))
    assert lines[2] == ["hp", "-0.032", "*"] and " ".join(lines[-1]) == "** p < 0.001, * p < 0.1"
    assert "*" not in str(regression_table(fits, stars=None))


def test_intervals_take_the_place_of_errors(fits):
    lines = words(regression_table(fits[0], keep="wt", conf_int=True))
    assert lines[3] == ["[-5.172,", "-2.584]"] and lines[-2][:3] == ["95%", "confidence", "intervals"]


def test_a_caption_stays_text_in_every_format(fits):
    table = regression_table(fits, caption="<b>50% & up", label="tab:fuel")
    assert r"\caption{\textless{}b\textgreater{}50\% \& up}\label{tab:fuel}" in table.to_latex()
    assert table.to_markdown().startswith("Table: &lt;b&gt;50% &amp; up {#tab:fuel}\n")
    assert 'id="tab:fuel"' in table.to_html() and "<b>" not in table.to_html()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keep": "wtt"}, "Did you mean 'wt'"),
        ({"omit": re.compile("^x")}, "no coefficient or term"),
        ({"omit": 3}, "no coefficient or term"),
        ({"indicate": ["hp"]}, "takes a dict"),
        ({"rename": {"weight": "W"}}, "no coefficient or response"),
        ({"rename": {"hp": "wt"}}, "two coefficients of one fit"),
        ({"stars": [5]}, "p-values"),
        ({"statistics": ["R2"]}, "r.squared"),
        ({"label": "tab:a"}, "needs a `caption`"),
        ({"caption": "A", "label": "a}\\input{b"}, "letters, digits"),
    ],
)
def test_refusals(fits, arguments, message):
    with pytest.raises(LmpyError, match=message):
        regression_table(fits, **arguments)


def test_each_kind_of_fit_shows_only_its_own_statistics(mtcars):
    fits = [rlm("mpg ~ wt + hp", mtcars), glm("am ~ wt", mtcars, family="binomial")]
    assert words(regression_table(fits, keep=[]))[2:6] == [
        ["n", "32", "32"],
        ["Residual", "std.", "error", "2.006"],
        ["Log-likelihood", "-9.588"],
        ["AIC", "23.176"],
    ]


@pytest.mark.parametrize(
    "arguments", [{"conf_int": "no"}, {"exponentiate": "no"}, {"keep": re.compile(b"wt")}, {"omit": [[["wt", "hp"]]]}]
)
def test_arguments_of_the_wrong_kind_are_refused(fits, arguments):
    with pytest.raises(LmpyError, match=next(iter(arguments))):
        regression_table(fits, **arguments)


def test_titles_that_print_alike_lose_no_fit(fits):
    assert regression_table({1: fits[0], "1": fits[1]}).tidy()["model"].nunique() == 2
