"""A file gives the model that R fits to it, or an error that names the cause."""

import csv
import gzip
import io
import json
import lzma
import pickle
import struct
import sys
import warnings
import zipfile
from itertools import groupby

import numpy as np
import pandas as pd
import polars
import pytest

from lmpy import LmpyError, LmpyWarning, lm, read_data
from tests.cases import DATA

FILES = DATA.parent / "files"
SAMPLES = sorted(path for path in FILES.iterdir() if path.name not in ("write.R", "expected.csv"))
with (FILES / "expected.csv").open(encoding="utf-8") as file:
    EXPECTED = {
        model: {row[4]: float(row[5].replace("NA", "nan")) for row in rows}
        for model, rows in groupby(list(csv.reader(file))[1:], lambda row: tuple(row[:4]))
    }


def read(text, **options):
    return read_data(io.BytesIO(text if isinstance(text, bytes) else text.encode()), **options)


def cells(frame):
    return {name: [None if pd.isna(cell) else cell for cell in column] for name, column in frame.items()}


@pytest.mark.parametrize("model", EXPECTED, ids=" ".join)
def test_a_file_gives_the_model_that_r_fits(model):
    name, options, formula, rows = model
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "contrasts dropped|column '(day|slip)' has", LmpyWarning)
        data = read_data(FILES / name, **json.loads(options))
        found = lm(formula, data.dropna(subset="site").query(rows) if rows else data).coef()
    assert list(found.index) == list(EXPECTED[model])
    np.testing.assert_allclose(found, list(EXPECTED[model].values()), rtol=1e-7)


def test_row_names_zones_and_na_of_an_rds_file():
    trial = read_data(FILES / "trial.rds")
    assert trial.index[:2].tolist() == ["plot1", "plot2"] and str(trial["at"].dt.tz) == "Europe/Oslo"
    assert trial.isna().sum().tolist() == [0, 1, 0, 1, 1, 1, 1, 1, 1, 1, 0] and "NA" in set(trial["note"])
    assert trial["site"].cat.categories.tolist() == ["west", "nörd", "east", "unused"]
    rich = read_data(FILES / "rich.rds")
    assert rich.index[:2].tolist() == [3, 4] and {"basisa", "basisb"} < set(rich)
    with pytest.raises(LmpyError, match=r"invalid type \(list\) for variable 'cells'"):
        lm("y ~ cells", rich)


def test_a_workspace_may_hold_anything_beside_its_frame():
    assert cells(read_data(FILES / "workspace.RData")) == {"y": [1.5, 2, 4], "pad": [" a", "a", None]}


def test_a_span_of_time_in_an_spss_file_is_its_seconds():
    assert cells(read_data(FILES / "spans.sav")) == {"span": [90, 108_000, None]}


def test_long_vectors_of_text_in_an_rds_file():
    coded = cells(read_data(FILES / "coded.rds"))
    assert coded["quoted"] == ["“a”", "€", "b"] * 20
    assert coded["nine"] == ["nine long", "", "\tx", None, "nörd"] * 12
    assert coded["tab"] == ["\t", "a\t", "x" * 4105] * 20


def test_whole_numbers_with_missing_values_in_a_stata_file():
    assert read_data(FILES / "formats.dta")["count"].dtype == "Int64"


@pytest.mark.filterwarnings("ignore:column 'slip' has numbers")
def test_a_sheet_with_dates_among_numbers():
    with pytest.warns(LmpyWarning, match="'day' has the number 44265 among times; it is read as 2021-03-10"):
        sheet = read_data(FILES / "times.xlsx")
    assert (sheet["day"] - pd.Timestamp("2021-03-01", tz="UTC")).dt.days.tolist() == [i * i for i in range(8)]
    assert cells(sheet)["dose"][:4] == [0, 1.5, None, 4.5]
    for name in ("slip", "coded"):  # One date among numbers, and 99 among dates
        with pytest.raises(LmpyError, match=f"column '{name}' mixes"):
            lm(f"y ~ {name}", sheet)


@pytest.mark.filterwarnings("ignore:column '(day|slip)' has")
def test_na_among_the_labels_of_a_sheet_is_missing_if_the_user_says_so():
    assert cells(read_data(FILES / "times.xlsx", na="NA"))["region"][:3] == ["EU", None, "AS"]


