"""A target some of whose coefficients, the *scores*, have priors that frames follow poorly.

Its reference is those exact priors times a quadratic in place of the log-likelihood, which Gibbs sweeps
sample without touching the rows. The other parameters follow their own frame, and shift with the scores.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.priors.special import Special
from pytulpa.samplers.frame import Frame
from pytulpa.samplers.target import Target


class Variance(Protocol):
    """A normal response's, by its unconstrained value, which is (particles, 0) if it is held."""

    def values(self, u: Floats) -> Floats: ...

    def log_prior(self, u: Floats) -> Floats: ...

    def sample(self, rng: np.random.Generator, count: int) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The log-likelihood ``constant - count * log(noise) - |root @ scores - aim|^2 / (2 noise^2)``."""

    parts: tuple[Special, ...]  # whose scores lie end to end
    root: Floats
    aim: Floats
    variance: Variance  # the square of the noise
    count: float = 0.0
    constant: float = 0.0

    @cached_property
    def gram(self) -> Floats:
        return self.root.T @ self.root

    @cached_property
    def linear(self) -> Floats:
        return self.aim @ self.root

    def misfit(self, scores: Floats) -> Floats:
        """Of scores that are (scores, particles)."""
        residuals = self.root @ scores - self.aim[:, None]
        return np.einsum("ij,ij->j", residuals, residuals)

    def height(self, misfit: Floats, noise: Floats) -> Floats:
        return self.constant - self.count * np.log(noise) - misfit / (2 * noise * noise)


@dataclass(frozen=True, eq=False)
class Rest:
    """How the quadratic's reference extends to every parameter, where it is not itself the target."""

    frame: Frame | None  # None if the scores are all that there is
    dim: int  # of the frame
    centre: Floats  # the scores at which the frame was fitted
    lift: Callable[[Floats], Floats]  # from the frame's coordinates to theta at those scores
    damping: Callable[
        [Floats], Floats
    ]  # at that theta, the factor on each coordinate's shift with the scores
    log_prior: Callable[[Floats], Floats]  # at theta, with the Jacobian, and without the scores' own
    gradient: Callable[[Floats, Floats], Floats]  # in the scores, with the likelihood, at theta and a damping
    noise: Callable[[Floats], Floats]  # at theta
    confounded: bool  # a score and a term can take each other's place, which the one frame does not follow


@dataclass(frozen=True, eq=False)
class SweptReference:
    """theta moves with the scores along `directions`: from what `rest` lifts, or else from `origin`."""

    quadratic: Quadratic
    directions: Floats
    origin: Floats
    rest: Rest | None = None


class SweptTarget(Target):
    has_prior_density: bool  # whether `log_prior` can be had, with the priors' scales integrated out

    @abstractmethod
    def reference(self, temperature: float) -> SweptReference: ...

    @abstractmethod
    def framed(self, stops: Sequence[float]) -> Target | None:
        """The same target with frames for these temperatures, if those would serve better than sweeps."""
