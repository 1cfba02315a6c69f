"""`C` and the `contr.*` matrices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmpy.data.contrasts import Contrast, contrast_matrix
from lmpy.data.values import FALSE, TRUE, Value, numeric
from lmpy.errors import LmpyError, listing
from lmpy.expressions.functions.factors import as_factors, factor
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function
from lmpy.formula.tree import Call, Name, Node, String
from lmpy.settings import CONTRAST_NAMES, current

_R_SPELLINGS = {spelled: name for name in CONTRAST_NAMES for spelled in (name, name.removeprefix("contr."))}
#: patsy's classes, each with its one parameter.
_PATSY_CLASSES = {
    "Treatment": ("contr.treatment", "reference"),
    "Sum": ("contr.sum", "omit"),
    "Helmert": ("contr.helmert", None),
    "Poly": ("contr.poly", "scores"),
}


@function("C", rows="object", by_label=True, quoted="contr")
def with_contrast(
    call: Invocation,
    object_: Value,
    contr: Node | None = None,
    how_many: Value | None = None,
    base: Value | None = None,
    scores: Value | None = None,
    contrasts: Value = TRUE,
    *,
    levels: Value | None = None,
) -> Value:
    x = as_factors(call, [object_])[0] if levels is None else factor(call, object_, levels)
    if contr is None and how_many is None and base is None and scores is None and contrasts is TRUE:
        return replace(x, contrast=object_.contrast if levels is None else None)
    columns = None if how_many is None else how_many.whole("how.many", 1)
    spelled = contr.value if isinstance(contr, String) else _name_in(contr)
    if spelled in _PATSY_CLASSES:
        return _as_patsy_does(call, x, contr, spelled, columns)
    if contr is None or (spelled in _R_SPELLINGS and not isinstance(contr, Call)):
        name = _R_SPELLINGS[spelled or ("poly" if x.ordered else "treatment")]
        if name == "contr.poly" and scores is None:
            # R passes the argument after `how.many` on to `contr.poly`, whose second parameter is `scores`.
            scores = base
            base = None
        if (base is not None and name != "contr.treatment") or (scores is not None and name != "contr.poly"):
            raise LmpyError(f"unused argument for {name}")
        if scores is None and contrasts.flag("contrasts"):
            first = 1 if base is None else base.whole("base", 1)
            return replace(x, contrast=Contrast(name, first, how_many=columns))
        given = _matrix(call, name, x.plain().levels, contrasts, scores=scores)
    else:
        given = call.context.value(contr)
    if given.per_row or not np.isfinite(given.numbers).all():
        raise LmpyError("a contrast matrix must hold finite constants")
    matrix = given.numbers if given.data.ndim == 2 else given.numbers[:, None]
    return replace(x, contrast=Contrast(matrix=matrix, suffixes=given.columns, how_many=columns))


def _name_in(node: Node | None) -> str | None:
    return node.name if isinstance(node, Name) else node.function if isinstance(node, Call) else None


def _as_patsy_does(call: Invocation, x: Value, node: Node | None, spelled: str, columns: int | None) -> Value:
    name, parameter = _PATSY_CLASSES[spelled]
    arguments = node.arguments if isinstance(node, Call) else ()
    if not arguments:
        return replace(x, contrast=Contrast(name, how_many=columns))
    if parameter is None or len(arguments) > 1 or arguments[0].name not in (None, parameter):
        raise LmpyError(f"unused argument in {spelled}")
    given = call.context.value(arguments[0].value)
    if name == "contr.poly":
        matrix = _matrix(call, name, x.levels, TRUE, scores=given)
        return replace(x, contrast=Contrast(matrix=matrix.data, suffixes=matrix.columns, how_many=columns))
    # A level, or else a position from 0.
    label = given.string(parameter)
    if label not in x.levels:
        if given.is_coded or given.number(parameter) not in range(-len(x.levels), len(x.levels)):
            raise LmpyError(f"{label!r} must be one of the levels {listing(x.levels)}")
        label = x.levels[int(given.number(parameter))]
    others = [level for level in x.levels if level != label]
    levels = (label, *others) if name == "contr.treatment" else (*others, label)
    # Treatment contrasts are the default, and so outlast a level that is dropped.
    is_default = name == current().contrasts[0] == "contr.treatment" and columns is None
    return Value("factor", x.recoded(levels), levels, contrast=None if is_default else Contrast(name, how_many=columns))


def _levels(n: Value) -> list[str]:
    return [str(i + 1) for i in range(min(n.whole("n"), 10**6))] if len(n) == 1 else list(map(str, n.strings()))


def _matrix(
    call: Invocation, name: str, levels: Sequence[str], contrasts: Value, base: int = 1, scores: Value | None = None
) -> Value:
    call.check_shape(len(levels), len(levels))
    numbers = None if scores is None else scores.flat.numbers
    matrix, names = contrast_matrix(name, levels, contrasts.flag("contrasts"), base, numbers)
    return Value("numeric", matrix, columns=tuple(names))


# These take `sparse` and ignore it, as it only says how R stores the matrix.


@function("contr.sum", "contr.helmert", "contr.SAS", rows="n", summary=True)
def named_matrix(call: Invocation, n: Value, contrasts: Value = TRUE, sparse: Value = FALSE) -> Value:
    call.require_one_piece(n)
    return _matrix(call, call.name, _levels(n), contrasts)


@function("contr.treatment", rows="n", summary=True)
def treatment(
    call: Invocation, n: Value, base: Value = numeric(1), contrasts: Value = TRUE, sparse: Value = FALSE
) -> Value:
    call.require_one_piece(n)
    return _matrix(call, call.name, _levels(n), contrasts, base.whole("base", 1))


@function("contr.poly", rows="n", summary=True)
def polynomial(
    call: Invocation, n: Value, scores: Value | None = None, contrasts: Value = TRUE, sparse: Value = FALSE
) -> Value:
    call.require_one_piece(n)
    return _matrix(call, call.name, _levels(n), contrasts, scores=scores)
