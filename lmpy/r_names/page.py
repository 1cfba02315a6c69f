"""The manual's page of R's names."""

from __future__ import annotations

import itertools

from lmpy.r_names import PLACEHOLDER, Entry, entries

#: The packages that R loads by itself, and the one that only holds broom's generics.
_WITHOUT_PREFIX = ("base", "stats", "utils", "graphics", "generics")
_OPENING = """# R's names

This page gives the call in lmpy for each of R's functions, and says where to find
[those that lmpy lacks](#what-lmpy-lacks).
[Porting from R](../porting.md#by-hand) gives the general rules.
`docs/build.py` makes the page from `lmpy/r_names/table.toml`.

"""


def page() -> str:
    """The text of docs/reference/r-names.md."""
    sections = itertools.groupby(entries(), lambda entry: entry.section)
    tables = "".join(_section(title, list(rows)) for title, rows in sections)
    return _OPENING + tables.rstrip() + "\n"


def _section(title: str, rows: list[Entry]) -> str:
    header = "| R | Look in |" if rows[0].elsewhere else "| R | lmpy |"
    lines = [f"| {' | '.join(cells)} |" for cells in map(_cells, rows) if cells]
    return "\n".join([f"## {title}", "", header, "|---|---|", *lines, "", ""])


def _cells(entry: Entry) -> list[str]:
    if entry.example is not None:
        return entry.example
    functions = [each.partition("::") for each in entry.r.split()]
    names = [name if package in _WITHOUT_PREFIX else f"{package}::{name}" for package, _, name in functions]
    if not entry.lmpy:
        return [_listed(names), entry.advice or entry.elsewhere]
    subject = PLACEHOLDER.findall(entry.template(""))[0]
    if subject not in ("fit", "formula", "n"):
        names = [f"{name}({subject})" for name in names]
    return [_listed(names), _listed([entry.usage(name) for name in entry.names])]


def _listed(pieces: list[str]) -> str:
    return ", ".join(f"`{each}`" for each in dict.fromkeys(pieces))
