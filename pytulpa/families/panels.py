"""Interpolation of a smooth function that is costly to evaluate."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from pytulpa.arrays import Floats

_NODES = chebyshev.chebpts1(13)
_TO_POWERS = np.linalg.inv(np.vander(_NODES))  # values at the nodes to coefficients, the highest first


class Panels:
    """A polynomial on each panel of a fixed grid, fitted when first needed.

    A value never depends on what else was asked for, or on the order of the calls.
    """

    def __init__(self, function: Callable[[Floats], Floats], width: float) -> None:
        self._function, self._width = function, width
        self._fitted: dict[int, Floats] = {}

    def _coefficients(self, panel: int) -> Floats:
        if panel not in self._fitted:
            values = self._function((panel + (_NODES + 1) / 2) * self._width)
            centre = values[len(values) // 2]
            coefficients = _TO_POWERS @ (values - centre)
            coefficients[-1] += centre
            self._fitted[panel] = coefficients
        return self._fitted[panel]

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        """The function, or its derivative of that order. NaN where x is not finite."""
        finite = np.isfinite(x)
        if not finite.any():
            return np.full(x.shape, np.nan)
        position = np.where(finite, x, x[finite][0]).astype(float) / self._width
        floor = np.floor(position)
        first, span = floor.min(), np.ptp(floor)
        if span < floor.size:
            which = (floor - first).astype(np.intp)
            used = np.bincount(which.ravel()) > 0
            panels, which = np.flatnonzero(used) + first, (np.cumsum(used) - 1).take(which)
        else:
            panels, which = np.unique(floor, return_inverse=True)
        table = np.stack([self._coefficients(int(panel)) for panel in panels], axis=1)
        for _ in range(derivative):
            table = table[:-1] * np.arange(len(table) - 1, 0, -1)[:, None] * (2 / self._width)
        local, total = 2 * (position - floor) - 1, np.zeros(x.shape)
        for coefficients in table:
            total *= local
            total += coefficients.take(which.reshape(x.shape))
        return np.where(finite, total, np.nan)
