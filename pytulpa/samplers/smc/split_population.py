"""Particles in a `SplitFrame`'s coordinates, and their density.

The reference is each mode's `held_reference` times standard normal noise. A bridge's density is the reference
times the *remainder*, posterior over reference, to the power `share`.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.imports import scipy
from pytulpa.samplers.adaptation import Sample, adapt
from pytulpa.samplers.mixture import Mixture
from pytulpa.samplers.shape import Shape
from pytulpa.samplers.split_frame import GivenHeld, NoiseMap, SplitFrame
from pytulpa.samplers.target import Target
from pytulpa.threads import map_blocks

_LEAST_SHARE = 0.05  # of the draws, for a rival mode
_SHARPENING = 1e-4
_DEAR = 1.5e-5  # seconds a particle
_PROBES = 64
_EXACT_WIDTH = 30  # how many times larger an exact map's arrays are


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


@dataclass(frozen=True, eq=False)
class SplitDensity:
    """One tempered posterior. Rival modes share each point out between them, so none is counted twice.

    The held coordinates may begin with the last of the frames' noise, so that a reference can be fitted to
    them.
    """

    target: Target
    temperature: float
    frames: tuple[SplitFrame, ...]
    references: tuple[Mixture, ...]
    log_masses: tuple[float, ...]
    exact: bool = False  # the noise goes through the frames' exact maps
    stretch: Shape | None = None  # of the last coordinates of the noise

    @classmethod
    def of(cls, target: Target, frame: SplitFrame, temperature: float) -> "SplitDensity":
        frames = (frame, *frame.rivals)
        references = tuple(each.held_reference for each in frames)
        return cls(target, temperature, frames, references, tuple(each.log_mass for each in frames))

    @property
    def n_held(self) -> int:
        return len(self.references[0].shapes[0].mean)

    @property
    def n_noise(self) -> int:
        return self.target.dim - self.n_held

    @property
    def cost(self) -> float:
        """Rough seconds a particle."""
        return self.target.cost + (self.frames[0].exact_cost if self.exact else self.frames[0].cost) + 2e-6

    @property
    def dear(self) -> bool:
        """Whether draws take most of a fit's time."""
        return self.cost > _DEAR

    @functools.cached_property
    def shares(self) -> Floats:
        shares = np.maximum(scipy.special.softmax(self.log_masses), _LEAST_SHARE)
        return shares / shares.sum()

    def with_noise(self, count: int) -> "SplitDensity":
        """Hold all but the first `count` coordinates."""
        more = max(self.n_noise - count, 0)

        def padded(shape: Shape) -> Shape:
            root = scipy.linalg.block_diag(np.eye(more), shape.stretch(np.eye(self.n_held)))
            return Shape(np.append(np.zeros(more), shape.mean), root)

        references = (Mixture(tuple(map(padded, each.shapes)), each.weights) for each in self.references)
        return dataclasses.replace(self, references=tuple(references)) if more else self

    def adapted(
        self,
        rng: np.random.Generator,
        count: int,
        most_rounds: int,
        good_share: float,
        seen: Sequence[Sequence[Sample]],
    ) -> "SplitDensity":
        """Refit each reference to the posterior. The noise makes its density a random but unbiased one.

        `seen` has earlier draws, each set split by mode.
        """

        def log_density(mode: int, spread: float, held: Floats) -> Floats:
            heights = np.empty(len(held))

            def work(rng: np.random.Generator, which: Ints) -> None:
                noise = spread * rng.standard_normal((self.n_noise, len(which)))
                heights[which] = self.given(mode, held[which]).evaluate(noise).log_remainder

            self.in_blocks(rng, modes := np.full(len(held), mode), work)
            return heights + self.log_held(modes, held)

        # The frames have traced the arms of the hyperparameters alone.
        axes, fits = np.eye(self.n_held)[: self.n_held * (self.n_noise < self.frames[0].n_noise)], []
        towards = np.vstack([axes, -axes])
        for mode, (start, mass) in enumerate(
            zip(self.references, scipy.special.softmax(self.log_masses), strict=True)
        ):
            noisy, smooth = (functools.partial(log_density, mode, spread) for spread in (1.0, 0.0))
            # A minor mode has more than its share of the draws, which makes up for a rougher fit.
            rounds, own = most_rounds if mass > _LEAST_SHARE else 2, [each[mode] for each in seen]
            fits.append(adapt(rng, start, noisy, smooth, towards, count, rounds, good_share, own))
        if not any(fit.share for fit in fits):
            return self
        masses = tuple(fit.log_mass for fit in fits)
        return dataclasses.replace(self, references=tuple(fit.proposal for fit in fits), log_masses=masses)

    def stretched(self, shape: Shape, points: Points) -> "SplitDensity":
        """Take `shape` for the standard of the noise's last coordinates. The `points` follow, in place."""
        last = points.noise[:, -len(shape.mean) :]
        before = np.vecdot(last, last)
        last[...] = shape.whiten(last)
        points.log_remainder[...] += (np.vecdot(last, last) - before) / 2 + shape.log_det
        return dataclasses.replace(self, stretch=self.stretch.after(shape) if self.stretch else shape)

    def noise_variance(self, rng: np.random.Generator) -> float:
        """What the noise adds to the variance of the log weights, at the centre of the worst large mode."""
        masses, worst = scipy.special.softmax(self.log_masses), 0.0
        for mode in np.flatnonzero(masses >= min(_LEAST_SHARE, masses.max())).tolist():
            held = np.tile(self.references[mode].shapes[0].mean, (_PROBES, 1))
            heights = (
                self.given(mode, held).evaluate(rng.standard_normal((self.n_noise, _PROBES))).log_remainder
            )
            worst = max(worst, float(np.var(heights)) if np.isfinite(heights).all() else math.inf)
        return worst

    def sample_held(self, rng: np.random.Generator, count: int) -> tuple[Ints, Floats]:
        """Modes and held coordinates from the reference, in antithetic pairs."""
        modes = rng.choice(len(self.frames), count // 2, p=self.shares).repeat(2)
        held = np.empty((count, self.n_held))
        for number, reference in enumerate(self.references if self.n_held else ()):
            held[modes == number] = reference.sample(rng, int((modes == number).sum()))
        return modes, held

    def log_held(self, modes: Ints, held: Floats) -> Floats:
        densities = np.log(self.shares)[modes]
        for number, reference in enumerate(self.references):
            densities[modes == number] += reference.log_density(held[modes == number])
        return densities

    def in_blocks(
        self, rng: np.random.Generator, modes: Ints, work: Callable[[np.random.Generator, Ints], None]
    ) -> None:
        """Each block has one mode, an even length if it can, and its own random stream."""
        blocks = []
        for number, frame in enumerate(self.frames):
            own = np.flatnonzero(modes == number)
            most = max(frame.block // _EXACT_WIDTH, 2) if self.exact else frame.block
            length = 2 * math.ceil(len(own) / max(math.ceil(len(own) / most), 1) / 2)
            blocks += [own[start : start + length] for start in range(0, len(own), length or 1)]
        list(map_blocks(lambda task: work(*task), list(zip(rng.spawn(len(blocks)), blocks, strict=True))))

    def given(self, mode: int, held: Floats) -> "Given":
        frame = self.frames[mode]
        values, log_det = frame.forward_held(held[:, frame.n_noise - self.n_noise :])
        log_held = self.references[mode].log_density(held) + math.log(self.shares[mode]) - log_det
        return Given(self, mode, held, values, log_held)

    def locate(self, mode: int, theta: Floats) -> Points:
        """The points that a mode's normal map, never its exact one, takes to `theta`. Any that rounding
        keeps it from reaching are impossible.
        """
        z = self.frames[mode].inverse(theta)
        noise = z[:, : self.n_noise]
        if stretch := self.stretch:
            noise[:, -len(stretch.mean) :] = stretch.whiten(noise[:, -len(stretch.mean) :])
        points = self.given(mode, z[:, self.n_noise :]).evaluate(noise.T.copy())
        points.log_remainder[~np.isclose(points.theta, theta, 1e-6, 1e-6).all(axis=1)] = -np.inf
        return points

    def log_posterior(self, mode: int, theta: Floats, log_lik: Floats) -> Floats:
        """A mode's share of the density of theta."""
        height = self.target.log_prior(theta) + self.temperature * log_lik
        if len(self.frames) > 1:
            height += scipy.special.log_softmax([each.log_affinity(theta) for each in self.frames], axis=0)[
                mode
            ]
        return height


@dataclass(frozen=True, eq=False)
class Given:
    """A block of particles whose held coordinates are fixed. Noise is (size, particles)."""

    density: SplitDensity
    mode: int
    held: Floats
    values: Floats
    log_held: Floats  # the reference's density of `values`, and of any noise that is held

    @functools.cached_property
    def _normal(self) -> GivenHeld:
        return self.density.frames[self.mode].given(self.values)

    @functools.cached_property
    def _map(self) -> NoiseMap:
        return (
            self.density.frames[self.mode].exactly_given(self.values) if self.density.exact else self._normal
        )

    def _whole(self, z: Floats) -> Floats:
        if stretch := self.density.stretch:
            first, last = np.vsplit(z, [-len(stretch.mean)])
            z = np.concatenate([first, stretch.colour(last.T).T])
        count = self.density.frames[self.mode].n_noise - len(z)
        return np.concatenate([z, self.held[:, :count].T]) if count else z

    def prior_shares(self) -> Floats:
        return self._map.prior_shares()[: self.density.n_noise]

    def _posterior(self, normal: NoiseMap, z: Floats) -> tuple[Floats, Floats, Floats]:
        """Give theta, its log-likelihood, and the posterior's log density of the noise and `values`."""
        density, (theta, log_det) = self.density, normal.forward(self._whole(z))
        log_lik = density.target.log_lik(theta)
        height = density.log_posterior(self.mode, theta, log_lik) + log_det
        if density.stretch:
            height += density.stretch.log_det
        return theta, log_lik, height

    def evaluate(self, z: Floats) -> Points:
        theta, log_lik, height = self._posterior(self._map, z)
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
        whole = self._whole(z)
        gradient = self.density.target.leading_gradient(
            self._normal.forward(whole)[0], self.density.temperature
        )
        force = self._normal.pull_back(whole, gradient)[: len(z)]
        if stretch := self.density.stretch:
            force[-len(stretch.mean) :] = stretch.pull_back(force[-len(stretch.mean) :].T).T
        return np.add(force, z, out=force)

    def sharpened(self, points: Points) -> Floats:
        """A control variate for the log-likelihood: the relative change in the density as the frame sharpens.

        Under the posterior any smooth bijection leaves that with mean zero. This one follows the
        temperature, so it cancels all of the log-likelihood's variation that the frame accounts for.
        """
        if self.density.target.bounded:
            return np.zeros(len(points))
        z, frame = points.noise.T, self.density.frames[self.mode]
        sharper = (frame.exactly_given if self.density.exact else frame.given)(self.values, _SHARPENING)
        before = (
            points.log_remainder
            + self.log_held
            - (np.einsum("ip,ip->p", z, z) + len(z) * math.log(2 * math.pi)) / 2
        )
        change = np.where(np.isfinite(before), self._posterior(sharper, z)[2] - before, 0.0)
        return np.expm1(change) / _SHARPENING
