"""`compare_fits`: models side by side, on their information criteria."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.data.callsite import name_of
from lmpy.errors import LmpyError, LmpyWarning, ignoring
from lmpy.fitting.kinds import FittedModel, Trait, kind_of, unwrap
from lmpy.inference.comparison import require_comparable
from lmpy.labelled import labelled_frame
from lmpy.printing.names import make_unique
from lmpy.printing.result import NumberTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target

_COLUMNS = ("df", "AIC", "BIC", "r.squared", "adj.r.squared")


@ieee
def compare_fits(
    fits: FittedModel | Iterable[FittedModel] | Mapping[str, FittedModel], *others: FittedModel
) -> FitComparison:
    """R's `AIC(a, b, ...)`, with BIC and R² beside it. The models must have the same rows and response.

    `fits` is a list, a dict from names to fits, or one fit before the `others`. A row is named by its key, or else by
    the fit's variable or its formula.

    >>> mtcars = dataset("mtcars")
    >>> table = compare_fits({"weight": lm("mpg ~ wt", mtcars), "both": lm("mpg ~ wt + hp", mtcars)})
    >>> table.to_frame()["AIC"].round(2).to_dict()
    {'weight': 166.03, 'both': 156.65}
    """
    given: Any = [fits] if kind_of(fits) or not pd.api.types.is_list_like(fits) else fits
    keys = [str(key) for key in given] if isinstance(given, Mapping) else []
    models = [*(given.values() if isinstance(given, Mapping) else given), *others]
    records = [unwrap(model, "compare_fits", Trait.LIKELIHOOD) for model in models]
    if not records:
        raise LmpyError("compare_fits takes one fit or more")
    require_comparable(records, same_weights=False)
    numbers = np.full((len(records), len(_COLUMNS)), np.nan)
    for row, fit in zip(numbers, records, strict=True):
        row[:3] = fit.parameter_count(), fit.aic(), fit.bic()
        with ignoring(LmpyWarning):  # An exact fit warns that its tests are unreliable, and none is shown here.
            statistics = fit.table_statistics()
        row[3:] = [statistics.get(name, np.nan) for name in _COLUMNS[3:]]
    unnamed = list(zip(models, records, strict=True))[len(keys) :]
    names = make_unique([*keys, *(name_of(model, "") or str(fit.terms.formula) for model, fit in unnamed)])
    width = 3 if np.isnan(numbers[:, 3]).all() else len(_COLUMNS)
    return FitComparison(labelled_frame(numbers[:, :width], names, _COLUMNS[:width]))


@dataclass(frozen=True, repr=False, eq=False)
class FitComparison(NumberTable):
    """A row for each model. Only least-squares fits have R².

    >>> print(compare_fits([lm("mpg ~ wt", dataset("mtcars"))]))
             df      AIC      BIC r.squared adj.r.squared
    mpg ~ wt  3 166.0294 170.4266 0.7528328     0.7445939
    """

    def to_frame(self) -> pd.DataFrame:
        """The table at full precision.

        >>> list(compare_fits([lm("mpg ~ wt", dataset("mtcars"))]).to_frame())
        ['df', 'AIC', 'BIC', 'r.squared', 'adj.r.squared']
        """
        return self._frame.copy()

    def tidy(self) -> pd.DataFrame:
        """The table, with the models' names as a column.

        >>> compare_fits([lm("mpg ~ wt", dataset("mtcars"))]).tidy()["model"].tolist()
        ['mpg ~ wt']
        """
        return self._frame.rename_axis("model").reset_index()

    def plot(self, *, ax: Target = None) -> Figure:
        """How far each model's AIC and BIC are above the least. `ax` is your own axes or empty figure to draw on.

        >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
        >>> figure = compare_fits(fit, fit.update(". ~ wt")).plot()
        """
        from lmpy.plots.choices import criteria_plot

        return criteria_plot(self._frame[["AIC", "BIC"]], list(self._frame.index), ax)
