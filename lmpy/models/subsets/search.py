"""Find the best subsets from a design's QR triangle: by branch and bound, or by forward or backward selection."""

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
#: What a branch costs apart from its entries.
_WORK_OF_A_BRANCH = 150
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
        """Return the columns that the search may choose or leave."""
        forced = {*self.forced_in, *self.forced_out}
        return [j for j in range(design.terms.intercept, len(design.names)) if j not in forced]

    @ieee
    def search(self, design: Design, triangle: Array, rows: int) -> list[list[int]]:
        """Return the columns of each model that the search finds, in the design's order."""
        fixed = [*range(design.terms.intercept), *self.forced_in]
        free = self.free(design)
        ordered = triangulated(triangle[:, [*fixed, *free, -1]]) if self.forced_in or self.forced_out else triangle
        if self.forced_in and (aliased := solve(ordered, len(fixed), self.tol, rows).aliased).any():
            names = listing(f"'{design.names[fixed[j]]}'" for j in np.flatnonzero(aliased))
            raise LmpyError(f"linear dependency in force.in variable(s): the others determine {names}")
        lengths = column_norms(ordered[:, len(fixed) : -1])
        rest = ordered[len(fixed) :, len(fixed) :]
        solution = solve(rest, len(free), self.tol, rows - len(fixed), lengths)
        if solution.rank == 0:
            raise LmpyError("regsubsets has no column to choose: each is forced, or determined by those forced in")
        found = _best_subsets(solution, lengths, self.method, self.nvmax - len(self.forced_in), self.nbest, self.tol)
        return [sorted([*fixed, *(free[j] for j in subset)]) for subset in found]


@ieee
def fit_subsets(triangle: Array, subsets: Sequence[Sequence[int]], rows: int) -> tuple[Array, Array]:
    """Return a row of coefficients for each subset, with zero for the columns it lacks, and its residual norm."""
    coefficients = np.zeros((len(subsets), triangle.shape[1] - 1))
    norms = np.zeros(len(subsets))
    for i, subset in enumerate(subsets):
        answer = lapack.dgels(triangle[:, subset], triangle[:, -1])[1]
        coefficients[i, subset] = answer[: len(subset)]
        norms[i] = norm(answer[len(subset) :]) if len(subset) < rows else 0
    return coefficients, norms


@ieee
def _best_subsets(
    solution: Solution, lengths: Array, method: str, most: int, count: int, tol: float
) -> list[tuple[int, ...]]:
    """Return the `count` best subsets of each size up to `most`.

    `lengths` are those of the columns before the intercept and any forced columns were projected out of them. An
    exhaustive search starts from the backward and forward models, which let it prune from the outset.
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
    """Forward selection: add in turn the column that lowers the residual sum of squares most."""
    for _ in range(best.most):
        gains = branch.gains(tol)
        if gains.max() < 0:
            return
        rest, pivot = branch.pivoted(gains.argmax(axis=1))
        branch = rest.including(pivot)
        best.offer(branch.chosen[0], branch.rss[0])


def _backward(branch: Branches, rank: int, best: BestSoFar) -> None:
    """Backward elimination: drop in turn the column that raises the residual sum of squares least.

    It starts from the columns that are not aliased, which stand first.
    """
    branch = branch._replace(free=branch.free[:, :rank], duals=branch.duals[:, : rank + 1, :rank])
    for size in range(rank, 0, -1):
        if size <= best.most:
            chosen = np.zeros(branch.chosen.shape[1], bool)
            chosen[branch.free[0]] = True
            best.offer(chosen, branch.least_rss[0])
        rest, pivot = branch.pivoted(branch.costs().argmin(axis=1))
        branch = rest.excluding(pivot)


def _exhaustive(root: Branches, best: BestSoFar, tol: float) -> None:
    """Search by branch and bound, splitting a batch of branches at a time.

    Branches wait in queues by their number of free columns, so that each batch is one array. A queue that has a full
    batch goes first, and of those the deepest in the tree, which bounds the memory.
    """
    waiting = {root.free.size: [root]}
    done = 0.0
    expected = None
    with progress("regsubsets") as report:
        while waiting:
            full = [
                free for free, parts in waiting.items() if sum(each.columns.size for each in parts) >= _BATCH_ENTRIES
            ]
            free = min(full) if full else max(waiting)
            branches = Branches.joined(waiting.pop(free))
            batch_size = 1 + _BATCH_ENTRIES // branches.columns[0].size
            postponed = branches.size - batch_size
            if postponed > 0:
                waiting[free] = [branches.some(np.arange(postponed))]
                branches = branches.some(slice(postponed, None))
            done += _work(branches)
            children = _split(branches, best, tol)
            if children.size:
                waiting.setdefault(free - 1, []).append(children)
            if done > (_SECOND / 5 if expected is None else expected):
                expected = max(1.2 * done, _expected_work(root, best, tol))
            if expected is not None:
                report(done / expected)


def _work(branches: Branches) -> float:
    return float(branches.weight.sum() * (branches.columns[0].size + _WORK_OF_A_BRANCH))


def _expected_work(branches: Branches, best: BestSoFar, tol: float) -> float:
    """Estimate the work of the whole search from a random sample of each level's branches (Knuth, 1975)."""
    work = 0.0
    random = np.random.default_rng(0)
    most = 2 * _BATCH_ENTRIES // branches.columns.size
    while branches.size:
        work += _work(branches)
        if work > _MOST_WORK:
            raise _too_long(branches.chosen.shape[1], best.most)
        branches = _split(_sample(branches, most, random), best, tol)
    return work


