"""R's term algebra: from a formula to an ordered list of terms."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from lmpy.errors import FormulaError, LmpyError
from lmpy.formula.deparse import deparse, label
from lmpy.formula.parser import parse
from lmpy.formula.tokens import tokenize
from lmpy.formula.tree import (
    Call,
    Chain,
    Constant,
    Name,
    Node,
    Number,
    Parens,
    Place,
    String,
    Unary,
    fault_at,
    joined,
    names_in,
    walk,
)
from lmpy.settings import current

DOT = Name(".")
_FORMULA_OPERATORS = frozenset({"+", "-", "*", "/", ":", "^", "%in%"})
_PRODUCTS_PER_TERM = 200
_BRACKET_DEPTHS = {"(": 1, "[": 1, "[[": 2, ")": -1, "]": -1}
_BAR_BETWEEN_TERMS = (
    "'|' between terms is a mixed-model, grouped, instrument or fixed-effects formula. For random effects such as "
    "(1 | g) use lmer(), and for one fit a group lm_list(). For instruments see linearmodels (IV2SLS), and for "
    "absorbed fixed effects pyfixest. For a logical 'or' write I(a | b)"
)

#: The variables that a term multiplies, in their order of first appearance in the formula.
Term = tuple[Node, ...]


@dataclass(frozen=True)
class Formula:
    """A formula as it was written: its response, if it has one, and its right-hand side."""

    response: Node | None
    right: Node

    @property
    def node(self) -> Node:
        return Unary("~", self.right) if self.response is None else Chain(("~",), (self.response, self.right))

    @cached_property
    def has_dot(self) -> bool:
        return DOT in walk(self.right)

    def __str__(self) -> str:
        return deparse(self.node)


@dataclass(frozen=True)
class Terms:
    """A formula expanded into terms, as by R's `terms`."""

    #: The formula with `.` written out.
    formula: Formula
    #: Every variable that the formula names, the response first; subtracted ones and offsets too.
    variables: tuple[Node, ...]
    terms: tuple[Term, ...]
    intercept: bool

    @cached_property
    def labels(self) -> list[str]:
        return [term_label(term) for term in self.terms]

    @cached_property
    def predictors(self) -> list[Node]:
        """The variables that make columns. The response makes none as a term by itself."""
        return list(dict.fromkeys(each for term in self.terms if term != (self.formula.response,) for each in term))

    @cached_property
    def offsets(self) -> list[Node]:
        return [variable for variable in self.variables if is_call_to("offset", variable)]


def term_label(term: Term) -> str:
    """The name of a term, such as "a:b"."""
    return ":".join(map(label, term))


def is_call_to(function: str, node: Node) -> bool:
    """Whether the node is a call of the function with this name."""
    return isinstance(node, Call) and node.function == function


def parse_formula(text: object, *, needs_response: bool = True) -> Formula:
    """Parse the text of a formula. Unless it `needs_response`, it may be one-sided."""
    if not isinstance(text, str):
        raise FormulaError(f'a formula is a string such as "y ~ x", not a {type(text).__name__}')
    _check_written_terms(text)
    return _parsed_formula(text, needs_response)


@functools.lru_cache(maxsize=256)
def _parsed_formula(text: str, needs_response: bool) -> Formula:
    match parse(text):
        case Chain(("~",), (response, right)):
            return Formula(response, right)
        case Unary("~", right) if not needs_response:
            return Formula(None, right)
        case node:
            shape = "response ~ terms" if needs_response else "~ terms"
            raise fault_at(node.place, f"invalid formula: it must have the form {shape}")


def _check_written_terms(text: str) -> None:
    """Count the summands and names outside calls, as parsing a formula far past the limit would take seconds."""
    most = current().max_columns
    if len(text) <= most:
        return
    summands = 1
    names = set()
    call_depth = 0
    previous = ""
    for symbol, _, atom in tokenize(text):
        if call_depth or symbol in ("[", "[[") or (previous, symbol) == ("atom", "("):
            call_depth += _BRACKET_DEPTHS.get(symbol, 0)
        elif isinstance(atom, Name):
            names.add(atom.name)
        elif symbol == "+":
            summands += 1
        elif isinstance(atom, Number):
            summands -= 1  # 0 and 1 are no terms.
        if max(summands, len(names) - 1) > most:
            raise _too_many_terms(most)
        previous = symbol


def _too_many_terms(most: int) -> LmpyError:
    return LmpyError(
        f"the formula expands to more than {most:,} terms, or needs millions of products to expand. "
        "Shorten it, lower its powers, or raise the limit with options(max_columns=...)"
    )


def expand(formula: Formula, columns: Iterable[str] | None = None) -> Terms:
    """Work out the terms. `.` stands for the `columns` that the response does not name."""
    names = tuple(columns) if formula.has_dot and columns is not None else None
    settings = current()
    return _expanded(formula, formula.right.place, names, settings.max_columns, settings.scipen)


