"""The default prior of a Gaussian process's lengthscale."""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.priors.arguments import shown
from pytulpa.priors.base import register
from pytulpa.priors.positive import ByItsLog


@register
@dataclass(frozen=True)
class Frechet(ByItsLog):
    """P(X < x) = 2^-(median / x)^shape. Shape d / 2 penalises complexity in d dimensions (Fuglstad 2019)."""

    median: float
    shape: float

    distribution = "frechet"

    def __repr__(self) -> str:
        return f"Frechet(median = {shown(self.median)}, shape = {shown(self.shape)})"

    def _log_rate(self, u: Floats) -> Floats:
        return math.log(math.log(2)) + self.shape * (math.log(self.median) - u)

    def unconstrained_quantile(self, probability: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return math.log(self.median) - np.log(np.abs(np.log2(probability))) / self.shape

    def unconstrained_log_density(self, u: Floats) -> Floats:
        return math.log(self.shape) + self._log_rate(u) - np.exp(self._log_rate(u))

    def unconstrained_score(self, u: Floats) -> Floats:
        return self.shape * np.expm1(self._log_rate(u))
