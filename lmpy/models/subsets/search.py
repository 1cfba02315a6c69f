"""From a design's QR triangle to its best subsets: by branch and bound, or forward or backward a column at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array, ieee
from lmpy.design.coding import Design
from lmpy.errors import LmpyError, listing
from lmpy.linalg.solve import Solution, norm, solve
from lmpy.linalg.triangle import column_norms, triangulated
from lmpy.models.subsets.tree import BestSoFar, Branches, dots
from lmpy.progress import progress

#: Work is counted in the entries of the branches' columns. A core gets through about this many in a second.
_SECOND = 5e7
_MOST_WORK = 3600 * _SECOND
_BATCH_ENTRIES = 1 << 17
#: Past this many columns, a backward search and the closer bound cost more than they save.
_MOST_COLUMNS_BOUNDED = 100
#: Past this many, even to estimate what the bounds will save takes too long.
_MOST_COLUMNS_ESTIMATED = 250


@dataclass(frozen=True)
class SubsetRule:
    """What `regsubsets` was asked for. Columns are positions in the design, and sizes leave out the intercept."""

    method: str
    nvmax: int
    nbest: int
    forced_in: tuple[int, ...]
    forced_out: tuple[int, ...]
    tol: float

    def free(self, design: Design) -> list[int]:
        forced = {*self.forced_in, *self.forced_out}
        return [j for j in range(design.terms.intercept, len(design.names)) if j not in forced]

    @ieee
    def search(self, design: Design, triangle: Array, rows: int) -> list[list[int]]:
        """The columns of each model, in the design's order."""
        fixed, free = [*range(design.terms.intercept), *self.forced_in], self.free(design)
        ordered = triangulated(triangle[:, [*fixed, *free, -1]]) if self.forced_in or self.forced_out else triangle
        if self.forced_in and (aliased := solve(ordered, len(fixed), self.tol, rows).aliased).any():
            names = listing(f"'{design.names[fixed[j]]}'" for j in np.flatnonzero(aliased))
            raise LmpyError(f"linear dependency in force.in variable(s): the others determine {names}")
        lengths, rest = column_norms(ordered[:, len(fixed) : -1]), ordered[len(fixed) :, len(fixed) :]
        solution = solve(rest, len(free), self.tol, rows - len(fixed), lengths)
        if solution.rank == 0:
            raise LmpyError("regsubsets has no column to choose: each is forced, or determined by those forced in")
        found = _best_subsets(solution, lengths, self.method, self.nvmax - len(self.forced_in), self.nbest, self.tol)
        return [sorted([*fixed, *(free[j] for j in subset)]) for subset in found]


@ieee
def fit_subsets(triangle: Array, subsets: Sequence[Sequence[int]], rows: int) -> tuple[Array, Array]:
    """A row of coefficients for each subset, with zero for the columns that it lacks; and its residuals' length."""
    coefficients, norms = np.zeros((len(subsets), triangle.shape[1] - 1)), np.zeros(len(subsets))
    for i, subset in enumerate(subsets):
        answer = lapack.dgels(triangle[:, subset], triangle[:, -1])[1]
        coefficients[i, subset] = answer[: len(subset)]
        norms[i] = norm(answer[len(subset) :]) if len(subset) < rows else 0
    return coefficients, norms


@ieee
def _best_subsets(
    solution: Solution, lengths: Array, method: str, most: int, count: int, tol: float
) -> list[tuple[int, ...]]:
    """The `count` best subsets of each size up to `most`.

    `lengths` are those of the columns before the intercept and any forced columns were projected out of them.
    """
    best = BestSoFar(len(lengths), min(most, solution.rank), count)
    lengths = np.where(lengths > 0, lengths, 1)
    if method == "backward" or (method == "exhaustive" and len(lengths) <= _MOST_COLUMNS_BOUNDED):
        _backward(Branches.of(solution, lengths), solution.rank, best)
    if method != "backward":
        _forward(Branches.of(solution, lengths), best, tol)
    if method == "exhaustive":
        _exhaustive(Branches.of(solution, lengths), best, tol)
    return best.subsets()


def require_feasible(columns: int, most: int) -> None:
    """Refuse a wide exhaustive search that would take too long if no bound cut it short."""
    if columns > _MOST_COLUMNS_ESTIMATED and math.comb(columns, min(most, 10) - 1) * columns > _MOST_WORK:
        raise _too_long(columns, most)


