"""The best subsets of a solution's columns: by branch and bound, or forward or backward a column at a time."""

from __future__ import annotations

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.linalg.solve import Solution
from lmpy.selection.progress import progress
from lmpy.selection.subset_tree import Families, Leaders

#: Work is counted in the entries of the families' columns. A core gets through about this many in a second.
_SECOND = 5e7
_MOST_WORK = 3600 * _SECOND
_BATCH_ENTRIES = 1 << 17
_MOST_COLUMNS_SEEDED_BACKWARD = 100


@ieee
def best_subsets(
    solution: Solution, lengths: Array, method: str, most: int, count: int, tol: float
) -> list[tuple[int, ...]]:
    """The `count` best of each size up to `most`. `lengths` are the columns' before any others were projected out."""
    leaders = Leaders(len(lengths), min(most, solution.rank), count)
    lengths = np.where(lengths > 0, lengths, 1)
    if method == "backward" or (method == "exhaustive" and len(lengths) <= _MOST_COLUMNS_SEEDED_BACKWARD):
        _backward(Families.of(solution, lengths), solution.rank, leaders)
    if method != "backward":
        _forward(Families.of(solution, lengths), leaders, tol)
    if method == "exhaustive":
        _exhaustive(Families.of(solution, lengths), leaders, tol)
    return leaders.subsets()


def _forward(family: Families, leaders: Leaders, tol: float) -> None:
    for _ in range(leaders.most):
        gains = family.gains(tol)
        if gains.max() < 0:
            return
        rest, taken = family.settled(gains.argmax(axis=1))
        family = rest.including(taken)
        leaders.offer(family.chosen[0], family.rss[0])


def _backward(family: Families, rank: int, leaders: Leaders) -> None:
    """It starts from the columns that are not aliased, which come first."""
    family = family._replace(free=family.free[:, :rank], duals=family.duals[:, : rank + 1, :rank])
    for size in range(rank, 0, -1):
        if size <= leaders.most:
            chosen = np.zeros(family.chosen.shape[1], bool)
            chosen[family.free[0]] = True
            leaders.offer(chosen, family.floor[0])
        rest, taken = family.settled(family.costs().argmin(axis=1))
        family = rest.excluding(taken)


