"""t tests of samples that come without a frame. R's answers are in the cases means-t-samples."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from lmpy import LmpyError, t_test

X = pd.Series([1.0, 2.0, 6.0], list("abc"))


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pd.Index, pd.array, pl.Series])
def test_any_flat_container_is_a_sample(kind):
    # The differences 1, 2 and 3 have a mean of 2 and a variance of 1.
    assert t_test(kind([2, 4, 9]), X, paired=True).statistic == pytest.approx(2 * np.sqrt(3))
    assert t_test(X, kind([2, 4, 9])).estimate.tolist() == [3, 5]


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        ((X, X[::-1]), {"paired": True}, "same labels in different orders"),
        ((X, [1, 2]), {"paired": True}, "equally long"),
        ((X,), {"paired": True}, "needs a second sample"),
        (("x ~ 1", {"x": X}), {"paired": True}, "Pair"),
        ((X,), {"subset": "x > 1"}, "goes with a formula"),
        ((X, X.to_frame()), {}, "not a DataFrame"),
        ((X, 3), {}, "not a int"),
        (({1, 2, 3},), {}, "not a set"),
        ((np.eye(3),), {}, "flat array"),
        ((X, ["a", "b", "a"]), {}, "'y' is text"),
        ((X, [1, np.inf]), {}, "'y'"),
        ((X, [1]), {}, "'y' has 1"),
        ((X, []), {}, "no row"),
    ],
)
def test_refusals(samples, options, cause):
    with pytest.raises(LmpyError, match=cause):
        t_test(*samples, **options)
