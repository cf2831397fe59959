"""Reciprocal importance sampling (Gelfand and Dey 1994), truncated as Geweke (1999) proposed.

For any density g inside the posterior's support, 1 / evidence is the posterior mean of
g / (likelihood x prior). A normal cut off where the draws thin out keeps that ratio bounded.
"""

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.criteria.gaussian import Gaussian
from pytulpa.imports import scipy

_FOLDS, _RUNS = 10, 50
_MASS_POINTS = 4000
_GAP = 3  # a stretch where the normal expects this many times the draws that are there


def reciprocal_log_ratios(draws: Floats, log_joint: Floats, mass: float) -> Floats | None:
    """Give log(g / joint) at each draw, -inf outside g, or None if the draws admit no normal fit.

    g is a normal within the ellipsoid that holds `mass` of it. No draw is scored by a g fitted to itself.
    """
    n_draws, dimension = draws.shape
    # Runs of neighbours, and repeats of one draw, stay in one fold.
    _, first, same = np.unique(draws, axis=0, return_index=True, return_inverse=True)
    folds = (first[same.ravel()] * _RUNS // n_draws) % _FOLDS
    radius = scipy.special.chdtri(dimension, 1 - mass)
    rng = np.random.default_rng(0)
    ratios = np.empty(n_draws)
    for fold in np.unique(folds):
        held = folds == fold
        normal = Gaussian.fit(draws[~held])
        if normal is None:
            return None
        noise = rng.standard_normal((_MASS_POINTS, dimension))
        trial = normal.mean + noise[np.vecdot(noise, noise) < radius] @ normal.factor.T
        allowed = _among(draws[~held], np.vstack([trial, draws[held]]))
        kept = mass * allowed[: len(trial)].mean()
        if not kept:
            return None
        distance = normal.squared_distance(draws[held])
        log_ratio = normal.log_density(distance) - np.log(kept) - log_joint[held]
        ratios[held] = np.where((distance < radius) & allowed[len(trial) :], log_ratio, -np.inf)
    return ratios


def _among(draws: Floats, points: Floats) -> Bools:
    """Mark the points that lie neither beyond the draws nor in a gap between their modes."""
    known, asked = _projections(draws), _projections(points)
    n_bins = min(len(draws) // 20, 50)
    edges = np.quantile(known, np.linspace(0, 1, n_bins + 1), axis=0)
    allowed = ((asked >= edges[0]) & (asked <= edges[-1])).all(axis=1)
    expected = np.diff(scipy.special.ndtr((edges - known.mean(axis=0)) / known.std(axis=0)), axis=0)
    for gap, column in np.argwhere(expected > _GAP / n_bins):
        allowed &= (asked[:, column] <= edges[gap, column]) | (asked[:, column] >= edges[gap + 1, column])
    return allowed


def _projections(points: Floats) -> Floats:
    """Give what supports usually bound: each parameter, their sum (a simplex) and their steps (an order)."""
    return np.column_stack([points, points.sum(axis=1), np.diff(points, axis=1)])
