"""Every kind of frame gives the same fit, reads only what it must, and does not change afterwards."""

import collections
import dataclasses
import datetime
import pickle
from decimal import Decimal

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest

from lmpy import LmpyError, LmpyWarning, dataset, lm, vcov_cl

ROWS = 40
_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(_rng.normal(size=(ROWS, 3)), columns=list("yxz")).assign(g=list("cabd") * 10, secret="hunter2")
KINDS = {
    "pandas": lambda frame: frame.copy(),
    "dict": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pyarrow.Table.from_pandas,
    "batch": pyarrow.RecordBatch.from_pandas,
    "duckdb": lambda frame: duckdb.from_arrow(pyarrow.Table.from_pandas(frame)),
}
every_kind = pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)
same = pd.testing.assert_series_equal


@every_kind
def test_later_calls_find_the_other_columns(convert):
    fit, plain = lm("y ~ x", convert(FRAME)), lm("y ~ x", FRAME)
    same(fit.update(". ~ . + z + g").coef(), lm("y ~ x + z + g", FRAME).coef())
    assert str(fit.add1("~ . + z")) == str(plain.add1("~ . + z"))
    pd.testing.assert_frame_equal(vcov_cl(fit, "~ g"), vcov_cl(plain, "~ g"))
    same(fit.predict(convert(FRAME[:3])), plain.fitted()[:3])


@pytest.mark.parametrize("convert", [*KINDS.values(), lambda frame: dd.from_pandas(frame, 3)], ids=[*KINDS, "dask"])
@pytest.mark.parametrize("formula", ["y ~ x + g", "d$y ~ d$x"])
def test_a_pickle_holds_no_unused_column(convert, formula):
    fit = lm(formula, convert(FRAME), data_name="d")
    content = pickle.dumps(fit)
    assert b"hunter2" not in content and FRAME["z"].to_numpy()[:1].tobytes() not in content
    assert str(pickle.loads(content).update().summary()) == str(fit.summary())
    with pytest.raises(LmpyError, match="data="):
        pickle.loads(content).update(". ~ . + z")


@pytest.mark.parametrize("given_as", ["data", "env"])
def test_a_pickle_keeps_columns_in_their_places(given_as):
    frame = FRAME[["secret", "z", "y", "x"]]
    arguments = {"data": frame, "data_name": "d"} if given_as == "data" else {"env": {"d": frame}}
    fit = lm("d[, 3] ~ d[[4]]", **arguments)
    content = pickle.dumps(fit)
    assert b"hunter2" not in content
    same(pickle.loads(content).update().coef(), fit.coef())
    with pytest.raises(LmpyError, match="does not keep the column 'z'"):
        pickle.loads(content).update(". ~ . + d[, 2]")


@pytest.mark.filterwarnings("ignore:the data has been edited since the fit")
def test_changes_in_place_do_not_reach_a_fit():
    frames = [FRAME.copy(), {name: column.to_numpy(copy=True) for name, column in FRAME[list("yxz")].items()}]
    fits = [lm("y ~ x", frame) for frame in frames] + [lm("y ~ x", polars := pl.from_pandas(FRAME))]
    for name in "xz":
        frames[0].loc[0, name] = frames[1][name][0] = polars[0, name] = 99.0
    for fit in fits:
        same(fit.update(". ~ . + z").coef(), lm("y ~ x + z", FRAME).coef())


def test_a_lazy_frame_runs_once_for_the_columns_in_use():
    runs = []

    def counted(column):
        runs.append(column.name)
        return column

    columns = (pl.col(name).map_batches(counted, pl.Float64) for name in "yxz")
    fit = lm("y ~ x", pl.from_pandas(FRAME).lazy().with_columns(columns), weights="abs(x)")
    str(fit.summary())
    assert sorted(runs) == ["x", "y"]


def test_a_lazy_frame_may_reorder_its_rows_but_not_change_them():
    rng = np.random.default_rng(0)

    def rerun(change):
        return pl.from_pandas(FRAME).lazy().map_batches(change, projection_pushdown=False)

    fit = lm("y ~ x", rerun(lambda frame: frame[rng.permutation(ROWS)]))
    same(fit.update(". ~ . + z + g").coef(), lm("y ~ x + z + g", FRAME).coef())
    fit = lm("y ~ x", rerun(lambda frame: frame[rng.permutation(ROWS)[:20]]))
    with pytest.raises(LmpyError, match="other rows when it was run again for 'z'"):
        fit.update(". ~ . + z")


def test_a_failing_query_is_a_refusal():
    with pytest.raises(LmpyError, match="the data cannot be read"):
        lm("y ~ g", pl.from_pandas(FRAME).lazy().cast({"g": pl.Int8}))


@pytest.mark.parametrize("convert", [lambda d: d, pl.DataFrame.lazy, pl.DataFrame.to_arrow, lambda d: d.to_dict()])
def test_polars_categoricals_are_text_and_enums_unordered(convert):
    data = pl.from_pandas(FRAME).with_columns(e=pl.col("g").cast(pl.Enum(list("zdcba")))).cast({"g": pl.Categorical})
    assert list(lm("y ~ g", convert(data)).coef().index) == ["(Intercept)", "gb", "gc", "gd"]
    assert list(lm("y ~ e", convert(data)).coef().index) == ["(Intercept)", "ec", "eb", "ea"]


