"""A normal distribution fitted to draws, whatever the units of their columns."""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.imports import scipy


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The mean, and the lower Cholesky factor of the covariance."""

    mean: Floats
    factor: Floats

    @classmethod
    def fit(cls, draws: Floats) -> "Gaussian | None":
        """Match the moments of (draws, parameters), or give None if they fill fewer dimensions than that."""
        n_draws, dimension = draws.shape
        if n_draws <= dimension or not np.ptp(draws, axis=0).all():
            return None
        mean = draws.mean(axis=0)
        # QR keeps the digits that forming the covariance would lose on nearly collinear columns.
        factor = scipy.linalg.qr(draws - mean, mode="raw")[1].T / math.sqrt(n_draws - 1)
        if (np.abs(factor.diagonal()) < 1e-10 * np.linalg.norm(factor, axis=1)).any():
            return None
        return cls(mean, factor * np.sign(factor.diagonal()))

    def squared_distance(self, points: Floats) -> Floats:
        whitened = scipy.linalg.solve_triangular(self.factor, (points - self.mean).T, lower=True)
        return (whitened**2).sum(axis=0)

    def log_density(self, squared_distance: Floats) -> Floats:
        """Give the log density at points that lie this far from the mean."""
        log_volume = np.log(self.factor.diagonal()).sum() + len(self.mean) / 2 * math.log(2 * math.pi)
        return -squared_distance / 2 - log_volume
