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
from lmpy.means.emmeans.multiplicity import Adjustment
from lmpy.printing.frames import label_text
from lmpy.validation import one_of, real_array

FamilyName = Literal[
    "pairwise", "revpairwise", "trt.vs.ctrl", "trt.vs.ctrl1", "trt.vs.ctrlk",
    "consec", "mean_chg", "poly", "eff", "del.eff", "identity",
]  # fmt: skip
Method: TypeAlias = FamilyName | Mapping[str, ArrayLike]
Reference: TypeAlias = str | float | Sequence[str | float] | None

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
    return None if isinstance(method, Mapping) else one_of("method", method, get_args(FamilyName))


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
    default = count if name == "trt.vs.ctrlk" else 1
    return _against(labels, _controls(default if ref is None else ref, labels, prefix), reverse)


def _differences(labels: list[str], first: Array, second: Array, adjust: Adjustment) -> Contrasts:
    names = [f"{labels[i]} - {labels[j]}" for i, j in zip(first.tolist(), second.tolist(), strict=True)]
    return Contrasts(names, Pairs(first, second), adjust)


def _position(name: str, labels: list[str], prefix: str) -> int | None:
    """Find the mean with this name, which may lack the prefix and brackets that `mean_labels` adds."""
    forms = (name, prefix + name, f"({name})", f"({prefix}{name})")
    return next((labels.index(form) for form in forms if form in labels), None)


def _controls(ref: str | float | Sequence[str | float], labels: list[str], prefix: str) -> list[int]:
    def position(one: object) -> int:
        if isinstance(one, str) and (found := _position(one, labels, prefix)) is not None:
            return found
        if isinstance(one, int | np.integer) and not isinstance(one, bool) and 1 <= one <= len(labels):
            return int(one) - 1
        # A number that cannot be a position is the level itself, as a dose of 25 is.
        is_numeric = isinstance(one, int | float | np.number) and not isinstance(one, bool)
        if is_numeric and (found := _position(f"{one:.15g}", labels, prefix)) is not None:
            return found
        raise LmpyError(f"'ref' must be one of {listing(map(repr, labels))}, or a position from 1 as in R, not {one!r}")

    controls = list(dict.fromkeys(map(position, ref if isinstance(ref, list | tuple | range) else [ref])))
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
