"""`load`. The table here lists every class that a file can name."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from lmpy.data.binding import snapshot
from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.fitting.request import Request
from lmpy.models.aov.model import AovModel, build_aov
from lmpy.models.base import Model
from lmpy.models.glm.fit import GlmFit
from lmpy.models.glm.model import GeneralisedModel, build_glm
from lmpy.models.grouped.model import restored_groups
from lmpy.models.lm.constructor import build_lm
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.model import LinearModel
from lmpy.models.multivariate.manova_model import ManovaModel, MultivariateAovModel, build_manova
from lmpy.models.multivariate.model import MultivariateModel
from lmpy.models.multivariate.saved import restored_responses
from lmpy.models.rlm.fit import RlmFit
from lmpy.models.rlm.model import RobustModel, build_rlm
from lmpy.models.shrinkage.pcr import ComponentRegression, build_pcr
from lmpy.models.shrinkage.ridge import RidgePath, build_ridge
from lmpy.saving.document import read_document
from lmpy.saving.fits import SavedModel
from lmpy.saving.plain import from_plain, own_fields_from
from lmpy.saving.specs import NeedsEnv


@dataclass(frozen=True)
class _Entry:
    model: type[Model]
    #: From the first fit and the model's own fields, to what `update` builds with.
    builder: Callable[[Any, Mapping[str, Any]], Callable[[Request], Model]]
    fit: type[Fit] = LeastSquaresFit

    def __call__(self, saved: SavedModel, env: Mapping[str, Any]) -> Model:
        fits = [fit.restored(env, self.fit) for fit in saved.fits]
        own = own_fields_from(saved.own, self.model, Model)
        return self.model(fits, self.builder(fits[0], own), **own)


def _of_responses(
    model: type[Model], build: Callable[[Request], Model], saved: SavedModel, env: Mapping[str, Any]
) -> Model:
    return model(restored_responses(saved, env), build)


_RESTORERS: dict[str, Callable[[SavedModel, Mapping[str, Any]], Model]] = {
    "LinearModel": _Entry(LinearModel, lambda fit, own: build_lm),
    "AovModel": _Entry(AovModel, lambda fit, own: build_aov),
    "ComponentRegression": _Entry(ComponentRegression, lambda fit, own: partial(build_pcr, own["_rule"])),
    "RidgePath": _Entry(RidgePath, lambda fit, own: partial(build_ridge, own["_lambdas"])),
    "GeneralisedModel": _Entry(
        GeneralisedModel,
        lambda fit, own: partial(build_glm, fit.control),
        GlmFit,
    ),
    "RobustModel": _Entry(
        RobustModel,
        lambda fit, own: partial(build_rlm, fit.psi, fit.maxit),
        RlmFit,
    ),
    "MultivariateModel": partial(_of_responses, MultivariateModel, build_lm),
    "MultivariateAovModel": partial(_of_responses, MultivariateAovModel, build_aov),
    "ManovaModel": partial(_of_responses, ManovaModel, build_manova),
    "GroupModels": restored_groups,
}


def load(path: str | os.PathLike[str], env: Mapping[str, Any] | None = None) -> Any:
    """The model that `fit.save` wrote to `path`. Loading runs no code.

    `env` gives again the Python functions that the formula calls. The model prints, predicts and tests as it did;
    whatever needs its rows says so.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lm("mpg ~ wt", dataset("mtcars")).save(f"{folder}/fit.json")
    ...     load(f"{folder}/fit.json").predict({"wt": [2.62]}).round(2).tolist()
    [23.28]
    """
    body, given = read_document(path), snapshot({} if env is None else env)
    try:
        model = _restored(from_plain(body, SavedModel), given)
        str(model)
    except NeedsEnv:
        raise
    except Exception as error:
        # The checksum matched, so another program wrote this, and it can be wrong in any way.
        raise LmpyError(f"the saved fit {path} cannot be loaded: {error}") from None
    return model


def _restored(saved: SavedModel, env: Mapping[str, Any]) -> Model:
    if saved.model not in _RESTORERS:
        raise ValueError(f"this lmpy has no model of the kind {saved.model!r}")
    return _RESTORERS[saved.model](saved, env)
