import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from lmpy import LmpyError, LmpyWarning, anova, aov, effect_sizes, lm, load, manova
from lmpy.testing import assert_matches_r

MODEL = "cbind(mpg, log(hp), qsec) ~ factor(cyl) + wt + I(2 * wt)"


def genes(rows, count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"f": np.resize(["a", "b", "c"], rows), "x": rng.normal(size=rows)})
    return frame.assign(w=rng.uniform(1, 2, rows)), rng.normal(5, 1, (rows, count))


def test_each_of_many_responses_equals_its_own_fit():
    frame, matrix = genes(24, 300)
    matrix[:, 1], matrix[:, 2] = 7, 3 + 2 * frame["x"] + 1e-9 * matrix[:, 2]
    fit = lm("Y ~ f + x", frame, weights="w", env={"Y": matrix})
    tables = fit.tidy(conf_int=True), fit.glance(), fit.summary_aov().tidy()
    assert fit.sigma()["Y2"] == 0 and not fit.resid()["Y2"].any()
    for j in (0, 2, 299):
        own = lm("y ~ f + x", frame.assign(y=matrix[:, j]), weights="w")
        for table, expected in zip(tables, [own.tidy(conf_int=True), own.glance(), aov(own).tidy()], strict=True):
            found = table[table["response"] == f"Y{j + 1}"].iloc[:, 1:].reset_index(drop=True)
            assert_frame_equal(found, expected, check_dtype=False, rtol=1e-9 if j != 2 else 1e-5, atol=1e-18)
        np.testing.assert_allclose(fit.resid("pearson").iloc[:, j], own.resid("pearson"), rtol=1e-9)


def test_memory_is_linear_in_the_responses():
    frame, matrix = genes(24, 5000)
    tracemalloc.start()
    lm("Y ~ f + x", frame, env={"Y": matrix}).tidy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * matrix.nbytes


def test_responses_that_were_solved_apart_are_tested_together():
    frame, matrix = genes(200, 120)
    full, small = (lm(f"Y ~ {terms}", frame, env={"Y": matrix}).resid().to_numpy() for terms in ("f + x", "f"))
    wilks = np.exp(np.linalg.slogdet(full.T @ full)[1] - np.linalg.slogdet(small.T @ small)[1])
    table = manova("Y ~ f + x", frame, env={"Y": matrix}).summary("Wilks").to_frame()
    assert table.loc["x", "Wilks"] == pytest.approx(wilks, rel=1e-9)


def test_weighted_anova_equals_that_of_scaled_rows(mtcars):
    weighted = lm("cbind(mpg, hp) ~ wt", mtcars, weights="drat")
    scaled = lm("cbind(mpg * r, hp * r) ~ 0 + r + I(wt * r)", mtcars.assign(r=np.sqrt(mtcars["drat"])))
    np.testing.assert_allclose(weighted.anova().to_frame(), scaled.anova().to_frame(), rtol=1e-9)


def test_type_2_takes_aliased_columns(mtcars):
    aliased, plain = (anova(lm(f"cbind(mpg, hp) ~ qsec + {x}", mtcars), type=2) for x in ("wt + I(2 * wt)", "wt"))
    np.testing.assert_allclose(aliased.to_frame().loc["qsec"], plain.to_frame().loc["qsec"], rtol=1e-9)
    assert aliased.to_frame()["Df"].tolist() == [1, 0, 0]


def test_dask_gives_the_same_tables(mtcars):
    parts, whole = (manova(MODEL, frame) for frame in (dd.from_pandas(mtcars, 3), mtcars))
    assert_frame_equal(parts.tidy(), whole.tidy())
    assert_frame_equal(parts.glance(), whole.glance())
    with pytest.raises(LmpyError, match="in memory"):
        parts.resid()


@pytest.mark.parametrize("function", [lm, aov, manova])
def test_a_loaded_fit_gives_the_same_results(function, mtcars, tmp_path):
    fit = function(MODEL, mtcars, weights="drat")
    fit.save(tmp_path / "fit.json")
    loaded, smaller = load(tmp_path / "fit.json"), fit.update(". ~ wt")
    for show in (str, lambda f: f.summary(), lambda f: f.summary_aov(), lambda f: anova(f, type=2), lambda f: aov(f)):
        assert str(show(loaded)) == str(show(fit))
    assert str(anova(smaller, loaded)) == str(anova(smaller, fit))
    for table in (lambda f: f.predict(mtcars), lambda f: f.confint(), lambda f: f.vcov(), effect_sizes):
        assert_frame_equal(table(loaded), table(fit), rtol=1e-12)
    with pytest.raises(LmpyError, match="needs the rows"):
        loaded.resid()


