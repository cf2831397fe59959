"""A few points that stand in for all the draws, where there are so many rows that each barely varies.

Across a narrow, normal posterior a smooth function is nearly linear, so central differences along each axis
give its mean and variance (Norgaard, Poulsen and Ravn 2000). Each row is checked, and any that fails is left
to the draws.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints

FEWEST_ROWS = 50_000  # of a fit, for its draws to be outlined. With fewer, all the draws take under a second
_SAVING = 3  # the least ratio of draws to points
_SKEWED, _PEAKED = 4.5, 5.5  # standard errors of a normal sample's skewness and kurtosis
_ABNORMAL_SHARE = 0.05  # of a row's variance, that may come from axes which are not normal
_LEAST_VARIANCE = 1e-24  # beside a squared value, below which differences are rounding


@dataclass(frozen=True, eq=False)
class Moments:
    mean: Floats
    variance: Floats  # with the draws' divisor, their number
    bend: Floats  # what curvature adds to the mean
    normal: Bools  # whether it is only along normal axes that the function varies


@dataclass(frozen=True, eq=False)
class Outline:
    """The points are the draws' mean, and then one SD up each axis, and one SD down."""

    coefficients: Floats
    aux: Floats
    abnormal: Bools  # the axes along which the draws are not normal

    @classmethod
    def of(cls, coefficients: Floats, aux: Floats) -> "Outline | None":
        """From draws. None if it would save little."""
        free, size = len(aux) > 1, coefficients.shape[1]
        draws = np.column_stack([coefficients, aux]) if free else coefficients
        (count, dim), mean = draws.shape, draws.mean(axis=0)
        if not dim or _SAVING * (2 * dim + 1) > count or not np.isfinite(mean).all():
            return None
        # A triangular root gives a rare level's coefficient an axis that moves few other rows.
        unit, root = np.linalg.qr((draws - mean) / math.sqrt(count))
        z = unit * math.sqrt(count)
        abnormal = np.abs((z**3).mean(axis=0)) > _SKEWED * math.sqrt(6 / count)
        abnormal |= np.abs((z**4).mean(axis=0) - 3) > _PEAKED * math.sqrt(24 / count)
        points = np.vstack([mean, mean + root, mean - root])
        return cls(points[:, :size].copy(), points[:, size:].copy() if free else aux, abnormal)

    def moments(self, values: Floats) -> Moments:
        """From a function's values at the points, which are on the first axis."""
        dim = len(self.abnormal)
        slopes, bend = values[1 : dim + 1] - values[dim + 1 :], values[1:].sum(axis=0) / 2 - dim * values[0]
        variance = np.einsum("d...,d...->...", slopes, slopes) / 4 + 2 * bend**2
        doubtful = np.square(slopes[self.abnormal]).sum(axis=0) / 4 + 2 * bend**2 * self.abnormal.any()
        normal = (doubtful < _ABNORMAL_SHARE * variance) & (variance > _LEAST_VARIANCE * (1 + values[0] ** 2))
        return Moments(values[0] + bend, variance, bend, normal)


@dataclass(frozen=True, eq=False)
class Outlined:
    """A pointwise log-likelihood that can also be had at other points than these draws."""

    at: Callable[[Ints | slice, Floats, Floats], Floats]  # takes columns, coefficients and `aux`
    coefficients: Floats
    aux: Floats

    def __call__(self, columns: Ints) -> Floats:
        return self.at(columns, self.coefficients, self.aux)
