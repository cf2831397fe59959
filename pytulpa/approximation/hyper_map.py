"""A map from near-normal coordinates to the hyperparameters, whose marginal has long tails and bends."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pytulpa.approximation.charts import StatedChart
from pytulpa.approximation.quantile_map import QuantileMap
from pytulpa.arrays import Bools, Floats
from pytulpa.samplers.adaptation import adapt, defensive
from pytulpa.samplers.arms import likely_directions
from pytulpa.samplers.mixture import Mixture
from pytulpa.samplers.shape import Shape

LogDensity = Callable[[Floats], Floats]

_FLOOR, _FLOOR_SD = 0.03, 1.5
_BODY = 2.0  # SDs
_REACH = 16.0  # SDs of the normal at the mode
_PILOT, _PILOT_AN_AXIS, _MOST_ROUNDS, _GOOD_SHARE = 300, 50, 14, 0.75
_PILOT_SECONDS, _LARGEST_PILOT = 2e-3, 1500  # for a round


def _with_floor(grid: Floats, heights: Floats) -> Floats:
    """Blend in a wide normal, so that no fault in the surrogate can take an interval from the proposal."""
    both, cells = np.array([heights, -((grid / _FLOOR_SD) ** 2) / 2]), np.gradient(grid)
    densities = np.nan_to_num(np.exp(both - both.max(axis=1, keepdims=True)))
    return np.log([1 - _FLOOR, _FLOOR] / (densities @ cells + 1e-300) @ densities)


def _with_open_tails(profile: QuantileMap) -> QuantileMap:
    """A profile may end where the marginal does not, so beyond its body the map keeps at least unit slope."""
    ends = np.array([-_BODY, _BODY])
    (x, log_slope), inside = profile.forward(ends), np.abs(profile.z) < _BODY - 0.01
    beyond = x + np.sign(ends) * np.exp(np.maximum(log_slope, 0))
    return QuantileMap(
        np.concatenate([[-_BODY - 1, -_BODY], profile.z[inside], [_BODY, _BODY + 1]]),
        np.concatenate([[beyond[0], x[0]], profile.x[inside], [x[1], beyond[1]]]),
    )


@dataclass(frozen=True, eq=False)
class HyperMap:
    """Along each of the `axes`, a coordinate follows the density's profile. `reference` has the rest."""

    axes: Shape
    profiles: tuple[QuantileMap, ...]
    reference: Mixture
    chart: StatedChart = field(default_factory=lambda: StatedChart(()))

    @classmethod
    def along(cls, axes: Shape, log_density: LogDensity) -> "HyperMap":
        size = len(axes.mean)
        grid = 2 * np.sinh(np.linspace(-1, 1, 97 if size < 3 else 41) * np.arcsinh(_REACH / 2))
        points = (np.eye(size)[:, None] * grid[:, None]).reshape(size * len(grid), size)
        heights = log_density(axes.colour(points)).reshape(size, -1) if size else ()
        profiles = (QuantileMap.fit(grid, _with_floor(grid, own)[:, None])[0] for own in heights)
        reference = Mixture((Shape.standard(size),))
        return cls(axes, tuple(map(_with_open_tails, profiles)), defensive(reference) if size else reference)

    @classmethod
    def in_chart(cls, chart: StatedChart, axes: Shape, others: Floats) -> "HyperMap":
        """An affine map into the `chart`, with a first reference that is about as wide as a prior.

        It has components at the mode of the `axes`, and at the `others` that stand apart.
        """
        spread, starts = np.linalg.norm(axes.root, axis=0), chart.starts(axes.mean)
        for point in chart.inverse(others):
            if np.abs(starts - point).max(axis=1).min() > 1:
                starts = np.vstack([starts, point])
        for span, _ in chart.parts:
            spread[span] = 1
        own, identity = Shape(starts[0], spread), QuantileMap(np.arange(2.0), np.arange(2.0))
        shapes = tuple(Shape(start, np.ones(len(start))) for start in own.whiten(starts))
        return cls(own, (identity,) * len(spread), Mixture(shapes, (1 / len(shapes),) * len(shapes)), chart)

    def forward(self, z: Floats) -> tuple[Floats, Floats]:
        """Give the hyperparameters, and the log of the Jacobian's determinant."""
        y, log_det = np.empty(z.shape), np.full(len(z), self.axes.log_det)
        for j, profile in enumerate(self.profiles):
            y[:, j], log_slope = profile.forward(z[:, j])
            log_det += log_slope
        hyper, of_chart = self.chart.forward(self.axes.colour(y))
        return hyper, log_det + of_chart

    def inverse(self, hyper: Floats) -> Floats:
        z = self.axes.whiten(self.chart.inverse(hyper))
        for j, profile in enumerate(self.profiles):
            z[:, j] = profile.inverse(z[:, j])
        return z

    def weighted_sample(
        self, rng: np.random.Generator, count: int, log_density: LogDensity
    ) -> tuple[Floats, Floats, Floats]:
        """Hyperparameters from the reference, their log densities, and their log importance weights."""
        z = self.reference.sample(rng, count) if self.profiles else np.empty((count, 0))
        hyper, log_det = self.forward(z)
        return hyper, (heights := log_density(hyper)), heights + log_det - self.reference.log_density(z)

    def adapted(self, log_density: LogDensity, cost: float, scales: Bools, minor: bool = False) -> "HyperMap":
        """Refit the reference to the whole density, which takes about `cost` seconds a point."""

        def of_z(z: Floats) -> Floats:
            hyper, log_det = self.forward(z)
            return log_density(hyper) + log_det

        count = max(
            _PILOT + _PILOT_AN_AXIS * len(self.profiles), min(int(_PILOT_SECONDS / cost), _LARGEST_PILOT)
        )
        towards = likely_directions(self.axes.stretch(np.eye(len(scales))), scales)
        rounds = 2 if minor else _MOST_ROUNDS
        found = adapt(
            np.random.default_rng(0), self.reference, of_z, of_z, towards, count, rounds, _GOOD_SHARE
        )
        return HyperMap(self.axes, self.profiles, found.proposal, self.chart)
