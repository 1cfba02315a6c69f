"""The checks of a least-squares fit, each with the remedy that suits this fit."""

from __future__ import annotations

import json
from collections.abc import Iterator

import numpy as np
from scipy import special

from lmpy.arrays import Array
from lmpy.data.values import Value
from lmpy.diagnostics.collinearity import collinearity
from lmpy.diagnostics.diagnose import Check, CheckResult, Subject
from lmpy.diagnostics.outliers import influential_rows
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Call, Chain, Name, Node, Number, call, joined
from lmpy.inference.term_tests import f_test
from lmpy.linalg.products import inner
from lmpy.linalg.solve import solve
from lmpy.linalg.triangle import column_norms
from lmpy.models.lm.checks.residual_tests import (
    SHAPIRO_MOST_ROWS,
    WeightedRows,
    bgtest,
    bptest,
    powers_of,
    resettest,
    shapiro_test,
)

_HIGHEST_POWER = 5


def _boxcox(subject: Subject) -> str | None:
    """The call of boxcox, if it suits this fit."""
    cases = subject.fit.cases("diagnose")
    response = cases.response[cases.counted]
    # A power of a response with two values only shifts and scales it.
    applies = (
        cases.offset is None and (low := response.min()) > 0 and ((response > low) & (response < response.max())).any()
    )
    return f"boxcox({subject.name})" if applies else None


def _rlm(subject: Subject) -> str | None:
    """The call of rlm, which takes no aliased columns."""
    return f"rlm({subject.name})" if 0 < subject.fit.rank == len(subject.fit.design.names) else None


def _normality(subject: Subject) -> CheckResult:
    residuals = WeightedRows.of(subject.model, "diagnose").residuals
    centred = (residuals - residuals.mean()) / residuals.std()
    squares = centred * centred
    skew = float(inner(squares, centred)) / len(centred)
    excess = float(inner(squares, squares)) / len(centred) - 3
    # Skewed residuals have some excess kurtosis anyway, and a power of the response removes both.
    has_outliers = excess > 3 * skew**2 + 0.5
    remedy = (_rlm(subject) if has_outliers else _boxcox(subject)) or f"{subject.name}.plot(which=2)"
    if len(residuals) <= SHAPIRO_MOST_ROWS:
        test = shapiro_test(subject.model)
        return CheckResult("Shapiro-Wilk", test.statistic, test.p_value, remedy)
    statistic = len(residuals) * (skew**2 / 6 + excess**2 / 24)
    return CheckResult("Jarque-Bera", statistic, float(special.chdtrc(2, statistic)), remedy)


def _equal_variance(subject: Subject) -> CheckResult:
    test = bptest(subject.model)
    power = _boxcox(subject)
    detail = f"A power of the response may even out the variance: see {power}." if power else ""
    return CheckResult(
        "Breusch-Pagan", test.statistic, test.p_value, f"coeftest({subject.name}, vcov_hc)", detail=detail
    )


def _autocorrelation(subject: Subject) -> CheckResult:
    test = bgtest(subject.model)
    return CheckResult("Breusch-Godfrey", test.statistic, test.p_value, f"coeftest({subject.name}, newey_west)")


def _linearity(subject: Subject) -> CheckResult:
    test = resettest(subject.model)
    remedy = f"{subject.name}.plot(which=1)"
    detail = ""
    if test.p_value < subject.alpha:
        if curved := _curved_term(WeightedRows.of(subject.model, "diagnose"), subject.alpha):
            predictor, term = map(deparse, curved)
            remedy = f"{subject.name}.update({json.dumps(f'~ . + {term}', ensure_ascii=False)})"
            detail = f"The predictor that curves most is {predictor}."
        else:
            remedy = _boxcox(subject) or remedy
            detail = "No one predictor curves; an interaction may be missing."
    return CheckResult("RESET", test.statistic, test.p_value, remedy, detail=detail)


def _collinearity(subject: Subject) -> CheckResult:
    can_shrink = subject.fit.request.selection.weights is None
    return collinearity(subject, f"lm_ridge({subject.name}, lambdas=[0, 0.01, 0.1, 1, 10])" if can_shrink else None)


def _influence(subject: Subject) -> CheckResult:
    WeightedRows.of(subject.model, "diagnose")  # It refuses an exact fit.
    found = influential_rows(subject)
    # rlm resists outlying responses, but not rows of high leverage.
    return found._replace(remedy=_rlm(subject) or found.remedy) if found.p_value < subject.alpha else found


LINEAR_CHECKS = [
    Check("Normality", _normality, "not normal"),
    Check("Equal variance", _equal_variance, "unequal"),
    Check("Autocorrelation", _autocorrelation, "correlated"),
    Check("Linearity", _linearity, "curved"),
    Check("Collinearity", _collinearity, "collinear"),
    Check("Influential rows", _influence, "found"),
]


def _curved_term(tested: WeightedRows, alpha: float) -> tuple[Node, Node] | None:
    """Find the predictor whose next power improves the fit most, and that power as a term, if it is significant."""
    fit = tested.fit
    found = []
    waiting = {node: tested.counted(value.flat.numbers) for node, value in _predictors(tested)}
    for power in range(2, _HIGHEST_POWER + 1):
        if not waiting:
            break
        # Centring keeps a power from looking aliased, and changes nothing where the lower powers are in the model.
        candidates = [
            powers_of(numbers[:, None], [power], fit.terms.intercept and ((node,) in fit.terms.terms or power > 2))[0]
            for node, numbers in waiting.items()
        ]
        for node, share in zip(list(waiting), _shares(tested, candidates), strict=True):
            if not np.isnan(share):
                found.append((share, node, call("I", joined("^", [node, Number(power)]))))
                del waiting[node]
    if not found:
        return None
    share, node, term = max(found, key=lambda each: each[0])
    df = fit.df_residual - 1
    _, p_value = f_test(share, 1, np.maximum(0, 1 - share) / df, df)
    return (node, term) if p_value < alpha else None


def _predictors(tested: WeightedRows) -> Iterator[tuple[Node, Value]]:
    """The numeric predictors, with `x` in place of a power or basis of it."""
    frame = tested.cases.frame
    for node in dict.fromkeys(map(_base, tested.fit.design.numbers)):
        if node in frame.values:
            value = frame[node]
        else:
            value = Evaluator(tested.fit.request.scope).value(node)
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


def _shares(tested: WeightedRows, candidates: list[Array]) -> Array:
    """What each candidate alone would explain of the residuals; NaN if the model has it already."""
    triangle = tested.triangle(np.array([*candidates, tested.unweighted(tested.residuals)]))
    left = solve(triangle, tested.fit.rank, 0, tested.fit.n).remainder
    lengths = column_norms(left[:, :-1])
    is_new = lengths > 1e-7 * column_norms(triangle[:, tested.fit.rank : -1])
    return np.where(is_new, (left[:, -1] @ left[:, :-1] / lengths) ** 2, np.nan)
