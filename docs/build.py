"""Write the reference from the docstrings, draw the manual's pictures and run the tour: python docs/build.py"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

import lmpy
import lmpy.testing
from lmpy.models.aov import AovModel
from lmpy.models.linear import LinearModel
from lmpy.printing.result import Result

HERE = Path(__file__).parent
OPENING = """# Reference

Written from the docstrings by `docs/build.py`. `help(name)` shows the same with an example.
"""


def entry(name: str, thing: Any) -> str:
    prose = " ".join((inspect.getdoc(thing) or "").split(">>>")[0].split())
    if inspect.isfunction(thing):
        parameters = [
            each.replace(annotation=each.empty)
            for each in inspect.signature(thing).parameters.values()
            if each.name != "self"
        ]
        name += str(inspect.Signature(parameters))
    return f"- **`{name}`**: {prose}"


def members(kind: type, inherited_from: type) -> Iterator[str]:
    for name, member in inspect.getmembers(kind, lambda each: inspect.isfunction(each) or isinstance(each, property)):
        if not name.startswith("_") and member is not getattr(inherited_from, name, None):
            yield entry(name, member)


def descendants(kind: type) -> set[type]:
    return {each for child in kind.__subclasses__() for each in (child, *descendants(child))}


def reference() -> str:
    sections = {
        "lmpy": [entry(name, getattr(lmpy, name)) for name in lmpy.__all__ if name != "LinearModel"],
        "lmpy.testing": [entry(name, getattr(lmpy.testing, name)) for name in lmpy.testing.__all__],
        "Every result": list(members(Result, object)),
    }
    shown = [kind for kind in descendants(Result) if ">>>" in (kind.__doc__ or "")]
    for kind in sorted(shown, key=lambda each: (each is not LinearModel, each.__name__)):
        own = members(kind, LinearModel if kind is AovModel else Result)
        sections[kind.__name__] = [entry("", kind).split(": ", 1)[1], "", *own]
    return OPENING + "".join(f"\n## {title}\n\n" + "\n".join(lines).strip() + "\n" for title, lines in sections.items())


def main() -> None:
    (HERE / "reference.md").write_text(reference(), "utf-8")
    mtcars = lmpy.dataset("mtcars")
    lmpy.lm("mpg ~ wt + hp", mtcars).plot().savefig(HERE / "diagnostics.png", dpi=85)
    lmpy.lm("mpg ~ wt + factor(cyl)", mtcars).plot_fit("wt", by="cyl").savefig(HERE / "fit.png", dpi=85)
    tour = NotebookClient(nbformat.read(HERE / "tour.ipynb", 4), record_timing=False).execute()
    nbformat.write(tour, HERE / "tour.ipynb")


if __name__ == "__main__":
    main()
