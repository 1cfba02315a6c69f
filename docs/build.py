"""Write the lists of names, draw the manual's pictures and run the tour: python docs/build.py"""

from __future__ import annotations

import inspect
import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

import lmpy
import lmpy.testing
from lmpy.datasets import catalogue
from lmpy.models.base import Model
from lmpy.printing.result import Result
from lmpy.r_names.page import page as r_names

HERE = Path(__file__).parent
IMAGES = HERE / "images"
PROPERTIES = (property, cached_property)
OPENING = """# Every name

This page is made from the docstrings by `docs/build.py`. In Python, `help(name)` shows the same text with an example.
It lists the [data sets](#data-sets), the [functions](#functions), those for [testing](#testing), what
[every result](#every-result) has, and then each kind of fit and result under the name of its class.
"""


def prose(thing: Any) -> str:
    return " ".join((inspect.getdoc(thing) or "").split(">>>")[0].split())


def entry(name: str, thing: Any) -> str:
    if inspect.isfunction(thing):
        parameters = [
            each.replace(annotation=each.empty)
            for each in inspect.signature(thing).parameters.values()
            if each.name not in ("self", "unused")
        ]
        name += str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")
    return f"- **`{name}`**: {prose(thing)}"


def members(kind: type) -> dict[str, Any]:
    """The public methods and properties, without those that come from Python's own classes, such as `Mapping.get`."""
    ours = {name for base in kind.__mro__ if base.__module__.startswith("lmpy") for name in vars(base)}
    found = inspect.getmembers(kind, lambda each: inspect.isfunction(each) or isinstance(each, PROPERTIES))
    return {name: member for name, member in found if name in ours and not name.startswith("_")}


def class_section(kind: type, listed: dict[Any, str]) -> list[str]:
    """`listed` says under which class each member is described. This adds the members that it describes."""
    own, shared = [], defaultdict(list)
    for name, member in members(kind).items():
        if listed.setdefault(member, kind.__name__) == kind.__name__:
            own.append(entry(name, member))
        elif listed[member] != "Result":
            shared[listed[member]].append(f"`{name}`")
    as_elsewhere = [f"- As for [{other}](#{other.lower()}): {', '.join(names)}." for other, names in shared.items()]
    return [prose(kind), "", *own, *as_elsewhere]


def reference() -> str:
    public = {name: getattr(lmpy, name) for name in lmpy.__all__}
    results = [each for each in public.values() if isinstance(each, type) and issubclass(each, Result)]
    sections = {
        "Data sets": [f"- **`{name}`**: {each['source']}" for name, each in catalogue().items()],
        "Functions": [entry(name, each) for name, each in public.items() if each not in results],
        "Testing": [entry(f"lmpy.testing.{name}", getattr(lmpy.testing, name)) for name in lmpy.testing.__all__],
        "Every result": [entry(name, member) for name, member in members(Result).items()],
    }
    listed = dict.fromkeys(members(Result).values(), "Result")
    # The models come first, and a class before those that extend it.
    first = [lmpy.LinearModel, lmpy.MultivariateModel]
    for kind in dict.fromkeys([*first, *(each for each in results if issubclass(each, Model)), *results]):
        sections[kind.__name__] = class_section(kind, listed)
    return OPENING + "".join(f"\n## {title}\n\n" + "\n".join(lines).strip() + "\n" for title, lines in sections.items())


def main() -> None:
    (HERE / "reference/names.md").write_text(reference(), "utf-8")
    (HERE / "reference/r-names.md").write_text(r_names(), "utf-8")
    mtcars = lmpy.dataset("mtcars")
    lmpy.lm("mpg ~ wt + hp", mtcars).plot().savefig(IMAGES / "diagnostics.png", dpi=85)
    lmpy.lm("mpg ~ wt + factor(cyl)", mtcars).plot_fit("wt", by="cyl").savefig(IMAGES / "fit.png", dpi=85)
    means = lmpy.emmeans(lmpy.lm("mpg ~ factor(cyl) + wt", mtcars), "~ cyl")
    means.cld().plot().savefig(IMAGES / "means.png", dpi=85)
    counts = lmpy.glm("carb ~ factor(am) * hp + wt", mtcars, family="poisson")
    counts.plot_effects().savefig(IMAGES / "effects.png", dpi=85)
    os.environ.pop("MPLBACKEND", None)  # Under another backend than the notebook's own, the tour has no pictures.
    tour = NotebookClient(nbformat.read(HERE / "tour.ipynb", 4), record_timing=False).execute()
    nbformat.write(tour, HERE / "tour.ipynb")


if __name__ == "__main__":
    main()