def test_a_folder_that_polars_partitioned(tmp_path):
    columns = {"x": [1.5, 2, 3], "k": [4, 4, 6], "g": ["007", "007", "8"]}
    polars.DataFrame(columns, strict=False).write_parquet(tmp_path / "parts", partition_by=["k", "g"])
    assert cells(read_data(tmp_path / "parts")) == columns


def test_stored_contrasts_follow_their_column():
    rich = read_data(FILES / "rich.rds")[["y", "site"]].rename(columns={"site": "g"})
    moved = pd.concat([rich[:9], rich[9:]]).merge(pd.DataFrame({"z": [1]}), how="cross")
    for data in (moved, pickle.loads(pickle.dumps(rich)), dict(rich.items())):
        assert list(lm("y ~ g", data).coef().index) == ["(Intercept)", "g1", "g2"]
    assert "geast" in lm("y ~ g", rich, contrasts={"g": "contr.treatment"}).coef()
    with pytest.warns(LmpyWarning, match="contrasts dropped from factor g due to missing levels"):
        lm("y ~ g", rich, subset="g != 'west'")


def test_the_format_shows_in_the_bytes(tmp_path, monkeypatch):
    for name in ("trial.rds", "ascii.rds", "labelled.dta", "labelled.sav", "plain.csv.gz"):
        (tmp_path / "d.csv").write_bytes(content := (FILES / name).read_bytes())
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        for source in (tmp_path / "d.csv", "-"):
            pd.testing.assert_frame_equal(read_data(source), read_data(FILES / name))


