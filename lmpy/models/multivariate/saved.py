"""What a file holds of a matrix response, beside the fit of its first column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.fitting.cases import needs_rows
from lmpy.fitting.digest import Spread
from lmpy.fitting.request import Request
from lmpy.linalg.triangle import triangulated
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.responses import ResponseFits, Responses
from lmpy.saving.fits import SavedFit, SavedModel
from lmpy.saving.plain import from_plain, own_fields

# The residuals' cross products grow with the square of the responses.
_MOST_KEPT_JOINT = 1000


@dataclass
class SavedResponses:
    """Arrays have the responses along their last axis."""

    names: list[str]
    values: Array
    effects: Array
    remainder: Array
    #: Whether `remainder` is a root of the residuals' cross products, and not only of their sums of squares.
    is_joint: bool
    residual_norms: Array
    explained_norms: Array
    spreads: Array
    #: For comparing nested fits, which takes a residual degree of freedom for each response.
    fingerprints: Array | None


def saved_responses(model: str, fits: ResponseFits) -> SavedModel:
    responses, is_joint = fits.responses, len(fits) <= _MOST_KEPT_JOINT
    comparable = is_joint and len(fits) <= responses.df_residual
    own = SavedResponses(
        names=responses.names,
        values=responses.values,
        effects=responses.solution.effects,
        remainder=fits.residual_root("save") if is_joint else responses.residual_norms[None],
        is_joint=is_joint,
        residual_norms=responses.residual_norms,
        explained_norms=responses.explained_norms,
        spreads=np.column_stack([fit.spread.values for fit in fits]),
        fingerprints=np.column_stack([fit.fingerprints for fit in fits]) if comparable else None,
    )
    return SavedModel(model, [SavedFit.of(fits[0])], own_fields(own))


def restored_responses(saved: SavedModel, env: Mapping[str, Any]) -> ResponseFits:
    first, own = saved.fits[0].restored(env), from_plain(saved.own, SavedResponses)
    _check_shapes(own, first)
    solution = replace(first.solution, effects=own.effects, remainder=own.remainder)
    numbers = own.values, own.residual_norms, own.explained_norms
    responses = Responses(own.names, first.design, first.counts, first.request.tol, solution, *numbers)
    return ResponseFits(responses, _Loaded(first, own, responses))


def _check_shapes(own: SavedResponses, first: LeastSquaresFit) -> None:
    expected: Sequence[tuple[Array, tuple[int, ...]]] = [
        (own.values, (first.rank,)),
        (own.effects, (first.rank,)),
        (own.remainder, own.remainder.shape[:1]),
        (own.residual_norms, ()),
        (own.explained_norms, ()),
        (own.spreads, first.spread.values.shape),
    ]
    count = len(own.names)
    sound = all(array.shape == (*shape, count) and array.dtype == float for array, shape in expected)
    if not (sound and count > 1 and (own.fingerprints is None or own.fingerprints.shape == (3, count))):
        raise ValueError("its responses do not suit its columns")


@dataclass(frozen=True, eq=False)
class _Loaded:
    first: LeastSquaresFit
    own: SavedResponses
    responses: Responses

    def fit(self, column: int) -> LeastSquaresFit:
        first, own, solution = self.first, self.own, self.responses.column(column)
        triangle = np.zeros((first.rank + 1, len(first.design.names) + 1))
        triangle[:-1] = np.hstack([solution.design_effects, solution.effects])
        triangle[-1, -1] = own.residual_norms[column]
        scale = float(self.responses.sigmas[column])
        digest = replace(
            first.digest,
            spread=Spread(own.spreads[:, column], first.spread.rows),
            fingerprints=None if own.fingerprints is None else own.fingerprints[:, column],
        )
        return replace(
            first,
            estimates=replace(first.estimates, values=own.values[:, column], scale=scale),
            solution=solution,
            response_name=own.names[column],
            triangle=triangulated(triangle),
            residual_norm=own.residual_norms[column],
            explained_norm=own.explained_norms[column],
            digest=digest,
        )

    def residual_root(self, purpose: str) -> Array:
        if not self.own.is_joint:
            raise needs_rows(f"{purpose} of more than {_MOST_KEPT_JOINT:,} responses")
        return self.own.remainder

    def with_request(self, request: Request) -> _Loaded:
        return replace(self, first=replace(self.first, request=request))
