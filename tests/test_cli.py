"""The command, and files as people save them."""

import io
import subprocess
import sys

import pytest

from lmpy.cli import main
from tests.cases import DATA
from tests.testing.test_testing import BY_ID, SUMMARY

CLEAN = "y,x,g\n1.5,1,None\n2.25,2,null\n3.5,4,é\n4.75,3,None\n5.5,7,null\n7.25,6,é\nNA,8,é\n9.5,9,None\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def run(capsys):
    def run(*arguments):
        code = main([str(each) for each in arguments])
        printed = capsys.readouterr()
        return code, printed.out + printed.err

    return run


@pytest.fixture
def read(run, tmp_path):
    def read(content, *options, formula="y ~ x + g"):
        (tmp_path / "d.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run(formula, tmp_path / "d.csv", *options)

    return read


def test_the_main_job_in_a_process_of_its_own():
    done = subprocess.run([sys.executable, "-m", "lmpy", "mpg ~ wt + hp", "mtcars"], capture_output=True, check=True)
    assert done.stdout.decode().replace("\r\n", "\n") == SUMMARY


def test_import_leaves_the_slow_libraries_alone():
    code = "from lmpy import *; import sys; "
    code += "print(*{'scipy.stats', 'matplotlib', 'dask', 'tabulate', 'pyuca'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_options(run, mtcars, tmp_path):
    assert run("mpg ~ wt + hp", DATA / "mtcars.csv") == (0, SUMMARY)
    mtcars.to_parquet(tmp_path / "mtcars.parquet")
    assert run("mpg ~ wt + hp", tmp_path / "mtcars.parquet", "--plot", tmp_path / "p.png") == (0, SUMMARY)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert run("mpg ~ wt + qsec", "mtcars", "--weights", "1/disp")[1] == BY_ID["summary-mtcars-05"]["prints"]
    assert run("mpg ~ wt", "mtcars", "--subset", "cyl == 6")[1] == BY_ID["summary-mtcars-45"]["prints"]
    assert run("mpg ~ wt + hp", "mtcars", "--show", "anova")[1] == BY_ID["anova-mtcars-01"]["prints"]
    assert "(Intercept) 33.450500 41.119753" in run("mpg ~ wt", "mtcars", "--show", "confint")[1]
    for style, mark in (("markdown", "| Normality"), ("latex", r"\toprule"), ("html", "<table")):
        assert mark in run("mpg ~ wt", "mtcars", "--show", "diagnose", "--format", style)[1]


def test_check_exit_codes(run, tmp_path):
    (tmp_path / "r.txt").write_text(SUMMARY, "utf-8")
    assert run("mpg ~ wt + hp", "mtcars", "--check", tmp_path / "r.txt")[0] == 0
    assert run("mpg ~ wt + hp", "mtcars", "--subset", "cyl > 4", "--check", tmp_path / "r.txt")[0] == 1
    for bad in (
        ["mpg ~", "mtcars"],
        ["mpg ~ wt", "mtcar"],
        ["mpg ~ wt", tmp_path],
        ["mpg ~ wt", "mtcars", "--check", tmp_path / "none"],
        ["mpg ~ wt", "mtcars", "--plot", tmp_path / "no/p.png"],
    ):
        code, text = run(*bad)
        assert (code, text[:6]) == (2, "lmpy: ")


def test_one_command_of_a_log(run, tmp_path):
    other = BY_ID["summary-mtcars-45"]["prints"]
    (log := tmp_path / "r.Rout").write_text(f"> summary(fit)\n{other}> 1\n[1] 1\n> summary(fit)\n{SUMMARY}", "utf-8")
    arguments = ("mpg ~ wt + hp", "mtcars", "--check", log, "--command", "summary(fit)", "--occurrence")
    assert [run(*arguments, occurrence)[0] for occurrence in (1, 2, 3)] == [1, 0, 2]
    assert run("mpg ~ wt + hp", "mtcars", "--command", "summary(fit)")[0] == 2


def test_a_family(run):
    code, text = run("am ~ wt", "mtcars", "--family", "binomial")
    assert code == 0 and "wt            -4.024      1.436  -2.801  0.00509 **" in text
    assert run("am ~ wt", "mtcars", "--family", "binomal")[0] == 2


def test_none_and_null_are_levels(read):
    code, text = read(CLEAN)
    assert code == 0 and "gNone" in text and "gnull" in text and "(1 observation deleted" in text


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace(",", " , ").replace("\n", " \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("NA", ""),
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        "".join(f'"{i or ""}",{line}\n' for i, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_files_that_need_no_option(read, content):
    assert read(content, formula="y ~ .") == read(CLEAN, formula="y ~ .")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.replace(",", "\t").replace(".", ","), ["--decimal", ",", "--sep", "tab"]),
        (CLEAN.replace(",", "  "), ["--sep", "whitespace"]),
        (CLEAN.replace("NA,8", "9,n/a"), ["--na", "n/a", "--na", "?"]),
        ("My study\n" + CLEAN, ["--skip", "1"]),
        ("My study,,\n" + CLEAN, ["--skip", "1"]),
        (CLEAN.encode("cp1252"), ["--encoding", "cp1252"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (CLEAN + "1,2,\n", ["--blank", "missing", "--subset=-9"]),
    ],
)
def test_files_that_need_an_option_say_which(read, content, options):
    code, text = read(content)
    assert code == 2 and options[0] in text
    assert read(content, *options)[1].split("Residuals")[1] == read(CLEAN)[1].split("Residuals")[1]


def test_a_column_of_few_decimal_commas_is_not_taken_as_a_factor(read):
    content = "y\tx\n" + "".join(f"{i}\t{i % 2},5\n" for i in range(20))
    code, text = read(content, formula="y ~ x")
    assert code == 2 and "--decimal" in text and "'0,5'" in text
    assert read(content, formula="y ~ factor(x)")[0] == 0


def test_dates_with_points_get_advice_on_dates(read):
    code, text = read("y,x\n1,02.01.2023\n2,03.01.2023\n4,04.01.2023\n", formula="y ~ x")
    assert code == 2 and "as.Date" in text and "decimal" not in text


def test_standard_input_without_a_header(run, read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SEMICOLONS.partition("\n")[2].encode())))
    code, text = run("V1 ~ V2 + V3", "-", "--no-header", "--sep", ";", "--decimal", ",")
    assert code == 0 and text.split("Residual standard")[1] == read(CLEAN)[1].split("Residual standard")[1]


