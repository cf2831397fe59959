"""What is kept at a recorded temperature, and how precise it must be."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.samplers.density import Particles
from pytulpa.samplers.smc.pool import Means, Pool, pool_means
from pytulpa.samplers.smc.selection import balanced_sample
from pytulpa.samplers.target import Target

Statistic = Callable[[Floats], Floats]

# Standard errors worked for with 1,000 particles: in nats, and in posterior SDs and variances.
_EVIDENCE_GOAL, _MEAN_GOAL, _SQUARE_GOAL = 0.008, 0.015, 0.04


@dataclass(frozen=True)
class Estimate:
    value: float
    mcse: float


@dataclass(frozen=True, eq=False)
class Record:
    """Equally weighted draws at one temperature, and estimates from all the points evaluated there."""

    temperature: float
    theta: Floats
    log_lik: Floats  # at each draw
    log_evidence: Estimate  # of prior x likelihood^temperature
    mean_log_lik: Estimate
    var_log_lik: Estimate
    draws_log_lik_mcse: float  # of the plain mean of `log_lik`
    summary_mcse: Floats  # of the draws' mean of each of the target's summaries, in posterior SDs
    statistic: Estimate | None  # the mean of the one that the caller asked for


class Tabulation:
    """A pool's estimates of everything that is recorded."""

    def __init__(
        self,
        target: Target,
        points: Particles,
        pool: Pool,
        statistic: Statistic | None,
        more_controls: Callable[[Floats], Floats] | None = None,
    ) -> None:
        """`more_controls` makes further control variates from the standardised summaries."""
        self.points, self.pool, self._log_lik_goal = points, pool, target.log_lik_goal
        alive = pool.weights > 0
        theta = points.theta
        if not alive.all():
            theta = np.where(alive[:, None], theta, theta[np.argmax(pool.weights)])
        log_lik = np.where(alive, points.log_lik, points.log_lik[np.argmax(pool.weights)])
        self._centre = float(pool.weights @ log_lik) / len(points)
        deviation = log_lik - self._centre
        self._spread = math.sqrt(pool.weights @ deviation**2 / len(points)) or 1.0
        scores = _bounded_scores(target.summaries(theta), pool.weights)
        self._count = scores.shape[1]
        self.features = np.column_stack([deviation / self._spread, scores, scores**2 / 2])
        extra = np.zeros(len(points)) if statistic is None else statistic(theta)
        self._has_statistic = statistic is not None
        if more_controls is not None:
            pool = dataclasses.replace(pool, controls=np.column_stack([pool.controls, more_controls(scores)]))
        self.means: Means = pool_means(pool, np.column_stack([self.features, deviation**2, extra]))

    @property
    def log_lik_error(self) -> float:
        return float(self.means.errors[0]) * self._spread

    @property
    def worst_mean_error(self) -> float:
        """In posterior SDs, among the summaries and the log-likelihood."""
        return float(self.means.errors[: 1 + self._count].max())

    def shortfall(self, evidence_error: float, size: int) -> float:
        """The largest ratio of an error to its goal."""
        squares = self.means.errors[1 + self._count : 1 + 2 * self._count]
        ratios = [
            evidence_error / _EVIDENCE_GOAL,
            self.log_lik_error / self._log_lik_goal,
            self.means.errors[1 : 1 + self._count].max() / _MEAN_GOAL,
            2 * squares.max() / _SQUARE_GOAL,
        ]
        return float(np.max(ratios)) * math.sqrt(size / 1000)

    def record(self, rng: np.random.Generator, temperature: float, evidence: Estimate, count: int) -> Record:
        values, errors = self.means.values, self.means.errors
        width = self.features.shape[1]
        # WBIC is the draws' mean log-likelihood, and must be precise in nats however wide its spread.
        emphasis = np.append(np.clip(self._spread / 2, 3, 30), np.ones(width - 1))
        chosen = balanced_sample(
            rng, self.pool.weights, self.features * emphasis, values[:width] * emphasis, count
        )
        draws_error = np.hypot(errors[:width], self.features[chosen].mean(axis=0) - values[:width])
        shift = float(values[0]) * self._spread
        return Record(
            temperature,
            self.points.theta[chosen],
            self.points.log_lik[chosen],
            evidence,
            Estimate(self._centre + shift, self.log_lik_error),
            Estimate(max(float(values[-2]) - shift**2, 0.0), float(errors[-2])),
            float(draws_error[0]) * self._spread,
            draws_error[1 : 1 + self._count],
            Estimate(float(values[-1]), float(errors[-1])) if self._has_statistic else None,
        )


def _bounded_scores(values: Floats, weights: Floats) -> Floats:
    """Standardise and clip, so that means exist and are worth matching even under Cauchy tails."""
    shares = weights / len(weights)
    bounded = values
    for _ in range(4):
        mean = shares @ bounded
        spread = np.maximum(np.sqrt(shares @ (bounded - mean) ** 2), 1e-150)
        wild = shares @ (np.abs(bounded - mean) > 6 * spread)
        bounded = np.clip(values, mean - 6 * spread, mean + 6 * spread)
        if wild.max() < 1e-6:
            break
    return (bounded - mean) / spread