def _too_long(columns: int, most: int) -> LmpyError:
    return LmpyError(
        f"an exhaustive search of {columns} columns for subsets of up to {most} could take more than an hour; "
        'lower `nvmax`, or use method="forward" or "backward"'
    )


def _forward(branch: Branches, best: BestSoFar, tol: float) -> None:
    for _ in range(best.most):
        gains = branch.gains(tol)
        if gains.max() < 0:
            return
        rest, pivot = branch.pivoted(gains.argmax(axis=1))
        branch = rest.including(pivot)
        best.offer(branch.chosen[0], branch.rss[0])


def _backward(branch: Branches, rank: int, best: BestSoFar) -> None:
    """Drop the cheapest column in turn. The start is the columns that are not aliased, which stand first."""
    branch = branch._replace(free=branch.free[:, :rank], duals=branch.duals[:, : rank + 1, :rank])
    for size in range(rank, 0, -1):
        if size <= best.most:
            chosen = np.zeros(branch.chosen.shape[1], bool)
            chosen[branch.free[0]] = True
            best.offer(chosen, branch.least_rss[0])
        rest, pivot = branch.pivoted(branch.costs().argmin(axis=1))
        branch = rest.excluding(pivot)


def _exhaustive(root: Branches, best: BestSoFar, tol: float) -> None:
    """Branches wait by their number of free columns. Full batches go first, and deepest first, to bound memory."""
    waiting = {root.free.size: [root]}
    done = 0.0
    expected = None
    with progress("regsubsets") as report:
        while waiting:
            full = [
                free for free, parts in waiting.items() if sum(each.columns.size for each in parts) >= _BATCH_ENTRIES
            ]
            branches = Branches.joined(waiting.pop(free := min(full) if full else max(waiting)))
            if (later := len(branches.least_rss) - 1 - _BATCH_ENTRIES // branches.columns[0].size) > 0:
                waiting[free], branches = [branches.some(np.arange(later))], branches.some(slice(later, None))
            done += _work(branches)
            children = _split(branches, best, tol)
            if len(children.least_rss):
                waiting.setdefault(free - 1, []).append(children)
            if done > (_SECOND / 5 if expected is None else expected):
                expected = max(1.2 * done, _expected_work(root, best, tol))
            if expected is not None:
                report(done / expected)


def _work(branches: Branches) -> float:
    return float(branches.weight.sum() * (branches.columns[0].size + 150))


def _expected_work(branches: Branches, best: BestSoFar, tol: float) -> float:
    """Knuth's (1975) estimate of the tree: follow a random few of each level's branches, which stand for them all."""
    work, random = 0.0, np.random.default_rng(0)
    most = 2 * _BATCH_ENTRIES // branches.columns.size
    while len(branches.least_rss):
        if (work := work + _work(branches)) > _MOST_WORK:
            raise _too_long(branches.chosen.shape[1], best.most)
        branches = _split(_sample(branches, most, random), best, tol)
    return work


def _sample(branches: Branches, most: int, random: np.random.Generator) -> Branches:
    """A sample stratified by the number of chosen columns, because the few branches with fewest hold most work."""
    sizes, picks, weights = branches.chosen.sum(axis=1), [], []
    distinct = np.unique(sizes)
    count = max(1, most // len(distinct))
    for size in distinct:
        members = np.flatnonzero(sizes == size)
        own = branches.weight[members]
        if len(members) > count:
            members = members[order := branches.least_rss[members].argsort()]
            marks = (np.arange(count) + random.random()) * own.sum() / count
            members, own = members[own[order].cumsum()[:-1].searchsorted(marks)], np.full(count, own.sum() / count)
        picks.append(members)
        weights.append(own)
    return branches.some(np.concatenate(picks))._replace(weight=np.concatenate(weights))


def _split(branches: Branches, best: BestSoFar, tol: float) -> Branches:
    """Split each branch that may still hold a best subset in two: without its strongest free column, and with it."""
    gains, costs = branches.gains(tol), branches.costs()
    best.offer_additions(branches, gains)
    free = branches.free.shape[1]
    if free < 2:
        return branches.some(slice(0))
    to_beat = best.to_beat[branches.chosen.sum(axis=1)[:, None] + np.arange(free, 1, -1)]
    room = to_beat - branches.least_rss[:, None]
    # To drop d columns costs at least as much as to drop the dearest of them alone. These are for d = 0, 1, ...
    cheapest = np.column_stack([np.zeros(len(costs)), np.sort(costs)[:, : free - 2]])
    promising = cheapest < room
    if 2 < free <= _MOST_COLUMNS_BOUNDED and len(worth := np.flatnonzero(promising[:, 1:].any(axis=1))):
        promising[worth, 1:] &= ~(_least_costs(branches.columns[worth], branches.duals[worth]) >= room[worth, 1:])
    # The share of the gain is what measured best, over designs in which all columns matter.
    places = (costs + 0.02 * np.maximum(gains, 0)).argmax(axis=1)
    alive = promising[:, :-1].any(axis=1)
    if len(only_pairs := np.flatnonzero(promising[:, -1] & ~alive)):
        least, places[only_pairs] = _best_pairs(branches.columns[only_pairs], gains[only_pairs] >= 0)
        alive[only_pairs] = least < to_beat[only_pairs, -1]
    addable = gains[alive, places[alive]] >= 0
    rest, pivot = branches.some(alive).pivoted(places[alive])
    without, having = rest.excluding(pivot), rest.including(pivot)
    having = having if addable.all() else having.some(addable)
    return Branches.joined([without, having])


def _best_pairs(vectors: Array, addable: Array) -> tuple[Array, Array]:
    """A bound on the residual sum of squares with two more columns, and the first of the pair that gives it.

    It comes from cross products, so it allows for their rounding errors.
    """
    products = vectors @ vectors.transpose(0, 2, 1)
    rss = products[:, 0, 0]
    lengths = np.where(addable, np.sqrt(products.diagonal(0, 1, 2)[:, 1:]), np.inf)
    along = products[:, 0, 1:] / lengths
    cosines = products[:, 1:, 1:] / lengths[:, None] / lengths[:, :, None]
    own = np.arange(lengths.shape[1])
    seconds = np.square(along[:, None] - cosines * along[:, :, None]) + 1e-28 * rss[:, None, None]
    seconds /= np.maximum(1 - 1e-14 - cosines * cosines, 1e-300)
    seconds[:, own, own] = 0
    gains = np.where(addable, along**2 + seconds.max(axis=2), 0)
    return np.maximum(0, rss * (1 - 1e-14) - gains.max(axis=1)), gains.argmax(axis=1)


def _least_costs(columns: Array, duals: Array) -> Array:
    """For d = 1, 2, ... and all but two, a bound on what dropping any d free columns adds to the `least_rss`.

    With t the coefficients and G the cross products in units of the duals' lengths, moving t by e costs e'Ge. Take m
    so that Q = mG - I is positive, and q = Qt. Then e'Qe is at least its tangent at -st, for any s. What is left is a
    sum over columns: m times the cost is at least the dropped ones' (t + sq)², less s²(q'q + q't).
    """
    lengths = np.sqrt(dots(duals[:, 1:], duals[:, 1:]))
    unit = duals[:, 1:] / lengths[:, :, None]
    largest = 1.001 * _largest_eigenvalues(unit)[:, None]
    t = dots(unit, duals[:, :1])
    q = largest * lengths * dots(columns[:, 1:], columns[:, :1]) - t
    squares, products, rest = np.sort([t * t, t * q, q * q])[:, :, :-2].cumsum(axis=2)
    gain = np.maximum(products, 0) ** 2 / (dots(q, q + t)[:, None] - rest)
    # Near a dependency, q has too few digits, so s stays at zero.
    bounds: Array = (squares + np.where(lengths.max(axis=1, keepdims=True) < 1e4, 0.999 * gain, 0)) / largest
    return bounds


def _largest_eigenvalues(vectors: Array) -> Array:
    """A close upper bound on the largest eigenvalue of each set's cross products, from their 64th powers' sum."""
    power = vectors @ vectors.transpose(0, 2, 1)
    for _ in range(5):
        power = power @ power
    bounds: Array = np.einsum("fij,fij->f", power, power) ** (1 / 64)
    return bounds
