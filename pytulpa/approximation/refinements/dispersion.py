"""A frame that follows one dispersion parameter, which sets how tightly the coefficients are held."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.quantile_map import QuantileMap, explore
from pytulpa.arrays import Floats
from pytulpa.samplers.frame import Frame, Gradient
from pytulpa.samplers.shape import Shape


@dataclass(frozen=True, eq=False)
class DispersionFrame(Frame):
    """The last coordinate follows its approximate marginal, and the coefficients are normal given it.

    This removes the funnel, and for a Gaussian response with normal priors it is exact.
    """

    marginal: QuantileMap
    table: Floats  # (knots, 2 p): the means along `axes`, then the logs of the SDs
    rotation: Floats  # aligns z with `axes`, so that z means much the same at every temperature
    axes: Shape
    prior_share: Floats  # of the precision along each axis, at the centre

    def _conditional(self, last: Floats) -> tuple[Floats, Floats]:
        return _halves(self.marginal.interpolate(self.table, last))

    def forward(self, z: Floats) -> tuple[Floats, Floats]:
        last, log_slope = self.marginal.forward(z[:, -1])
        mean, log_sd = self._conditional(z[:, -1])
        coefficients = self.axes.colour(mean + np.exp(log_sd) * (z[:, :-1] @ self.rotation))
        return np.column_stack([coefficients, last]), log_slope + log_sd.sum(axis=1) + self.axes.log_det

    def inverse(self, theta: Floats) -> Floats:
        last = self.marginal.inverse(theta[:, -1])
        mean, log_sd = self._conditional(last)
        return np.column_stack(
            [(self.axes.whiten(theta[:, :-1]) - mean) / np.exp(log_sd) @ self.rotation.T, last]
        )

    def force(self, z: Floats, gradient: Gradient) -> Floats:
        in_theta, last = gradient(self.forward(z)[0]), z[:, -1]
        along = self.axes.pull_back(in_theta[:, :-1])
        scaled = along * np.exp(self._conditional(last)[1])
        mean_slope, log_sd_slope = _halves(self.marginal.slope_of(self.table, last))
        through_sd = (scaled * (z[:, :-1] @ self.rotation) + 1) * log_sd_slope
        carried = (along * mean_slope + through_sd).sum(axis=1)
        return np.column_stack(
            [scaled @ self.rotation.T, self.marginal.force(last, in_theta[:, -1]) + carried]
        )

    def controls(self, z: Floats) -> Floats:
        squares, last = (z[:, :-1] @ self.rotation) ** 2 - 1, z[:, -1]
        radial, prior_part, bend = squares.sum(axis=1), squares @ self.prior_share, last**2 - 1
        return np.column_stack([radial, bend, prior_part, last**4 - 6 * last**2 + 3, prior_part * bend, last])


def _halves(table: Floats) -> tuple[Floats, Floats]:
    half = table.shape[1] // 2
    return table[:, :half], table[:, half:]


def dispersion_frame(
    centre: Floats,
    factor: Floats,
    prior_precision: Floats,
    grid: Floats,
    height: Callable[[Floats], Floats],
    gradient: Gradient,
    information: Callable[[Floats], Floats],
) -> DispersionFrame:
    """Tabulate Laplace's approximation over the dispersion, starting from `grid`.

    `factor` is the Cholesky factor of the coefficients' precision at `centre`. The likelihood's part of
    that precision is taken to vary with the dispersion as `information` does.
    """
    whitening = np.linalg.inv(factor)
    share, rotation = np.linalg.eigh(whitening @ prior_precision @ whitening.T)
    share, axes = np.clip(share, 0, 1), Shape(centre[:-1], rotation.T @ whitening)
    at_centre = information(centre[None])

    def profile(last: Floats) -> Floats:
        points = np.column_stack([np.broadcast_to(centre[:-1], (len(last), len(share))), last])
        relative = np.nan_to_num(information(points) / at_centre, nan=1.0)
        precision = share + np.clip(relative, 1e-60, 1e60)[:, None] * (1 - share)
        step = np.nan_to_num(axes.pull_back(gradient(points)[:, :-1]) / precision, posinf=0, neginf=0)
        stayed, moved = np.split(height(np.vstack([points, np.column_stack([axes.colour(step), last])])), 2)
        step[~(moved >= stayed)] = 0
        log_sd = -np.log(precision) / 2
        return np.column_stack([np.fmax(stayed, moved) + log_sd.sum(axis=1), step, log_sd])

    marginal, table = QuantileMap.fit(*explore(profile, grid))
    return DispersionFrame(marginal, table, rotation, axes, share)
