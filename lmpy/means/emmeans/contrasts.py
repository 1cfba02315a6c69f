"""Families of contrasts among means: their names, their weights and their usual adjustment."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lmpy.arrays import Array
from lmpy.data.labels import is_number
from lmpy.errors import LmpyError, listing
from lmpy.inference.grid import Grid
from lmpy.means.combinations import MOST_NUMBERS
from lmpy.means.emmeans.multiplicity import Adjustment
from lmpy.printing.frames import label_text
from lmpy.validation import one_of, real_array

FamilyName = Literal[
    "pairwise", "revpairwise", "trt.vs.ctrl", "trt.vs.ctrl1", "trt.vs.ctrlk",
    "consec", "mean_chg", "poly", "eff", "del.eff", "identity",
]  # fmt: skip
Method: TypeAlias = FamilyName | Mapping[str, ArrayLike]
Reference: TypeAlias = str | float | Sequence[str | float] | None

_OTHER_NAMES = {"tukey": "pairwise", "dunnett": "trt.vs.ctrl"}
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


class Pairs(NamedTuple):
    """Each contrast is its `first` mean less its `second`."""

    first: Array
    second: Array


class Contrasts(NamedTuple):
    """The contrasts among one family of means."""

    names: list[str]
    #: An array has a row for each contrast, and a column for each mean.
    weights: Array | Pairs
    adjust: Adjustment


class ContrastWeights(NamedTuple):
    """How a table's contrasts weigh what they compare. The whole matrix is large, and is made only when asked for."""

    #: The labels of what was compared.
    compared: Grid
    #: Each family's rows of that grid, and its contrasts.
    groups: Sequence[Array]
    families: Sequence[Contrasts]
    #: For an interaction, the contrasts that these compare in their turn, and the order that the table ends in.
    earlier: ContrastWeights | None = None
    order: Array | None = None

    @property
    def means(self) -> Grid:
        return self.compared if self.earlier is None else self.earlier.means

    def matrix(self) -> Array:
        """Return a row for each contrast, and a column for each of the `means`."""
        count = sum(len(family.names) for family in self.families)
        if count * max(self.compared.size, self.means.size) > MOST_NUMBERS:
            raise LmpyError(f"the weights of {count:,} contrasts are too many to hold; choose levels with `at`")
        blocks = []
        for rows, family in zip(self.groups, self.families, strict=True):
            block = np.zeros((len(family.names), self.compared.size))
            if isinstance(family.weights, Pairs):
                contrasts = np.arange(len(block))
                block[contrasts, rows[family.weights.first]] = 1
                block[contrasts, rows[family.weights.second]] = -1
            else:
                block[:, rows] = family.weights
            blocks.append(block)
        matrix = np.vstack(blocks) if self.earlier is None else np.vstack(blocks) @ self.earlier.matrix()
        return matrix if self.order is None else matrix[self.order]


class Chosen(NamedTuple):
    """The means of each family that `include` names, or those that `exclude` does not."""

    include: Reference = None
    exclude: Reference = None

    def places(self, labels: list[str], prefix: str) -> list[int]:
        if self.include is not None and self.exclude is not None:
            raise LmpyError("Cannot specify both 'exclude' and 'include'")
        if self.include is not None:
            return sorted(_positions("include", self.include, labels, prefix))
        excluded = () if self.exclude is None else _positions("exclude", self.exclude, labels, prefix)
        return [place for place in range(len(labels)) if place not in excluded]


EVERY_MEAN = Chosen()


def mean_labels(grid: Grid, names: Sequence[str], prefixed: bool) -> list[str]:
    """Name each row by its levels, as the names of contrasts show it.

    If `prefixed`, a numeric level follows its column's name, as in cyl4. A name that holds an operator is bracketed.
    """
    pieces = []
    for name in names:
        labels = [str(label) for label in grid.levels[name].strings()]
        prefix = name if prefixed and all(map(is_number, labels)) else ""
        pieces.append([prefix + labels[number] for number in grid.level_numbers(name).tolist()])
    joined = [" ".join(row) for row in zip(*pieces, strict=True)] or ["overall"] * grid.size
    return [f"({label})" if re.search(r"[-+*/]", label) else label for label in joined]


