"""The scree plot and the biplot."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lmpy.errors import LmpyError
from lmpy.plots.canvas import ACCENT, Target, name_axes, panels, points
from lmpy.plots.labels import Label, place_labels
from lmpy.printing.frames import row_reference
from lmpy.validation import whole_number

_MOST_LABELS = 200
#: Of more variables than this, the shorter arrows are faint lines without names.
_MOST_NAMED_VARIABLES = 40


def scree_plot(sdev: pd.Series, ax: Target = None) -> Figure:
    figure, (axes,) = panels(1, 6, ax=ax)
    axes.bar(list(sdev.index[:10]), sdev.to_numpy()[:10] ** 2, color="0.7", edgecolor="0.2")
    name_axes(axes, "Scree plot", "", "Variances")
    return figure


def biplot(sdev: pd.Series, rotation: pd.DataFrame, scores: pd.DataFrame, choices: Any, ax: Target = None) -> Figure:
    pair = [whole_number("choices", each, 1, scores.shape[1]) - 1 for each in np.array(choices, object, ndmin=1)]
    if len(pair) != 2 or not sdev.iloc[pair].all():
        raise LmpyError("'choices' must be two components that have some variance")
    lengths = sdev.to_numpy()[pair] * np.sqrt(len(scores))
    rows = scores.to_numpy()[:, pair] / lengths
    variables = rotation.to_numpy()[:, pair] * lengths
    # The variables have axes of their own, at the top and right.
    ratio = np.abs(variables).max() / np.abs(rows).max()
    limit = 1.15 * np.abs(rows).max()
    figure, (axes,) = panels(1, 6.4, 6.4, ax=ax)
    points(axes, rows[:, 0], rows[:, 1], size=3)
    labels = []
    # As in R, an arrow goes four fifths of the way.
    tips = 0.8 * variables / ratio
    longest = np.sort(np.argsort(-np.hypot(*tips.T), kind="stable")[:_MOST_NAMED_VARIABLES])
    for name, (x, y) in zip(rotation.index[longest].tolist(), tips[longest], strict=True):
        axes.plot([0, x], [0, y], color=ACCENT, linewidth=1, gid="shaft")
        axes.annotate("", (x, y), (0, 0), arrowprops={"arrowstyle": "->", "color": ACCENT, "shrinkB": 0})
        labels.append(Label(str(name), x, y, ACCENT, "medium", "variable"))
    others = [[(0, 0), tip] for tip in np.delete(tips, longest, axis=0)]
    axes.add_collection(LineCollection(others, colors=ACCENT, linewidths=0.5, alpha=0.25, zorder=0))
    if len(rows) <= _MOST_LABELS:
        names = [row_reference(label, quoted=False) for label in scores.index.tolist()]
        labels += [Label(name, x, y) for name, (x, y) in zip(names, rows, strict=True)]
    axes.set(xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
    stretch: Any = (lambda value: value * ratio, lambda value: value / ratio)
    axes.secondary_xaxis("top", functions=stretch).tick_params(colors=ACCENT)
    axes.secondary_yaxis("right", functions=stretch).tick_params(colors=ACCENT)
    name_axes(axes, "", *scores.columns[pair])
    place_labels([(axes, labels)])
    return figure
