"""`lm_list`: a linear model for each group of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, Unpack, cast

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.design.spec import names_used
from lmpy.errors import LmpyError, suggestion
from lmpy.fitting.arguments import FitArguments, UpdateArguments, new_request, updated_request
from lmpy.fitting.cases import needs_rows
from lmpy.fitting.estimates import critical_value, two_sided_p
from lmpy.fitting.frozen_functions import with_frozen_functions
from lmpy.fitting.kinds import Kind, Trait
from lmpy.fitting.request import Request
from lmpy.formula.deparse import deparse
from lmpy.formula.terms import Formula, parse_formula
from lmpy.formula.tree import Chain, Node
from lmpy.formula.update import updated
from lmpy.labelled import text_index
from lmpy.models.base import Model
from lmpy.models.grouped.fit import GroupTable, fit_groups
from lmpy.models.grouped.grouping import Grouping, for_any_group, split_formula
from lmpy.models.lm.constructor import build_lm
from lmpy.models.lm.fit import LeastSquaresFit, fit_single
from lmpy.models.lm.goodness import Goodness
from lmpy.models.lm.model import LinearModel
from lmpy.printing.numbers import count, format_number
from lmpy.printing.parts import BLANK, Code, Heading, Line, Part
from lmpy.printing.result import Result
from lmpy.printing.tables import matrix_table
from lmpy.validation import probability, true_or_false

GROUPS = Kind("a list of fits", Trait(0), 'take one group\'s fit, as in fits["a"]')


def lm_list(formula: str, data: Any = None, **arguments: Unpack[FitArguments]) -> GroupModels:
    """nlme's `lmList`: the `formula` "y ~ x | group" fits `lm` to each group's rows of `data`.

    It takes any `arguments` of `lm`. Each group has its own levels, knots and scales. One that cannot be fitted is
    named in a warning, and shows as NaN. So do the coefficients that are measured from a level that a group lacks.

    >>> lm_list("mpg ~ wt | cyl", dataset("mtcars")).coef()["wt"].round(2).to_dict()
    {4: -5.65, 6: -2.78, 8: -2.19}
    """
    return build_groups(new_request("lm_list", parse_formula(formula), data=data, **arguments))


def build_groups(request: Request) -> GroupModels:
    model, group = split_formula(request.formula)
    # A group's whole fit is made later, when a function in `env` may have changed.
    selection = request.selection
    names = names_used(filter(None, [request.formula.node, selection.subset, selection.weights, selection.offset]))
    request = replace(request, scope=with_frozen_functions(request.scope, names))
    each = for_any_group(replace(request, formula=model), group)
    grouping, table = fit_groups(each, group)
    numbers = np.flatnonzero(grouping.sizes)
    return GroupModels(
        (),
        build_groups,
        _request=request,
        _model=each.formula,
        _intercept=each.terms().intercept,
        _keys=grouping.keys[numbers],
        _labels=[grouping.levels[number] for number in numbers.tolist()],
        _table=table,
        _fit_at=_Refit(replace(grouping, given_subset=request.selection.subset), numbers),
    )


@dataclass(frozen=True, eq=False)
class _Refit:
    """A group's whole fit is made only when it is asked for."""

    grouping: Grouping
    numbers: Any

    def __call__(self, position: int) -> LeastSquaresFit:
        return fit_single(self.grouping.request_of(self.numbers[position]))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GroupModels(Model, Result):
    """The fits of `lm_list`. Like a dict, it gives each group's `LinearModel` by the group's value or label.

    >>> fits = lm_list("Sepal.Length ~ Petal.Length | Species", dataset("iris"))
    >>> list(fits), fits["setosa"].df_residual
    (['setosa', 'versicolor', 'virginica'], 48)
    """

    _kind = GROUPS
    _request: Request
    #: The formula of each group, with `.` written out.
    _model: Formula
    _intercept: bool
    _keys: pd.Index
    _labels: list[str]
    _table: GroupTable
    _fit_at: Callable[[int], LeastSquaresFit]

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    @cached_property
    def _positions(self) -> Mapping[Any, int]:
        return {key: i for keys in (self._keys, self._labels) for i, key in enumerate(keys)}

    def __getitem__(self, group: Any) -> LinearModel:
        if not pd.api.types.is_hashable(group) or group not in self._positions:
            raise LmpyError(f"there is no group {group!r}{suggestion(str(group), self._labels)}")
        return LinearModel([self._fit_at(self._positions[group])], build_lm)

    def items(self) -> Iterator[tuple[Any, LinearModel]]:
        """Each group that could be fitted, with its fit.

        >>> {cyl: fit.nobs() for cyl, fit in lm_list("mpg ~ wt | cyl", dataset("mtcars")).items()}
        {4: 11, 6: 7, 8: 14}
        """
        return ((key, self[key]) for key in self._keys[np.isfinite(self._goodness.n)])

    @property
    def _goodness(self) -> Goodness:
        n, rank, log_weight_sum, residual_norm, explained_norm = self._table.statistics.T
        return Goodness(n, rank, self._intercept, log_weight_sum, residual_norm, explained_norm)

    @property
    def _group(self) -> Node:
        return split_formula(self._request.formula)[1]

    @property
    def _written_out(self) -> Formula:
        return Formula(self._model.response, Chain(("|",), (self._model.right, self._group)))

    def update(self, formula: str | None = None, **arguments: Unpack[UpdateArguments]) -> Self:
        """Refit with a changed `formula`, which keeps the groups unless it has a bar, or with other `arguments`.

        >>> lm_list("mpg ~ wt | cyl", dataset("mtcars")).update(". ~ . + hp").formula
        'mpg ~ wt + hp | cyl'
        """
        if arguments.get("data") is None and not isinstance(self._fit_at, _Refit):
            raise needs_rows("update without `data`")
        new = self._request.formula
        if formula is not None:
            change = parse_formula(formula, needs_response=False)
            group = self._group
            if isinstance(change.right, Chain) and change.right.operators[0] == "|":
                change, group = split_formula(change)
            model = updated(self._model, change)
            new = Formula(model.response, Chain(("|",), (model.right, group)))
        return cast(Self, build_groups(updated_request(self._request, new, arguments)))

    def nobs(self) -> int:
        """The number of rows used in all the groups.

        >>> lm_list("Ozone ~ Wind | Month", dataset("airquality")).nobs()
        116
        """
        return int(np.nansum(self._goodness.n))

    def coef(self) -> pd.DataFrame:
        """A row of coefficients for each group; NaN for one that is aliased there, or needs a level that it lacks.

        >>> lm_list("mpg ~ wt | cyl", dataset("mtcars")).coef().shape
        (3, 2)
        """
        return pd.DataFrame(self._table.coefficients, self._keys.view(), text_index(self._table.names), copy=True)

    def to_frame(self) -> pd.DataFrame:
        """The coefficients.

        >>> list(lm_list("mpg ~ wt | cyl", dataset("mtcars")).to_frame())
        ['(Intercept)', 'wt']
        """
        return self.coef()

    def sigma(self) -> pd.Series:
        """Each group's residual standard error.

        >>> lm_list("mpg ~ wt | cyl", dataset("mtcars")).sigma().round(2).tolist()
        [3.33, 1.17, 2.02]
        """
        return pd.Series(self._goodness.sigma, self._keys.view())

    @ieee
    def tidy(self, conf_int: bool = False, conf_level: float = 0.95) -> pd.DataFrame:
        """broom's rows for each group's coefficients, under its own error variance.

        `conf_int` adds intervals at `conf_level`.

        >>> list(lm_list("mpg ~ wt | cyl", dataset("mtcars")).tidy())
        ['cyl', 'term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        table = self._table
        groups, terms = np.nonzero(table.present)
        estimates = table.coefficients[groups, terms]
        errors = table.errors[groups, terms]
        df = self._goodness.df_residual
        statistics = estimates / errors
        columns = {
            "term": text_index(table.names).take(terms),
            "estimate": estimates,
            "std.error": errors,
            "statistic": statistics,
            "p.value": two_sided_p(statistics, df[groups]),
        }
        if true_or_false("conf_int", conf_int):
            margins = critical_value(probability("conf_level", conf_level), df)[groups] * errors
            columns |= {"conf.low": estimates - margins, "conf.high": estimates + margins}
        return self._with_groups(pd.DataFrame(columns, copy=False), self._keys.take(groups))

    def glance(self) -> pd.DataFrame:
        """broom's one row for each group's model.

        >>> lm_list("mpg ~ wt | cyl", dataset("mtcars")).glance()["r.squared"].round(3).tolist()
        [0.509, 0.465, 0.423]
        """
        table = self._goodness.glance()
        if np.isfinite(self._goodness.n).all():
            table = table.astype({"df.residual": int, "nobs": int})
        return self._with_groups(table, self._keys)

    @staticmethod
    def _with_groups(table: pd.DataFrame, keys: pd.Index) -> pd.DataFrame:
        table.insert(0, "group" if keys.name in table else keys.name, keys)
        return table

    @ieee
    def _layout(self) -> list[Part]:
        goodness = self._goodness
        shown = self._request.shown
        df = np.nansum(goodness.df_residual)
        pooled = np.sqrt(np.nansum(goodness.residual_norm**2) / df)
        return [
            Heading("Call:"),
            Code([str(self._request.formula)], "  Model: ", " "),
            Code([deparse(shown["data"]) if "data" in shown else "NULL"], "   Data: ", " "),
            *(BLANK, Heading("Coefficients:"), matrix_table(self.coef().set_axis(self._labels)), BLANK),
            Line("Degrees of freedom: ", count(self.nobs()), " total; ", count(df), " residual"),
            Line("Residual standard error: ", format_number(pooled)),
        ]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only the columns that the models use."""
        scope = self._fit_at.grouping.cut_down.scope if isinstance(self._fit_at, _Refit) else self._request.scope
        return vars(self) | {"_request": replace(self._request, scope=scope)}
