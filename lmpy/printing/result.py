"""The base of everything that prints."""

from __future__ import annotations

import os
from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from lmpy.printing.html import render_html
from lmpy.printing.latex import render_latex
from lmpy.printing.markdown import render_markdown
from lmpy.printing.parts import Part
from lmpy.printing.tables import matrix_table
from lmpy.printing.text import render_text

if TYPE_CHECKING:
    from docx.document import Document


class Result(metaclass=ABCMeta):
    """Something that prints as R prints it, and can be exported."""

    @abstractmethod
    def _layout(self) -> list[Part]:
        """The parts to show, under the options in force."""

    def __repr__(self) -> str:
        return render_text(self._layout())

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """An HTML fragment with real tables, no script, and no style outside itself.

        >>> "<table" in lm("mpg ~ wt", dataset("mtcars")).summary().to_html()
        True
        """
        return render_html(self._layout())

    def to_markdown(self) -> str:
        """Markdown with pipe tables.

        >>> "| wt " in lm("mpg ~ wt", dataset("mtcars")).summary().to_markdown()
        True
        """
        return render_markdown(self._layout())

    def to_latex(self) -> str:
        r"""A LaTeX fragment; its tables need `\usepackage{booktabs}`.

        >>> r"\begin{tabular}" in lm("mpg ~ wt", dataset("mtcars")).summary().to_latex()
        True
        """
        return render_latex(self._layout())

    def to_docx(self, path: str | os.PathLike[str] | Document) -> None:
        """Write a Word file at `path`, with real tables. This needs the `word` extra.

        To put several results in one file, pass a python-docx `Document` as `path`: each is added at its end.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lm("mpg ~ wt", dataset("mtcars")).summary().to_docx(f"{folder}/summary.docx")
        """
        from lmpy.printing.word import write_word

        write_word(self._layout(), path)


@dataclass(frozen=True, repr=False, eq=False)
class NumberTable(Result):
    """A frame of numbers, printed as R prints a matrix."""

    _frame: pd.DataFrame

    def _layout(self) -> list[Part]:
        return [matrix_table(self._frame)]
