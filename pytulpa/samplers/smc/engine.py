"""One SMC run through given temperatures. It knows nothing of what they are for."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pytulpa.errors import SamplerError
from pytulpa.imports import importing
from pytulpa.progress import Progress
from pytulpa.samplers.density import Density, Particles, concatenate
from pytulpa.samplers.frame import AffineFrame, Frame
from pytulpa.samplers.shape import Shape
from pytulpa.samplers.smc.control import SmcControl
from pytulpa.samplers.smc.effort import SMALLEST_POPULATION, Request
from pytulpa.samplers.smc.gaps import prior_finds_gaps
from pytulpa.samplers.smc.importance import CLOSE, Proposals, record_by_importance
from pytulpa.samplers.smc.limits import excess
from pytulpa.samplers.smc.mover import Mover
from pytulpa.samplers.smc.population import Population, Unvouched
from pytulpa.samplers.smc.record import Record, Statistic
from pytulpa.samplers.smc.tempering import leave_reference, temper
from pytulpa.samplers.smc.trajectories import record_by_trajectories
from pytulpa.samplers.split_frame import SplitFrame
from pytulpa.samplers.swept import SweptTarget
from pytulpa.samplers.target import Target
from pytulpa.threads import thread_pool

_USUAL_MOVES, _MOST_MOVES = 50, 400  # in a stage, unless `smc_max_moves` is given
_MOST_GROWTH, _SAFETY = 8, 1.3  # of the population for a second attempt, and over what its errors call for
_POOR_REFERENCE = 0.25  # a value of `Proposals.closeness`
_MOST_COST = 2e-4  # seconds a particle, beyond which tempering from the prior would take many minutes
_NEAR_THE_PRIOR = 1e-6
_MOST_BATCHES, _SECONDS_FOR_BATCHES = 200, 1.0  # of prior draws, in search of possible points


@dataclass(frozen=True, eq=False)
class SmcRun:
    records: tuple[Record, ...]  # one for each temperature asked for
    stages: pd.DataFrame


def run_smc(
    target: Target, stops: Sequence[float], control: SmcControl, statistic: Statistic | None = None
) -> SmcRun:
    """Sample prior x likelihood^t for each of the rising `stops`, and at the last one `statistic`'s mean."""
    rng, request = np.random.default_rng(control.seed), Request(control.n_particles, statistic)
    size, growth = max(control.n_particles + control.n_particles % 2, SMALLEST_POPULATION), 1
    bounds = [control.smc_max_moves or max(n, control.smc_min_moves) for n in (_USUAL_MOVES, _MOST_MOVES)]
    with thread_pool(control.n_threads), np.errstate(all="ignore"), Progress("SMC") as progress:
        if isinstance(target, SweptTarget):
            target = target.framed(stops) or target
        for usual in bounds:
            size *= growth
            try:
                if isinstance(target, SweptTarget):
                    with importing:
                        from pytulpa.samplers.smc.swept_bridge import run_swept
                    run = SmcRun(*run_swept(rng, target, stops, size, usual, control, request, progress))
                elif isinstance(target.frame(stops[0]), SplitFrame):
                    with importing:
                        from pytulpa.samplers.smc.split_bridge import run_split
                    run = SmcRun(*run_split(rng, target, stops, size, usual, control, request, progress))
                else:
                    run = _Attempt(target, stops, control, progress).run(
                        rng, size, usual, bounds[-1], request
                    )
                _check_draws(run.records[-1])
                return run
            except Unvouched as failure:
                # Errors too large for any affordable population may yet yield to the longer moves.
                reason, needed = str(failure), _SAFETY * failure.excess**2
                growth = math.ceil(needed) if 2 < needed <= _MOST_GROWTH else 2
    fix = "Raise or omit `smc_max_moves`" if control.smc_max_moves else "Raise `n_particles`"
    raise SamplerError(
        f"The SMC cannot vouch for its answer, even with {size:,} particles and up to {bounds[-1]} moves a "
        f"stage: {reason}. {fix} in `control`, or give tighter priors to parameters that the data barely "
        f"identify.{'' if target.has_gradient else ' A `gradient` would make the moves far better.'}"
    )


def _check_draws(record: Record) -> None:
    """Choosing draws adds to the pool's errors. Fewer than the default cannot be held to its limits."""
    count = len(record.theta)
    ratio = excess(np.fmax.reduce(record.summary_mcse, initial=0), record.log_evidence.mcse, count)
    if ratio > 1 and count >= SmcControl.n_particles:
        raise Unvouched(f"its draws' errors stayed at {ratio:.2g} times their limit", ratio)


