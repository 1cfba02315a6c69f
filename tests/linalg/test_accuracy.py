"""Ill-conditioned problems against their exact solutions, and the engine's paths against each other."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from lmpy import lm


def exact_least_squares(matrix, response, weights):
    """Solve the normal equations in fractions; return the coefficients and the residual sum of squares."""
    rows = np.vectorize(Fraction)(np.column_stack([matrix, response]).astype(object))
    gram = (rows.T * np.vectorize(Fraction)(weights.astype(object))) @ rows
    for j in range(len(gram) - 1):
        gram[j] /= gram[j, j]
        for i in set(range(len(gram))) - {j}:
            gram[i] -= gram[i, j] * gram[j]
    return gram[:-1, -1].astype(float), float(gram[-1, -1])


def hard_frame(rows, noise):
    rng = np.random.default_rng(rows)
    x = rng.uniform(0, 20, rows).round(2)
    frame = pd.DataFrame(
        {"x": x, "year": 2000 + x.round(), "g": rng.choice(list("abc"), rows), "w": rng.uniform(1, 9, rows)}
    )
    return frame.assign(y=1 + x + x**2 + x**5 + noise * rng.normal(size=rows), stamp=1.7e9 + 3600 * x)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("noise", [1e-6, 1, 1e7])
@pytest.mark.parametrize(
    "terms", ["poly(x, 8, raw = TRUE)", "year + I(year^2) + x", "g * stamp", "0 + g + poly(x, 6, raw = TRUE)"]
)
def test_coefficients_have_fourteen_digits(terms, noise, weights):
    frame = hard_frame(40, noise)
    fit = lm(f"y ~ {terms}", frame, weights=weights, tol=1e-12)
    coefficients, rss = exact_least_squares(fit.model_matrix(), frame["y"], frame["w"].to_numpy() ** bool(weights))
    np.testing.assert_allclose(fit.coef(), coefficients, rtol=1e-14)
    assert fit.deviance() == pytest.approx(rss, rel=1e-14)


def test_a_large_problem_is_refined_when_it_is_ill_conditioned():
    frame, formula = hard_frame(40, 1e7), "y ~ g + poly(x, 7, raw = TRUE)"
    coefficients, _ = exact_least_squares(lm(formula, frame).model_matrix(), frame["y"], np.ones(40))
    np.testing.assert_allclose(lm(formula, pd.concat([frame] * 3000)).coef(), coefficients, rtol=1e-14)


@pytest.mark.filterwarnings("ignore:ANOVA F-tests")
def test_sums_of_squares_survive_a_huge_mean():
    frame = pd.DataFrame({"g": np.repeat(list("ab"), 4), "y": 2.0**40 + np.array([1, 2, 3, 6, 4, 5, 9, 10]) / 8})
    assert lm("y ~ g", frame).anova().to_frame()["Sum Sq"].tolist() == pytest.approx([32 / 64, 40 / 64], rel=1e-14)


@pytest.fixture(scope="module")
def large():
    rng, n = np.random.default_rng(1), 300_000
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("yxzu"))
    return frame.assign(g=rng.integers(0, 30, n), h=rng.integers(0, 4, n), w=rng.integers(0, 3, n))


@pytest.mark.parametrize(
    "terms",
    [
        "x + z + u",
        "x + z + factor(g)",
        "factor(g) * x + z",
        "factor(g) + ordered(h) * poly(x, 2)",
        "0 + factor(h):x + I(2 * x) + u",
    ],
)
def test_blocks_and_cells_give_what_the_whole_matrix_gives(large, terms):
    fit = lm(f"y ~ {terms}", large, weights="w", subset="u < 2")
    kept, roots = fit.coef().notna().to_numpy(), np.sqrt(fit.weights.to_numpy())
    matrix, response = fit.model_matrix().to_numpy()[:, kept], large["y"][large["u"] < 2].to_numpy()
    coefficients, (rss,), rank, _ = np.linalg.lstsq(matrix * roots[:, None], response * roots, rcond=None)
    assert rank == fit.rank
    np.testing.assert_allclose(fit.coef(complete=False), coefficients, atol=1e-9)
    np.testing.assert_allclose(fit.resid(), response - matrix @ coefficients, atol=1e-9)
    assert fit.deviance() == pytest.approx(rss, rel=1e-11)


def test_the_rank_rule_keeps_the_earlier_columns_across_panels():
    rng = np.random.default_rng(2)
    base = rng.normal(size=(400, 150))
    columns = np.column_stack(
        [base[:, j // 2] if j % 2 == 0 else base[:, : j // 2 + 1].sum(axis=1) for j in range(300)]
    )
    frame = pd.DataFrame(columns).add_prefix("x").assign(y=rng.normal(size=400))
    coefficients = lm("y ~ 0 + .", frame).coef().to_numpy()
    assert np.isnan(coefficients[1::2]).all()
    np.testing.assert_allclose(coefficients[::2], np.linalg.lstsq(base, frame["y"], rcond=None)[0], atol=1e-10)


def test_the_whole_matrix_is_never_held(large):
    frame = large.assign(g=np.arange(len(large)) % 300)
    tracemalloc.start()
    fit = lm("y ~ x + factor(g)", frame)
    assert str(fit.summary()) and str(fit.anova()) and len(fit.predict(frame, se_fit=True)) == len(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(frame) * fit.rank / 5
