"""polr and multinom without R: against the glm, exact arithmetic, and the same data in other forms."""

import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import lmpy
from lmpy import LmpyError, LmpyWarning, anova, dataset, glm, multinom, polr, vcov_cl, vcov_hc
from lmpy.models.categorical.latent import METHODS
from lmpy.models.categorical.likelihood import batches_of
from lmpy.testing import assert_matches_r, run_in_r
from tests.cases import PUBLIC

BOTH = pytest.mark.parametrize("fitter", [polr, multinom])


def close(found, expected, rtol=1e-8):
    expected = np.asarray(expected, float)
    np.testing.assert_allclose(np.asarray(found, float), expected, rtol, 1e-3 * rtol * np.nanmax(np.abs(expected)))


@pytest.fixture
def data():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"x": rng.normal(size=240), "z": rng.normal(size=240), "g": rng.choice(list("abc"), 240)})
    latent = frame.x + (frame.g == "b") + rng.logistic(size=240)
    frame["y"] = pd.cut(latent, [-np.inf, -1, 0.5, 2, np.inf], labels=["low", "mid", "high", "top"])
    frame["two"] = pd.Categorical(np.where(latent > 0, "yes", "no"))
    return frame.assign(w=rng.integers(0, 4, 240), site=np.arange(240) % 12)


@pytest.mark.parametrize("method", ["logistic", "probit", "cloglog", "loglog", "cauchit"])
def test_polr_of_two_categories_is_the_glm(data, method):
    fit = polr("two ~ x + g + offset(z / 3)", data, weights="w", method=method)
    # P(first) = F(zeta - eta). R's glm has no loglog link, whose mirror image gives P(second) instead.
    link = {"logistic": "logit", "loglog": "cloglog"}.get(method, method)
    sign, formula = (1, "two ~ x + g + offset(z / 3)")
    if method != "loglog":
        sign, formula = (-1, "I(two == 'no') ~ x + g + offset(-z / 3)")
    other = glm(formula, data, weights="w", family=f"binomial({link})", epsilon=1e-15, maxit=200)
    close([-fit.zeta.iloc[0], *fit.coef()], sign * other.coef(), 1e-6)
    close(fit.deviance(), other.deviance(), 1e-12)
    close(fit.confint(), np.sort(sign * other.confint().to_numpy()[1:]), 1e-5)
    close(anova(fit, type=2).to_frame(), anova(other, type=2).to_frame(), 1e-7)
    if method == "logistic":  # With another link, a glm has the expected information and polr the observed.
        close(fit.vcov().iloc[:3, :3], other.vcov().iloc[1:, 1:], 1e-6)


def test_multinom_of_two_categories_is_the_glm(data):
    formula = "two ~ x * g + I(2 * x) + offset(z / 3)"
    fit, other = multinom(formula, data), glm(formula, data, family="binomial", epsilon=1e-13, tol=1e-7)
    assert list(fit.coef().index) == list(other.coef().index)
    close(fit.coef(), other.coef())
    close(fit.vcov(), other.vcov(), 1e-6)
    close([fit.deviance(), fit.aic(), fit.bic()], [other.deviance(), other.aic(), other.bic()])
    close(fit.predict(data, type="probs"), other.predict(data, type="response"))
    close(fit.resid(), other.resid("response"))
    close(vcov_hc(fit, "HC1"), vcov_hc(other, "HC1"), 1e-6)
    close(vcov_cl(fit, "~ site"), vcov_cl(other, "~ site"), 1e-6)
    close(lmpy.newey_west(fit, lag=2), lmpy.newey_west(other, lag=2), 1e-6)


@pytest.mark.parametrize("method", [*METHODS, None])
def test_the_derivatives_are_those_of_the_log_likelihood(data, method):
    fit = polr("y ~ x + g", data, weights="w", method=method) if method else multinom("y ~ x + g", data, weights="w")
    likelihood = fit._fit.likelihood("a test")
    at = likelihood.start + np.random.default_rng(1).normal(0, 0.1, fit.edf)
    nudged = [[likelihood.derivatives(at + sign * step) for sign in (1, -1)] for step in 1e-5 * np.eye(fit.edf)]
    exact = likelihood.derivatives(at)
    close(exact.score, [(up.log_lik - down.log_lik) / 2e-5 for up, down in nudged], 1e-6)
    close(exact.information, [(down.score - up.score) / 2e-5 for up, down in nudged], 1e-6)


