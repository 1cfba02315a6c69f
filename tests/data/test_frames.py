"""Frames as people have them: each gives the clean frame's result, or an error that names the cause."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest

from lmpy import LmpyError, lm, options

FORMULA = "y ~ x + g + flag"


@pytest.fixture
def clean():
    return pd.DataFrame(
        {
            "y": [4.5, 5.75, 5.25, 8.5, 7.75, 11.25, 9.75, 13.5, 12.0, 16.5, 3.0, 7.0],
            "x": [1.0, 2, 4, 4, 5, 6, 7, 8, 9, 11, 3, 2],
            "g": list("aababbcbccac"),
            "flag": [True, False, False] * 4,
        }
    )


def printed(data, formula=FORMULA, **arguments):
    return str(lm(formula, data, data_name="d", **arguments).summary())


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        *(("x", each) for each in ["int8", "uint64", "float16", "float32", "Int64", "UInt8", "Float32", object]),
        *(("x", each) for each in ["int32[pyarrow]", "double[pyarrow]", "Sparse[float]", "Sparse[int]", ">f8"]),
        *(("g", each) for each in [object, "string[python]", "string[pyarrow]", "category"]),
        ("g", pd.ArrowDtype(pyarrow.string())),
        ("g", pd.ArrowDtype(pyarrow.dictionary(pyarrow.int32(), pyarrow.string()))),
        *(("flag", each) for each in ["boolean", object, "bool[pyarrow]", "Sparse[bool]"]),
    ],
    ids=str,
)
def test_column_types(clean, column, dtype):
    assert printed(clean.astype({column: dtype})) == printed(clean)


def test_decimals(clean):
    assert printed(clean.assign(y=clean["y"].map(Decimal))) == printed(clean)
    as_arrow = clean["y"].map(Decimal).astype(pd.ArrowDtype(pyarrow.decimal128(6, 2)))
    assert printed(clean.assign(y=as_arrow)) == printed(clean)


@pytest.mark.parametrize("column", ["y", "x", "g", "flag"])
@pytest.mark.parametrize("missing", [np.nan, None, pd.NA, pd.NaT], ids=str)
def test_every_kind_of_missing_is_na(clean, column, missing):
    holed = clean.astype({column: object})
    holed[column] = pd.Series([missing, *clean[column][1:]], dtype=object)
    pd.testing.assert_series_equal(lm(FORMULA, holed).coef(), lm(FORMULA, clean[1:]).coef())


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.to_dict("list"),
        lambda frame: dict(frame.items()),
        polars.from_pandas,
        pyarrow.Table.from_pandas,
        lambda frame: frame.to_records(index=False),
    ],
)
def test_other_containers(clean, convert):
    assert printed(convert(clean)) == printed(clean)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([7] * 6 + [3] * 6),
        pd.Index(range(12, 0, -1)),
        pd.Index(list("qwertyuiopas")),
        pd.date_range("2024-01-01", periods=12),
        pd.MultiIndex.from_product([list("ab"), range(6)]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_per_row_results_carry_the_index(clean, index):
    clean.loc[2, "x"] = np.nan
    fit = lm(FORMULA, clean.set_axis(index), na_action="exclude")
    plain = lm(FORMULA, clean, na_action="exclude")
    for method in ("resid", "fitted", "predict", "cooks_distance", "dfbetas"):
        assert getattr(fit, method)().index.equals(index)
        np.testing.assert_array_equal(getattr(fit, method)(), getattr(plain, method)())
    assert fit.augment().index.equals(index.delete(2))
    assert str(fit.influence_measures()).count("*") == str(plain.influence_measures()).count("*") > 0


@pytest.mark.parametrize(
    ("name", "written"),
    [(3, "`3`"), ("a b", "`a b`"), ("größe", "größe"), ("lambda", "lambda"), ("e\u0301", "é"), ("in", "`in`")],
)
def test_column_names(clean, name, written):
    renamed, expected = clean.rename(columns={"x": name}), lm(FORMULA, clean).coef().to_numpy()
    np.testing.assert_array_equal(lm(f"y ~ {written} + g + flag", renamed).coef(), expected)
    np.testing.assert_array_equal(lm("y ~ .", renamed).coef(), expected)


def test_intervals_and_empty_strings_are_levels(clean):
    bins = pd.cut(clean["x"], [0, 4, 8, 12]).cat.as_unordered()
    assert list(lm("y ~ b", clean.assign(b=bins)).coef().index) == ["(Intercept)", "b(4, 8]", "b(8, 12]"]
    assert printed(clean.replace({"g": {"a": ""}})) == printed(clean)


def test_categories_keep_their_order_and_lose_unused_levels(clean):
    clean["g"] = pd.Categorical(clean["g"], ["unused", "c", "a", "b"])
    assert list(lm("y ~ g", clean).coef().index) == ["(Intercept)", "ga", "gb"]


def test_collation_option(clean):
    clean["g"] = clean["g"].map({"a": "control", "b": "Drug", "c": "placebo"})
    with options(collation="C"):
        assert list(lm("y ~ g", clean).coef().index) == ["(Intercept)", "gcontrol", "gplacebo"]


def test_large_integers_neither_overflow_nor_merge(clean):
    clean["k"] = (clean["x"] * 10**9).astype("int64")
    assert lm("y ~ I(k * k * k)", clean).coef().iloc[1] * 1e27 == pytest.approx(lm("y ~ I(x^3)", clean).coef().iloc[1])
    assert lm("y ~ factor(id)", clean.assign(id=2**60 + np.arange(12) % 3)).rank == 3


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns", "date", "date32[pyarrow]"])
def test_dates_count_days_and_times_seconds(clean, unit):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(clean["x"], "D")
    dates = days.dt.date if unit == "date" else days.astype(unit if "[" in unit else f"M8[{unit}]")
    fit, slope = lm("y ~ d", clean.assign(d=dates)), lm("y ~ x", clean).coef()["x"]
    assert fit.coef()["d"] == pytest.approx(slope)
    assert lm("y ~ d", clean.assign(d=days + datetime.timedelta(hours=1))).coef()["d"] == pytest.approx(slope / 86400)
    noon = fit.predict({"d": pd.to_datetime(["2024-01-02 12:00"])}).item()
    assert noon == pytest.approx(lm("y ~ x", clean).predict({"x": [1.5]}).item())


def test_a_weights_series_is_matched_by_label(clean):
    weights = clean["x"] + 1
    expected = lm(FORMULA, clean, weights="x + 1").coef()
    pd.testing.assert_series_equal(lm(FORMULA, clean, weights=weights[::-1]).coef(), expected)
    with pytest.raises(LmpyError, match=r"no value for row loc\[0\]"):
        lm(FORMULA, clean, weights=weights[1:])


@pytest.mark.parametrize(
    ("change", "formula", "words"),
    [
        (lambda d: pd.concat([d, d["x"]], axis=1), FORMULA, "more than one column called 'x'"),
        (lambda d: d, "g ~ x", "response 'g' is text"),
        (lambda d: d.astype({"g": "category"}), "g ~ x", "response 'g' is a factor"),
        (lambda d: d.assign(x=d["y"].astype(str).str.replace(".", ",")), FORMULA, "column 'x' is text.*'4,5'"),
        (lambda d: d.assign(x="$" + d["y"].astype(str)), FORMULA, r"column 'x' is text.*'\$4.5'"),
        (lambda d: d.assign(x=[*d["y"].astype(str)[1:], "n/a"]), FORMULA, "column 'x' is text.*'n/a'"),
        (lambda d: d.assign(x=[1, 2, "two"] * 4), FORMULA, "column 'x' mixes text, such as 'two'"),
        (lambda d: d.assign(x=[[1]] * 12), FORMULA, "invalid type .list. for variable 'x'"),
        (lambda d: d.assign(x=d["x"] * 1j), FORMULA, "invalid type .complex. for variable 'x'"),
        (lambda d: d.assign(x=pd.to_timedelta(d["x"], "D")), FORMULA, "'x' holds durations"),
        (lambda d: d.assign(x=np.nan), FORMULA, "'x' is NA in every row"),
        (lambda d: d.set_index("x"), FORMULA, "reset_index"),
        (lambda d: d[:0], FORMULA, "the data has no rows"),
        (lambda d: d.to_numpy(), FORMULA, "must be a data frame"),
    ],
)
def test_refusals_name_the_cause(clean, change, formula, words):
    with pytest.raises(LmpyError, match=words):
        lm(formula, change(clean))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"weights": np.zeros(12)}, "all weights are zero"),
        ({"weights": "g"}, "'weights' must be a numeric vector"),
        ({"subset": [0, 1, 2]}, "count from 0 or from 1"),
        ({"subset": [True, False]}, "variable lengths differ"),
        ({"na_action": "drop"}, "'na_action' should be one of"),
        ({"contrasts": {"x": "contr.sum"}}, "contrasts apply only to factors"),
        ({"contrasts": {"g": np.eye(2)}}, "wrong number of contrast matrix rows"),
    ],
)
def test_bad_arguments(clean, arguments, words):
    with pytest.raises(LmpyError, match=words):
        lm(FORMULA, clean, **arguments)


def test_factor_insists_and_unused_columns_do_no_harm(clean):
    assert lm("y ~ factor(x)", clean.astype({"x": str})).rank == 10
    assert printed(pd.concat([clean, clean["x"].rename("z"), clean["y"].rename("z")], axis=1)) == printed(clean)


def test_a_series_may_have_more_labels_than_the_data(clean):
    fit = lm(FORMULA, clean[2:], weights=clean["x"], subset=clean["y"] > 4)
    pd.testing.assert_series_equal(fit.coef(), lm(FORMULA, clean[2:], weights="x", subset="y > 4").coef())


def test_periods_are_levels(clean):
    quarters = pd.PeriodIndex(["2024Q2", "2023Q4", "2024Q1"] * 4, freq="Q")
    assert list(lm("y ~ q", clean.assign(q=quarters)).coef().index) == ["(Intercept)", "q2024Q1", "q2024Q2"]


def test_only_the_default_index_is_printed_from_one(clean):
    def labels(data, **arguments):
        return printed(data, "y ~ x", **arguments).split("Residuals:\n")[1].split()[:4]

    assert labels(clean, subset="3:6") == ["3", "4", "5", "6"]
    assert labels(clean.set_axis(range(1947, 1959)), subset="3:6") == ["1949", "1950", "1951", "1952"]


def test_a_label_in_two_unicode_forms_is_refused():
    frame = pd.DataFrame({"y": [1.0, 2, 4, 8], "g": ["caf\u00e9", "cafe\u0301", "tea", "tea"]})
    with pytest.raises(LmpyError, match=r"column 'g' has .* in two Unicode forms"):
        lm("y ~ g", frame)
    assert lm("y ~ factor(g)", frame).rank == 3
    assert lm("y ~ g", frame.assign(g=frame["g"].str.normalize("NFC"))).coef().tolist() == pytest.approx([1.5, 4.5])


SMALL = {"y": [1, 2, 4, 3, 7], "x": [1, 2, 3, 4, 6]}
LONGER = pd.Series([1, 2, 3, 9, 9, 9, 4, 6])


@pytest.mark.parametrize(
    ("formula", "subset", "in_r"),
    [
        ("y ~ x", "x %in% k", [-0.1891892, 1.1216216]),
        ("y ~ I(x - mean(k))", None, [5.839527, 1.121622]),
        ("y ~ I(x - tail(k, 1))", None, [6.540541, 1.121622]),
    ],
)
def test_a_longer_series_is_not_cut_where_all_its_values_count(formula, subset, in_r):
    with pytest.raises(LmpyError, match=r"'k' has other rows than the data.*to_numpy"):
        lm(formula, SMALL, subset=subset, env={"k": LONGER})
    assert lm(formula, SMALL, subset=subset, env={"k": LONGER.to_numpy()}).coef().tolist() == pytest.approx(in_r)


def test_a_longer_series_is_matched_row_by_row():
    fit = lm("y ~ I(k - mean(x))", SMALL, env={"k": LONGER})
    assert fit.coef().equals(lm("y ~ I(k - mean(x))", SMALL | {"k": LONGER[:5]}).coef())


def test_a_column_that_is_a_dict_is_matched_by_its_keys(clean):
    assert printed(clean.to_dict()) == printed(clean)
    with pytest.raises(LmpyError, match=r"no value for row loc\[0\]"):
        lm("y ~ x", {"y": pd.Series(SMALL["y"]), "x": dict(enumerate(SMALL["x"], 1))})


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ([10**400, 1, 2, 3, 4], "too large"),
        ([10**400, 1.5, None, 3, 4], "too large"),
        (pd.Series([10**400, 1, 2, 3, 4], dtype=object), "too large"),
        (range(10**17), "does not fit in memory"),
        (pd.MultiIndex.from_arrays([range(5), range(5)]), "tuple|MultiIndex"),
    ],
)
def test_a_column_that_cannot_be_converted(column, words):
    with pytest.raises(LmpyError, match=words):
        lm("x ~ 1", {"x": column})
    with pytest.raises(LmpyError, match=words):
        lm("y ~ z", SMALL, env={"z": column})


@pytest.mark.parametrize(("ids", "subset"), [(pd.Series(SMALL["x"]), "x %in% k"), (pd.DataFrame(SMALL), "x %in% k$x")])
def test_repeated_row_labels_do_not_thin_a_set(ids, subset):
    with pytest.raises(LmpyError, match="'k' has other rows than the data"):
        lm("y ~ x", pd.DataFrame(SMALL, index=[0, 0, 1, 1, 2]), subset=subset, env={"k": ids})


def test_a_matrix_of_conditions_is_not_taken_for_row_numbers():
    with pytest.raises(LmpyError, match="not a matrix"):
        lm("y ~ x", SMALL, subset="cbind(x > 1, x > 3)")


def test_text_with_undecoded_bytes():
    labels = [each.decode(errors="surrogateescape") for each in (b"\xe9", b"\xe8", b"a", b"a", b"a")]
    with pytest.raises(LmpyError, match="'g' holds bytes that were never decoded"):
        lm("y ~ g", SMALL | {"g": labels})
