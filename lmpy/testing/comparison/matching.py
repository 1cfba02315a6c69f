"""Compare a result with R's text piece by piece, whatever width R printed it at."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lmpy.printing.numbers import Printed
from lmpy.printing.parts import CallerName, Code, Column, Legend, Line, Part, Table, Vector
from lmpy.printing.text import escaped
from lmpy.testing.comparison.calls import same_code
from lmpy.testing.comparison.numbers import NoiseRatio, Precision, agrees, is_misrounded
from lmpy.testing.r_output.code import Scanner
from lmpy.testing.r_output.pasted import NUMBER, STARS, number_value

_SHORTENED = re.compile(r"(.{0,500}?)(?:…|~(?=[*0-9]*(?: |$)))([^\s⁰¹²³⁴⁵⁶⁷⁸⁹˟*]*)[⁰¹²³⁴⁵⁶⁷⁸⁹˟*0-9]*")
_INDEX = re.compile(r"\[\d+\]")
_ENTRY = re.compile(r'"(?:[^"\\]|\\.){0,1000}+"|\S+')
_QUOTES = re.compile("[‘’'`\"“”?\ufffd]")
_LEGEND = "---Signif.codes:0***0.001**0.01*0.05{}0.11"
_MOST_SHOWN = 300


class Mismatch(Exception):
    """R's text goes on differently from lmpy's, so that no more of it can be compared."""


class Cursor:
    """Reads lines piece by piece. Spaces between the pieces do not count."""

    def __init__(self, lines: list[str], shortens: bool = False) -> None:
        self._ahead = lines[::-1]
        #: Whether a label may be cut short, as a tibble cuts them.
        self._shortens = shortens
        #: What is left of the current line.
        self.rest = ""

    def next_line(self) -> str:
        """Go on to the next line if this one is used up."""
        if not self.rest and self._ahead:
            self.rest = self._ahead.pop()
        return self.rest

    def take(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self.rest)
        if found:
            self.rest = self.rest[found.end() :].lstrip()
        return found[0] if found else None

    def take_line(self) -> str:
        line, self.rest = self.next_line(), ""
        return line

    def take_label(self, label: str) -> bool:
        """Take the label if it comes next on this line, as whole words."""
        if not self._shortens:
            return self._take_words(label)
        return any(map(self._take_words, (label, f"`{label}`", f'"{label}"') if label else ('""',))) or (
            self._take_shortened(label)
        )

    def _take_shortened(self, label: str) -> bool:
        """A tibble cuts a label at its end, or a name in its middle, and may add the number of a footnote."""
        found = _SHORTENED.match(self.rest)
        start, end = (found[1].lstrip('`"'), found[2].rstrip('`"')) if found else ("", "")
        if found and " ".join(label.split()).startswith(" ".join(start.split())) and label.endswith(end):
            self.take(_SHORTENED)
            return True
        return False

    def _take_words(self, label: str) -> bool:
        words = label.split()
        found = self.rest.split(maxsplit=len(words))
        if found[: len(words)] == words:
            self.rest = found[-1] if len(found) > len(words) else ""
        return found[: len(words)] == words

    def expect_words(self, text: str) -> None:
        for word in text.split():
            if not self.next_line().startswith(word):
                raise self.mismatch(text)
            self.rest = self.rest[len(word) :].lstrip()

    def expect_line_end(self) -> None:
        if self.rest:
            raise Mismatch(f"R has {self.rest!r} where lmpy's line ends")

    def mismatch(self, ours: str) -> Mismatch:
        ours = " ".join(ours.split())
        return Mismatch(
            f"R has {self.rest!r} where lmpy has {ours!r}"
            if self.next_line()
            else f"R's text is cut off before {ours!r}"
        )


class Difference(NamedTuple):
    row: str
    column: str
    theirs: str
    ours: str

    @property
    def number(self) -> float:
        """lmpy's number; NaN where it has a word."""
        return self.ours.value if isinstance(self.ours, Printed) else math.nan

    def __str__(self) -> str:
        digits = min(17, max(10, sum(map(str.isdigit, self.theirs)) + 1))
        value = f"{self.ours.value:.{digits}g}" if isinstance(self.ours, Printed) else repr(self.ours)
        return f"{', '.join(filter(None, [self.row, self.column]))}: R has {self.theirs}, lmpy has {value}"


