"""How to read a file: the options of `read_data` and of the command."""

from __future__ import annotations

from dataclasses import dataclass

from lmpy.errors import LmpyError
from lmpy.validation import one_of, true_or_false, whole_number

WHITESPACE = "whitespace"


@dataclass(frozen=True)
class Dialect:
    """The options of `read_data`, whose docstring describes them."""

    name: str | None = None
    sep: str | None = None
    decimal: str | None = None
    header: bool = True
    skip: int = 0
    #: The texts that mean a missing value, if the user gave any.
    na: tuple[str, ...] | None = None
    encoding: str = "utf-8"
    #: Whether to warn of numbers that were read as text. The command refuses them instead, if the model uses them.
    warns_of_text: bool = True

    def __post_init__(self) -> None:
        one_of("decimal", self.decimal, (None, ".", ","))
        true_or_false("header", self.header)
        is_character = isinstance(self.sep, str) and len(self.sep) == 1 and self.sep not in '"\r\n\0'
        if not (is_character or self.sep is None or str(self.sep) == WHITESPACE):
            raise LmpyError(f"'sep' must be one character or \"whitespace\", not {self.sep!r}")
        object.__setattr__(self, "skip", whole_number("skip", self.skip, 0))
        if not all(isinstance(each, str) for each in self.na or ()):
            raise LmpyError("'na' must be text or a list of texts, such as \"-99\"")
        if not isinstance(self.name, str | None) or not isinstance(self.encoding, str):
            raise LmpyError("'name' and 'encoding' must be text")

    @property
    def missing(self) -> tuple[str, ...]:
        """The texts that mean a missing value."""
        return ("NA",) if self.na is None else self.na

    @property
    def chosen_encoding(self) -> str | None:
        """The encoding if the user gave one. The files of R, Stata and SPSS otherwise name their own."""
        return None if self.encoding == Dialect.encoding else self.encoding


def option(name: str, value: str | int) -> str:
    """An option as advice in a message, written both for Python and for the command line."""
    shown = f'"{value}"' if isinstance(value, str) else value
    return f"{name}={shown} (--{name} {shown})"


NO_HEADER = "header=False (--no-header)"
