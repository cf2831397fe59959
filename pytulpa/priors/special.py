"""The priors of scores that are not normal, Student-t or flat. Arrays are (scores, particles).

`noise`, (particles,), is the SD of a normal response, which some of these priors follow; otherwise it is one.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.errors import InputError
from pytulpa.priors.base import Prior, open_uniform

_NOTICED = 3.0  # standard errors
_OUTER_AND_INNER, _SPIKE = np.array([[1e-6, 1 - 1e-6], [0.16, 0.84]]), 1.0  # quantiles; nats


@dataclass(frozen=True, eq=False)
class Special(ABC):
    which: Ints  # the places of its scores
    words: str

    has_density: ClassVar[bool] = True
    n_shared: ClassVar[int] = 0

    @property
    def is_mild(self) -> bool:
        """Whether each score is independent of the others, and its density has no spike."""
        return not self.n_shared

    @abstractmethod
    def log_density(self, scores: Floats, noise: Floats) -> Floats:
        """With any scales integrated out, (particles,)."""

    def slope(self, scores: Floats) -> Floats:
        """Of the log density, if it `is_mild`."""
        raise NotImplementedError

    @abstractmethod
    def sample(self, rng: np.random.Generator, noise: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Stated(Special):
    """Any distribution of one coefficient, which is ``location + scale * score``."""

    prior: Prior
    location: float
    scale: float

    @classmethod
    def of(cls, place: int, prior: Prior) -> "Stated":
        """Scores count from a bound, where there is one, so that values beside it keep their digits."""
        lower, median, upper = prior.quantile(np.array([0.16, 0.5, 0.84]))
        location = next((end for end in prior.support if math.isfinite(end)), median)
        scale = max(upper - location, location - lower)
        return cls(np.array([place]), " ".join(str(prior).split()), prior, float(location), float(scale))

    @property
    def is_mild(self) -> bool:
        outer, inner = self.prior.log_density(self.prior.quantile(_OUTER_AND_INNER))
        return bool((outer < inner + _SPIKE).all())

    def log_density(self, scores: Floats, noise: Floats) -> Floats:
        return self.prior.log_density(self.location + self.scale * scores[0]) + math.log(self.scale)

    def slope(self, scores: Floats) -> Floats:
        return np.nan_to_num(self.scale * self.prior.score(self.location + self.scale * scores))

    def sample(self, rng: np.random.Generator, noise: Floats) -> Floats:
        return (self.prior.sample(rng, (1, len(noise))) - self.location) / self.scale


@dataclass(frozen=True, eq=False)
class ScaleMixture(Special):
    """Normal about zero, given a *local* scale for each score and the logs of some *shared* scales.

    The local scales are independent given the shared ones, and proportional to the first of those.
    As it stands this is the standard normal.
    """

    has_local: ClassVar[bool] = False  # if not, the local scales are all the same

    def sample_shared(self, rng: np.random.Generator, noise: Floats) -> Floats:
        return np.empty((0, len(noise)))

    def log_shared(self, shared: Floats, noise: Floats) -> Floats:
        """Their log density, (particles,)."""
        return np.zeros(len(noise))

    def sample_local(self, rng: np.random.Generator, shared: Floats, count: int) -> Floats:
        return np.ones((count, shared.shape[1]))

    def redraw_shared(
        self, rng: np.random.Generator, squares: Floats, local: Floats, shared: Floats, noise: Floats
    ) -> None:
        """A Markov step, in place, given the squared scores. Here it is a random walk in each."""
        for k in range(self.n_shared):
            moved = shared.copy()
            # The first is known from every local scale, and any other only from the largest scores.
            moved[k] += (0.8 if k else 3 / math.sqrt(len(local))) * rng.standard_normal(len(noise))
            if k:
                old, new = self.variance(local, shared), self.variance(local, moved)
                gains = (np.log(old / new) + squares * (1 / old - 1 / new)) / 2
            else:
                gains = np.log(self.local_density(local, moved) / self.local_density(local, shared))
            gain = gains.sum(axis=0) + self.log_shared(moved, noise) - self.log_shared(shared, noise)
            np.copyto(shared, moved, where=gain > -rng.standard_exponential(len(noise)))

    def local_density(self, local: Floats, shared: Floats) -> Floats:
        """Of the log of each local scale."""
        return np.ones(local.shape)

    def offer_local(
        self, rng: np.random.Generator, local: Floats, shared: Floats, error: Floats
    ) -> tuple[Floats, Floats | float]:
        """Independent proposals for scores with this standard `error`, and their factor in the acceptance."""
        return self.sample_local(rng, shared, len(local)), 1.0

    def variance(self, local: Floats, shared: Floats) -> Floats:
        return local * local

    def log_density(self, scores: Floats, noise: Floats) -> Floats:
        return -(np.square(scores).sum(axis=0) + len(scores) * math.log(2 * math.pi)) / 2

    def sample(self, rng: np.random.Generator, noise: Floats) -> Floats:
        shared = self.sample_shared(rng, noise)
        variance = self.variance(self.sample_local(rng, shared, len(self.which)), shared)
        return np.sqrt(variance) * rng.standard_normal(variance.shape)


class LaplaceScores(ScaleMixture):
    """A normal whose variance is exponential with mean two is Laplace's standard distribution."""

    has_local = True

    def sample_local(self, rng: np.random.Generator, shared: Floats, count: int) -> Floats:
        return np.sqrt(2 * rng.standard_exponential((count, shared.shape[1])))

    def local_density(self, local: Floats, shared: Floats) -> Floats:
        square = local * local
        return square * np.exp(-square / 2)

    def log_density(self, scores: Floats, noise: Floats) -> Floats:
        return -np.abs(scores).sum(axis=0) - len(scores) * math.log(2)

    def slope(self, scores: Floats) -> Floats:
        return -np.sign(scores)


