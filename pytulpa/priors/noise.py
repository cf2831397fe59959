"""Priors on a noise SD whose precision, 1 / SD^2, is Gamma."""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.priors.arguments import shown
from pytulpa.priors.base import register
from pytulpa.priors.gamma_precision import log_sd_density, log_sd_quantile, sd_cdf, sd_to_gamma
from pytulpa.priors.positive import ByItsLog


class GammaPrecision(ByItsLog):
    """The distribution of the SD, never of the precision or the variance."""

    shape: float
    rate: float

    def cdf(self, x: Floats) -> Floats:
        """The probability that the SD is at most `x`."""
        return sd_cdf(x, self.shape, self.rate)

    def unconstrained_log_density(self, u: Floats) -> Floats:
        return log_sd_density(u, self.shape, self.rate)

    def unconstrained_score(self, u: Floats) -> Floats:
        return 2 * (np.exp(math.log(self.rate) - 2 * u) - self.shape)

    def unconstrained_quantile(self, probability: Floats) -> Floats:
        return log_sd_quantile(probability, self.shape, self.rate)

    def _gamma(self) -> str:
        return f"Gamma({shown(self.shape)}, {shown(self.rate)})"


@register
@dataclass(frozen=True)
class Precision(GammaPrecision):
    shape: float
    rate: float

    distribution = "precision"

    def __repr__(self) -> str:
        return f"Precision ~ {self._gamma()}"


@register
@dataclass(frozen=True)
class NoiseSD(GammaPrecision):
    mean: float
    sd: float

    distribution = "noise_sd"
    derived_fields = ("shape", "rate")

    def __post_init__(self) -> None:
        super().__post_init__()
        shape, rate = sd_to_gamma(self.mean, self.sd)
        self._set(shape=shape, rate=rate)

    def __repr__(self) -> str:
        return f"Noise SD(mean = {shown(self.mean)}, sd = {shown(self.sd)})  [precision ~ {self._gamma()}]"


def prior_precision(shape: float, rate: float) -> Precision:
    """The prior on a noise SD under which its precision is Gamma. R's tulpa has none.

    Parameters
    ----------
    shape, rate : float
        Of the precision. The prior's density, quantiles and draws are those of the SD.

    Examples
    --------
    >>> from pytulpa import prior_precision
    >>> prior_precision(2, 2)
    Precision ~ Gamma(2.00, 2.00)
    """
    return Precision(shape, rate)


def prior_noise_sd(mean: float, sd: float) -> NoiseSD:
    """A Gamma prior on the noise precision, stated by what it says of the noise SD. R's tulpa has none.

    Parameters
    ----------
    mean, sd : float
        The prior mean and prior SD of the noise SD, in the response's units.

    Examples
    --------
    >>> from pytulpa import prior_noise_sd
    >>> prior_noise_sd(mean=2, sd=0.5)
    Noise SD(mean = 2.00, sd = 0.50)  [precision ~ Gamma(5.11, 17.48)]
    """
    return NoiseSD(mean, sd)
