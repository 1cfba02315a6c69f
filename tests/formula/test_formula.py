"""Parsing, error messages, limits, and what formula text can never reach."""

import contextlib
import gc
import threading
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmpy import FormulaError, LmpyError, LmpyWarning, dataset, lm, options
from lmpy.formula.deparse import deparse
from lmpy.formula.parser import parse
from tests.fuzzing import random_formula_text


@pytest.mark.parametrize(
    ("formula", "words", "marked"),
    [
        ("mpg ~ wt +", "unexpected end of input", ""),
        ("mpg ~ log(wt", "never closed", "("),
        ("mpg ~ wt)", "unexpected ')'", ")"),
        ("mpg ~ wt hp", "unexpected symbol", "hp"),
        ("mpg = wt", "a formula has '~'", "="),
        ("mpg ~ wt + Hp", "Did you mean 'hp'?", "Hp"),
        ("mpg ~ sqr(wt)", "Did you mean 'sqrt'?", "sqr(wt)"),
        ("mpg ~ poly(wt, 2, raw=True)", "R writes TRUE", "True"),
        ("mpg ~ wt − hp", "plain minus", "−"),
        ("mpg ~ wt + (1 | cyl)", "mixed-model", "(1 | cyl)"),
        ("mpg ~ wt | cyl", "absorbed fixed effects pyfixest", "wt | cyl"),
        ("mpg ~ ns(wt, 2.5)", "whole number", "ns(wt, 2.5)"),
        ("mpg ~ months(as.Date(hp * 1e9))", "out of range", "months(as.Date(hp * 1e9))"),
        ("mpg ~ s(wt)", "write ns(x, 4)", "s(wt)"),
        ("mpg ~ lubridate::month(wt)", 'format(x, "%m")', "lubridate::month(wt)"),
        ("mpg ~ lag(wt)", "dplyr::lag", "lag(wt)"),
        ("mpg ~ as.character(as.Date(hp), '%m')", "write format(", "as.character(as.Date(hp), '%m')"),
        ("mpg ~ strftime(as.POSIXct(hp, 'CET'))", "give tz=", "strftime(as.POSIXct(hp, 'CET'))"),
        ("mpg ~ 'wt'", "backticks", "'wt'"),
        ("mpg ~ wt ~ hp", "response ~ terms", "mpg ~ wt ~ hp"),
        ("mpg ~ I(factor(cyl) + 1)", "not meaningful", "(factor(cyl) + 1)"),
        ("mpg ~ relevel(factor(cyl), '5')", "must be an existing level", "relevel(factor(cyl), '5')"),
        ("mpg ~ log(wt, bass = 2)", "Did you mean 'base'?", "log(wt, bass = 2)"),
    ],
)
def test_a_fault_is_named_and_marked(mtcars, formula, words, marked):
    with pytest.raises(FormulaError) as error:
        lm(formula, mtcars)
    message, code, carets = str(error.value).split("\n")
    assert words in message
    assert code[carets.index("^") : len(carets)] == marked


@pytest.mark.parametrize("term", ["sample(wt)", "logit(wt)", "poly(wt, degree)"])
def test_an_unknown_name_gets_the_env_hint_and_no_other_function(mtcars, term):
    with pytest.raises(FormulaError, match=r"env=\{\.\.\.\}") as error:
        lm(f"mpg ~ {term}", mtcars)
    assert "Did you mean" not in str(error.value)


def test_the_env_hint_stands_beside_a_suggestion_and_names_the_callers_own(mtcars):
    with pytest.raises(FormulaError, match=r"Did you mean 'wt'\? .*env=\{"):
        lm("mpg ~ wtt", mtcars)
    i, month = 2, np.sqrt  # noqa: F841
    with pytest.raises(FormulaError, match=r'env=\{"i": i\}'):
        lm("mpg ~ poly(wt, i)", mtcars)
    with pytest.raises(FormulaError, match=r'env=\{"month": month\}'):
        lm("mpg ~ month(wt)", mtcars)


@pytest.mark.parametrize(
    "code",
    [
        "__import__('os')",
        "wt.__class__",
        "np.load('x')",
        "np.ctypeslib.ctypes",
        "eval('1')",
        "open('x')",
        "mtcars$to_csv('x')",
        "mtcars$values",
        "base::system('ls')",
        "Q('__builtins__')",
    ],
)
def test_python_cannot_be_reached(mtcars, code):
    with pytest.raises(FormulaError):
        lm(f"mpg ~ I({code})", mtcars)


