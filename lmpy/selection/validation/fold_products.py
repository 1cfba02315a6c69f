"""Held-out predictions from sparse cross products, for designs that are mostly the dummies of large factors.

With such a design, merging the folds' QR triangles would cost as much as a fit for each fold. Cross products square the
condition number, so they are used only for each fold's change to the coefficients, and only when the design is well
conditioned.
"""

from __future__ import annotations

import numpy as np
import scipy  # It loads scipy.sparse on first use.
from scipy.linalg import lapack

from lmpy.arrays import Array
from lmpy.design.rows import Rows
from lmpy.fitting.cases import Cases
from lmpy.fitting.fit import QRFit
from lmpy.linalg.products import cross_products
from lmpy.selection.validation.folds import Folds

_FEWEST_COLUMNS = 100
_MOST_CONDITION = 3000
#: Without a fold, each column must keep this share of its distance from the earlier ones.
_LEAST_DISTANCE = 0.03


def by_cross_products(fit: QRFit, cases: Cases, folds: Folds) -> Array | None:
    """Return the held-out predictions, or None if merging QR triangles would be quicker or more accurate."""
    solution = fit.solution
    columns = len(fit.design.names)
    if not _FEWEST_COLUMNS <= columns == fit.rank or not fit.design.factors or solution.condition > _MOST_CONDITION:
        return None
    # A row's entries are multiplied in pairs, which takes ten times as long as a step of a dense decomposition.
    most_in_a_row = min(columns / 8, np.sqrt(len(folds) * columns**3 / (10 * len(cases.frame))))
    if (design := _sparse_design(cases.rows, 1 / solution.lengths, most_in_a_row)) is None:
        return None
    triangle = solution.triangle / solution.lengths
    roots = cases.root_weights
    whole = cross_products(triangle)
    predictions = cases.fitted
    for members in folds.members:
        held = weighted = design[members]
        if cases.rows.weights is not None:
            weighted = scipy.sparse.diags_array(roots[members]) @ held
        training = whole - (weighted.T @ weighted).toarray(order="C")
        root, failed = lapack.dpotrf(training.T, lower=True, clean=False, overwrite_a=True)
        if failed or not (root.diagonal() > _LEAST_DISTANCE * np.abs(triangle.diagonal())).all():
            return None
        gradient = weighted.T @ (cases.residuals[members] * roots[members])
        predictions[members] -= held @ lapack.dpotrs(root, gradient, lower=True)[0]
    return predictions[:, None]


def _sparse_design(rows: Rows, scales: Array, most_in_a_row: float) -> scipy.sparse.csr_array | None:
    """The design with its columns scaled; None if its rows have too many entries."""
    parts = []
    positions = []
    everywhere = np.arange(len(rows.frame))
    for block in rows.blocks_to_multiply():
        if not block.varying or np.count_nonzero(block.coding) > most_in_a_row * len(block.coding):
            return None
        part = scipy.sparse.csr_array(block.coding * scales)[block.spread(np.arange(len(block.coding)))]
        part.data *= block.data[block.source[part.indices], np.repeat(np.arange(block.size), np.diff(part.indptr))]
        parts.append(part)
        positions.append(everywhere[block.positions])
    return scipy.sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(positions), kind="stable")]