def test_parquet_files_and_folders(tmp_path, mtcars):
    frame = mtcars.assign(g=pd.Categorical(mtcars["gear"].map({3: "c", 4: "a", 5: "b"}), list("cab"), ordered=True))
    frame.to_parquet(tmp_path / "one.parquet")
    pd.testing.assert_frame_equal(read_data(tmp_path / "one.parquet"), frame)
    for part in range(12):
        (folder := tmp_path / "many" / f"k={part // 6}").mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"x": [part if part < 11 else 11.5]}).to_parquet(folder / f"part.{part}.parquet")
    assert cells(read_data(tmp_path / "many")) == {"x": [*range(11), 11.5], "k": [0] * 6 + [1] * 6}
    types = {"c": polars.Categorical, "e": polars.Enum(["lo", "hi"])}
    polars.DataFrame({"c": ["lo", "hi"], "e": ["hi", "lo"]}).cast(types).write_parquet(tmp_path / "polars.parquet")
    data = read_data(tmp_path / "polars.parquet").assign(y=[1, 2])
    assert [lm(f"y ~ {name}", data).coef().index[1] for name in "ce"] == ["clo", "ehi"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a;b\n1,5;2\n3;4,25\n", {}, {"a": [1.5, 3], "b": [2, 4.25]}),
        ("a;b\n1.5;2.125\n", {}, {"a": [1.5], "b": [2.125]}),
        ("a;b\n1,234;x\n", {}, {"a": [1.234], "b": ["x"]}),
        ("a;b\n1.234;x\n", {"sep": ";"}, {"a": [1.234], "b": ["x"]}),
        ("mass, kg;b\n1,5;2\n2,5;3\n", {}, {"mass..kg": [1.5, 2.5], "b": [2, 3]}),
        ("a;b,c\n1,2\n3,4\n", {}, {"a.b": [1, 3], "c": [2, 4]}),
        ("1,5;2,5\n3,5;4,5\n", {"header": False}, {"V1": [1.5, 3.5], "V2": [2.5, 4.5]}),
        ("sep=;\na;b\n1;2\n", {}, {"a": [1], "b": [2]}),
        ("a\tb\n\t1\n2\t\n", {}, {"a": [None, 2], "b": [1, None]}),
        ("a,b\n1,2,\n1,4,\n", {}, {"a": [1, 1], "b": [2, 4]}),
        ("a,b\r1,2\r3\r", {}, {"a": [1, 3], "b": [2, None]}),
        ('a,b\n1,"two\nlines, here"\n2,5" disk\n', {}, {"a": [1, 2], "b": ["two\nlines, here", '5" disk']}),
        ("a,b,c\nTrue,T,None\nFalse,NA,\n", {}, {"a": ["True", "False"], "b": [True, None], "c": ["None", ""]}),
        ("a,b\n1_0,-Inf\n１,1e3\n", {}, {"a": ["1_0", "１"], "b": [-np.inf, 1000]}),
        ("a,b\n9007199254740993,x\nNA,y\n", {}, {"a": [2**53 + 1, None], "b": ["x", "y"]}),
        ("a\n123456789012345678901\n", {}, {"a": ["123456789012345678901"]}),
        ("a,b\n-99,NA\n1,.\n", {"na": ["-99", "."]}, {"a": [None, 1], "b": ["NA", None]}),
        ('" n ",g\n" 1.5"," a"\n" NA", "a "\n2, a \n', {}, {"n": [1.5, None, 2], "g": [" a", "a ", "a"]}),
        ('a,b\n1,"x,"" y"\n2,"5"" "\n', {}, {"a": [1, 2], "b": ['x," y', '5" ']}),
        ('"a" "b"\n"1" 2 "x;y "\n"2" 3 "q\\"r"\n', {}, {"a": [2, 3], "b": ["x;y ", 'q"r']}),
        ('""\tv\nr\t1\ns\t2\n', {}, {"v": [1, 2]}),
        ('a§b\n1§"x§y"\n', {"sep": "§"}, {"a": [1], "b": ["x§y"]}),
        ("a,b\n-99,1\n-99.0,\n", {"na": "-99"}, {"a": [None, -99], "b": [1, None]}),
        ("a b,a.b,2,if\n1,2,3,4\n", {}, {"a.b.1": [1], "a.b": [2], "X2": [3], "if.": [4]}),
        ('# note\na b\n\'x y\' "p \\"q" # end\n', {"sep": "whitespace"}, {"a": ["x y"], "b": ['p "q']}),
    ],
)
def test_text(text, options, expected):
    assert cells(read(text, **options)) == expected


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ('a,b,c\nx,1,2\n",3,4\n",5,6\n', {}, "stray quote in line 3"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w"\n', {}, "stray quote in line 3"),
        ('title\na,b\n1,"x\nmore\n', {"skip": 1}, "stray quote in line 3"),
        ('a b\n1 "x\n', {"sep": "whitespace"}, "stray quote in line 2"),
        ("a b c\n1 2 3\n4 5\n", {"sep": "whitespace"}, "line 3 has 2 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", {}, "line 3 has 3 cells"),
        ("a,b\n1,5,2\n2,3\n3,5,4\n", {}, "line 2 has 3 cells"),
        ("a,b\n1,5,2\n1,7,3\n", {}, "duplicate 'row.names'"),
        ("a\n1,5\n2,5\n", {}, "line 1 has 1 cell, and line 2 2"),
        ("a b\n1 2\n", {}, 'sep="whitespace"'),
        ("1.5,2\n3,4\n", {}, "header=False"),
        ("a;b\n1.234;2,5\n", {}, "'1.234' in line 2.*decimals or thousands"),
        ('a,b\n\n1,"x\ny"\n,\n2,z,3\n4,w\n', {}, "line 6 has 3 cells"),
        ("a,b\n1,2\na,b\n", {}, "header again in line 3"),
        ("a,b\n", {}, "at least one row"),
        ("", {}, "it is empty"),
        ("a\né\n".encode("cp1252"), {}, "line 2 is not utf-8 text.*encoding="),
        (b"\x89PNG\0", {}, "no R, Excel"),
        ("a\nx\0y\n", {}, "line 2 has a zero byte"),
        (b"PK\3\4", {}, "no spreadsheet"),
        (gzip.compress(b"a\n1\n")[:-6], {}, "ended before"),
        ("a\n1\n", {"encoding": "rot13"}, "no text encoding"),
        ("a\n1\n", {"name": "x"}, "'name' cannot apply"),
        ("a\n1\n", {"sep": "::"}, "one character"),
        ("a\n1\n", {"na": -99}, "'na' must be text"),
        ((FILES / "trial.rds").read_bytes(), {"skip": 1}, "an R data file, to which 'skip' cannot apply"),
        ((FILES / "several.RData").read_bytes(), {}, "data frames trial, plain, table. Pick one"),
        ((FILES / "several.RData").read_bytes(), {"name": "trail"}, "Did you mean 'trial'"),
        ((FILES / "trial.xlsx").read_bytes(), {}, r"sheet 'notes'.*\(notes, data\)"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_the_cause(text, options, words):
    with pytest.raises(LmpyError, match=words):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("g,a,b\nx,1,7\ny,2,8\nz,4,9\nTotal,7,\n", "line 5 holds the sums"),
        ("g,a,b\nx,1,7\ny,2,8\nz,4.5,9\nAll,7.5,24\n", "line 5 holds the sums"),
        ("a,b\n.,x\n1,y\n", r"column 'a' is text only for its '\.'.*na="),
        ("a\tb\n1\tx\n1,5\ty\n", "comma in '1,5'.*decimal="),
        ("a,b\n(1.5),x\n2-,y\n", r"text for its '\(1.5\)'"),
        ("a,b\nabout 1,x\n1.5,y\n2.5,z\n", "has numbers, but is text for its 'about 1'"),
        ("a,b\n−1,x\n1,y\n", "text for its '−1'"),
        ('a,b\n"1,200.5",x\n1,y\n', "text for its '1,200.5'"),
    ],
)
def test_what_r_would_misread_silently_gets_a_warning(text, words):
    with pytest.warns(LmpyWarning, match=words):
        read(text)


