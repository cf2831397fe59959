"""A frame for coefficients whose heavy-tailed prior the likelihood does not overrule."""

from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.quantile_map import QuantileMap
from pytulpa.arrays import Floats
from pytulpa.imports import scipy
from pytulpa.priors.coefficients import CoefficientPrior
from pytulpa.samplers.frame import Frame, Gradient
from pytulpa.samplers.shape import Shape

# A likelihood narrower than this, in prior widths, outweighs the prior's convexity: there is one light mode.
_OVERRULED = 0.3


@dataclass(frozen=True, eq=False)
class HeavyTailFrame(Frame):
    """Each leading coordinate is the asinh of one coefficient. The others are normal, given those.

    On that scale polynomial tails are exponential, and a narrow peak at the prior's centre is as wide as
    a distant one at the likelihood's. A coordinate that may have both follows a map that covers both.
    """

    centre: Floats
    spread: Floats
    two_peaked: dict[int, QuantileMap]  # these coordinates are mapped before `centre` and `spread` apply
    linear: Shape  # from the sinh of the leading coordinates, and the others, to theta

    def switches(self) -> list[int]:
        return list(self.two_peaked)

    def _unbent(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        leading, log_slope = z[:, : len(self.centre)].copy(), np.zeros(len(z))
        for j, marginal in self.two_peaked.items():
            leading[:, j], own = marginal.forward(z[:, j])
            log_slope += own
        angle = self.centre + self.spread * leading
        return (
            angle,
            self.linear.colour(np.column_stack([np.sinh(angle), z[:, len(self.centre) :]])),
            log_slope,
        )

    def forward(self, z: Floats) -> tuple[Floats, Floats]:
        angle, theta, log_slope = self._unbent(z)
        return theta, log_slope + np.log(np.cosh(angle) * self.spread).sum(axis=1) + self.linear.log_det

    def inverse(self, theta: Floats) -> Floats:
        z, heavy = self.linear.whiten(theta), slice(len(self.centre))
        z[:, heavy] = (np.arcsinh(z[:, heavy]) - self.centre) / self.spread
        for j, marginal in self.two_peaked.items():
            z[:, j] = marginal.inverse(z[:, j])
        return z

    def force(self, z: Floats, gradient: Gradient) -> Floats:
        angle, theta, _ = self._unbent(z)
        force, heavy = self.linear.pull_back(gradient(theta)), slice(len(self.centre))
        force[:, heavy] = (force[:, heavy] * np.cosh(angle) + np.tanh(angle)) * self.spread
        for j, marginal in self.two_peaked.items():
            force[:, j] = marginal.force(z[:, j], force[:, j])
        return force


def heavy_tail_frame(prior: CoefficientPrior, likelihood: Shape) -> HeavyTailFrame | None:
    """Build the frame from a normal fit that the prior barely informs, or give None if none is needed."""
    size, width = len(prior.df), np.sqrt(prior.df[prior.heavy])
    loadings = likelihood.root[:, :size] @ prior.root[prior.heavy].T / width
    # Pivoting takes the loosest coefficient first, and judges each later one given those before it.
    axes, triangle, order = scipy.linalg.qr(loadings, pivoting=True)
    count = int((np.abs(triangle.diagonal()) > _OVERRULED).sum())
    if not count:
        return None
    chosen = order[:count]
    at_peak = (prior.scores(likelihood.mean[:size])[prior.heavy] / width)[chosen]
    sd = np.linalg.norm(loadings[:, chosen], axis=0)
    along = np.linalg.solve(triangle[:count, :count], axes[:, :count].T) @ likelihood.root
    linear = Shape(likelihood.mean - at_peak @ along, np.vstack([along, axes[:, count:].T @ likelihood.root]))
    reach = np.arcsinh(np.abs(at_peak))
    # The prior's centre matters unless the likelihood falls there by far more than the prior rises.
    remote = (at_peak / sd) ** 2 / 2 > 20 + (width[chosen] ** 2 + 2) * reach
    centre = np.where(remote, np.arcsinh(at_peak), np.arcsinh(at_peak) / 2)
    spread = np.where(
        remote, sd / np.hypot(1, at_peak), np.hypot(np.minimum(1.4 / width[chosen], sd), reach / 2)
    )
    two_peaked = {
        int(j): _over_both_peaks(width[chosen[j]] ** 2, at_peak[j], sd[j], centre[j], spread[j])
        for j in np.flatnonzero(~remote & (reach > 1.5) & (np.abs(at_peak) > sd))
    }
    return HeavyTailFrame(centre, spread, two_peaked, linear)


def _over_both_peaks(df: float, peak: float, sd: float, centre: float, spread: float) -> QuantileMap:
    """Mix the prior times a normal likelihood with a standard normal, in case that likelihood is far off."""
    near_peak = (np.arcsinh(peak + sd * np.linspace(-5, 5, 41)) - centre) / spread
    grid = np.union1d(np.linspace(-6.5, 6.5, 105), np.round(near_peak, 6))
    angle = centre + spread * grid
    fitted = -df * np.log(np.cosh(angle)) - ((np.sinh(angle) - peak) / sd) ** 2 / 2
    fitted -= scipy.special.logsumexp(fitted, b=np.gradient(grid))
    log_density = np.logaddexp(fitted + np.log(0.8), np.log(0.2 / np.sqrt(2 * np.pi)) - grid**2 / 2)
    return QuantileMap.fit(grid, log_density[:, None])[0]