def _exhaustive(root: Families, leaders: Leaders, tol: float) -> None:
    """Families wait by their number of free columns. Full batches go first, and deepest first, to bound memory."""
    waiting, done, expected = {root.free.size: [root]}, 0.0, None
    with progress("regsubsets") as report:
        while waiting:
            full = [
                free for free, parts in waiting.items() if sum(each.columns.size for each in parts) >= _BATCH_ENTRIES
            ]
            families = Families.joined(waiting.pop(free := min(full) if full else max(waiting)))
            if (later := len(families.floor) - 1 - _BATCH_ENTRIES // families.columns[0].size) > 0:
                waiting[free], families = [families.some(np.arange(later))], families.some(slice(later, None))
            done += _work(families)
            if len((branches := _branches(families, leaders, tol)).floor):
                waiting.setdefault(free - 1, []).append(branches)
            if done > (_SECOND / 5 if expected is None else expected):
                expected = max(1.2 * done, _expected_work(root, leaders, tol))
            if expected is not None:
                report(done / expected)


def _work(families: Families) -> float:
    return float(families.weight.sum() * (families.columns[0].size + 150))


def _expected_work(families: Families, leaders: Leaders, tol: float) -> float:
    """Knuth's (1975) estimate of the tree: follow a random few of each level's families, which stand for them all."""
    work, random = 0.0, np.random.default_rng(0)
    most = 4 * _BATCH_ENTRIES // families.columns.size
    while len(families.floor):
        if (work := work + _work(families)) > _MOST_WORK:
            raise LmpyError(
                f"an exhaustive search of {families.chosen.shape[1]} columns for subsets of up to {leaders.most} would "
                'take more than an hour; lower `nvmax`, or use method="forward" or "backward"'
            )
        families = _branches(_sample(families, most, random), leaders, tol)
    return work


def _sample(families: Families, most: int, random: np.random.Generator) -> Families:
    """Some of each size, because the few families that have chosen little hold most of the work."""
    sizes, picks, weights = families.chosen.sum(axis=1), [], []
    distinct = np.unique(sizes)
    count = max(1, most // len(distinct))
    for size in distinct:
        members = np.flatnonzero(sizes == size)
        own = families.weight[members]
        if len(members) > count:
            members = members[order := families.floor[members].argsort()]
            marks = (np.arange(count) + random.random()) * own.sum() / count
            members, own = members[own[order].cumsum()[:-1].searchsorted(marks)], np.full(count, own.sum() / count)
        picks.append(members)
        weights.append(own)
    return families.some(np.concatenate(picks))._replace(weight=np.concatenate(weights))


def _branches(families: Families, leaders: Leaders, tol: float) -> Families:
    """Split each family that may still hold a leader: without its most telling free column, and with it."""
    gains, costs = families.gains(tol), families.costs()
    leaders.offer_additions(families, gains)
    free = families.free.shape[1]
    if free < 2:
        return families.some(slice(0))
    to_beat = leaders.to_beat[families.chosen.sum(axis=1)[:, None] + np.arange(free, 1, -1)]
    room = to_beat - families.floor[:, None]
    # To drop d columns costs at least as much as to drop the dearest of them alone. These are for d = 0, 1, ...
    cheapest = np.column_stack([np.zeros(len(costs)), np.sort(costs)[:, : free - 2]])
    hopeful = cheapest < room
    # It also costs at least their sum, over the largest eigenvalue of their duals' correlations.
    overlap_needed = np.where(hopeful, cheapest.cumsum(axis=1) / room, np.nan)
    if len(worth := np.flatnonzero(np.fmax.reduce(overlap_needed, axis=1) > 1.2)):
        hopeful[worth] &= overlap_needed[worth] < _largest_eigenvalues(families.duals[worth, 1:])[:, None]
    alive, places = hopeful[:, :-1].any(axis=1), (costs + 1e-4 * np.maximum(gains, 0)).argmax(axis=1)
    if len(only_pairs := np.flatnonzero(hopeful[:, -1] & ~alive)):
        least, places[only_pairs] = _best_pairs(families.columns[only_pairs], gains[only_pairs] >= 0)
        alive[only_pairs] = least < to_beat[only_pairs, -1]
    addable = gains[alive, places[alive]] >= 0
    rest, taken = families.some(alive).settled(places[alive])
    without, having = rest.excluding(taken), rest.including(taken)
    having = having if addable.all() else having.some(addable)
    return Families.joined([without, having])


def _best_pairs(lines: Array, addable: Array) -> tuple[Array, Array]:
    """A bound on the residual sum of squares with two more columns, and the first of the pair that gives it.

    It comes from cross products, so it allows for their rounding errors.
    """
    products = lines @ lines.transpose(0, 2, 1)
    rss, lengths = products[:, 0, 0], np.where(addable, np.sqrt(products.diagonal(0, 1, 2)[:, 1:]), np.inf)
    along, cosines = products[:, 0, 1:] / lengths, products[:, 1:, 1:] / lengths[:, None] / lengths[:, :, None]
    own = np.arange(lengths.shape[1])
    seconds = np.square(along[:, None] - cosines * along[:, :, None]) + 1e-28 * rss[:, None, None]
    seconds /= np.maximum(1 - 1e-14 - cosines * cosines, 1e-300)
    seconds[:, own, own] = 0
    gains = np.where(addable, along**2 + seconds.max(axis=2), 0)
    return np.maximum(0, rss * (1 - 1e-14) - gains.max(axis=1)), gains.argmax(axis=1)


def _largest_eigenvalues(lines: Array) -> Array:
    """A close upper bound for each set of lines' cosines, from the sum of the eigenvalues' 16th powers."""
    unit = lines / np.sqrt(np.einsum("fji,fji->fj", lines, lines))[:, :, None]
    power = unit @ unit.transpose(0, 2, 1)
    for _ in range(3):
        power = power @ power
    bounds: Array = np.einsum("fij,fij->f", power, power) ** (1 / 16)
    return bounds
