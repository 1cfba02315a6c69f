"""A fit keeps a snapshot of its frame, which no change to that frame reaches."""

import numpy as np
import pandas as pd
import pytest

from lmpy import lm

CHANGES = [
    'd.loc[3, "x1"] = 9.0',
    "d.iloc[3, 1] = 9.0",
    "d.iat[3, 1] = 9.0",
    'd.at[3, "x1"] = 9.0',
    "d.iloc[3] = 9.0",
    "d.iloc[:, 1] = d.x5.to_numpy()",
    "d[:3] = 9.0",
    "d[d > 0.9] = 0.0",
    'd["x1"] = d.x1 * 2',
    'd["x1"] *= 2',
    "d *= 2",
    'd[["x1", "x0"]] = d[["x0", "x1"]].to_numpy()',
    "d.isetitem(1, d.x5)",
    'del d["x1"]; d.insert(0, "x1", d.x5)',
    "d.columns = d.columns[::-1]",
    'd.rename(columns={"x1": "x5", "x5": "x1"}, inplace=True)',
    "d.index = d.index[::-1]",
    'd.index.name = "row"',
    "d.loc[99] = 0.5",
    "d.drop(index=3, inplace=True)",
    "d.fillna(0.5, inplace=True)",
    "d.replace(d.iat[3, 1], 9.0, inplace=True)",
    "d.update(d[['x1']] * 2)",
    'd.eval("x1 = x5", inplace=True)',
    'd.sort_values("x5", inplace=True)',
]


def make_frame(apart):
    values = np.random.default_rng(0).random((6, 8))
    values[1, 0] = np.nan
    return pd.DataFrame({f"x{j}": column.copy() for j, column in enumerate(values)}, copy=not apart)


@pytest.mark.filterwarnings("ignore::pandas.errors.PerformanceWarning", "ignore:The inplace keyword")
@pytest.mark.filterwarnings("ignore:the data has been edited since the fit")
@pytest.mark.parametrize("apart", [True, False])
@pytest.mark.parametrize("change", CHANGES)
def test_a_new_fit_sees_a_change_and_an_old_one_does_not(change, apart):
    data = make_frame(apart)
    old = lm("x0 ~ x2", data)
    before = lm("x0 ~ x1", data[["x0", "x1"]].copy()).fitted()
    exec(change, {"d": data})
    pd.testing.assert_series_equal(lm("x0 ~ x1", data).fitted(), lm("x0 ~ x1", data[["x0", "x1"]].copy()).fitted())
    pd.testing.assert_series_equal(old.update(". ~ x1").fitted(), before)
