"""Keeps rows out of a file. A formula can learn as much as one value a row: `ave(x, id)` does, and a factor of IDs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from lmpy.data.values import Value
from lmpy.design.spec import Spec, names_used
from lmpy.errors import listing, warn
from lmpy.expressions.learned import Breaks, GroupValues, Knots, Levels, State, SummaryValue
from lmpy.fitting.fit import Fit
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Call, Chain, Name, Node, Unary, call, walk

_ALWAYS_KEPT = 20
_LONGEST_CONSTANT = 100


def most_kept(fit: Fit) -> float:
    """The longest list of labels or values that a file may hold: one for every two rows, or for each coefficient."""
    if not fit.has_rows:
        return float("inf")
    return max(_ALWAYS_KEPT, len(fit.design.names) + 1, fit.request.scope.size / 2, fit.counts.rows / 2)


def longest_constant(fit: Fit) -> float:
    """The longest vector of `env` that a file may hold. A longer one is data, which `load` asks for again."""
    return min(most_kept(fit), max(_LONGEST_CONSTANT, len(fit.design.names) + 1))


def spec_without_rows(fit: Fit) -> Spec:
    """The spec without any list longer than `most_kept`. A variable that needs one is then refused on new data."""
    spec = fit.spec
    most = most_kept(fit)
    selection = fit.request.selection
    learned = spec.learned
    long_states = {node for node, state in learned.states.items() if _length(state) > most}
    long_columns = {name for name, column in learned.columns.items() if len(column.levels) > most}
    if not (long_states or long_columns):
        return spec
    columns = dict(learned.columns)
    states = dict(learned.states)
    columns |= {name: replace(columns[name], levels=(), contrast=None) for name in long_columns}
    # Put back the levels that a factor of the design needs. Withhold any other variable that needs a long list.
    withheld = []
    nodes = filter(None, [*fit.terms.variables, selection.subset, selection.weights, selection.offset])
    for node in sorted(nodes, key=lambda node: not isinstance(node, Name)):
        factor = fit.design.factors.get(node)
        behind = long_columns.intersection(names_used([node]))
        own_states = long_states.intersection(_steps(node))
        if isinstance(node, Name):
            columns |= {name: replace(columns[name], levels=factor.levels) for name in behind if factor}
        elif factor and any(set(factor.levels) <= set(learned.columns[name].levels) for name in behind):
            columns |= {name: learned.columns[name] for name in behind}  # As for relevel(g, "b"), in a few of its rows
        elif behind or own_states:
            withheld.append(node)
            states = {key: state for key, state in states.items() if key not in own_states}
    if needed := [deparse(node) for node in withheld if node in spec.inputs]:
        warn(
            f"{listing(needed)} keeps a label or value for most rows, and a file holds no rows; so the loaded fit will "
            "not predict. Make it a column of the data, and fit again"
        )
    refused = {next(step for step in _steps(node) if isinstance(step, Call)) for node in withheld}
    kept = replace(learned, columns=columns, states=states, entangled=learned.entangled | refused)
    return replace(spec, learned=kept)


def _steps(variable: Node) -> Iterator[Node]:
    """Every part of the variable that may have learned something, from the outermost call inwards."""
    for node in walk(variable):
        yield from reversed(node.steps) if isinstance(node, Chain) else [node.step if isinstance(node, Unary) else node]
    yield from (call("setting", node) for node in walk(variable))


def _length(state: State) -> int:
    match state:
        case Levels():
            return max(map(len, state.levels), default=0)
        case GroupValues(values=value) | SummaryValue(value=Value() as value):
            return max(len(value), len(value.levels))
        case Breaks(edges=numbers) | Knots(inner=numbers):
            return len(numbers)
    return 0
