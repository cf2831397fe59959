"""The state of one run, and its stage: reweight, resample, move."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.samplers.density import Density, Particles
from pytulpa.samplers.mixture import Mixture, Proposal, SplitProposal, fit_mixture
from pytulpa.samplers.shape import Shape, fit_shape
from pytulpa.samplers.smc.lineage import Lineage
from pytulpa.samplers.smc.metric import FOLDS, fit_folded
from pytulpa.samplers.smc.mover import Mover
from pytulpa.samplers.weights import normalise, systematic

_MOST_STAGES = 2000
_SAFE_TO_FIT, _EASY_TO_COVER = 6, 20  # dimensions
_STUCK = 0.8  # the next weights' rank correlation across all of a stage's moves


class Unvouched(Exception):
    """This run cannot vouch for its answer, though a larger one might. The message says why."""

    def __init__(self, reason: str, excess: float = 1.0) -> None:
        super().__init__(reason)
        self.excess = excess  # the ratio of an error to its limit, where that was the reason


@dataclass(frozen=True)
class Stage:
    temperature: float  # the power on the likelihood
    ess: float
    moves: int
    acceptance: float
    kernel: str


class Population:
    """Equally weighted particles that follow `density`, and the evidence gathered on the way there."""

    def __init__(
        self, density: Density, particles: Particles, mover: Mover, framed: bool, verbose: bool
    ) -> None:
        self.density, self.particles, self.mover, self._verbose = density, particles, mover, verbose
        self.rng = mover.rng
        self.framed = framed  # whether the target has frames of its own
        mover.may_sweep = not framed
        self.size = len(particles)
        self.lineage = Lineage(self.size)
        self.log_evidence = 0.0
        self.stages: list[Stage] = []
        self.weighted: tuple[Floats, Floats] = (particles.z, np.full(self.size, 1 / self.size))
        self._sides_of_families = self._weighted_side = self.rng.random(self.size) < 0.5
        self._fold = self._weighted_fold = np.arange(self.size) % FOLDS
        self.explored = False
        self._stuck_stages = 0

    def resample(self, density: Density, particles: Particles, log_weights: Floats) -> None:
        """Begin a stage: `particles`, so weighted, follow `density`."""
        if len(self.stages) >= _MOST_STAGES:
            raise Unvouched(f"{_MOST_STAGES} stages did not reach the posterior")
        weights, log_mean = normalise(log_weights)
        order = np.argsort(particles.log_lik)
        parents = self.rng.permutation(order[systematic(weights[order], self.size, self.rng.random())])
        self.log_evidence += log_mean
        self._weighted_side = self._sides_of_families[self.lineage.descend(weights, parents)][weights > 0]
        # Unlike families, folds last until they are lopsided, since even distant relatives are alike.
        if np.bincount(self._fold).max() > self.size / 2:
            self._fold = self.rng.integers(FOLDS, size=self.size)
        self._weighted_fold, self._fold = self._fold[weights > 0], self._fold[parents]
        self.density, self.particles = density, particles.take(parents)
        # Shapes are fitted to the points as they were before resampling, which only adds noise.
        self.weighted = particles.z[weights > 0], weights[weights > 0]
        self.mover.begin_stage()

    def fit_mixture(self, points: Floats, weights: Floats) -> Mixture:
        """A share goes to the frame's own fit, which may know of a mode that the points lack."""
        fitted = fit_mixture(self.rng, points, weights, several=True)
        if not self.framed:
            return fitted
        return fitted.blend(self.density.frame.reference(self.density.target.dim), 0.1)

    def fit_proposal(self) -> Proposal:
        """Offer each half of the families a fit to the other half, unless there are few dimensions.

        A fit with many parameters is too high at the very points it was fitted to. They would then
        accept too much, and the population would drift off its density.
        """
        (points, weights), side = self.weighted, self._weighted_side
        if self.density.target.dim <= _SAFE_TO_FIT or min(side.sum(), (~side).sum()) < 20:
            return self.fit_mixture(points, weights)
        first, second = (self.fit_mixture(points[half], weights[half]) for half in (~side, side))
        return SplitProposal(self._side(), (first, second))

    def _side(self) -> Bools:
        return self._sides_of_families[self.lineage.family]

    def metric(self, moved: bool = False) -> Shape:
        """Fit to the stage's weighted points, or to the particles once they have `moved`."""
        points, weights = (self.particles.z, np.ones(self.size)) if moved else self.weighted
        if self.framed or self.density.target.dim <= _SAFE_TO_FIT:
            return fit_shape(points, weights)
        return fit_folded(points, weights, self._fold if moved else self._weighted_fold, self._fold)

    def move(self) -> None:
        metric = self.metric()
        # Where no proposal is likely to cover the posterior, the evidence rests on these moves alone.
        thorough = not self.framed and self.density.target.dim > _EASY_TO_COVER
        self.particles, memory = self.mover.refresh(
            self.density, self.particles, metric, self.fit_proposal, thorough
        )
        self._stuck_stages = self._stuck_stages + 1 if memory > _STUCK else 0
        if self._stuck_stages > 2:
            raise Unvouched("the particles stopped mixing")

    def explore(self, moves: int) -> None:
        """Make local moves, which reach what a fitted proposal may not."""
        self.explored, metric = True, self.metric()
        for _ in range(moves):
            self.particles = self.mover.walk(self.density, self.particles, metric)

    def catch_up(self) -> None:
        """Help drifting particles along with jumps from proposals fitted to where they now are."""
        for _ in range(min(self.mover.moves_left // 4, 8)):
            side = self._side()
            first, second = (
                self.fit_mixture(self.particles.z[h], np.ones(h.sum())).widened() for h in (~side, side)
            )
            step, _ = self.mover.jump(self.density, self.particles, SplitProposal(side, (first, second)))
            self.particles = step.particles
            if step.accepted.mean() < 0.05:
                break

    def end_stage(self) -> None:
        tally, weights = self.mover.tally, self.weighted[1]
        stage = Stage(
            self.density.temperature * self.density.share,
            1 / float(weights @ weights),
            len(tally),
            math.fsum(tally.acceptance) / len(tally),
            " + ".join(tally.kernels),
        )
        self.stages.append(stage)
        if self._verbose:
            print(
                f"stage {len(self.stages)}: temperature {stage.temperature:.4g}, ESS {stage.ess:.0f}, "
                f"{stage.moves} moves ({stage.kernel}), acceptance {stage.acceptance:.2f}",
                file=sys.stderr,
            )
