"""Which columns of the draws a log prior is a function of.

The evidence needs the prior of every parameter. A log prior of the coefficients alone, beside draws that
also hold a dispersion, would give a wrong number with no sign of trouble. Regressing the log prior on the
draws shows the gap.
"""

import math

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.imports import scipy

_MOST_TERMS = 1500
_SPARE_ROWS = 30
_GAIN = 1.5  # leaving out a column that matters multiplies the residual variance by more than this


def columns_in_prior(draws: Floats, log_prior: Floats) -> Bools:
    """Mark the columns that `log_prior` is seen to vary with. A constant log prior is uniform on all."""
    if not np.ptp(log_prior):
        return np.ones(draws.shape[1], dtype=bool)
    scores = (draws - draws.mean(axis=0)) / draws.std(axis=0)
    rows = np.unique(draws, axis=0, return_index=True)[1]
    # Any column can fit a far draw by itself, which would pass for dependence.
    reach = np.abs(scores[rows]).max(axis=1)
    rows = rows[reach <= np.quantile(reach, 0.9)]
    rows = rows[:: math.ceil(len(rows) / (2 * _MOST_TERMS))]
    scores = scores[rows]
    room = min(len(rows) - _SPARE_ROWS, _MOST_TERMS)
    seen, least = np.zeros(draws.shape[1], dtype=bool), math.inf
    for terms in (_quadratic(scores, room), _additive(scores, room)):
        if terms is not None:
            residual, gains = _gains(*terms, log_prior[rows])
            if residual < least / 4:
                seen, least = gains > _GAIN, residual
    return seen


def _quadratic(scores: Floats, room: int) -> tuple[Floats, Bools] | None:
    """Give the terms that fit any normal prior exactly, and which columns each of them uses."""
    dimension = scores.shape[1]
    if dimension * (dimension + 3) // 2 > room:
        return None
    first, second = np.triu_indices(dimension)
    uses = np.eye(dimension, dtype=bool)
    terms = np.hstack([scores, scores[:, first] * scores[:, second]])
    return terms, np.hstack([uses, uses[:, first] | uses[:, second]])


def _additive(scores: Floats, room: int) -> tuple[Floats, Bools] | None:
    """Give a quadratic spline in each column, which fits independent priors closely."""
    dimension = scores.shape[1]
    n_knots = min(room // (2 * dimension) - 2, 12)
    if n_knots < 0:
        return None
    knots = np.quantile(scores, (1 - np.cos(np.linspace(0, np.pi, n_knots + 2)[1:-1])) / 2, axis=0)
    terms = np.hstack([scores, scores**2, *(np.maximum(scores - knot, 0) ** 2 for knot in knots)])
    return terms, np.tile(np.eye(dimension, dtype=bool), n_knots + 2)


def _gains(terms: Floats, uses: Bools, response: Floats) -> tuple[float, Floats]:
    """Give the residual variance, and the factor by which it grows without each column's terms."""
    n_rows, n_terms = terms.shape
    table = np.column_stack([terms, response])
    # A slight ridge keeps terms that repeat one another, as on tied draws, from making this singular.
    ridge = 1e-13 * np.eye(n_terms, n_terms + 1)
    upper = scipy.linalg.qr(np.vstack([table - table.mean(axis=0), ridge]), mode="raw")[1]
    spare = n_rows - n_terms - 1
    variance = upper[-1, -1] ** 2 / spare + (1e-13 * np.abs(response).max()) ** 2
    inverse = scipy.linalg.solve_triangular(upper[:-1, :-1], np.eye(n_terms))
    lost = np.array([np.sum((upper[:-1, -1] @ np.linalg.qr(inverse[used].T)[0]) ** 2) for used in uses])
    return variance, (spare + lost / variance) / (spare + uses.sum(axis=1))
