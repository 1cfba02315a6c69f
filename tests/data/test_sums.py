"""Sums and means are the nearest floats to the exact answers, on platforms without a long double too."""

from fractions import Fraction
from itertools import accumulate

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from lmpy import lm
from lmpy.data.chunks import InMemory, Sum, mean
from lmpy.data.scope import Scope
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.parser import parse


@pytest.fixture(autouse=True)
def no_long_double(monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)


def evaluated(code, **columns):
    return Evaluator(Scope(pd.DataFrame(columns))).value(parse(code)).numbers.tolist()


def exact(numbers):
    return sum(map(Fraction, numbers))


@pytest.mark.parametrize("partitions", [0, 3])
def test_a_row_at_the_mean_is_not_above_it(partitions):
    data = pd.DataFrame({"x": [2.4, 2.8, 3.2, 3.6, 4], "y": [1.0, 3, 2, 5, 4]})
    data = dd.from_pandas(data, partitions) if partitions else data
    assert lm("y ~ 1", data, subset="x > mean(x)").nobs() == 2


@pytest.mark.parametrize("seed", range(20))
def test_each_function_that_adds_rounds_once(seed):
    rng = np.random.default_rng(seed)
    x, y, z = np.round(rng.normal(3, 2, (3, 12)), 1)
    x[:4] *= 1e18 if seed % 2 else 1
    assert evaluated("sum(x)", x=x) == [float(exact(x))]
    assert evaluated("mean(x)", x=x) == [float(exact(x) / 12)]
    assert evaluated("cumsum(y)", y=y) == [*map(float, accumulate(map(Fraction, y)))]
    assert evaluated("ave(x, g)", x=x, g=np.arange(12) // 4)[::4] == [float(exact(g) / 4) for g in x.reshape(3, 4)]
    rows = [exact(row) for row in zip(x, y, z, strict=True)]
    assert evaluated("rowSums(cbind(x, y, z))", x=x, y=y, z=z) == [float(row) for row in rows]
    assert evaluated("rowMeans(cbind(x, y, z))", x=x, y=y, z=z) == [float(row / 3) for row in rows]
    y_centred, z_centred = (each - float(exact(each) / 12) for each in (y, z))
    assert evaluated("var(y)", y=y) == [float(exact(y_centred**2) / 11)]
    assert evaluated("var(y, z)", y=y, z=z) == [float(exact(y_centred * z_centred) / 11)]


def test_sums_of_pieces_merge_without_loss():
    numbers = np.random.default_rng(0).normal(size=(40_000, 2)) + np.array([0, 1e9])
    merged = Sum.of(numbers[:7]) + Sum.of(numbers[:0]) + Sum.of(numbers[7:])
    assert merged.divided_by(40_000).tolist() == [float(exact(column) / 40_000) for column in numbers.T]


def test_infinite_missing_and_huge_numbers():
    cases = [[1, np.inf], [np.inf, -np.inf], [1, np.nan], [], [1.5e308, 1.5e308], [1e308, 0]]
    found = [mean(InMemory(np.array(each, float))) for each in cases]
    np.testing.assert_array_equal(found, [np.inf, np.nan, np.nan, np.nan, 1.5e308, 5e307])
    np.testing.assert_array_equal(evaluated("cumsum(x)", x=[1, np.inf, 1, np.nan]), [1, np.inf, np.inf, np.nan])
    assert evaluated("ave(x, g)", x=[np.inf, 1, 0.1, 0.2, 0.3], g=[1, 1, 2, 2, 2])[1:3] == [np.inf, 0.2]
