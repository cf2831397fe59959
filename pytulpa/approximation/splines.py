"""Interpolation as weights on the knots, so that one product interpolates any number of tables."""

import functools
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Knots:
    """Rising points. Weights are (len(x), knots), and hold a table constant beyond the ends."""

    points: Floats
    straight: bool = False  # between the knots. A cubic rings where a table changes by large factors

    @functools.cached_property
    def _slopes(self) -> Floats:
        """From the values at the knots to a natural cubic spline's slopes there."""
        unit, gaps = np.eye(len(self.points)), np.diff(self.points)[:, None]
        sums, rises = unit[1:] + unit[:-1], unit[1:] - unit[:-1]
        system = sums.T @ (sums / gaps)
        return np.linalg.solve(system + np.diag(system.diagonal()), 3 * sums.T @ (rises / gaps**2))

    def _cell(self, x: Floats) -> tuple[Ints, Floats, Floats]:
        cell, gaps = np.searchsorted(self.points[1:-1], x), np.diff(self.points)
        return cell, np.clip((x - self.points[cell]) / gaps[cell], 0, 1)[:, None], gaps[cell, None]

    def weights(self, x: Floats) -> Floats:
        if len(self.points) == 1:
            return np.ones((len(x), 1))
        (cell, t, gap), unit = self._cell(x), np.eye(len(self.points))
        if self.straight:
            return (1 - t) * unit[cell] + t * unit[cell + 1]
        rise = t * t * (3 - 2 * t)
        bend = gap * t * (1 - t) * ((1 - t) * self._slopes[cell] - t * self._slopes[cell + 1])
        return (1 - rise) * unit[cell] + rise * unit[cell + 1] + bend