@functools.lru_cache(maxsize=128)
def _expanded(formula: Formula, place: Place | None, columns: tuple[str, ...] | None, most: int, scipen: int) -> Terms:
    """Expand a formula. `place` and `scipen` only key the cache: they affect the text of errors and of labels."""
    if formula.has_dot:
        taken = set(names_in(formula.response)) if formula.response else set()
        others = None if columns is None else [Name(name) for name in dict.fromkeys(columns) if name not in taken]
        formula = replace(formula, right=_without_dot(formula.right, others, bare=True))
    algebra = _Algebra(formula.response, most)
    masks = algebra.terms(formula.right, adding=True)
    variables = tuple(algebra.bits)
    offsets = sum(bit for variable, bit in algebra.bits.items() if is_call_to("offset", variable))
    ordered = sorted((mask for mask in masks if not mask & offsets), key=int.bit_count)
    terms = Terms(formula, variables, tuple(_members(mask, variables) for mask in ordered), algebra.intercept)
    _ = terms.labels  # Written now, under the `scipen` that they are kept for.
    return terms


def _members(mask: int, variables: Sequence[Node]) -> Term:
    members = []
    while mask:
        members.append(variables[(mask & -mask).bit_length() - 1])
        mask &= mask - 1
    return tuple(members)


def _without_dot(node: Node, others: Sequence[Node] | None, bare: bool) -> Node:
    """Write out `.` where it stands as a term: `bare` at the start of a sum, and in parentheses elsewhere."""
    match node:
        case Name("."):
            if others is None:
                raise fault_at(node.place, "'.' in formula and no 'data' argument")
            columns = joined("+", list(others)) if others else Constant("NULL")
            return columns if bare or len(others) < 2 else Parens(columns)
        case Parens():
            return replace(node, inner=_without_dot(node.inner, others, bare=True))
        case Unary("+" | "-"):
            return replace(node, operand=_without_dot(node.operand, others, bare=False))
        case Chain() if node.operators[0] in _FORMULA_OPERATORS:
            starts_sum = node.operators[0] == "+"
            operands = (_without_dot(each, others, i == 0 and starts_sum) for i, each in enumerate(node.operands))
            return replace(node, operands=tuple(operands))
    return node


class _Algebra:
    """Expands the operators. A term is a bit mask over the variables, and a dict is an ordered set of terms."""

    def __init__(self, response: Node | None, most_terms: int) -> None:
        self.bits: dict[Node, int] = {} if response is None else {response: 1}
        self.intercept = True
        self.most_terms = most_terms
        self.products_left = _PRODUCTS_PER_TERM * max(self.most_terms, 10_000)

    def terms(self, node: Node, adding: bool) -> dict[int, None]:
        match node:
            case Parens():
                return self.terms(node.inner, adding)
            case Number(0 | 1) | Constant("TRUE" | "FALSE"):
                one = node.value == 1 if isinstance(node, Number) else node.word == "TRUE"
                self.intercept = one == adding
                return {}
            case Constant("NULL"):
                return {}
            case Number() | String() | Constant():
                advice = "put a column's name in `backticks`" if isinstance(node, String) else "wrap arithmetic in I()"
                raise fault_at(node.place, f"invalid model formula: a constant is no term; {advice}")
            case Unary("+"):
                return self.terms(node.operand, adding)
            case Unary("-"):
                self.terms(node.operand, not adding)
                return {}
            case Chain() if node.operators[0] in ("|", "||"):
                raise fault_at(node.place, _BAR_BETWEEN_TERMS)
            case Unary("~") | Chain(("~", *_)):
                raise fault_at(node.place, "invalid model formula: it has a second '~'")
            case Chain(("^", *_)):
                return self.power(node, adding)
            case Chain() if _FORMULA_OPERATORS.issuperset(node.operators):
                return self.chain(node, adding)
        self.check_count(len(self.bits) - 1)
        return {self.bits.setdefault(node, 1 << len(self.bits)): None}

    def chain(self, chain: Chain, adding: bool) -> dict[int, None]:
        left = self.terms(chain.operands[0], adding)
        for symbol, operand in zip(chain.operators, chain.operands[1:], strict=True):
            right = self.terms(operand, adding != (symbol == "-"))
            if symbol == "+":
                left.update(right)
            elif symbol == "-":
                for mask in right:
                    left.pop(mask, None)
            elif symbol == ":":
                left = self.products(left, right)
            elif symbol == "%in%":
                left = self.products(left, [_union(right)])
            elif left:  # In R, nothing crossed with or nesting anything is nothing.
                left |= right | self.products(left, right) if symbol == "*" else self.products([_union(left)], right)
            self.check_count(len(left))
        return left

    def power(self, chain: Chain, adding: bool) -> dict[int, None]:
        exponent = chain.operands[1]
        if len(chain.operands) > 2 or not isinstance(exponent, Number) or not 2 <= exponent.value < 2**31:
            advice = "'^' crosses terms, and takes a whole number of 2 or more; wrap arithmetic in I()"
            raise fault_at(exponent.place, f"invalid power in formula: {advice}")
        base = crossed = self.terms(chain.operands[0], adding)
        for _ in range(min(int(exponent.value), len(base) + 1) - 1):
            crossed = self.products(base, crossed)
        return crossed

    def products(self, left: Iterable[int], right: Iterable[int]) -> dict[int, None]:
        products: dict[int, None] = {}
        others = list(right)
        for mask in left:
            products.update(dict.fromkeys([mask | other for other in others]))
            self.products_left -= len(others)
            self.check_count(len(products))
        return products

    def check_count(self, count: int) -> None:
        if count > self.most_terms or self.products_left < 0:
            raise _too_many_terms(self.most_terms)


def _union(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)
