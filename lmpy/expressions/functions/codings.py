"""`C` and the `contr.*` matrices."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lmpy.data.contrasts import Contrast
from lmpy.data.values import Value, numeric
from lmpy.errors import LmpyError
from lmpy.expressions.functions.factors import as_factors
from lmpy.expressions.functions.table import Invocation, function
from lmpy.formula.tree import Name, Node, String
from lmpy.settings import CONTRAST_NAMES

_CONTRAST_SPELLINGS = {
    spelled: name
    for name in CONTRAST_NAMES
    for spelled in (name, name.removeprefix("contr."), name.removeprefix("contr.").title())
}


@function("C", rows="object", by_label=True, quoted="contr")
def with_contrast(
    call: Invocation,
    object_: Value,
    contr: Node | None = None,
    how_many: Value | None = None,
    base: Value | None = None,
) -> Value:
    (x,) = as_factors(call, [object_])
    if contr is None and how_many is None and base is None:
        return x
    spelled = contr.name if isinstance(contr, Name) else contr.value if isinstance(contr, String) else None
    columns = None if how_many is None else how_many.whole("how.many", 1)
    if contr is None or spelled in _CONTRAST_SPELLINGS:
        name = _CONTRAST_SPELLINGS[spelled or ("poly" if x.ordered else "treatment")]
        return replace(x, contrast=Contrast(name, 1 if base is None else base.whole("base", 1), how_many=columns))
    given = call.context.value(contr)
    if (given.per_row and call.context.scope.partitions is not None) or not np.isfinite(given.numbers).all():
        raise LmpyError("a contrast matrix must hold finite constants")
    matrix = given.numbers if given.data.ndim == 2 else given.numbers[:, None]
    return replace(x, contrast=Contrast(matrix=matrix, suffixes=given.columns, how_many=columns))


@function(*CONTRAST_NAMES, summary=True)
def contrast_matrix(call: Invocation, n: Value, base: Value = numeric(1)) -> Value:
    count = n.whole("n", 2) if len(n) == 1 else n.data.size
    if count < 2:
        raise LmpyError("not enough degrees of freedom to define contrasts")
    call.check_shape(count, count)
    levels = [str(i + 1) for i in range(count)] if len(n) == 1 else [str(label) for label in n.strings()]
    matrix, suffixes = Contrast(call.name, base.whole("base", 1)).coding(levels)
    return Value("numeric", matrix, columns=tuple(suffixes))