def family_name(method: Method) -> FamilyName | None:
    """Check the name of a family of contrasts. Return None for the user's own weights."""
    if isinstance(method, Mapping):
        return None
    return one_of("method", _OTHER_NAMES.get(str(method), method), get_args(FamilyName))


def contrast_count(method: Method, means: int) -> int:
    """About how many contrasts there will be, before any is made."""
    if isinstance(method, Mapping):
        return len(method)
    pairs = means * (means - 1) // 2
    return {"pairwise": pairs, "revpairwise": pairs, "poly": len(_DEGREES)}.get(str(family_name(method)), means)


def contrast_family(method: Method, labels: list[str], ref: Reference, reverse: bool, prefix: str) -> Contrasts:
    """Make the contrasts among the means with these `labels`.

    `prefix` is what `mean_labels` put before numbers.
    """
    name = family_name(method)
    count = len(labels)
    if ref is not None and not (name or "").startswith("trt.vs.ctrl"):
        raise LmpyError("'ref' names the control of 'trt.vs.ctrl'; other contrasts have none")
    if reverse and name in (None, "poly", "eff", "del.eff", "identity"):
        raise LmpyError("'reverse' turns differences around, and these contrasts are none")
    if isinstance(method, Mapping):
        return _own(method, labels, prefix)
    if name == "identity":
        return Contrasts(labels, np.eye(count), "none")
    if count < 2:
        return Contrasts([], np.empty((0, count)), "none")
    if name in ("pairwise", "revpairwise"):
        pairs = np.tril_indices(count, -1) if reverse or name == "revpairwise" else np.triu_indices(count, 1)
        return _differences(labels, *pairs, "tukey")
    if name == "consec":
        earlier = np.arange(count - 1)
        later = earlier + 1
        return _differences(labels, *((earlier, later) if reverse else (later, earlier)), "mvt")
    if name == "mean_chg":
        before = np.tri(count - 1, count)
        weights = (1 - before) / (1 - before).sum(axis=1)[:, None] - before / before.sum(axis=1)[:, None]
        return Contrasts(list(map("|".join, itertools.pairwise(labels))), -weights if reverse else weights, "mvt")
    if name == "poly":
        return Contrasts(list(_DEGREES[: count - 1]), _whole_polynomials(count), "none")
    if name in ("eff", "del.eff"):
        weights = (count * np.eye(count) - 1) / (count if name == "eff" else count - 1)
        return Contrasts([f"{label} effect" for label in labels], weights, "fdr")
    return _against(labels, _controls(name, ref, labels, prefix), reverse)


def contrasts_of_some(
    method: Method, labels: list[str], ref: Reference, reverse: bool, prefix: str, chosen: Chosen
) -> tuple[list[int], Contrasts]:
    """Make the contrasts among the `chosen` means. Return those means' places too."""
    places = chosen.places(labels, prefix)
    name = family_name(method)
    if chosen.include is None and chosen.exclude is None:
        return places, contrast_family(method, labels, ref, reverse, prefix)
    if name in (None, "poly"):
        raise LmpyError("polynomial contrasts and your own weights take every mean; choose levels with `at`")
    if not places:
        raise LmpyError("there is nothing to compare: `include` or `exclude` leaves no mean")
    if name is not None and name.startswith("trt.vs.ctrl"):
        # The control's position counts the means that are left out too.
        controls = _controls(name, ref, labels, prefix)
        if not set(controls) <= set(places):
            raise LmpyError("'exclude' set cannot overlap with 'ref': the control must be among the means compared")
        ref = [places.index(control) + 1 for control in controls]
    return places, contrast_family(method, [labels[place] for place in places], ref, reverse, prefix)


def _differences(labels: list[str], first: Array, second: Array, adjust: Adjustment) -> Contrasts:
    names = [f"{labels[i]} - {labels[j]}" for i, j in zip(first.tolist(), second.tolist(), strict=True)]
    return Contrasts(names, Pairs(first, second), adjust)


