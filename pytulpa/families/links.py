"""Link functions. Methods keep float32 as float32, and give NaN outside the link's domain."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.normal import normal_hazard, normal_tail
from pytulpa.families.special import expit, log_any, over_expm1, softplus
from pytulpa.imports import scipy

# Links to a positive mean, as the power in mu = eta ** power. The log link is the limit of these.
POWERS = {"identity": 1.0, "sqrt": 2.0, "inverse": -1.0, "1mu2": -0.5}


@dataclass(frozen=True)
class ProbabilityLink(ABC):
    """A map from eta to a probability p, with q = 1 - p."""

    @abstractmethod
    def apply(self, p: float) -> float: ...

    @abstractmethod
    def log_p(self, eta: Floats) -> Floats: ...

    def log_q(self, eta: Floats) -> Floats:
        return self.log_p(-eta)

    def p(self, eta: Floats) -> Floats:
        return np.exp(self.log_p(eta))

    def q(self, eta: Floats) -> Floats:
        return self.p(-eta)

    def both(self, eta: Floats) -> tuple[Floats, Floats]:
        """p and q."""
        return self.p(eta), self.q(eta)

    @abstractmethod
    def rise(self, eta: Floats) -> Floats:
        """The derivative of log p."""

    def fall(self, eta: Floats) -> Floats:
        """Minus the derivative of log q."""
        return self.rise(-eta)

    @abstractmethod
    def bend(self, eta: Floats) -> Floats:
        """The second derivative of p over its first."""


def _from_tail(eta: Floats, tail: Floats) -> tuple[Floats, Floats]:
    """p and q of a symmetric link, from the smaller of them."""
    rest = 1 - 2 * tail
    return tail + rest * (eta > 0), tail + rest * (eta < 0)


class Logit(ProbabilityLink):
    def apply(self, p: float) -> float:
        return float(scipy.special.logit(p))

    def log_p(self, eta: Floats) -> Floats:
        return -softplus(-eta)

    def p(self, eta: Floats) -> Floats:
        return expit(eta)

    def both(self, eta: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(np.minimum(eta, math.log(np.finfo(eta.dtype).max) - 2))
        q = np.reciprocal(odds + 1)
        return np.multiply(odds, q, out=odds), q

    def rise(self, eta: Floats) -> Floats:
        return expit(-eta)

    def bend(self, eta: Floats) -> Floats:
        return -np.tanh(eta / 2)


class Probit(ProbabilityLink):
    def apply(self, p: float) -> float:
        return float(scipy.special.ndtri(p))

    def log_p(self, eta: Floats) -> Floats:
        return scipy.special.log_ndtr(eta)

    def p(self, eta: Floats) -> Floats:
        return scipy.special.ndtr(eta)

    def both(self, eta: Floats) -> tuple[Floats, Floats]:
        return _from_tail(eta, normal_tail(np.abs(eta)))

    def rise(self, eta: Floats) -> Floats:
        return normal_hazard(-eta)

    def bend(self, eta: Floats) -> Floats:
        return -eta


class Cauchit(ProbabilityLink):
    def apply(self, p: float) -> float:
        return math.tan(math.pi * (p - 0.5))

    def log_p(self, eta: Floats) -> Floats:
        tail = self.p(-np.abs(eta))
        return np.where(eta < 0, np.log(tail), np.log1p(-tail))

    def p(self, eta: Floats) -> Floats:
        return self.both(eta)[0]

    def both(self, eta: Floats) -> tuple[Floats, Floats]:
        return _from_tail(eta, np.arctan(1 / np.abs(eta)) / math.pi)

    def rise(self, eta: Floats) -> Floats:
        return 1 / (math.pi * (1 + eta * eta) * self.p(eta))

    def bend(self, eta: Floats) -> Floats:
        return -2 * eta / (1 + eta * eta)


class CLogLog(ProbabilityLink):
    def apply(self, p: float) -> float:
        return math.log(-math.log1p(-p))

    def log_p(self, eta: Floats) -> Floats:
        return log_any(eta)

    def log_q(self, eta: Floats) -> Floats:
        return -np.exp(eta)

    def p(self, eta: Floats) -> Floats:
        return -np.expm1(-np.exp(eta))

    def q(self, eta: Floats) -> Floats:
        return np.exp(-np.exp(eta))

    def rise(self, eta: Floats) -> Floats:
        return over_expm1(np.exp(eta))

    def fall(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def bend(self, eta: Floats) -> Floats:
        return -np.expm1(np.minimum(eta, 80))


class LogProbability(ProbabilityLink):
    def apply(self, p: float) -> float:
        return math.log(p)

    def log_p(self, eta: Floats) -> Floats:
        return np.where(eta < 0, eta, np.nan)

    def log_q(self, eta: Floats) -> Floats:
        return np.where(eta < -1, np.log1p(-np.exp(eta)), np.log(self.q(eta)))

    def q(self, eta: Floats) -> Floats:
        return -np.expm1(self.log_p(eta))

    def rise(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def fall(self, eta: Floats) -> Floats:
        return 1 / np.expm1(-self.log_p(eta))

    def bend(self, eta: Floats) -> Floats:
        return np.ones_like(eta)


PROBABILITY_LINKS: dict[str, ProbabilityLink] = {
    "logit": Logit(),
    "probit": Probit(),
    "cauchit": Cauchit(),
    "cloglog": CLogLog(),
    "log": LogProbability(),
}
