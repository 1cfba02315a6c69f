"""Solve many small least-squares problems at once, one for each group of rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array
from lmpy.linalg import refine
from lmpy.linalg.block import RowBlock
from lmpy.linalg.solve import stands_alone
from lmpy.linalg.triangle import project_out, weighted_data


class Triangles(NamedTuple):
    """The square triangle of [X | y] for each of some groups."""

    groups: Array
    #: The triangles, with the groups along the last axis.
    stack: Array

    @staticmethod
    def of(block: RowBlock, groups: Array, shifts: Array | None = None) -> Triangles:
        """Reduce a block whose cells are the groups, and whose data holds every design column in full."""
        data = weighted_data(block, shifts)
        return Triangles(groups, np.array([project_out(block, data, column) for column in range(len(data))]))


def merged(*parts: Triangles) -> Triangles:
    """Return one triangle for each group. A group's several triangles are stacked and reduced again."""
    groups = np.concatenate([part.groups for part in parts])
    stack = np.dstack([part.stack for part in parts])
    order = np.argsort(groups, kind="stable")
    distinct, firsts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    combined = stack[:, :, order[firsts]]
    is_repeated = counts > 1
    width = len(stack)
    if is_repeated.any():
        data = stack[:, :, order[np.repeat(is_repeated, counts)]].transpose(1, 2, 0).reshape(width, -1)
        starts = width * (np.cumsum(counts[is_repeated]) - counts[is_repeated])
        block = RowBlock(data, 1, None, slice(None), np.arange(width - 1), 0, starts, np.empty((0, 0)))
        combined[:, :, is_repeated] = Triangles.of(block, distinct[is_repeated]).stack
    return Triangles(distinct, combined)


class Solutions(NamedTuple):
    """The solution of each group, with the groups along the first axis. Only `sound` groups hold valid numbers."""

    #: Whether a group has no aliased column and needs no refinement.
    sound: Array
    estimates: Array
    unit_errors: Array
    effects: Array
    residual_norms: Array


def solve_each(stack: Array, shifts: Array | None, tol: float) -> Solutions:
    """Regress each triangle's last column on the others.

    `shifts` are constants that were subtracted from the columns.
    """
    shifted = stack.transpose(2, 0, 1)
    triangles = shifted.copy()
    columns = len(stack) - 1
    if shifts is not None:
        triangles[:, 0] += triangles[:, :1, 0] * shifts
    design = triangles[:, :-1, :-1]
    effects = triangles[:, :-1, -1]
    residual_norms = triangles[:, -1, -1]
    lengths = _lengths(design, 1)
    sound = stands_alone(design.diagonal(axis1=1, axis2=2), tol * lengths).all(axis=1) & (lengths < 1e120).all(axis=1)
    inverse = np.linalg.inv(np.where(sound[:, None, None], design, np.eye(columns)))
    unit_errors = _lengths(inverse, 2)
    # A shift is exact, so it is the shifted problem that has to be well conditioned.
    inflation = (_lengths(shifted[:, :-1, :-1], 1) * unit_errors)[:, 0 if shifts is None else 1 :]
    explained = _lengths(shifted[:, :-1, -1], 1)
    sound &= ~refine.is_delicate(inflation.max(axis=1, initial=1), explained, residual_norms) & (residual_norms > 0)
    return Solutions(sound, np.einsum("gij,gj->gi", inverse, effects), unit_errors, effects, residual_norms)


def _lengths(array: Array, axis: int) -> Array:
    return np.sqrt(np.square(array).sum(axis=axis))
