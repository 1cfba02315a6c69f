import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, LmpyWarning, anova, aov, effect_sizes, glm, lm, options
from lmpy.testing import assert_matches_r
from tests.models.aov.designs import repeated_measures


@pytest.fixture
def measures():
    return repeated_measures(np.random.default_rng(4), complete=True)


def test_many_subjects_take_linear_memory_and_pass_the_column_limit():
    subjects, rng = 20_000, np.random.default_rng(0)
    y = rng.normal(size=(subjects, 3, 2))
    frame = pd.DataFrame(dict(zip(["id", "a", "b"], np.indices(y.shape).reshape(3, -1), strict=True)), dtype="category")
    tracemalloc.start()
    with options(max_columns=50):
        table = aov("y ~ a * b + Error(id/(a * b))", frame.assign(y=y.ravel())).to_frame()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * y.nbytes
    means = y.mean(axis=2)
    interaction = means - means.mean(axis=0) - means.mean(axis=1, keepdims=True) + means.mean()
    expected = [2 * (subjects - 1), 2 * np.square(interaction).sum()]
    np.testing.assert_allclose(table.loc[("id:a", "Residuals")].iloc[:2], expected, rtol=1e-12)


def test_many_conditions_never_make_the_whole_design_matrix():
    y = np.random.default_rng(0).normal(size=(400, 100))
    frame = pd.DataFrame(dict(zip(["id", "t"], np.indices(y.shape).reshape(2, -1), strict=True)), dtype="category")
    aov("y ~ t + Error(id/t)", frame.assign(y=y.ravel()).head(300))  # Its imports are not counted.
    tracemalloc.start()
    table = aov("y ~ t + Error(id/t)", frame.assign(y=y.ravel())).to_frame()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * y.nbytes
    means = y.mean(axis=0) - y.mean()
    interaction = y - y.mean(axis=1, keepdims=True) - means
    expected = [len(y) * np.square(means).sum(), np.square(interaction).sum()]
    np.testing.assert_allclose(table.loc["id:t", "Sum Sq"], expected, rtol=1e-11)


def test_subjects_that_differ_hugely_leave_the_tests_within_them_alone(measures):
    formula = "y ~ (g + age) * a + x + Error(id)"
    levels = 1e6 * np.sin(pd.factorize(measures["id"])[0])
    found = aov(formula, measures.assign(y=measures["y"] + levels, age=measures["age"] + 1e4)).to_frame()
    np.testing.assert_allclose(found.loc["Within"], aov(formula, measures).to_frame().loc["Within"], rtol=1e-7)


@pytest.mark.parametrize("origin", [100, 1e5])
def test_a_covariate_s_origin_changes_no_sum_of_squares(measures, origin):
    formula = "y ~ age * g + x * a + Error(id)"
    measures["x"] = (1024 * measures["x"]).round() / 1024  # So that moving it rounds nothing.
    found = aov(formula, measures.assign(x=measures["x"] + origin)).to_frame().loc["Within", "Sum Sq"]
    np.testing.assert_allclose(found, aov(formula, measures).to_frame().loc["Within", "Sum Sq"], rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "unit"),
    [
        ("y ~ a + Error(number/a)", "number"),
        ("y ~ g + Error(I(g == 'g0')/number)", "number"),
        ("y ~ factor(t) + Error(id/t)", "t"),
        ("y ~ a + Error(age)", "age"),
        ("y ~ a + Error(half/a)", "half"),
    ],
)
def test_a_numeric_unit_is_refused(formula, unit, measures):
    number = pd.factorize(measures["id"])[0]
    with pytest.raises(LmpyError, match=rf"Write factor\({unit}\)"):
        aov(formula, measures.assign(number=number, half=number % 2))


def test_a_number_with_two_values_is_as_good_as_its_factor(measures):
    measures["half"] = pd.factorize(measures["id"])[0] % 2
    found, expected = (aov(f"y ~ a + Error({unit})", measures).to_frame() for unit in ("half", "factor(half)"))
    np.testing.assert_allclose(found, expected)


def test_large_crossed_factors_are_refused(measures):
    with options(max_columns=8), pytest.raises(LmpyError, match="crosses another large factor"):
        aov("y ~ g + Error(id + factor(round(x, 1)))", measures)


def test_subjects_may_be_numbered_in_text(measures):
    measures = pd.concat([measures.assign(id=measures["id"].str[1:] + copy) for copy in "123"])
    found, expected = (aov(f"y ~ a + Error({id})", measures).to_frame() for id in ("id", "factor(id)"))
    np.testing.assert_array_equal(found, expected)


