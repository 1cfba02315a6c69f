"""The largest t statistic, against independent integration and exact special cases."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from lmpy import dataset, emmeans, lm
from lmpy.means.largest_t import largest_of, studentized_range, tukey_critical_value


@pytest.mark.parametrize("df", [1, 2.5, 9, 200, 1e6, np.inf])
def test_two_means_give_students_t_far_into_the_tail(df):
    t = np.array([0, 0.3, 2, 6, 30])
    np.testing.assert_allclose(studentized_range(2).tail(t, df), 2 * stats.t.sf(t, df), rtol=1e-8)


@pytest.mark.parametrize(("means", "df"), [(3, 1), (5, 2), (10, 27), (200, 8)])
def test_the_range_agrees_with_adaptive_integration(means, df):
    t = np.array([0.5, 2, 3.5, 6, tukey_critical_value(means, 0.95, df)])
    expected = stats.studentized_range.sf(np.sqrt(2) * t, means, df)
    np.testing.assert_allclose(studentized_range(means).tail(t, df), expected, atol=1e-9)
    assert expected[-1] == pytest.approx(0.05, abs=1e-9)


def test_the_far_tail_is_bonferronis():
    assert studentized_range(5).tail(np.array([20.0]), np.inf)[0] / (2 * special.ndtr(-20)) == pytest.approx(10)


def test_dunnetts_values_for_unequal_groups():
    data = dataset("PlantGrowth").iloc[3:-1]
    table = emmeans(lm("weight ~ group", data), "group").contrast("trt.vs.ctrl").to_frame()
    loadings = np.sqrt(np.array([10, 9]) / (np.array([10, 9]) + 7))

    def inside(common, deviation, t):
        limits = (np.array([[t], [-t]]) * deviation - loadings * common) / np.sqrt(1 - loadings**2)
        density = np.exp(-(common**2) / 2 - 11.5 * deviation**2) * deviation**22
        return density * np.prod(special.ndtr(limits[0]) - special.ndtr(limits[1]))

    whole = np.sqrt(2 * np.pi) * special.gamma(11.5) / (2 * 11.5**11.5)
    expected = [1 - integrate.dblquad(inside, 0, 3, -8, 8, (abs(t),), 1e-16)[0] / whole for t in table["t.ratio"]]
    np.testing.assert_allclose(table["p.value"], expected, rtol=1e-6)


def test_any_correlations_give_tukeys_values_for_all_pairs():
    first, second = np.triu_indices(4, 1)
    differences, t = np.eye(4)[first] - np.eye(4)[second], np.array([1, 2.5, 4, 8])
    found = largest_of(differences @ differences.T / 2).tail(t, 20)
    np.testing.assert_allclose(found, studentized_range(4).tail(t, 20), rtol=1e-3)
