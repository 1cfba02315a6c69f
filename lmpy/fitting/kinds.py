"""What each kind of model supports. Every function of a fit names what it needs, and gets the fit from `unwrap`."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Flag, auto
from typing import ClassVar, NamedTuple, Protocol

from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit


class Trait(Flag):
    #: One set of coefficients, with their covariance.
    ESTIMATES = auto()
    #: Each row's share of the estimating equations, which robust covariances are made from.
    SCORES = auto()
    LIKELIHOOD = auto()
    #: One response, fitted by least squares with one error variance.
    LEAST_SQUARES = auto()


class Kind(NamedTuple):
    description: str
    traits: Trait
    #: What to do in place of something that is refused.
    advice: str

    def refusal(self, purpose: str) -> str:
        return f"{purpose} is not defined for {self.description}; {self.advice}"


LINEAR = Kind("a linear model", ~Trait(0), "see the manual's reference for what it has")
GENERALISED = Kind(
    "a glm", Trait.ESTIMATES | Trait.SCORES | Trait.LIKELIHOOD, "see diagnose(), anova() and emmeans() for a glm"
)
ROBUST = Kind("an rlm", Trait.ESTIMATES | Trait.SCORES, "use coeftest() or linear_hypothesis(), or fit with lm()")
STRATA = Kind("a fit with Error() strata", Trait(0), "use summary(), model_tables() or emmeans()")
RESPONSES = Kind("a fit of several responses", Trait(0), "fit one response at a time")
COMPONENTS = Kind("a pcr fit", Trait(0), "its components come from the data, so use cross_validate() to judge it")
RIDGE = Kind("a ridge path", Trait(0), "its estimates are biased by design, so use cross_validate() to judge it")
GROUPS = Kind("a list of fits", Trait(0), 'take one group\'s fit, as in fits["a"]')


class FittedModel(Protocol):
    """Any fitted model, as a type for annotations.

    >>> def slopes(fit: FittedModel) -> int:
    ...     return len(coeftest(fit).statistic) - 1
    >>> slopes(lm("mpg ~ wt", dataset("mtcars")))
    1
    """

    _kind: ClassVar[Kind]

    @property
    def _fits(self) -> Sequence[Fit]: ...


def kind_of(model: object) -> Kind | None:
    kind = getattr(type(model), "_kind", None)
    return kind if isinstance(kind, Kind) else None


def unwrap(model: FittedModel, purpose: str, needs: Trait = Trait.LEAST_SQUARES) -> Fit:
    """The record behind a model, if its kind has what the purpose needs."""
    kind = kind_of(model)
    if kind is None:
        raise LmpyError(f"{purpose} takes a fit, such as one from lm() or aov(), not a {type(model).__name__}")
    if needs not in kind.traits:
        raise LmpyError(kind.refusal(purpose))
    return model._fits[0]
