import inspect
import re
import subprocess
import sys
from pathlib import Path

import lmpy
from lmpy.r_names import entries, fields_of, hint_for
from lmpy.r_names.page import page
from tests.cases import PUBLIC

CLASSES = [each for each in PUBLIC.values() if inspect.isclass(each)]


def is_a_member(name):
    return any(hasattr(each, name) or name in getattr(each, "__dataclass_fields__", ()) for each in CLASSES)


def test_the_manuals_page_is_current():
    assert (Path(__file__).parent.parent / "docs/reference/r-names.md").read_text("utf-8") == page()


def test_every_call_in_the_table_is_one_of_lmpys():
    calls = {entry.template(name) or entry.advice for entry in entries() for name in entry.names}
    code = re.sub(r'"[^"]*"', "", " ".join(calls))
    assert [name for name in re.findall(r"(?<![\w.])(\w+)\(", code) if name not in lmpy.__all__] == []
    assert [name for name in re.findall(r"[>)]\.(\w+)", code) if not is_a_member(name)] == []


def test_a_field_has_its_python_name():
    assert fields_of("glm")["null.deviance"] == "null_deviance" and fields_of("glm")["aic"] == "aic()"


def test_a_hint_is_found_in_either_spelling():
    assert hint_for("cooks.distance") == hint_for("cooks_distance")
    assert hint_for("VarCorr").text == "fit.var_corr()" and hint_for("nothing_like_it") is None


def test_importing_lmpy_does_not_load_the_table():
    code = "from lmpy import *; import sys; assert not {'lmpy.r_names', 'lmpy.port'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parent.parent)