def test_a_saturated_model_gives_the_shares_in_each_cell():
    housing = dataset("housing")
    counts = housing.pivot_table("Freq", "Infl", "Sat", "sum", observed=True)
    fit = multinom("Sat ~ 0 + Infl", housing, weights="Freq")
    close(fit.coef().T, np.log(counts.iloc[:, 1:].div(counts["Low"], axis=0)), 1e-12)
    close(fit.summary().standard_errors.T, np.sqrt((1 / counts.iloc[:, 1:]).add(1 / counts["Low"], axis=0)))


@BOTH
@pytest.mark.parametrize("unit", [1e-150, 1e-9, 1e12, 1e150])
def test_units_change_nothing(data, fitter, unit):
    plain, scaled = fitter("y ~ x + z", data), fitter("y ~ x + z", data.assign(x=data.x * unit))
    close(scaled.tidy()["statistic"], plain.tidy()["statistic"], 1e-10)
    close(scaled.fitted(), plain.fitted(), 1e-11)
    close(scaled.confint("x") * unit, plain.confint("x"), 1e-7)


@BOTH
def test_years_and_their_squares_lose_few_digits(data, fitter):
    data["t"] = (data.x * 8).round()
    plain, years = fitter("y ~ t + I(t^2)", data), fitter("y ~ t + I(t^2)", data.assign(t=data.t + 2000))
    close(years.deviance(), plain.deviance(), 1e-11)
    close(years.confint("I(t^2)"), plain.confint("I(t^2)"), 1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_a_large_offset_is_cancelled(data, method):
    plain, moved = (polr(f"y ~ x + offset({size} * (x + 1))", data, method=method) for size in (0, 500))
    close(moved.coef() + 500, plain.coef(), 1e-9)
    close(moved.zeta - 500, plain.zeta, 1e-9)


def test_the_cauchit_fit_does_not_stop_on_a_saddle():
    # By symmetry the likelihood is level at a slope of zero, and the rare cases at both ends make that a dip.
    frame = pd.DataFrame({"x": [-1, 1, 0, 0], "y": pd.Categorical(list("bbba")), "w": [1, 1, 1, 30]})
    fit, flat = (polr(formula, frame, weights="w", method="cauchit") for formula in ("y ~ x", "y ~ 1"))
    assert fit.converged
    assert fit.deviance() < flat.deviance() - 1


def test_a_row_far_out_in_a_tail_keeps_its_likelihood(data):
    data = data.assign(w=1e6)
    data.loc[0, ["x", "y", "w"]] = [200, "low", 1]
    fit = polr("y ~ x", data, weights="w", method="probit")
    assert fit.fitted().iloc[0, 0] == 0
    close(fit.coef(), polr("y ~ x", data.iloc[1:], method="probit").coef(), 1e-3)


@BOTH
def test_weights_stand_for_cases(data, fitter):
    weighted, expanded = (
        fitter("y ~ x + g", data, weights="w"),
        fitter("y ~ x + g", data.loc[data.index.repeat(data.w)]),
    )
    for ask in (
        lambda fit: fit.vcov(),
        lambda fit: fit.confint(),
        lambda fit: [fit.aic(), fit.bic(), fit.df_residual],
        lambda fit: vcov_hc(fit, "HC1"),
        lambda fit: vcov_cl(fit, "~ site", type="HC1"),
    ):
        close(ask(weighted), ask(expanded), 1e-7)


@BOTH
@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_the_size_of_the_weights_changes_no_estimate(data, fitter, size):
    close(fitter("y ~ x", data, weights=data.w * size).coef(), fitter("y ~ x", data, weights="w").coef())


def test_clusters_of_one_row_treat_weights_as_the_glm_does(data):
    fit = multinom("two ~ x", data, weights="w + 1")
    other = glm("two ~ x", data, weights="w + 1", family="binomial", epsilon=1e-13)
    close(vcov_cl(fit, np.arange(len(data)), cadjust=False), vcov_hc(other, "HC0"), 1e-6)


def test_a_matrix_of_counts_is_its_cases():
    housing = dataset("housing")
    wide = housing.pivot_table("Freq", ["Infl", "Type"], "Sat", "sum", observed=True).reset_index()
    wide.loc[len(wide)] = ["Low", "Tower", 0, 0, 0]
    wide = wide.astype({name: housing[name].dtype for name in ("Infl", "Type")})
    counts, cases = multinom("cbind(Low, Medium, High) ~ Infl", wide), multinom("Sat ~ Infl", housing, weights="Freq")
    pd.testing.assert_frame_equal(counts.coef(), cases.coef())
    close([counts.deviance(), counts.bic()], [cases.deviance(), cases.bic()])
    close(vcov_hc(counts, "HC0"), vcov_hc(cases, "HC0"))
    close(vcov_cl(counts, "~ Type"), vcov_cl(cases, "~ Type"))


@BOTH
def test_dask_gives_the_same_fit(data, fitter):
    # In this order, most partitions lack some categories.
    data = data.sort_values("y").reset_index(drop=True)
    data.loc[::17, "x"] = np.nan
    arguments = {"weights": "w", "subset": "z < 1.5", "na_action": "exclude", "data_name": "d"}
    lazy_data = dd.from_pandas(data, 4)
    whole, lazy = (fitter("y ~ scale(x) + g", each, **arguments) for each in (data, lazy_data))
    assert str(lazy.summary()) == str(whole.summary())
    close(vcov_hc(lazy, "HC0"), vcov_hc(whole, "HC0"))
    close(anova(lazy, type=2).to_frame(), anova(whole, type=2).to_frame())
    close(lazy.fitted().compute(), whole.fitted())
    pd.testing.assert_series_equal(lazy.predict(lazy_data).compute(), whole.predict(data), check_names=False)


def test_dask_orders_text_and_numbers_as_memory_does(data):
    data = data.assign(text=data.y.astype(str), number=data.y.cat.codes * 5).sort_values("y").reset_index(drop=True)
    for response, order in (("text", ["high", "low", "mid", "top"]), ("number", ["0", "5", "10", "15"])):
        lazy = multinom(f"{response} ~ x", dd.from_pandas(data, 4))
        assert lazy.lev == order
        close(lazy.coef(), multinom(f"{response} ~ x", data).coef())


@BOTH
def test_a_pickled_fit_answers_as_it_did(data, fitter):
    fit = fitter("y ~ x + g", data)
    again = pickle.loads(pickle.dumps(fit))
    assert str(again.summary()) == str(fit.summary())
    close(again.update(". ~ x").coef(), fitter("y ~ x", data).coef())


def test_update_keeps_or_changes_the_method(data):
    fit = polr("y ~ x", data, method="probit")
    assert str(fit.update(". ~ . + g")) == str(polr("y ~ x + g", data, method="probit"))
    assert str(fit.update(method=None)) == str(polr("y ~ x", data))
    assert fit.update(method="loglog").update(subset="z > 0").method == "loglog"
    assert fit.update(". ~ . + z").step(trace=False).update(weights="w").method == "probit"


@BOTH
def test_aliased_columns_change_nothing_that_can_be_estimated(data, fitter):
    data["twice"] = 2 * data.x + 3
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LmpyWarning)
        fit = fitter("y ~ x + twice + g", data)
    close(fit.predict(data, type="probs"), fitter("y ~ x + g", data).fitted())
    assert anova(fit, type=2).to_frame()["Df"].tolist()[:2] == [0, 0]
    with pytest.warns(LmpyWarning, match="non-estimable cases: 1 rows"):
        predicted = fit.predict({"x": [1, 1], "twice": [5, 6], "g": ["a", "a"]})
    assert predicted.isna().tolist() == [False, True]
    with pytest.raises(LmpyError, match="singular fit encountered: earlier columns determine 'twice'"):
        fitter("y ~ x + twice", data, singular_ok=False)