def test_a_pickled_fit_keeps_its_subjects_and_its_results_do_not(measures):
    fit = aov("y ~ g * a + Error(id/a)", measures)
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy.update(". ~ . - g:a").summary()) == str(fit.update(". ~ . - g:a").summary())
    for result in (fit.summary(), copy.sphericity()):
        stored = pickle.dumps(result)
        assert b"s11" not in stored and len(stored) < 1500
        assert_matches_r(pickle.loads(stored), f"{result}\n", exact=True)


def test_sphericity_is_the_same_however_the_subjects_are_named(measures):
    measures = measures.query("b == 'b0'")
    errors = ("id/a", "id")
    nested, plain = (aov(f"y ~ g * a + Error({error})", measures).sphericity().to_frame() for error in errors)
    assert nested["W"].lt(1).all()
    pd.testing.assert_frame_equal(nested, plain)
    in_sites = aov("y ~ g * a + Error(site/seat/a)", measures).sphericity().to_frame()
    pd.testing.assert_frame_equal(nested, in_sites)


def test_two_conditions_are_spherical(measures):
    fit = aov("y ~ a + Error(id/a)", measures.query("a <= 'a1'"))
    p = fit.to_frame().loc[("id:a", "a"), "Pr(>F)"]
    np.testing.assert_allclose(fit.sphericity().to_frame().loc["a"], [1, np.nan, 1, p, 1, p])
    assert str(fit.sphericity()).startswith("Sphericity holds")


def test_too_few_subjects_leave_only_the_corrections(measures):
    frame = measures[measures["id"].isin(["s0", "s1", "s2"])].assign(ab=lambda d: d["a"] + d["b"])
    with pytest.warns(LmpyWarning, match="too few subjects"):
        row = aov("y ~ ab + Error(id/ab)", frame).sphericity().tidy().iloc[0]
    covariance = frame.pivot(index="id", columns="ab", values="y").cov().to_numpy()
    centred = covariance - covariance.mean(axis=0) - covariance.mean(axis=1, keepdims=True) + covariance.mean()
    assert np.isnan(row["statistic"])
    assert row["gg.epsilon"] == pytest.approx(centred.trace() ** 2 / np.square(centred).sum() / (len(centred) - 1))


@pytest.mark.parametrize(
    ("formula", "rows", "words"),
    [
        ("y ~ a + Error(id/a)", "!(id == 's3' & a == 'a1')", "'s3' is not"),
        ("y ~ a + Error(id/a)", "!(id == 's3' & a == 'a1' & b == 'b0')", "'s3' is not"),
        ("y ~ t + Error(id/t)", None, "'t' is numeric"),
        ("y ~ a + x + Error(id/a)", None, "'x' is numeric"),
        ("y ~ a * b + Error(id)", None, r"write Error\(id/\(a \* b\)\)"),
        ("y ~ g + Error(id)", None, "varies within subjects"),
        ("y ~ a + Error(id * a)", None, "nested in the subjects"),
        ("y ~ a + Error(id)", None, "cross every within-subject contrast"),
        ("y ~ I(a == 'a0') + Error(id/a)", None, "sphericity needs"),
    ],
)
@pytest.mark.filterwarnings("ignore:Error.. model is singular")
def test_sphericity_refuses_what_it_cannot_test(formula, rows, words, measures):
    with pytest.raises(LmpyError, match=words):
        aov(formula, measures, subset=rows).sphericity()


def test_a_term_in_two_strata_has_an_effect_size_in_each(measures):
    fit = aov("y ~ x + Error(id)", measures)
    squares, sizes = fit.to_frame()["Sum Sq"], effect_sizes(fit)
    assert list(sizes.index) == [("id", "x"), ("Within", "x")]
    np.testing.assert_allclose(sizes["eta2"], squares[sizes.index] / squares.sum())


def test_effect_sizes_refuse_tables_that_share_out_no_variance(mtcars):
    small, large = lm("mpg ~ wt", mtcars), lm("mpg ~ wt + hp", mtcars)
    deviance = anova(glm("am ~ wt", mtcars, family="binomial"), type=2, test="F")
    for table in (anova(small, large), large.drop1(test="F"), deviance, lm("cbind(mpg, hp) ~ wt", mtcars).anova()):
        with pytest.raises(LmpyError, match="effect_sizes"):
            effect_sizes(table)
