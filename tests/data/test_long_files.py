"""A text file is read by R's rules, though pandas parses its numbers, and a long file in pieces."""

import warnings

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, read_data
from lmpy.data.files import delimited

CELLS = [
    *("", " ", "NA", " NA", "NA ", "nan", "NaN", "inf", "-Inf", "Infinity", "TRUE", "True", "None", "n/a", "Total"),
    *("7", "+7", "-0", "007", " 7", "7 ", "\t7", "7\xa0", "1.5", "1,5", "1.234", "1,234", ".5", "5.", "-99", "-99.0"),
    *("1e3", "1E-400", "1e400", "1e", "1d3", "0x1A", "1_0", "- 1", "--1", "1 000", "٣", "#", "\n", "\r"),
    *('"7"', '"7"7', '"a,b"', '"a;b"', '"a\nb"', '"', 'a"b', '"a""b"', '""', ",", ";"),
    *("9007199254740993", "9223372036854775808", "-9223372036854775808", "-" + "9" * 25),
]


def random_file(rng):
    sep, mark = [(",", "."), (";", ","), (";", "."), ("\t", ".")][rng.integers(4)]
    makers = [
        lambda: repr(float(rng.normal() * 10.0 ** rng.integers(-20, 18))).replace(".", mark),
        lambda: str(rng.integers(100)),
        lambda: f"{rng.uniform(1, 9):.3f}".replace(".", mark),
        lambda: str(rng.choice(["a", '"b"', "NA", ""])),
        lambda: "",
    ]
    kinds = [0, *rng.integers(len(makers), size=rng.integers(4))]
    rows = [[makers[kind]() for kind in kinds] for _ in range(12)]
    header, naming = [f"v{j}" for j in range(len(kinds))], rng.integers(4)
    if naming < 2:
        rows, header = [[f'"r{i}"', *row] for i, row in enumerate(rows)], ['""'] * naming + header
    for _ in range(rng.integers(3)):
        row = rows[rng.integers(len(rows))]
        row[rng.integers(len(row))] = CELLS[rng.integers(len(CELLS))]
    if rng.random() < 0.2:
        rows[rng.integers(5, 12)] = [header, [""] * len(rows[0]), rows[0][:-1], rows[0], [*rows[0], "1"]][
            rng.integers(5)
        ]
    options = [{}, {}, {}, {"na": ["-99", "NA"]}, {"na": "n/a"}, {"decimal": mark}][rng.integers(6)]
    return ["\n", "\r\n"][rng.integers(2)].join(map(sep.join, [header, *rows])), options


def outcome(path, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return read_data(path, **options), [str(each.message) for each in caught]
        except LmpyError as error:
            return pd.DataFrame(), [str(error)]


def test_pandas_numbers_and_pieces_change_nothing(tmp_path, monkeypatch, count=150):
    rng = np.random.default_rng(0)
    path = tmp_path / "d.csv"
    for _ in range(count):
        text, options = random_file(rng)
        path.write_bytes(text.encode())
        with monkeypatch.context() as patch:
            patch.setattr(delimited.DelimitedRecords, "_numbers", lambda *given, **named: None)
            expected, said = outcome(path, options)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_PARSED_BYTES", 200)
            patch.setattr(delimited, "_SCANNED_BYTES", 151)
            found, messages = outcome(path, options)
        assert messages == said, text
        pd.testing.assert_frame_equal(found, expected, check_exact=True, obj=repr(text))


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("007", "x", ["007", "x"]),
        ("1", "2.5", [1, 2.5]),
        ("1", "NA", [1, pd.NA]),
        ("NA", "9007199254740993", [pd.NA, 2**53 + 1]),
        ("1", "9" * 20, ["1", "9" * 20]),
        ("TRUE", "True", ["TRUE", "True"]),
        ("a", '" a"', ["a", " a"]),
    ],
)
def test_the_last_row_can_decide_the_type_of_a_column(tmp_path, first, last, expected):
    (tmp_path / "d.csv").write_text("y,x\n" + f"1,{first}\n" * 100 + f"1,{last}\n")
    assert read_data(tmp_path / "d.csv")["x"].tolist()[-2:] == expected


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ",")])
def test_every_digit_of_a_long_file_is_kept(tmp_path, sep, decimal):
    rng = np.random.default_rng(1)
    ids = pd.array([None, *range(2**60, 2**60 + 2999)], "Int64")
    frame = pd.DataFrame({"x": rng.normal(size=3000) * 10.0 ** rng.integers(-30, 17, 3000), "id": ids})
    frame.to_csv(tmp_path / "d.csv", sep=sep, decimal=decimal, index=False)
    pd.testing.assert_frame_equal(read_data(tmp_path / "d.csv"), frame, check_exact=True)
