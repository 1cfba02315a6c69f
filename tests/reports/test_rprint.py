"""R's bytes are in fixtures/cases/reports.toml; here is what R has no twin for."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from lmpy import LmpyError, lm, rprint


def test_any_frame_prints_as_a_data_frame(capsys):
    rprint(pl.DataFrame({"x": [1.5, None], "g": ["a", "b"]}))
    assert capsys.readouterr().out == "    x g\n1 1.5 a\n2  NA b\n"


def test_a_result_prints_as_itself_with_the_digits(capsys, mtcars):
    rprint(lm("mpg ~ wt", mtcars), digits=10)
    assert "37.285126" in capsys.readouterr().out


def test_a_long_vector_is_cut_where_r_cuts_it(capsys):
    rprint(np.zeros(3_000_000))
    assert capsys.readouterr().out.endswith('getOption("max.print") -- omitted 2900001 entries ]\n')


@pytest.mark.parametrize("given", [object(), [[1, 2], [3]], {1, 2}])
def test_other_objects_are_refused(given):
    with pytest.raises(LmpyError, match="rprint takes"):
        rprint(given)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (pl.Series([1.5, None]), "[1] 1.5  NA\n"),
        (np.ma.array([1.5, 2], mask=[False, True]), "[1] 1.5  NA\n"),
        (pd.array([datetime.date(2020, 1, 2)], "date32[pyarrow]"), '[1] "2020-01-02"\n'),
    ],
)
def test_other_libraries_columns(capsys, given, text):
    rprint(given)
    assert capsys.readouterr().out == text


def test_nine_rows_get_the_margin_that_r_gives_them(capsys):
    rprint(np.arange(1, 10)[:, None])
    assert capsys.readouterr().out.startswith("      [,1]\n [1,]    1\n")
