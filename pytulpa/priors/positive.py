"""Priors on a positive parameter: a standard deviation, a dispersion, a shape."""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import check_between
from pytulpa.imports import scipy
from pytulpa.priors.arguments import check_finite, shown
from pytulpa.priors.base import BoundedPrior, Prior, register
from pytulpa.priors.log_gamma import log_gamma_density, log_gamma_quantile
from pytulpa.priors.real import LOG_ROOT_TWO_PI, StudentT


class PositivePrior(BoundedPrior):
    """By default every argument is one positive number."""

    support = (0.0, math.inf)

    def __post_init__(self) -> None:
        self._set(**{name: check_between(name, value, 0) for name, value in self.arguments().items()})


class ByItsLog(PositivePrior):
    """A subclass gives the density, score and quantiles of log x alone. The density vanishes at zero."""

    def _log_density_inside(self, x: Floats) -> Floats:
        return np.where(x == 0, -np.inf, self.unconstrained_log_density(np.log(x)) - np.log(x))

    def score(self, x: Floats) -> Floats:
        return (self.unconstrained_score(np.log(x)) - 1) / x

    def quantile(self, probability: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.unconstrained_quantile(probability))


@register
@dataclass(frozen=True)
class HalfNormal(PositivePrior):
    sd: float

    distribution = "half_normal"

    def __repr__(self) -> str:
        return f"Half-Normal({shown(self.sd)})"

    def _log_density_inside(self, x: Floats) -> Floats:
        return math.log(2 / self.sd) - LOG_ROOT_TWO_PI - 0.5 * (x / self.sd) ** 2

    def score(self, x: Floats) -> Floats:
        return np.divide(x, -self.sd) / self.sd

    def quantile(self, probability: Floats) -> Floats:
        return self.sd * math.sqrt(2) * scipy.special.erfinv(probability)

    def unconstrained_log_density(self, u: Floats) -> Floats:
        return self._log_density_inside(np.exp(u)) + u

    def unconstrained_score(self, u: Floats) -> Floats:
        return 1 - (np.exp(u) / self.sd) ** 2


@register
@dataclass(frozen=True)
class HalfCauchy(PositivePrior):
    scale: float

    distribution = "half_cauchy"

    def __repr__(self) -> str:
        return f"Half-Cauchy({shown(self.scale)})"

    def _log_density_inside(self, x: Floats) -> Floats:
        return math.log(2 / math.pi / self.scale) - 2 * np.log(np.hypot(1, x / self.scale))

    def score(self, x: Floats) -> Floats:
        radius = np.hypot(x, self.scale)
        return -2 * (x / radius) / radius

    def quantile(self, probability: Floats) -> Floats:
        p = np.asarray(probability, dtype=float)
        with np.errstate(divide="ignore"):
            return self.scale * np.sin(np.pi / 2 * p) / np.sin(np.pi / 2 * (1 - p))

    def unconstrained_log_density(self, u: Floats) -> Floats:
        distance = np.abs(u - math.log(self.scale))
        return math.log(2 / math.pi) - distance - np.log1p(np.exp(-2 * distance))

    def unconstrained_score(self, u: Floats) -> Floats:
        return np.tanh(math.log(self.scale) - u)


@register
@dataclass(frozen=True)
class HalfStudentT(PositivePrior):
    df: float
    scale: float

    distribution = "half_student_t"

    def __repr__(self) -> str:
        return f"Half-Student-t({shown(self.df)}, {shown(self.scale)})"

    @property
    def _whole(self) -> StudentT:
        return StudentT(self.df, 0.0, self.scale)

    def _log_density_inside(self, x: Floats) -> Floats:
        return math.log(2) + self._whole.log_density(x)

    def score(self, x: Floats) -> Floats:
        return self._whole.score(x)

    def quantile(self, probability: Floats) -> Floats:
        """t^2 / (df + t^2) is beta. Its complement is found apart, so that both tails keep their digits."""
        share = scipy.special.betaincinv(0.5, self.df / 2, probability)
        rest = scipy.special.betaincinv(self.df / 2, 0.5, np.subtract(1, probability))
        with np.errstate(divide="ignore"):
            return self.scale * np.sqrt(self.df * share / rest)

    def _log_ratio(self, u: Floats) -> Floats:
        return u - math.log(self.scale) - math.log(self.df) / 2

    def unconstrained_log_density(self, u: Floats) -> Floats:
        v, constant = self._log_ratio(u), math.log(2) - scipy.special.betaln(0.5, self.df / 2)
        return constant + np.minimum(v, -self.df * v) - (self.df + 1) / 2 * np.log1p(np.exp(-2 * np.abs(v)))

    def unconstrained_score(self, u: Floats) -> Floats:
        return 1 - (self.df + 1) * scipy.special.expit(2 * self._log_ratio(u))


class _GammaShaped(PositivePrior):
    shape: float
    rate: float

    def _log_density_inside(self, x: Floats) -> Floats:
        at_zero = scipy.special.xlogy(self.shape - 1, 0) + math.log(self.rate)
        return np.where(x == 0, at_zero, self.unconstrained_log_density(np.log(x)) - np.log(x))

    def score(self, x: Floats) -> Floats:
        return np.divide(self.shape - 1, x) - self.rate

    def quantile(self, probability: Floats) -> Floats:
        return scipy.special.gammaincinv(self.shape, probability) / self.rate

    def unconstrained_log_density(self, u: Floats) -> Floats:
        return log_gamma_density(u + math.log(self.rate), self.shape)

    def unconstrained_score(self, u: Floats) -> Floats:
        return self.shape - self.rate * np.exp(u)

    def unconstrained_quantile(self, probability: Floats) -> Floats:
        return log_gamma_quantile(probability, self.shape) - math.log(self.rate)