def test_an_object_of_an_rdata_file(run):
    code, text = run("y ~ dose", DATA.parent / "files/several.RData", "--name", "trial")
    assert code == 0 and "data = trial" in text and "dose.L" in text


def test_names_as_read_csv_makes_them_and_repeated_names(read):
    assert "\nmy.x " in read(CLEAN.replace("x", "my x"), formula="y ~ my.x")[1]
    assert "more than one column called 'x'" in read(CLEAN.replace("g", "x"), formula="y ~ x")[1]


@pytest.mark.parametrize(
    ("formula", "data", "options", "call"),
    [
        ("Reaction ~ Days + (Days | Subject)", "sleepstudy", [], "REML criterion at convergence: 1743.6"),
        ("breaks ~ wool", "warpbreaks", ["--family", "negative.binomial"], "glm.nb(formula = breaks ~ wool"),
        ("breaks ~ wool", "warpbreaks", ["--family", "negative.binomial(link = sqrt)"], "link = sqrt"),
        ("breaks ~ wool", "warpbreaks", ["--family", "negative.binomial(2)"], "Negative Binomial(2) family"),
        ("Sat ~ Infl", "housing", ["--weights", "Freq", "--family", 'ordinal(link = "probit")'], 'method = "probit"'),
        ("Sat ~ Infl", "housing", ["--weights", "Freq", "--family", "multinomial"], "multinom(formula = Sat ~ Infl"),
    ],
)
@pytest.mark.filterwarnings("ignore:tests made without re-estimating")
def test_the_formula_and_the_family_choose_the_model(run, formula, data, options, call):
    code, printed = run(formula, data, *options)
    assert code == 0 and call in " ".join(printed.split())
    for show in ("anova", "confint", "diagnose"):
        code, printed = run(formula, data, *options, "--show", show)
        assert code == 0, printed


def test_a_mixed_model_takes_no_family(run):
    code, printed = run("am ~ wt + (1 | cyl)", "mtcars", "--family", "binomial")
    assert code == 2 and "takes no --family" in printed


def test_rows_have_the_labels_that_read_data_gives(tmp_path, capsys):
    path = tmp_path / "line.csv"
    path.write_text("x,y\n" + "".join(f"{x},{x % 3 + 50 * (x == 11)}\n" for x in range(12)))
    assert main(["y ~ x", str(path), "--show", "diagnose"]) == 0
    assert "loc[11]" in capsys.readouterr().out