class Comparison:
    """The result of reading lmpy's parts through R's lines: the cells that differ, and any mismatch of layout."""

    def __init__(self, parts: Iterable[Part], lines: list[str], precision: Precision, shortens: bool) -> None:
        self.differences: list[Difference] = []
        #: Where the labels or the layout differ, so that nothing further could be compared.
        self.mismatch: str | None = None
        #: The numbers, counted from 1, that agree but differ in length from lmpy's, and by how much.
        self.other_lengths: dict[int, int] = {}
        self._needs_these_digits = False
        self._has_other_digits = False
        self._numbers_read = 0
        self._cursor = Cursor(lines, shortens)
        self._precision = precision
        try:
            for part in parts:
                self._match(part)
            if self._cursor.next_line():
                raise Mismatch(f"R's text goes on with {self._cursor.rest!r} after lmpy's ends")
        except Mismatch as mismatch:
            self.mismatch = str(mismatch)[: 2 * _MOST_SHOWN]

    @property
    def matches(self) -> bool:
        return not self.differences and self.mismatch is None

    @property
    def mixes_digits(self) -> bool:
        """Whether R's text cannot have been printed at the `digits` in force.

        That is so if one number agrees only through R's double rounding at these digits, while another has a length
        that other digits would give.
        """
        return self._needs_these_digits and self._has_other_digits

    @property
    def ends_short(self) -> bool:
        """Whether all numbers have lmpy's digits, but for the last, which has fewer."""
        return list(self.other_lengths) == [self._numbers_read] and self.other_lengths[self._numbers_read] < 0

    def _match(self, part: Part) -> None:
        match part:
            case Line():
                self._line(part)
            case Code():
                self._code(part)
            case Table():
                self._table(part)
            case Vector():
                self._vector(part)
            case Legend(marginal="."):
                pass  # It is read with its table, because R prints it only if it printed stars.
            case Legend():
                self._legend(part.marginal)

    def _cell(self, ours: str, row: str, column: str) -> None:
        cursor = self._cursor
        if not (isinstance(ours, Printed) and NUMBER.fullmatch(ours.strip())):
            if not (
                cursor.take_label(ours)
                or cursor.take_label(escaped(ours))
                or (ours == "<NA>" and cursor.take_label("NA"))
            ):
                theirs = cursor.take(NUMBER)
                if theirs is None:
                    raise Mismatch(f"{row}, {column}: {cursor.mismatch(ours)}")
                self.differences.append(Difference(row, column, theirs, ours))
        elif (theirs := cursor.take(NUMBER)) is None:
            raise Mismatch(f"{row} {column}: R has {cursor.rest or 'nothing'} where lmpy has {ours.strip()}")
        elif not agrees(theirs, ours, self._precision):
            self.differences.append(Difference(row, column, theirs, ours))
        else:
            self._numbers_read += 1
            is_noise = isinstance(ours, NoiseRatio) or abs(ours.value) <= max(ours.noise, self._precision.noise)
            if not is_noise:
                self._note_digits(theirs, ours)

    def _note_digits(self, theirs: str, ours: Printed) -> None:
        text = ours.strip()
        # A number that may be off by a margin may also have another length, without being cut off.
        if len(theirs) != len(text) and not ours.margin and not self._precision.rtol:
            self.other_lengths[self._numbers_read] = len(theirs) - len(text)
        self._needs_these_digits |= is_misrounded(theirs, ours.value)
        # Noise beside a number changes its notation at any digits.
        if theirs != text and ("e" in theirs) == ("e" in text):
            self._has_other_digits |= len(theirs) != len(text) or is_misrounded(text, ours.value)

    def _line(self, line: Line) -> None:
        cursor = self._cursor
        if line.text.startswith("data:") and "$" not in line.text:
            cursor.rest = re.sub(r"(?<![\w.])[\w.]++\$", "", cursor.next_line())
            # R joins the names of two vectors with "and", and those of a formula with "by".
            if " by " in line.text and " and " not in line.text:
                cursor.rest = cursor.rest.replace(" and ", " by ")
        for i, piece in enumerate(line.pieces):
            if isinstance(piece, Printed):
                cursor.next_line()
                context = (
                    "".join(line.pieces[max(0, i - 1) : i]) + "_" + "".join(line.pieces[i + 1 : i + 2]).split(",")[0]
                )
                self._cell(piece, " ".join(context.strip(" ,").split()), "")
            elif isinstance(piece, CallerName):
                cursor.take_line()
            elif piece.startswith(", p-value"):
                cursor.expect_words(", p-value")
                cursor.next_line()
                cursor.take_label("=")
            else:
                cursor.expect_words(piece)

    def _code(self, code: Code) -> None:
        cursor = self._cursor
        ours = " ".join(line.strip() for line in code.lines)
        cursor.expect_words(code.prefix)
        scanner = Scanner()
        lines: list[str] = []
        while cursor.next_line() and (scanner.is_open or not lines):
            lines.append(cursor.take_line())
            scanner.feed(lines[-1].removesuffix(code.suffix.strip()))
        theirs = "\n".join(lines).removesuffix(code.suffix.strip())
        if not same_code(theirs, ours):
            self.differences.append(
                Difference("formula", "", " ".join(theirs.split())[:_MOST_SHOWN] or "nothing", ours)
            )

    def _vector(self, vector: Vector) -> None:
        cursor = self._cursor
        names = vector.names
        done = 0
        has_names = any(map(str.strip, names or ()))
        while done < len(vector.cells):
            cursor.next_line()
            if names is None:
                if cursor.take(_INDEX) != f"[{done + 1}]":
                    raise cursor.mismatch(f"[{done + 1}]")
                count = max(1, len(_ENTRY.findall(cursor.rest)))
            else:
                count = self._header(names, done) if has_names else len(names)
            cursor.next_line()
            for i in range(done, min(done + count, len(vector.cells))):
                self._cell(vector.cells[i], names[i] if names else f"[{i + 1}]", "")
            cursor.expect_line_end()
            done += count

    def _header(self, labels: Sequence[str], start: int = 0) -> int:
        """Read as many of the labels as R fitted on the line."""
        cursor = self._cursor
        count = start
        cursor.next_line()
        while count < len(labels) and (cursor.rest or count == start or not labels[count].strip()):
            if not cursor.take_label(escaped(labels[count])):
                raise cursor.mismatch(labels[count])
            count += 1
        cursor.expect_line_end()
        return count - start

    def _table(self, table: Table) -> None:
        # A console may leave out R's stars, but those of a table for a paper are cells like the others.
        cursor = self._cursor
        columns = [column for column in table.columns if table.rules or not column.marks]
        marks = None if table.rules else next((column.cells for column in table.columns if column.marks), None)
        seen = [""] * len(table.rows)
        while columns:
            cursor.expect_words(" ".join(reversed(table.axes or ())))
            count = self._header([column.label for column in columns])
            band = columns[:count]
            columns = columns[count:]
            has_p_values = band[-1].label.startswith("Pr(")
            for i, row in enumerate(table.rows):
                self._row(row, band, i)
                seen[i] = cursor.take(STARS) or "" if has_p_values else ""
                cursor.expect_line_end()
        if marks is not None and not any(seen) and self._stars_follow(table.rows[0]):
            for i, row in enumerate(table.rows):
                self._row(row, [], i)
                seen[i] = cursor.take(STARS) or ""
        if any(seen):
            p_values = [column for column in table.columns if not column.marks][-1].cells
            stars = zip(table.rows, seen, seen if marks is None else marks, p_values, strict=True)
            self.differences += [
                Difference(row, "stars", repr(theirs), ours)
                for row, theirs, ours, p_value in stars
                if theirs != ours and not isinstance(p_value, NoiseRatio)
            ]
            self._legend()

    def _stars_follow(self, first_row: str) -> bool:
        """Whether the stars did not fit beside the table, and stand below it."""
        ahead = Cursor([self._cursor.next_line()])
        return bool(ahead.next_line()) and ahead.take_label(escaped(first_row)) and not ahead.rest.strip("*.")

    def _row(self, row: str, columns: Sequence[Column], i: int) -> None:
        self._cursor.next_line()
        if not self._cursor.take_label(escaped(row)):
            raise self._cursor.mismatch(row or "another row")
        for column in columns:
            self._cell(column.cells[i], row.strip() or f"row {i + 1}", column.label)

    def _legend(self, marginal: str = ".") -> None:
        legend = _LEGEND.format(marginal)
        found = ""
        while len(found) < len(legend) and legend.startswith(found) and self._cursor.next_line():
            line = NUMBER.sub(lambda number: f"{number_value(number[0]):g}", self._cursor.take_line())
            found += "".join(_QUOTES.sub("", line).split())
        if found != legend:
            raise Mismatch("R's text is cut off, or changed, in the legend of the significance stars")
