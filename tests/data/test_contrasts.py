"""The `contr_*` matrices and a baseline given as a number, against R's output."""

import numpy as np
import pytest

from lmpy import LmpyError, contr_helmert, contr_poly, contr_sum, contr_treatment, dataset, lm

TEETH = dataset("ToothGrowth")


@pytest.mark.parametrize(
    ("matrix", "columns", "expected"),
    [
        (contr_sum(3), "1 2", [[1, 0], [0, 1], [-1, -1]]),
        (contr_sum(list("ab"), contrasts=False), "a b", [[1, 0], [0, 1]]),
        (contr_helmert(list("abc")), "1 2", [[-1, -1], [1, -1], [0, 2]]),
        (contr_treatment(3, 2), "1 3", [[1, 0], [0, 0], [0, 1]]),
        (contr_treatment([1.0, 2.0, 5.0]), "2 5", [[0, 0], [1, 0], [0, 1]]),
        (contr_treatment([10, 25, 50], base=25), "10 50", [[1, 0], [0, 0], [0, 1]]),
        (contr_treatment([2, 1, 3], base=1), "1 3", [[0, 0], [1, 0], [0, 1]]),
        (contr_treatment(list("abc"), base="c"), "a b", [[1, 0], [0, 1], [0, 0]]),
        (contr_poly(3), ".L .Q", [[-0.7071068, 0.4082483], [0, -0.8164966], [0.7071068, 0.4082483]]),
        (contr_poly(2, contrasts=False), "^0 ^1", [[1, -0.7071068], [1, 0.7071068]]),
        (
            contr_poly(3, [0.5, 1, 2]),
            ".L .Q",
            [[-0.6172134, 0.5345225], [-0.1543033, -0.8017837], [0.7715167, 0.2672612]],
        ),
    ],
)
def test_matrices(matrix, columns, expected):
    assert list(matrix.columns) == columns.split()
    np.testing.assert_allclose(matrix, expected, atol=1e-7)


def test_a_model_takes_a_matrix_or_the_function():
    fit = lm("len ~ supp + factor(dose)", TEETH, contrasts={"factor(dose)": contr_treatment(3, 2), "supp": contr_sum})
    expected = {"(Intercept)": 19.735, "supp1": 1.85, "factor(dose)1": -9.13, "factor(dose)3": 6.365}
    assert fit.coef().to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: contr_sum(1), "not enough degrees of freedom"),
        (lambda: contr_sum(10**9), "'n' must be"),
        (lambda: contr_sum("abc"), "'n' must be"),
        (lambda: contr_sum(list("aab")), "different levels"),
        (lambda: contr_treatment(3, base=4), "baseline group number out of range"),
        (lambda: contr_treatment(3, base="x"), "'base' must be"),
        (lambda: contr_poly(3, scores=[1, 1, 2]), "3 different numbers"),
        (lambda: contr_poly(3, scores="abc"), "'scores' must be numbers"),
        (lambda: lm("len ~ relevel(factor(dose), ref = 7)", TEETH), "ref = 7 must be in 1L:3, or be one of 0.5, 1, 2"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(LmpyError, match=words):
        make()


@pytest.mark.parametrize(("levels", "ref"), [("dose * 25", 25), ("dose - 1", 0), ("dose / 2", 0.5), ("dose * 2", 2)])
def test_a_reference_that_cannot_be_a_position_is_a_level(levels, ref):
    assert lm(f"len ~ relevel(factor({levels}), ref = {ref})", TEETH).coef().tolist() == pytest.approx(
        [19.735, -9.13, 6.365]
    )


def test_an_argument_that_is_left_out_takes_its_default():
    found = lm("breaks ~ C(tension, , 1)", dataset("warpbreaks")).coef()
    assert found.to_dict() == pytest.approx({"(Intercept)": 29.0277777777778, "C(tension, , 1)M": -2.63888888888889})
    assert lm("Wind ~ factor(Ozone > 40, , c('a', 'b'), )", dataset("airquality")).nobs() == 116
