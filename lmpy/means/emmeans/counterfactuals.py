"""Standardised means: every row of the data is predicted with some columns set to other values, and then averaged."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from lmpy.errors import LmpyError
from lmpy.fitting.predictors import OFFSET_ARGUMENT
from lmpy.inference.grid import Grid
from lmpy.means.combinations import Combinations
from lmpy.means.emmeans.reference_grid import ReferenceGrid, require_room
from lmpy.means.emmeans.scales import Scale
from lmpy.means.model import MeanModel
from lmpy.means.over_rows import Counterfactuals, Prediction, averages_over_rows, each_alone

#: R's prefix for the value that a row really has in a column that is set.
ACTUAL = "actual_"


def counterfactual_means(
    model: MeanModel,
    reference: ReferenceGrid,
    shown: Sequence[str],
    changed: Collection[str],
    scale: Scale | None,
    offset: float | None,
) -> tuple[Grid, Combinations]:
    """The mean for each cell of the `shown` columns, after each row's prediction is taken back from `scale`.

    The `changed` columns are set to each of their values in the grid. Other shown columns split the rows into groups.
    """
    if OFFSET_ARGUMENT in {*shown, *changed}:
        raise LmpyError("with `counterfactuals`, give another offset as `offset=`")
    if scale:
        scale.require_inverse()
    mean_function = partial(each_alone, scale.undo) if scale else model.structure.transform
    prediction = Prediction.of(model, mean_function, offset)
    set_levels = {name: levels for name, levels in reference.levels.items() if name in changed}
    require_room(int(np.prod([len(levels) for levels in set_levels.values()], dtype=float)), 1, set_levels)
    settings = Grid.crossing(set_levels, list(set_levels))
    grouped = {
        name: name if name in reference.columns else name.removeprefix(ACTUAL)
        for name in shown
        if name not in changed and name not in reference.outcomes
    }
    questions = [Counterfactuals(prediction, settings)]
    by = list(dict.fromkeys(grouped.values()))
    averages = averages_over_rows(model, prediction, questions, by, True, "emmeans with `counterfactuals`")

    outcomes, means = reference.outcome_cells()
    group, setting, outcome = np.indices((averages.groups.size, settings.size, outcomes.size)).reshape(3, -1)
    levels = {name: averages.groups.levels[column] for name, column in grouped.items()}
    numbers = {name: averages.groups.numbers[column][group] for name, column in grouped.items()}
    numbers |= settings.take(setting).numbers
    numbers |= outcomes.take(outcome).numbers
    everything = Grid({**reference.levels, **levels}, numbers, len(group))
    places = averages.places[group, setting, means[outcome]]
    cells = everything.groups(shown)
    table = everything.take(np.array([rows[0] for rows in cells]))
    return table, averages.numbers.averaged([places[rows] for rows in cells])