@pytest.mark.parametrize("method", METHODS)
def test_polr_names_a_level_that_is_all_in_the_top_category(data, method):
    data.loc[data.g == "c", "y"] = "top"
    with pytest.warns(LmpyWarning, match="separation by 'g'.* estimates of gc are infinite"):
        fit = polr("y ~ x + g", data, method=method)
    rest = polr("y ~ x + g", data, subset="g != 'c'", method=method)
    close(fit.coef()[:2], rest.coef(), 1e-4)
    limits = fit.confint()
    close(limits[:2], rest.confint(), 1e-3)
    assert limits.loc["gc"].iloc[1] == np.inf
    held = polr(f"y ~ x + I(g == 'b') + offset({limits.loc['gc'].iloc[0]} * (g == 'c'))", data, method=method)
    close(held.deviance() - rest.deviance(), 3.841459, 1e-2)
    assert lmpy.diagnose(fit).to_frame().loc["Separation", "flagged"]


def test_multinom_names_an_empty_cell(data):
    data.loc[(data.g == "c") & (data.y == "mid"), "y"] = "low"
    with pytest.warns(LmpyWarning, match="separation by 'g'.* estimates of mid:gc are infinite"):
        multinom("y ~ x + g", data)


def has_no_maximum(fit):
    """By linear programming: some direction moves a row toward its own category, and none away."""
    ((_, batch),) = batches_of(fit.cases("a test"), np.flatnonzero(~fit.column_estimability.aliased))
    gains = np.array([fit.model.gains(direction, batch).ravel() for direction in np.eye(fit.rank)]).T
    return optimize.linprog(-gains.sum(axis=0), -gains, np.zeros(len(gains)), bounds=(-1, 1)).fun < -1e-6


