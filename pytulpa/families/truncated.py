"""Counts given that they are not zero. Throughout, the rate is -log P(Y = 0) before truncation."""

from abc import abstractmethod

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.counts import Counts, draw_poisson
from pytulpa.families.neg_binomial_2 import NegBinomial2
from pytulpa.families.poisson import Poisson
from pytulpa.families.reading import require, response_of
from pytulpa.families.rows import Rows
from pytulpa.families.special import expit, log1mexp, log_any, over_expm1, softplus
from pytulpa.families.sums import log_sum
from pytulpa.formula.design import Design


class Truncated(Counts):
    """Put before the untruncated family among the bases, so that `super()` is that family."""

    ends = (1.0, np.inf)

    @abstractmethod
    def _log_rate(self, z: Floats, phi: Floats) -> Floats: ...

    @abstractmethod
    def _rate(self, z: Floats, phi: Floats) -> tuple[Floats, Floats | float]:
        """The rate, and the derivative of its log in z."""

    @abstractmethod
    def _rate_bend(self, z: Floats, phi: Floats) -> Floats | float:
        """The rate's second derivative in z over its first."""

    @abstractmethod
    def _rate_factor(self, phi: Floats) -> Floats:
        """The rate over what the untruncated kernel leaves in z."""

    @abstractmethod
    def _mean_after_first(self, rng: np.random.Generator, rate_left: Floats, phi: Floats) -> Floats:
        """Draw the Poisson mean of the events that follow the first."""

    def read(self, design: Design) -> Rows:
        rows = super().read(design)
        rule = f"The {self.name} family needs the response {response_of(design).label!r} to be at least 1"
        require(design, rows.y > 0, rows.y, rule, "To model the zeros too, add ziformula='~ 1' for a hurdle.")
        return rows

    def _survives_mean(self, rows: Rows) -> tuple[Bools, Bools]:
        return np.zeros(len(rows.y), bool), rows.y == 1

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return super()._log_density(z, rows, phi) - log_any(self._log_rate(z, phi))  # type: ignore[safe-super]

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        factor = self._rate_factor(phi)
        rare = (z.min(axis=1, keepdims=True, initial=np.inf) < np.log(factor) - 11)[:, 0]
        rare_z = z[rare]
        total = super()._kernel(z, rows, phi)  # type: ignore[safe-super]
        z *= -factor
        if z.max(initial=-1) < -1e-4:
            np.subtract(1, np.exp(z, out=z), out=z)
        else:
            np.negative(np.expm1(z, out=z), out=z)
        some = log_sum(z, rows.weights)
        if len(rare_z):
            some[rare] = log_any(self._log_rate(rare_z, phi if len(phi) == 1 else phi[rare])) @ rows.weights
        return total - some

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        rate, slope = self._rate(z, phi)
        return super()._score(z, rows, phi) - slope * over_expm1(rate)  # type: ignore[safe-super]

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        rate, slope = self._rate(z, phi)
        pull = slope * over_expm1(rate)
        correction = pull * (pull + slope * rate - self._rate_bend(z, phi))
        return super()._information(z, rows, phi) - correction  # type: ignore[safe-super]

    def _mean(self, z: Floats, phi: Floats) -> Floats:
        return np.exp(z - log_any(self._log_rate(z, phi)))

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        z = np.maximum(z, -300)
        mean, before = self._mean(z, phi), np.exp(z)
        spread = super()._variance(z, phi, trials) / before  # type: ignore[safe-super]
        return mean * np.maximum(spread - mean * np.exp(-self._rate(z, phi)[0]), 0)

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        # See the count as a process: wait for its first event, given that there is one, then count the rest.
        rate = self._rate(z, phi)[0]
        wait = -np.log1p(rng.random(z.shape) * np.expm1(-rate))
        return 1 + draw_poisson(rng, self._mean_after_first(rng, np.maximum(rate - wait, 0), phi))

    def _log_tail(self, z: Floats, phi: Floats, y: Floats, upper: bool, trials: Floats | float) -> Floats:
        z = np.maximum(z, -1e4)
        log_rate, whole = self._log_rate(z, phi), super()._log_tail  # type: ignore[safe-super]
        above = np.minimum(whole(z, phi, y, True, trials) - log_any(log_rate), 0)
        if upper:
            return above
        with_zero = whole(z, phi, y, False, trials)
        below = with_zero + log1mexp(np.minimum(-np.exp(log_rate) - with_zero, -1e-16)) - log_any(log_rate)
        return np.where(above < -1e-2, log1mexp(above), below)


class TruncatedPoisson(Truncated, Poisson):
    base_name = "truncated_poisson"
    aliases = ("tpoisson",)
    links = ("log",)

    def _log_rate(self, z: Floats, phi: Floats) -> Floats:
        return z

    def _rate(self, z: Floats, phi: Floats) -> tuple[Floats, float]:
        return np.exp(z), 1.0

    def _rate_bend(self, z: Floats, phi: Floats) -> float:
        return 1.0

    def _rate_factor(self, phi: Floats) -> Floats:
        return np.ones((1, 1))

    def _mean_after_first(self, rng: np.random.Generator, rate_left: Floats, phi: Floats) -> Floats:
        return rate_left


class TruncatedNegBinomial2(Truncated, NegBinomial2):
    base_name = "truncated_neg_binomial_2"
    aliases = ("tnbinom2",)
    links = ("log",)
    concave_links = concave_if_censored = ()

    def _log_rate(self, z: Floats, phi: Floats) -> Floats:
        log_odds = z - np.log(phi)
        return np.where(log_odds < -40, z, np.log(phi * softplus(log_odds)))

    def _rate(self, z: Floats, phi: Floats) -> tuple[Floats, Floats]:
        log_odds = np.maximum(z - np.log(phi), -80)
        per_size = softplus(log_odds)
        return phi * per_size, expit(log_odds) / per_size

    def _rate_bend(self, z: Floats, phi: Floats) -> Floats:
        return expit(np.log(phi) - z)

    def _rate_factor(self, phi: Floats) -> Floats:
        return phi

    def _mean_after_first(self, rng: np.random.Generator, rate_left: Floats, phi: Floats) -> Floats:
        return rng.standard_gamma(phi + 1, rate_left.shape) * np.expm1(rate_left / phi)

    def _log_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        rate, slope = self._rate(z, phi)
        return super()._log_phi_score(z, rows, phi) - over_expm1(rate) * (1 - slope)

    def _log_phi_information(self, z: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        (cross, own), (rate, slope) = super()._log_phi_information(z, rows, phi), self._rate(z, phi)
        # The first two derivatives of log P(Y > 0) in the log rate, and the second of that in z.
        pull = over_expm1(rate)
        turn, bend = pull * (1 - pull - rate), slope * (self._rate_bend(z, phi) - slope)
        return cross + turn * slope * (1 - slope) - pull * bend, own + turn * (1 - slope) ** 2 + pull * bend

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        return np.ones(len(rows.y), bool), np.zeros(len(rows.y), bool)

    def _phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        rate, slope = self._rate(z, phi)
        return super()._phi_score(z, rows, phi) - (over_expm1(rate) * (1 - slope)) @ rows.weights / phi[:, 0]
