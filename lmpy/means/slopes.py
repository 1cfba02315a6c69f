"""`avg_slopes`: each predictor's average effect on the scale of the response, as R's marginaleffects gives it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.values import Value
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.estimates import critical_value, two_sided_p
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.fitting.links import IDENTITY, Link
from lmpy.fitting.predictors import Predictor, columns_behind, is_conversion_to_factor
from lmpy.formula.deparse import column_label
from lmpy.inference.coefficients import Covariance, adjusted_estimates, positions_of
from lmpy.inference.grid import Grid
from lmpy.means.model import MeanModel
from lmpy.means.over_rows import (
    Averages,
    Counterfactuals,
    MeanFunction,
    Prediction,
    Question,
    Slope,
    averages_over_rows,
    each_alone,
)
from lmpy.printing.frames import format_column
from lmpy.printing.numbers import Printed, format_numbers, format_p_values, with_na
from lmpy.printing.parts import BLANK, Column, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.printing.text import padded
from lmpy.validation import probability, true_or_false

_DIGITS = 3


@dataclass(frozen=True, repr=False, eq=False)
class AverageSlopes(Result):
    """What `avg_slopes` returns. `slopes["estimate"]` is a column of `to_frame()`.

    >>> avg_slopes(lm("mpg ~ wt * hp", dataset("mtcars")))["estimate"].round(3).tolist()
    [-0.031, -4.132]
    """

    #: The columns term and contrast, with the outcome's category between them if it has any.
    _labels: pd.DataFrame
    #: The `by` columns.
    _groups: pd.DataFrame
    _estimates: Array
    _errors: Array
    _level: float

    def to_frame(self) -> pd.DataFrame:
        """marginaleffects' columns at full precision. `s.value` is minus the base-2 logarithm of the p-value.

        >>> list(avg_slopes(lm("mpg ~ wt", dataset("mtcars"))).to_frame())[:6]
        ['term', 'contrast', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        return pd.concat([self._labels, self._groups, pd.DataFrame(self._numbers())], axis=1)

    def tidy(self) -> pd.DataFrame:
        """broom's table, which is that of `to_frame()`.

        >>> avg_slopes(lm("mpg ~ wt", dataset("mtcars"))).tidy()["contrast"].tolist()
        ['dY/dX']
        """
        return self.to_frame()

    def __getitem__(self, column: str) -> pd.Series:
        frame = self.to_frame()
        (position,) = positions_of([column], list(frame.columns), "column of slopes")
        return frame.iloc[:, position]

    @ieee
    def _numbers(self) -> dict[str, Array]:
        estimates = self._estimates
        statistics = estimates / self._errors
        p_values = two_sided_p(statistics, np.inf)
        margin = critical_value(self._level, np.inf) * self._errors
        return {
            "estimate": estimates,
            "std.error": self._errors,
            "statistic": statistics,
            "p.value": p_values,
            "s.value": 0 - np.log2(p_values),
            "conf.low": estimates - margin,
            "conf.high": estimates + margin,
        }

    def _layout(self) -> list[Part]:
        """As in R, a term or a contrast that all rows share is named once, below the table."""
        labels = self._labels
        shared = {name: labels[name].iloc[0] for name in ("term", "contrast") if labels[name].nunique() == 1}
        texts = [(str(name).capitalize(), column) for name, column in labels.items() if name not in shared]
        columns = [Column(str(name), _label_cells(column)) for name, column in [*texts, *self._groups.items()]]
        tail = 100 * (1 - self._level) / 2
        headings = ["Estimate", "Std. Error", "z", "Pr(>|z|)", "S", f"{tail:.1f} %", f"{100 - tail:.1f} %"]
        for heading, (name, values) in zip(headings, self._numbers().items(), strict=True):
            columns.append(Column(heading, _number_cells(name, values)))
        notes = {
            "Term": shared.get("term"),
            "Type": "probs" if "group" in labels else "response",
            "Comparison": shared.get("contrast"),
        }
        lines = [Line(f"{name}: {text}") for name, text in notes.items() if text is not None]
        return [BLANK, Table([""] * len(labels), columns), BLANK, *lines, BLANK]


def _label_cells(column: pd.Series) -> Sequence[str]:
    if column.dtype.kind == "O":  # Text and factors stand flush left.
        return padded([str(label) for label in column], left=True)
    return [str(cell) for cell in format_column(column, False)]


def _number_cells(name: str, values: Array) -> Sequence[str]:
    numbers = with_na(values)
    if name == "p.value":
        return format_p_values(numbers, _DIGITS, 0.001)
    if name == "s.value":
        return [format_numbers([s])[0] if s is None or s == np.inf else Printed(f"{s:.1f}", s) for s in numbers]
    return format_numbers(numbers, _DIGITS)


def avg_slopes(
    fit: FittedModel,
    variables: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    vcov: Covariance = None,
    level: float = 0.95,
    wts: bool = True,
) -> AverageSlopes:
    """marginaleffects' `avg_slopes`: how much the prediction of `fit` changes with each predictor, on average.

    The average is over the fit's own rows, on the scale of the response. A number gets the mean derivative, through
    all the terms that use it. A factor or a 0/1 column gets the mean difference from its first level. `variables`
    names some of the data's columns, and `by` averages within the groups of others. `vcov` is a covariance matrix or a
    function such as `vcov_hc`, and `level` is for the intervals. Rows count by the fit's weights unless `wts` is false.

    >>> fit = glm("vs ~ am + mpg", dataset("mtcars"), family="binomial")
    >>> avg_slopes(fit).to_frame()[["term", "contrast", "estimate"]].round(3).to_numpy().tolist()
    [['am', '1 - 0', -0.262], ['mpg', 'dY/dX', 0.069]]
    """
    level = probability("level", level)
    weighted = true_or_false("wts", wts)
    record = unwrap(fit, "avg_slopes", Trait.ESTIMATES | Trait.MEANS)
    record.rows("avg_slopes")
    record.warn_of_trouble()
    # The tests are z tests, so a mixed model needs no more than its plain covariance.
    model = MeanModel(record, adjusted_estimates(fit, record.estimates, vcov, None), record.response_structure())
    prediction = Prediction.of(model, _mean_function(model))
    predictors = _chosen_predictors(record, variables)
    levels = {name: own.values for name, own in predictors.items() if _has_levels(record, name, own)}
    questions: list[Question] = [
        Counterfactuals(prediction, Grid.crossing({name: levels[name]}, [name]))
        if name in levels
        else Slope(prediction, name, predictor.span)
        for name, predictor in predictors.items()
    ]
    _warn_of_steps(record, [name for name in predictors if name not in levels])
    averages = averages_over_rows(model, prediction, questions, _group_columns(record, by), weighted, "avg_slopes")
    return _tabulated(model, averages, {name: levels.get(name) for name in predictors}, level)


def _mean_function(model: MeanModel) -> MeanFunction | None:
    structure = model.structure
    if structure.transform is not None or structure.link.name == IDENTITY.name:
        return structure.transform
    return partial(each_alone, partial(_inverse_link, structure.link))


def _inverse_link(link: Link, predictors: Array) -> tuple[Array, Array]:
    return link.inverse(predictors), link.mu_eta(predictors)


def _chosen_predictors(fit: Fit, variables: str | Sequence[str] | None) -> dict[str, Predictor]:
    """Return the predictors to report, sorted by character code as in marginaleffects' table."""
    columns = fit.predictors.columns
    names = [name for name in fit.spec.input_columns if name in columns and columns[name].values.width == 1]
    if variables is not None:
        names = [names[position] for position in positions_of(variables, names, "predictor column")]
    if not names:
        raise LmpyError("avg_slopes needs a predictor that is one column of the data")
    return {name: columns[name] for name in sorted(names)}


def _group_columns(fit: Fit, by: str | Sequence[str] | None) -> list[str]:
    """Return the `by` columns in reverse, as a grid's first column changes fastest and R's last does."""
    known = list(dict.fromkeys([*fit.spec.input_columns, *fit.request.scope.labels]))
    positions = [] if by is None else positions_of(by, known, "column")
    return [known[position] for position in dict.fromkeys(positions)][::-1]


def _has_levels(fit: Fit, name: str, predictor: Predictor) -> bool:
    """Whether the column is a factor, is made one by `factor(x)`, or holds only 0 and 1."""
    values = predictor.values
    if values.is_categorical:
        return True
    if predictor.role not in ("factor", "indicator"):
        return False
    conversions = [variable for variable in fit.design.factors if is_conversion_to_factor(variable)]
    return values.data.tolist() == [0, 1] or any(columns_behind(fit.spec, [each]) == (name,) for each in conversions)


def _warn_of_steps(fit: Fit, numbers: Sequence[str]) -> None:
    steps = [variable for variable in fit.design.factors if set(columns_behind(fit.spec, [variable])) & set(numbers)]
    if steps:
        warn(
            f"the slopes leave out the steps of {listing(map(column_label, steps))}; "
            "to see their effects, make that factor a column of the data"
        )


def _tabulated(model: MeanModel, averages: Averages, terms: dict[str, Value | None], level: float) -> AverageSlopes:
    """Make the table, with its rows in order of term, group, category and contrast.

    `terms` has the levels of each factor, and None for each number.
    """
    numbers = averages.numbers
    groups, _, categories = averages.places.shape
    pieces = []
    start = 0
    for term, levels in terms.items():
        if levels is None:
            contrasts = ["dY/dX"]
            effects = numbers.take(averages.places[:, start].ravel())
        else:
            baseline, *others = levels.strings()
            names = np.array([f"{other} - {baseline}" for other in others], object)
            order = np.argsort(names)
            contrasts = names[order].tolist()
            treated = averages.places[:, start + 1 + order].transpose(0, 2, 1).ravel()
            effects = numbers.subtracted(treated, np.repeat(averages.places[:, start].ravel(), len(others)))
        start += 1 if levels is None else len(levels)
        group, category, contrast = np.indices((groups, categories, len(contrasts))).reshape(3, -1)
        titles = np.array(contrasts, object)[contrast]
        pieces.append((np.full(len(group), term, object), titles, group, category, effects.estimates, effects.errors))
    term_of, titles, group, category, estimates, errors = map(np.concatenate, zip(*pieces, strict=True))
    labels = pd.DataFrame({"term": term_of, "contrast": titles})
    outcomes = Grid.crossing(model.structure.levels, list(model.structure.levels)).take(category)
    if outcomes.levels:
        labels.insert(1, "group", [" ".join(row) for row in zip(*map(outcomes.labels, outcomes.levels), strict=True)])
    by = pd.DataFrame(dict(reversed(averages.groups.take(group).newdata().items())), labels.index)
    # As in R, an effect that no coefficient enters has no standard error, and so no test.
    return AverageSlopes(labels, by, estimates, np.where(errors > 0, errors, np.nan), level)