def test_a_loaded_fit_of_many_responses_keeps_its_cross_products(tmp_path):
    frame, matrix = genes(130, 105)
    fit = manova("Y ~ f", frame, env={"Y": matrix})
    fit.save(tmp_path / "fit.json")
    assert_frame_equal(load(tmp_path / "fit.json").tidy(), fit.tidy())


def test_pickles_hold_no_other_columns_and_results_no_rows():
    frame, matrix = genes(5000, 2)
    frame = frame.assign(y1=matrix[:, 0], y2=matrix[:, 1], secret="hush")
    fit = manova("cbind(y1, y2) ~ f", frame)
    assert b"hush" not in pickle.dumps(fit)
    assert str(pickle.loads(pickle.dumps(fit)).summary_aov()) == str(fit.summary_aov())
    for result in (fit.summary(), fit.summary_aov(), fit.anova(), aov(fit).summary_lm()):
        stored = pickle.dumps(result)
        assert len(stored) < 15_000
        assert_matches_r(pickle.loads(stored), f"{result}\n", exact=True)


def test_a_perfect_fit_warns_when_it_is_summarised(mtcars):
    with pytest.warns(LmpyWarning, match="essentially perfect fit"):
        lm("cbind(mpg, 2 * wt) ~ wt", mtcars).summary()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: manova("cbind(mpg, wt) ~ wt + 0 + hp", d.iloc[:3]).summary(), "residuals have rank 1 < 2"),
        (lambda d: manova("cbind(mpg, x = 2 * wt) ~ wt", d).summary(), "determine 'x'"),
        (lambda d: manova("cbind(mpg, hp) ~ wt", d).summary("Lawley"), "test"),
        (lambda d: manova("cbind(mpg, hp) ~ wt + Error(factor(cyl))", d), "no Error"),
        (lambda d: anova(lm("cbind(mpg, hp) ~ wt", d), lm("mpg ~ wt", d)), "only with other fits"),
        (lambda d: anova(lm("cbind(mpg, hp) ~ wt", d), lm("cbind(mpg, qsec) ~ 1", d)), "response differs"),
        (lambda d: anova(lm("cbind(mpg, hp) ~ wt", d), lm("cbind(mpg, hp, qsec) ~ 1", d)), "response differs"),
        (lambda d: anova(lm(MODEL, d), type=3), "aliased"),
        (lambda d: lm(MODEL, d).summary_aov()["mgp"], "mgp"),
        (lambda d: aov(lm("mpg ~ wt", d), d), "no other arguments"),
        (lambda d: aov(aov("mpg ~ wt + Error(factor(cyl))", d)), "not defined"),
        (lambda d: aov("mpg ~ wt", d).tidy(conf_int=True), "no intervals"),
        (lambda d: aov(3), "formula is a string"),
        (lambda d: effect_sizes(d), "takes a fit"),
        (lambda d: effect_sizes(aov("mpg ~ wt + Error(factor(cyl))", d), type=2), "type=1"),
    ],
)
@pytest.mark.filterwarnings("ignore:the response appeared")
def test_refusals_name_their_cause(call, words, mtcars):
    with pytest.raises(LmpyError, match=words):
        call(mtcars)


@pytest.mark.parametrize(("model", "response"), [(aov, "mpg"), (aov, "cbind(mpg, hp)"), (lm, "cbind(mpg, hp)")])
def test_tidy_checks_its_adjustment(mtcars, model, response):
    fit = model(f"{response} ~ wt + qsec", mtcars)
    table = fit.tidy(p_adjust="bonf").dropna()
    np.testing.assert_allclose(table["adj.p.value"], np.minimum(1, len(table) * table["p.value"]))
    with pytest.raises(LmpyError, match="'p_adjust' should be one of"):
        fit.tidy(p_adjust="foo")


def test_a_joint_covariance_past_the_limit_is_refused():
    fit = lm("y ~ x", {"y": np.random.default_rng(0).normal(size=(6, 5001)), "x": range(6)})
    with pytest.raises(LmpyError, match=r"10,002 coefficients.*max_columns"):
        fit.vcov()
