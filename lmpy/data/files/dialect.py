"""How to read a file: the options of `read_data` and of the command."""

from __future__ import annotations

from dataclasses import dataclass

from lmpy.errors import LmpyError
from lmpy.validation import one_of, true_or_false, whole_number

WHITESPACE = "whitespace"


@dataclass(frozen=True)
class Dialect:
    name: str | None = None
    sep: str | None = None
    decimal: str | None = None
    header: bool = True
    skip: int = 0
    na: tuple[str, ...] = ("NA",)
    encoding: str = "utf-8"
    #: The command does not: it knows which columns the model uses, and refuses those.
    warns_of_text: bool = True

    def __post_init__(self) -> None:
        one_of("decimal", self.decimal, (None, ".", ","))
        true_or_false("header", self.header)
        is_character = isinstance(self.sep, str) and len(self.sep) == 1 and self.sep not in '"\r\n\0'
        if not (is_character or self.sep is None or str(self.sep) == WHITESPACE):
            raise LmpyError(f"'sep' must be one character or \"whitespace\", not {self.sep!r}")
        object.__setattr__(self, "skip", whole_number("skip", self.skip, 0))
        if not all(isinstance(each, str) for each in self.na):
            raise LmpyError("'na' must be text or a list of texts, such as \"-99\"")
        if not isinstance(self.name, str | None) or not isinstance(self.encoding, str):
            raise LmpyError("'name' and 'encoding' must be text")


def option(name: str, value: str | int) -> str:
    """Advice that serves in Python and on the command line."""
    shown = f'"{value}"' if isinstance(value, str) else value
    return f"{name}={shown} (--{name} {shown})"


NO_HEADER = "header=False (--no-header)"