def _position(name: str, labels: list[str], prefix: str) -> int | None:
    """Find the mean with this name, which may lack the prefix and brackets that `mean_labels` adds."""
    forms = (name, prefix + name, f"({name})", f"({prefix}{name})")
    return next((labels.index(form) for form in forms if form in labels), None)


def _positions(argument: str, given: str | float | Sequence[str | float], labels: list[str], prefix: str) -> list[int]:
    """Find the means that an argument names, by their levels or by their positions from 1."""

    def position(one: object) -> int:
        if isinstance(one, str) and (found := _position(one, labels, prefix)) is not None:
            return found
        if isinstance(one, int | np.integer) and not isinstance(one, bool) and 1 <= one <= len(labels):
            return int(one) - 1
        # A number that cannot be a position is the level itself, as a dose of 25 is.
        is_numeric = isinstance(one, int | float | np.number) and not isinstance(one, bool)
        if is_numeric and (found := _position(f"{one:.15g}", labels, prefix)) is not None:
            return found
        raise LmpyError(
            f"'{argument}' must be one of {listing(map(repr, labels))}, or a position from 1 as in R, not {one!r}"
        )

    return list(dict.fromkeys(map(position, given if isinstance(given, list | tuple | range) else [given])))


def _controls(name: FamilyName | None, ref: Reference, labels: list[str], prefix: str) -> list[int]:
    default = len(labels) if name == "trt.vs.ctrlk" else 1
    controls = _positions("ref", default if ref is None else ref, labels, prefix)
    if not 0 < len(controls) < len(labels):
        raise LmpyError("'ref' must name at least one mean, and leave at least one to compare with it")
    return controls


def _against(labels: list[str], controls: list[int], reverse: bool) -> Contrasts:
    """Compare each other mean with the average of the `controls`."""
    treated = [i for i in range(len(labels)) if i not in controls]
    control = labels[controls[0]] if len(controls) == 1 else f"avg({','.join(labels[i] for i in controls)})"
    weights = np.eye(len(labels))[treated]
    weights[:, controls] = -1 / len(controls)
    names = [f"{control} - {labels[i]}" if reverse else f"{labels[i]} - {control}" for i in treated]
    return Contrasts(names, -weights if reverse else weights, "mvt")


def _whole_polynomials(count: int) -> Array:
    """Orthogonal polynomials on equal steps, as the smallest whole numbers, from their three-term recurrence."""
    steps = np.array([Fraction(2 * i - count + 1, 2) for i in range(count)])
    rows = [steps**0, steps]
    for n in range(1, min(count - 1, len(_DEGREES))):
        rows.append(steps * rows[-1] - Fraction(n**2 * (count**2 - n**2), 4 * (4 * n**2 - 1)) * rows[-2])
    units = [Fraction(math.gcd(*(x.numerator for x in row)), math.lcm(*(x.denominator for x in row))) for row in rows]
    return np.array([row / unit for row, unit in zip(rows[1:], units[1:], strict=True)], float)


def _own(given: Mapping[str, ArrayLike], labels: list[str], prefix: str) -> Contrasts:
    """Check the user's own weights. A Series is matched to the means by its labels."""
    if not given:
        raise LmpyError("'method' holds no contrasts; give weights by name, such as {'a - b': [1, -1, 0]}")
    rows = []
    count = len(labels)
    for name, weights in given.items():
        if (row := real_array(weights)) is None:
            raise LmpyError(f"the weights of contrast {name!r} must be numbers")
        if row.shape != (count,) or not np.isfinite(row).all():
            raise LmpyError(
                f"Nonconforming number of contrast coefficients: {name!r} needs {count} finite weights, "
                "one for each mean of a family"
            )
        if isinstance(weights, pd.Series) and not weights.index.equals(pd.RangeIndex(count)):
            places = [_position(label_text(label), labels, prefix) for label in weights.index]
            if set(places) != set(range(count)):
                raise LmpyError(
                    f"the weights of contrast {name!r} are a Series, so its labels must be the means', "
                    f"{listing(map(repr, labels))}; or pass a list in their order"
                )
            row = row[np.argsort(np.array(places))]
        rows.append(row)
    return Contrasts([str(name) for name in given], np.array(rows), "none")
