"""Evaluate R expressions on data. Only the table of functions and the user's `env` can be reached."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.data.chunks import Chunks, InMemory
from lmpy.data.columns import common_prototype, conformed, prototype, to_value
from lmpy.data.scope import Scope, aligned
from lmpy.data.values import Value, logical, numeric, text
from lmpy.errors import FormulaError, LmpyError, suggestion
from lmpy.expressions.functions import FUNCTIONS, Function, Invocation
from lmpy.expressions.learned import Learned, State, SummaryValue
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import (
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
    fault_at,
    walk,
)

S = TypeVar("S", bound=State)


_CONSTANTS: dict[str, Value | None] = {
    "TRUE": logical(1), "FALSE": logical(0), "NULL": None, "NA": logical(np.nan), "NaN": numeric(np.nan),
    "Inf": numeric(np.inf), "NA_integer_": numeric(np.nan, "integer"), "NA_real_": numeric(np.nan),
    "NA_character_": text([None]),
}  # fmt: skip
_VARIABLES = {
    "T": logical(1), "F": logical(0), "pi": numeric(np.pi), "np.pi": numeric(np.pi),
    "letters": text(list("abcdefghijklmnopqrstuvwxyz")), "LETTERS": text(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ")),
}  # fmt: skip
_PACKAGES = ("base::", "stats::", "splines::", "utils::")
# A basis is large from this many columns or cells.
_LARGE_WIDTH, _LARGE_SIZE = 100, 10_000_000


def column_names(node: Node) -> list[str]:
    """Every name in the expression that could mean a column."""
    named = (each for each in walk(node) if isinstance(each, Name | String))
    return [each.name if isinstance(each, Name) else each.value for each in named]


class Evaluator:
    """Evaluates in a scope. Given what an earlier one `learned`, it repeats that evaluation on other rows."""

    def __init__(
        self, scope: Scope, learned: Learned | None = None, before_large: Callable[[], None] | None = None
    ) -> None:
        self.scope = scope
        #: Called once, before the first large basis is computed.
        self._before_large = before_large
        self.repeats = learned is not None
        self.learned = Learned() if learned is None else learned.joined(Learned())
        self._read: dict[tuple[str, bool], Value] = {}

    @ieee
    def value(self, node: Node) -> Value:
        """The expression's value, which must be a vector or a matrix."""
        result = self._evaluate(node)
        if isinstance(node, Name) and isinstance(result, pd.DataFrame) and result is not self.scope.data:
            # A frame is Python's matrix with column names.
            self.learned.frames.discard(node.name)
            return self._column(node.name, lambda: result, True)
        if not isinstance(result, Value):
            kind = "NULL" if result is None else "list"
            raise fault_at(node.place, f"invalid type ({kind}) for variable '{deparse(node)}'")
        return result

    def remember(self, node: Node, kind: type[S], learn: Callable[[], S]) -> S:
        if node not in self.learned.states:
            self.learned.states[node] = learn()
        state = self.learned.states[node]
        if not isinstance(state, kind):
            raise LmpyError(f"what the fit remembers of {deparse(node)} is damaged")
        return state

    def expect_basis(self, node: Node, x: Value, columns: int) -> None:
        if self._before_large is not None and (columns >= _LARGE_WIDTH or len(x) * columns >= _LARGE_SIZE):
            self._before_large()
            self._before_large = None

    def whole(self, node: Node, value: Value) -> Chunks[Value]:
        if self.scope.partitions is None or not value.per_row:
            return InMemory(value)
        learned = self.learned.joined(Learned())
        return self.scope.pieces(column_names(node)).map(lambda scope: Evaluator(scope, learned).value(node))

    def _evaluate(self, node: Node, strict: bool = True) -> Any:
        try:
            match node:
                case Name():
                    return self._lookup(node.name, strict)
                case Number():
                    return numeric(node.value, "integer" if node.integer else "numeric")
                case String():
                    return text([node.value])
                case Constant():
                    return _CONSTANTS[node.word]
                case Parens():
                    return self._evaluate(node.inner, strict)
                case Unary():
                    return self._call(call(node.operator, node.operand))
                case Chain():
                    return self._chain(node)
                case Call():
                    return self._call(node)
            return None
        except FormulaError as error:
            if "\n" in str(error) or node.place is None:
                raise
            raise fault_at(node.place, str(error)) from None
        except LmpyError as error:
            raise fault_at(node.place, str(error)) from error.__cause__

    def _lookup(self, name: str, strict: bool) -> Any:
        scope = self.scope
        column = scope.column_name(name)
        if self.repeats:
            if name in self.learned.columns:
                if column is None:
                    raise LmpyError(f"object '{name}' not found in newdata{suggestion(name, scope.labels)}")
                return self._column(name, lambda: scope.column(column), strict)
            if name in self.learned.frames:
                if len(self.learned.frames) > 1:
                    raise LmpyError("newdata cannot stand for several data frames; fit to one, passed as `data`")
                return scope.data
        elif column is not None:
            return self._column(name, lambda: scope.column(column), strict)
        if name in scope.env and not callable(scope.env[name]):
            return self._from_env(name, scope.env[name])
        if name == scope.data_name:
            self.learned.frames.add(name)
            return scope.data
        if name in _VARIABLES:
            return _VARIABLES[name]
        raise LmpyError(f"object '{name}' not found{self._hint(name)}")

    def _hint(self, name: str) -> str:
        if self.scope.cut_down:
            return ". A pickled or saved fit keeps no other columns: give the data again, as in update(..., data=...)"
        if name in self.scope.data.index.names:
            return ". It is the data's index: make it a column with reset_index()"
        if name in ("True", "False", "None"):
            return f". R writes {'NULL' if name == 'None' else name.upper()}"
        return suggestion(name, [*self.scope.labels, *map(str, self.scope.env)]) or (
            ". It is no column of the data; give other values to the fit with env={...}"
        )

    def _from_env(self, name: str, given: Any) -> Any:
        index = self.scope.data.index
        has_rows = not self.repeats and self.scope.partitions is None
        if isinstance(given, pd.DataFrame):
            if has_rows and len(given) == len(index):
                self.learned.frames.add(name)
                return aligned(given, index, name)
            return given
        if isinstance(given, pd.Series) and has_rows:
            given = aligned(given, index, name)
        value = to_value(given, name)
        return self._column(name, lambda: given, True) if has_rows and len(value) == len(index) > 1 else value

    def _column(self, name: str, fetch: Callable[[], Any], strict: bool) -> Value:
        """A column's values. Its type is fixed when it is first read, from all its rows."""
        if (name, strict) not in self._read:
            given, known = fetch(), self.learned.columns
            value = to_value(given, name)
            if name not in known and self.scope.partitions is not None and given.dtype.kind in "OM":
                known[name] = self._partitioned_type(name, value, given.dtype)
            if name in known:
                value = conformed(value, known[name], name, strict)
            else:
                known[name] = prototype(value)
            self._read[name, strict] = replace(value, per_row=True)
        return self._read[name, strict]

    def _partitioned_type(self, name: str, declared: Value, dtype: Any) -> Value:
        def found(scope: Scope) -> Value | None:
            value = Evaluator(scope).value(Name(name))
            return None if value.kind != "factor" and value.missing.all() else prototype(value)

        if isinstance(dtype, pd.StringDtype):
            return declared
        common = self.scope.pieces([name]).reduce(found, common_prototype)
        return declared if common is None else common

    def frame_column(self, frame: pd.DataFrame, name: str) -> Value:
        """`frame$name`."""
        scope = self.scope if frame is self.scope.data else Scope(frame)
        column = scope.column_name(name)
        is_new = self.repeats and frame is self.scope.data
        if column is None:
            where = "newdata" if is_new else "the data frame"
            raise LmpyError(f"object '{name}' not found in {where}{suggestion(name, scope.labels)}")
        if is_new and name not in self.learned.columns and name not in self.learned.members:
            raise LmpyError(f"newdata has '{name}' where the fit's data had another column")
        if frame is self.scope.data:
            return self._column(name, lambda: scope.column(column), True)
        value = to_value(scope.column(column), name)
        if self.repeats or not frame.index.equals(self.scope.data.index):
            return value
        self.learned.members.add(name)
        return replace(value, per_row=True)

    def _chain(self, chain: Chain) -> Any:
        steps = list(zip(chain.operators, chain.operands[1:], strict=True))
        from_right = chain.operators[0] == "^"
        if from_right:
            steps = [("^", operand) for operand in reversed(chain.operands[:-1])]
        result = self._evaluate(chain.operands[-1 if from_right else 0])
        for symbol, operand in steps:
            values = [self._evaluate(operand), result] if from_right else [result, self._evaluate(operand)]
            result = self._function(symbol).apply(Invocation(self, call(symbol, Empty(), Empty())), values)
        return result

    def _call(self, node: Call) -> Any:
        if node.function == "Q" and "Q" not in self.scope.env:
            match node.arguments:
                case ((None, String(name)),):
                    return self._lookup(name, True)
            raise LmpyError('Q takes the name of one column, in quotes: Q("a b")')
        function = self._function(node.function)
        if isinstance(known := self.learned.states.get(node), SummaryValue):
            return known.value
        values = [
            argument if function.quotes(node, i) else self._evaluate(argument, strict=not function.by_label)
            for i, (_, argument) in enumerate(node.arguments)
        ]
        result = function.apply(Invocation(self, node), values)
        return self.remember(node, SummaryValue, lambda: SummaryValue(result)).value if function.summary else result

    def _function(self, name: str) -> Function:
        if callable(self.scope.env.get(name)):
            return _python_function(name, self.scope.env[name])
        bare = name.split("::")[-1] if name.startswith(_PACKAGES) else name
        if bare in FUNCTIONS:
            return FUNCTIONS[bare]
        if name == "Error":
            raise LmpyError('could not find function "Error": only aov() takes Error() strata')
        known = [*FUNCTIONS, *(key for key, value in self.scope.env.items() if callable(value))]
        hint = suggestion(name, known) or ". Pass a Python function of that name with env={...}"
        raise LmpyError(f'could not find function "{name}"{hint}')


def _python_function(name: str, function: Callable[..., Any]) -> Function:
    def run(invocation: Invocation, *values: Value) -> Value:
        given = [value.to_python() if value.per_row or len(value) != 1 else _scalar(value) for value in values]
        named = list(zip(invocation.dot_names, given, strict=True))
        try:
            result = function(*(each for key, each in named if not key), **{key: each for key, each in named if key})
        except Exception as error:
            raise LmpyError(f"the Python function '{name}' raised {type(error).__name__}: {error}") from error
        return to_value(result, f"{name}()")

    # Only a ufunc is known to treat each row by itself.
    return Function(name, run, rows=("...",) if isinstance(function, np.ufunc) and not function.signature else ())


def _scalar(value: Value) -> Any:
    scalar = value.to_python()[0]
    return int(scalar) if isinstance(scalar, float) and scalar.is_integer() and abs(scalar) < 2**53 else scalar