def _sample(branches: Branches, most: int, random: np.random.Generator) -> Branches:
    """Draw a weighted sample of about `most` branches.

    It is stratified by the number of chosen columns, because the few branches with the fewest hold most of the work.
    Within a stratum it is a systematic sample, in order of the bound and in proportion to the weights.
    """
    sizes = branches.chosen.sum(axis=1)
    picks = []
    weights = []
    distinct = np.unique(sizes)
    count = max(1, most // len(distinct))
    for size in distinct:
        members = np.flatnonzero(sizes == size)
        own = branches.weight[members]
        if len(members) > count:
            order = branches.least_rss[members].argsort()
            marks = (np.arange(count) + random.random()) * own.sum() / count
            members = members[order][own[order].cumsum()[:-1].searchsorted(marks)]
            own = np.full(count, own.sum() / count)
        picks.append(members)
        weights.append(own)
    return branches.some(np.concatenate(picks))._replace(weight=np.concatenate(weights))


def _split(branches: Branches, best: BestSoFar, tol: float) -> Branches:
    """Split each branch that may still hold a best subset in two: without its strongest free column, and with it."""
    gains = branches.gains(tol)
    costs = branches.costs()
    best.offer_additions(branches, gains)
    free = branches.free.shape[1]
    if free < 2:
        return branches.some(slice(0))
    # Column d of these arrays is for the subsets that drop d = 0, 1, ... of the free columns, and keep two or more.
    to_beat = best.to_beat[branches.chosen.sum(axis=1)[:, None] + np.arange(free, 1, -1)]
    room = to_beat - branches.least_rss[:, None]
    # To drop d columns costs at least as much as to drop the dearest of them alone.
    cheapest = np.column_stack([np.zeros(len(costs)), np.sort(costs)[:, : free - 2]])
    promising = cheapest < room
    if 2 < free <= _MOST_COLUMNS_BOUNDED and len(worth := np.flatnonzero(promising[:, 1:].any(axis=1))):
        promising[worth, 1:] &= ~(_least_costs(branches.columns[worth], branches.duals[worth]) >= room[worth, 1:])
    # Split on the column that is dearest to drop. The small weight on its gain is an empirical choice.
    places = (costs + 0.02 * np.maximum(gains, 0)).argmax(axis=1)
    alive = promising[:, :-1].any(axis=1)
    # Where only a pair of free columns could still win, all the pairs are tried at once.
    if len(only_pairs := np.flatnonzero(promising[:, -1] & ~alive)):
        least, places[only_pairs] = _best_pairs(branches.columns[only_pairs], gains[only_pairs] >= 0)
        alive[only_pairs] = least < to_beat[only_pairs, -1]
    addable = gains[alive, places[alive]] >= 0
    rest, pivot = branches.some(alive).pivoted(places[alive])
    without = rest.excluding(pivot)
    having = rest.including(pivot)
    having = having if addable.all() else having.some(addable)
    return Branches.joined([without, having])


def _best_pairs(vectors: Array, addable: Array) -> tuple[Array, Array]:
    """Return a lower bound on the residual sum of squares with two more columns, and one column of the best pair.

    It comes from cross products, so the small constants allow for their rounding errors.
    """
    products = vectors @ vectors.transpose(0, 2, 1)
    rss = products[:, 0, 0]
    lengths = np.where(addable, np.sqrt(products.diagonal(0, 1, 2)[:, 1:]), np.inf)
    along = products[:, 0, 1:] / lengths
    cosines = products[:, 1:, 1:] / lengths[:, None] / lengths[:, :, None]
    own = np.arange(lengths.shape[1])
    second_gains = np.square(along[:, None] - cosines * along[:, :, None]) + 1e-28 * rss[:, None, None]
    second_gains /= np.maximum(1 - 1e-14 - cosines * cosines, 1e-300)
    second_gains[:, own, own] = 0
    gains = np.where(addable, along**2 + second_gains.max(axis=2), 0)
    return np.maximum(0, rss * (1 - 1e-14) - gains.max(axis=1)), gains.argmax(axis=1)


def _least_costs(columns: Array, duals: Array) -> Array:
    """Return a lower bound on what dropping any d free columns adds to `least_rss`, for d from 1 to all but two.

    Let t be the coefficients and G the cross products, both in units of the duals' lengths. Moving t by e then costs
    e'Ge. Take m so that Q = mG - I is positive definite, and let q = Qt. Being convex, e'Qe is at least its tangent at
    -st, for any s. That leaves a sum over columns: m times the cost is at least the sum of the dropped columns' (t +
    sq)², less s²(q'q + q't).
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
    """Return a close upper bound on the largest eigenvalue of each set's cross products.

    It is the 64th root of the trace of their 64th power.
    """
    power = vectors @ vectors.transpose(0, 2, 1)
    for _ in range(5):
        power = power @ power
    bounds: Array = np.einsum("fij,fij->f", power, power) ** (1 / 64)
    return bounds
