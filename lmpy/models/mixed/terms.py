"""Random-effects terms in a formula: `(x | g)` and its shorthands."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from lmpy.formula.deparse import deparse
from lmpy.formula.terms import Formula, Term, Terms, expand, is_call_to
from lmpy.formula.tree import Call, Chain, Node, Number, Parens, Unary, call, fault_at, joined, walk
from lmpy.formula.update import term_node, updated

# The term algebra refuses a bar, so a random term passes through it as a call to this name, which no function has.
_HIDDEN = "(|)"
_OTHER_STRUCTURES = ("diag", "cs", "ar1")


@dataclass(frozen=True)
class RandomTerm:
    """Effects that vary together over the levels of one grouping factor."""

    #: What stands before the bar.
    effects: Node
    #: The variables whose combinations are the levels.
    grouping: Term

    @property
    def terms(self) -> Terms:
        return expand(Formula(None, self.effects))

    @property
    def node(self) -> Node:
        return Parens(Chain(("|",), (self.effects, term_node(self.grouping))))

    def __str__(self) -> str:
        return deparse(self.node)


class MixedTerms(NamedTuple):
    #: Its formula is the whole one. Its variables include the random terms', so that rows with NA in those go too.
    fixed: Terms
    random: tuple[RandomTerm, ...]


def split_terms(formula: Formula, columns: Iterable[str] | None = None) -> MixedTerms:
    """The fixed and the random terms. `.` stands for the `columns` that the response does not name."""
    terms = expand(_hidden(formula), columns)
    fixed = []
    bars = []
    for term in terms.terms:
        hidden = [each.arguments[0].value for each in term if isinstance(each, Call) and each.function == _HIDDEN]
        if hidden and len(term) > 1:
            advice = "add it with '+', and put a variable whose slope varies before its bar"
            raise fault_at(hidden[0].place, f"a random-effects term cannot be part of an interaction: {advice}")
        if hidden:
            bars += hidden
        else:
            fixed.append(term)
    random = tuple(dict.fromkeys(term for bar in bars for term in _random_terms(bar)))
    variables = [each for each in terms.variables if not is_call_to(_HIDDEN, each)]
    variables += [each for term in random for each in (*term.terms.variables, *term.grouping)]
    own = Terms(_shown(terms.formula), tuple(dict.fromkeys(variables)), tuple(fixed), terms.intercept)
    return MixedTerms(own, random)


def updated_formula(old: Formula, new: Formula) -> Formula:
    """R's `update.formula`, where a random term is added and taken away as a whole."""
    return _shown(updated(_hidden(old), _hidden(new)))


def without_random(formula: Formula) -> Formula:
    """The fixed part, as it was typed."""
    return Formula(formula.response, _fixed_summands(_hidden(formula).right) or Number(1))


def with_random(fixed: Formula, random: Iterable[RandomTerm]) -> Formula:
    """The fixed formula, and then these terms."""
    return Formula(fixed.response, joined("+", [fixed.right, *(term.node for term in random)]))


def _fixed_summands(node: Node) -> Node | None:
    """The sum without its random terms, or None if nothing is left."""
    match node:
        case Parens():
            return (inner := _fixed_summands(node.inner)) and Parens(inner)
        case Chain(("+" | "-", *_)):
            signed = zip(("+", *node.operators), map(_fixed_summands, node.operands), strict=True)
            kept = [(sign, each) for sign, each in signed if each is not None]
            if kept and kept[0][0] == "-":
                kept.insert(0, ("+", Number(1)))
            if len(kept) < 2:
                return kept[0][1] if kept else None
            return Chain(tuple(sign for sign, _ in kept[1:]), tuple(each for _, each in kept))
    return None if is_call_to(_HIDDEN, node) else node


def _mapped(node: Node, change: Callable[[Node], Node]) -> Node:
    """The node with `change` applied to each variable or bar among its terms."""
    match node:
        case Parens() if not _is_bar(node.inner):
            return replace(node, inner=_mapped(node.inner, change))
        case Unary("+" | "-"):
            return replace(node, operand=_mapped(node.operand, change))
        case Chain() if node.operators[0] not in ("|", "||"):
            return replace(node, operands=tuple(_mapped(each, change) for each in node.operands))
    return change(node)


def _is_bar(node: Node) -> bool:
    return isinstance(node, Chain) and node.operators[0] in ("|", "||")


def _hidden(formula: Formula) -> Formula:
    """The formula with each random term wrapped in a call, which the term algebra takes as one variable."""
    return replace(formula, right=_mapped(formula.right, _hidden_bar))


def _hidden_bar(node: Node) -> Node:
    """Check a random term and wrap it. A term with a double bar becomes one term for each of its effects."""
    if isinstance(node, Parens):
        node = node.inner
    if isinstance(node, Call) and node.arguments and _is_bar(node.arguments[0].value):
        if node.function in _OTHER_STRUCTURES:
            advice = "write (x | g) for effects that are correlated, or (x || g) for independent ones"
            raise fault_at(node.place, f"lmer has no {node.function}() covariance structure: {advice}")
        if node.function == "us":
            node = node.arguments[0].value
    if not (isinstance(node, Chain) and _is_bar(node)):
        return node
    if len(node.operands) > 2 or any(_has_bar(each) for each in node.operands):
        raise fault_at(node.place, "a random-effects term has one bar; put each term in parentheses of its own")
    effects, grouping = node.operands
    terms = expand(Formula(None, effects))
    if terms.offsets:
        raise fault_at(terms.offsets[0].place, "an offset has no random effect; put it among the fixed terms")
    if not (terms.intercept or terms.terms):
        raise fault_at(node.place, "a random-effects term needs an effect before its bar, such as 1 for an intercept")
    if node.operators[0] == "|":
        return call(_HIDDEN, node)
    apart = [Number(1)] * terms.intercept + [joined("+", [Number(0), term_node(term)]) for term in terms.terms]
    return Parens(joined("+", [call(_HIDDEN, Chain(("|",), (each, grouping), place=node.place)) for each in apart]))


def _has_bar(node: Node) -> bool:
    """Whether a bar stands among the terms. One inside a call, such as I(a | b), is a logical 'or'."""
    found: list[Node] = []
    _mapped(node, lambda each: found.append(each) or each)  # type: ignore[func-returns-value]
    return any(isinstance(each, Parens) or _is_bar(each) for each in found)


def _shown(formula: Formula) -> Formula:
    """The formula with its random terms unwrapped again: the inverse of `_hidden`."""
    return replace(formula, right=_mapped(formula.right, _shown_bar))


def _shown_bar(node: Node) -> Node:
    return Parens(node.arguments[0].value) if isinstance(node, Call) and node.function == _HIDDEN else node


def _random_terms(bar: Node) -> list[RandomTerm]:
    """One term for each grouping factor after the bar."""
    assert isinstance(bar, Chain)
    effects, grouping = bar.operands
    groupings = expand(Formula(None, grouping)).terms
    if not groupings:
        raise fault_at(grouping.place, "a random-effects term needs a grouping factor after its bar")
    if any(isinstance(each, Chain) and "/" in each.operators for each in walk(grouping)):
        # lme4 names and lists nested factors from the inside out.
        groupings = tuple(term[::-1] for term in reversed(groupings))
    return [RandomTerm(effects, term) for term in groupings]
