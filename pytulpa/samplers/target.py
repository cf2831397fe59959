"""Where the model side meets the sampler side."""

from abc import ABC, abstractmethod

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.samplers.frame import Frame


class Target(ABC):
    """Prior times likelihood on an unconstrained scale. `theta` is always (particles, dim).

    Jacobians belong to the prior, and so are never tempered. Callers silence numpy's floating-point
    warnings and read NaN as zero density.
    """

    dim: int
    cost: float  # rough seconds a particle for `log_lik`: budgets use it, not a clock, so that seeds repeat
    log_lik_goal: float = 0.04  # the standard error worked for in the mean log-likelihood, which is WBIC
    has_gradient: bool = False
    smooth: bool = False  # the density is positive and differentiable everywhere
    bounded: bool = False  # by its prior, so that mass lies against an edge that no frame knows of
    may_hide_mass: bool = False  # far from its frames, where only a start from the prior would find it

    @abstractmethod
    def log_prior(self, theta: Floats) -> Floats: ...

    @abstractmethod
    def log_lik(self, theta: Floats) -> Floats: ...

    @abstractmethod
    def sample_prior(self, rng: np.random.Generator, count: int) -> Floats: ...

    def gradient(self, theta: Floats, temperature: float, rough: bool = False) -> Floats:
        """The gradient of log prior + temperature * log likelihood. `rough` allows single precision."""
        raise NotImplementedError

    def leading_gradient(self, theta: Floats, temperature: float) -> Floats:
        """The columns of `gradient` that a `SplitFrame`'s noise gives."""
        raise NotImplementedError

    def frame(self, temperature: float) -> Frame | None:
        """Coordinates in which the tempered posterior is near standard normal, if a fit can be trusted."""
        return None

    def summaries(self, theta: Floats) -> Floats:
        """The quantities, (particles, k), whose means and spreads the user will read."""
        return theta[:, :100]
