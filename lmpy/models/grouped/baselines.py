"""Which of a group's coefficients change their meaning because the group lacks a level of a factor.

Without the baseline, a group measures its contrasts from another level, and its intercept is that level's too. Under
contrasts that weigh all the levels, such as `contr.sum`, any absent level does the same.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from lmpy.arrays import Array
from lmpy.design.coding import Design
from lmpy.design.frame import Selection, model_frames
from lmpy.errors import LmpyWarning, ignoring
from lmpy.fitting.request import Request
from lmpy.formula.tree import Node
from lmpy.models.grouped.grouping import as_factor


@dataclass(frozen=True)
class Baselines:
    """The levels that the groups' contrasts would be measured from if no group lacked any."""

    #: The levels of all the groups together, in order, for each factor in whose levels they differ.
    levels: dict[Node, list[str]]

    @staticmethod
    def of(request: Request, designs: Sequence[Design]) -> Baselines:
        levels = {}
        for factor in designs[0].factors:
            own = {design.factors[factor].levels for design in designs if factor in design.factors}
            if len(own) > 1:
                present = set().union(*own)
                ordered = [level for level in _levels_in_all_rows(request, factor) if level in present]
                # Otherwise each group makes its own labels, as with cut(x, 3), and they share no baseline.
                if len(ordered) == len(present):
                    levels[factor] = ordered
        return Baselines(levels)

    def lacking(self, design: Design) -> dict[Node, str]:
        """Return each factor whose contrasts mean something else in this group's design, with a level it lacks."""
        contrasted = {factor for crossing in design.crossings for factor, has_contrasts in crossing if has_contrasts}
        found = {}
        for factor, levels in self.levels.items():
            if factor not in contrasted:
                continue
            own = design.factors[factor]
            if own.contrast.name == "contr.treatment":
                needed = levels[: own.contrast.base]  # The baseline is found by its position.
            else:
                needed = levels[-1:] if own.contrast.name == "contr.SAS" else levels
            if absent := [level for level in needed if level not in own.levels]:
                found[factor] = absent[-1]
        return found


def _levels_in_all_rows(request: Request, factor: Node) -> tuple[str, ...]:
    variable = as_factor(factor)
    with ignoring(LmpyWarning):  # The groups' own fits gave them.
        return model_frames(request.scope, [variable], Selection()).template.values[variable].levels


def shifted_columns(design: Design, factors: Collection[Node]) -> Array:
    """Whether each column is a contrast of one of these factors, or is measured at the baseline of one."""
    terms = [frozenset[Node](), *map(frozenset, design.terms.terms)]
    crossings = [{}, *map(dict, design.crossings)]
    shifted = np.zeros(len(terms), bool)
    for factor in factors:
        for number, term in enumerate(terms):
            if not crossings[number].get(factor):
                continue
            shifted[number] = True
            # The term without the factor holds the baseline. So does one that splits it by indicators, as `0 + a` does
            # for the intercept.
            margin = term - {factor}
            for other, variables in enumerate(terms):
                indicators = {each for each, has_contrasts in crossings[other].items() if not has_contrasts}
                shifted[other] |= factor not in variables and variables - indicators <= margin <= variables
    return shifted[design.assign]
