"""Which predictor curves: the one whose next power improves the fit most."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import special

from lmpy.arrays import Array
from lmpy.data.values import Value
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.tree import Call, Chain, Name, Node, Number, call, joined
from lmpy.linalg.solve import solve
from lmpy.linalg.triangle import column_norms
from lmpy.models.lm.checks.residual_tests import powers_of
from lmpy.models.lm.checks.weighted_rows import Whitened

_HIGHEST_POWER = 5


def curved_term(white: Whitened, alpha: float) -> tuple[Node, Node] | None:
    """The predictor, and the term to add; None if no such term is significant."""
    fit, found = white.fit, []
    waiting = {node: white.counted(value.flat.numbers) for node, value in _predictors(white)}
    for power in range(2, _HIGHEST_POWER + 1):
        if not waiting:
            break
        # Centring keeps a power from looking aliased, and changes nothing where the lower powers are in the model.
        candidates = [
            powers_of(numbers[:, None], [power], fit.terms.intercept and ((node,) in fit.terms.terms or power > 2))[0]
            for node, numbers in waiting.items()
        ]
        for node, share in zip(list(waiting), _shares(white, candidates), strict=True):
            if not np.isnan(share):
                found.append((share, node, call("I", joined("^", [node, Number(power)]))))
                del waiting[node]
    if not found:
        return None
    share, node, term = max(found, key=lambda each: each[0])
    left = fit.df_residual - 1
    return (node, term) if special.fdtrc(1, left, left * share / np.maximum(0, 1 - share)) < alpha else None


def _predictors(white: Whitened) -> Iterator[tuple[Node, Value]]:
    """The numeric predictors, with `x` in place of a power or basis of it."""
    frame = white.cases.frame
    for node in dict.fromkeys(map(_base, white.fit.design.numbers)):
        if node in frame.values:
            value = frame[node]
        else:
            value = Evaluator(white.fit.request.scope).value(node)
            value = value if frame.used is None else value.take(frame.used)
        if value.width == 1 and not (value.is_categorical or value.is_time or value.missing.any()):
            yield node, value


def _base(node: Node) -> Node:
    match node:
        case Call("I", ((_, Chain(("^",), (Name() | Call() as base, Number()))),)):
            return base
        case Call("poly" | "ns" | "bs", ((None, Name() | Call() as base), *_)):
            return base
    return node


def _shares(white: Whitened, candidates: list[Array]) -> Array:
    """What each candidate alone would explain of the residuals; NaN if the model has it already."""
    triangle = white.triangle(np.array([*candidates, white.unweighted(white.residuals)]))
    left = solve(triangle, white.fit.rank, 0, white.fit.n).remainder
    lengths = column_norms(left[:, :-1])
    is_new = lengths > 1e-7 * column_norms(triangle[:, white.fit.rank : -1])
    return np.where(is_new, (left[:, -1] @ left[:, :-1] / lengths) ** 2, np.nan)
