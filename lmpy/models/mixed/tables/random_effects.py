"""The random part of a fit: its variances and correlations, and each level's effects and coefficients."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.errors import LmpyError, listing
from lmpy.fitting.digest import Digest
from lmpy.formula.deparse import quoted_name
from lmpy.inference.margins import widened, with_margin
from lmpy.labelled import text_index
from lmpy.models.mixed import leeway
from lmpy.models.mixed.fit import MixedFit, TermEstimates
from lmpy.printing.frames import data_frame_table
from lmpy.printing.numbers import Printed, format_numbers, round_half_even, with_leeway
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.printing.tables import table_digits
from lmpy.settings import current

RESIDUAL = "Residual"


class Component(NamedTuple):
    """A variance with its standard deviation or, if it has two effects, a covariance with its correlation."""

    group: str
    first: str | None
    second: str | None
    covariance: float
    sdcor: float
    #: How far lme4's `sdcor` may be from this one.
    margin: float


def components(fit: MixedFit) -> list[Component]:
    """In lme4's order: for each term its variances, and then its covariances; last the residual variance."""
    found = []
    for group, term in zip(fit.group_names, fit.random, strict=True):
        deviations = term.deviations
        correlations = term.correlations
        # Near zero a standard deviation is found only to a share of what would be noticed beside the residuals'.
        margins = leeway.SHARE * (deviations + fit.sigma * np.linalg.norm(term.coded.standardiser, axis=1))
        for j, name in enumerate(term.names):
            found.append(Component(group, name, None, term.covariance[j, j], deviations[j], margins[j]))
        for i, j in itertools.combinations(range(len(term.names)), 2):
            margin = sum(margins[k] / deviations[k] if deviations[k] else np.inf for k in (i, j))
            found.append(
                Component(group, term.names[i], term.names[j], term.covariance[i, j], correlations[i, j], margin)
            )
    return [*found, Component(RESIDUAL, None, None, fit.sigma**2, fit.sigma, leeway.relative(fit.sigma))]


def variance_table(fit: MixedFit, digits: int, with_variances: bool) -> Table:
    """lme4's table of the random effects."""
    every = components(fit)
    rows = [each for each in every if each.second is None]
    deviations, margins = np.array([(row.sdcor, row.margin) for row in rows]).T
    groups = [
        name for group, term in zip(fit.group_names, fit.random, strict=True) for name in _group_cells(group, term)
    ]
    columns: dict[str, Sequence[str]] = {"Groups": [*groups, RESIDUAL], "Name": [row.first or "" for row in rows]}
    if with_variances:
        variances = format_numbers([row.covariance for row in rows], digits)
        columns["Variance"] = with_leeway(variances, margin=margins * (2 * deviations + margins))
    columns["Std.Dev."] = with_leeway(format_numbers(deviations, digits), margin=margins)
    shown = [Column(label, cells, left=True) for label, cells in columns.items()]
    if (widest := max(len(term.names) for term in fit.random)) > 1:
        margins_of_pairs = (each.margin for each in every if each.second is not None)
        cells = [row for term in fit.random for row in _correlation_rows(term, digits, widest, margins_of_pairs)]
        by_column = zip(*cells, [""] * widest, strict=True)
        shown += [Column("" if j else "Corr", own, left=True) for j, own in enumerate(by_column)]
    return Table([""] * len(rows), shown)


def _group_cells(group: str, term: TermEstimates) -> list[str]:
    """The group's name on the term's first row, and blanks on the others."""
    return [group] + [""] * (len(term.names) - 1)


def _correlation_rows(term: TermEstimates, digits: int, width: int, margins: Iterator[float]) -> list[list[str]]:
    exact = term.correlations
    texts = fixed_decimals(exact, max(2, digits - 2))
    rows = [[""] * width for _ in term.names]
    for i, j in itertools.combinations(range(len(rows)), 2):
        rows[j][i] = Printed(texts[j][i], exact[j, i], margin=next(margins))
    return rows


