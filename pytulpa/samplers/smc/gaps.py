"""Mass that a proposal all but misses: a small mode, or a thin tail that carries much log-likelihood.

A proposal's own draws cannot show it. The particles of earlier, hotter stages can, since such regions
held more of the mass then.
"""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.imports import scipy
from pytulpa.samplers.density import Density, Particles, concatenate
from pytulpa.samplers.kernels.random_walk import random_walk_step
from pytulpa.samplers.mixture import Mixture, fit_mixture
from pytulpa.samplers.shape import Shape, fit_shape
from pytulpa.samplers.smc.population import Population
from pytulpa.samplers.weights import normalise, systematic

_GAP = math.log(12)  # a draw's weight times its influence, beyond which it lies in a gap
_MOST_DRAWS = 2e4  # about as many as a record takes: a rarer draw is a bias, and counts by its mass
_TOLERATED = 1.5  # the gaps' part of a draw's variance, where a perfect proposal's whole variance is 1
_NEGLIGIBLE = 1e-7
_SCOUTS, _SCOUTING_STEPS = 300, 24
_CLIMBERS = 150
_CLIMBING_STEPS, _MOST_CLIMBING_STEPS = 7, 80  # the first for each dimension
_CLIMBER_MASS = 0.02  # nominal: with it, one climber calls for a patch where its weight exceeds 75


