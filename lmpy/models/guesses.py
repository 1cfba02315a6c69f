"""What to say when a user asks for a name that R or statsmodels has, and lmpy spells otherwise or lacks."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from lmpy.errors import LmpyError, NoSuchName, suggestion
from lmpy.fitting.kinds import Kind, Trait

if TYPE_CHECKING:
    from lmpy.r_names import Hint


def no_attribute(model: object, kind: Kind, base: type, name: str) -> NoSuchName:
    """The error for a name that a model lacks. `base` is the class that all models descend from."""
    missing = f"{type(model).__name__!r} object has no attribute {name!r}"
    if name.startswith("_"):
        return NoSuchName(missing)
    hint = _hint(name)
    if hint and _suits(hint.text, model, kind) and not hint.text.startswith(f"fit.{name}("):
        return NoSuchName(missing + _advice(hint))
    if hint or _is_a_method(base, name):
        return NoSuchName(kind.refusal(name))
    return NoSuchName(missing + suggestion(name, (each for each in dir(model) if not each.startswith("_"))))


def no_name(name: str, public: Iterable[str], base: type) -> NoSuchName:
    """The error for a name that is not among lmpy's `public` ones."""
    missing = f"module 'lmpy' has no attribute {name!r}"
    if name.startswith("_"):
        return NoSuchName(missing)
    if hint := _hint(name):
        return NoSuchName(missing + _advice(hint))
    if _is_a_method(base, name):
        return NoSuchName(f"{missing}; it belongs to a fit, so use fit.{name}{'()' if _is_called(base, name) else ''}")
    return NoSuchName(missing + suggestion(name, public))


def unused_argument(name: str, known: Iterable[str]) -> LmpyError:
    """The error for an argument that is not among the `known` ones of `lm`."""
    hint = _hint(name)
    return LmpyError(f"unused argument '{name}'{_advice(hint) if hint else suggestion(name, known)}")


def _hint(name: str) -> Hint | None:
    from lmpy.r_names import hint_for  # Only a wrong guess needs the table.

    return hint_for(name)


def _advice(hint: Hint) -> str:
    return f"; use {hint.text}" if hint.is_in_lmpy else f"; lmpy does not have it, so see {hint.text}"


def _suits(call: str, model: object, kind: Kind) -> bool:
    """Whether the call would work on this kind of model."""
    if call.startswith("fit.summary()."):
        return Trait.LEAST_SQUARES in kind.traits
    method = re.match(r"fit\.(\w+)", call)
    return method is None or hasattr(type(model), method[1])


def _is_a_method(base: type, name: str) -> bool:
    return any(hasattr(model, name) for model in _descendants(base))


def _is_called(base: type, name: str) -> bool:
    return any(callable(getattr(model, name, None)) for model in _descendants(base))


def _descendants(base: type) -> Iterator[type]:
    """All the public classes of model, those that nothing has imported yet among them."""
    package = sys.modules["lmpy"]
    public = (getattr(package, name) for name in package.__all__)
    return (each for each in public if isinstance(each, type) and issubclass(each, base))
