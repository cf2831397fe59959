"""The ridge that the other hyperparameters follow as a dispersion shrinks.

A field with a value for each row can stand in for the noise. The others then level off as the noise goes to
zero, so a long thin tail leaves the mode's straight axis, where no profile and no pilot draw would find it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats

_DISTANCES = (1.5, 3.0, 4.5, 6.5, 9.0, 13.0, 20.0)  # SDs of the normal at the mode
_DEEPEST, _NUDGE, _STEPS = 12.0, 0.3, 2  # nats below the mode; and Newton's method at each distance


@dataclass(frozen=True, eq=False)
class Bend:
    """Adds to each coordinate a broken line in the first, below zero. Its Jacobian is one."""

    distances: Floats  # from 0
    offsets: Floats  # (distances, coordinates)

    @classmethod
    def traced(cls, size: int, log_density: Callable[[Floats], Floats]) -> "Bend":
        """`log_density` is of coordinates in which the mode's normal is standard."""
        axes, bend = np.eye(size), cls(np.array([0.0, 0.5]), np.zeros((2, size)))
        nudges, top = _NUDGE * np.vstack([np.zeros(size), axes[1:], -axes[1:]]), log_density(0 * axes[:1])[0]
        for distance in _DISTANCES:
            offset = bend.offset(-distance * axes[:1])[0]
            for _ in range(_STEPS):
                if not np.isfinite(heights := log_density(offset - distance * axes[0] + nudges)).all():
                    return bend
                up, down = np.split(heights[1:] - heights[0], 2)
                offset[1:] += np.clip((up - down) / 2 * _NUDGE / np.maximum(-up - down, _NUDGE**2), -3, 3)
            bend = cls(np.append(bend.distances, distance), np.vstack([bend.offsets, offset]))
            if heights[0] < top - _DEEPEST:
                break
        return bend

    def offset(self, y: Floats) -> Floats:
        distance = np.maximum(-y[:, 0], 0)
        k = np.minimum(self.distances.searchsorted(distance, "right"), len(self.distances) - 1)
        share = (distance - self.distances[k - 1]) / (self.distances[k] - self.distances[k - 1])
        return self.offsets[k - 1] + share[:, None] * (self.offsets[k] - self.offsets[k - 1])
