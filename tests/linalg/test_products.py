import numpy as np
import pytest

from lmpy.linalg.products import cross_products, inner, times

LAYOUTS = [np.ascontiguousarray, np.asfortranarray, lambda matrix: np.repeat(matrix, 2, axis=0)[::2]]


@pytest.mark.parametrize("columns", [0, 1, 3])
@pytest.mark.parametrize("first", LAYOUTS)
@pytest.mark.parametrize("second", LAYOUTS)
def test_long_products_equal_those_of_integers(first, second, columns):
    rng = np.random.default_rng(0)
    rows, turn = rng.integers(-9, 9, (12_000, columns)), rng.integers(-9, 9, (columns, 2))
    np.testing.assert_array_equal(times(first(rows * 1.0), second(turn * 1.0)), rows @ turn)
    np.testing.assert_array_equal(times(first(rows * 1.0).T, second(rows * 1.0)), rows.T @ rows)
    np.testing.assert_array_equal(cross_products(first(rows * 1.0)), rows.T @ rows)
    assert inner(rows.ravel() * 1.0, rows.ravel() * 1.0) == (rows**2).sum()
