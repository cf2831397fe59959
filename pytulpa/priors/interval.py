"""Priors on a parameter with two bounds."""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, check_between
from pytulpa.imports import scipy
from pytulpa.priors.arguments import check_finite, shown
from pytulpa.priors.base import BoundedPrior, register


class _BetaShaped(BoundedPrior):
    """The logit's distribution does not depend on where the bounds are."""

    alpha: float
    beta: float

    def unconstrained_log_density(self, u: Floats) -> Floats:
        kernel = self.alpha * scipy.special.log_expit(u) + self.beta * scipy.special.log_expit(-u)
        return kernel - scipy.special.betaln(self.alpha, self.beta)

    def unconstrained_score(self, u: Floats) -> Floats:
        return self.alpha * scipy.special.expit(-u) - self.beta * scipy.special.expit(u)

    def unconstrained_quantile(self, probability: Floats) -> Floats:
        a, b, p = self.alpha, self.beta, probability
        x, rest = scipy.special.betaincinv(a, b, p), scipy.special.betainccinv(b, a, p)
        # Where x underflows, P(X < x) is x^a / (a B(a, b)) to full precision; likewise for 1 - x.
        log_x = np.where(x < 1e-100, (np.log(p) + math.log(a) + scipy.special.betaln(a, b)) / a, np.log(x))
        near_one = (np.log1p(-p) + math.log(b) + scipy.special.betaln(a, b)) / b
        return log_x - np.where(rest < 1e-100, near_one, np.log(rest))


@register
@dataclass(frozen=True)
class Beta(_BetaShaped):
    alpha: float
    beta: float

    distribution = "beta"
    support = (0.0, 1.0)

    def __post_init__(self) -> None:
        self._set(alpha=check_between("alpha", self.alpha, 0), beta=check_between("beta", self.beta, 0))

    def __repr__(self) -> str:
        mean = self.alpha / (self.alpha + self.beta)
        return f"Beta({shown(self.alpha)}, {shown(self.beta)})  [mean = {shown(mean)}]"

    def _log_density_inside(self, x: Floats) -> Floats:
        kernel = scipy.special.xlogy(self.alpha - 1, x) + scipy.special.xlog1py(self.beta - 1, -x)
        return kernel - scipy.special.betaln(self.alpha, self.beta)

    def score(self, x: Floats) -> Floats:
        return np.divide(self.alpha - 1, x) - (self.beta - 1) / np.subtract(1, x)

    def quantile(self, probability: Floats) -> Floats:
        return scipy.special.betaincinv(self.alpha, self.beta, probability)


@register
@dataclass(frozen=True)
class Uniform(_BetaShaped):
    lower: float
    upper: float

    distribution = "uniform"
    alpha = beta = 1.0

    def __post_init__(self) -> None:
        self._set(lower=check_finite("lower", self.lower), upper=check_finite("upper", self.upper))
        if not 0 < self.upper - self.lower < math.inf:
            raise InputError(
                f"`upper` must be above `lower`, by a finite amount; got {self.upper:g} and {self.lower:g}."
            )

    def __repr__(self) -> str:
        return f"Uniform({shown(self.lower)}, {shown(self.upper)})"

    @property
    def support(self) -> tuple[float, float]:
        return self.lower, self.upper

    def _log_density_inside(self, x: Floats) -> Floats:
        return 0 * x - math.log(self.upper - self.lower)

    def score(self, x: Floats) -> Floats:
        return np.zeros(np.shape(x))

    def quantile(self, probability: Floats) -> Floats:
        return self.lower + np.multiply(probability, self.upper - self.lower)

    def unconstrained_quantile(self, probability: Floats) -> Floats:
        return scipy.special.logit(probability)


def prior_beta(alpha: float = 1, beta: float = 1) -> Beta:
    """A Beta prior on (0, 1), as R's ``prior_beta()``.

    Parameters
    ----------
    alpha, beta : float
        The two shapes, both above 0.

    Examples
    --------
    >>> from pytulpa import prior_beta
    >>> prior_beta(2, 6)
    Beta(2.00, 6.00)  [mean = 0.25]
    """
    return Beta(alpha, beta)


def prior_uniform(lower: float = 0, upper: float = 1) -> Uniform:
    """A uniform prior. R's tulpa has none.

    Parameters
    ----------
    lower, upper : float
        Finite bounds.

    Examples
    --------
    >>> from pytulpa import prior_uniform
    >>> prior_uniform(-1, 1)
    Uniform(-1.00, 1.00)
    """
    return Uniform(lower, upper)
