"""R's `update.formula`: fill in the dots from an old formula, and simplify."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from lmpy.formula.terms import DOT, Formula, Term, Terms, expand
from lmpy.formula.tree import (
    BINARY_PRECEDENCE,
    UNARY_PRECEDENCE,
    Argument,
    Call,
    Chain,
    Node,
    Number,
    Parens,
    Unary,
    binary_precedence,
    joined,
)


def updated(old: Formula, new: Formula) -> Formula:
    """Each `.` in `new` stands for the same side of `old`."""
    response = old.response
    if new.response is not None:
        response = new.response if response is None else _filled(new.response, response, 0)
    terms = expand(Formula(response, _filled(new.right, old.right, 0)))
    return with_terms(terms, terms.terms)


def with_terms(model: Terms, terms: Iterable[Term]) -> Formula:
    """The formula that has the response, offsets and intercept of `model`, and these terms written out."""
    summands = [*map(term_node, terms), *model.offsets] or [Number(1)]
    operators = ("+",) * (len(summands) - 1)
    right = joined("+", summands) if model.intercept else Chain((*operators, "-"), (*summands, Number(1)))
    return Formula(model.formula.response, right)


def term_node(term: Term) -> Node:
    """A term as code, such as `a:b`."""
    return joined(":", [_grouped(variable, BINARY_PRECEDENCE[":"]) for variable in term])


def _grouped(node: Node, precedence: int) -> Node:
    """The node, in parentheses if an operator of this precedence beside it would take it apart."""
    match node:
        case Chain() if binary_precedence(node.operators[0]) <= precedence:
            return Parens(node)
        case Unary() if UNARY_PRECEDENCE[node.operator] <= precedence:
            return Parens(node)
    return node


def _filled(node: Node, old: Node, precedence: int) -> Node:
    """The node with `old` in place of each `.`. `precedence` is that of the operator around it."""
    match node:
        case Parens():
            return replace(node, inner=_filled(node.inner, old, 0))
        case Unary():
            return replace(node, operand=_filled(node.operand, old, UNARY_PRECEDENCE[node.operator]))
        case Chain():
            own = binary_precedence(node.operators[0])
            return replace(node, operands=tuple(_filled(each, old, own) for each in node.operands))
        case Call():
            return replace(
                node, arguments=tuple(Argument(name, _filled(each, old, 0)) for name, each in node.arguments)
            )
    return _grouped(old, precedence) if node == DOT else node
