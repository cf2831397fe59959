"""Weighted sums over the rows of a (particles, rows) tile, with as few logarithms as possible."""

from collections.abc import Callable

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.rows import Rows, per_rows
from pytulpa.threads import BLOCK_SIZE

EXP_LIMIT = 700.0  # exp() of anything nearer to zero is a normal double


def _fold(x: Floats) -> Floats:
    """Multiply the columns in pairs."""
    half = x.shape[1] // 2
    folded = x[:, :half] * x[:, half : 2 * half]
    if x.shape[1] % 2:
        folded[:, 0] *= x[:, -1]
    return folded


def log_sum(x: Floats, weights: Floats) -> Floats:
    """log(x) @ weights, for x >= 0, which it may overwrite. Equal weights need only logs of products."""
    if x.size >= 4096 and len(weights) >= 16 and weights.min() == weights.max():
        logs = np.log(_fold(_fold(_fold(_fold(x)))))
        total = logs @ weights[: logs.shape[1]]
        if not np.abs(logs, out=logs).max() < EXP_LIMIT:
            lost = ~(logs.max(axis=1) < EXP_LIMIT)
            total[lost] = np.log(x[lost]) @ weights
        return total
    return np.log(x, out=x) @ weights


def softplus_in_place(x: Floats) -> Floats:
    """log(1 + exp(x)), to an absolute error of one rounding."""
    excess = None
    if not x.max(initial=0) < EXP_LIMIT:
        excess = np.maximum(x - EXP_LIMIT, 0)
        np.minimum(x, EXP_LIMIT, out=x)
    np.exp(x, out=x)
    x += 1
    np.log(x, out=x)
    return x if excess is None else np.add(x, excess, out=x)


def softplus_sum(x: Floats, weights: Floats) -> Floats:
    """log(1 + exp(x)) @ weights. Overwrites x."""
    total = 0.0
    if not x.max(initial=0) < 40:  # beyond this, products of sixteen factors may overflow
        total = (x @ weights + np.abs(x, out=x) @ weights) / 2
        np.negative(np.minimum(x, 50, out=x), out=x)
    np.exp(x, out=x)
    x += 1
    return total + log_sum(x, weights)


def in_blocks(function: Callable[[Floats], Floats], values: Floats, weights: Floats, height: int) -> Floats:
    """function(values) @ weights, where the function gives `height` rows, a block at a time."""
    width = max(BLOCK_SIZE // max(height, 1), 16)
    total = np.zeros(height)
    for start in range(0, len(values), width):
        total += function(values[start : start + width]) @ weights[start : start + width]
    return total


@per_rows
def weighted_y(rows: Rows) -> Floats:
    return rows.weights * rows.y


@per_rows
def total_weight(rows: Rows) -> float:
    return float(rows.weights.sum())


@per_rows
def log_y(rows: Rows) -> Floats:
    return np.log(rows.precise_y).astype(rows.y.dtype)


@per_rows
def log_y_sum(rows: Rows) -> float:
    return float(log_y(rows) @ rows.weights)


def tally(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct values, and the total weight of each."""
    distinct, which = np.unique(values, return_inverse=True)
    return distinct, np.bincount(which, weights, len(distinct)).astype(weights.dtype)


@per_rows
def distinct_y(rows: Rows) -> tuple[Floats, Floats]:
    return tally(rows.y, rows.weights)
