"""A prior carried to the real line, where samplers work."""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.imports import scipy
from pytulpa.priors.base import BoundedPrior, Prior, open_uniform


@dataclass(frozen=True)
class Unconstrained:
    """The distribution of u, where x = `constrain`(u) has the given prior. Everything is elementwise.

    The map rises with u: the identity, lower + exp(u), upper - exp(-u), or a logistic curve between
    two bounds. Overflow gives an infinite value and no numpy warning.
    """

    prior: Prior

    def constrain(self, u: Floats) -> Floats:
        lower, upper = self.prior.support
        with np.errstate(over="ignore"):
            if math.isinf(lower):
                return np.asarray(u) if math.isinf(upper) else upper - np.exp(-u)
            if math.isinf(upper):
                return lower + np.exp(u)
        gap = (upper - lower) * scipy.special.expit(-np.abs(u))
        return np.where(u < 0, lower + gap, upper - gap)

    def unconstrain(self, x: Floats) -> Floats:
        lower, upper = self.prior.support
        with np.errstate(divide="ignore"):
            if math.isinf(lower):
                return np.asarray(x) if math.isinf(upper) else -np.log(upper - x)
            return np.log(x - lower) if math.isinf(upper) else np.log(x - lower) - np.log(upper - x)

    def log_slope(self, u: Floats) -> Floats:
        """The log Jacobian, log dx/du."""
        lower, upper = self.prior.support
        if math.isinf(lower):
            return np.zeros(np.shape(u)) if math.isinf(upper) else np.negative(u)
        if math.isinf(upper):
            return np.asarray(u)
        return math.log(upper - lower) + scipy.special.log_expit(u) + scipy.special.log_expit(-u)

    def slope(self, u: Floats) -> Floats:
        """dx/du."""
        with np.errstate(over="ignore"):
            return np.exp(self.log_slope(u))

    def log_density(self, u: Floats) -> Floats:
        """The normalised log density of u, Jacobian included."""
        with np.errstate(all="ignore"):
            if isinstance(self.prior, BoundedPrior):
                return self.prior.unconstrained_log_density(u)
            x = self.constrain(u)
            return np.where(np.isinf(x), -np.inf, self.prior.log_density(self._inside(x)) + self.log_slope(u))

    def score(self, u: Floats) -> Floats:
        """The derivative of `log_density`."""
        with np.errstate(all="ignore"):
            if isinstance(self.prior, BoundedPrior):
                return self.prior.unconstrained_score(u)
            has_lower, has_upper = map(math.isfinite, self.prior.support)
            if not (has_lower or has_upper):
                return self.prior.score(u)
            of_jacobian = -np.tanh(u / 2) if has_lower and has_upper else has_lower - has_upper
            return self.prior.score(self._inside(self.constrain(u))) * self.slope(u) + of_jacobian

    def quantile(self, probability: Floats) -> Floats:
        """Finite for probabilities strictly between 0 and 1, even where x rounds to a bound."""
        with np.errstate(all="ignore"):
            if isinstance(self.prior, BoundedPrior):
                return self.prior.unconstrained_quantile(probability)
            return self.unconstrain(self._inside(self.prior.quantile(probability)))

    def sample(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Floats:
        """Independent draws of u."""
        return self.quantile(open_uniform(rng, shape))

    def _inside(self, x: Floats) -> Floats:
        """Keep x off the bounds, where a density may be infinite."""
        lower, upper = self.prior.support
        return np.clip(x, np.nextafter(lower, upper) + 1e-300, np.nextafter(upper, lower) - 1e-300)
