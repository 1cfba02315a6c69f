"""R's data and constants in Python: as literals, as `dataset` or `read_data` gives them, or from R's snapshot.

No data wrangling is translated. The Python gets the values that R's model calls saw.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lmpy import dataset, read_data
from lmpy.data.row_labels import row_names
from lmpy.datasets import catalogue
from lmpy.errors import LmpyError, ignoring
from lmpy.formula.deparse import quoted_name
from lmpy.port.program import Code, Definition, NotPorted, Program, quoted
from lmpy.port.recording import Node, RValue

#: The longest literal that is written for data. Longer data goes into a file.
_LONGEST_LITERAL = 76


def plain_value(value: RValue) -> Any:
    """A small value of R's as numbers, text, lists and dicts. A vector's names are dropped."""
    if value.is_a("NULL"):
        return None
    if value.text is not None:
        return value.text
    if value.entries is not None:
        entries = [plain_value(each) for each in value.entries]
        if value.names is not None and (len(set(value.names)) < len(entries) or not all(value.names)):
            raise NotPorted("its list has entries without a name of their own")
        return entries if value.names is None else dict(zip(value.names, entries, strict=True))
    if value.items is None or value.shape is None or len(value.shape) > 2:
        raise NotPorted(f"R's value, of class {''.join(value.classes[:1]) or 'unknown'}, cannot be written in Python")
    items = [math.nan if each is None and value.is_a("numeric") else each for each in value.items]
    if len(value.shape) == 2:
        return [items[row :: value.shape[0]] for row in range(value.shape[0])]
    return items[0] if len(items) == 1 else items


def identity(node: Node) -> object:
    """Something that is equal for two nodes only if R had the same value at both."""
    return node.value.file if node.value.file is not None else repr(node.value)


def setting(program: Program, node: Node) -> Code:
    """An argument such as a level or a formula, which R computed without any model."""
    is_long = node.value.file is not None and node.value.items is None and node.value.entries is None
    if is_long:
        return data(program, node)
    value = plain_value(node.value)
    if node.kind == "name" and node.name in program.makers and not node.value.is_a("function"):
        return _defined(program, node, program.literal(value))
    return Code(program.literal(value), is_atom=not isinstance(value, int | float) or value >= 0)


def data(program: Program, node: Node, is_whole: bool = True) -> Code:
    """A frame, matrix or vector. Unless it `is_whole`, a frame keeps only the columns that the ported code names."""
    owner, column = (node.arguments[0], node.field_name) if node.field_name else (node.frame, node.name)
    if owner and owner.kind == "name" and owner.value.is_a("data.frame") and column in owner.value.columns:
        return Code(f"{data(program, owner, is_whole=False).text}[{program.literal(column)}]")
    if node.value.file is None:
        return setting(program, node)
    literal = _short_literal(program, node.value)
    if literal is not None and not node.uses:
        return Code(literal)
    code = _defined(program, node, literal)
    if is_whole or not node.value.is_a("data.frame"):
        program.sources.whole.add(program.defined[code.text])
        program.sources.strings.update(filter(None, node.value.columns))
    return code


def new_rows(program: Program, node: Node) -> Code:
    """The `newdata` of a prediction. A few rows are written out, as a dict."""
    value = node.value
    is_snapshot = node.kind == "name" and any(
        each.node.name == node.name and each.literal is None for each in program.defined.values()
    )
    if not is_snapshot and value.entries and value.names and all(each.items for each in value.entries):
        has_plain_rows = value.file is None or isinstance(_frame(program, value).index, pd.RangeIndex)
        if has_plain_rows and not any(each.is_a("matrix") for each in value.entries):
            columns = {
                name: np.atleast_1d(np.array(each, object)).tolist() for name, each in plain_value(value).items()
            }
            if len(repr(columns)) <= len(columns) * _LONGEST_LITERAL:
                literal = program.literal(columns)
                return _defined(program, node, literal) if node.kind == "name" else Code(literal)
    return data(program, node, is_whole=False)


def _short_literal(program: Program, value: RValue) -> str | None:
    if value.items is None or value.names is not None or value.is_a("factor", "matrix", "array"):
        return None
    literal = program.literal(plain_value(value))
    return literal if len(literal) <= _LONGEST_LITERAL else None


def _frame(program: Program, value: RValue) -> pd.DataFrame:
    try:
        with ignoring():
            return read_data(program.recording.file_of(value))
    except LmpyError as error:
        raise NotPorted(f"lmpy cannot read R's data: {str(error).rpartition('.rds')[2].lstrip(': ')}") from None


def _defined(program: Program, node: Node, literal: str | None) -> Code:
    """The Python variable that holds the node's value, which is defined now if it does not hold that yet."""
    name = program.name_for(node.name if node.kind == "name" else _label(program, node))
    definition = program.defined.get(name)
    if definition is None or (identity(definition.node), definition.literal) != (identity(node), literal):
        uses = [node.name] if node.kind == "name" else node.uses
        makers = frozenset[int]().union(*(program.makers.get(each, ()) for each in uses))
        definition = Definition(name, node, literal, makers)
        frame = None if literal is not None else _frame(program, node.value)
        program.namespace["_snapshot"] = frame
        program.namespace[name] = program.evaluate(literal or f"_snapshot{_shaping(node.value)}")
        program.defined[name] = definition
        # It stands where R made it, unless the name was still needed for an older value after that.
        if node.kind == "name" and makers and program.last_use.get(name, -1) <= max(makers):
            program.blocks[max(makers)].after.append(definition)
        else:
            program.block.before.append(definition)
    program.last_use[name] = program.position
    program.sources.definitions.add(definition)
    return Code(name)


