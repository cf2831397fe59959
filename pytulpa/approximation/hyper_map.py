"""A map from near-normal coordinates to the hyperparameters, whose marginal has long tails and bends."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.quantile_map import QuantileMap
from pytulpa.arrays import Floats
from pytulpa.samplers.mixture import Mixture, fit_mixture
from pytulpa.samplers.shape import Shape
from pytulpa.samplers.weights import effective_share, largest_fraction, normalise

LogDensity = Callable[[Floats], Floats]

_REACH = 16.0  # SDs of the normal at the mode
_PILOT, _PILOT_AN_AXIS, _MOST_ROUNDS = 300, 50, 5
_GOOD_SHARE, _DEFENCE = 0.75, 0.1


@dataclass(frozen=True, eq=False)
class HyperMap:
    """Along each of the `axes`, a coordinate follows the density's profile. `reference` has what that leaves."""

    axes: Shape
    profiles: tuple[QuantileMap, ...]
    reference: Mixture

    @classmethod
    def along(cls, axes: Shape, log_density: LogDensity) -> "HyperMap":
        size = len(axes.mean)
        grid = 2 * np.sinh(np.linspace(-1, 1, 97 if size < 3 else 41) * np.arcsinh(_REACH / 2))
        points = (np.eye(size)[:, None] * grid[:, None]).reshape(size * len(grid), size)
        heights = log_density(axes.colour(points)).reshape(size, -1) if size else ()
        profiles = (
            QuantileMap.fit(grid, (own if own.max() > -np.inf else -(grid**2) / 2)[:, None])[0]
            for own in heights
        )
        return cls(axes, tuple(profiles), Mixture((Shape.standard(size),)))

    def forward(self, z: Floats) -> tuple[Floats, Floats]:
        """Give the hyperparameters, and the log of the Jacobian's determinant."""
        y, log_det = np.empty(z.shape), np.full(len(z), self.axes.log_det)
        for j, profile in enumerate(self.profiles):
            y[:, j], log_slope = profile.forward(z[:, j])
            log_det += log_slope
        return self.axes.colour(y), log_det

    def inverse(self, hyper: Floats) -> Floats:
        z = self.axes.whiten(hyper)
        for j, profile in enumerate(self.profiles):
            z[:, j] = profile.inverse(z[:, j])
        return z

    def weighted_sample(
        self, rng: np.random.Generator, count: int, log_density: LogDensity
    ) -> tuple[Floats, Floats]:
        """Draws of z from the reference, and their log importance weights."""
        z = self.reference.sample(rng, count) if self.profiles else np.empty((count, 0))
        hyper, log_det = self.forward(z)
        return z, log_density(hyper) + log_det - self.reference.log_density(z)

    def adapted(self, log_density: LogDensity) -> "HyperMap":
        """Refit the reference by population Monte Carlo, for as long as that pays."""
        rng, size = np.random.default_rng(0), len(self.profiles)
        current, best = self, 0.0
        for _ in range(_MOST_ROUNDS):
            z, log_weights = current.weighted_sample(rng, _PILOT + _PILOT_AN_AXIS * size, log_density)
            share = effective_share(log_weights)
            if share > _GOOD_SHARE or not share:
                break
            weights = normalise(largest_fraction(log_weights, 0.15) * log_weights)[0]
            fitted = fit_mixture(rng, z[weights > 0], weights[weights > 0], several=True)
            current = HyperMap(self.axes, self.profiles, fitted.blend(self.reference, _DEFENCE))
            if share > 0.45 or 0.2 < share < 1.2 * best:
                break
            best = max(best, share)
        return current
