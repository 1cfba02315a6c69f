"""The best subsets of a solution's columns: by branch and bound, or forward or backward a column at a time."""

from __future__ import annotations

import math

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.linalg.solve import Solution
from lmpy.models.subsets.tree import Families, Leaders, dots
from lmpy.progress import progress

#: Work is counted in the entries of the families' columns. A core gets through about this many in a second.
_SECOND = 5e7
_MOST_WORK = 3600 * _SECOND
_BATCH_ENTRIES = 1 << 17
#: Past this many columns, a backward search and the closer bound cost more than they save.
_MOST_COLUMNS_BOUNDED = 100
#: Past this many, even to estimate what the bounds will save takes too long.
_MOST_COLUMNS_ESTIMATED = 250


@ieee
def best_subsets(
    solution: Solution, lengths: Array, method: str, most: int, count: int, tol: float
) -> list[tuple[int, ...]]:
    """The `count` best of each size up to `most`. `lengths` are the columns' before any others were projected out."""
    leaders = Leaders(len(lengths), min(most, solution.rank), count)
    lengths = np.where(lengths > 0, lengths, 1)
    if method == "backward" or (method == "exhaustive" and len(lengths) <= _MOST_COLUMNS_BOUNDED):
        _backward(Families.of(solution, lengths), solution.rank, leaders)
    if method != "backward":
        _forward(Families.of(solution, lengths), leaders, tol)
    if method == "exhaustive":
        _exhaustive(Families.of(solution, lengths), leaders, tol)
    return leaders.subsets()


def require_hope(columns: int, most: int) -> None:
    """Refuse a wide exhaustive search that would be hopeless if no bound cut it short."""
    if columns > _MOST_COLUMNS_ESTIMATED and math.comb(columns, min(most, 10) - 1) * columns > _MOST_WORK:
        raise _hopeless(columns, most)


def _hopeless(columns: int, most: int) -> LmpyError:
    return LmpyError(
        f"an exhaustive search of {columns} columns for subsets of up to {most} could take more than an hour; "
        'lower `nvmax`, or use method="forward" or "backward"'
    )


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
    most = 2 * _BATCH_ENTRIES // families.columns.size
    while len(families.floor):
        if (work := work + _work(families)) > _MOST_WORK:
            raise _hopeless(families.chosen.shape[1], leaders.most)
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
    if 2 < free <= _MOST_COLUMNS_BOUNDED and len(worth := np.flatnonzero(hopeful[:, 1:].any(axis=1))):
        hopeful[worth, 1:] &= ~(_least_costs(families.columns[worth], families.duals[worth]) >= room[worth, 1:])
    # The share of the gain is what measured best, over designs in which all columns matter.
    alive, places = hopeful[:, :-1].any(axis=1), (costs + 0.02 * np.maximum(gains, 0)).argmax(axis=1)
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


def _least_costs(columns: Array, duals: Array) -> Array:
    """For d = 1, 2, ... and all but two, a bound on what dropping any d free columns adds to the `floor`.

    With t the coefficients and G the cross products in units of the duals' lengths, moving t by e costs e'Ge. Take m
    so that Q = mG - I is positive, and q = Qt. Then e'Qe is at least its tangent at -st, for any s. What is left is a
    sum over columns: m times the cost is at least the dropped ones' (t + sq)², less s²(q'q + q't).
    """
    lengths = np.sqrt(dots(duals[:, 1:], duals[:, 1:]))
    unit = duals[:, 1:] / lengths[:, :, None]
    largest, t = 1.001 * _largest_eigenvalues(unit)[:, None], dots(unit, duals[:, :1])
    q = largest * lengths * dots(columns[:, 1:], columns[:, :1]) - t
    squares, products, rest = np.sort([t * t, t * q, q * q])[:, :, :-2].cumsum(axis=2)
    gain = np.maximum(products, 0) ** 2 / (dots(q, q + t)[:, None] - rest)
    # Near a dependency, q has too few digits, so s stays at zero.
    bounds: Array = (squares + np.where(lengths.max(axis=1, keepdims=True) < 1e4, 0.999 * gain, 0)) / largest
    return bounds


def _largest_eigenvalues(lines: Array) -> Array:
    """A close upper bound for each set of lines' cross products, from the sum of the eigenvalues' 64th powers."""
    power = lines @ lines.transpose(0, 2, 1)
    for _ in range(5):
        power = power @ power
    bounds: Array = np.einsum("fij,fij->f", power, power) ** (1 / 64)
    return bounds
