"""R's names and lmpy's, as table.toml lists them. The table is read when it is first needed."""

from __future__ import annotations

import functools
import re
import tomllib
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

#: A place in a template for the R argument of that name.
PLACEHOLDER = re.compile(r"<([\w.*]+)>")


@dataclass(frozen=True)
class Entry:
    """Some functions of R's, and what to write for them in lmpy. Each list is one string, with spaces between."""

    #: The heading that it has in the manual.
    section: str
    #: The functions, each as `package::name`.
    r: str = ""
    #: The classes of the first argument that it is for. It is for all others if there are none.
    on: str = ""
    #: A template of the Python. Its first placeholder is the first argument, `<...>` the unnamed ones, `<name>` the
    #: function's name as Python spells it and `<Name>` as R does. Keywords go at `<*>`, or into the last call.
    lmpy: str = ""
    #: The arguments that become keywords. `lambda:lambdas` gives one another name.
    arguments: str = ""
    #: The arguments that cannot change the result, and are dropped. With `method=qr`, that holds for this value alone.
    ignores: str = ""
    #: The arguments without which it does not apply.
    needs: str = ""
    #: Keywords to write where R's default is not lmpy's.
    defaults: dict[str, Any] = field(default_factory=dict)
    #: The name of a rule in the translator, for what a template cannot say.
    special: str = ""
    #: Whether it starts from data, and not from a fit.
    takes_data: bool = False
    #: Whether it draws a plot, in which case R's graphical parameters are dropped too.
    draws: bool = False
    #: Where R stops early or approximates, the share of its size by which a resulting number may differ.
    rtol: float = 0
    #: What to write by hand, where lmpy has the method in another form and the translator leaves it alone.
    advice: str = ""
    #: Where to look, for what lmpy does not have.
    elsewhere: str = ""
    #: Other names that people try for it.
    guesses: str = ""
    #: Its row in the manual, in place of one made from the template. An empty list leaves the row out.
    example: list[str] | None = None

    @property
    def names(self) -> list[str]:
        """The functions' names, without their packages."""
        return [each.partition("::")[2] for each in self.r.split()]

    @property
    def keywords(self) -> dict[str, str]:
        """The Python keyword for each of the `arguments`."""
        return _renamed(self.arguments)

    def template(self, name: str) -> str:
        """The template for the function of this `name`."""
        return self.lmpy.replace("<name>", python_name(name)).replace("<Name>", name)

    def usage(self, name: str) -> str:
        """The call in lmpy for the function of this `name`, as a hint or the manual shows it."""
        template = self.template(name).replace(", <*>", "")
        # Of the arguments that may be left out, only these say something to a reader.
        shown = {*PLACEHOLDER.findall(template)[:1], "data", "newdata", "specs", "y", *self.needs.split()}
        template = re.sub(
            rf"(?:, )?(?:\w+=)?{PLACEHOLDER.pattern}", lambda found: found[0] if found[1] in shown else "", template
        )
        call = PLACEHOLDER.sub(lambda found: python_name(found[1]) or "...", template).replace("(, ", "(")
        keywords = [f"{keyword}={value!r}" for keyword, value in self.defaults.items() if not self.draws]
        return call if not keywords else f"{call[:-1]}, {', '.join(keywords)})"


def python_name(name: str) -> str:
    """The name that lmpy gives to one of R's: `cooks.distance` is `cooks_distance`, and `TukeyHSD` is `tukey_hsd`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\.", "_", name.strip(".")).lower()


@functools.cache
def _table() -> dict[str, Any]:
    return tomllib.loads(resources.files(__name__).joinpath("table.toml").read_text("utf-8"))


def _renamed(names: str) -> dict[str, str]:
    pairs = (each.partition(":") for each in names.split())
    return {name: own or python_name(name) for name, _, own in pairs}


@functools.cache
def entries() -> list[Entry]:
    """All the entries, in the table's order."""
    return [Entry(section, **each) for section, rows in _table().items() if isinstance(rows, list) for each in rows]


def entries_for(package: str, name: str) -> list[Entry]:
    """The entries for one function of R's."""
    return [entry for entry in entries() if f"{package}::{name}" in entry.r.split()]


def fields_of(r_class: str) -> dict[str, str]:
    """The attribute or method call in lmpy for each `$name` of an R object of this class."""
    return _renamed(_table()["fields"].get(r_class, ""))


@dataclass(frozen=True)
class Hint:
    """What to tell someone who asks lmpy for a name that it does not have."""

    text: str
    #: Whether the text is a call in lmpy. Otherwise it names another library.
    is_in_lmpy: bool = True


def hint_for(name: str) -> Hint | None:
    """The hint for a `name` of R's, in R's spelling or Python's, or for one of statsmodels'."""
    for call, guesses in _table()["python_guesses"].items():
        if name in guesses.split():
            return Hint(call)
    # An entry for all classes comes before one for a few.
    ordered = sorted(entries(), key=lambda entry: (entry.on not in ("", "formula"), "..." in entry.needs))
    for spelling in (str, python_name):
        for entry in ordered:
            known = [each for each in (*entry.names, *entry.guesses.split()) if spelling(each) == name]
            if known:
                text = entry.advice or entry.elsewhere or entry.usage(known[0])
                return Hint(text.replace("`", ""), not entry.elsewhere)
    return None
