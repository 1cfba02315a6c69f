"""R code as a syntax tree, through patsy's operator-precedence parser (private to patsy, so used only here)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from patsy import Origin, infix_parser

from lmpy.errors import FormulaError
from lmpy.formula.tokens import Token, tokenize
from lmpy.formula.tree import (
    BINARY_PRECEDENCE,
    UNARY_PRECEDENCE,
    Argument,
    Call,
    Chain,
    Empty,
    Name,
    Node,
    Parens,
    Place,
    String,
    Unary,
    call,
    fault_at,
)

MAX_NESTING = 100

# patsy knows only operators, so calls, indexing, commas and kept parentheses are fed to it as operators too.
_BINARY = BINARY_PRECEDENCE | {",": 1, "=": 2, "(": 14, "[": 14, "[[": 14, "$": 14, "::": 15}
_UNARY = UNARY_PRECEDENCE | {"(": 16}
_OPERATORS = [
    infix_parser.Operator(symbol, arity, precedence)
    for arity, table in ((2, _BINARY), (1, _UNARY))
    for symbol, precedence in table.items()
]
_CLOSERS = {"(": ")", "[": "]", "[[": "]]"}


def parse(code: str) -> Node:
    """Parse one R expression."""
    if not code.strip():
        raise FormulaError("the formula or expression is empty")
    return _convert(infix_parser.infix_parse(list(_patsy_tokens(code)), _OPERATORS, ["atom"]), 0)


def _for_patsy(kind: object, token: Token) -> Any:
    return infix_parser.Token(kind, Origin(*token.place), token)


def _patsy_tokens(code: str) -> Iterator[Any]:
    """Check that operands and operators alternate and brackets pair, so that the errors are in R's words."""
    tokens = tokenize(code)
    open_brackets: list[tuple[Token, bool]] = []
    wants_operand = True
    previous = ""
    for token in tokens:
        symbol = token.symbol
        takes_arguments = bool(open_brackets) and open_brackets[-1][1]
        if wants_operand and takes_arguments and symbol in (",", ")", "]") and previous in ("(", "[", ","):
            yield _for_patsy("atom", Token("atom", token.place, Empty(place=token.place)))
            wants_operand = False
        previous = symbol
        if symbol == "(" or (symbol in _CLOSERS and not wants_operand):
            open_brackets.append((token, not wants_operand))
            _check_depth(token, len(open_brackets) - 1)
            yield _for_patsy(symbol, token)
            yield _for_patsy(infix_parser.Token.LPAREN, token)
            wants_operand = True
        elif symbol in (")", "]") and not wants_operand:
            closer = _CLOSERS[open_brackets.pop()[0].symbol] if open_brackets else " "
            if closer[0] != symbol or (closer == "]]" and next(tokens, token._replace(symbol="")).symbol != "]"):
                raise fault_at(token.place, f"unexpected '{symbol}'")
            yield _for_patsy(infix_parser.Token.RPAREN, token)
        else:
            kind = "%%" if symbol.startswith("%") else symbol
            _check_order(token, kind, wants_operand, takes_arguments)
            yield _for_patsy(kind, token)
            wants_operand = symbol != "atom"
    if wants_operand:
        raise fault_at(Place(code, len(code.rstrip()), len(code)), "unexpected end of input: something must follow")
    if open_brackets:
        bracket = open_brackets[-1][0]
        raise fault_at(bracket.place, f"unexpected end of input: this '{bracket.symbol}' is never closed")


def _check_order(token: Token, kind: str, wants_operand: bool, takes_arguments: bool) -> None:
    if kind == "atom":
        if not wants_operand:
            advice = "an operator is missing before it. Put a name with spaces in `backticks`"
            raise fault_at(token.place, f"unexpected symbol: {advice}")
    elif kind not in (_UNARY if wants_operand else _BINARY) or (kind in (",", "=") and not takes_arguments):
        advice = ": a formula has '~', and a comparison '=='" if kind == "=" else ""
        raise fault_at(token.place, f"unexpected '{token.symbol}'{advice}")


def _check_depth(token: Token, depth: int) -> None:
    if depth > MAX_NESTING:
        raise fault_at(token.place, f"the expression is nested more than {MAX_NESTING} deep")


def _convert(parsed: Any, depth: int) -> Node:
    token: Token = parsed.token.extra
    if token.atom is not None:
        return token.atom
    _check_depth(token, depth)
    place = Place(token.place.code, parsed.origin.start, parsed.origin.end)
    if len(parsed.args) == 1:
        operand = _convert(parsed.args[0], depth + 1)
        return Parens(operand, place=place) if token.symbol == "(" else Unary(token.symbol, operand, place=place)
    if parsed.type in BINARY_PRECEDENCE:
        operators, operands = _flattened(parsed)
        if len(operators) > 1 and _BINARY[parsed.type] == _BINARY["=="]:
            raise fault_at(token.place, f"unexpected '{token.symbol}': join comparisons with '&'")
        return Chain(operators, tuple(_convert(each, depth + 1) for each in operands), place=place)
    left = _convert(parsed.args[0], depth + 1)
    if token.symbol in _CLOSERS:
        return _call(token, left, _arguments(parsed.args[1], depth + 1), place)
    right = _convert(parsed.args[1], depth + 1)
    if token.symbol == "$" and isinstance(right, Name | String):
        return Call("$", call("$", left, right).arguments, place=place)
    if token.symbol == "::" and isinstance(left, Name) and isinstance(right, Name):
        return Name(f"{left.name}::{right.name}", place=place)
    raise fault_at(token.place, f"unexpected '{token.symbol}'")


def _flattened(parsed: Any) -> tuple[tuple[str, ...], list[Any]]:
    """Walk down the left side of a run of operators of one precedence."""
    precedence = _BINARY[parsed.type]
    operators = []
    operands = []
    while len(parsed.args) == 2 and _BINARY[parsed.type] == precedence:
        operators.append(parsed.token.extra.symbol)
        parsed, right = parsed.args
        operands.append(right)
    return tuple(reversed(operators)), [parsed, *reversed(operands)]


def _arguments(parsed: Any, depth: int) -> list[Argument]:
    arguments = []
    for each in _flattened(parsed)[1] if parsed.type == "," else [parsed]:
        name = each.args[0].token.extra.atom if each.type == "=" else None
        if isinstance(name, Name | String):
            arguments.append(
                Argument(name.name if isinstance(name, Name) else name.value, _convert(each.args[1], depth))
            )
        else:
            arguments.append(Argument(None, _convert(each, depth)))
    return arguments


def _call(bracket: Token, target: Node, arguments: list[Argument], place: Place) -> Call:
    if bracket.symbol != "(":
        return Call(bracket.symbol, (Argument(None, target), *arguments), place=place)
    if not isinstance(target, Name) or target.name in ("[", "[[", "$"):
        raise fault_at(bracket.place, "attempt to apply non-function: is an operator missing before '('?")
    return Call(target.name, () if arguments == [(None, Empty())] else tuple(arguments), place=place)
