"""Evaluate R expressions on data. Only the table of functions and the user's `env` can be reached.

The prediction for a row of new data must not depend on which other rows come with it. So at the fit, every call that
involves the data's rows is sorted into one of four kinds:

- It works row by row, given what it remembers from the fit, as `log(x)` and `scale(x)` do.
- It gives a single value, as `mean(x)` does. That value is kept for predictions.
- It shifts values along the rows, as `diff(x)` does. This is the one exception to the rule.
- It is "entangled": a row's value depends on the other rows, as in `rank(x)`. It fits, but new data is refused.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from lmpy.arrays import ieee
from lmpy.data.chunks import Chunks
from lmpy.data.scope import Scope
from lmpy.data.values import EXACT_INTEGERS, FALSE, NA, TRUE, Value, numeric, text
from lmpy.errors import FormulaError, LmpyError
from lmpy.expressions.deferred import Basis, FrameValue
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import FUNCTIONS, Function
from lmpy.expressions.learned import Learned, State, SummaryValue
from lmpy.expressions.names import Names, unknown_function
from lmpy.expressions.python_functions import python_function
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import (
    Argument,
    Call,
    Chain,
    Constant,
    Empty,
    Name,
    Node,
    Number,
    Parens,
    String,
    Unary,
    call,
    children,
    column_names,
    fault_at,
    names_in,
)
from lmpy.settings import in_force

S = TypeVar("S", bound=State)

_CONSTANTS: dict[str, Value | None] = {
    "TRUE": TRUE, "FALSE": FALSE, "NULL": None, "NA": NA, "NaN": numeric(np.nan),
    "Inf": numeric(np.inf), "NA_integer_": numeric(np.nan, "integer"), "NA_real_": numeric(np.nan),
    "NA_character_": text([None]),
}  # fmt: skip
_PACKAGES = ("base::", "stats::", "splines::", "utils::")
#: The functions, besides `as.*`, that show that the user means a column to be text.
_TAKING_TEXT = ("factor", "ordered", "C", "interaction", "relevel", "substr", "substring", "grepl", "paste", "paste0")
#: The functions that pick some elements of a vector.
_PICKS = ("[", "[[", "head", "tail", "rep")


class Evaluator:
    """Evaluates R code in a scope.

    At a fit it notes in `learned` what it finds, such as levels and knots. If it is given what an earlier evaluator
    learned, it `repeats` that evaluation on other rows.
    """

    def __init__(self, scope: Scope, learned: Learned | None = None) -> None:
        self.scope = scope
        self.repeats = learned is not None
        self.learned = Learned() if learned is None else learned.joined(Learned())
        self._names = Names(scope, self.learned, self.repeats)
        self._drafts: dict[Node, Value | Basis] = {}

    @ieee
    def value(self, node: Node) -> Value:
        """The expression's value, which must be a vector or a matrix."""
        result = self.draft(node)
        if isinstance(result, Basis):
            try:
                with in_force(self.scope.options):
                    result = self._drafts[node] = _computed(result)
            except LmpyError as error:
                raise _placed(node, error) from error.__cause__
        return result

    def draft(self, node: Node) -> Value | Basis:
        """The expression's value, except that a basis such as `poly(x, 3)` is not yet computed."""
        if (known := self._drafts.get(node)) is not None:
            return known
        try:
            if self.scope.partitions is not None and not self.repeats:
                for column in filter(None, map(self.scope.column_name, _unconverted_names(node))):
                    self.scope.partitions.check_text(self.scope.labels[column])
            with in_force(self.scope.options):
                result = self._names.as_variable(node.name) if type(node) is Name else self._deferred(node)
            if type(result) is FrameValue and not result.is_whole:
                result = result.matrix()
        except LmpyError as error:
            raise _placed(node, error) from error.__cause__
        if not isinstance(result, Value | Basis):
            kind = "NULL" if result is None else "list"
            raise fault_at(node.place, f"invalid type ({kind}) for variable '{deparse(node)}'")
        drafted = self._drafts[node] = result.plain() if isinstance(result, Value) else result
        return drafted

    def remember(self, node: Node, kind: type[S], learn: Callable[[], S]) -> S:
        """What this call found at the fit. `learn` is run only the first time."""
        state = self.learned.states.get(node)
        if state is None:
            state = self.learned.states[node] = learn()
        if not isinstance(state, kind):
            raise LmpyError(f"what the fit remembers of {deparse(node)} is damaged")
        return state

    def on_partitions(self, nodes: Sequence[Node]) -> Chunks[list[Value]]:
        """The values of the expressions in each partition of the data."""
        pieces = self.scope.pieces([name for node in nodes for name in column_names(node)])
        return pieces.map(functools.partial(_on_partition, self.learned.joined(Learned()), nodes))

    def applied(self, function: Node, arguments: Sequence[tuple[str | None, Value]]) -> Value:
        """Call the function that an argument such as `FUN` names. Nothing is remembered of this call."""
        if not isinstance(function, Name | String):
            raise LmpyError("'FUN' must be the name of a function")
        found = self._function(function.name if isinstance(function, Name) else function.value)
        node = Call(found.name, tuple(Argument(name, Empty()) for name, _ in arguments))
        if found.quoted:
            raise LmpyError(f"'{found.name}' cannot serve as 'FUN'")
        invocation = Invocation(Evaluator(self.scope), node, found.name)
        result = _computed(found.apply(invocation, found.targets(node.argument_names), [each for _, each in arguments]))
        if not isinstance(result, Value):
            raise LmpyError(f"'{found.name}' gives no vector, so it cannot serve as 'FUN'")
        return result

    def _evaluate(self, node: Node, strict: bool = True, shifting: bool = False) -> Any:
        """Evaluate a node. Unless `strict`, a column of new data may have another type than at the fit.

        `shifting` is true within the limits of a shift, such as the `length(x)` of `x[-length(x)]`. There, counts and
        picked elements come from the new rows instead of the fit's.
        """
        try:
            return _computed(self._deferred(node, strict, shifting))
        except LmpyError as error:
            raise _placed(node, error) from error.__cause__

    def _deferred(self, node: Node, strict: bool = True, shifting: bool = False) -> Any:
        match node:
            case Name():
                return self._names.find(node.name, strict)
            case Call():
                return self._call(node, shifting)
            case Number():
                return _constant(node.value, node.integer)
            case Chain():
                return self._chain(node, shifting)
            case String():
                return text([node.value])
            case Constant():
                return _CONSTANTS[node.word]
            case Parens():
                return self._evaluate(node.inner, strict, shifting)
            case Unary(operator="-", operand=Number(value=value, integer=integer)):
                return _constant(0 - value, integer)
            case Unary():
                return self._call(node.step, shifting)
        return None

    def _chain(self, chain: Chain, shifting: bool) -> Any:
        from_right = chain.operators[0] == "^"
        result = self._evaluate(chain.operands[-1 if from_right else 0], shifting=shifting)
        for step in chain.steps:
            operand = self._evaluate(step.arguments[0 if from_right else 1].value, shifting=shifting)
            function = self._function(step.function)
            invocation = Invocation(self, step, function.name)
            if self.repeats and step in self.learned.entangled:
                raise _entangled(chain)
            values = [operand, result] if from_right else [result, operand]
            result = function.apply(invocation, function.targets((None, None)), values)
            if invocation.entangled:
                self._note_entangled(step, chain)
        return result

    def _call(self, node: Call, shifting: bool) -> Any:
        if node.function == "Q" and "Q" not in self.scope.env:
            match node.arguments:
                case ((None, String(name)),):
                    return self._names.find(name)
            raise LmpyError('Q takes the name of one column, in quotes: Q("a b")')
        function = self._function(node.function)
        kept = self.learned.states.get(node)
        if type(kept) is SummaryValue and not (shifting and (function.counts or not function.summary)):
            return kept.value
        if self.repeats and node in self.learned.entangled:
            raise _entangled(node)
        targets = function.targets(node.argument_names)
        values: list[Any] = []
        for target, (_, argument) in zip(targets, node.arguments, strict=True):
            if target == function.quoted:
                values.append(argument)
            elif function.shifts:
                is_edge = self.repeats and _is_edge(node, argument, target in function.shifts, values)
                values.append(self._evaluate(argument, shifting=shifting or is_edge))
            elif function.is_setting(target) and not function.raw:
                values.append(self._setting(argument, shifting))
            else:
                values.append(self._evaluate(argument, not function.by_label, shifting))
        invocation = Invocation(self, node, function.name)
        result = function.apply(invocation, targets, values)
        if invocation.entangled:
            self._note_entangled(node, node)
        elif function.summary:
            return self._kept(node, result)
        if self.repeats or type(result) is not Value:
            return result
        is_single = result.per_row and result.data.size == 1 and self.scope.size > 1
        # `c(x[1], x[2])` is no part of a shift, so it keeps the fit's values.
        is_picked = not result.per_row and any(_pads(node, each.value) for each in node.arguments)
        return self._kept(node, result) if is_single or is_picked else result

    def _setting(self, node: Node, shifting: bool) -> Any:
        """Evaluate an argument such as `levels = unique(g)`, which keeps the value that it had at the fit."""
        if self.repeats and type(kept := self.learned.states.get(call("setting", node))) is SummaryValue:
            return kept.value
        value = self._evaluate(node, shifting=shifting)
        if type(value) is Value and value.per_row and len(value) < self.scope.size and not self.repeats:
            return self._kept(call("setting", node), value)
        return value

    def _kept(self, node: Node, value: Value | None) -> Value | None:
        """Remember a value that sums up the rows, so that predictions reuse it."""
        self._require_whole_series(node)
        if value is not None:
            exact = np.array(value.data.tolist()) if value.data.dtype.kind == "O" else value.data
            # A view would keep all its rows alive.
            value = replace(value, data=value.numbers if exact.dtype.kind == "O" else exact.copy(), per_row=False)
            if value.kind == "character":
                value = replace(text(value.strings()), names=value.names)
        if not self.repeats:
            self.learned.states[node] = SummaryValue(value)
        return value

    def _note_entangled(self, node: Call, written: Node) -> None:
        if self.repeats:
            raise _entangled(written)
        self._require_whole_series(node)
        self.learned.entangled.add(node)

    def _require_whole_series(self, node: Node) -> None:
        """Refuse `mean(z)` or `x %in% z` if the Series `z` lost or repeated values when it was matched to the data."""
        for name in names_in(node) if self._names.resized else ():
            if name in self._names.resized:
                raise LmpyError(
                    f"'{name}' has other rows than the data, and it is unclear which are meant here. "
                    f"To use all its values, pass {name}.to_numpy(); for those in the data's rows, make it a column"
                )

    def _function(self, name: str) -> Function:
        if callable(own := self.scope.env.get(name)):
            return python_function(name, own)
        found = FUNCTIONS.get(name.partition("::")[2] if name.startswith(_PACKAGES) else name)
        if found is None:
            raise unknown_function(name, self.scope)
        return found


