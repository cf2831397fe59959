"""Fewer rows with the same kernel: sufficient statistics, and merged copies."""

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.base import Family, Rows
from pytulpa.model.geometry import triangular_root
from pytulpa.model.predictor import LinearPredictor

_WORTH_MERGING = 0.85  # unequal weights can cost a family its fastest path


def least_squares_rows(
    predictor: LinearPredictor, response: Floats, weights: Floats
) -> tuple[LinearPredictor, Rows]:
    """At most one row more than there are columns, with the same sum of squares for any coefficients."""
    (matrix,), (offset,) = predictor.matrices, predictor.offsets
    root = triangular_root(matrix, response if offset is None else response - offset, weights)
    return LinearPredictor((root[:, :-1].copy(),), (None,)), Rows(root[:, -1].copy(), np.ones(len(root)))


def merged_rows(family: Family, predictor: LinearPredictor, rows: Rows) -> tuple[LinearPredictor, Rows]:
    """Merge identical rows, or all that share a predictor where the kernel is linear in the response."""
    pooled = family.kernel_is_linear(rows)
    parts = [*{id(matrix): matrix for matrix in predictor.matrices}.values(), *predictor.offsets]
    parts += [part for each in predictor.effects for part in (each.index.astype(float), each.values)]
    parts += [] if pooled else [column for name, column in rows.columns().items() if name != "weights"]
    columns = [column for part in parts if part is not None for column in np.atleast_2d(part.T)]
    key = np.zeros(predictor.n_rows, np.uint64)
    for column in columns:
        key ^= column.view(np.uint64)
        key *= np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(29)
    if np.count_nonzero(np.diff(np.sort(key))) + 1 > _WORTH_MERGING * len(key):
        return predictor, rows
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    twin = first[group]
    if not all(np.array_equal(column, column[twin]) for column in columns):  # two rows shared a hash
        return predictor, rows
    return predictor.take(first), rows.merged(group, first, pooled)
