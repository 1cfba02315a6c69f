"""A long text file is read as a short one is, though pandas reads its numbers."""

import warnings

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, read_data
from lmpy.data.files import delimited

CELLS = [
    *("", " ", "NA", " NA", "NA ", "nan", "NaN", "inf", "-Inf", "Infinity", "TRUE", "True", "None", "n/a", "Total"),
    *("7", "+7", "-0", "007", " 7", "7 ", "\t7", "7\xa0", "1.5", "1,5", "1.234", "1,234", ".5", "5.", "-99", "-99.0"),
    *("1e3", "1E-400", "1e400", "1e", "1d3", "0x1A", "1_0", "- 1", "--1", "1 000", "٣", "\ufeff1", "#", "\n", "\r"),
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


def test_the_length_of_a_file_changes_nothing(tmp_path, monkeypatch, count=400):
    rng, path, tables, extended = np.random.default_rng(0), tmp_path / "d.csv", [], delimited.extended
    monkeypatch.setattr(delimited, "extended", lambda *given: tables.append(extended(*given)) or tables[-1])
    monkeypatch.setattr(delimited, "_HEAD", 5)
    for _ in range(count):
        text, options = random_file(rng)
        path.write_bytes(text.encode())
        monkeypatch.setattr(delimited, "_LONG", 99)
        expected, said = outcome(path, options)
        monkeypatch.setattr(delimited, "_LONG", 0)
        found, messages = outcome(path, options)
        assert messages == said, text
        pd.testing.assert_frame_equal(found, expected, check_exact=True, obj=repr(text))
    assert sum(table is not None for table in tables) > count / 3


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ",")])
def test_every_digit_of_a_long_file_is_kept(tmp_path, sep, decimal):
    rng = np.random.default_rng(1)
    ids = pd.array([None, *range(2**60, 2**60 + 2999)], "Int64")
    frame = pd.DataFrame({"x": rng.normal(size=3000) * 10.0 ** rng.integers(-30, 17, 3000), "id": ids})
    frame.to_csv(tmp_path / "d.csv", sep=sep, decimal=decimal, index=False)
    pd.testing.assert_frame_equal(read_data(tmp_path / "d.csv"), frame, check_exact=True)
