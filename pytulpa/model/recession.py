"""Whether linear inequalities ``A d >= 0`` hold for any direction d other than zero.

By Stiemke's lemma they do not if A has full column rank and some positive weights give its rows a sum of
zero. Newton's method mostly finds such weights, or a direction, in a few steps. A linear program settles
the other cases.
"""

import numpy as np

from pytulpa.arrays import Floats, qr_root
from pytulpa.imports import importing, scipy
from pytulpa.linalg.geometry import aliased_columns

_NEWTON_STEPS = 20
_WORST_CONDITION = 1e10
_STILL = 1e-4  # on the scale of the logistic loss
_MOST_FOR_SPARSITY = 100  # columns; beyond this, any direction that separates will do


def free_directions(constraints: Floats) -> Floats:
    """Give (directions, columns): some that satisfy every row of `constraints`, or none if there is none."""
    width = constraints.shape[1]
    constraints = constraints[constraints.any(axis=1)]
    if not len(constraints):
        return np.eye(width)
    sizes = np.linalg.norm(constraints, axis=0)
    sizes[sizes == 0] = 1
    scaled = constraints / sizes
    root = qr_root(scaled)
    if (aliased := aliased_columns(root)).any():
        null = -np.eye(width)[aliased]
        null[:, ~aliased] = np.linalg.lstsq(root[:, ~aliased], root[:, aliased], rcond=1e-14)[0].T
        return _tidied(null) / sizes
    basis = scipy.linalg.solve_triangular(root, np.eye(width))
    rows = scaled @ basis
    lengths = np.linalg.norm(rows, axis=1)
    real = lengths > 1e-13 * lengths.max()  # centring leaves rounding where it should leave zero
    rows = rows[real] / lengths[real, None]
    found = _by_newton(rows)
    # Where every row is separated there are many directions, and one with few columns explains most.
    if found is None or (len(found) and width <= _MOST_FOR_SPARSITY and (rows @ found[0] > _STILL).all()):
        sparsest = _sparsest(rows, basis)
        found = sparsest if found is None or len(sparsest) else found
    return _tidied(found @ basis.T) / sizes


def _tidied(directions: Floats) -> Floats:
    sizes = np.abs(directions)
    return np.where(sizes > 1e-13 * sizes.max(axis=1, keepdims=True), directions, 0.0)


def _by_newton(rows: Floats) -> Floats | None:
    """Descend the logistic loss until it proves that there is a direction, or none. None if it cannot."""
    point = np.zeros(rows.shape[1])
    for _ in range(_NEWTON_STEPS):
        margins = rows @ point
        if (margins > _STILL).all():
            return point[None]
        wrong, right = scipy.special.expit(-margins), scipy.special.expit(margins)
        values, vectors = np.linalg.eigh((rows.T * (wrong * right)) @ rows)
        if not values[0] * _WORST_CONDITION > values[-1]:
            break
        step = vectors @ (wrong @ rows @ vectors / values)
        moves = rows @ step
        # The weights wrong * (1 - right * moves) sum the rows to zero. A half allows for rounding.
        if (right * moves).max() < 0.5:
            return np.empty((0, len(point)))
        # Under partial separation the steps come to move the separated rows alone.
        if moves.min() > -_STILL and (still := moves < 100 * _STILL).any():
            _, singular, axes = np.linalg.svd(qr_root(rows[still]))
            null = axes[np.count_nonzero(singular > 1e-11) :]
            if (rows[~still] @ (direction := null @ step @ null) > _STILL).all():
                return direction[None]
        point = point + step
    return None


def _sparsest(rows: Floats, basis: Floats) -> Floats:
    """Minimise the sum of ``|basis @ d|``, so that the answer names few columns."""
    with importing:
        from scipy.optimize import linprog

    height, width = rows.shape
    basis, unit = basis / np.abs(basis).max(), np.eye(width)
    result = linprog(
        np.repeat([0.0, 1.0], width),
        A_ub=np.block([[-rows, np.zeros((height, width))], [basis, -unit], [-basis, -unit]]),
        b_ub=np.zeros(height + 2 * width),
        A_eq=np.append(rows.sum(axis=0), np.zeros(width))[None],
        b_eq=[1.0],
        bounds=(None, None),
    )
    return result.x[None, :width] if result.success else np.empty((0, width))
