"""Links, families and priors in their textbook forms."""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.special import betaln, gammaln, xlogy

LOG_2PI = np.log(2 * np.pi)

# Each link, and its inverse.
LINKS = {
    "identity": (lambda mu: mu, lambda eta: eta),
    "log": (np.log, np.exp),
    "inverse": (lambda mu: 1 / mu, lambda eta: 1 / eta),
    "sqrt": (np.sqrt, np.square),
    "1mu2": (lambda mu: mu**-2.0, lambda eta: eta**-0.5),
    "logit": (special.logit, special.expit),
    "probit": (special.ndtri, special.ndtr),
    "cauchit": (lambda mu: np.tan(np.pi * (mu - 0.5)), lambda eta: np.arctan2(1, -eta) / np.pi),
    "cloglog": (lambda mu: np.log(-np.log1p(-mu)), lambda eta: -np.expm1(-np.exp(eta))),
}


def log_chances(link, eta):
    """The logs of mu and of 1 - mu, without rounding either to zero."""
    if link == "logit":
        success = np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))
        return success, success - eta
    if link == "probit":
        return special.log_ndtr(eta), special.log_ndtr(-eta)
    if link == "cauchit":
        return np.log(np.arctan2(1, -eta) / np.pi), np.log(np.arctan2(1, eta) / np.pi)
    if link == "log":
        return eta, np.log(-np.expm1(eta))
    rate = np.exp(np.minimum(eta, 600))
    return np.where(eta < -30, eta, np.log(-np.expm1(-rate))), -rate


def normal(y, mean, variance):
    return -((y - mean) ** 2 / variance + (np.log(variance) + LOG_2PI)) / 2


def student(y, df, location, scale):
    constant = -betaln(df / 2, 0.5) - np.log(np.sqrt(df) * scale)
    return constant - (df + 1) / 2 * np.log1p(((y - location) / scale) ** 2 / df)


def _negative_binomial(y, mu, size):
    ways = np.where(y > 0, -betaln(np.maximum(y, 1), size) - np.log(np.maximum(y, 1)), 0)
    return ways - size * np.log1p(mu / size) + xlogy(y, mu / (mu + size))


def _poisson(y, mu, phi=None):
    return xlogy(y, mu) - mu - gammaln(y + 1)


def _tweedie(y, mu, phi):
    """Of power 1.5: a Poisson number of exponentials, whose series is a Bessel function."""
    count, size, amount = 2 * np.sqrt(mu) / phi, phi * np.sqrt(mu) / 2, np.where(y > 0, y, 1)
    z = 4 * np.sqrt(amount) / phi
    return np.where(y > 0, np.log(special.i1e(z) * z / (2 * amount)) + z - y / size, 0) - count


OF_MEAN = {
    "gaussian": normal,
    "lognormal": lambda y, mu, phi: normal(np.log(y), mu, phi) - np.log(y),
    "t": lambda y, mu, phi: student(y, 4, mu, phi),
    "poisson": _poisson,
    "neg_binomial_2": _negative_binomial,
    "neg_binomial_1": lambda y, mu, phi: _negative_binomial(y, mu, mu / phi),
    "truncated_poisson": lambda y, mu, phi: _poisson(y, mu) - np.log(-np.expm1(-mu)),
    "truncated_neg_binomial_2": lambda y, mu, phi: (
        _negative_binomial(y, mu, phi) - np.log(-np.expm1(-phi * np.log1p(mu / phi)))
    ),
    "gamma": lambda y, mu, phi: (
        phi * (np.log(y / mu) - y / mu) + (xlogy(phi, phi) - gammaln(phi)) - np.log(y)
    ),
    "inverse_gaussian": lambda y, mu, phi: normal(y / mu, 1, phi * y) - np.log(y),
    "tweedie": _tweedie,
}


def log_density(family, link, y, eta, phi=None, trials=1):
    if family in OF_MEAN:
        return OF_MEAN[family](y, LINKS[link][1](eta), phi)
    success, failure = log_chances(link, eta)
    ways = -np.log(trials + 1) - betaln(y + 1, trials - y + 1)
    if family == "binomial":
        return ways + y * success + (trials - y) * failure
    a, b = phi * np.exp(success), phi * np.exp(failure)
    if family == "beta":
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - betaln(a, b)
    return ways + betaln(y + a, trials - y + b) - betaln(a, b)


def inflated(family, y, log_counts, eta):
    """Add extra zeros, whose logit is `eta`. In a truncated family they are the only zeros."""
    extra, rest = log_chances("logit", eta)
    zero = extra if family.startswith("truncated") else np.logaddexp(extra, rest + log_counts)
    return np.where(y == 0, zero, rest + log_counts)


def cumulative(link, y, cutpoints, eta):
    """For levels `y` from 0. The cutpoints' last axis takes the place of the rows'."""
    ends = np.full((*cutpoints.shape[:-1], 1), np.inf)
    bounds = np.concatenate([-ends, cutpoints, ends], axis=-1)
    low, high, cdf = bounds[..., y] - eta, bounds[..., y + 1] - eta, LINKS[link][1]
    side = np.where(low > 0, -1, 1)  # both links are symmetric, and exact in their lower tails
    return np.log(np.abs(cdf(side * high) - cdf(side * low)))


_PRIORS = {
    "normal": lambda x, mean, sd: normal(x, mean, np.square(sd)),
    "student_t": student,
    "cauchy": lambda x, location, scale: student(x, 1, location, scale),
    "half_normal": lambda x, sd: np.log(2) + normal(x, 0, sd**2),
    "half_cauchy": lambda x, scale: np.log(2) + student(x, 1, 0, scale),
    "exponential": lambda x, rate: np.log(rate) - rate * x,
    "lognormal": lambda x, mean, sd: normal(np.log(x), mean, sd**2) - np.log(x),
}


@dataclass(frozen=True)
class Prior:
    """The distribution that `prior_<name>(*arguments)` states."""

    name: str
    arguments: tuple

    def __call__(self, x):
        return _PRIORS[self.name](x, *map(np.asarray, self.arguments))

    def of_log(self, log_x):
        return self(np.exp(log_x)) + log_x

    @property
    def typical(self):
        """A value that a positive parameter might take."""
        first = self.arguments[0]
        return (
            np.exp(first) if self.name == "lognormal" else 1 / first if self.name == "exponential" else first
        )
