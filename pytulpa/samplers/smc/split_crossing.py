"""A geometric bridge from a `SplitDensity`'s reference to the posterior, crossed by resampling and moves."""

import math

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.imports import scipy
from pytulpa.samplers.shape import Shape
from pytulpa.samplers.smc.lineage import Lineage
from pytulpa.samplers.smc.population import Stage, Unvouched
from pytulpa.samplers.smc.record import Estimate
from pytulpa.samplers.smc.split_draws import MOST_HELD, Draws
from pytulpa.samplers.smc.split_effort import SplitEffort
from pytulpa.samplers.smc.split_moves import SplitMover
from pytulpa.samplers.weights import largest_fraction, normalise, systematic

_TAIL = 0.05
_SURE = 4.0  # standard errors
_WIDER, _MOST_STRETCHES = 1.07, 30
_MOST_STAGES, _FORGOTTEN, _STUCK = 500, 0.35, 0.9  # the last two are correlations across a stage's moves


class Crossing:
    """Raises the remainder's power to one. It ends with the last stage resampled, but not yet moved.

    More `draws` than it has particles let the first stage go further.
    """

    def __init__(self, effort: SplitEffort, draws: Draws) -> None:
        if np.isfinite(draws.log_weights).sum() < 10:
            raise Unvouched("hardly any of its starting points gave the data a positive density")
        rng, size, self.density, self.points = effort.rng, effort.size, draws.density, draws.points
        self._rng, self._moves = rng, (effort.control.smc_min_moves, effort.most_moves)
        self.mover, self.lineage, self.rates = SplitMover(rng, self.density), Lineage(size), list[float]()
        self._origins: Ints = np.arange(size)
        share, log_evidence, stuck, log_core, first_variance = 0.0, 0.0, 0, draws.log_core, 0.0
        for stage in range(_MOST_STAGES):
            remainder = self.points.log_remainder
            fraction = largest_fraction(
                (1 - share) * remainder, effort.control.ess_threshold * size / len(remainder)
            )
            weights, log_mean = normalise((1 - share) * fraction * remainder + (0 if stage else log_core))
            order = np.argsort(remainder)
            parents = np.sort(order[systematic(weights[order], size, rng.random())])
            if stage:
                self.lineage.descend(weights, parents)
                self._origins = self._origins[parents]
            else:  # an antithetic pair is one family
                first_variance = float(weights.reshape(-1, 2).sum(axis=1).var()) * len(weights) / 2
                self._origins = np.searchsorted(parents // 2, parents // 2)
                self.lineage.descend(np.full(size, 1 / size), self._origins)
            self.points, self._ess = self.points.take(parents), 1 / float(weights @ weights)
            share, log_evidence = share + (1 - share) * fraction, log_evidence + log_mean
            self.evidence = Estimate(log_evidence, math.sqrt(first_variance + self.lineage.evidence_variance))
            if fraction == 1:
                return
            stuck = stuck + 1 if self.refresh(share) > _STUCK else 0
            effort.report(self.stage(share))
            if stuck > 2:
                raise Unvouched("the particles stopped mixing")
        raise Unvouched(f"{_MOST_STAGES} stages did not reach the posterior")

    def stage(self, share: float) -> Stage:
        rate = float(np.mean(self.rates))
        return Stage(self.density.temperature * share, self._ess, len(self.rates), rate, "split hmc")

    def move(self, share: float = 1.0) -> None:
        self.rates.append(self.mover.move(self.points, share))

    def _ranks(self) -> Ints:
        return np.argsort(np.argsort(self.points.log_remainder))

    def refresh(self, share: float, at_least: int = 1) -> float:
        """Move until the next weights have forgotten the last. Give the correlation that is left."""
        before = scipy.special.ndtri((self._ranks() + 0.5) / len(self.points))
        self.rates, memory, (least, most) = [], 1.0, self._moves
        while len(self.rates) < max(least, min(at_least, most)) or (
            memory > _FORGOTTEN and len(self.rates) < most
        ):
            self.move(share)
            memory = float(np.corrcoef(before, self._ranks())[0, 1])
        return memory

    def settle(self, moves: int) -> None:
        """Stretch the reference for as long as the particles spread beyond it in the global coordinates.

        A path from too narrow a reference has weights of infinite variance, and its particles lag behind.
        """
        count, size = min(self.density.frames[0].n_global, self.density.n_noise), len(self.points)
        if self.density.exact or not 0 < count < size / 10:
            return
        chance = (
            1 + 1.3 * math.sqrt(count / size)
        ) * _WIDER  # the first factor is Marchenko and Pastur's edge
        for _ in range(_MOST_STRETCHES):
            last = self.points.noise[:, -count:]
            variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(last.T)))
            if variances[-1] < chance**2 and np.abs(last.mean(axis=0)).max() < 1:
                return
            shape = Shape(last.mean(axis=0), axes * np.sqrt(np.maximum(variances, 0.25)) @ axes.T)
            self.mover.density = self.density = self.density.stretched(shape, self.points)
            self.refresh(1.0, at_least=moves)
        raise Unvouched("the particles kept spreading")

    def error_of_mean(self, deviations: Floats) -> float:
        """For whole rounds of states. Recent families are many, but only the first see what mixes slowly."""
        own = deviations.reshape(-1, len(self.points)).mean(axis=0)
        return max(
            float(np.linalg.norm(np.bincount(each, own))) for each in (self.lineage.family, self._origins)
        ) / len(own)

    def markers(self) -> Floats:
        """What mixes slowest, (particles, k), bounded so that their means are well behaved."""
        count = min(self.density.frames[0].n_global, self.density.n_noise, MOST_HELD)
        slow = np.arcsinh(np.hstack([self.points.held, self.points.noise[:, self.density.n_noise - count :]]))
        return np.column_stack([slow, slow**2, self.points.log_remainder])

    def clumping(self, markers: Floats) -> float:
        """The largest error, in SDs, of the share in either tail of a held one of these `markers`."""
        held = markers[:, : self.density.n_held]
        low, high = np.quantile(held, [_TAIL, 1 - _TAIL], axis=0)
        tails = np.hstack([held < low, held > high]).T / math.sqrt(_TAIL * (1 - _TAIL))
        return max((self.error_of_mean(tail - tail.mean()) for tail in tails), default=0.0)

    def drift(self, before: Floats) -> float:
        """The largest change in the `markers`' means, in SDs, among those that chance does not explain."""
        changes = (now := self.markers()) - before
        family, mean = self.lineage.family, changes.mean(axis=0)
        sums = np.array([np.bincount(family, column) for column in (changes - mean).T])
        sure = np.abs(mean) > _SURE * np.linalg.norm(sums, axis=1) / len(family)
        return float((np.abs(mean) / (now.std(axis=0) + 1e-9))[sure].max(initial=0))

    def sharpened(self) -> Floats:
        """The control variate of the log-likelihood."""
        column = np.zeros(len(self.points))

        def work(_: np.random.Generator, which: Ints) -> None:
            own = self.points.take(which)
            column[which] = self.density.given(own.mode[0], own.held).sharpened(own)

        self.density.in_blocks(self._rng, self.points.mode, work)
        return column
