"""What follows from a family's tails: an interval's probability, and the distribution within it.

An interval is (lower, upper]. Bounds and sizes have a last axis of rows.
"""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.base import Family
from pytulpa.families.location_scale import LocationScale
from pytulpa.families.numerical import as_one_particle
from pytulpa.families.rows import Rows
from pytulpa.families.special import log1mexp
from pytulpa.imports import scipy

_LOG_NEGLIGIBLE = -32.0  # the probability left out at each end of a sum over counts
_LONGEST_SUM = 4000  # wider ranges of counts are summed with a stride
# The trapezoid rule in normal scores x = 2 sinh(t). It reaches x = 36, for the sake of heavy tails.
_STEPS = np.linspace(-3.6, 3.6, 49)
_LIGHT_REACH = 2.3  # x = 9, for the families whose quantiles are costly. Their tails are light


def log_between(
    family: Family, eta: Floats, aux: Floats, lower: Floats, upper: Floats, size: Floats | None
) -> Floats:
    """log P(lower < Y <= upper), from whichever tail is the smaller."""
    return Within.of(family, eta, aux, lower, upper, size).log_mass


@dataclass(frozen=True, eq=False)
class Within:
    """A family's distribution, given that Y is in an interval. Results are (particles, rows)."""

    family: Family
    eta: Floats
    aux: Floats
    lower: Floats
    upper: Floats
    size: Floats | None
    log_below: Floats
    log_mass: Floats
    log_above: Floats

    @classmethod
    def of(
        cls, family: Family, eta: Floats, aux: Floats, lower: Floats, upper: Floats, size: Floats | None
    ) -> "Within":
        below, up_to, beyond, above = (
            family.log_tail(eta, aux, y, side, size) for side in (False, True) for y in (lower, upper)
        )
        whole, part = np.minimum(up_to, beyond), np.where(up_to < beyond, below, above)
        mass = np.where(whole == -np.inf, whole, whole + log1mexp(np.minimum(part - whole, 0)))
        return cls(family, eta, aux, lower, upper, size, below, mass, above)

    def log_tail(self, y: Floats, upper: bool) -> Floats:
        y = np.clip(y, self.lower, self.upper)
        ends = (y, self.upper) if upper else (self.lower, y)
        return np.minimum(log_between(self.family, self.eta, self.aux, *ends, self.size) - self.log_mass, 0)

    def quantile(self, below: Floats | float, above: Floats | float) -> Floats:
        """The point with these log probabilities on its two sides."""
        sides = (
            np.minimum(np.logaddexp(outside, self.log_mass + share), 0)
            for outside, share in ((self.log_below, below), (self.log_above, above))
        )
        value = self.family.quantile(self.eta, self.aux, next(sides), next(sides), self.size)
        return np.clip(value, self.lower + self.family.discrete, self.upper)

    def draw(self, rng: np.random.Generator) -> Floats:
        share = rng.random(self.log_mass.shape)
        return self.quantile(np.log(share), np.log1p(-share))

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance."""
        # The zeros may be a spike, which would spoil either rule.
        if (self.family.atoms or self.family.discrete) and (self.lower < 0).any():
            rest = Within.of(
                self.family, self.eta, self.aux, np.maximum(self.lower, 0), self.upper, self.size
            )
            share, (mean, variance) = np.exp(rest.log_mass - self.log_mass), rest.moments()
            mean, variance = (np.where(share == 0, 0, each) for each in (mean, variance))
            return share * mean, share * (variance + (1 - share) * mean * mean)
        return self._summed_moments() if self.family.discrete else self._integrated_moments()

    def _integrated_moments(self) -> tuple[Floats, Floats]:
        steps = _STEPS if isinstance(self.family, LocationScale) else _STEPS[np.abs(_STEPS) < _LIGHT_REACH]
        scores, log_ndtr = 2 * np.sinh(steps), scipy.special.log_ndtr
        weights = np.cosh(steps) * np.exp(-(scores**2) / 2)
        centre, sums = self.quantile(-np.log(2), -np.log(2)), np.zeros((2, *self.log_mass.shape))
        for score, weight in zip(scores, weights / weights.sum(), strict=True):
            gap = np.nan_to_num(self.quantile(log_ndtr(score), log_ndtr(-score)) - centre, posinf=0, neginf=0)
            sums += weight * gap, weight * gap * gap
        # A moment that does not exist is not made finite by cutting off the other tail.
        unbounded = (self.upper == np.inf) | (self.lower == -np.inf) & (self.family.limits[0] == -np.inf)
        mean, variance = (
            np.where(unbounded & np.isinf(whole(self.eta, self.aux, self.size)), np.inf, part)
            for whole, part in (
                (self.family.mean, centre + sums[0]),
                (self.family.variance, sums[1] - sums[0] ** 2),
            )
        )
        return mean, variance + 0 * centre

    def _summed_moments(self) -> tuple[Floats, Floats]:
        shape, tail = self.log_mass.shape, (_LOG_NEGLIGIBLE, 0.0)
        first, last = self.quantile(*tail).ravel(), self.quantile(*tail[::-1]).ravel()
        known = np.isfinite(first + last + self.log_mass.ravel())
        first, count = np.where(known, first, 1), np.where(known, last - first + 1, 1)
        stride = np.ceil(count / _LONGEST_SUM)
        eta, aux, trials = as_one_particle(self.eta, self.aux, self.size, np.ones(shape, bool))
        sums, log_mass = np.zeros((3, len(first))), self.log_mass.ravel()
        for step in range(int(np.ceil(count / stride).max(initial=0))):
            at = np.flatnonzero(step * stride < count)
            width = np.minimum(stride[at], count[at] - step * stride[at])
            gap = step * stride[at] + (width - 1) / 2
            rows = Rows(first[at] + np.floor(gap), width, trials=None if trials is None else trials[at])
            density = self.family.log_density(eta[..., at], rows, aux[:, at] if aux.shape[1] else aux)[0]
            sums[:, at] += width * np.exp(density - log_mass[at]) * gap ** np.arange(3)[:, None]
        shift, square = np.where(known, sums[1:] / sums[0], np.nan)
        return (first + shift).reshape(shape), (square - shift * shift).reshape(shape)
