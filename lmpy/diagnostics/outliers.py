"""Outlying and influential rows: car's `outlierTest`, and the check that `diagnose` makes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.row_labels import row_names
from lmpy.design.frame import Frame
from lmpy.diagnostics.diagnose import CheckResult, Subject
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.digest import has_default_index
from lmpy.fitting.estimates import two_sided_p
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.formula.deparse import deparse
from lmpy.printing.numbers import Printed, format_number, format_numbers, signif, with_na
from lmpy.printing.parts import Column, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.validation import non_negative, true_or_false, whole_number


def influential_rows(subject: Subject) -> CheckResult:
    """Check the largest Cook's distance, and test the largest studentized residual with Bonferroni's correction."""
    fit = subject.fit
    influence = fit.influence("diagnose")
    if fit.df_residual < 2 or fit.rank == 0:
        raise LmpyError("too few residual degrees of freedom")
    distances = np.nan_to_num(influence.cooks_distance)
    outlying = np.nan_to_num(np.abs(influence.studentized))
    p_value = min(1.0, fit.n * float(two_sided_p(outlying.max(), influence.outlier_df)))
    frame = influence.cases.frame
    most_influential = int(distances.argmax())
    most_outlying = int(outlying.argmax())
    suspect = most_outlying if p_value < subject.alpha else most_influential
    subset = json.dumps(subset_without(fit, frame, suspect), ensure_ascii=False)
    remedy = f"{subject.name}.update(subset={subset})"
    outlier = "and" if most_outlying == most_influential else f"and row {frame.row_label(most_outlying)}"
    detail = (
        f"Row {frame.row_label(most_influential)} has the largest Cook's distance, {outlier} the largest studentized "
        f"residual. This leaves out {frame.row_label(suspect)}, by its position in the data, counted from 1:\n{remedy}"
    )
    return CheckResult("largest Cook's D", float(distances.max()), p_value, remedy, bool(distances.max() > 1), detail)


_COLUMNS = ("rstudent", "unadjusted p-value", "Bonferroni p")


@dataclass(frozen=True, repr=False, eq=False)
class OutlierTest(Result):
    """The rows whose Bonferroni p-value is under the `cutoff`; or, where none is `signif`, the most outlying row.

    >>> outlier_test(lm("mpg ~ wt", dataset("mtcars"))).signif
    False
    """

    _table: pd.DataFrame
    #: What R calls the rows.
    _names: Sequence[str]
    signif: bool
    cutoff: float

    def to_frame(self) -> pd.DataFrame:
        """The rows under the data's own labels. As in R, a Bonferroni p-value above 1 is NaN.

        >>> outlier_test(lm("mpg ~ wt", dataset("mtcars"))).to_frame()["rstudent"].round(3).to_dict()
        {'Fiat 128': 2.538}
        """
        return self._table.copy()

    def tidy(self) -> pd.DataFrame:
        """The same rows, with their labels in .rownames and names in broom's style.

        >>> list(outlier_test(lm("mpg ~ wt", dataset("mtcars"))).tidy())
        ['.rownames', 'statistic', 'p.value', 'adj.p.value']
        """
        table = self._table.reset_index(drop=True).set_axis(["statistic", "p.value", "adj.p.value"], axis=1)
        table.insert(0, ".rownames", self._table.index.to_flat_index())
        return table

    def _layout(self) -> list[Part]:
        studentized, p_values, bonferroni = self._table.to_numpy().T.tolist()
        cells = [format_numbers(studentized), _five_digits(p_values), _five_digits(bonferroni)]
        table = Table(self._names, list(map(Column, _COLUMNS, cells)))
        if self.signif:
            return [table]
        verdict = Line("No Studentized residuals with Bonferroni p < ", format_number(self.cutoff, 15))
        return [verdict, Line("Largest |rstudent|:"), table]


def _five_digits(p_values: list[float]) -> list[Printed]:
    return format_numbers(with_na(signif(p, 5) for p in p_values), exact=p_values)


@ieee
def outlier_test(
    fit: FittedModel,
    cutoff: float = 0.05,
    n_max: float = 10,
    order: bool = True,
    labels: Sequence[str] | None = None,
) -> OutlierTest:
    """car's test of whether any row of `fit` is an outlier, from its studentized residual.

    As in car, it is a z test for `glm`, and a t test for `lm` and `glm_nb`.
    It reports up to `n_max` rows whose Bonferroni p-value is at most `cutoff`; either may be infinite. The largest
    residual comes first, unless `order` is False. `labels` names the rows, one for each of `fit.rstudent()`.

    >>> outlier_test(lm("breaks ~ wool", dataset("warpbreaks"))).to_frame()["Bonferroni p"].round(4).tolist()
    [0.0848]
    """
    record = unwrap(fit, "outlier_test", Trait.LIKELIHOOD)
    influence = record.influence("outlier_test")
    cutoff = np.inf if cutoff == np.inf else non_negative("cutoff", cutoff)
    most = None if n_max == np.inf else whole_number("n_max", n_max, 1)
    studentized = influence.cases.labelled(influence.studentized, counted=True)
    if labels is not None:
        if not pd.api.types.is_list_like(labels) or len(labels) != len(studentized):
            raise LmpyError(f"'labels' must have one label for each of the {len(studentized):,} studentized residuals")
        studentized.index = pd.Index(list(labels))
    tested = np.flatnonzero(studentized.notna())
    if not len(tested):
        raise LmpyError("outlier_test has no studentized residuals to test: the fit is exact, or has too few rows")
    statistics = studentized.to_numpy()[tested]
    df = record.df_residual - 1 if record.tests_outliers_by_t else np.inf

    # Only the rows that can be reported need a p-value.
    sizes = np.abs(statistics)
    ordered = true_or_false("order", order)
    rows = np.argsort(-sizes, kind="stable")[:most] if ordered else np.arange(len(tested))
    rows = rows[len(tested) * two_sided_p(statistics[rows], df) <= cutoff][:most]
    is_significant = len(rows) > 0
    if not is_significant:
        rows = sizes.argmax(keepdims=True)
    p_values = two_sided_p(statistics[rows], df)
    bonferroni = np.where(len(tested) * p_values > 1, np.nan, len(tested) * p_values)
    index = studentized.index[tested[rows]]
    table = pd.DataFrame(np.column_stack([statistics[rows], p_values, bonferroni]), index, _COLUMNS)
    return OutlierTest(
        table, row_names(index, labels is None and has_default_index(record.pieces)), is_significant, cutoff
    )


def subset_without(fit: Fit, frame: Frame, row: int) -> str:
    """Write a `subset` that keeps the fit's own, and also leaves out this `row` among those in use.

    It counts the data's rows from 1, as R does. Labels would not do, since they need not be unique.
    """
    size = len(frame.all_labels)
    position = row if frame.used is None else int(frame.used[row])
    old = frame.selection.subset
    if old is None or frame.chosen is None:
        return f"-{position + 1}"
    value = Evaluator(fit.request.scope).value(old)
    if value.kind == "logical" and len(value) == size:
        return f"({deparse(old)}) & seq_len({size}) != {position + 1}"
    kept = frame.chosen[frame.chosen != position]
    spellings = [_row_numbers(kept)]
    if (np.diff(kept) > 0).all():
        spellings.append("-" + _row_numbers(np.setdiff1d(np.arange(size), kept)))
    return min(spellings, key=len)


def _row_numbers(positions: Array) -> str:
    """Write positions from 0 as R's row numbers, with runs as ranges: c(1:5, 8)."""
    runs = np.split(positions + 1, np.flatnonzero(np.diff(positions) != 1) + 1)
    return f"c({', '.join(f'{run[0]}:{run[-1]}' if len(run) > 1 else str(run[0]) for run in runs)})"