@dataclass
class _Attempt:
    target: Target
    stops: Sequence[float]
    control: SmcControl
    progress: Progress
    population: Population | None = None

    def run(self, rng: np.random.Generator, size: int, usual: int, most: int, request: Request) -> SmcRun:
        mover = Mover(rng, self.control.smc_min_moves, usual, most, self._tick)
        population, proposals = self._start(mover, size)
        records: list[Record] = []
        for stop in self.stops:
            if records and (restarted := self._restart(population, proposals, stop)):
                population, proposals = restarted
            elif records:
                proposals = None
            if population.density.temperature < stop:
                temper(population, stop, self.control.ess_threshold)
            frame = population.density.frame
            if not population.framed:
                population.noncentre()
            if proposals is None:
                proposals = self._first_proposals(population)
            own = request if stop == self.stops[-1] else Request(request.n_draws, final=False)
            record = record_by_importance(population, proposals, own)
            if record is None and mover.moves_left < len(mover.tally):
                # The trajectories need a stage's moves of their own to show that they have settled.
                population.end_stage()
                mover.begin_stage()
            records.append(record or record_by_trajectories(population, own))
            population.end_stage()
            population.reframe(frame)
        self.population = None  # its mover calls back here, and that cycle would keep the rows alive
        return SmcRun(tuple(records), pd.DataFrame([dataclasses.asdict(s) for s in population.stages]))

    def _first_proposals(self, population: Population) -> Proposals:
        if population.framed:
            return Proposals(population.density.frame.reference(self.target.dim))
        return Proposals(population.fit_mixture(*population.weighted), fitted=True)

    def _start(self, mover: Mover, size: int) -> tuple[Population, Proposals | None]:
        """Draw from the reference at the first stop and bridge to it, or else draw from the prior."""
        target, first = self.target, self.stops[0]
        frame = target.frame(first)
        if frame is None:
            return self._from_the_prior(AffineFrame(Shape.standard(target.dim)), mover, size, False), None
        population, proposals = self._from_the_reference(Density(target, frame, first), mover, size)
        # A bridge from a poor reference finds only the mass that joins on to it. The prior reaches all.
        if self._in_doubt(proposals) and (
            proposals.closeness < _POOR_REFERENCE
            or prior_finds_gaps(population, proposals.mixture, proposals.log_weights)
        ):
            with contextlib.suppress(Unvouched):
                return self._from_the_prior(target.frame(_NEAR_THE_PRIOR * first) or frame, mover, size), None
        leave_reference(population, proposals.mixture, self.control.ess_threshold)
        return population, proposals

    def _restart(
        self, earlier: Population, before: Proposals | None, stop: float
    ) -> tuple[Population, Proposals] | None:
        """Start a later stop from its own reference, unless the earlier particles may know of more mass."""
        if before is None or earlier.history or self._in_doubt(before):
            return None
        if (frame := self.target.frame(stop)) is None:
            return None
        density = Density(self.target, frame, stop)
        population, proposals = self._from_the_reference(density, earlier.mover, earlier.size)
        if self._in_doubt(proposals):
            self.population = earlier
            return None
        population.stages, population.origin = earlier.stages, earlier.density.temperature
        leave_reference(population, proposals.mixture, self.control.ess_threshold)
        return population, proposals

    def _in_doubt(self, proposals: Proposals) -> bool:
        target = self.target
        return target.may_hide_mass and target.cost < _MOST_COST and proposals.closeness < CLOSE

    def _from_the_reference(self, density: Density, mover: Mover, size: int) -> tuple[Population, Proposals]:
        proposals = Proposals(density.frame.reference(self.target.dim))
        particles = density.evaluate(proposals.mixture.sample(mover.rng, size))
        population = self._populate(density, particles, mover)
        proposals.add(population, particles, proposals.mixture.log_density(particles.z))
        return population, proposals

    def _from_the_prior(self, frame: Frame, mover: Mover, size: int, framed: bool = True) -> Population:
        """Where the data rule out most of the prior, draw again in place of the impossible points."""
        density, batches = Density(self.target, frame, 0.0), 1

        def draw() -> Particles:
            return density.evaluate(frame.inverse(self.target.sample_prior(mover.rng, size)))

        particles, most = draw(), min(_MOST_BATCHES, _SECONDS_FOR_BATCHES / (size * self.target.cost))
        while np.isfinite(particles.log_prior).sum() < size / 4 and batches < most:
            both, batches = concatenate([particles, draw()]), batches + 1
            particles = both.take(np.argsort(np.isinf(both.log_prior), kind="stable")[:size])
        population = self._populate(density, particles, mover, framed)
        population.log_evidence = -math.log(batches)
        return population

    def _populate(
        self, density: Density, particles: Particles, mover: Mover, framed: bool = True
    ) -> Population:
        possible = int(np.isfinite(particles.log_prior).sum())
        if possible < 10:
            raise Unvouched(f"only {possible} of its starting points gave the data a positive density")
        self.population = Population(density, particles, mover, framed, self.control.verbose)
        self._tick()
        return self.population

    def _tick(self) -> None:
        if self.population is None:
            return
        power, moves = self.population.power, len(self.population.mover.tally)
        # Stages are about evenly spaced in log temperature, and the recorded ones take longest.
        climbed = 1 / (1 - np.log(max(power, 1e-300) / self.stops[-1]))
        recorded = sum(stop < power for stop in self.stops) + (power in self.stops) * moves / (moves + 2)
        share = 0.4 * climbed + 0.6 * recorded / len(self.stops)
        self.progress.update(share, f"temperature {power:.3g}, move {moves}")
