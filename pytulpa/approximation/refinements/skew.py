"""A monotone map that skews each standard normal coordinate, and keeps its mean and variance.

It is Jones and Pewsey's sinh-arcsinh transform with normal tails: two straight lines, smoothly joined.
"""

import functools

import numpy as np

from pytulpa.arrays import Floats

_JOIN = 4.0  # the square of the half-width of the bend
_MOST_BEND = 0.93  # at 1 the map would stop rising


@functools.cache
def _moments() -> tuple[float, float, Floats, Floats]:
    """The mean and variance of the bent part, and the skewness that each bend gives."""
    z, weights = np.polynomial.hermite_e.hermegauss(40)
    weights, bent = weights / weights.sum(), np.sqrt(z * z + _JOIN)
    mean, bends = float(weights @ bent), np.linspace(-_MOST_BEND, _MOST_BEND, 31)
    u = z + bends[:, None] * (bent - mean)
    return mean, float(weights @ (bent - mean) ** 2), u**3 @ weights / (u**2 @ weights) ** 1.5, bends


class Skew:
    """``(z + bend (sqrt(z^2 + 4) - mean)) / sd``. Arrays are (coordinates, particles)."""

    def __init__(self, bends: Floats) -> None:
        self._mean, variance, *_ = _moments()
        self._bends = np.clip(bends, -_MOST_BEND, _MOST_BEND, out=bends)
        self._shrink = 1 / np.sqrt(1 + variance * bends * bends)

    @staticmethod
    def bends_for(skewness: Floats) -> Floats:
        return np.interp(np.nan_to_num(skewness), *_moments()[2:])

    def forward(self, z: Floats) -> tuple[Floats, Floats]:
        """Also give the log of the Jacobian's determinant."""
        root = np.sqrt(z * z + _JOIN)
        slope = self._bends * z
        slope /= root
        slope += 1
        slope *= self._shrink
        root -= self._mean
        root *= self._bends
        root += z
        root *= self._shrink
        return root, np.log(slope, out=slope).sum(axis=0)

    def inverse(self, u: Floats) -> Floats:
        bends = self._bends
        v, room = u / self._shrink + bends * self._mean, 1 - bends * bends
        return (v - bends * np.sqrt(v * v + _JOIN * room)) / room

    def force(self, z: Floats, gradient: Floats) -> Floats:
        """Turn the gradient of a log density of u into that of z."""
        square = z * z + _JOIN
        ratio = self._bends / np.sqrt(square)
        slope = ratio * z + 1
        square *= slope
        slope *= self._shrink
        slope *= gradient
        slope += _JOIN * ratio / square
        return slope