@dataclass(frozen=True, eq=False)
class Witnesses:
    """Points that, so weighted, follow the density, and owe little to any proposal."""

    points: Particles
    weights: Floats
    climbers: Particles  # have no weights, but may have found a mode that the particles lost

    @classmethod
    def gather(cls, population: Population, proposal: Mixture) -> "Witnesses":
        """Weigh the remembered stages as one sample from their mixture (Veach and Guibas 1995)."""
        density = population.density
        stages = [*population.history, (density.temperature, population.log_evidence, population.particles)]
        points = concatenate([particles for _, _, particles in stages])
        sampled = scipy.special.logsumexp([t * points.log_lik - log_z for t, log_z, _ in stages], axis=0)
        weights, _ = normalise(density.temperature * points.log_lik - sampled)
        if not population.history:
            return cls(points, weights, points.take(slice(0)))
        points = density.adopt(points)
        reached = np.isfinite(points.log_prior)
        # Each stage sends the particles at which its own density most exceeds the proposal's.
        own = points.log_prior + np.repeat([t for t, _, _ in stages], population.size) * points.log_lik
        remoteness = np.where(reached, own - proposal.log_density(points.z), -np.inf).reshape(
            len(stages), -1
        )[:-1]
        furthest = np.argsort(-remoteness, axis=1)[:, : _CLIMBERS // len(remoteness)]
        rows = (furthest + population.size * np.arange(len(furthest))[:, None]).ravel()
        widths = np.sqrt([density.temperature / t for t, _, _ in stages[:-1]]).repeat(furthest.shape[1])
        kept = reached & (weights > _NEGLIGIBLE)
        return cls(points.take(kept), weights[kept], _climbed(population, points.take(rows), widths))

    def beyond(self, density: Density, proposal: Mixture, log_weight: float) -> tuple[float, float]:
        """The mass where the log weight exceeds this one, and its pull on the mean log-likelihood."""
        log_weights = density.log_posterior(self.points) - proposal.log_density(self.points.z)
        missed = self.weights * (log_weights > log_weight)
        deviation = self.points.log_lik - self.weights @ self.points.log_lik
        return float(missed.sum()), abs(float(missed @ deviation))


def _climbed(population: Population, points: Particles, widths: Floats) -> Particles:
    """Walk at the present temperature, with steps that begin `widths` times as wide as suits it."""
    density, (z, weights) = population.density, population.weighted
    metric, sizes = fit_shape(z, weights), widths / math.sqrt(density.target.dim)
    for _ in range(min(_CLIMBING_STEPS * density.target.dim, _MOST_CLIMBING_STEPS)):
        step = random_walk_step(population.rng, density, points, metric, sizes)
        points, sizes = step.particles, sizes * np.where(step.accepted, 1.5, 0.6)
    return points


@dataclass(frozen=True, eq=False, kw_only=True)
class _Gaps(Density):
    """The density times each point's influence on the estimates, fading where the `proposal` covers that."""

    proposal: Mixture
    log_evidence: float
    centre: float  # this and the next are of the log-likelihood
    spread: float

    @classmethod
    def of(cls, density: Density, proposal: Mixture, draws: Particles, log_weights: Floats) -> "_Gaps":
        weights, log_evidence = normalise(log_weights)
        log_lik = np.where(weights > 0, draws.log_lik, 0.0)
        centre = float(weights @ log_lik)
        spread = math.sqrt(weights @ (log_lik - centre) ** 2) or 1.0
        return cls(
            **vars(density), proposal=proposal, log_evidence=log_evidence, centre=centre, spread=spread
        )

    def harm(self, points: Particles, mass: Floats) -> Floats:
        """Each point's part in a draw's variance, if it lies in a gap and stands for that much mass."""
        need = self.log_need(points)
        size = np.exp(self.log_influence(points)) * np.minimum(np.exp(need), _MOST_DRAWS)
        return np.where(need > _GAP, mass * size, 0.0)

    def log_influence(self, particles: Particles) -> Floats:
        return np.log(np.hypot(1, (particles.log_lik - self.centre) / self.spread) / math.sqrt(2))

    def log_need(self, particles: Particles) -> Floats:
        """What a draw here would add to the estimates, where an ordinary one adds 1."""
        log_weights = self.log_posterior(particles) - self.proposal.log_density(particles.z)
        return log_weights - self.log_evidence + self.log_influence(particles)

    def log_density(self, particles: Particles) -> Floats:
        fading = 4 * np.minimum(self.log_need(particles) - _GAP, 0)
        return self.log_posterior(particles) + self.log_influence(particles) + fading


def prior_finds_gaps(population: Population, proposal: Mixture, log_weights: Floats) -> bool:
    """Whether draws from the prior fall on mass that the proposal, which the particles came from, misses."""
    density, target = population.density, population.density.target
    gaps = _Gaps.of(density, proposal, population.particles, log_weights)
    points = density.evaluate(density.frame.inverse(target.sample_prior(population.rng, population.size)))
    mass = np.exp(density.temperature * points.log_lik - gaps.log_evidence) / len(points)
    return bool(gaps.harm(points, mass).sum() > _TOLERATED)


def patch(
    population: Population, witnesses: Witnesses, proposal: Mixture, draws: Particles, log_weights: Floats
) -> Mixture | None:
    """Fit components to the proposal's gaps, if those that the witnesses or its `draws` show would matter."""
    rng, density = population.rng, population.density
    gaps, own = _Gaps.of(density, proposal, draws, log_weights), normalise(log_weights)[0]
    # Only the heaviest draws can lie in a gap, and they may be very many in all.
    heaviest = np.argsort(-own)[: min(np.count_nonzero(own), population.size // 10)]
    points = concatenate([witnesses.points, draws.take(heaviest), witnesses.climbers])
    nominal = np.full(len(witnesses.climbers), _CLIMBER_MASS)
    harm = gaps.harm(points, np.concatenate([witnesses.weights / 2, own[heaviest] / 2, nominal]))
    if not harm.sum() > _TOLERATED:
        return None
    # A gap may hold a single witness, so scouts spread out from there to find its shape.
    scouts = points.take(systematic(np.sqrt(harm), _SCOUTS, rng.random()))
    metrics: list[Shape] = [fit_shape(witnesses.points.z, witnesses.weights)]
    for step in range(_SCOUTING_STEPS):
        sizes = 2.4 / math.sqrt(density.target.dim) * 10 ** rng.uniform(-1.5, 0, _SCOUTS)
        scouts = random_walk_step(rng, gaps, scouts, metrics[step % len(metrics)], sizes).particles
        if step % 8 == 7:
            metrics[1:] = [fit_shape(scouts.z)]
    return fit_mixture(rng, scouts.z, np.ones(_SCOUTS), several=True).widened()
