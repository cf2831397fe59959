"""A monotone map that gives each standard normal coordinate a skewness and a kurtosis at unit variance.

It is ``z + bend * r + waist * 3 z / r`` for ``r = sqrt(z^2 + 9)``, standardised. Unlike Cornish and Fisher's
polynomial it ends in straight lines, so its tails are normal, as a latent value's are under its prior.
"""

import functools

import numpy as np

from pytulpa.arrays import Floats

_WIDTH = 3.0  # of the bend. This fitted groups of counts and of binary rows best
_MOST_BEND, _MOST_WAIST = 0.95, 3.0  # at a bend of 1 the map would stop rising
_SKEWS, _EXCESSES = (
    np.linspace(0, 1.5, 31),
    np.linspace(-1.5, 1.5, 31),
)  # the second is kurtosis - 4/3 skewness^2


@functools.cache
def _parts() -> tuple[Floats, Floats, float]:
    """The three centred terms at Gauss-Hermite nodes, the nodes' weights, and the mean of r."""
    z, weights = np.polynomial.hermite_e.hermegauss(24)
    weights, r = weights / weights.sum(), np.hypot(z, _WIDTH)
    return np.array([z, r - weights @ r, _WIDTH * z / r]), weights, float(weights @ r)


def _rising(shapes: Floats) -> Floats:
    """Keep the bends and waists where the map rises, in place."""
    bend, waist = shapes
    np.clip(bend, -_MOST_BEND, _MOST_BEND, out=bend)
    np.clip(waist, -np.sqrt(_MOST_BEND**2 + 0.02 - bend * bend), _MOST_WAIST, out=waist)
    return shapes


@functools.cache
def _table() -> Floats:
    """The bend and waist for each skewness and excess, by Newton's method."""
    (z, *terms), weights, _ = _parts()
    goals = np.array(np.meshgrid(_SKEWS, _EXCESSES, indexing="ij"))

    def moments(shapes: Floats) -> Floats:
        u = z + np.tensordot(shapes, terms, (0, 0))
        square = u * u
        skewness, variance = square * u @ weights, square @ weights
        return np.array(
            [
                skewness / variance**1.5,
                (square * square @ weights - 4 / 3 * skewness**2 / variance) / variance**2 - 3,
            ]
        )

    shapes = np.zeros_like(goals)
    for _ in range(12):
        here = moments(shapes)
        slopes = (
            np.array([moments(shapes + nudge[:, None, None]) - here for nudge in 1e-5 * np.eye(2)]).T / 1e-5
        )
        steps = np.linalg.solve(slopes, (goals - here).T[..., None])[..., 0].T
        shapes = _rising(shapes + np.clip(steps, -0.3, 0.3))
    return shapes


def shapes_for(skewness: Floats, excess: Floats) -> Floats:
    """The bends and waists, stacked. `excess` is the excess kurtosis, less 4/3 of the squared skewness."""
    places = [
        np.interp(np.nan_to_num(x), grid, np.arange(len(grid)) * (1 - 1e-9))
        for x, grid in ((abs(skewness), _SKEWS), (excess, _EXCESSES))
    ]
    (i, j), (s, t), table = [x.astype(int) for x in places], [x % 1 for x in places], _table()
    shapes = (1 - s) * ((1 - t) * table[:, i, j] + t * table[:, i, j + 1]) + s * (
        (1 - t) * table[:, i + 1, j] + t * table[:, i + 1, j + 1]
    )
    shapes[0] *= np.sign(np.nan_to_num(skewness))
    return shapes


class Skew:
    """Arrays are (coordinates, particles)."""

    def __init__(self, shapes: Floats) -> None:
        terms, weights, self._mean = _parts()
        (self._bend, waist), products = _rising(shapes), terms * weights @ terms.T
        variance = (products[2, 2] * waist + 2 * products[0, 2]) * waist
        variance += products[1, 1] * self._bend**2 + 1
        self._waist, self._shrink = (
            _WIDTH * waist,
            np.reciprocal(np.sqrt(variance, out=variance), out=variance),
        )

    def without(self, coordinates: slice) -> "Skew":
        shapes = np.array([self._bend, self._waist / _WIDTH])
        shapes[:, coordinates] = 0
        return Skew(shapes)

    def _map(self, z: Floats) -> tuple[Floats, Floats]:
        """Give u and its slope."""
        square = z * z + _WIDTH**2
        r = np.sqrt(square)
        ratio = z / r
        slope = self._waist * _WIDTH**2 / np.multiply(square, r, out=square)
        slope += self._bend * ratio
        slope += 1
        slope *= self._shrink
        r -= self._mean
        r *= self._bend
        r += np.multiply(ratio, self._waist, out=ratio)
        r += z
        r *= self._shrink
        return r, slope

    def forward(self, z: Floats) -> tuple[Floats, Floats]:
        """Also give the log of the Jacobian's determinant."""
        u, slope = self._map(z)
        return u, np.log(slope, out=slope).sum(axis=0)

    def inverse(self, u: Floats) -> Floats:
        """Newton's method, which bisects wherever its step would leave the bracket."""
        high = (np.abs(u) / self._shrink + 4 * _WIDTH) / (1 - _MOST_BEND)
        z, low = u.copy(), -high
        for _ in range(100):
            image, slope = self._map(z)
            if not (np.abs(image - u) > 1e-13 * (1 + np.abs(u))).any():
                break
            low, high, z = np.where(image < u, z, low), np.where(image > u, z, high), z + (u - image) / slope
            z = np.where((z < low) | (z > high), (low + high) / 2, z)
        return z

    def force(self, z: Floats, gradient: Floats) -> Floats:
        """Turn the gradient of a log density of u into that of z."""
        inverse_square = 1 / (z * z + _WIDTH**2)
        inverse = np.sqrt(inverse_square)
        cube, ratio = inverse * inverse_square * _WIDTH**2, z * inverse
        slope = self._waist * cube + self._bend * ratio + 1
        cube *= self._bend - 3 * self._waist * ratio * inverse
        cube /= slope
        slope *= self._shrink
        slope *= gradient
        return np.add(slope, cube, out=slope)
