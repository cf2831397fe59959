"""Particles in a `SplitFrame`'s coordinates, and the moves that need few factorisations.

The reference is each mode's `held_reference` times standard normal noise. A bridge's density is the reference
times the *remainder*, posterior over reference, to the power `share`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.samplers.kernels.accept import accept
from pytulpa.samplers.split_frame import GivenHeld, SplitFrame
from pytulpa.samplers.target import Target
from pytulpa.threads import map_blocks

_LEAST_SHARE = 0.05  # of the draws, for a rival mode
_SHARPENING = 1e-4


@dataclass(frozen=True, eq=False)
class Points:
    """Moves write into these arrays. A row is a particle."""

    mode: Ints
    held: Floats
    noise: Floats
    theta: Floats
    log_lik: Floats
    log_remainder: Floats

    def __len__(self) -> int:
        return len(self.mode)

    def take(self, which: Any) -> "Points":
        return Points(*(values[which] for values in vars(self).values()))

    def put(self, where: Ints, other: "Points") -> None:
        for own, values in zip(vars(self).values(), vars(other).values(), strict=True):
            own[where] = values


class SplitDensity:
    """One tempered posterior. Rival modes share each point out between them, so none is counted twice."""

    def __init__(self, target: Target, frame: SplitFrame, temperature: float) -> None:
        self.target, self.frames, self.temperature = target, (frame, *frame.rivals), temperature
        shares = np.maximum(scipy.special.softmax([each.log_mass for each in self.frames]), _LEAST_SHARE)
        self.shares, self.n_noise, self.n_held = (
            shares / shares.sum(),
            frame.n_noise,
            target.dim - frame.n_noise,
        )

    def sample_held(self, rng: np.random.Generator, count: int) -> tuple[Ints, Floats]:
        """Modes and held coordinates from the reference, in antithetic pairs."""
        modes, held = (
            rng.choice(len(self.frames), count // 2, p=self.shares).repeat(2),
            np.empty((count, self.n_held)),
        )
        for number, frame in enumerate(self.frames if self.n_held else ()):
            held[modes == number] = frame.held_reference.sample(rng, int((modes == number).sum()))
        return modes, held

    def log_held(self, modes: Ints, held: Floats) -> Floats:
        densities = np.log(self.shares)[modes]
        for number, frame in enumerate(self.frames):
            densities[modes == number] += frame.held_reference.log_density(held[modes == number])
        return densities

    def in_blocks(
        self, rng: np.random.Generator, modes: Ints, work: Callable[[np.random.Generator, Ints], None]
    ) -> None:
        """Each block has one mode, an even length if it can, and its own random stream."""
        blocks = []
        for number, frame in enumerate(self.frames):
            own = np.flatnonzero(modes == number)
            length = 2 * math.ceil(len(own) / max(math.ceil(len(own) / frame.block), 1) / 2)
            blocks += [own[start : start + length] for start in range(0, len(own), length or 1)]
        list(map_blocks(lambda task: work(*task), list(zip(rng.spawn(len(blocks)), blocks, strict=True))))

    def given(self, mode: int, held: Floats) -> "Given":
        frame = self.frames[mode]
        values, log_det = frame.forward_held(held)
        log_held = frame.held_reference.log_density(held) + math.log(self.shares[mode]) - log_det
        return Given(self, mode, held, values, frame.given(values), log_held)


@dataclass(frozen=True, eq=False)
class Given:
    """A block of particles whose held coordinates are fixed. Noise is (size, particles)."""

    density: SplitDensity
    mode: int
    held: Floats
    values: Floats
    normal: GivenHeld
    log_held: Floats  # the reference's density of `values`

    def _posterior(self, normal: GivenHeld, z: Floats) -> tuple[Floats, Floats, Floats]:
        """Give theta, its log-likelihood, and the posterior's log density of the noise and `values`."""
        density, (theta, log_det) = self.density, normal.forward(z)
        log_lik = density.target.log_lik(theta)
        height = density.target.log_prior(theta) + density.temperature * log_lik + log_det
        if len(density.frames) > 1:
            height += scipy.special.log_softmax(
                [frame.log_affinity(theta) for frame in density.frames], axis=0
            )[self.mode]
        return theta, log_lik, height

    def evaluate(self, z: Floats) -> Points:
        theta, log_lik, height = self._posterior(self.normal, z)
        height += (np.einsum("ip,ip->p", z, z) + len(z) * math.log(2 * math.pi)) / 2 - self.log_held
        possible, modes = np.isfinite(height), np.full(len(height), self.mode)
        return Points(
            modes,
            self.held,
            z.T,
            theta,
            np.where(possible, log_lik, 0.0),
            np.where(possible, height, -np.inf),
        )

    def force(self, z: Floats) -> Floats:
        """The gradient of the log remainder."""
        gradient = self.density.frames[self.mode].leading_gradient(self.normal.forward(z)[0])
        return np.add(force := self.normal.pull_back(z, gradient), z, out=force)

    def sharpened(self, points: Points) -> Floats:
        """A control variate for the log-likelihood: the change in the log density as the frame sharpens.

        Under the posterior any smooth bijection leaves that with mean zero. This one follows the
        temperature, so it cancels all of the log-likelihood's variation that the frame accounts for.
        """
        z, sharper = points.noise.T, self.density.frames[self.mode].given(self.values, _SHARPENING)
        before = (
            points.log_remainder
            + self.log_held
            - (np.einsum("ip,ip->p", z, z) + len(z) * math.log(2 * math.pi)) / 2
        )
        return np.where(np.isfinite(before), self._posterior(sharper, z)[2] - before, 0.0) / _SHARPENING