def test_a_duckdb_enum_keeps_its_order():
    data = KINDS["duckdb"](FRAME).select("y, g::enum('d', 'c', 'b', 'a') as e")
    assert list(lm("y ~ e", data).coef().index) == ["(Intercept)", "ec", "eb", "ea"]


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.LazyFrame, pyarrow.table, lambda d: KINDS["records"](objects(d))])
@pytest.mark.parametrize(
    ("cells", "term"),
    [
        ([2**60, 2**60 + 1, 5], "factor(v)"),
        ([1, 4, 2], "v"),
        ([True, False, True], "v"),
        (["b", "a", "C"], "v"),
        ([Decimal("1.5"), Decimal("2.5"), Decimal("7.5")], "v"),
        ([datetime.date(2024, 1, day) for day in (1, 2, 9)], "v"),
        ([datetime.datetime(2024, 1, 1, hour, tzinfo=datetime.UTC) for hour in (1, 2, 9)], "v"),
    ],
)
def test_column_types_beside_a_missing_value(convert, cells, term):
    data = {"y": [1.0, 5, 2, 3, 9, 4, 0], "v": [*cells, *cells, None]}
    same(
        lm(f"y ~ {term}", convert(data)).coef(),
        lm(f"y ~ {term}", pd.DataFrame(data | {"v": cells * 2 + cells[:1]})[:6]).coef(),
    )


def objects(columns):
    return pd.DataFrame(columns, dtype=object)


def test_an_arrow_table_keeps_the_index_of_its_pandas_frame(mtcars):
    same(lm("mpg ~ .", pyarrow.Table.from_pandas(mtcars)).resid(), lm("mpg ~ .", mtcars).resid())


def test_rows_as_new_data():
    fit, row = lm("y ~ x + g", FRAME), FRAME.iloc[7]
    same(fit.predict(row), fit.fitted()[7:8], check_index_type=False)
    shapes = collections.namedtuple("Row", "x g"), dataclasses.make_dataclass("Row", ["x", "g"])
    for record in (row, row.to_dict(), *(shape(row["x"], row["g"]) for shape in shapes)):
        assert fit.predict([record, {"g": "a"}]).tolist() == pytest.approx([fit.fitted()[7], np.nan], nan_ok=True)
    with pytest.raises(LmpyError, match=r"'x' is a column: use \.to_frame"):
        fit.predict(FRAME["x"])


y, x = np.arange(9.0), np.arange(9.0) ** 2


def test_inner_code_sees_the_variables_of_the_function_around_it():
    y, x = np.array([1, 2, 4.0]), np.array([1, 2, 3.0])  # noqa: F841

    def inner():
        return [lm("y ~ x").nobs() for _ in [0]]

    assert [*(lm("y ~ x").nobs() for _ in [0]), *inner(), *[(lambda: lm("y ~ x").nobs())() for _ in [0]]] == [3, 3, 3]
    assert [lm("y ~ x").nobs() for y, x in [([1, 3], [1, 2])]] == [2]


def test_a_generator_that_outlives_its_function_does_not_take_globals():
    def fits(y, x):
        return (lm("y ~ x") for _ in [0])

    with pytest.raises(LmpyError, match="'y' could be the global variable"):
        next(fits([1, 2, 4], [1, 2, 3]))
    assert next(lm("y ~ x").nobs() for _ in [0]) == 9


@pytest.mark.parametrize("twin", ["south", "South ", "\u00a0South", "South.", "Ｓｏｕｔｈ"])
def test_labels_that_look_alike(twin):
    data = {"y": [1, 4, 5, 2, 6, 7], "g": ["North", "South", twin] * 2}
    with pytest.warns(LmpyWarning, match="column 'g' has labels that look alike") as caught:
        assert lm("y ~ g", data).rank == 3
    assert "'South'" in str(caught[0].message) and repr(twin) in str(caught[0].message)
    assert lm("y ~ factor(g)", data).rank == 3


@pytest.mark.parametrize("nothing", [[], (), pd.DataFrame([])], ids=["list", "tuple", "frame"])
def test_no_rows_give_no_predictions(nothing):
    data = dataset("iris").assign(day=pd.date_range("2020", periods=150))
    fit = lm("Sepal.Length ~ poly(Petal.Width, k) + Species + factor(Sepal.Width > 3) + day", data, env={"k": 2})
    assert fit.predict(nothing).shape == (0,)
    assert fit.predict(nothing, interval="prediction").shape == (0, 3)


def test_an_unknown_mark_of_polars_is_noticed():
    table = pl.DataFrame({"y": [1, 2], "g": pl.Series(["b", "a"], dtype=pl.Categorical)}).to_arrow()
    assert lm("y ~ g", table).coef().index[1] == "gb"
    renamed = table.cast(table.schema.set(1, table.field("g").with_metadata({"polars.kind": "categorical"})))
    with pytest.raises(LmpyError, match=r"unknown mark 'polars\.kind'"):
        lm("y ~ g", renamed)
