"""Every example in the docstrings, the README and the manual runs, and prints what it says."""

import doctest
import importlib
import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import lmpy.testing
from docs.build import members, prose, reference
from lmpy.cli import main
from lmpy.expressions.functions.table import FUNCTIONS

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "fixtures/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PUBLIC = {name: getattr(lmpy, name) for name in lmpy.__all__}
NAMED = [*PUBLIC.values(), *(getattr(lmpy.testing, name) for name in lmpy.testing.__all__)]
METHODS = [member for each in NAMED if isinstance(each, type) for member in members(each).values()]
FUNCTIONS_AND_METHODS = list(dict.fromkeys(filter(inspect.isfunction, [*NAMED, *METHODS])))
MODULES = [each.name for each in pkgutil.walk_packages(lmpy.__path__, "lmpy.") if each.name != "lmpy.__main__"]
DOCTESTS = [
    test
    for name in MODULES
    for test in doctest.DocTestFinder().find(importlib.import_module(name), globs=PUBLIC)
    if test.examples
]


def tidied(text):
    return re.sub(r"(?m) +$", "", text).strip("\n")


@pytest.mark.parametrize("test", DOCTESTS, ids=lambda test: test.name)
def test_docstring(test):
    assert doctest.DocTestRunner().run(test).failed == 0


def test_public_names_have_examples():
    assert [
        each.__qualname__ for each in [*PUBLIC.values(), *FUNCTIONS_AND_METHODS] if ">>>" not in (each.__doc__ or "")
    ] == []


def test_each_parameter_is_documented():
    silent = [
        (each.__qualname__, name)
        for each in FUNCTIONS_AND_METHODS
        for name in inspect.signature(each).parameters
        if name not in ("self", "unused") and not re.search(rf"\b{name}\b", prose(each))
    ]
    assert silent == []


def test_the_table_of_r_names_has_every_function():
    table = (ROOT / "docs/reference/r-names.md").read_text("utf-8")
    functions = [each.__name__ for each in NAMED if inspect.isfunction(each)]
    assert [name for name in functions if not re.search(rf"[`(]{name}[`(]", table)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, capsys, monkeypatch, tmp_path, request):
    functions, text, names = dict(FUNCTIONS), page.read_text("utf-8"), {}
    request.addfinalizer(lambda: (FUNCTIONS.clear(), FUNCTIONS.update(functions)))
    monkeypatch.chdir(tmp_path)
    for code, output in re.findall(r"(?s)```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", text):
        exec(compile(code, page.name, "exec"), names)
        assert tidied(capsys.readouterr().out) == tidied(output)
    for command in re.findall(r"(?m)(?:^|bin/)lmpy (\".*)", text):
        assert main(shlex.split(command)) == 0
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", text):
        assert (page.parent / target).exists()
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text("utf-8")) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_reference_is_current():
    assert (ROOT / "docs/reference/names.md").read_text("utf-8") == reference()


def test_the_manual_lists_the_functions_that_formulas_have():
    table = (ROOT / "docs/formulas.md").read_text("utf-8").split("| Kind |")[1].split("| patsy's")[0]
    listed = set(" ".join(re.findall("`(.*?)`", table)).split())
    assert listed == {name for name in FUNCTIONS if name[0].isalpha() and not name.startswith("np.")}


@pytest.mark.parametrize("rerun", [False, True], ids=["as stored", "run again"])
def test_the_tour_shows_tables_and_single_pictures(rerun, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(ROOT / "docs/tour.ipynb", 4)
    if rerun:
        NotebookClient(notebook, timeout=300).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert "data = air" in cells[0].outputs[0].data["text/html"]
    for cell in cells:
        (output,) = cell.outputs
        draws = "plot" in cell.source
        assert output.output_type != "stream" or "print(" in cell.source
        assert output.output_type == "stream" or ("image/png" if draws else "text/html") in output.data
