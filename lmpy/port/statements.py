"""Translate a recorded script, one statement after another."""

from __future__ import annotations

import math
import re
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pandas as pd

from lmpy.errors import LmpyError, ignoring
from lmpy.port.calls import ONLY_WITHIN_EMMEANS
from lmpy.port.expressions import Translator, unknown_function
from lmpy.port.program import Code, NotPorted, Program, Sources, UnknownFunction
from lmpy.port.recording import TRANSPARENT, Node, Recording, Statement
from lmpy.printing.result import Result
from lmpy.progress import progress
from lmpy.r_names import entries, entries_for, python_name
from lmpy.settings import CONTRAST_NAMES, Options, options
from lmpy.testing.assertions import ListedDeparture, assert_matches_r
from lmpy.testing.r_output.pasted import NUMBER, number_value

#: Statements whose whole effect the port has in another way.
_NEEDLESS = re.compile(r"(?:suppress\w+\()*(?:library|require|options|attach|detach)\(")
_OF_PRINT = ("digits", "correlation", "signif.stars")
_MODELS = [name for entry in entries() if "<formula>" in entry.lmpy for name in entry.names]
#: The start of a call that fits a model. It is found within loops and functions too, where R records no calls.
_MODEL_CALL = re.compile(rf"(?<![\w.$])(?:{'|'.join(map(re.escape, _MODELS))})\(")
#: The summaries that have `digits` of their own.
_ROUNDED = ("summary.lm", "summary.glm", "summary.rlm", "summary.merMod")
#: The options that change how a result prints. The others change how a model is fitted.
PRINT_OPTIONS = ("digits", "width", "scipen", "show_signif_stars")


@dataclass(frozen=True)
class Output:
    """Something that R printed, and the Python variable that is to match it."""

    line: int
    r_code: str
    name: str
    printed: str
    #: The options of printing that are not the defaults.
    options: dict[str, Any]
    #: Whether it is a model call within a statement whose remainder is not ported.
    is_within: bool = False
    #: Why it differs from R's, if lmpy means it to.
    departure: str | None = None
    #: The `noise` or `rtol` of `assert_matches_r`, where it cannot match without.
    allowance: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Omission:
    """A statement that is not ported, and that printed something or made a model."""

    line: int
    r_code: str
    reason: str


@dataclass
class Port:
    """A translated script."""

    program: Program
    outputs: list[Output] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    #: The variables that hold figures.
    plots: list[str] = field(default_factory=list)
    #: The options that R started with, where they are not lmpy's defaults.
    first_options: dict[str, Any] = field(default_factory=dict)


def translate(recording: Recording) -> Port:
    """Translate what lmpy has, and note the rest with the reasons."""
    port = Port(Program(recording))
    program = port.program
    statements = recording.statements
    with progress(f"translating {recording.script.path.name}") as report:
        for position, statement in enumerate(statements):
            changes = _option_changes(statement.options, program.options)
            program.options |= changes
            if changes and position:
                program.block.lines.append(set_options_line(changes))
            elif changes:
                port.first_options = changes
            program.position = position
            _StatementTranslator(port, statement).run()
            report(position / len(statements))
    return port


def set_options_line(changes: dict[str, Any]) -> str:
    return f"set_options({', '.join(f'{name}={value!r}' for name, value in changes.items())})"


