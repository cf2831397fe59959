"""Jumps between the copies of a mode that a symmetry of the likelihood makes."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.samplers.density import Density, Particles
from pytulpa.samplers.kernels.accept import metropolis

# Gives each point's image under a uniform draw from a group of maps that keep volume.
Relabelling = Callable[[np.random.Generator, Floats], Floats]


@runtime_checkable
class Symmetric(Protocol):
    """A target, without frames, that knows of relabellings."""

    @property
    def relabellings(self) -> Sequence[Relabelling]: ...


def relabel(rng: np.random.Generator, density: Density, particles: Particles) -> Particles:
    """The usual decision follows each, so priors that tell the labels apart are respected."""
    if not (isinstance(density.target, Symmetric) and density.target.relabellings):
        return particles
    plain, particles = density.unframed(particles)
    for relabelling in density.target.relabellings:
        images = plain.evaluate(relabelling(rng, particles.z))
        particles = metropolis(rng, plain, particles, images).particles
    return particles if plain is density else density.adopt(particles)
