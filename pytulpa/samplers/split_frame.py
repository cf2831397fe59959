"""A frame in two parts: a few *held* coordinates, dear to change, and noise that is cheap given them."""

from abc import abstractmethod
from typing import Protocol

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.samplers.frame import Frame, Gradient
from pytulpa.samplers.mixture import Mixture

_NUDGE = 1e-5
_SMOOTHING = 0.1  # the step over which the held map's slope, which has jumps, is differenced


class NoiseMap(Protocol):
    """The map of the noise, (size, particles), for each particle's held coordinates."""

    def forward(self, z: Floats) -> tuple[Floats, Floats]:
        """Give theta, and the log of the Jacobian's determinant."""

    def prior_shares(self) -> Floats:
        """Roughly the prior's part of the precision along each coordinate."""


class GivenHeld(NoiseMap, Protocol):
    def inverse(self, theta: Floats) -> Floats: ...

    def pull_back(self, z: Floats, gradient: Floats) -> Floats:
        """Turn the gradient of a log density in theta's leading coordinates into that in the noise."""


class SplitFrame(Frame):
    """z is the noise and then the held coordinates, which give theta's last ones."""

    n_noise: int
    held_reference: Mixture
    block: int  # how many particles to work on at once
    cost: float  # rough seconds a particle, for `given` and one `forward`
    log_mass: float  # roughly, of the mode that it was fitted to
    rivals: tuple["SplitFrame", ...] = ()  # the frames of other modes
    n_global: int  # the noise's last coordinates, which every row informs
    may_have_tails: bool  # heavier than normal ones, in those coordinates
    n_exact: int  # the noise's first coordinates, which `exactly_given` maps to their own posterior
    exact_cost: float
    needs_exact: bool  # without that map, some of the posterior might never be reached

    @abstractmethod
    def forward_held(self, held: Floats) -> tuple[Floats, Floats]:
        """Give theta's last coordinates, and the log of the Jacobian's determinant."""

    @abstractmethod
    def inverse_held(self, values: Floats) -> Floats: ...

    @abstractmethod
    def given(self, values: Floats, sharpening: float = 0.0) -> GivenHeld:
        """At these last coordinates of theta, with the temperature raised by the small share `sharpening`."""

    @abstractmethod
    def exactly_given(self, values: Floats, sharpening: float = 0.0) -> NoiseMap: ...

    @abstractmethod
    def rescaled(self, rng: np.random.Generator, theta: Floats, steps: Floats) -> tuple[Floats, Floats]:
        """Multiply some SDs, and the values that they govern, by exp(`steps`). Also give the log Jacobian."""

    @abstractmethod
    def log_affinity(self, theta: Floats) -> Floats:
        """A rough log density of this mode, by which points are shared out among rivals."""

    def _blocks(self, count: int) -> list[slice]:
        return [slice(start, start + self.block) for start in range(0, count, self.block)]

    def forward(self, z: Floats) -> tuple[Floats, Floats]:
        (values, log_det), theta = self.forward_held(z[:, self.n_noise :]), np.empty(z.shape)
        for part in self._blocks(len(z)):
            theta[part], own = self.given(values[part]).forward(z[part, : self.n_noise].T.copy())
            log_det[part] += own
        return theta, log_det

    def inverse(self, theta: Floats) -> Floats:
        values = theta[:, self.n_noise :]
        noise = [self.given(values[part]).inverse(theta[part]).T for part in self._blocks(len(theta))]
        return np.column_stack([np.concatenate(noise), self.inverse_held(values)])

    def force(self, z: Floats, gradient: Gradient) -> Floats:
        return np.concatenate([self._force(z[part], gradient) for part in self._blocks(len(z))])

    def _force(self, z: Floats, gradient: Gradient) -> Floats:
        noise, held, count = z[:, : self.n_noise].T.copy(), z[:, self.n_noise :], z.shape[1] - self.n_noise
        values = self.forward_held(held)[0]
        normal = self.given(values)
        theta, log_det = normal.forward(noise)
        in_theta = gradient(theta)
        in_noise = normal.pull_back(noise, in_theta[:, : self.n_noise]).T
        if not count:
            return in_noise
        # The held coordinates move all the others, through factorisations that differences handle best.
        nudged = (values + _NUDGE * np.eye(count)[:, None]).reshape(-1, count)
        moved, moved_log_det = self.given(nudged).forward(np.tile(noise, count))
        changes = np.vecdot(moved.reshape(count, *z.shape) - theta, in_theta)
        in_values = (changes + moved_log_det.reshape(count, -1) - log_det).T / _NUDGE
        around = held + _SMOOTHING * np.concatenate([np.eye(count), -np.eye(count)])[:, None]
        values, log_det = self.forward_held(around.reshape(-1, count))
        heights = np.vecdot(values.reshape(around.shape), in_values) + log_det.reshape(2 * count, -1)
        return np.column_stack([in_noise, (heights[:count] - heights[count:]).T / (2 * _SMOOTHING)])
