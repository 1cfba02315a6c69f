"""A family: a distribution and a link, under R's names for them."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.fitting.links import LINKS, Link
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Argument, Call, Name, Node, String
from lmpy.models.glm.distributions import Binomial, Distribution, Gamma, Gaussian, InverseGaussian, Poisson
from lmpy.printing.parts import BLANK, Line, Part
from lmpy.printing.result import Result


class _Entry(NamedTuple):
    distribution: Distribution
    default_link: str
    quasi: bool = False


_FAMILIES = {
    "gaussian": _Entry(Gaussian(), "identity"),
    "binomial": _Entry(Binomial(), "logit"),
    "poisson": _Entry(Poisson(), "log"),
    "Gamma": _Entry(Gamma(), "inverse"),
    "inverse.gaussian": _Entry(InverseGaussian(), "1/mu^2"),
    "quasibinomial": _Entry(Binomial(), "logit", quasi=True),
    "quasipoisson": _Entry(Poisson(), "log", quasi=True),
}
#: R's other families, and what comes nearest.
_UNSUPPORTED = {
    "negative.binomial": 'for overdispersed counts, use "quasipoisson"',
    "quasi": "use the family that has its variance: gaussian, quasipoisson, quasibinomial, Gamma or inverse.gaussian",
}


@dataclass(frozen=True, repr=False)
class Family(Result):
    """The `family` and `link` of a glm, by their names in R.

    >>> family = glm("am ~ wt", dataset("mtcars"), family="binomial").family
    >>> family.family, family.link
    ('binomial', 'logit')
    """

    family: str
    link: str

    def __post_init__(self) -> None:
        if self.family in _UNSUPPORTED:
            raise LmpyError(f"the family {self.family!r} is not supported; {_UNSUPPORTED[self.family]}")
        if self.family not in _FAMILIES:
            hint = suggestion(str(self.family), _FAMILIES) or f"; the families are {listing(_FAMILIES, 10)}"
            raise LmpyError(f"'family' not recognized: {self.family!r}{hint}")
        if self.link not in LINKS:
            hint = suggestion(str(self.link), LINKS) or f"; the links are {listing(LINKS, 10)}"
            raise LmpyError(f"{self.link!r} link not recognised{hint}")

    def _layout(self) -> list[Part]:
        return [BLANK, Line(f"Family: {self.family} "), Line(f"Link function: {self.link} "), BLANK]


@dataclass(frozen=True, eq=False)
class Law:
    """The arithmetic that a family's names stand for."""

    distribution: Distribution
    link: Link
    #: Whether it has only a variance, and no likelihood.
    quasi: bool

    @property
    def estimates_dispersion(self) -> bool:
        return self.quasi or not self.distribution.discrete

    @property
    def is_binomial(self) -> bool:
        return isinstance(self.distribution, Binomial)

    @functools.cached_property
    def slope_is_variance(self) -> bool:
        """As it is under the canonical link of counts."""
        return self.distribution.discrete and self.link.name == ("logit" if self.is_binomial else "log")

    def information(self, eta: Array) -> Array:
        """The working weights, under given weights of one."""
        return np.square(self.link.mu_eta(eta)) / self.distribution.variance(self.link.inverse(eta))

    def allows(self, eta: Array, mu: Array) -> bool:
        """Whether all these linear predictors and means are in range."""
        low, high = self.distribution.bounds
        if not len(mu):
            return True
        return bool(low < mu.min() and mu.max() < high and (not self.link.positive or eta.min() > 0))

    def deviance_residuals(self, y: Array, mu: Array, weights: Array | float) -> Array:
        return np.copysign(np.sqrt(np.maximum(weights * self.distribution.deviances(y, mu), 0)), y - mu)


@functools.cache
def law_of(family: Family) -> Law:
    entry = _FAMILIES[family.family]
    return Law(entry.distribution, LINKS[family.link], entry.quasi)


def family_from(code: Node) -> Family:
    """The family that R code names: `binomial`, `"binomial"`, `poisson(sqrt)` or `Gamma(link = "log")`."""
    link = None
    match code:
        case Name(name) | String(name) | Call(name, ()):
            pass
        case Call(name, _) if name in _UNSUPPORTED:
            pass
        case Call(name, (Argument(None | "link", given),)):
            link = given.value if isinstance(given, String) else deparse(given)
        case _:
            raise LmpyError(
                f"'family' not recognized: {deparse(code)}. Write a family and at most its link, as in "
                "'binomial' or 'Gamma(link = \"log\")'"
            )
    default = _FAMILIES[name].default_link if name in _FAMILIES else "identity"
    return Family(name, default if link is None else link)


def family_code(family: Family) -> Node:
    return Call(family.family, (Argument("link", String(family.link)),))
