"""A call to one of the functions in the table, as Python."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import pandas as pd

from lmpy.formula.deparse import quoted_name
from lmpy.port import values
from lmpy.port.program import Code, FittedOn, NotPorted, Program, UnknownFunction
from lmpy.port.recording import Node
from lmpy.r_names import PLACEHOLDER, Entry, entries_for, python_name
from lmpy.settings import CONTRAST_NAMES

#: The arguments that are code, which a model evaluates among the columns of its data.
_IN_FRAME = ("subset", "weights", "offset")
#: The classes of values that are no model.
_PLAIN_CLASSES = ("double", "integer", "character", "logical", "factor", "list", "matrix", "data.frame", "tbl_df")
ONLY_WITHIN_EMMEANS = "lmpy makes a reference grid only within emmeans"
#: What only changes how a plot looks.
_GRAPHICAL = re.compile(
    r"las|main|sub|ask|lty|lwd|pch|bg|[xy]l(?:ab|im)|(?:cex|col|cook|label)(?:\..*)?|(?:sub\.)?caption|layout|rug|panel"
)
_ONE_LINE_COVARIANCE = re.compile(
    r'(?:function|\\) ?\((\w+)\) (?:\w+::)?(?:vcovHC|hccm)\(\1, (?:type = )?"(?P<type>[Hh][Cc][0-5])"\)'
)
_HARMLESS_EMMEANS_OPTIONS = re.compile(r"lmer\.df|\w+\.limit|msg\.\w+|graphics\.engine|gg\.theme|save\.ref_grid")
_DOT = re.compile(r"(?<![\w.`])\.(?![\w.`])")


class Context(Protocol):
    """The translator of the expression around the call."""

    program: Program

    def comes_from_model(self, node: Node) -> bool: ...
    def code(self, node: Node) -> Code: ...
    def argument(self, node: Node) -> Code: ...
    def data(self, node: Node, is_whole: bool = True) -> Code: ...


class ModelCall:
    def __init__(self, context: Context, node: Node) -> None:
        self.context = context
        self.program = context.program
        self.node = node
        #: The formulas and other R code that are passed on as strings.
        self.r_code: list[str] = []
        self.entry = self._entry()

    def code(self) -> Code:
        entry = self.entry
        node = self.node
        if node.method_package == "R_GlobalEnv":
            raise NotPorted(f"the script has its own method of {node.name}")
        self.program.sources.rtol = max(self.program.sources.rtol, entry.rtol)
        if entry.special == "sample_and_groups":
            return self._sample_and_groups()
        if "<formula>" in entry.lmpy:
            return self._from_formula()
        subject = self._subject()
        template = entry.template(node.name)
        rest = node.arguments[1:]
        match entry.special:
            case "update":
                return self._update(subject)
            case "named_fits" if not any(each.label for each in rest):
                return self._named_fits(template)
            case "grid":
                return replace(subject, grid=self._keywords(rest))
            case "wider_scope":
                subject = self._with_scope(subject)
            case "means_summary":
                template = self._means_summary()
        if subject.fitted_on and "data" not in entry.keywords:
            # To name the fit's own data again changes nothing.
            rest = [each for each in rest if (each.label, values.identity(each)) != ("data", subject.fitted_on.data)]
        first = PLACEHOLDER.findall(template)[0]
        filled, keywords = self._arguments(template, rest)
        if "lmer.df" in entry.keywords:
            keywords = self._emmeans_options() | keywords
        if "ddf" in entry.arguments.split() and node.arguments[0].value.classes[:1] == ["lmerMod"]:
            # Without lmerTest, R gives no degrees of freedom and no p-values.
            keywords["ddf"] = '"lme4"'
        filled[first] = subject.operand if f"<{first}>." in template else subject.text
        text = _filled(template, filled, (subject.grid or {}) | keywords)
        return Code(text, fitted_on=subject.fitted_on, is_plot=entry.draws)

    def _from_formula(self) -> Code:
        """A call that starts from a formula and its data."""
        template = self.entry.template(self.node.name)
        formula = self._formula()
        filled, keywords = self._arguments(template, [each for each in self.node.arguments[1:] if each.label != "data"])
        data, env, fitted_on = self._data_and_env()
        keywords = self._options_in_force() | keywords
        if env and template.count("(") == 1:
            keywords["env"] = env
        elif env:
            data = ", ".join(filter(None, [data, f"env={env}"]))
        text = _filled(template, filled | {"formula": formula, "data": data}, keywords)
        return Code(text, fitted_on=fitted_on, is_plot=self.entry.draws)

    def _entry(self) -> Entry:
        """The entry for the most particular class of the first argument, among those whose needs are met."""
        node = self.node
        if not node.arguments:
            raise UnknownFunction(f"{node.name} has no arguments")
        labels = {each.label or "..." for each in node.arguments[1:]}
        entries = entries_for(node.package, node.name)
        subject = node.arguments[0].value
        is_formula_text = subject.is_a("character") and "~" in str(subject.items)
        classes = ["formula"] if is_formula_text else subject.classes
        suited = [each for r_class in classes for each in entries if r_class in each.on.split()]
        suited = suited or [each for each in entries if each.lmpy and not each.on]
        if suited and not suited[0].lmpy:
            raise NotPorted(f"write {suited[0].advice.replace('`', '')}")
        for entry in sorted(suited, key=lambda each: not each.needs):
            if labels.issuperset(entry.needs.split()):
                return entry
        if self.context.comes_from_model(node.arguments[0]):
            self.context.code(node.arguments[0])
        if suited:
            raise NotPorted(f"{node.name} is translated only with its argument {suited[0].needs}")
        raise UnknownFunction(f"{node.name} is not translated for R's class {''.join(classes[:1])}")

    def _formula(self) -> str:
        first = self.node.arguments[0]
        if not first.value.is_a("formula", "character"):
            raise NotPorted(f"{self.node.name} is translated only with a formula")
        self.r_code.append(str(values.plain_value(first.value)))
        return values.setting(self.program, first).text

    def _subject(self) -> Code:
        """The first argument, where that is a fit or some data."""
        first = self.node.arguments[0]
        if self.entry.takes_data:
            return self.context.data(first)
        if not set(first.value.classes[:1]).isdisjoint(_PLAIN_CLASSES):
            raise UnknownFunction(f"{self.node.name} is translated only for a model")
        subject = self.context.code(first)
        if subject.grid is not None and self.node.name not in ("emmeans", "joint_tests"):
            raise NotPorted(ONLY_WITHIN_EMMEANS)
        return subject

    # ---- Arguments ----

    def _arguments(self, template: str, arguments: list[Node]) -> tuple[dict[str, str], dict[str, str]]:
        """The Python for the template's places, and for the keywords."""
        places = PLACEHOLDER.findall(template)
        filled = {each.label: self._value(each) for each in arguments if each.label in places}
        if "..." in places:
            filled["..."] = ", ".join(self.context.argument(each).text for each in arguments if not each.label)
        defaults = {name: self.program.literal(value) for name, value in self.entry.defaults.items()}
        return filled, defaults | self._keywords([each for each in arguments if (each.label or "...") not in places])

    def _keywords(self, arguments: list[Node]) -> dict[str, str]:
        entry = self.entry
        keywords: dict[str, str] = {}
        for each in arguments:
            if _is_dropped(each, entry):
                continue
            if each.label not in entry.keywords:
                label = each.label or each.code
                raise NotPorted(f"the argument {label} of {self.node.name} is not translated")
            if each.label == "control":
                keywords |= self._control(each)
            elif each.label == "white.adjust":
                keywords |= self._white_adjust(each)
            else:
                keywords[entry.keywords[each.label]] = self._value(each)
        return keywords

    def _value(self, node: Node) -> str:
        """The Python for an argument other than the first."""
        label = node.label
        value = node.value
        if node.code == "NULL":
            return "None"
        if label in _IN_FRAME and self.entry.takes_data:
            return self._in_frame(node)
        if label == "weights" and self.node.name.startswith("predict"):
            return self.program.literal(value.text[1:]) if value.text else self.context.data(node).text
        if label in ("newdata", "data"):
            if self.node.name == "augment" or self.context.comes_from_model(node):
                return self.context.data(node, is_whole=self.node.name == "augment").text
            return values.new_rows(self.program, node).text
        if (label == "y" and self.entry.takes_data) or (label == "cluster" and not value.is_a("formula")):
            return self.context.data(node).text
        if label in ("vcov", "vcov.") and value.is_a("function"):
            return _function_of_fit(node)
        if label == "parm" and value.is_a("numeric"):
            return self._coefficient_names(node)
        if label in ("contrasts", "contrasts.arg") and not value.is_a("logical"):
            return self._contrasts(node)
        if label == "type" and value.items in (["1"], ["2"], ["3"]):
            return value.items[0]
        if label == "anova_table" and isinstance(settings := values.plain_value(value), dict):
            return self.program.literal({python_name(name): each for name, each in settings.items()})
        if label == "constants":
            plain = values.plain_value(value)
            return self.program.literal(plain if isinstance(plain, dict) else _named(value.names, value.items))
        if (rule := _AS_TEXT.get(label)) and (text := rule(node)) is not None:
            return self.program.literal(text)
        return self.context.argument(node).text

    def _in_frame(self, node: Node) -> str:
        if self.context.comes_from_model(node) and node.value.file is not None and node.label != "subset":
            return self.context.data(node).text
        code = node.code
        # lmpy refuses bare row numbers from Python, which may count from 0. These are R's, and arithmetic says so.
        if node.label == "subset" and node.value.is_a("numeric") and len(node.uses) == 1:
            code = {node.uses[0]: f"0 + {code}", f"-{node.uses[0]}": f"0 - {code[1:]}"}.get(code, code)
        self.r_code.append(code)
        return self.program.literal(code)

    def _control(self, node: Node) -> dict[str, str]:
        settings = values.plain_value(node.value)
        if not isinstance(settings, dict) or not set(settings) <= {"epsilon", "maxit", "trace"}:
            raise NotPorted(f"control = {node.code} is not translated")
        return {name: self.program.literal(each) for name, each in settings.items() if name != "trace"}

    def _white_adjust(self, node: Node) -> dict[str, str]:
        choice = values.plain_value(node.value)
        if isinstance(choice, str):
            return {"vcov": f"lambda fit: vcov_hc(fit, type={self.program.literal(choice.upper())})"}
        return {"vcov": "vcov_hc"} if choice else {}

    def _coefficient_names(self, node: Node) -> str:
        """lmpy takes names where R also takes positions."""
        names = list(self.program.evaluate(f"{self.context.code(self.node.arguments[0]).operand}.vcov()").index)
        positions = node.value.items or []
        if not self.node.arguments[0].value.is_a("lm") or not all(
            each in range(1, len(names) + 1) for each in positions
        ):
            raise NotPorted(f"parm = {node.code} is not translated")
        return self.program.literal([names[each - 1] for each in positions])

    def _contrasts(self, node: Node) -> str:
        if not (node.value.entries and node.value.names):
            raise NotPorted(f"contrasts = {node.code} is not translated")
        pieces = []
        for name, each in zip(node.value.names, node.value.entries, strict=True):
            coding = self.program.literal(values.plain_value(each))
            if each.is_a("matrix") and each.names:
                coding = f"pd.DataFrame({coding}, columns={self.program.literal(each.names)})"
            pieces.append(f"{self.program.literal(name)}: {coding}")
        return "{" + ", ".join(pieces) + "}"

    # ---- Data ----

    @property
    def _r_options(self) -> dict[str, Any]:
        return self.program.recording.statements[self.program.position].options

    def _options_in_force(self) -> dict[str, str]:
        options = self._r_options
        if not set(options["contrasts"]) <= set(CONTRAST_NAMES):
            raise NotPorted(f"lmpy does not have the contrasts in R's options: {', '.join(options['contrasts'])}")
        if options["na_action"] == "na.omit" or "na.action" not in self.entry.keywords:
            return {}
        return {"na_action": self.program.literal(options["na_action"].removeprefix("na."))}

    def _emmeans_options(self) -> dict[str, str]:
        """The keywords for what the script set with `emm_options`."""
        options = self._r_options
        for name in options["emmeans"] or ():
            if not _HARMLESS_EMMEANS_OPTIONS.fullmatch(name):
                raise NotPorted(f"emm_options({name} = ...) is not translated")
        is_mixed = self.node.arguments[0].value.is_a("merMod")
        return {"ddf": self.program.literal(options["lmer_df"])} if options["lmer_df"] and is_mixed else {}

    def _data_and_env(self) -> tuple[str, str, FittedOn]:
        """The model's frame, and a dict of the variables that R found outside it. Either may be empty."""
        node = self.node
        if node.own_functions:
            raise NotPorted(f"{node.own_functions[0]} is the script's own function")
        variables = [each for each in node.variables if _mentions(self.r_code, each.name)]
        frame = node.argument("data")
        if frame is None or frame.value.is_a("NULL"):
            frame = next((each.frame for each in variables if each.frame), None)
            variables = [each for each in variables if not (frame and each.frame == frame)]
        # The tests of groups have no `env`, but they find `df$y` in the frame that is named so.
        function = re.findall(r"(\w+)\(<formula>", self.entry.template(node.name))[0]
        parameters = inspect.signature(self.program.evaluate(function)).parameters
        takes_env = "env" in parameters or "arguments" in parameters
        if frame is None and not takes_env and len(variables) == 1 and variables[0].value.is_a("data.frame"):
            frame = variables.pop()
        if frame is not None and not frame.value.is_a("data.frame"):
            raise NotPorted(f"data = {frame.code} is not a data frame")
        data = "" if frame is None else self.context.data(frame, is_whole=bool(_DOT.search(self.r_code[0]))).text
        env, rows = self._env(variables, self.program.evaluate(data).index if data else None)
        fitted_on = FittedOn(
            data=frame and values.identity(frame),
            columns=frozenset(frame.value.columns if frame else ()),
            variables={each.name: values.identity(each) for each in variables},
            rows=rows,
            options=(self._r_options["contrasts"], self._r_options["na_action"]),
        )
        if env and not takes_env:
            return f"{{**{data}, **{env}}}" if data else env, "", fitted_on
        return data, env, fitted_on

    def _env(self, variables: list[Node], rows: pd.Index | None) -> tuple[str, pd.Index | None]:
        """The variables as a dict, and the labels of the rows. lmpy pairs rows by label, where R goes by position."""
        pieces = []
        for each in variables:
            is_indexed = any(f"{each.code}[" in code for code in self.r_code)
            if self.context.comes_from_model(each) and each.value.file is None and each.value.shape is None:
                raise NotPorted(f"its formula uses the model {each.name}; give that result a variable of its own")
            code = self.context.data(each, is_whole=is_indexed)
            value = self.program.evaluate(code.text)
            if isinstance(value, pd.Series | pd.DataFrame) and not each.value.is_a("data.frame"):
                rows = value.index if rows is None else rows
                if not value.index.equals(rows):
                    code = Code(f"{code.operand}.values")
            pieces.append(f"{self.program.literal(each.name)}: {code.text}")
        return "{" + ", ".join(pieces) + "}" if pieces else "", rows

    # ---- Rules that a template cannot say ----

    def _update(self, fit: Code) -> Code:
        """R fits again to the data as it is now, and lmpy to the data as it was. So what has changed is passed."""
        node = self.node
        before = fit.fitted_on
        if node.refit is None or before is None or not entries_for(node.refit.package, node.refit.name):
            raise NotPorted("update is translated only for a model's fit")
        refit = ModelCall(self.context, node.refit)
        refit._formula()
        given = {each.label: each for each in node.arguments[1:]}
        formula = given.pop("formula.", None)
        changed = []
        for label, argument in given.items():
            named = [each for each in node.refit.arguments[1:] if label and each.label.startswith(label)]
            changed.append(argument if not named else named[0])
        keywords = refit._keywords([each for each in changed if each.label != "data"])
        refit.r_code += [each.code for each in node.refit.arguments if each.label in _IN_FRAME and each not in changed]
        data, env, now = refit._data_and_env()
        if now.options != before.options:
            # lmpy's `update` keeps the options of the first fit.
            return refit.code()
        if now.data != before.data:
            keywords["data"] = data or "None"
        if not now.variables.items() <= before.variables.items():
            keywords["env"] = env
        filled = {"fit": fit.operand, "formula.": self._value(formula) if formula else ""}
        return Code(_filled(self.entry.lmpy, filled, keywords), fitted_on=now)

    def _sample_and_groups(self) -> Code:
        """R takes two vectors here, and lmpy a formula. The columns have R's names, as the result shows those."""
        sample, groups, *rest = self.node.arguments
        if sample.value.file is None or groups.value.file is None:
            raise NotPorted(f"{self.node.name} is translated only for a vector and its groups")
        names = [
            each.field_name or each.name if each.kind == "name" or each.field_name else each.code
            for each in (sample, groups)
        ]
        columns = [self.context.data(each).text for each in (sample, groups)]
        keys = [self.program.literal(name) for name in names]
        frames = {code.removesuffix(f"[{key}]") for key, code in zip(keys, columns, strict=True)}
        data = frames.pop() if len(frames) == 1 else f"{{{keys[0]}: {columns[0]}, {keys[1]}: {columns[1]}}}"
        formula = self.program.literal(" ~ ".join(map(quoted_name, names)))
        filled = {"formula": formula, "data": data}
        return Code(_filled(self.entry.template(self.node.name), filled, self._keywords(rest)))

    def _named_fits(self, template: str) -> Code:
        """R labels each fit with its code. lmpy does so only for a variable, so other labels go in a dict."""
        fits = {each.code: self.context.code(each).text for each in self.node.arguments}
        if all(label == code for label, code in fits.items()):
            return Code(_filled(template, {"fit": ", ".join(fits)}, {}))
        pairs = ", ".join(f"{self.program.literal(label)}: {code}" for label, code in fits.items())
        return Code(_filled(template, {"fit": f"{{{pairs}}}"}, {}))

    def _with_scope(self, fit: Code) -> Code:
        """The fit, with those variables of the `scope` that are not in its data."""
        before = fit.fitted_on
        if before is None:
            return fit
        added = [each for each in self.node.variables if each.name not in {*before.columns, *before.variables}]
        if not added:
            return fit
        env, _ = self._env(added, before.rows)
        variables = before.variables | {each.name: values.identity(each) for each in added}
        return Code(f"{fit.operand}.update(env={env})", fitted_on=replace(before, variables=variables))

    def _means_summary(self) -> str:
        """Without `infer`, R's summary shows what the print shows. lmpy's shows both intervals and tests."""
        if len(self.node.arguments) == 1:
            return "<means>"
        return "<means>.summary()" if self.node.argument("infer") else "<means>.summary(infer=None)"


