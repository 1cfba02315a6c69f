"""The scale that a model is linear on, and the way back from it to the response."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.scope import NO_DATA, Scope
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.learned import Scaling
from lmpy.fitting.fit import Fit
from lmpy.fitting.links import IDENTITY, LINKS, Link
from lmpy.fitting.mean_structure import MeanStructure
from lmpy.fitting.predictors import columns_behind
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Argument, Call, Chain, Name, Node, Number, Parens, walk
from lmpy.printing.numbers import as_character, signif

ScaleType = Literal["link", "response"]


class Inverse(NamedTuple):
    """The inverse of one function, with its derivative, and the interval on which it exists."""

    function: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    low: float = -np.inf
    high: float = np.inf


def _on_line(slope: float, intercept: float, x: Array) -> Array:
    return np.asarray(slope * x + intercept)


def _line(slope: float, intercept: float = 0) -> Inverse:
    return Inverse(partial(_on_line, slope, intercept), partial(np.full_like, fill_value=slope, dtype=float))


def _power(exponent: float, factor: float, x: Array) -> Array:
    return np.asarray(factor * x**exponent)


def _power_step(exponent: float, low: float = 0) -> Inverse:
    return Inverse(partial(_power, exponent, 1), partial(_power, exponent - 1, exponent), low)


def _tanh_slope(x: Array) -> Array:
    return np.asarray(np.cosh(x) ** -2.0)


_EXP = Inverse(np.exp, np.exp)
_LOG_BASES = {"log": np.e, "log10": 10, "log2": 2}
_STEPS: dict[str, tuple[Inverse, ...]] = {
    "identity": (),
    "log": (_EXP,),
    "log1p": (Inverse(np.expm1, np.exp),),
    "exp": (Inverse(np.log, np.reciprocal, 0),),
    "sqrt": (_power_step(2),),
    "inverse": (_power_step(-1),),
    "1/mu^2": (_power_step(-0.5),),
    "asin": (Inverse(np.sin, np.cos, 0, np.pi / 2),),
    "asinh": (Inverse(np.sinh, np.cosh, 0),),
    "atanh": (Inverse(np.tanh, _tanh_slope),),
}


@dataclass(frozen=True)
class Scale:
    """A link or a transformation of the response. To undo it is to back-transform estimates to the response."""

    #: What emmeans' notes call it: before it is undone, after, and for contrasts that stay on it.
    name: str
    undone_name: str
    contrast_name: str
    #: The way back to the response, in order. None if lmpy does not know it.
    steps: tuple[Inverse, ...] | None
    #: The heading of estimates on the response scale.
    heading: str = "response"
    #: The scale of a contrast whose weights add to zero, if that can be undone too.
    of_contrasts: Scale | None = None
    #: What undoing it leads to, where that is still a transformed response, such as `y - 1`.
    remainder: str | None = None

    def require_inverse(self) -> None:
        if self.steps is None:
            raise LmpyError(f'Unknown transformation "{self.name}": there is no way back from it to the response')

    @ieee
    def undo(self, values: Array) -> tuple[Array, Array]:
        """The values on the response scale, and the slope of that map."""
        slopes = np.ones(values.shape)
        for step in self.steps or ():
            values = np.clip(values, step.low, step.high)
            slopes = slopes * step.derivative(values)
            values = step.function(values)
        return values, slopes


def _named(name: str, steps: tuple[Inverse, ...] | None, of_contrasts: Scale | None = None) -> Scale:
    return Scale(name, name, name, steps, of_contrasts=of_contrasts)


def _ratios(name: str, log_base: float = 1, heading: str = "ratio") -> Scale:
    """Return the scale of differences of logarithms, which are undone as ratios."""
    return Scale(name, name, name, (_line(log_base), _EXP), heading)


def scale_of(fit: Fit, structure: MeanStructure, any_negative: bool) -> Scale | None:
    """The scale of the model's linear means: its link, a transformation of its response, or both in turn."""
    inner = response_scale(fit)
    if structure.link.name == IDENTITY.name:
        return inner and _past_zero(inner, any_negative)
    link = _past_zero(replace(link_scale(structure.link), heading=structure.name), any_negative)
    if inner is None or inner.steps is None or link.steps is None:
        return link
    ratios = _ratios("log", 2) if (inner.name, link.name) == ("sqrt", "log") else None
    ratios = ratios if inner.steps else link.of_contrasts
    of_contrasts = ratios and replace(ratios, undone_name=f"{inner.name}[{ratios.name}]")
    name = f"{inner.name}[{link.name}]"
    steps = link.steps + inner.steps
    return Scale(link.name, name, link.name, steps, of_contrasts=of_contrasts, remainder=inner.remainder)


def response_scale(fit: Fit) -> Scale | None:
    """The transformation on the formula's left side. A response of categories has none, whatever code makes it."""
    return None if fit.response_structure().transform else _of_response(fit, fit.terms.variables[0])


