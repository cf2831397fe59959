"""The default prior of a Gaussian process's lengthscale."""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.priors.arguments import shown
from pytulpa.priors.base import register
from pytulpa.priors.positive import PositivePrior


@register
@dataclass(frozen=True)
class Frechet(PositivePrior):
    """P(X < x) = 2^-(median / x)^shape. Shape d / 2 penalises complexity in d dimensions (Fuglstad 2019)."""

    median: float
    shape: float

    distribution = "frechet"

    def __repr__(self) -> str:
        return f"Frechet(median = {shown(self.median)}, shape = {shown(self.shape)})"

    def _log_rate(self, u: Floats) -> Floats:
        return math.log(math.log(2)) + self.shape * (math.log(self.median) - u)

    def _log_density_inside(self, x: Floats) -> Floats:
        return np.where(x > 0, self.unconstrained_log_density(np.log(x)) - np.log(x), -np.inf)

    def score(self, x: Floats) -> Floats:
        return (self.unconstrained_score(np.log(x)) - 1) / x

    def quantile(self, probability: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return self.median * np.abs(np.log2(probability)) ** (-1 / self.shape)

    def unconstrained_log_density(self, u: Floats) -> Floats:
        return math.log(self.shape) + self._log_rate(u) - np.exp(self._log_rate(u))

    def unconstrained_score(self, u: Floats) -> Floats:
        return self.shape * np.expm1(self._log_rate(u))
