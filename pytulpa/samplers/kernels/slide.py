"""Moves along the ridge of a matrix product, where A B = (A G)(G^-1 B) leaves only the prior to choose.

They are generalised Gibbs moves (Liu and Sabatti 2000). Drawing A and B in turn crosses such a ridge, but
hardly moves along it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.samplers.density import Density, Particles
from pytulpa.samplers.kernels.accept import accept, metropolis

_MOST_STEPS = 16


@dataclass(frozen=True, eq=False)
class Product:
    """The columns of theta that hold each factor, (rank, elements), with the shared axis first."""

    left: Ints
    right: Ints

    def shifted(self, theta: Floats, j: int, k: int, steps: Floats) -> tuple[Floats, Floats]:
        """Scale component `j` if it is `k`, or else add some of `k` to it. Also give the log Jacobian."""
        theta, step = theta.copy(), steps[:, None]
        if j == k:
            theta[:, self.left[j]] *= np.exp(step)
            theta[:, self.right[j]] *= np.exp(-step)
            return theta, steps * (self.left.shape[1] - self.right.shape[1])
        theta[:, self.left[j]] += step * theta[:, self.left[k]]
        theta[:, self.right[k]] -= step * theta[:, self.right[j]]
        return theta, 0 * steps


@runtime_checkable
class Factored(Protocol):
    """A target, without frames, that knows of products."""

    @property
    def products(self) -> Sequence[Product]: ...


def slide_step(
    rng: np.random.Generator, density: Density, particles: Particles, products: Sequence[Product]
) -> tuple[Particles, float]:
    """Walk under the prior alone, then decide by the likelihood, in case it is not so flat after all.

    The frame must be the identity. Also give the share of the walk's steps that were taken.
    """
    theta, log_prior, rates = particles.theta, particles.log_prior, []
    for _ in range(min(sum(len(product.left) ** 2 + 1 for product in products), _MOST_STEPS)):
        product = products[int(rng.integers(len(products)))]
        j, k = rng.integers(len(product.left), size=2)
        # Sizes run from what suits factors as large as their prior allows, up to 1 for much smaller ones.
        sizes = (2 / math.sqrt(product.left.shape[1] + product.right.shape[1])) ** rng.random(len(theta))
        offered, log_jacobian = product.shifted(theta, j, k, sizes * rng.standard_normal(len(theta)))
        height = density.target.log_prior(offered)
        taken = accept(rng, height - log_prior + log_jacobian)
        theta, log_prior = np.where(taken[:, None], offered, theta), np.where(taken, height, log_prior)
        rates.append(taken.mean())
    step = metropolis(rng, density, particles, density.evaluate(theta), particles.log_prior - log_prior)
    return step.particles, float(np.mean(rates))
