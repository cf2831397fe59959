"""Draws from the prior, which land on plateaus of the likelihood that no mode's frame reaches.

A truncated response has one: once its location is far beyond the bound, that hardly matters any more.
"""

import math

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.imports import scipy
from pytulpa.samplers.smc.split_population import Points, SplitDensity

_DRAWS, _MOST_COST = 2000, 5e-5  # the second is seconds a particle
_TELLING, _UNREACHED = 0.005, 5.0  # a share of the mass; nats of weight above the mean


def _from_the_prior(rng: np.random.Generator, density: SplitDensity, least: Floats) -> tuple[Ints, Points]:
    """Of one draw for each of `least`, those whose tempered log-likelihood is above it, and their places."""
    theta = density.target.sample_prior(rng, len(least))
    places = np.flatnonzero(density.temperature * density.target.log_lik(theta) > least)
    theta = theta[places]
    held, noise = np.hsplit(np.empty_like(theta), [density.n_held])
    points = Points(np.zeros(len(theta), int), held, noise, theta.copy(), *np.empty((2, len(theta))))
    if len(theta):
        affinities = np.array([frame.log_affinity(theta) for frame in density.frames])
        points.mode[:] = (affinities + rng.gumbel(size=affinities.shape)).argmax(axis=0)

    def work(_: np.random.Generator, which: Ints) -> None:
        points.put(which, density.locate(points.mode[which[0]], theta[which]))

    density.in_blocks(rng, points.mode, work)
    return places[possible := points.log_remainder > -np.inf], points.take(possible)


def has_plateau(rng: np.random.Generator, density: SplitDensity) -> bool:
    """Whether the prior's draws find mass that the reference's would not."""
    if not (density.target.may_hide_mass and density.cost < _MOST_COST):
        return False
    log_mass = float(scipy.special.logsumexp(density.log_masses))
    points = _from_the_prior(rng, density, np.full(_DRAWS, log_mass + math.log(_TELLING)))[1]
    shares = np.exp(density.temperature * points.log_lik - log_mass) / _DRAWS
    return bool(shares @ (points.log_remainder > log_mass + _UNREACHED) > _TELLING)


def jump_by_prior(rng: np.random.Generator, density: SplitDensity, points: Points) -> None:
    """An independence move at the posterior, from an even mixture of the prior and the reference."""

    def log_weights(own: Points) -> Floats:
        return -np.logaddexp(-own.log_remainder, -density.temperature * own.log_lik)

    hurdles = log_weights(points) - rng.standard_exponential(len(points))
    by_prior = rng.random(len(points)) < 0.5
    places, offered = _from_the_prior(rng, density, hurdles[by_prior])
    places = np.flatnonzero(by_prior)[places]
    taken = log_weights(offered) > hurdles[places]
    points.put(places[taken], offered.take(taken))
    places = np.flatnonzero(~by_prior)
    modes, held = (each[::2] for each in density.sample_held(rng, 2 * len(places)))

    def work(rng: np.random.Generator, which: Ints) -> None:
        noise = rng.standard_normal((density.n_noise, len(which)))
        offered = density.given(modes[which[0]], held[which]).evaluate(noise)
        taken = log_weights(offered) > hurdles[places[which]]
        points.put(places[which[taken]], offered.take(taken))

    density.in_blocks(rng, modes, work)