@register
@dataclass(frozen=True)
class Gamma(_GammaShaped):
    shape: float
    rate: float

    distribution = "gamma"

    def __repr__(self) -> str:
        return f"Gamma({shown(self.shape)}, {shown(self.rate)})  [mean = {shown(self.shape / self.rate)}]"


@register
@dataclass(frozen=True)
class Exponential(_GammaShaped):
    rate: float

    distribution = "exponential"
    shape = 1.0

    def __repr__(self) -> str:
        return f"Exponential({shown(self.rate)})  [mean = {shown(1 / self.rate)}]"


@register
@dataclass(frozen=True)
class PenalisedComplexity(_GammaShaped):
    U: float
    alpha: float

    distribution = "pc"
    derived_fields = ("rate",)
    shape = 1.0

    def __post_init__(self) -> None:
        self._set(U=check_between("U", self.U, 0), alpha=check_between("alpha", self.alpha, 0, 1))
        self._set(rate=-math.log(self.alpha) / self.U)

    def __repr__(self) -> str:
        statement = f"P(x > {shown(self.U)}) = {shown(self.alpha, 3)}"
        return f"PC prior: {statement}\n  => Exponential({shown(self.rate, 3)})"


@register
@dataclass(frozen=True)
class LogNormal(ByItsLog):
    meanlog: float
    sdlog: float

    distribution = "lognormal"

    def __post_init__(self) -> None:
        self._set(meanlog=check_finite("meanlog", self.meanlog), sdlog=check_between("sdlog", self.sdlog, 0))

    def __repr__(self) -> str:
        return f"Log-Normal({shown(self.meanlog)}, {shown(self.sdlog)})"

    def unconstrained_log_density(self, u: Floats) -> Floats:
        return -math.log(self.sdlog) - LOG_ROOT_TWO_PI - 0.5 * ((u - self.meanlog) / self.sdlog) ** 2

    def unconstrained_score(self, u: Floats) -> Floats:
        return (self.meanlog - u) / self.sdlog**2

    def unconstrained_quantile(self, probability: Floats) -> Floats:
        return self.meanlog + self.sdlog * scipy.special.ndtri(probability)


def prior_half_normal(sd: float = 1) -> HalfNormal:
    """A normal prior folded at zero, as R's ``prior_half_normal()``.

    Parameters
    ----------
    sd : float
        The SD before folding.

    Examples
    --------
    >>> from pytulpa import prior_half_normal
    >>> prior_half_normal()
    Half-Normal(1.00)
    """
    return HalfNormal(sd)


def prior_half_cauchy(scale: float = 2.5) -> HalfCauchy:
    """A Cauchy prior folded at zero, as R's ``prior_half_cauchy()``.

    Parameters
    ----------
    scale : float
        The median.

    Examples
    --------
    >>> from pytulpa import prior_half_cauchy
    >>> prior_half_cauchy()
    Half-Cauchy(2.50)
    """
    return HalfCauchy(scale)


def prior_half_student_t(df: float = 3, scale: float = 2.5) -> HalfStudentT:
    """A Student-t prior folded at zero, which is brms's default for SDs. R's tulpa has none.

    Parameters
    ----------
    df, scale : float
        Of the whole distribution.

    Examples
    --------
    >>> from pytulpa import prior_half_student_t
    >>> prior_half_student_t(scale=10)
    Half-Student-t(3.00, 10.00)
    """
    return HalfStudentT(df, scale)


def folded_name(prior: Prior) -> str:
    """The constructor to advise where a prior with mass below zero was given for a scale."""
    return f"prior_half_{prior.distribution if prior.distribution in ('normal', 'student_t') else 'cauchy'}"


def prior_gamma(shape: float = 2, rate: float = 0.1) -> Gamma:
    """A Gamma prior, as R's ``prior_gamma()``.

    Parameters
    ----------
    shape, rate : float
        Both above 0. The mean is ``shape / rate``.

    Examples
    --------
    >>> from pytulpa import prior_gamma
    >>> prior_gamma()
    Gamma(2.00, 0.10)  [mean = 20.00]
    """
    return Gamma(shape, rate)


def prior_exponential(rate: float = 1) -> Exponential:
    """An exponential prior, as R's ``prior_exponential()``.

    Parameters
    ----------
    rate : float
        One over the mean.

    Examples
    --------
    >>> from pytulpa import prior_exponential
    >>> prior_exponential()
    Exponential(1.00)  [mean = 1.00]
    """
    return Exponential(rate)


def prior_pc(U: float = 1, alpha: float = 0.01) -> PenalisedComplexity:
    """The exponential prior with P(x > U) = alpha, as R's ``prior_pc()`` (penalised complexity).

    Parameters
    ----------
    U : float
        A value that would be surprisingly large.
    alpha : float
        The probability of exceeding it.

    Examples
    --------
    >>> from pytulpa import prior_pc
    >>> prior_pc()
    PC prior: P(x > 1.00) = 0.010
      => Exponential(4.605)
    """
    return PenalisedComplexity(U, alpha)


def prior_lognormal(meanlog: float = 0, sdlog: float = 1) -> LogNormal:
    """A prior whose logarithm is normal, with the arguments of R's ``dlnorm()``.

    Parameters
    ----------
    meanlog, sdlog : float
        The mean and SD of the logarithm.

    Examples
    --------
    >>> from pytulpa import prior_lognormal
    >>> prior_lognormal(0, 2)
    Log-Normal(0.00, 2.00)
    """
    return LogNormal(meanlog, sdlog)