def link_scale(link: Link) -> Scale:
    if link.name == "clr":  # Centred log ratios give probabilities only all together.
        return _named(link.name, None, link_scale(LINKS["logit"]).of_contrasts)
    of_contrasts = {"log": _ratios("log"), "logit": _ratios("log odds ratio", heading="odds.ratio")}.get(link.name)
    return _named(link.name, _STEPS.get(link.name, (Inverse(link.inverse, link.mu_eta),)), of_contrasts)


def _past_zero(scale: Scale, any_negative: bool) -> Scale:
    """Let the reciprocal go on below zero if some means are negative.

    Otherwise it stops at zero, so that an interval which crosses zero ends at infinity.
    """
    if not any_negative or not scale.steps:
        return scale
    (positive,) = _STEPS["inverse"]
    return replace(scale, steps=tuple(step._replace(low=-np.inf) if step is positive else step for step in scale.steps))


def _of_response(fit: Fit, node: Node) -> Scale | None:
    """Recognise the transformation that the formula's left side applies. Return None if it has none."""
    match node:
        case Parens(inner):
            return _of_response(fit, inner)
        case Chain(("*",), (Number(factor), Call() as call)) if (own := _of_call(fit, call)) and own.steps and factor:
            name, contrast_name = (f"{as_character(factor)}*{each}" for each in (own.name, own.contrast_name))
            return Scale(name, name, contrast_name, (_line(1 / factor), *own.steps), remainder=own.remainder)
        case Chain(("-",), (Call("log", (_,)) as first, Call("log", (_,)))) if "log" not in fit.spec.constants:
            return _named(first.function, _STEPS["log"], _ratios("log"))
        case Call():
            return _of_call(fit, node)
    return _named(deparse(node), None) if _is_transformed(fit, node) else None


def _is_transformed(fit: Fit, node: Node) -> bool:
    return any(isinstance(each, Call) and _of_call(fit, each) for each in walk(node))


def _remainder(fit: Fit, inner: Node) -> str | None:
    """The code that is left once a function is undone, unless it is a plain response."""
    is_plain = not (_is_transformed(fit, inner) or any(isinstance(each, Number) for each in walk(inner)))
    return None if is_plain else deparse(inner)


def _of_call(fit: Fit, call: Call) -> Scale | None:
    name = call.function
    first, *others = call.arguments or [Argument(None, call)]
    if name in ("cbind", "$", "[", "[[", "Q"):
        return None
    if name in fit.spec.constants:
        return _named(name, None)
    match name, first.value, others:
        case "asin" | "asinh", Call("sqrt", (Argument(_, inner),)), []:
            label = f"{name}(sqrt(mu))"
            steps = _STEPS[name] + _STEPS["sqrt"]
            return Scale(label, label, f"{name}.sqrt", steps, remainder=_remainder(fit, inner))
        case "atanh", Name(), []:
            return Scale("atanh(mu)", "atanh(mu)", name, _STEPS[name])
        case "log", _, [Argument(None | "base", Number(base))] if first.name in (None, "x"):
            return _shifted(fit, call, base)
        case "scale", _, _ if isinstance(state := fit.spec.learned.states.get(call), Scaling):
            centre, spread = float(state.centres[0]), float(state.spreads[0])
            label = f"scale({as_character(signif(centre, 3))}, {as_character(signif(spread, 3))})"
            return replace(_named(label, (_line(spread, centre),)), remainder=_remainder(fit, first.value))
        case "I" | "log" | "log10" | "log2" | "log1p" | "exp" | "sqrt" | "inverse", _, []:
            return _shifted(fit, call, _LOG_BASES.get(name))
    return _named(name, None)


def _shifted(fit: Fit, call: Call, base: float | None) -> Scale:
    """Return the scale of a function of the response, or of the response plus a constant, as in log(y + 1)."""
    name = "identity" if call.function == "I" else call.function
    steps = _STEPS[name] if base is None else (_line(np.log(base)), _EXP)
    response, shift = _without_shift(fit, call.arguments[0].value)
    if steps and _is_transformed(fit, response):
        return _named(deparse(call), None)
    remainder = _remainder(fit, response)
    if shift is None:
        return replace(_named(name, steps, None if base is None else _ratios(name, np.log(base))), remainder=remainder)
    label, contrast_name = (f"{name}(mu + {as_character(each)})" for each in (round(shift, 3), shift))
    return Scale(label, label, contrast_name, (*steps, _line(1, -shift)), remainder=remainder)


def _without_shift(fit: Fit, node: Node) -> tuple[Node, float | None]:
    """Split `y + 1` into the response and the constant, which is None if there is none."""
    if isinstance(node, Chain) and node.operators == ("+",):
        for response, shift in (node.operands, node.operands[::-1]):
            if not columns_behind(fit.spec, [shift]):
                value = Evaluator(Scope(NO_DATA, fit.spec.constants), fit.spec.learned).value(shift)
                if value.data.size == 1:
                    return response, float(value.numbers.item())
    return node, None