def _label(program: Program, node: Node) -> str:
    """A name for data that R computed within a call. It has a space, which sets it apart from R's own names."""
    line = program.recording.statements[program.position].lines[0]
    label = f"{node.label.strip('.') or 'data'} line {line}"
    # Two values may have one role on one line.
    while program.labels.setdefault(label, identity(node)) != identity(node):
        label += " other"
    return next(label for label, value in program.labels.items() if value == identity(node))


def _shaping(value: RValue) -> str:
    """The code that turns a snapshot, which is always a frame, into the vector or matrix that R had."""
    if value.is_a("data.frame"):
        return ""
    if value.is_a("matrix"):
        return ".to_numpy()" if value.columns[:1] == ["1"] else ""
    return '["value"]'


@dataclass(frozen=True)
class Origin:
    """Where the finished program gets the value of a definition."""

    code: str
    #: For R's snapshot, its file within the port and the numbers of the columns to keep, from 1.
    snapshot: tuple[str, list[int]] | None = None


def origin_of(program: Program, definition: Definition, folder: Path, file: str) -> Origin:
    """The user's own file or lmpy's data set where that gives the same; or else a snapshot in this `file`."""
    value = definition.node.value
    if definition.literal is not None:
        return Origin(definition.literal)
    numbers = [i for i, column in enumerate(value.columns, 1) if definition.is_whole or _is_named(column, definition)]
    # A frame with no columns would lose its rows.
    numbers = numbers or [1]
    if value.is_a("data.frame"):
        needed = _frame(program, value).iloc[:, [number - 1 for number in numbers]]
        for code, frame in _candidates(program, definition, folder):
            if _has_same(frame, needed) and not (definition.is_whole and list(frame) != list(needed)):
                return Origin(code)
    return Origin(f"read_data(HERE / {quoted(file)}){_shaping(value)}", (file, numbers))


def _is_named(column: str | None, definition: Definition) -> bool:
    if not column or column in definition.strings:
        return bool(column)
    spellings = "|".join(map(re.escape, {column, quoted_name(column)}))
    pattern = re.compile(rf"(?<![\w.])(?:{spellings})(?![\w.])")
    return any(map(pattern.search, definition.strings))


def _candidates(program: Program, definition: Definition, folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """The data sets and files that the statements behind a frame mention, with the code that reads each."""
    makers = [program.recording.statements[i] for i in sorted(definition.makers, reverse=True)]
    words = set(re.findall(r"[\w.]+", " ".join([definition.node.code, *(each.source for each in makers)])))
    for name in sorted(words.intersection(catalogue())):
        yield f"dataset({quoted(name)})", dataset(name)
    users = [each for each in program.recording.statements if definition.node.kind == "call" and each.files]
    for file in dict.fromkeys(file for statement in (*makers, *users) for file in statement.files):
        for settings in ({}, {"sep": "whitespace"}, {"name": definition.node.name}):
            # On Windows, a file on another drive has no relative path. An LmpyError is a ValueError too.
            with contextlib.suppress(ValueError, OSError):
                path = quoted(Path(os.path.relpath(file, folder.resolve())).as_posix())
                with ignoring():
                    frame = read_data(file, **settings)  # type: ignore[arg-type]
                keywords = "".join(f", {name}={quoted(text)}" for name, text in settings.items())
                yield f"read_data(HERE / {path}{keywords})", frame


def _has_same(frame: pd.DataFrame, needed: pd.DataFrame) -> bool:
    if len(frame) != len(needed) or not frame.columns.is_unique or not needed.columns.is_unique:
        return False
    has_same_rows = frame.index.equals(needed.index) or list(row_names(frame.index)) == list(row_names(needed.index))
    return has_same_rows and all(name in frame and _is_same(frame[name], column) for name, column in needed.items())


def _is_same(ours: pd.Series, theirs: pd.Series) -> bool:
    if ours.dtype.kind in "iuf" and theirs.dtype.kind in "iuf":
        numbers = [each.to_numpy(float, na_value=np.nan) for each in (ours, theirs)]
        # R's reader of text can be off in the last bit.
        return np.allclose(numbers[0], numbers[1], rtol=1e-15, atol=0, equal_nan=True)
    if isinstance(ours.dtype, pd.CategoricalDtype) or isinstance(theirs.dtype, pd.CategoricalDtype):
        return _coding(ours) == _coding(theirs)
    is_missing = ours.isna().to_numpy()
    has_same_gaps = np.array_equal(is_missing, theirs.isna().to_numpy())
    return has_same_gaps and ours[~is_missing].tolist() == theirs[~is_missing].tolist()


def _coding(column: pd.Series) -> object:
    """A factor's levels, order, stored contrasts and codes."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return None
    return list(column.cat.categories), column.cat.ordered, id(column.cat.categories.name), column.cat.codes.tolist()
