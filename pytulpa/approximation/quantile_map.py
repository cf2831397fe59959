"""A monotone map from the standard normal to a density known on a grid."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.imports import scipy

_DEPTH = 18.0  # nats below the peak at which a density is taken to have ended
_CELLS = 24  # at least this many across the support
_SUBDIVISIONS = 4


def explore(profile: Callable[[Floats], Floats], grid: Floats) -> tuple[Floats, Floats]:
    """Extend and refine `grid` until it resolves the log density in the first column of `profile`."""
    table, fresh, grid = None, np.unique(grid), np.empty(0)
    for _ in range(16):
        rows = profile(fresh)
        rows[~np.isfinite(rows[:, 0]), 0] = -np.inf
        grid, order = np.unique(np.append(grid, fresh), return_index=True)
        table = (rows if table is None else np.vstack([table, rows]))[order]
        live = table[:, 0] > table[:, 0].max() - _DEPTH
        gaps, touching = np.diff(grid), live[:-1] | live[1:]
        coarse = touching & (gaps > gaps[touching].sum() / _CELLS)
        inner = grid[:-1][coarse, None] + gaps[coarse, None] * np.array([0.25, 0.5, 0.75])
        reach = min(grid[-1] - grid[0], 30.0) * np.array([0.1, 0.2, 0.4, 0.8])
        fresh = np.concatenate(
            [inner.ravel(), (grid[0] - reach)[: 4 * live[0]], (grid[-1] + reach)[: 4 * live[-1]]]
        )
        if not len(fresh):
            break
    assert table is not None
    return grid, table


@dataclass(frozen=True, eq=False)
class QuantileMap:
    """Piecewise linear between knots, and linear beyond them."""

    z: Floats
    x: Floats

    @classmethod
    def fit(cls, grid: Floats, table: Floats) -> tuple["QuantileMap", Floats]:
        """Fit to the log density in the first column of `table`. Also give its other columns at the knots."""
        log_density = np.maximum(table[:, 0] - table[:, 0].max(), -_DEPTH - 2)
        live = np.flatnonzero(log_density > -_DEPTH)
        first, last = max(live[0] - 1, 0), min(live[-1] + 1, len(grid) - 1)
        position = np.linspace(first, last, (last - first) * _SUBDIVISIONS + 1)
        cell = np.minimum(position.astype(int), last - 1)
        columns = np.column_stack([grid, log_density, table[:, 1:]])
        fine = columns[cell] + (position - cell)[:, None] * (columns[cell + 1] - columns[cell])
        x, density = fine[:, 0], np.exp(fine[:, 1])
        mass = np.diff(x) * (density[:-1] + density[1:]) / 2
        mass = np.concatenate([2 * mass[:1], mass, 2 * mass[-1:]])
        mass = np.maximum(mass / mass.sum(), 1e-13)
        below, above = np.cumsum(mass)[:-1] / mass.sum(), np.cumsum(mass[::-1])[::-1][1:] / mass.sum()
        z = np.where(below < above, scipy.special.ndtri(below), -scipy.special.ndtri(above))
        return cls(z, x), fine[:, 2:]

    @functools.cached_property
    def _log_slope(self) -> Floats:
        return np.log(np.diff(self.x) / np.diff(self.z))

    @functools.cached_property
    def _bend(self) -> tuple[Floats, Floats]:
        """The cells' middles, and the derivative of the log slope there."""
        middle = (self.z[:-1] + self.z[1:]) / 2
        return middle, np.gradient(self._log_slope, middle)

    def _cell(self, knots: Floats, values: Floats) -> tuple[Ints, Floats]:
        cell = np.searchsorted(knots[1:-1], values)
        return cell, (values - knots[cell]) / (knots[cell + 1] - knots[cell])

    def forward(self, z: Floats) -> tuple[Floats, Floats]:
        """Give x, and the log of its slope."""
        cell, within = self._cell(self.z, z)
        return self.x[cell] + within * (self.x[cell + 1] - self.x[cell]), self._log_slope[cell]

    def inverse(self, x: Floats) -> Floats:
        cell, within = self._cell(self.x, x)
        return self.z[cell] + within * np.diff(self.z)[cell]

    def force(self, z: Floats, gradient: Floats) -> Floats:
        """Turn the gradient of a log density of x into that of z, smoothing the slope's jumps."""
        slope = np.exp(self._log_slope[self._cell(self.z, z)[0]])
        return gradient * slope + np.interp(z, *self._bend, left=0, right=0)

    def interpolate(self, table: Floats, z: Floats) -> Floats:
        """The rows of a table of knots at `z`, held constant beyond the ends."""
        cell, within = self._cell(self.z, z)
        return table[cell] + np.clip(within, 0, 1)[:, None] * (table[cell + 1] - table[cell])

    def slope_of(self, table: Floats, z: Floats) -> Floats:
        """The derivative of `interpolate`."""
        cell, within = self._cell(self.z, z)
        inside = (within >= 0) & (within <= 1)
        return (table[cell + 1] - table[cell]) * (inside / (self.z[cell + 1] - self.z[cell]))[:, None]