@pytest.mark.parametrize("formula", ["mpg[train] ~ wt[train]", "mpg[-train] ~ mtcars[-train, 'wt']"])
def test_row_positions_from_python_are_refused(mtcars, formula):
    with pytest.raises(FormulaError, match=r"Python counts from 0.*data\.iloc\[train\]"):
        lm(formula, mtcars, env={"train": np.arange(10)})


def test_row_positions_from_python_can_be_moved_to_those_of_r(mtcars):
    fit = lm("mpg[train + 1] ~ wt[train + 1]", mtcars, env={"train": np.arange(10)})
    np.testing.assert_allclose(fit.coef(), np.polyfit(mtcars["wt"][:10], mtcars["mpg"][:10], 1)[::-1])


def test_group_means_of_the_fit_serve_a_dask_frame(mtcars):
    dd, fit = pytest.importorskip("dask.dataframe"), lm("mpg ~ ave(wt, cyl)", mtcars)
    new = dd.from_pandas(mtcars.reset_index(drop=True), 3)
    np.testing.assert_allclose(fit.predict(new).compute(), fit.fitted())


def test_patsy_spellings_mean_what_r_does(mtcars):
    theirs = lm("mpg ~ factor(cyl) + log(wt) + hp", mtcars).coef().to_numpy()
    np.testing.assert_array_equal(lm('mpg ~ C(cyl) + np.log(wt) + Q("hp")', mtcars).coef(), theirs)


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("I(1:1e12)", "far longer than the data"),
        ("rep(1, 1e12)", "far longer than the data"),
        ("seq(0, 1, length.out = 1e12)", "far longer than the data"),
        ("poly(wt, 1e9)", "limit is 10,000"),
        ("poly(wt, hp, disp, degree = 999, raw = TRUE)", "limit is 10,000"),
        ("bs(wt, df = 1e9)", "limit is 10,000"),
        ("cut(wt, 1e9)", "limit is 10,000"),
        ("factor(1:1e6)", "limit is 10,000"),
        *[
            (f"grepl('{pattern}', paste0('{'a' * 60}!', cyl))", "too many ways")
            for pattern in (
                "(a+)+$",
                "(a|aa)*$",
                "(a|b?a)*$",
                "(b|a+)+$",
                "a*" * 12 + "$",
                "a?" * 40 + "a{40}b",
                "(a|a)" * 40 + "b",
                "(a*){20}b",
                "((){9999}){9999}",
            )
        ],
        ("paste(rep('a', 1e6), collapse = '')", "characters of text"),
        ("paste(1:1e5, paste(rep('a', 1e4), collapse = ''))", "characters of text"),
        (f"format(as.Date(hp), '{'%Y' * 200}')", "200 characters at most"),
        ("(" * 101 + "wt" + ")" * 101, "nested more than 100"),
        ("I(" + "-" * 5000 + "wt)", "nested more than 100"),
        ("(" + " + ".join(f"I(wt^{i})" for i in range(30)) + ")^30", "more than 10,000 terms"),
        # A parser that got as far as the stray bracket would report that instead.
        (" + ".join(f"log(x{i})" for i in range(10_001)) + ")", "more than 10,000 terms"),
        (" * ".join(f"x{i}" for i in range(10_002)) + ")", "more than 10,000 terms"),
        ("ns(wt, 101):bs(qsec, 100)", r"'ns\(wt, 101\)' has 101 columns"),
    ],
    ids=lambda value: value[:25],
)
def test_limits(mtcars, terms, words):
    with pytest.raises(LmpyError, match=words):
        lm(f"mpg ~ {terms}", mtcars)


def test_nesting_up_to_the_limit_works(mtcars):
    fit = lm("mpg ~ " + "abs(" * 99 + "wt" + ")" * 99, mtcars)
    assert fit.update(". ~ .").predict(mtcars).tolist() == pytest.approx(lm("mpg ~ wt", mtcars).fitted().tolist())
    assert str(fit).count("abs(") == 2 * 99


def test_an_id_column_is_named_and_the_limit_can_be_raised():
    frame = pd.DataFrame({"y": np.arange(50_000.0), "id": [f"p{i}" for i in range(50_000)]})
    with pytest.raises(LmpyError, match="'id' has 50,000 levels"):
        lm("y ~ id", frame)
    with options(max_columns=20):
        assert lm("y ~ id", frame.head(20)).rank == 20
        with pytest.raises(LmpyError, match="limit is 20"):
            lm("y ~ id", frame.head(21))


