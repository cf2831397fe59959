"""A covariance matrix as SDs and canonical partial correlations. Roots are (width, width, particles).

The *angles* are the inverse tanh of the partial correlations, which LKJ's prior makes independent.
"""

import math

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.imports import scipy
from pytulpa.linalg import stacks

Pairs = list[tuple[int, int]]  # the row and column of each correlation


def correlation_root(angles: Floats, pairs: Pairs, width: int) -> Floats:
    root = np.zeros((width, width, len(angles)))
    stacks.diagonal(root)[...] = 1
    for (i, j), partial, remaining in zip(pairs, np.tanh(angles.T), 1 / np.cosh(angles.T), strict=True):
        root[i, j] = root[i, i] * partial
        root[i, i] *= remaining
    return root


def sds_and_angles(root: Floats, pairs: Pairs) -> tuple[Floats, Floats]:
    """From any square root. Gram-Schmidt on its rows keeps the digits of a correlation near one."""
    rest, lower = root.copy(), np.zeros_like(root)
    for j in range(len(root)):
        unit = rest[j] / np.linalg.norm(rest[j], axis=0)
        lower[j:, j] = (rest[j:] * unit).sum(axis=1)
        rest[j:] -= lower[j:, j, None] * unit
    angles = [np.arcsinh(lower[i, j] / np.linalg.norm(lower[i, j + 1 :], axis=0)) for i, j in pairs]
    return np.linalg.norm(lower, axis=1).T, np.reshape(angles, (len(pairs), root.shape[2])).T


def _log_sech(angles: Floats) -> Floats:
    return math.log(2) - np.logaddexp(angles, -angles)


def lkj_shapes(pairs: Pairs, width: int, eta: float) -> Floats:
    """Each partial correlation is a symmetric beta on (-1, 1), with this shape."""
    return np.array([eta + (width - 2 - j) / 2 for _, j in pairs])


def lkj_log_density(angles: Floats, shapes: Floats) -> Floats:
    constant = (1 - 2 * shapes) * math.log(2) - scipy.special.betaln(shapes, shapes)
    return _log_sech(angles) @ (2 * shapes) + constant.sum()


def log_volume(sds: Floats, angles: Floats, pairs: Pairs) -> Floats:
    """The log Jacobian, but for a constant, from log SDs and angles to the entries of a full covariance."""
    width = sds.shape[1]
    return (width + 1) * np.log(sds).sum(axis=1) + _log_sech(angles) @ np.array([width - j for _, j in pairs])
