"""Rearranges the body of a format 1 file into format 2, whose records then check it.

Format 1 gave every model the same list of fits, and put what a class added under "own". Keys are moved, never copied,
so one that is unknown is left over and refused.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Plain: TypeAlias = dict[str, Any]


def upgraded(body: Plain) -> Plain:
    name = body.pop("model")
    if name not in _KINDS:
        raise ValueError(f"format 1 has no model of the kind {name!r}")
    kind, upgrade = _KINDS[name]
    model = upgrade(body.pop("fits"), body.pop("own"))
    return _joined(body, kind=kind, model=model, steps=None)


def _joined(old: Plain, /, **new: Any) -> Plain:
    """Add keys to a record, and refuse the file if it has one of them already."""
    if clashing := old.keys() & new.keys():
        raise ValueError(f"it has the unknown key {min(clashing)!r}")
    return old | new


def _moved(old: Plain, *keys: str) -> Plain:
    return {key: old.pop(key) for key in keys}


def _request(old: Plain) -> Plain:
    """Upgrade a request. Format 1 kept no options, so those in force at loading stand in for them."""
    return _joined(old, options=None, dummy_levels=[])


def _qr_fit(old: Plain) -> Plain:
    """Takes from a fit what lm, glm and rlm all have."""
    fit = {"request": _request(old.pop("request")), **_moved(old, "spec", "response_name", "counts", "digest")}
    return {"fit": fit, **_moved(old, "values", "scale", "df", "link", "solution", "triangle", "residual_norm")}


def _least_squares(old: Plain) -> Plain:
    shared = _qr_fit(old)
    variance_model = old.pop("variance_model")
    weights = None if variance_model is None else _estimated_weights(variance_model, shared["fit"]["spec"])
    return _joined(old, **_joined(old.pop("own"), qr=shared, estimated_weights=weights))


def _estimated_weights(variance_model: Plain, spec: Plain) -> Plain:
    """Upgrade the variance model of `fwls`.

    Format 1 did not keep the `variance` argument. If its terms are the model's own, it is taken to have been left out.
    """
    own = variance_model["spec"]
    variance = None if _term_codes(own) == _term_codes(spec) else f"~ {own['formula']['right']}"
    return {"log_variance": _least_squares(variance_model), "variance": variance}


def _term_codes(spec: Plain) -> list[list[str]]:
    return [[spec["variables"][place]["code"] for place in term] for term in spec["terms"]]


def _iterated(old: Plain) -> Plain:
    """A glm or rlm fit. It had two keys that only least squares uses."""
    shared = _qr_fit(old)
    _moved(old, "explained_norm", "variance_model")
    return _joined(old, **_joined(old.pop("own"), qr=shared))


def _linear(fits: list[Plain], own: Plain) -> Plain:
    (fit,) = fits
    return _joined(own, fit=_least_squares(fit))


def _glm(fits: list[Plain], own: Plain) -> Plain:
    (old,) = fits
    fit = _iterated(old)
    control = fit.pop("control")
    refits = fit.pop("refits")
    family = control.pop("family")
    return _joined(own, fit=_joined(fit, **control, **family, **refits, theta=None))


def _rlm(fits: list[Plain], own: Plain) -> Plain:
    (fit,) = fits
    return _joined(own, **_iterated(fit))


def _pcr(fits: list[Plain], own: Plain) -> Plain:
    on_predictors, on_scores = map(_least_squares, fits)
    rule = own.pop("_rule")
    rotation = own.pop("_rotation")
    return _joined(own, fit=on_predictors, on_scores=on_scores, **rule, **rotation)


def _ridge(fits: list[Plain], own: Plain) -> Plain:
    lambdas = own.pop("_lambdas")
    return _joined(_linear(fits, own), lambdas=lambdas)


def _groups(fits: list[Plain], own: Plain) -> Plain:
    request = _request(own.pop("request"))
    table = own.pop("table")
    return _joined(own, request=request, fits=list(map(_least_squares, fits)), **table)


_KINDS: dict[str, tuple[str, Callable[[list[Plain], Plain], Plain]]] = {
    "LinearModel": ("lm", _linear),
    "AovModel": ("aov", _linear),
    "GeneralisedModel": ("glm", _glm),
    "RobustModel": ("rlm", _rlm),
    "ComponentRegression": ("pcr", _pcr),
    "RidgePath": ("ridge", _ridge),
    "MultivariateModel": ("multivariate lm", _linear),
    "MultivariateAovModel": ("multivariate aov", _linear),
    "ManovaModel": ("manova", _linear),
    "GroupModels": ("lm_list", _groups),
}
