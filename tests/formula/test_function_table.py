"""Every function of formulas, and each of its parameters, is compared with R in a recorded case."""

import ast
import contextlib
import inspect

from lmpy import LmpyError
from lmpy.expressions.functions.table import FUNCTIONS
from lmpy.formula.parser import parse
from lmpy.formula.tree import Call, Chain, Unary, walk
from tests.cases import RECORDED

#: Parameters that are there to be refused with a reason, and two that R and numpy lack.
NOT_COMPARED = {
    ("as.character", "format"),
    ("poly", "coefs"),
    ("polym", "coefs"),
    ("polym", "simple"),
    ("np.trunc", "units"),
}
#: Parameters about how R stores, names or checks a result, which change no model.
WITHOUT_EFFECT = {
    "nmax", "sparse", "keepnums", "recursive", "simple", "useNames", "rownames_force", "allowNA", "checkSorted",
    "checkNA",
}  # fmt: skip


def calls_in(case):
    """The calls in the R code that a case hands to lmpy, with operators as calls too."""
    for each in ast.walk(ast.parse(case["py"])):
        if isinstance(each, ast.Constant) and isinstance(each.value, str):
            with contextlib.suppress(LmpyError):
                for node in walk(parse(each.value)):
                    if isinstance(node, Chain | Unary):
                        yield from node.steps if isinstance(node, Chain) else [node.step]
                    elif isinstance(node, Call):
                        yield node


def test_every_function_and_parameter_has_a_case():
    compared = set()
    for case in RECORDED:
        if "raises" not in case and "may_refuse" not in case:
            for call in calls_in(case):
                if function := FUNCTIONS.get(call.function):
                    compared |= {(function.name, target) for target in function.targets(call.argument_names)}
    wanted = {(name, parameter) for name, function in FUNCTIONS.items() for parameter in function.parameters}
    assert wanted - compared == NOT_COMPARED


def test_no_parameter_is_ignored():
    ignored = set()
    for name, function in FUNCTIONS.items():
        body = ast.parse(inspect.getsource(getattr(function.body, "func", function.body)))
        read = {each.id for each in ast.walk(body) if isinstance(each, ast.Name)} | WITHOUT_EFFECT
        ignored |= {(name, each.name) for each in function.parameters.values() if each.name not in read}
    assert ignored == {("quarters", "abbreviate")}  # R ignores it too: a quarter has one spelling.
