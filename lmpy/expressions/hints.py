"""What to say about a name that is not found."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable
from typing import Any

from lmpy.data.callsite import caller_values
from lmpy.data.scope import Scope
from lmpy.errors import LmpyError, suggestion
from lmpy.expressions.functions.table import FUNCTIONS

_ELSEWHERE = {
    "Error": "only aov() takes Error() strata",
    "lag": "R has two. Write dplyr::lag, which moves values down the rows; stats::lag leaves them where they are",
    "lead": "write dplyr::lead",
    **dict.fromkeys(("s", "te", "ti"), "penalised splines are in pyGAM. For a spline with fixed df write ns(x, 4)"),
    **{
        name: f'write as.integer(format(x, "%{code}"))'
        for name, code in {"year": "Y", "month": "m", "day": "d", "mday": "d", "yday": "j", "hour": "H"}.items()
    },
    "wday": "write weekdays(x)",
    "as.POSIXlt": 'for a part of a date or time write as.integer(format(x, "%m")), or another code',
    "strptime": "write as.POSIXct(x, format = ...)",
}


def unknown_object(name: str, scope: Scope) -> LmpyError:
    if scope.cut_down:
        hint = ". A pickled or saved fit keeps no other columns: give the data again, as in update(..., data=...)"
    elif name in scope.index.names:
        hint = ". It is the data's index: make it a column with reset_index()"
    elif name in ("True", "False", "None"):
        hint = f". R writes {'NULL' if name == 'None' else name.upper()}"
    elif _caller_has(name, lambda value: not (value is None or callable(value) or isinstance(value, types.ModuleType))):
        near = suggestion(name, scope.labels)
        hint = f'{near or "."} To use your variable of that name, pass env={{"{name}": {name}}}'
    else:
        near = suggestion(name, [*scope.labels, *map(str, scope.env)])
        hint = f"{near or '.'} Pass values that are not in the data with env={{...}}"
    return LmpyError(f"object '{name}' not found{hint}")


def unknown_function(name: str, scope: Scope) -> LmpyError:
    if _caller_has(name, callable):
        hint = f'. To use your function of that name, pass env={{"{name}": {name}}}'
    elif reason := _ELSEWHERE.get(name.rpartition("::")[2]):
        hint = f": {reason}"
    else:
        known = [*FUNCTIONS, *(str(key) for key, value in scope.env.items() if callable(value))]
        near = suggestion(name, [each for each in known if _is_slip(name, each)])
        hint = f"{near or '.'} Pass a Python function of that name with env={{...}}"
    return LmpyError(f'could not find function "{name}"{hint}')


def _caller_has(name: str, wanted: Callable[[Any], bool]) -> bool:
    with contextlib.suppress(LmpyError):
        return bool(caller_values([name], wanted))
    return False


def _is_slip(typed: str, known: str) -> bool:
    """Whether only case, a lost or doubled letter, or two swapped ones part them. `logit` is no slip for `log`."""
    typed, known = (name.casefold().replace("_", ".") for name in (typed, known))
    slips = {known}
    if len(known) > 3:
        for i, letter in enumerate(known):
            before, after = known[:i], known[i + 1 :]
            slips |= {before + after, before + letter * 2 + after, before + after[:1] + letter + after[1:]}
    return typed in slips
