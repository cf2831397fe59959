"""An ordinal model's cutpoints, sampled as the first and the logs of the gaps."""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.base import Auxiliary
from pytulpa.families.special import LOG_2PI
from pytulpa.priors.coefficients import WIDENED

PRIOR_SD = 10.0


@dataclass(frozen=True)
class Cutpoints(Auxiliary):
    """The prior is that of independent N(0, sd) draws, sorted."""

    names: tuple[str, ...]
    guess: tuple[float, ...]
    sd: float = PRIOR_SD

    def start(self) -> Floats:
        return self.unconstrain(np.array([self.guess]))[0]

    def values(self, u: Floats) -> Floats:
        return np.cumsum(np.hstack([u[:, :1], np.exp(u[:, 1:])]), axis=1)

    def unconstrain(self, aux: Floats) -> Floats:
        return np.hstack([aux[:, :1], np.log(np.diff(aux, axis=1))])

    def log_prior(self, u: Floats) -> Floats:
        count = len(self.names)
        constant = math.lgamma(count + 1) - count * (math.log(self.sd) + LOG_2PI / 2)
        return constant - np.square(self.values(u) / self.sd).sum(axis=1) / 2 + u[:, 1:].sum(axis=1)

    def log_prior_gradient(self, u: Floats) -> Floats:
        gradient = self.pull_back(u, -self.values(u) / self.sd**2)
        gradient[:, 1:] += 1
        return gradient

    def pull_back(self, u: Floats, gradient: Floats) -> Floats:
        of_later = np.cumsum(gradient[:, ::-1], axis=1)[:, ::-1]
        return np.hstack([of_later[:, :1], of_later[:, 1:] * np.exp(u[:, 1:])])

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        return self.unconstrain(np.sort(rng.normal(0, self.sd, (count, len(self.names))), axis=1))

    def describe(self) -> list[tuple[str, str, bool]]:
        widened = self.sd != PRIOR_SD
        return [
            (name, f"Normal(0.00, {self.sd:.2f}), ordered" + WIDENED * widened, widened)
            for name in self.names
        ]
