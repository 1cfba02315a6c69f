"""A family is a distribution and a link. `Family` holds R's names for them, and `ExponentialFamily` the arithmetic."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lmpy.arrays import Array
from lmpy.data.scope import NO_DATA, Scope
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.links import LINKS, Link
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Argument, Call, Name, Node, Number, String
from lmpy.linalg.products import inner
from lmpy.models.glm.distributions import (
    Binomial,
    Distribution,
    Gamma,
    Gaussian,
    InverseGaussian,
    NegativeBinomial,
    Poisson,
)
from lmpy.printing.numbers import format_number
from lmpy.printing.parts import BLANK, Line, Part
from lmpy.printing.result import Result


class _Known(NamedTuple):
    distribution: Distribution
    default_link: str
    quasi: bool = False


_FAMILIES = {
    "gaussian": _Known(Gaussian(), "identity"),
    "binomial": _Known(Binomial(), "logit"),
    "poisson": _Known(Poisson(), "log"),
    "Gamma": _Known(Gamma(), "inverse"),
    "inverse.gaussian": _Known(InverseGaussian(), "1/mu^2"),
    "quasibinomial": _Known(Binomial(), "logit", quasi=True),
    "quasipoisson": _Known(Poisson(), "log", quasi=True),
}
_NEGATIVE_BINOMIAL = re.compile(r"(MASS::)?negative\.binomial|Negative Binomial\(.*\)")


@dataclass(frozen=True, repr=False)
class Family(Result):
    """The `family` and `link` of a glm, by their names in R. Only the negative binomial has a `theta`.

    >>> family = glm("am ~ wt", dataset("mtcars"), family="binomial").family
    >>> family.family, family.link
    ('binomial', 'logit')
    """

    family: str
    link: str
    theta: float | None = None

    def __post_init__(self) -> None:
        if _NEGATIVE_BINOMIAL.fullmatch(str(self.family)):
            self._name_by_theta()
        elif self.family == "quasi":
            raise LmpyError(
                "the family 'quasi' is not supported; use the family that has its variance: gaussian, quasipoisson, "
                "quasibinomial, Gamma or inverse.gaussian"
            )
        elif self.family not in _FAMILIES:
            known = [*_FAMILIES, "negative.binomial"]
            hint = suggestion(str(self.family), known) or f"; the families are {listing(known, 10)}"
            raise LmpyError(f"'family' not recognized: {self.family!r}{hint}")
        elif self.theta is not None:
            raise LmpyError(f"the {self.family} family has no 'theta'")
        if self.link not in LINKS:
            hint = suggestion(str(self.link), LINKS) or f"; the links are {listing(LINKS, 10)}"
            raise LmpyError(f"{self.link!r} link not recognised{hint}")

    def _name_by_theta(self) -> None:
        """R names the negative binomial with its theta, as in "Negative Binomial(2)"."""
        if self.theta is None:
            raise LmpyError(
                "'theta' must be specified, as in family=\"negative.binomial(2)\"; to estimate it, use glm_nb()"
            )
        if not (isinstance(self.theta, int | float) and self.theta > 0):
            raise LmpyError(f"'theta' must be a positive number, not {self.theta!r}")
        object.__setattr__(self, "family", f"Negative Binomial({format_number(round(float(self.theta), 4), 7)})")

    def _layout(self) -> list[Part]:
        return [BLANK, Line(f"Family: {self.family} "), Line(f"Link function: {self.link} "), BLANK]


@dataclass(frozen=True, eq=False)
class ExponentialFamily:
    """The variance function, deviance and link that a family's names stand for."""

    name: str
    distribution: Distribution
    link: Link
    #: Whether it has only a variance, and no likelihood.
    quasi: bool = False

    @staticmethod
    def of(names: Family) -> ExponentialFamily:
        if names.theta is not None:
            return ExponentialFamily(names.family, NegativeBinomial(names.theta), LINKS[names.link])
        known = _FAMILIES[names.family]
        return ExponentialFamily(names.family, known.distribution, LINKS[names.link], known.quasi)

    @cached_property
    def estimates_dispersion(self) -> bool:
        """R takes the dispersion to be one in two families only."""
        return self.name not in ("binomial", "poisson")

    @cached_property
    def is_binomial(self) -> bool:
        return isinstance(self.distribution, Binomial)

    @property
    def is_poisson(self) -> bool:
        return type(self.distribution) is Poisson

    @cached_property
    def is_canonical(self) -> bool:
        """Whether it is logistic or log-linear, so that `mu_eta` equals the variance function."""
        return (self.is_binomial and self.link.name == "logit") or (self.is_poisson and self.link.name == "log")

    def information(self, eta: Array) -> Array:
        """The working weights, under prior weights of one."""
        return np.square(self.link.mu_eta(eta)) / self.distribution.variance(self.link.inverse(eta))

    def allows(self, eta: Array, mu: Array, axis: int | None = None) -> Any:
        """Whether these linear predictors and means are in range: all of them, or those along an `axis`."""
        low, high = self.distribution.bounds
        allowed = (low < mu.min(axis, initial=np.inf)) & (mu.max(axis, initial=-np.inf) < high)
        return allowed & (eta.min(axis, initial=np.inf) > 0) if self.link.positive else allowed

    def deviance(self, y: Array, mu: Array, weights: Array | None) -> float:
        deviances = self.distribution.deviances(y, mu)
        return float(np.add.reduce(deviances) if weights is None else inner(deviances, weights))

    def deviance_residuals(self, y: Array, mu: Array, weights: Array | float) -> Array:
        return np.copysign(np.sqrt(np.maximum(weights * self.distribution.deviances(y, mu), 0)), y - mu)


