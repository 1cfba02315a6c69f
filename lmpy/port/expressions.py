"""An R expression as Python: variables, model calls, and the arithmetic and indexing around them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.port import values
from lmpy.port.calls import ModelCall
from lmpy.port.program import Code, NotPorted, Program, Sources, UnknownFunction, Variable
from lmpy.port.recording import ELEMENTARY, OPERATORS, TRANSPARENT, Node
from lmpy.printing.result import Result
from lmpy.r_names import entries_for, fields_of

#: The packages that R's own functions come from. Matrix takes over some of them, with the same meaning.
_BASE = ("base", "utils", "Matrix")


class Translator:
    def __init__(self, program: Program) -> None:
        self.program = program
        #: The assignments in the current statement that are done, by their nodes' identity.
        self.assigned: dict[int, str] = {}

    def comes_from_model(self, node: Node) -> bool:
        """Whether a model went into the node's value. If none did, Python may take that value from R."""
        program = self.program
        if node.frame is not None or node.value.is_a("formula", "function"):
            return False
        # A matrix of contrasts is a constant.
        calls = [each for each in node.walk() if each.kind == "call" and not each.name.startswith("contr.")]
        starts_model = any(entry.takes_data for each in calls for entry in entries_for(each.package, each.name))
        return starts_model or any(name in program.variables or name in program.unported for name in node.uses)

    def argument(self, node: Node) -> Code:
        """A setting. Numbers that came from a model must be translated, or the tests would not depend on it."""
        if not self.comes_from_model(node) or node.value.is_a("character"):
            return values.setting(self.program, node)
        try:
            return self.code(node)
        except UnknownFunction as reason:
            raise NotPorted(f"in its argument {node.code}: {reason}") from None

    def data(self, node: Node, is_whole: bool = True) -> Code:
        """A model's data. It may be R's own, even if another model went into it."""
        if self.comes_from_model(node):
            try:
                return self.code(node)
            except NotPorted:
                if node.value.file is None:
                    raise
        return values.data(self.program, node, is_whole)

    def code(self, node: Node) -> Code:
        """Translate what came from a model."""
        if node.kind == "name":
            return self._variable(node)
        if node.target is not None:
            return self._assignment(node)
        if entries_for(node.package, node.name) and node.method_package:
            return ModelCall(self, node).code()
        if node.package in _BASE and node.arguments:
            if node.name in TRANSPARENT and node.name != "print" and len(node.arguments) == 1:
                return self.code(node.arguments[0])
            if node.field_name is not None:
                code = self._field(node.arguments[0], node.field_name)
                # `step` counts an added term's degrees of freedom as negative, and MASS's `stepAIC` does not.
                return (
                    Code(f'{code.text}.eval("Df = abs(Df)")')
                    if node.field_name == "anova" and node.value.is_a("Anova")
                    else code
                )
            if node.method_package:
                return self._numbers(node)
        raise UnknownFunction(unknown_function(node))

    def _variable(self, node: Node) -> Code:
        program = self.program
        if node.name in program.unported:
            raise NotPorted(f"it needs {node.name} from line {program.unported[node.name]}, which is not ported")
        if node.name not in program.variables:
            raise UnknownFunction(f"{node.name} is not a model")
        variable = program.variables[node.name]
        program.sources.add(variable.sources)
        program.last_use[variable.code.text] = program.position
        return variable.code

    def _assignment(self, node: Node) -> Code:
        """It gets a line of its own, even where R has it within a call."""
        assert node.target is not None
        program = self.program
        if id(node) not in self.assigned:
            outer = program.sources
            program.sources = Sources()
            try:
                code = self.code(node.arguments[0])
                name = program.name_for(node.target)
                program.add_line(f"{name} = {code.text}")
                program.variables[node.target] = Variable(replace(code, text=name, is_atom=True), program.sources)
            finally:
                program.sources = outer
            program.unported.pop(node.target, None)
            program.defined.pop(name, None)
            self.assigned[id(node)] = node.target
        return self._variable(Node("name", node.target))

    def _field(self, owner: Node, name: str) -> Code:
        code = self.code(owner)
        for r_class in owner.value.classes:
            if name in (fields := fields_of(r_class)):
                return Code(f"{code.operand}.{fields[name]}")
        if owner.value.is_a("ranef.mer", "coef.mer"):
            return Code(f"{code.operand}[{self.program.literal(name)}]")
        value = self.program.evaluate(code.text)
        if isinstance(value, Result) and owner.value.is_a("data.frame"):
            code = Code(f"{code.operand}.to_frame()")
            value = self.program.evaluate(code.text)
        # `predict` gives a list in R, in which `fit` also holds the intervals.
        is_entry = owner.value.is_a("list") and not (name == "fit" and "lwr" in getattr(value, "columns", ()))
        if isinstance(value, pd.DataFrame | dict) and name in value and (is_entry or owner.value.is_a("data.frame")):
            return Code(f"{code.operand}[{self.program.literal(name)}]")
        raise UnknownFunction(f"lmpy has nothing for ${name} of R's class {''.join(owner.value.classes[:1])}")

    def _numbers(self, node: Node) -> Code:
        """Arithmetic, indexing and their like. The result must have the shape that R's has."""
        first, *others = node.arguments
        if not self.comes_from_model(node) or not node.value.is_a("numeric", "data.frame"):
            raise UnknownFunction(f"{node.name} is translated only for a model's plain numbers")
        if node.name in OPERATORS:
            code = self._arithmetic(node)
        elif node.name in ("[", "[["):
            code = self._indexed(first, others)
        elif node.name == "cbind":
            code = self._side_by_side(node)
        else:
            code = self._function(node.name, self.code(first), others)
        try:
            shape = list(np.shape(self.program.evaluate(code.text))) or [1]
        except NotPorted as reason:
            raise UnknownFunction(str(reason)) from None
        if node.value.shape not in (None, shape):
            raise UnknownFunction(f"{node.name} gives another shape in Python than in R")
        return code

    def _arithmetic(self, node: Node) -> Code:
        operator = "**" if node.name == "^" else node.name
        operands = [self.code(each) if self.comes_from_model(each) else self._plain(each) for each in node.arguments]
        if len(operands) == 1:
            return Code(f"{operator}{operands[0].operand}", is_atom=False)
        left, right = (self.program.evaluate(each.text) for each in operands)
        if np.ndim(left) and np.ndim(right) and np.shape(left) != np.shape(right):
            raise UnknownFunction("R's recycling is not translated")
        if _labels_differ(left, right):
            # R pairs the numbers by position, and takes the labels of the first operand that has any.
            bare = 0 if isinstance(left.index, pd.RangeIndex) else 1
            operands[bare] = Code(f"{operands[bare].operand}.to_numpy()")
        return Code(f"{operands[0].operand} {operator} {operands[1].operand}", is_atom=False)

    def _side_by_side(self, node: Node) -> Code:
        """`cbind` of results that have the same rows, as estimates and their limits do."""
        names = node.value.names or node.value.columns
        if not all(map(self.comes_from_model, node.arguments)) or names[:1] in ([], ["1"]):
            raise UnknownFunction("cbind is translated only for a model's numbers, in named columns")
        codes = [self.code(each) for each in node.arguments]
        parts = [self.program.evaluate(each.text) for each in codes]
        if not all(isinstance(each, pd.Series | pd.DataFrame) and each.index.equals(parts[0].index) for each in parts):
            raise UnknownFunction("cbind is translated only for results that have the same rows")
        pieces = []
        column = 0
        for code, part in zip(codes, parts, strict=True):
            name = self.program.literal(names[column] or "")
            pieces.append(f"{code.operand}.rename({name})" if part.ndim == 1 else code.text)
            column += 1 if part.ndim == 1 else part.shape[1]
        return Code(f"pd.concat([{', '.join(pieces)}], axis=1)")

    def _plain(self, node: Node) -> Code:
        code = values.setting(self.program, node) if node.value.shape == [1] else values.data(self.program, node)
        is_list = isinstance(self.program.evaluate(code.text), list)
        return Code(f"np.array({code.text})") if is_list else code

    def _function(self, name: str, code: Code, others: list[Node]) -> Code:
        given = [self.argument(each).text for each in others]
        takes_one = {"round": ("digits", ""), "head": ("n",), "tail": ("n",)}
        if len(others) > 1 or (others and others[0].label not in takes_one.get(name, ())):
            raise UnknownFunction(f"{name} is not translated with these arguments")
        if name in ELEMENTARY:
            return Code(f"np.{ELEMENTARY[name]}({', '.join([code.text, *given])})")
        if name in ("sum", "mean"):
            # pandas would pass over missing values, and sum a frame by column.
            return Code(f"np.asarray({code.text}).{name}()")
        if name == "diag":
            return Code(f"pd.Series(np.diag({code.text}), {code.operand}.index)")
        return Code(f"{code.operand}.{name}({given[0] if given else 6})")

    def _indexed(self, owner: Node, indices: list[Node]) -> Code:
        code = self.code(owner)
        if any(each.label for each in indices) or len(indices) != len(owner.value.shape or ()):
            raise UnknownFunction("this kind of indexing is not translated")
        value = self.program.evaluate(code.text)
        if isinstance(value, Result) and owner.value.is_a("data.frame"):
            code = Code(f"{code.operand}.to_frame()")
        chosen = [self._index(each) for each in indices]
        by_label = [isinstance(each[0] if isinstance(each, list) else each, str) for each in chosen]
        texts = [":" if each is None else self.program.literal(each) for each in chosen]
        if all(is_label or each is None for is_label, each in zip(by_label, chosen, strict=True)):
            return Code(f"{code.operand}.loc[{', '.join(texts)}]")
        if not any(by_label):
            return Code(f"{code.operand}.iloc[{', '.join(texts)}]")
        if by_label[1]:
            return Code(f"{code.operand}[{texts[1]}].iloc[{texts[0]}]")
        return Code(f"{code.operand}.iloc[:, {texts[1]}].loc[{texts[0]}]")

    def _index(self, node: Node) -> Any:
        """Labels, positions from 0, or None for all."""
        if node.kind == "name" and not node.name:
            return None
        items = node.value.items
        if items and not self.comes_from_model(node) and None not in items and not node.value.is_a("matrix", "factor"):
            if node.value.is_a("character"):
                return items[0] if len(items) == 1 else items
            if node.value.is_a("numeric") and all(isinstance(each, int) and each > 0 for each in items):
                return items[0] - 1 if len(items) == 1 else [each - 1 for each in items]
        raise UnknownFunction("this kind of indexing is not translated")


def unknown_function(node: Node) -> str:
    """Why a call is not translated, with what the table says of its function."""
    if node.name in ("for", "while", "repeat", "if", "{"):
        return "loops, conditions and blocks are not translated"
    if node.name in ("<-", "=", "<<-"):
        return "this kind of assignment is not translated"
    if node.name in ("$", "[", "[[", *OPERATORS) and node.arguments and node.arguments[0].kind == "call":
        return unknown_function(node.arguments[0])
    if node.name == "function":
        return "the script's own functions are not translated"
    if node.package == "R_GlobalEnv":
        return f"{node.name or 'it'} is the script's own function"
    for entry in entries_for(node.package, node.name):
        if not entry.lmpy:
            pointer = f"write {entry.advice}" if entry.advice else f"see {entry.elsewhere}"
            return f"lmpy has no {node.name}; {pointer.replace('`', '')}"
        return f"what {node.name} is given is not ported"
    return f"{node.name or 'this call'} is not translated"


def _labels_differ(left: Any, right: Any) -> bool:
    labelled = all(isinstance(each, pd.Series | pd.DataFrame) for each in (left, right))
    return labelled and not all(a.equals(b) for a, b in zip(left.axes, right.axes, strict=True))