def _filled(template: str, filled: dict[str, str], keywords: dict[str, str]) -> str:
    """The template with its places filled, and without those that have no argument."""
    filled = filled | {"*": ", ".join(f"{name}={code}" for name, code in keywords.items())}
    if "<*>" not in template and keywords:
        template = f"{template[:-1]}, <*>)"
    optional = re.compile(rf"(?:, )?(?:\w+=)?{PLACEHOLDER.pattern}")
    template = optional.sub(lambda found: found[0] if filled.get(found[1]) else "", template).replace("(, ", "(")
    return PLACEHOLDER.sub(lambda found: filled[found[1]], template)


def _is_dropped(argument: Node, entry: Entry) -> bool:
    if entry.draws and _GRAPHICAL.fullmatch(argument.label):
        return True
    ignored = entry.ignores.split()
    return argument.label in ignored or f"{argument.label}={argument.code.strip(chr(34))}" in ignored


def _mentions(r_code: list[str], name: str) -> bool:
    return any(re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", code) for code in r_code)


def _named(names: list[str | None] | None, items: list[Any] | None) -> dict[str | None, Any]:
    return dict(zip(names or (), items or (), strict=False))


def _function_of_fit(node: Node) -> str:
    """A function such as `vcovHC`, where it is passed and not called."""
    if short := _ONE_LINE_COVARIANCE.fullmatch(node.code):
        return f'lambda fit: vcov_hc(fit, type="{short["type"].upper()}")'
    name = node.code.rpartition("::")[2]
    for entry in entries_for(node.package, name):
        if found := re.fullmatch(r"(\w+)\(<fit>(.*)\)", entry.template(name)):
            return found[1] if "=" not in found[2] else f"lambda fit: {found[1]}(fit{found[2]})"
    raise NotPorted(f"the function {node.code} is not translated")


def _family(node: Node) -> str | None:
    if node.value.is_a("character"):
        return None
    code = re.sub(r"^\w+::", "", node.code)
    if node.value.is_a("function"):
        return code
    is_written_out = node.kind == "call" and (code.endswith("()") or node.name == "negative.binomial")
    return code.removesuffix("()") if is_written_out else node.value.text


def _function_name(prefix: str) -> Callable[[Node], str | None]:
    """For an argument that is a function or its name in R, and a word in lmpy."""

    def word(node: Node) -> str | None:
        if not node.value.is_a("function", "character") or node.package == "R_GlobalEnv":
            return None
        name = str(values.plain_value(node.value)) if node.value.is_a("character") else node.code
        return name.rpartition("::")[2].removeprefix(prefix)

    return word


def _type(node: Node) -> str | None:
    """car writes "hc3" for sandwich's "HC3", and emmeans "lp" for "link"."""
    word = str((node.value.items or [""])[0])
    return "link" if word == "lp" else word.upper() if re.fullmatch("hc[0-5]", word) else None


#: The arguments that are text in lmpy and something else in R. A rule gives None to leave the argument as it is.
_AS_TEXT: dict[str, Callable[[Node], str | None]] = {
    "family": _family,
    "na.action": _function_name("na."),
    "psi": _function_name("psi."),
    "cov.reduce": _function_name(""),
    "center": _function_name(""),
    "fun_aggregate": _function_name(""),
    "link": lambda node: node.code.strip('"') if not node.value.is_a("character") else None,
    "type": _type,
    "re.form": lambda node: "NA" if node.code == "NA" else None,
}