def test_no_separation_goes_unnamed_and_none_is_claimed_falsely():
    rng, separated = np.random.default_rng(0), 0
    for method in [*METHODS, None, None] * 10:
        n = rng.choice([9, 12, 30])
        frame = pd.DataFrame({"x": rng.normal(size=n), "g": rng.permutation(np.arange(n) % 3).astype(str)})
        frame["y"] = pd.qcut(frame.x * rng.choice([1, 6]) + rng.logistic(size=n), 3, labels=["a", "b", "c"])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fit = polr("y ~ x + factor(g)", frame, method=method) if method else multinom("y ~ x + factor(g)", frame)
        said = " ".join(str(each.message) for each in caught)
        if has_no_maximum(fit._fit):
            separated += 1
            assert "infinite" in said
        else:
            assert fit.converged
            assert "separation by" not in said
    assert 15 < separated < 55


@BOTH
def test_empty_categories_are_named_and_left_out(data, fitter):
    with pytest.warns(LmpyWarning, match="group ‘mid’ is empty"):
        unweighted = fitter("y ~ x", data, weights="as.numeric(y != 'mid')")
    rest = data[data.y != "mid"]
    assert unweighted.lev == ["low", "high", "top"]
    close(unweighted.vcov(), fitter("y ~ x", rest.assign(y=rest.y.cat.remove_unused_categories())).vcov())


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ('polr("as.character(y) ~ x", d)', "the alphabet is not the order"),
        ('polr("w ~ x", d)', r"response must be a factor: write factor\(w\)"),
        ('polr("cbind(w, site) ~ x", d)', "with its count as `weights`"),
        ('polr("y ~ x", d, method="log")', "'method' should be one of"),
        ('polr("y ~ x", d, Hess=True)', "unused argument 'Hess': leave it out"),
        ('polr("y ~ x + y", d)', "the response appeared on the right-hand side"),
        ('polr("y ~ x + offset(cbind(x, z))", d)', "'offset' must be a numeric vector"),
        ('polr("y ~ x", d, weights="-w")', "negative weights not allowed"),
        ('polr("y ~ x", d).confint("low|mid")', "has no slope"),
        ('polr("y ~ x", d).predict(type="link")', "'type' should be one of"),
        ('multinom("g ~ x", d, subset="g == \'a\'")', "need two or more classes.* is always 'a'"),
        ('multinom("cbind(w, -site) ~ x", d)', "negative or infinite count in row"),
        ('multinom("y ~ x + offset(z)", d)', "needs a column for each"),
        ('multinom("two ~ x + offset(cbind(0, 1 / w))", d)', "offset: it is infinite in row"),
        ('multinom("y ~ 0", d)', "no coefficients"),
        ('multinom("x ~ factor(site) * g * z", d)', r"too many \(.*\) weights: 240 categories"),
        ('multinom("y ~ x", d, decay=1)', "unused argument 'decay'"),
        ('anova(polr("y ~ x", d))', 'not implemented for a single "polr" object'),
        ('anova(polr("y ~ x", d), multinom("y ~ x", d))', 'not all objects are of class "polr"'),
        ('anova(polr("y ~ x", d), polr("y ~ x + g", d, method="probit"))', "differ in their `method`"),
        ('anova(multinom("y ~ x", d), multinom("g ~ x + z", d))', "the response differs"),
        ('anova(polr("y ~ x", d), polr("y ~ x + g", d[1:]))', "same size of dataset"),
        ('lrtest(polr("y ~ x", d, weights="w + 1"), polr("y ~ 1", d, weights="rev(w) + 1"))', "weights differ"),
        ('vcov_hc(polr("y ~ x", d), "HC3")', 'use type="HC0" or "HC1"'),
        ('newey_west(polr("y ~ x", d, weights="w"))', "one case in each row"),
        ('vcov_hc(polr("y ~ x", d, weights="w / sum(w)"), "HC1")', "needs coefficients and residual degrees"),
        ('polr("y ~ x", d, tol=2)', "every column counts as aliased"),
        ('polr("y ~ x", d).drop1(test="F")', "'test' should be one of"),
    ],
)
def test_refusals_name_their_cause(data, code, words):
    with pytest.raises(LmpyError, match=words):
        eval(code, PUBLIC | {"d": data})


def test_a_model_without_an_intercept_can_lose_its_last_term(data):
    table = multinom("y ~ 0 + x", data).drop1().to_frame()
    close(table.loc["x", "AIC"], 2 * len(data) * np.log(4))