def _unconverted_names(node: Node) -> list[str]:
    """The names in an expression, apart from those that it converts to a type of its choice, as `factor(x)` does."""
    if isinstance(node, Name):
        return [node.name]
    if isinstance(node, Call) and (node.function.startswith("as.") or node.function in _TAKING_TEXT):
        return []
    return [name for child in children(node) for name in _unconverted_names(child)]


def _is_edge(shift: Call, argument: Node, is_shifted: bool, earlier: list[Any]) -> bool:
    """Whether the argument places or pads a shift, as `-length(x)` and `x[1]` do in `c(x[1], x[-length(x)])`."""
    if is_shifted:
        return _pads(shift, argument)
    return any(isinstance(each, Value | FrameValue) and each.per_row for each in earlier)


def _pads(node: Call, argument: Node) -> bool:
    """Whether the argument picks elements to pad a shift with, as `x[1]` does in `c(x[1], diff(x))`."""
    is_pick = type(argument) is Call and argument.function in _PICKS and bool(names_in(argument))
    return is_pick and node.function in ("c", "base::c") and len(node.arguments) > 1


def _constant(number: float, is_integer: bool) -> Value:
    data = np.array([number], object if abs(number) > EXACT_INTEGERS and isinstance(number, int) else float)
    return Value("integer" if is_integer else "numeric", data)


def _computed(result: Any) -> Any:
    """The result, with its columns computed if it is a basis."""
    if type(result) is not Basis:
        return result
    try:
        return result.compute().with_per_row(result.source.per_row)
    except MemoryError:
        raise LmpyError(f"{len(result):,} rows of {result.width:,} columns do not fit in memory") from None


@ieee
def _on_partition(learned: Learned, nodes: Sequence[Node], scope: Scope) -> list[Value]:
    evaluator = Evaluator(scope, learned)
    return [evaluator._evaluate(node) for node in nodes]


def _entangled(node: Node) -> LmpyError:
    return LmpyError(
        f"{deparse(node)} gives a row a value that depends on the other rows, so it cannot be computed for new data. "
        "Make it a column of the data, and fit again"
    )


def _placed(node: Node, error: LmpyError) -> LmpyError:
    """The error with a caret under the innermost expression that it came from."""
    if isinstance(error, FormulaError) and ("\n" in str(error) or node.place is None):
        return error
    return fault_at(node.place, str(error))
