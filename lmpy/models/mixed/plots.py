"""The caterpillar plot of a mixed model's random effects. Imported on use, because matplotlib is optional."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lmpy.fitting.estimates import critical_value
from lmpy.inference.coefficients import positions_of
from lmpy.models.mixed.fit import MixedFit
from lmpy.plots.canvas import NULL_LINE, Target, name_axes, panels
from lmpy.plots.intervals import draw_intervals, intervals_height

_MOST_NAMED = 60
_MOST_DRAWN = 2000


def caterpillar_plot(fit: MixedFit, groups: str | Sequence[str] | None, level: float, ax: Target) -> Figure:
    names = list(fit.level_counts)
    wanted = names if groups is None else [names[j] for j in positions_of(groups, names, "grouping factor")]
    tables = []
    for group in wanted:
        terms = [term for term in fit.random if term.coded.grouping.name == group]
        labels = terms[0].coded.grouping.labels
        # As in lme4, all of a factor's panels have the order of its first effect, so that a level can be followed.
        order = np.argsort(-terms[0].effects[:, 0], kind="stable")
        for term in terms:
            errors = np.sqrt(np.maximum(term.conditional_covariances.diagonal(0, 1, 2), 0))
            for name, effects, margin in zip(
                term.names, term.effects.T, critical_value(level, np.inf) * errors.T, strict=True
            ):
                table = pd.DataFrame(np.column_stack([effects, effects - margin, effects + margin]), labels)
                tables.append((group, name, table.iloc[order]))
    lines = max(len(table) if len(table) <= _MOST_NAMED else 12 for *_, table in tables)
    figure, all_axes = panels(len(tables), 4.2, intervals_height(lines), ax=ax)
    for axes, (group, name, table) in zip(all_axes, tables, strict=True):
        if len(table) <= _MOST_NAMED:
            draw_intervals(axes, table)
        else:
            _draw_unnamed(axes, table)
        axes.locator_params(axis="x", nbins=5)
        rows = group if len(table) <= _MOST_NAMED else f"Rank among the {len(table):,} levels of {group}"
        name_axes(axes, name, f"Effect and {100 * level:g}% interval", rows)
    return figure


def _draw_unnamed(axes: Axes, table: pd.DataFrame) -> None:
    """Draw levels that are too many to name at their ranks. Past what a page can show, draw evenly spaced ones."""
    ranks = np.unique(np.linspace(0, len(table) - 1, _MOST_DRAWN).round().astype(int))
    effects, lower, upper = table.to_numpy()[ranks].T
    axes.axvline(0, **NULL_LINE)
    axes.hlines(ranks + 1, lower, upper, color="0.7", linewidth=0.5, gid="intervals")
    axes.plot(effects, ranks + 1, ".", color="0.2", markersize=2, gid="estimates")
    axes.invert_yaxis()