def fixed_decimals(correlations: Array, decimals: int) -> list[list[str]]:
    """R's `format(round(x, decimals), nsmall = decimals)` of a matrix of correlations."""
    rounded = round_half_even(correlations, decimals) + 0.0
    width = decimals + 2 + bool((rounded < 0).any())
    return [[f"{each:{width}.{decimals}f}".replace("nan", "NaN") for each in row] for row in rounded.tolist()]


@dataclass(frozen=True, repr=False, eq=False)
class _OfFit(Result):
    _fit: MixedFit

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only what is shown."""
        return {"_fit": self._fit.for_display(Digest())}


class VarCorr(_OfFit):
    """The variances and correlations of the random effects. Index it by grouping factor for a covariance matrix.

    >>> fit = lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy"))
    >>> fit.var_corr()["Subject"].round(1).to_numpy().tolist()
    [[612.1, 9.6], [9.6, 35.1]]
    """

    def __getitem__(self, group: str) -> pd.DataFrame:
        terms = dict(zip(self._fit.group_names, self._fit.random, strict=True))
        term = terms[_known(group, terms)]
        return pd.DataFrame(term.covariance.copy(), term.names, term.names)

    def to_frame(self) -> pd.DataFrame:
        """A row for each variance and covariance: grp, var1, var2, vcov, and the deviation or correlation sdcor.

        >>> fit = lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy"))
        >>> fit.var_corr().to_frame()["sdcor"].round(2).tolist()
        [37.12, 30.99]
        """
        rows = [(each.group, each.first, each.second, each.covariance, each.sdcor) for each in components(self._fit)]
        return pd.DataFrame(rows, columns=text_index(["grp", "var1", "var2", "vcov", "sdcor"]))

    def tidy(self) -> pd.DataFrame:
        """broom.mixed's row for each standard deviation and correlation.

        >>> lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).var_corr().tidy()["term"].tolist()
        ['sd__(Intercept)', 'sd__Observation']
        """
        rows = [
            (
                each.group,
                f"cor__{each.first}.{each.second}" if each.second else f"sd__{each.first or 'Observation'}",
                each.sdcor,
            )
            for each in components(self._fit)
        ]
        return pd.DataFrame(rows, columns=text_index(["group", "term", "estimate"]))

    def _layout(self) -> list[Part]:
        return [variance_table(self._fit, table_digits(2), with_variances=False)]


class UnknownGroup(LmpyError, KeyError):
    """A name that is no grouping factor of the fit."""

    __str__ = LmpyError.__str__


def _known(group: str, groups: Mapping[str, object]) -> str:
    if group not in groups:
        raise UnknownGroup(f"the fit has no grouping factor {group!r}; it has {listing(groups)}")
    return group


class _ByGroup(_OfFit, Mapping[str, pd.DataFrame]):
    """A frame for each grouping factor, with a row for each of its levels."""

    # A mapping would compare its frames, which have no one truth value.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __iter__(self) -> Iterator[str]:
        return iter(self._fit.level_counts)

    def __len__(self) -> int:
        return len(self._fit.level_counts)

    def _terms(self, group: str) -> Sequence[TermEstimates]:
        _known(group, self._fit.level_counts)
        return [term for term in self._fit.random if term.coded.grouping.name == group]

    def _effects(self, group: str) -> pd.DataFrame:
        terms = self._terms(group)
        names = [name for term in terms for name in term.names]
        return pd.DataFrame(np.hstack([term.effects for term in terms]), terms[0].coded.grouping.labels, names)

    def _margins(self, group: str) -> dict[str, float]:
        margins = {each.first: each.margin for each in components(self._fit) if each.second is None}
        return {name: 2 * margins[name] for term in self._terms(group) for name in term.names}

    def _tables(self) -> list[Part]:
        parts: list[Part] = []
        for group, frame in self.items():
            table = widened([data_frame_table(frame, list(frame.index))], self._margins(group))
            parts += [Heading(f"${quoted_name(group)}"), *table, BLANK]
        return parts

    def _marked(self, group: str, frame: pd.DataFrame) -> pd.DataFrame:
        return with_margin(frame, max(self._margins(group).values()))

    def _long(self) -> pd.DataFrame:
        """A row for each level of each column, under broom.mixed's names."""
        pieces = [
            pd.DataFrame({"group": group, "level": frame.index, "term": name, "estimate": values})
            for group, frame in self.items()
            for name, values in zip(frame.columns, frame.to_numpy().T, strict=True)
        ]
        return pd.concat(pieces, ignore_index=True)


