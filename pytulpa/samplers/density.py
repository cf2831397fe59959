"""A population of evaluated points, and the density that it is meant to follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.samplers.frame import AffineFrame, Frame
from pytulpa.samplers.mixture import Mixture
from pytulpa.samplers.shape import Shape
from pytulpa.samplers.target import Target


@dataclass(frozen=True, eq=False)
class Particles:
    """Points in both coordinates. What is costly to compute travels with them."""

    z: Floats
    theta: Floats
    log_prior: Floats  # of z: the frame's Jacobian is included
    log_lik: Floats

    def __len__(self) -> int:
        return len(self.z)

    def take(self, which: Any) -> "Particles":
        return Particles(*(values[which] for values in vars(self).values()))

    def updated(self, where: Bools, other: "Particles") -> "Particles":
        """Take the particles of `other` where `where` holds."""
        pairs = zip(vars(other).values(), vars(self).values(), strict=True)
        return Particles(*(np.where(where, new.T, old.T).T for new, old in pairs))


def concatenate(parts: Sequence[Particles]) -> Particles:
    return Particles(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class Density:
    """(prior x likelihood^temperature)^share x reference^(1 - share), in a frame's coordinates."""

    target: Target
    frame: Frame
    temperature: float = 1.0
    reference: Mixture | None = None
    share: float = 1.0

    def evaluate(self, z: Floats) -> Particles:
        theta, log_det = self.frame.forward(z)
        log_prior, log_lik = self.target.log_prior(theta) + log_det, self.target.log_lik(theta)
        possible = np.isfinite(log_prior + log_lik)
        if not possible.all():
            log_prior, log_lik = np.where(possible, log_prior, -np.inf), np.where(possible, log_lik, 0.0)
        return Particles(z, theta, log_prior, log_lik)

    def adopt(self, particles: Particles) -> Particles:
        """Express the same points, from any frame, in this one. The likelihood is not evaluated again."""
        z = self.frame.inverse(particles.theta)
        log_prior = self.target.log_prior(particles.theta) + self.frame.forward(z)[1]
        return Particles(z, particles.theta, log_prior, particles.log_lik)

    def unframed(self, particles: Particles) -> tuple["Density", Particles]:
        """This density, which must have no reference, and the same points, both in theta itself."""
        if np.array_equal(particles.z, particles.theta):
            return self, particles
        plain = Density(self.target, AffineFrame(Shape.standard(self.target.dim)), self.temperature)
        return plain, plain.adopt(particles)

    def log_posterior(self, particles: Particles) -> Floats:
        return particles.log_prior + self.temperature * particles.log_lik

    def pending(self, particles: Particles) -> Floats:
        """The log of the factor whose power rises next, along the path to the posterior."""
        if self.reference is None:
            return particles.log_lik
        return self.log_posterior(particles) - self.reference.log_density(particles.z)

    def log_density(self, particles: Particles) -> Floats:
        posterior = self.log_posterior(particles)
        if self.reference is None:
            return posterior
        return self.share * posterior + (1 - self.share) * self.reference.log_density(particles.z)

    def force(self, z: Floats, rough: bool = False) -> Floats:
        force = self.frame.force(z, lambda theta: self.target.gradient(theta, self.temperature, rough))
        if self.reference is None:
            return force
        return self.share * force + (1 - self.share) * self.reference.score(z)
