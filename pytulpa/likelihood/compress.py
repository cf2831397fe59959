"""Fewer rows with the same kernel: sufficient statistics, and merged copies."""

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.base import Family
from pytulpa.families.rows import Rows
from pytulpa.likelihood.predictor import Dense, Effect, LinearPredictor, spans_of
from pytulpa.linalg.geometry import triangular_root

_WORTH_MERGING = 0.85  # unequal weights can cost a family its fastest path


def least_squares_rows(
    predictor: LinearPredictor, response: Floats, weights: Floats
) -> tuple[LinearPredictor, Rows]:
    """Fewer rows with the same sum of squares for any coefficients, unless several factors group them.

    This is a QR decomposition of every group at once. It leaves one row for each effect, and one more than
    there are columns for the variation within groups.
    """
    (matrix,), (offset,), effects = predictor.matrices, predictor.offsets, predictor.effects
    net = response if offset is None else response - offset
    if not effects:
        matrices = [matrix for _, _, matrix in predictor.blocks]
        root = triangular_root(np.hstack(matrices) if predictor.dense else matrix, net, weights)
        fixed, *others = (root[:, span].copy() for span in spans_of(each.shape[1] for each in matrices))
        dense = (Dense(each.start, own) for each, own in zip(predictor.dense, others, strict=True))
        compressed = LinearPredictor((fixed,), (None,)).with_effects(dense, predictor.n_effects)
        return compressed, Rows(root[:, -1].copy(), np.ones(len(root)))
    _, first, codes = np.unique(effects[0].index, return_index=True, return_inverse=True)
    width, n_levels = len(effects), len(first)
    if (
        predictor.dense
        or width * n_levels > _WORTH_MERGING * len(codes)
        or any((e.index != e.index[first][codes]).any() for e in effects)
    ):
        return predictor, Rows(response, weights)
    columns = np.vstack([*(each.loading for each in effects), matrix.T, net]) * np.sqrt(weights)
    sizes = [np.bincount(codes, column**2) for column in columns[:width]]
    between = np.zeros((len(columns), width, n_levels))
    for j in range(width):
        square = np.bincount(codes, columns[j] ** 2)
        unit = columns[j] / np.sqrt(np.where(square > 1e-24 * sizes[j], square, np.inf))[codes]
        for k in range(j, len(columns)):
            between[k, j] = np.bincount(codes, unit * columns[k])
            columns[k] -= unit * between[k, j][codes]
    within = triangular_root(columns[width:-1].T, columns[-1], np.ones(len(codes)))
    table = np.vstack([between.reshape(len(columns), -1).T, np.pad(within, ((0, 0), (width, 0)))])
    members = np.pad(np.tile(first, width), (0, len(within)))
    effects = tuple(Effect(each.index[members], table[:, j].copy()) for j, each in enumerate(effects))
    compressed = LinearPredictor((table[:, width:-1].copy(),), (None,), effects, predictor.n_effects)
    return compressed, Rows(table[:, -1].copy(), np.ones(len(table)))


def merged_rows(family: Family, predictor: LinearPredictor, rows: Rows) -> tuple[LinearPredictor, Rows]:
    """Merge identical rows, or all that share a predictor where the kernel is linear in the response."""
    pooled = family.kernel_is_linear(rows)
    parts = [*{id(matrix): matrix for _, _, matrix in predictor.blocks}.values(), *predictor.offsets]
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
