"""Normal vectors that must lie in a subspace, by conditioning on the constraints (Rue and Held 2005, 2.3.3).

A vector keeps all its coordinates. Its part across the subspace is independent noise that nothing reads, so
maps stay bijections, and densities integrate to those on the subspace.
"""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.linalg.cholesky import Cholesky, any_width
from pytulpa.linalg.pattern import Pattern


@dataclass(frozen=True, eq=False)
class Subspace:
    """Vectors are (size, ...)."""

    normals: Floats  # (constraints, size), orthonormal
    slack: float  # the SD of the noise along each

    def coordinates(self, x: Floats) -> Floats:
        return self.normals @ x if x.ndim < 3 else np.tensordot(self.normals, x, 1)

    def vector(self, coordinates: Floats) -> Floats:
        return np.tensordot(self.normals.T, coordinates, 1)

    def across(self, x: Floats) -> Floats:
        """Laid out in memory as `x` is, which makes their difference several times quicker."""
        coordinates = self.coordinates(x)
        if x.ndim == 2 and x.strides[0] < x.strides[1]:
            return np.dot(coordinates.T, self.normals).T
        return self.vector(coordinates)

    def project(self, x: Floats) -> Floats:
        return np.subtract(x, across := self.across(x), out=across)


class ConditionedCholesky(Cholesky):
    """P need be positive definite only within rounding. The methods are those of the conditioned normal."""

    def __init__(self, pattern: Pattern, entries: Floats, subspace: Subspace) -> None:
        super().__init__(pattern, entries)
        self.subspace = subspace
        whitened = super().pull_back(subspace.normals.T[..., None].repeat(self.batch, axis=2))
        axes, triangle = np.linalg.qr(np.nan_to_num(whitened.transpose(2, 0, 1), posinf=0, neginf=0))
        sizes = np.einsum("bii->bi", triangle)
        self._axes = axes * np.where(sizes < 0, -1.0, 1.0)[:, None]  # so that they vary smoothly with P
        self._log_change = np.log(subspace.slack / np.abs(sizes)).sum(axis=1)

    def _along(self, z: Floats) -> Floats:
        return (self._axes.mT @ z.transpose(2, 0, 1)).transpose(1, 2, 0)

    def _noise(self, along: Floats) -> Floats:
        if self.batch == 1:
            return np.dot(self._axes[0], along[..., 0])[..., None]
        return (self._axes @ along.transpose(2, 0, 1)).transpose(1, 2, 0)

    @property
    def log_det(self) -> Floats:
        return super().log_det + self._log_change

    @any_width
    def colour(self, z: Floats) -> Floats:
        along, space = self._along(z), self.subspace
        x = super().colour(z - self._noise(along))
        return np.add(x, space.vector(space.slack * along - space.coordinates(x)), out=x)

    @any_width
    def whiten(self, x: Floats) -> Floats:
        space = self.subspace
        return super().whiten(space.project(x)) + self._noise(space.coordinates(x) / space.slack)

    @any_width
    def pull_back(self, gradient: Floats) -> Floats:
        space = self.subspace
        free = super().pull_back(space.project(gradient))
        return free + self._noise(space.slack * space.coordinates(gradient) - self._along(free))

    def probe(self, noise: Floats) -> tuple[Floats, Floats]:
        return super().colour(noise), super().colour(self._axes.transpose(1, 2, 0))

    def marginal_factor(self, count: int) -> Floats:
        units = np.zeros((self.pattern.size, count, self.batch))
        units[self.pattern.order[self.pattern.size - count :], np.arange(count)] = 1
        # The inverse of the covariance's upper triangular root, which QR gives in the reverse order.
        root = np.linalg.qr(self.pull_back(units)[:, ::-1].transpose(2, 0, 1), mode="r")
        root = root * np.sign(np.einsum("bii->bi", root))[..., None]
        return np.linalg.inv(np.nan_to_num(root) + 1e-300 * np.eye(count))[:, ::-1, ::-1].transpose(1, 2, 0)