def _option_changes(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    """R's options that differ from those in force. Contrasts that lmpy lacks are left to stop the models."""
    in_force = asdict(Options()) | ours
    theirs = theirs | {"contrasts": tuple(theirs.get("contrasts", ()))}
    if len(theirs["contrasts"]) != 2 or not set(theirs["contrasts"]) <= set(CONTRAST_NAMES):
        del theirs["contrasts"]
    return {name: value for name, value in theirs.items() if in_force.get(name, value) != value}


class _StatementTranslator:
    def __init__(self, port: Port, statement: Statement) -> None:
        self.port = port
        self.program = port.program
        self.statement = statement
        self.translator = Translator(port.program)
        self.line = statement.lines[0]

    def run(self) -> None:
        statement = self.statement
        block = self.program.block
        has_printed = bool((statement.trace + statement.value_printed).strip())
        uses_model = statement.is_model or self.translator.comes_from_model(statement.tree)
        uses_model |= _MODEL_CALL.search(statement.tree.code) is not None
        uses_model |= statement.visible and statement.tree.name.startswith("contr.")
        if statement.error is not None:
            self._omit(f"R stopped here: {' '.join(statement.error.split())}")
        elif _NEEDLESS.match(statement.tree.code) and not uses_model:
            pass
        elif not uses_model:
            block.shows_source = True
            if has_printed:
                self._omit(self._why_no_model(), is_noted=False)
        else:
            try:
                self._whole()
            except NotPorted as reason:
                self._in_part(reason, has_printed)
        self._forget_changed(uses_model)

    def _why_no_model(self) -> str:
        tree = self.statement.tree
        is_generic = any(each.lmpy for each in entries_for(tree.package, tree.name))
        is_plain = tree.kind != "call" or is_generic or tree.package in ("base", "utils")
        return "it is not a model's output" if is_plain else unknown_function(tree)

    def _omit(self, reason: str, is_noted: bool = True) -> None:
        self.program.block.shows_source = True
        self.program.block.note = f"Not ported: {reason}." if is_noted else ""
        self.port.omissions.append(Omission(self.line, self.statement.source, reason))

    def _whole(self) -> None:
        statement = self.statement
        program = self.program
        node = statement.tree
        printed = statement.value_printed
        digits = None
        is_shown = statement.visible
        if node.name == "print" and node.package == "base":
            node, digits = _printed_by(node)
            is_shown = True
            is_plain = len(statement.tree.arguments) == 1 and not node.printed_rows
            printed = node.printed if node.printed and is_plain else statement.trace
        program.sources = Sources()
        code = self.translator.code(node)
        call = _outermost_call(node)
        if statement.trace.startswith("Start:") and call.name.startswith("step"):
            # For its own models, MASS lays the trace out in another way. The model that it ends with is still proven.
            has_own_trace = call.name == "stepAIC" and call.value.is_a("negbin", "polr", "multinom")
            printed = statement.value_printed if has_own_trace else statement.trace + statement.value_printed
        elif call.name == "select":
            is_shown = True
            printed = statement.trace
        elif not is_shown:
            printed = ""
        if code.is_plot:
            self.port.plots.append(self._named(code, call))
        elif printed.strip():
            self._prove(code, node, printed, is_shown, digits)
        elif not self.translator.assigned:
            program.add_line(code.text)

    def _in_part(self, reason: NotPorted, has_printed: bool) -> None:
        """Under a function that lmpy lacks, port the model calls themselves."""
        tree = self.statement.tree
        before = len(self.port.outputs)
        is_wrapper = isinstance(reason, UnknownFunction)
        loses_model = self._inner_calls(tree, is_wrapper, has_printed)
        has_inner = len(self.port.outputs) > before
        if has_inner and not loses_model:
            self.program.block.shows_source = True
            self.program.block.note = "Only the model calls in it are ported."
        elif has_printed or not is_wrapper or not all(map(self._is_edited_data, self.statement.changed)):
            self._omit(str(reason))
        else:
            self.program.block.shows_source = True

    def _inner_calls(self, node: Node, proves: bool, is_shown: bool) -> bool:
        """Port the assignments within the node and, if it `proves`, the outermost calls that can be.

        The result says whether anything but a wrapper around numbers is left over.
        """
        loses_model = False
        for each in node.arguments:
            self.program.sources = Sources()
            if not self.translator.comes_from_model(each):
                continue
            is_object = each.value.shape is None and not each.value.is_a("list")
            is_output = proves and each.printed and (each.field_name or entries_for(each.package, each.name))
            try:
                if is_output or each.target is not None or each.kind == "name":
                    code = self.translator.code(each)
                    if is_output and not code.is_plot:
                        if each.printed_rows:
                            code = Code(f"{self._named(code, each)}[:{each.printed_rows}]")
                        self._prove(code, each, each.printed or "", is_shown, is_within=True)
                    loses_model |= is_object and node.name not in (*TRANSPARENT, "<-", "=")
                    continue
            except NotPorted as reason:
                if not isinstance(reason, UnknownFunction):
                    self._inner_calls(each, False, is_shown)
                    loses_model = True
                    continue
            loses_model |= self._inner_calls(each, proves, is_shown) or not each.arguments
        return loses_model

    def _prove(
        self, code: Code, node: Node, printed: str, is_shown: bool, digits: int | None = None, is_within: bool = False
    ) -> None:
        """Give a result a name by which its test finds it, and print it if R did."""
        program = self.program
        if code.grid is not None:
            raise NotPorted(ONLY_WITHIN_EMMEANS)
        if len(node.value.shape or ()) > 2:
            raise NotPorted(f"R prints an array of three dimensions, where {code.text} gives a frame")
        name = self._named(code, _outermost_call(node))
        value = program.namespace[name]
        if isinstance(value, pd.DataFrame) and not is_within:
            printed = self.statement.table_printed or printed
        if is_shown:
            keyword = "" if digits is None else f", digits={digits}"
            program.add_line(f"{'print' if isinstance(value, Result) and not keyword else 'rprint'}({name}{keyword})")
        in_force = {option: program.options[option] for option in PRINT_OPTIONS if option in program.options}
        in_force |= {} if digits is None else {"digits": digits}
        r_code = node.code if is_within else self.statement.source
        output = Output(self.line, r_code, name, printed, in_force, is_within)
        self.port.outputs.append(_with_allowance(output, value, program.sources.rtol))

    def _named(self, code: Code, call: Node) -> str:
        """The variable that holds the code's value to the end of the program."""
        program = self.program
        later = program.recording.statements[program.position + 1 :]
        for r_name, variable in program.variables.items():
            if variable.code.text == code.text:
                if not any(
                    r_name in each.changed or r_name in (node.target for node in each.tree.walk()) for each in later
                ):
                    return code.text
                call = Node(code=f"{r_name} at {self.line}")
        words = [python_name(each.name) for each in call.walk() if each.name[:1].isalpha() and each.method_package][:2]
        words += [each.field_name for each in call.walk() if each.field_name][:1]
        words += [each.target for each in call.walk() if each.target][:1]
        words += [each for each in call.uses if each in program.variables][:2]
        wish = "_".join(words) or call.code
        name = program.new_name(f"{wish}_{self.line}" if len(words) == 1 else wish)
        program.add_line(f"{name} = {code.text}")
        return name

    def _is_edited_data(self, name: str) -> bool:
        """Whether the statement changes R's own data. A frame stays data when a column of residuals is added to it."""
        came_from_model = name in self.program.variables or name in self.program.unported
        return name in self.statement.tree.uses and not came_from_model

    def _forget_changed(self, uses_model: bool) -> None:
        """Whatever R set and the Python did not is from now on either R's data, or not ported."""
        program = self.program
        statement = self.statement
        makers = frozenset({program.position}).union(*(program.makers.get(name, ()) for name in statement.tree.uses))
        for name in statement.changed:
            if name in self.translator.assigned.values():
                program.makers.pop(name, None)
                continue
            is_edited_data = self._is_edited_data(name)
            program.variables.pop(name, None)
            program.unported.pop(name, None)
            program.makers[name] = makers
            if uses_model and not is_edited_data:
                program.unported[name] = self.line


def _printed_by(call: Node) -> tuple[Node, int | None]:
    """What `print` prints, and its `digits`."""
    first, *others = call.arguments or [call]
    digits = None
    for each in others:
        label = next((name for name in _OF_PRINT if len(each.label) > 2 and name.startswith(each.label)), None)
        if (
            label
            and first.kind == "call"
            and first.name == "summary"
            and (label != "digits" or first.value.is_a(*_ROUNDED))
        ):
            # lmpy's summaries take what R gives to their print.
            first = replace(first, arguments=[*first.arguments, replace(each, label=label)])
        elif label == "digits" and each.value.items:
            digits = int(each.value.items[0])
        else:
            raise UnknownFunction(f"the argument {each.label or each.code} of print is not translated")
    return first, digits


def _outermost_call(node: Node) -> Node:
    while (node.target is not None or node.name in TRANSPARENT) and node.arguments:
        node = node.arguments[0]
    return node


def _with_allowance(output: Output, value: Any, rtol: float) -> Output:
    """The output, with what its test must allow for: R's early stop, rounding noise, or a listed departure."""
    failure = _failure(output, value)
    if failure is None:
        return output
    allowances = [{"rtol": rtol}] if rtol else []
    sizes = [abs(number_value(each)) for each in NUMBER.findall(output.printed) if each[-1].isdigit()]
    if "rounding noise" in str(failure) and any(sizes):
        # Noise is what lies beyond the last digits of the largest number.
        allowances.append({"noise": float(f"1e{math.ceil(math.log10(max(sizes))) - 14}")})
    for allowance in allowances:
        if _failure(allowed := replace(output, allowance=allowance), value) is None:
            return allowed
    return replace(output, departure=failure.reason) if isinstance(failure, ListedDeparture) else output


def _failure(output: Output, value: Any) -> Exception | None:
    try:
        with options(**output.options), ignoring():
            assert_matches_r(value, output.printed, **output.allowance)  # type: ignore[arg-type]
    except (AssertionError, LmpyError) as failure:
        return failure
    return None
