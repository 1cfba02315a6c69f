import numpy as np
import pandas as pd
import pytest
from docx import Document

from lmpy import LmpyError, effect_sizes, frame_table, lm


def cells(table):
    document = Document()
    table.to_docx(document)
    (only,) = document.tables
    return [[cell.text for cell in row.cells] for row in only.rows]


def test_numbers_are_rounded_and_none_is_hidden():
    frame = pd.DataFrame(
        {
            "term": ["<b>", None, "c"],
            "df": [1.0, 28.0, np.nan],
            "estimate": [1.23456, 0.000234, -1e-17],
            "n": pd.array([1, None, 3], "Int64"),
            "limit": [np.inf, 0.5, 0],
            "p.value": [0.04567, 1e-9, np.nan],
        }
    )
    assert cells(frame_table(frame, digits=2)) == [
        list(frame),
        ["<b>", "1", "1.23", "1", "Inf", "0.046"],
        ["", "28", "0.00023", "", "0.50", "<0.001"],
        ["c", "", "0.00", "3", "0.00", ""],
    ]
    pd.testing.assert_frame_equal(frame_table(frame).to_frame(), frame)


def test_the_index_names_the_rows(mtcars):
    sizes = effect_sizes(lm("mpg ~ wt", mtcars))
    assert cells(frame_table(sizes))[1][:2] == ["wt", "0.753"]
    means = mtcars.groupby(["am", "vs"])["mpg"].mean()
    assert cells(frame_table(means, digits=2))[:2] == [["am", "vs", "mpg"], ["0", "0", "15.05"]]
    assert r"\label{tab:sizes}" in frame_table(sizes, caption="Sizes", label="tab:sizes").to_latex()


def test_what_is_no_frame_is_refused(mtcars):
    with pytest.raises(LmpyError, match="exports itself"):
        frame_table(lm("mpg ~ wt", mtcars).anova())
    with pytest.raises(LmpyError, match="empty"):
        frame_table(mtcars[:0])
