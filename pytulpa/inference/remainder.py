"""How the sampling error of a tall likelihood reaches each estimate.

An error e(theta) in the log-likelihood moves the log evidence by E[e] + Var(e) / 2, and the mean of any f at
temperature t by t Cov(f, e).
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.inference.smc import SmcInference
from pytulpa.model.base import Model
from pytulpa.model.tall import TallTarget
from pytulpa.samplers.smc import Estimate

# Standard errors worked for with 1,000 particles, each below the sampler's own.
_EVIDENCE_GOAL, _LOG_LIK_GOAL, _MEAN_GOAL = 0.003, 0.03, 0.005
_LARGEST_TILT = 0.1  # the SD of the error in the log density, for the formulas above to hold


@dataclass(frozen=True, eq=False)
class RemainderError:
    """At equally weighted draws from one temperature."""

    errors: Floats  # (replicates, draws)
    log_lik: Floats
    temperature: float
    paired: bool = False  # the draws are mirror images, rather than independent

    @property
    def _variance(self) -> float:
        return float(self.errors.var(axis=1).sum())

    @property
    def _level(self) -> float:
        return float(np.linalg.norm(self.errors.mean(axis=1)))

    def _covariances(self, values: Floats) -> Floats:
        errors, centred = self.errors - self.errors.mean(axis=1, keepdims=True), values - values.mean(axis=0)
        squares = np.square(errors @ centred).sum(axis=0)
        if not self.paired:  # each draw's product with itself is noise
            squares -= np.square(errors).sum(axis=0) @ np.square(centred)
        return np.sqrt(np.maximum(squares, 0)) / len(values)

    def of_mean(self, values: Floats) -> Floats:
        return self.temperature * self._covariances(values)

    @property
    def of_evidence(self) -> float:
        return math.hypot(self._level, self._variance / 2)

    @property
    def of_mean_log_lik(self) -> float:
        return math.hypot(self._level, self.of_mean(self.log_lik), self.temperature * self._variance)

    @property
    def of_var_log_lik(self) -> float:
        squares = (self.log_lik - self.log_lik.mean()) ** 2
        return math.hypot(2 * self._covariances(self.log_lik), self.of_mean(squares), self._variance)

    def excess(self, theta: Floats, n_particles: int) -> float:
        """The largest ratio of an error to its goal."""
        ratios = [self.of_mean_log_lik / _LOG_LIK_GOAL]
        if self.temperature == 1:
            ratios += [self.of_evidence / _EVIDENCE_GOAL, _in_sds(self, theta).max(initial=0) / _MEAN_GOAL]
        tilt = self.temperature * math.sqrt(self._variance) / _LARGEST_TILT
        worst = np.max([np.max(ratios) * math.sqrt(n_particles / 1000), tilt])
        return float(worst) if np.isfinite(worst) else math.inf


def _in_sds(error: RemainderError, values: Floats) -> Floats:
    return error.of_mean(values) / np.maximum(values.std(axis=0), 1e-150)


def with_remainder_errors(
    inference: SmcInference, model: Model, target: TallTarget, at: dict[float, tuple[Floats, RemainderError]]
) -> SmcInference:
    """Add them to every MCSE. `at` has the draws of each temperature, and the error there."""

    def wider(estimate: Estimate, error: float | Floats) -> Estimate:
        return Estimate(estimate.value, math.hypot(estimate.mcse, error))

    (theta, error), tempered = at[1.0], inference.tempered
    if tempered is not None:
        own = at[tempered.beta][1]
        tempered = dataclasses.replace(
            tempered,
            wbic=wider(tempered.wbic, own.of_mean_log_lik),
            var_log_lik=wider(tempered.var_log_lik, own.of_var_log_lik),
        )
    log_prior = model.fixed_log_prior_at(target, theta)
    return dataclasses.replace(
        inference,
        log_evidence_mcse=math.hypot(inference.log_evidence_mcse, error.of_evidence),
        tempered=tempered,
        mean_log_lik=wider(inference.mean_log_lik, error.of_mean_log_lik),
        mean_fixed_log_prior=wider(inference.mean_fixed_log_prior, error.of_mean(log_prior)),
        mean_mcse=np.hypot(inference.mean_mcse, _in_sds(error, target.summaries(theta))),
    )