@dataclass(frozen=True, eq=False)
class JzsScores(ScaleMixture):
    """One SD, sqrt(g) times the noise's, which is `scale` times the noise's over a half-normal."""

    scale: float

    n_shared = 1

    def sample_shared(self, rng: np.random.Generator, noise: Floats) -> Floats:
        return np.log(self.scale * noise / np.abs(rng.standard_normal((1, len(noise)))))

    def log_shared(self, shared: Floats, noise: Floats) -> Floats:
        ratio = self.scale * noise * np.exp(-shared[0])
        return np.log(math.sqrt(2 / math.pi) * ratio) - ratio * ratio / 2

    def sample_local(self, rng: np.random.Generator, shared: Floats, count: int) -> Floats:
        return np.exp(shared).repeat(count, axis=0)

    def redraw_shared(
        self, rng: np.random.Generator, squares: Floats, local: Floats, shared: Floats, noise: Floats
    ) -> None:
        total = squares.sum(axis=0) + (self.scale * noise) ** 2
        local[:] = np.sqrt(total / rng.chisquare(len(squares) + 1, len(noise)))
        shared[0] = np.log(local[0])

    def log_density(self, scores: Floats, noise: Floats) -> Floats:
        """The multivariate Cauchy."""
        width, half = self.scale * noise, (len(scores) + 1) / 2
        kernel = np.log1p(np.square(scores / width).sum(axis=0))
        return math.lgamma(half) - half * (math.log(math.pi) + kernel) - len(scores) * np.log(width)


@dataclass(frozen=True, eq=False)
class HorseshoeScores(ScaleMixture):
    """The shared scales are the global tau and the slab's c. A local scale is half-Cauchy(tau)."""

    global_scale: float  # of tau's half-Cauchy, over the noise
    slab_df: float
    slab_scale: float

    n_shared, has_local, has_density = 2, True, False

    def sample_shared(self, rng: np.random.Generator, noise: Floats) -> Floats:
        tau = self.global_scale * noise * _half_cauchy(rng, noise.shape)
        chi_square = np.maximum(rng.chisquare(self.slab_df, len(noise)), 1e-200)
        return np.log([tau, self.slab_scale * np.sqrt(self.slab_df / chi_square)])

    def log_shared(self, shared: Floats, noise: Floats) -> Floats:
        of_tau, of_slab = shared[0] - np.log(self.global_scale * noise), math.log(self.slab_scale) - shared[1]
        half = self.slab_df / 2
        constant = math.log(4 / math.pi) + half * math.log(half) - math.lgamma(half)
        return constant + half * (2 * of_slab - np.exp(2 * of_slab)) - np.logaddexp(of_tau, -of_tau)

    def sample_local(self, rng: np.random.Generator, shared: Floats, count: int) -> Floats:
        return np.exp(shared[0]) * _half_cauchy(rng, (count, shared.shape[1]))

    def local_density(self, local: Floats, shared: Floats) -> Floats:
        ratio = local * np.exp(-shared[0])
        return ratio / (math.pi / 2 + math.pi / 2 * ratio * ratio)

    def offer_local(
        self, rng: np.random.Generator, local: Floats, shared: Floats, error: Floats
    ) -> tuple[Floats, Floats | float]:
        """Half come from the prior, which alone would seldom offer a scale that the data could notice."""
        tau = np.exp(shared[0])
        wide = tau + _NOTICED * error
        signed = np.tan(math.pi * (rng.random(local.shape) - 0.5))
        offered = np.maximum(signed * wide, signed * -tau)
        old, new = (
            tau + wide * (square + tau * tau) / (square + wide * wide) for square in (local**2, offered**2)
        )
        return offered, old / new

    def variance(self, local: Floats, shared: Floats) -> Floats:
        square = local * local
        return square / (1 + square * np.exp(-2 * shared[1]))

    def log_density(self, scores: Floats, noise: Floats) -> Floats:
        raise InputError(
            "This needs the coefficients' prior density, and the horseshoe's has no closed form and is "
            "infinite at zero. Use prior_laplace() or prior_student_t()."
        )


def _half_cauchy(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    return np.tan(math.pi / 2 * open_uniform(rng, shape))
