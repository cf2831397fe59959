"""Moves in a `SplitFrame`'s coordinates, which need few factorisations."""

import math

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.samplers.kernels.accept import accept
from pytulpa.samplers.smc.split_population import Given, Points, SplitDensity


def rotate(
    rng: np.random.Generator, given: Given, points: Points, share: float, angles: Floats, n_steps: int
) -> tuple[Points, Bools]:
    """Split HMC (Shahbaba et al. 2014): turn the normal part exactly, and kick by the remainder."""
    z, momentum = points.noise.T.copy(), rng.standard_normal(points.noise.shape[::-1])
    before = np.einsum("ip,ip->p", z, z) + np.einsum("ip,ip->p", momentum, momentum)
    for step in range(n_steps + 1):
        turn = angles if 0 < step < n_steps else angles / 2
        turned = np.cos(turn) * z + np.sin(turn) * momentum
        momentum *= np.cos(turn)
        momentum -= np.multiply(z, np.sin(turn), out=z)
        z = turned
        if step < n_steps and not given.density.exact:
            momentum += np.multiply(force := given.force(z), share * angles, out=force)
    proposed = given.evaluate(z)
    after = np.einsum("ip,ip->p", z, z) + np.einsum("ip,ip->p", momentum, momentum)
    return proposed, accept(
        rng, share * (proposed.log_remainder - points.log_remainder) + (before - after) / 2
    )


class SplitMover:
    """Moves the noise with the held coordinates fixed, and then those with the noise fixed."""

    _QUARTER_TURN, _MOST_STEPS = 1.6, 24
    # A rescaling is repaid by this mean squared change in a log SD, which so many values seldom allow.
    _LEAST_TRAVEL, _MOST_RESCALED = 0.02, 300

    def __init__(self, rng: np.random.Generator, density: SplitDensity) -> None:
        self._rng, self.density = rng, density
        self._angle, self._path, self._walk = self._QUARTER_TURN / 3, self._QUARTER_TURN, 1.0
        self._jump_rate = 1.0
        self._rescaling = density.n_held > 0 and not density.exact and density.n_noise < self._MOST_RESCALED

    def move(self, points: Points, share: float) -> float:
        """Give the mean rate of acceptance."""
        rates = [self._move_noise(points, share)]
        if self.density.n_held or len(self.density.frames) > 1:
            rates.append(self._move_held(points, share))
        if self._rescaling:
            self._rescale(points, share)
        return sum(rates) / len(rates)

    def _move_noise(self, points: Points, share: float) -> float:
        rng, count = self._rng, len(points)
        n_steps = min(max(round(self._path / self._angle), 1), self._MOST_STEPS)
        # A share of much smaller steps frees particles that sit where the density is narrow.
        small, angles = (
            rng.random(count) < 0.1,
            min(self._angle * 1.2, self._path / n_steps) * rng.uniform(0.75, 1.15, count),
        )
        angles[small] *= 10 ** rng.uniform(-1.5, 0, small.sum())
        accepted, outside = np.zeros((2, count), bool)

        def work(rng: np.random.Generator, which: Ints) -> None:
            own = points.take(which)
            proposed, taken = rotate(
                rng, self.density.given(own.mode[0], own.held), own, share, angles[which], n_steps
            )
            points.put(which[taken], proposed.take(taken))
            accepted[which], outside[which] = taken, proposed.log_remainder == -np.inf

        self.density.in_blocks(rng, points.mode, work)
        # Leaving the support calls for a shorter path; smaller steps would only make it dearer.
        lost = 0.0 if self.density.target.smooth else float(outside[~small].mean())
        self._path = min(max(self._path * math.exp(2 * (0.35 - lost)), 1e-6), self._QUARTER_TURN)
        rate = accepted[~small].mean() / max(1 - lost, 0.01)
        self._angle = min(max(self._angle * math.exp(1.5 * (rate - 0.75)), 1e-6), self._path)
        return float(accepted.mean())

    def _rescale(self, points: Points, share: float) -> None:
        """Along a plateau of the likelihood, effects grow with their SD, long after any frame has stopped."""
        density, travel = self.density, np.zeros(len(points))

        def work(rng: np.random.Generator, which: Ints) -> None:
            old = points.take(which)
            steps = rng.standard_normal(len(old)) * 2 * 0.1 ** rng.random(len(old))
            theta, gain = density.frames[mode := old.mode[0]].rescaled(rng, old.theta, steps)
            new = density.locate(mode, theta)
            for sign, each in ((1, new), (-1, old)):
                height = density.log_posterior(mode, each.theta, each.log_lik)
                gain += sign * (height + (share - 1) * each.log_remainder)
            taken = accept(rng, gain) & (new.log_remainder > -np.inf)
            points.put(which[taken], new.take(taken))
            travel[which] = taken * steps**2

        density.in_blocks(self._rng, points.mode, work)
        self._rescaling = travel.mean() > self._LEAST_TRAVEL

    def _move_held(self, points: Points, share: float) -> float:
        """Some particles are offered a fresh draw from the reference, and the others a step."""
        rng, density, count = self._rng, self.density, len(points)
        modes, held = (each[::2] for each in density.sample_held(rng, 2 * count))
        jumping = rng.random(count) < min(max(1.5 * self._jump_rate, 0.2), 0.8)
        steps = self._walk * rng.standard_normal(held.shape) / math.sqrt(max(density.n_held, 1))
        modes, held = (
            np.where(jumping, modes, points.mode),
            np.where(jumping[:, None], held, points.held + steps),
        )
        of_reference = np.where(
            jumping, 0.0, density.log_held(modes, held) - density.log_held(points.mode, points.held)
        )
        accepted = np.zeros(count, bool)

        def work(rng: np.random.Generator, which: Ints) -> None:
            proposed = density.given(modes[which[0]], held[which]).evaluate(points.noise[which].T.copy())
            accepted[which] = taken = accept(
                rng, share * (proposed.log_remainder - points.log_remainder[which]) + of_reference[which]
            )
            points.put(which[taken], proposed.take(taken))

        density.in_blocks(rng, modes, work)
        self._jump_rate = float(accepted[jumping].mean())
        self._walk = min(self._walk * math.exp(1.5 * (accepted[~jumping].mean() - 0.4)), 3.0)
        return float(accepted.mean())