def test_a_missing_file_and_a_missing_library(tmp_path, monkeypatch):
    with pytest.raises(LmpyError, match="No such file"):
        read_data(tmp_path / "none.csv")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(LmpyError, match=r"needs pyreadstat.*lmpy\[files\]"):
        read_data(FILES / "labelled.dta")


def test_a_small_file_cannot_fill_the_memory():
    with pytest.raises(LmpyError, match="unpacks to over"):
        read(lzma.compress(bytes(65 << 20), preset=0))
    content = gzip.decompress((FILES / "trial.rds").read_bytes())
    with pytest.raises(LmpyError, match="a sequence of 2,000,000,000 numbers"):
        read(content.replace(struct.pack(">3d", 30, 1, 1), struct.pack(">3d", 2e9, 1, 1)))
    with pytest.raises(LmpyError, match="longer than the file"):
        read(b"X\n" + struct.pack(">6i", 2, 0x40503, 0x20300, 21, 2**28, 254))


def test_a_small_sheet_or_parquet_file_cannot_fill_the_memory():
    with zipfile.ZipFile(FILES / "trial.xlsx") as book, zipfile.ZipFile(stray := io.BytesIO(), "w") as copy:
        for name in book.namelist():
            far = b'<row r="300000"><c r="J300000"><v>1</v></c></row></sheetData>'
            copy.writestr(name, book.read(name).replace(b"</sheetData>", far))
    with pytest.raises(LmpyError, match="spans 300,000 rows"):
        read(stray.getvalue(), name="data")
    with pytest.raises(LmpyError, match="9,000,000 rows, far more"):
        read(pd.DataFrame({"x": np.zeros(9_000_000, bool)}).to_parquet(row_group_size=10**7, compression="gzip"))


@pytest.mark.parametrize(("at", "byte"), [(212, 34), (310, 10), (416, 9), (308, 8), (322, 1)])
def test_an_spss_file_that_would_crash_its_library_is_refused(at, byte):
    content = bytearray((FILES / "labelled.sav").read_bytes())
    content[at] = byte
    with pytest.raises(LmpyError, match="do not suit their widths or their value labels"):
        read(bytes(content))


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(content))
        insert = rng.choice(np.frombuffer(b'\0\1\xff\x7f\x10"\n,;\t 1', np.uint8), rng.integers(3)).tobytes()
        content[at : at + (len(insert) if rng.random() < 0.8 else rng.integers(9))] = insert
    return bytes(content)


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_damaged_file_gives_a_frame_or_a_refusal(path):
    content, rng = path.read_bytes(), np.random.default_rng(0)
    content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    for _ in range(25):
        try:
            assert isinstance(read(damaged(content, rng)), pd.DataFrame)
        except LmpyError as error:
            assert str(error).startswith("cannot read")
