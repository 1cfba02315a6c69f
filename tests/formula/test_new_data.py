"""What an expression does with new data: it keeps the fit's values, shifts along the new rows, or refuses."""

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, lm
from tests.cases import load


@pytest.fixture
def mixed():
    return load("mixed")


@pytest.mark.parametrize("term", ["I(x/x[1])", "ave(x, g)", "I(x/length(x))", "I(t - min(t))", "double(x)"])
def test_some_rows_get_their_fitted_values_in_every_form(mixed, term):
    fit, rows = lm(f"y ~ {term}", mixed, env={"double": lambda v: 2 * v}), [40, 3, 17]
    fitted = fit.fitted().to_numpy()
    np.testing.assert_allclose(fit.predict(mixed.iloc[rows]), fitted[rows])
    np.testing.assert_allclose(fit.predict(mixed.iloc[rows].to_dict("records")), fitted[rows])
    np.testing.assert_allclose(fit.predict(mixed.iloc[17]), fitted[[17]])


@pytest.mark.parametrize("term", ["rank(x)", "cumsum(x)", "seq_along(x)", "x * c(1, 2)", "centre(x)"])
def test_what_hangs_on_other_rows_is_refused_by_name(mixed, term):
    fit = lm(f"y ~ I({term})", mixed, env={"centre": lambda v: v - v.mean()})
    with pytest.raises(LmpyError, match="Make it a column") as error:
        fit.predict(mixed.head(4))
    assert str(error.value).startswith(term)


@pytest.mark.parametrize(
    ("term", "shifted"),
    [
        ("c(NA, diff(x))", [np.nan, 2, 4]),
        ("c(NA, head(x, -1))", [np.nan, 1, 3]),
        ("c(tail(x, -1), NA)", [3, 7, np.nan]),
        ("c(NA, x[-length(x)])", [np.nan, 1, 3]),
        ("c(x[1], x[1:(length(x) - 1)])", [1, 1, 3]),
        ("dplyr::lag(x)", [np.nan, 1, 3]),
    ],
)
def test_a_shift_is_computed_from_the_new_rows(mixed, term, shifted):
    fit = lm(f"y ~ {term}", mixed)
    intercept, slope = fit.coef()
    np.testing.assert_allclose(fit.predict({"x": [1.0, 3, 7]}), intercept + slope * np.array(shifted))


@pytest.mark.parametrize(
    "term", ["as.numeric(o)", 'I(o > "lo")', "as.integer(factor(o))", "ave(x, o)", "c(1, 2, 4)[o]"]
)
@pytest.mark.parametrize("column", [list, pd.Categorical])
def test_an_unseen_level_inside_an_expression_is_refused_by_name(mixed, term, column):
    with pytest.raises(LmpyError, match=r"new level.* top"):
        lm(f"y ~ {term}", mixed).predict({"o": column(["lo", "top"]), "x": [1, 2]})


@pytest.mark.parametrize("term", ["t", "as.numeric(t)", 'as.integer(format(t, "%H"))'])
def test_times_with_a_zone_are_refused_against_times_without(mixed, term):
    zoned = mixed.assign(t=mixed["t"].dt.tz_localize("Asia/Tokyo"))
    for fitted, new in ((mixed, zoned), (zoned, mixed)):
        with pytest.raises(LmpyError, match="zone"):
            lm(f"y ~ {term}", fitted).predict(new)


def test_times_in_another_zone_are_read_in_that_of_the_fit(mixed):
    zoned = mixed.assign(t=mixed["t"].dt.tz_localize("Asia/Tokyo"))
    fit = lm('y ~ as.integer(format(t, "%H"))', zoned)
    np.testing.assert_allclose(fit.predict(zoned.assign(t=zoned["t"].dt.tz_convert("UTC"))), fit.fitted())


def test_long_integers_stay_apart():
    frame = pd.DataFrame({"y": [1.0, 2, 4, 8], "id": 2**53 + np.array([0, 1, 0, 1])})
    for term in ("factor(id)", "I(id == 9007199254740993)", "I(-9007199254740993 != -id)"):
        np.testing.assert_allclose(lm(f"y ~ {term}", frame).fitted(), [2.5, 5, 2.5, 5])
