"""A map from near-normal coordinates to the hyperparameters, whose marginal has long tails and bends."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pytulpa.approximation.bend import Bend
from pytulpa.approximation.charts import StatedChart
from pytulpa.approximation.quantile_map import QuantileMap
from pytulpa.arrays import Floats
from pytulpa.samplers.adaptation import adapt
from pytulpa.samplers.mixture import Mixture
from pytulpa.samplers.shape import Shape

LogDensity = Callable[[Floats], Floats]

_REACH = 16.0  # SDs of the normal at the mode
_PILOT, _PILOT_AN_AXIS, _MOST_ROUNDS = 300, 50, 7


@dataclass(frozen=True, eq=False)
class HyperMap:
    """Along each of the `axes`, a coordinate follows the density's profile. `reference` has the rest."""

    axes: Shape
    profiles: tuple[QuantileMap, ...]
    reference: Mixture
    chart: StatedChart = field(default_factory=lambda: StatedChart(()))
    bend: Bend | None = None

    @classmethod
    def along(cls, axes: Shape, log_density: LogDensity, bent: bool = False) -> "HyperMap":
        size = len(axes.mean)
        grid = 2 * np.sinh(np.linspace(-1, 1, 97 if size < 3 else 41) * np.arcsinh(_REACH / 2))
        points = (np.eye(size)[:, None] * grid[:, None]).reshape(size * len(grid), size)
        bend = Bend.traced(size, lambda y: log_density(axes.colour(y))) if bent else None
        if bend:
            points[: len(grid)] += bend.offset(points[: len(grid)])
        heights = log_density(axes.colour(points)).reshape(size, -1) if size else ()
        profiles = (
            QuantileMap.fit(grid, (own if own.max() > -np.inf else -(grid**2) / 2)[:, None])[0]
            for own in heights
        )
        return cls(axes, tuple(profiles), Mixture((Shape.standard(size),)), bend=bend)

    @classmethod
    def in_chart(cls, chart: StatedChart, axes: Shape) -> "HyperMap":
        """An affine map into the `chart`, with a first reference that is about as wide as a prior."""
        spread, starts = np.linalg.norm(axes.root, axis=0), chart.starts(axes.mean)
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
        hyper, of_chart = self.chart.forward(self.axes.colour(y + self.bend.offset(y) if self.bend else y))
        return hyper, log_det + of_chart

    def inverse(self, hyper: Floats) -> Floats:
        z = self.axes.whiten(self.chart.inverse(hyper))
        if self.bend:
            z = z - self.bend.offset(z)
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
        """Refit the reference to the whole density."""

        def of_z(z: Floats) -> Floats:
            hyper, log_det = self.forward(z)
            return log_density(hyper) + log_det

        count = _PILOT + _PILOT_AN_AXIS * len(self.profiles)
        found = adapt(np.random.default_rng(0), self.reference, of_z, count, _MOST_ROUNDS)
        return HyperMap(self.axes, self.profiles, found.proposal, self.chart, self.bend)
