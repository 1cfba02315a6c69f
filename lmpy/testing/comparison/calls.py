"""Whether the call or formula that R printed is lmpy's.

R shows a call as it was typed, or as `do.call` filled it in. What cannot be told from its text is left to the labels
and numbers below it.
"""

from __future__ import annotations

import contextlib
import math
import re

from lmpy.errors import LmpyError
from lmpy.formula.parser import parse
from lmpy.formula.terms import parse_formula
from lmpy.models.mixed.terms import split_terms
from lmpy.testing.r_output.code import Tokens, split_at, split_call, statements, without_owners

#: The names that a function has in its own call when `lapply` or purrr's `map` runs it.
_STAND_INS = (("FUN",), (".f",))
#: How a value starts where `do.call` has written it into the call.
_VALUES = ("c", "structure", "function")
_NAME = re.compile(r"(?![0-9]|\.[0-9])[\w.]+|`.*`")


def same_code(theirs: str, ours: str) -> bool:
    """Whether R's call or formula may be the same as lmpy's."""
    given, own = (sum(statements(code)[:1], ()) for code in (theirs, ours))
    their_call = split_call(given)
    our_call = split_call(own)
    if not (their_call and our_call and len(our_call[0]) == 1 and "formula" in _arguments(our_call[1])):
        return _same_formula(given, own)
    their_arguments = _arguments(their_call[1])
    our_arguments = _arguments(our_call[1])
    if "formula" not in their_arguments:
        their_arguments["formula"] = split_at(",", their_call[1])[0]
    shared = (their_arguments.keys() & our_arguments.keys()) - {"data"}
    return _same_function(without_owners(their_call[0], "::"), our_call[0][0]) and all(
        _same_argument(name, their_arguments[name], our_arguments[name]) for name in shared
    )


def _arguments(tokens: Tokens) -> dict[str, Tokens]:
    """A call's arguments by name. A formula without a name, as `manova` prints it, counts as `formula`."""
    pieces = split_at(",", tokens)
    formula = {"formula": pieces[0]} if len(split_at("~", pieces[0])) > 1 else {}
    return formula | {each[0]: each[2:] for each in pieces if each[1:2] == ("=",)}


def _same_function(theirs: Tokens, ours: str) -> bool:
    return theirs in ((ours,), (f"{ours}.formula",), *_STAND_INS) or theirs[:2] == ("(", "function")


def _same_formula(theirs: Tokens, ours: Tokens) -> bool:
    with contextlib.suppress(LmpyError):
        if theirs == ours or parse(" ".join(theirs)) == parse(" ".join(ours)):
            return True
        # lme4 prints a double bar written out, where lmerTest prints it as it was typed.
        if "||" in ours:
            return parse(" ".join(theirs)) == split_terms(parse_formula(" ".join(ours))).fixed.formula.node
    return False


def _same_argument(name: str, theirs: Tokens, ours: Tokens) -> bool:
    if name == "formula":
        is_computed = bool(theirs) and len(split_at("~", theirs)) == 1
        return is_computed or _same_formula(theirs, ours)
    theirs = _plain(theirs)
    ours = _plain(ours)
    if _is_name(theirs) or _is_name(ours) or (theirs[:1] != ours[:1] and theirs[:1] and theirs[0] in _VALUES):
        return True
    if name == "contrasts":
        given, own = ({token for token in each if token.startswith("contr.")} for each in (theirs, ours))
        return not (given and own) or given == own
    if name == "init.theta" and all(re.fullmatch(r"[0-9.]+(?:e[-+][0-9]+)?", "".join(each)) for each in (theirs, ours)):
        # glm.nb writes its estimate into the call, to more digits than it has converged to.
        return math.isclose(float("".join(theirs)), float("".join(ours)), rel_tol=1e-4)
    if name == "family":
        return theirs[:1] == ours[:1]
    return _same_formula(theirs, ours)


def _plain(tokens: Tokens) -> Tokens:
    """The code without `df$` before a column, `package::` before a function, or quotes around a name."""
    bare = without_owners(without_owners(tokens, "$"), "::")
    # A port writes `0 - train` for R's `-train`, to say that the row numbers count from 1.
    bare = bare[1:] if bare[:2] == ("0", "-") else bare
    return tuple(token[1:-1] if token[0] == '"' and _NAME.fullmatch(token[1:-1]) else token for token in bare)


def _is_name(tokens: Tokens) -> bool:
    return len(tokens) == 1 and _NAME.fullmatch(tokens[0]) is not None
