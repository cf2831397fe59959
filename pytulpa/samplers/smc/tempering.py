"""The path: from a reference or the prior to the first temperature, and from each to the next.

Each function returns with its last stage resampled but not yet moved, so that those moves can be kept.
"""

import dataclasses

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.samplers.density import Density, Particles
from pytulpa.samplers.mixture import Mixture
from pytulpa.samplers.smc.population import Population
from pytulpa.samplers.weights import largest_fraction

_CARRY_ATTEMPTS = 3
_MOST_STATES = 16


def leave_reference(population: Population, reference: Mixture, threshold: float) -> None:
    """Bridge geometrically from the reference, which the particles were drawn from, to their density."""
    goal, share = population.density, 0.0
    while True:
        particles = population.particles
        log_weights = (1 - share) * dataclasses.replace(goal, reference=reference).pending(particles)
        fraction = largest_fraction(log_weights, threshold)
        if fraction == 1:
            population.resample(goal, particles, log_weights)
            return
        share += fraction * (1 - share)
        bridge = dataclasses.replace(goal, reference=reference, share=share)
        population.resample(bridge, particles, fraction * log_weights)
        population.move()
        population.end_stage()


def temper(population: Population, stop: float, threshold: float) -> None:
    """Raise the temperature to `stop`, in steps that each keep `threshold` of the particles effective."""
    framed = population.framed
    carrying = framed and population.density.temperature > 0 and population.density.target.smooth
    while True:
        density, particles = population.density, population.particles
        log_weights = (stop - density.temperature) * particles.log_lik
        log_weights[particles.log_prior == -np.inf] = -np.inf
        fraction = largest_fraction(log_weights, threshold)
        if len(population.trail) > 2:
            # Particles that happen to lack the weights' tail would go too far, and lose evidence.
            earlier = (stop - density.temperature) * np.concatenate(population.trail[-_MOST_STATES:])
            fraction = min(fraction, largest_fraction(earlier, threshold))
        reach = stop if fraction == 1 else density.temperature + fraction * (stop - density.temperature)
        carried = _carry(population, reach, stop, threshold) if carrying and reach < stop else None
        if carried is not None:
            population.resample(*carried)
        else:
            # Once carrying has failed, the frames are too poor for it to pay at the next stage.
            carrying = False
            density = _at(density, reach) if framed else dataclasses.replace(density, temperature=reach)
            population.heat(
                density, density.adopt(particles) if framed else particles, fraction * log_weights
            )
        if population.density.temperature == stop:
            return
        population.move()
        population.end_stage()


def _at(density: Density, temperature: float) -> Density:
    return Density(density.target, density.target.frame(temperature) or density.frame, temperature)


def _carry(
    population: Population, reach: float, stop: float, threshold: float
) -> tuple[Density, Particles, Floats] | None:
    """Keep z and change the frame, if that gets further than `reach`, where reweighting alone gets."""
    now, particles = population.density, population.particles
    temperature = stop
    for _ in range(_CARRY_ATTEMPTS):
        density = _at(now, temperature)
        carried = density.evaluate(particles.z)
        log_weights = density.log_posterior(carried) - now.log_posterior(particles)
        fraction = largest_fraction(log_weights, threshold) if np.isfinite(log_weights).mean() > 0.99 else 0
        if fraction == 1:
            return density, carried, log_weights
        temperature = now.temperature * (temperature / now.temperature) ** (0.7 * fraction)
        if temperature <= reach:
            break
    return None
