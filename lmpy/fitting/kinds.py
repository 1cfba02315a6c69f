"""How a kind of model declares what it supports. A function names what it needs, and gets the fit from `unwrap`."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Flag, auto
from typing import ClassVar, NamedTuple, Protocol

from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit


class Trait(Flag):
    #: One set of coefficients, with their covariance.
    ESTIMATES = auto()
    #: Adjusted means, from `Fit.mean_structure`.
    MEANS = auto()
    #: Robust covariances, from `Fit.estimating_equations`.
    SCORES = auto()
    LIKELIHOOD = auto()
    #: One response, fitted by least squares with one error variance.
    LEAST_SQUARES = auto()


class Kind(NamedTuple):
    """What a kind of model is called in messages, and what it supports."""

    description: str
    traits: Trait
    #: What to do in place of something that is refused.
    advice: str

    def refusal(self, purpose: str) -> str:
        return f"{purpose} is not defined for {self.description}; {self.advice}"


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

    def _fit_for(self, needs: Trait) -> Fit: ...


def kind_of(model: object) -> Kind | None:
    kind = getattr(type(model), "_kind", None)
    return kind if isinstance(kind, Kind) else None


def unwrap(model: FittedModel, purpose: str, needs: Trait) -> Fit:
    """Return the `Fit` inside a user's model, or refuse if its kind lacks a trait that the `purpose` needs."""
    kind = kind_of(model)
    if kind is None:
        raise LmpyError(f"{purpose} takes a fit, such as one from lm() or aov(), not a {type(model).__name__}")
    if needs not in kind.traits:
        raise LmpyError(kind.refusal(purpose))
    return model._fit_for(needs)