def family_from(code: Node) -> Family:
    """The family that R code names: `binomial`, `poisson(sqrt)`, `Gamma(link = "log")` or `negative.binomial(2)`."""
    arguments: tuple[Argument, ...] = ()
    match code:
        case Name(name) | String(name):
            pass
        case Call(name, arguments):
            pass
        case _:
            raise _not_a_family(code)
    if name == "quasi":
        return Family(name, "identity")
    has_theta = _NEGATIVE_BINOMIAL.fullmatch(name) is not None
    given = _matched(arguments, ["theta", "link"] if has_theta else ["link"], code)
    link = "log" if has_theta else _FAMILIES[name].default_link if name in _FAMILIES else "identity"
    if "link" in given:
        link = given["link"].value if isinstance(given["link"], String) else deparse(given["link"])
    return Family(name, link, _theta(given["theta"]) if "theta" in given else None)


def _matched(arguments: tuple[Argument, ...], parameters: list[str], code: Node) -> dict[str, Node]:
    """The arguments under their parameters' names. As in R, those without a name take what is left, in order."""
    given = {name: value for name, value in arguments if name is not None}
    free = [name for name in parameters if name not in given]
    given |= zip(free, (value for name, value in arguments if name is None), strict=False)
    if len(given) != len(arguments) or not given.keys() <= set(parameters):
        raise _not_a_family(code)
    return given


def _theta(code: Node) -> float:
    value = Evaluator(Scope(NO_DATA)).value(code)
    if value.is_coded or value.data.size != 1:
        raise LmpyError(f"'theta' must be a positive number, not {deparse(code)}")
    return float(value.flat.numbers[0])


def _not_a_family(code: Node) -> LmpyError:
    return LmpyError(
        f"'family' not recognized: {deparse(code)}. Write a family and at most its link, as in "
        "'binomial' or 'Gamma(link = \"log\")'"
    )


def family_code(family: Family) -> Node:
    link = Argument("link", String(family.link))
    if family.theta is None:
        return Call(family.family, (link,))
    return Call("negative.binomial", (Argument(None, Number(family.theta)), link))