class RandomEffects(_ByGroup):
    """Each level's predicted effects: their means given the data. Index it by grouping factor for a frame.

    >>> effects = lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).ranef()
    >>> effects["Subject"].loc["308"].round(2).to_dict()
    {'(Intercept)': 2.26, 'Days': 9.2}
    """

    def __getitem__(self, group: str) -> pd.DataFrame:
        return self._marked(group, self._effects(group))

    @property
    def cond_var(self) -> dict[str, Array]:
        """For each term, named as in `var_corr`, each level's covariance matrix given the data: R's `postVar`."""
        terms = zip(self._fit.group_names, self._fit.random, strict=True)
        return {group: term.conditional_covariances.copy() for group, term in terms}

    def to_frame(self) -> pd.DataFrame:
        """A row for each effect: grpvar, term, grp, its conditional mean condval, and its standard deviation condsd.

        >>> fit = lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy"))
        >>> fit.ranef().to_frame()["condsd"].round(2)[0].item()
        9.48
        """
        names = {"group": "grpvar", "term": "term", "level": "grp", "estimate": "condval", "std.error": "condsd"}
        return self.tidy()[list(names)].rename(columns=names)

    def tidy(self) -> pd.DataFrame:
        """A row for each effect of each level, with its conditional mean and deviation under broom.mixed's names.

        >>> list(lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).ranef().tidy())
        ['group', 'level', 'term', 'estimate', 'std.error']
        """
        terms = [term for group in self for term in self._terms(group)]
        variances = np.concatenate([term.conditional_covariances.diagonal(0, 1, 2).T.ravel() for term in terms])
        return self._long().assign(**{"std.error": np.sqrt(np.maximum(variances, 0))})

    def _layout(self) -> list[Part]:
        quotes = "“{}” " if current().use_fancy_quotes else '"{}" '
        return [*self._tables(), Line("with conditional variances for ", *map(quotes.format, self))]


class GroupCoefficients(_ByGroup):
    """Each level's own coefficients: the fixed effects plus its random ones. Index it by grouping factor for a frame.

    >>> lines = lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).coef()
    >>> lines["Subject"].loc["308"].round(2).to_dict()
    {'(Intercept)': 253.66, 'Days': 19.67}
    """

    def __getitem__(self, group: str) -> pd.DataFrame:
        estimates = self._fit.estimates
        effects = self._effects(group)
        random = dict.fromkeys(name for term in self._fit.random for name in term.names)
        only_random = [name for name in random if name not in estimates.kept_names]
        names = [*only_random, *estimates.kept_names]
        values = np.tile(np.append(np.zeros(len(only_random)), estimates.values), (len(effects), 1))
        for name, column in zip(effects.columns, effects.to_numpy().T, strict=True):
            values[:, names.index(name)] += column
        return self._marked(group, pd.DataFrame(values, effects.index, names))

    def _margins(self, group: str) -> dict[str, float]:
        estimates = self._fit.estimates
        margins = dict(zip(estimates.kept_names, leeway.SHARE * estimates.errors, strict=True))
        return margins | {name: margin + margins.get(name, 0) for name, margin in super()._margins(group).items()}

    def to_frame(self) -> pd.DataFrame:
        """A row for each coefficient of each level: group, level, term and estimate.

        >>> lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).coef().to_frame().shape
        (36, 4)
        """
        return self._long()

    def tidy(self) -> pd.DataFrame:
        """broom.mixed's row for each coefficient of each level. It is the same table as `to_frame` gives.

        >>> list(lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).coef().tidy())
        ['group', 'level', 'term', 'estimate']
        """
        return self._long()

    def _layout(self) -> list[Part]:
        return [*self._tables(), Line('attr(,"class")'), Line('[1] "coef.mer"')]