def rotate(
    rng: np.random.Generator, given: Given, points: Points, share: float, angles: Floats, n_steps: int
) -> tuple[Points, Bools]:
    """Split Hamiltonian Monte Carlo (Shahbaba et al. 2014): turn the normal part exactly, and kick by the remainder."""
    z, momentum = points.noise.T.copy(), rng.standard_normal(points.noise.shape[::-1])
    before = np.einsum("ip,ip->p", z, z) + np.einsum("ip,ip->p", momentum, momentum)
    for step in range(n_steps + 1):
        turn = angles if 0 < step < n_steps else angles / 2
        turned = np.cos(turn) * z + np.sin(turn) * momentum
        momentum *= np.cos(turn)
        momentum -= np.multiply(z, np.sin(turn), out=z)
        z = turned
        if step < n_steps:
            momentum += np.multiply(force := given.force(z), share * angles, out=force)
    proposed = given.evaluate(z)
    after = np.einsum("ip,ip->p", z, z) + np.einsum("ip,ip->p", momentum, momentum)
    return proposed, accept(
        rng, share * (proposed.log_remainder - points.log_remainder) + (before - after) / 2
    )


class SplitMover:
    """Moves the noise with the held coordinates fixed, and then those with the noise fixed."""

    _QUARTER_TURN, _MOST_STEPS = 1.6, 24

    def __init__(self, rng: np.random.Generator, density: SplitDensity) -> None:
        self._rng, self._density = rng, density
        self._angle, self._path, self._walk = self._QUARTER_TURN / 3, self._QUARTER_TURN, 1.0
        self._jump_rate = 1.0

    def move(self, points: Points, share: float) -> float:
        """Give the mean rate of acceptance."""
        rates = [self._move_noise(points, share)]
        if self._density.n_held or len(self._density.frames) > 1:
            rates.append(self._move_held(points, share))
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
                rng, self._density.given(own.mode[0], own.held), own, share, angles[which], n_steps
            )
            points.put(which[taken], proposed.take(taken))
            accepted[which], outside[which] = taken, proposed.log_remainder == -np.inf

        self._density.in_blocks(rng, points.mode, work)
        # Leaving the support calls for a shorter path; smaller steps would only make it dearer.
        lost = 0.0 if self._density.target.smooth else float(outside[~small].mean())
        self._path = min(max(self._path * math.exp(2 * (0.35 - lost)), 1e-6), self._QUARTER_TURN)
        rate = accepted[~small].mean() / max(1 - lost, 0.01)
        self._angle = min(max(self._angle * math.exp(1.5 * (rate - 0.75)), 1e-6), self._path)
        return float(accepted.mean())

    def _move_held(self, points: Points, share: float) -> float:
        """Some particles are offered a fresh draw from the reference, and the others a step."""
        rng, density, count = self._rng, self._density, len(points)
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