@pytest.mark.parametrize(
    "terms", ["ns(x, 5000):bs(y, 5000)", "poly(x, 6000, raw = TRUE) + ns(y, 6000)", "bs(x, 5000):g"]
)
def test_wide_bases_are_refused_before_they_are_computed(terms):
    frame = pd.DataFrame(np.random.default_rng(0).random((2000, 2)), columns=["x", "y"]).assign(g=list("abcd") * 500)
    lm("y ~ ns(x, 2)", frame)  # Imports what splines need.
    tracemalloc.start()
    try:
        with pytest.raises(LmpyError, match="columns, and the limit is 10,000"):
            lm(f"x * y ~ {terms}", frame)
        assert tracemalloc.get_traced_memory()[1] < 8e6  # One such basis has 80 MB.
    finally:
        tracemalloc.stop()


def test_a_wide_basis_at_the_limit_fits():
    frame = pd.DataFrame(np.random.default_rng(0).random((3000, 2)), columns=["x", "y"]).assign(g=list("abcd") * 750)
    # Level c has no x, and d is left out, so there are two levels.
    frame.loc[frame["g"] == "c", "x"] = np.nan
    with options(max_columns=202):
        assert len(lm("y ~ bs(x, 100) * g", frame, subset="g != 'd'").coef()) == 202
    with options(max_columns=201), pytest.raises(LmpyError, match="would have 202 columns"):
        lm("y ~ bs(x, 100) * g", frame, subset="g != 'd'")


def test_sums_within_a_call_or_an_index_are_not_terms(mtcars):
    with options(max_columns=4):
        fit = lm("mpg ~ 0 + I(wt + (hp + 1) + cyl + am + vs) + wt[0 + 0 + 0 + 1:32] + (qsec + drat)", mtcars)
    assert fit.rank == 4


def test_a_sum_of_5000_terms_fits():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 5001))).add_prefix("x")
    fit = lm("x5000 ~ " + " + ".join(frame.columns[:-1]), frame)
    assert (fit.rank, len(fit.coef())) == (20, 5001)
    assert "x4999, data = frame)" in str(fit)


def test_update_keeps_the_parentheses_that_a_term_needs(mtcars):
    assert lm("mpg ~ wt", mtcars).update(". ~ . + (hp > 100)").formula == "mpg ~ wt + (hp > 100)"


@settings(max_examples=300)
@given(st.text("ab1.e+-*/^:~()[]$,=!<>&|%`'\" \\#L", max_size=14))
def test_deparsed_code_reads_back_the_same(code):
    try:
        text = deparse(parse(code))
    except FormulaError:
        return
    assert deparse(parse(text)) == text


def test_any_text_gives_a_result_or_a_refusal():
    rng, frame, fitted = np.random.default_rng(0), dataset("iris").set_axis(list("yxzwg"), axis=1), 0
    for _ in range(1500):
        with contextlib.suppress(LmpyError), warnings.catch_warnings():
            warnings.simplefilter("ignore", LmpyWarning)
            fitted += bool(str(lm(random_formula_text(rng), frame)))
    assert fitted > 50


def test_alternatives_that_cannot_overlap_may_repeat():
    data = {"y": [1, 3, 10, 12], "text": ["abcd" * 50, "cd" * 99, "abcd" * 50 + "!", "x"]}
    assert lm("y ~ grepl('^(ab|cd)+$', text)", data).coef().tolist() == pytest.approx([11, -9])


def test_no_cache_keeps_a_python_function(mtcars):
    env = {"f": lambda x: 2 * x}
    alive = weakref.ref(env["f"])
    lm("mpg ~ f(wt)", mtcars, env=env)
    env.clear()
    gc.collect()
    assert alive() is None


def test_trying_a_python_function_hides_no_warning_of_another_thread(mtcars):
    is_tried, may_go_on = threading.Event(), threading.Event()

    def waiting(x):
        if len(x) < len(mtcars):
            is_tried.set()
            may_go_on.wait(10)
            warnings.warn("only in a trial", LmpyWarning, stacklevel=1)
        return x

    with warnings.catch_warnings(record=True, action="always") as given, ThreadPoolExecutor(1) as pool:
        fitted = pool.submit(lm, "mpg ~ f(wt)", mtcars, env={"f": waiting})
        assert is_tried.wait(10)
        lm("mpg ~ log(wt - 2)", mtcars)
        may_go_on.set()
        fitted.result()
    assert [str(each.message) for each in given] == ["NaNs produced in log(wt - 2)"]