@pytest.mark.filterwarnings("ignore:design appears")
@pytest.mark.parametrize(
    "code",
    [
        'polr("y ~ poly(x, 2) + g + offset(z)", d, weights="w", method="loglog")',
        'polr("y ~ x + I(x + 1) + g", d)',
        'multinom("y ~ x + I(x + 1) + g", d)',
        'multinom("two ~ x + g", d)',
        'multinom("cbind(w, site, 1) ~ x + g", d)',
    ],
)
def test_a_saved_fit_answers_as_it_did(data, code, tmp_path):
    fit = eval(code, PUBLIC | {"d": data})
    fit.save(tmp_path / "fit.json")
    loaded = lmpy.load(tmp_path / "fit.json")
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "fit.json").read_text()
    assert str(loaded.summary(correlation=True)) == str(fit.summary(correlation=True))
    assert str(lmpy.emmeans(loaded, "~ g", mode="latent")) == str(lmpy.emmeans(fit, "~ g", mode="latent"))
    assert str(anova(loaded, fit.update(". ~ . - g"))) == str(anova(fit, fit.update(". ~ . - g")))
    pd.testing.assert_frame_equal(loaded.tidy(conf_int=True), fit.tidy(conf_int=True))
    close(loaded.predict(data, type="probs"), fit.fitted(), 1e-12)
    close(loaded.update(data=data).vcov(), fit.vcov())
    with pytest.raises(LmpyError, match="needs the rows of the fit"):
        loaded.fitted()


@pytest.mark.usefixtures("rscript")
@pytest.mark.parametrize("fitter", [polr, multinom])
def test_run_in_r_fits_the_same_model(data, fitter):
    data.loc[3, "x"] = np.nan
    method = {"method": "probit"} if fitter is polr else {}
    fit = fitter("y ~ x + g", data, weights="w", subset="z > -2", contrasts={"g": "contr.sum"}, **method)
    theirs = run_in_r(fit)
    assert_matches_r(fit.summary(), theirs)
    with pytest.raises(AssertionError):
        assert_matches_r(fit.update(subset=None).summary(), theirs)


@BOTH
def test_a_response_in_backticks_can_be_named_in_emmeans(data, fitter):
    quoted = lmpy.emmeans(fitter("`my y` ~ g", data.rename(columns={"y": "my y"})), "~ `my y` | g", mode="prob")
    close(quoted.to_frame()["prob"], lmpy.emmeans(fitter("y ~ g", data), "~ y | g", mode="prob").to_frame()["prob"])


@pytest.mark.parametrize(
    ("formula", "method", "expected"),
    [
        # From R: the score and expected information at MASS's fit, by numerical derivatives of the probabilities.
        ("Sat ~ Infl + Type + Cont", "logistic", 8.729301846),
        ("Sat ~ Infl + Type + Cont", "cloglog", 15.17709236),
        # With one factor the alternative is saturated, so this is Pearson's statistic for MASS's fitted counts.
        ("Sat ~ Type", "logistic", 6.754224266),
    ],
)
def test_the_score_test_of_parallel_slopes(formula, method, expected):
    fit = polr(formula, dataset("housing"), weights="Freq", method=method)
    close(lmpy.diagnose(fit).to_frame().loc["Parallel slopes", "statistic"], expected, 1e-6)


def test_parallel_slopes_with_an_offset_and_an_aliased_column():
    with pytest.warns(LmpyWarning, match="rank-deficient"):
        fit = polr("factor(Month) ~ Wind + I(2 * Wind) + offset(Temp / 20)", dataset("airquality"), method="probit")
    found = lmpy.diagnose(fit).to_frame().loc["Parallel slopes"]
    close(found["statistic"], 11.21171638, 1e-6)
    assert found["test"] == "score, 3 df" and found["flagged"]


def test_slopes_that_differ_lead_to_multinom():
    housing = dataset("housing")
    fit = polr("Sat ~ Infl + Type + Cont", housing, weights="Freq", subset="Freq > 3", method="cloglog")
    assert lmpy.diagnose(fit, alpha=0.2).to_frame().loc["Parallel slopes", "remedy"] == "multinom(fit)"
    assert str(multinom(fit)) == str(multinom("Sat ~ Infl + Type + Cont", housing, weights="Freq", subset="Freq > 3"))
    with pytest.raises(LmpyError, match="a fit from polr"):
        multinom(glm("Freq ~ Sat", housing, family="poisson"))
    assert lmpy.diagnose(fit.update("~ 1")).to_frame().loc["Parallel slopes", "reading"] == "not checked"
