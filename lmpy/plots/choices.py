"""Plots that help to choose a model: of subsets, penalties, powers, components and cross-validated errors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lmpy.arrays import Array
from lmpy.plots.canvas import ACCENT, PLAIN, Target, legend, name_axes, panels, points
from lmpy.plots.intervals import name_rows

_MOST_NAMED_LINES = 20
_MOST_MARKED_POINTS = 40


def explained_plot(percent: pd.DataFrame, ax: Target) -> Figure:
    figure, (axes,) = panels(1, 6.6, 4, ax=ax)
    counts = np.arange(percent.shape[1]) + 1
    lines = [
        _curve(axes, counts, values, colour) for values, colour in zip(percent.to_numpy(), ("0.2", ACCENT), strict=True)
    ]
    legend(axes, lines, ["predictors", str(percent.index[1])])
    axes.set_ylim(0, 103)
    _whole_ticks(axes)
    name_axes(axes, "Variance explained", "number of components", "percent")
    return figure


def ridge_trace(slopes: pd.DataFrame, best: float, ax: Target) -> Figure:
    figure, (axes,) = panels(1, 7.2, 4.4, ax=ax)
    slopes = slopes.sort_index()
    lambdas = slopes.index.to_numpy()
    lines = [
        axes.plot(lambdas, values, linestyle=("-", "--")[j // 10 % 2], marker="o" if len(lambdas) == 1 else "")[0]
        for j, values in enumerate(slopes.to_numpy().T)
    ]
    axes.axhline(0, color="0.6", linewidth=0.6)
    mark = axes.axvline(best, color="0.2", linestyle=":")
    named = len(lines) if len(lines) <= _MOST_NAMED_LINES else 0
    legend(axes, [*lines[:named], mark], [*slopes.columns[:named], "least GCV"])
    _penalty_scale(axes, lambdas)
    name_axes(axes, "Ridge trace", "lambda", "slope of the scaled predictor")
    return figure


def subsets_plot(which: pd.DataFrame, scores: Array, scale: str, ax: Target) -> Figure:
    """A row of cells for each model, from the worst at the bottom to the best at the top."""
    height, width = which.shape
    figure, (axes,) = panels(1, min(20, max(5, 1.5 + 0.35 * width)), min(20, max(3.8, 2 + 0.25 * height)), ax=ax)
    shades = np.where(which.to_numpy(), np.linspace(0.3, 1, height + 1)[1:, None], 0)
    axes.pcolormesh(shades, cmap="Greys", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
    axes.set_xticks(np.arange(width) + 0.5, list(which.columns), rotation=90, **PLAIN)
    axes.set_yticks(np.arange(height) + 0.5, [f"{each:.4g}" for each in scores])
    name_axes(axes, "Best subsets", "", scale)
    return figure


def likelihood_plot(lambdas: Array, log_lik: Array, cutoff: float, marks: Array, label: str, ax: Target) -> Figure:
    figure, (axes,) = panels(1, 5.6, 4, ax=ax)
    axes.plot(lambdas, log_lik, color="0.2")
    axes.axhline(cutoff, color=ACCENT, linestyle="--", linewidth=0.8)
    axes.annotate(label, (0.01, cutoff), xycoords=axes.get_yaxis_transform(), va="top", color=ACCENT, **PLAIN)
    for mark in marks[np.isfinite(marks)]:
        axes.axvline(mark, color=ACCENT, linestyle=":", linewidth=0.8)
    name_axes(axes, "Box-Cox power", "lambda", "log-Likelihood")
    return figure


def error_curve(mse: pd.Series, errors: Array, best: float, ax: Target) -> Figure:
    figure, (axes,) = panels(1, 5.8, 4, ax=ax)
    order = np.argsort(mse.index.to_numpy())
    steps = mse.index.to_numpy()[order]
    means = mse.to_numpy()[order]
    errors = errors[order]
    axes.fill_between(steps, means - errors, means + errors, color="0.88", linewidth=0)
    _curve(axes, steps, means, "0.2")
    axes.axvline(best, color=ACCENT, linestyle=":")
    if steps.dtype.kind == "f":
        _penalty_scale(axes, steps)
    else:
        _whole_ticks(axes)
    name_axes(axes, "Cross-validation, with one standard error", str(mse.index.name), "mean squared error")
    return figure


def held_out_plot(observed: Array, predicted: Array, response: str, ax: Target) -> Figure:
    figure, (axes,) = panels(1, 5, 4.6, ax=ax)
    points(axes, predicted, observed)
    middle = float(np.nanmean(predicted))
    axes.axline((middle, middle), slope=1, color=ACCENT, linewidth=0.8)
    name_axes(axes, "Cross-validation", "predicted without its fold", response)
    return figure


def criteria_plot(criteria: pd.DataFrame, names: Sequence[str], ax: Target) -> Figure:
    """How far each model is behind the best, on each criterion."""
    figure, (axes,) = panels(1, 7.4, min(20, 1.6 + 0.4 * len(names)), ax=ax)
    rows = np.arange(len(names))
    lines = [
        axes.plot(values - values.min(), rows, linestyle="none", marker=marker, color=colour, fillstyle="none")[0]
        for (_, values), marker, colour in zip(criteria.items(), "ox", ("0.2", ACCENT), strict=True)
    ]
    legend(axes, lines, list(criteria.columns))
    name_rows(axes, names)
    name_axes(axes, "Information criteria", "above the least", "")
    return figure


def estimates_plot(names: Sequence[str], estimates: Array, limits: Array, title: str, ax: Target) -> Figure:
    figure, (axes,) = panels(1, 6, min(20, 1.6 + 0.4 * len(names)), ax=ax)
    axes.hlines(np.arange(len(names)), *limits.T, color="0.2")
    axes.plot(estimates, np.arange(len(names)), linestyle="none", marker="o", color=ACCENT)
    name_rows(axes, names)
    name_axes(axes, title, "Estimate", "")
    return figure


def _curve(axes: Axes, x: Array, y: Array, colour: str) -> object:
    return axes.plot(x, y, color=colour, marker="o" if len(x) <= _MOST_MARKED_POINTS else "", markersize=4)[0]


def _whole_ticks(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _penalty_scale(axes: Axes, lambdas: Array) -> None:
    """Logarithmic if the penalties crowd towards zero."""
    positive = lambdas[lambdas > 0]
    if len(positive) > 2 and np.median(positive) < positive.max() / 10:
        if len(positive) == len(lambdas):
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=positive.min())
            axes.set_xlim(left=0)
