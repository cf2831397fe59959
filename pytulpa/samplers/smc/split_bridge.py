"""The SMC for a `SplitFrame`. Each recorded temperature is reached from its own reference.

Where the reference is close, or can be refitted to be, its draws are an importance sample. Otherwise they
cross a geometric bridge.
"""

import dataclasses
import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pytulpa.progress import Progress
from pytulpa.samplers.smc.control import SmcControl
from pytulpa.samplers.smc.effort import Request
from pytulpa.samplers.smc.population import Stage
from pytulpa.samplers.smc.record import Record
from pytulpa.samplers.smc.split_draws import MOST_HELD, Draws
from pytulpa.samplers.smc.split_effort import SplitEffort
from pytulpa.samplers.smc.split_importance import USABLE, noise_lacks_mass, record_by_importance
from pytulpa.samplers.smc.split_plateaus import has_plateau
from pytulpa.samplers.smc.split_population import SplitDensity
from pytulpa.samplers.smc.split_trajectories import record_by_trajectories
from pytulpa.samplers.split_frame import SplitFrame
from pytulpa.samplers.target import Target
from pytulpa.samplers.weights import effective_share

_USUAL_ATTEMPTS, _MOST_ATTEMPTS = 2, 8
_VERY_DEAR = 2.5e-4  # seconds a particle
_FEW_HELD = 12  # coordinates. In more, a second refit seldom succeeds
_SILENT, _QUIET, _NOISY = 0.01, 0.7, 2.5  # variances of the log weights from the noise
_ADAPTING_SECONDS, _ADAPTING_ROUNDS = 1.5, (3, 10)


def run_split(
    rng: np.random.Generator,
    target: Target,
    stops: Sequence[float],
    size: int,
    most_moves: int,
    control: SmcControl,
    request: Request,
    progress: Progress,
) -> tuple[tuple[Record, ...], pd.DataFrame]:
    """Give the record at each stop, and the stages."""
    records, stages = list[Record](), list[Stage]()

    def report(stage: Stage) -> None:
        stages.append(stage)
        done = (len(records) + stage.temperature / stop) / len(stops)
        progress.update(done, f"temperature {stage.temperature:.3g}")
        if control.verbose:
            print(stage.in_words(len(stages)), file=sys.stderr)

    for stop in stops:
        frame = target.frame(stop)
        assert isinstance(frame, SplitFrame)
        effort = SplitEffort(rng, target, stop, size, most_moves, control, request, report)
        records.append(_record(effort, SplitDensity.of(target, frame, stop)))
    return tuple(records), pd.DataFrame([dataclasses.asdict(stage) for stage in stages])


def _tabulated(plain: SplitDensity) -> SplitDensity | None:
    """With the innermost effects integrated by tables, and all else held."""
    frame = plain.frames[0]
    if frame.n_exact and frame.n_noise - frame.n_exact <= MOST_HELD:
        return dataclasses.replace(plain.with_noise(frame.n_exact), exact=True)
    return None


def _record(effort: SplitEffort, plain: SplitDensity) -> Record:
    """Try the frames' own reference, then refitted ones, and then moves."""
    frame, exact = plain.frames[0], _tabulated(plain)
    wider = plain.with_noise(frame.n_noise - frame.n_global) if frame.n_global <= MOST_HELD else plain
    if has_plateau(effort.rng, plain):
        return record_by_trajectories(effort, effort.draw(plain), plain, lacking=True)
    if exact and any(each.needs_exact for each in plain.frames):
        return _after_refitting(effort, plain, exact, [])
    # Even weights cannot vouch for tails or arms that no draw reached, so those are sought first.
    doubtful = frame.may_have_tails and wider is not plain
    rounds = [] if doubtful else [effort.draw(plain)]
    if rounds and (record := record_by_importance(effort, rounds, refitted=False)):
        return record
    variance = wider.noise_variance(effort.rng)
    # With other effects to hold as well, tables cost more than they save.
    borne = _NOISY if exact and 1000 * exact.cost > _ADAPTING_SECONDS else _QUIET
    if exact and exact.n_held == wider.n_held and variance > borne:
        return _after_refitting(effort, plain, exact, [])
    # Where draws are very dear, a few moves from a fair reference cost less than the pilots of a refit.
    fair = bool(rounds) and effective_share(rounds[0].log_weights) > USABLE
    if variance > _QUIET or not wider.n_held or (fair and plain.cost > _VERY_DEAR):
        return record_by_trajectories(effort, rounds[0] if rounds else effort.draw(plain), plain)
    if variance < _SILENT and plain.n_held:
        # All the difficulty is then in a few coordinates, which moves explore far more slowly.
        return _after_refitting(effort, plain, wider if doubtful else plain, rounds, _MOST_ATTEMPTS)
    return _after_refitting(effort, plain, wider, rounds, _USUAL_ATTEMPTS if wider.n_held <= _FEW_HELD else 1)


def _after_refitting(
    effort: SplitEffort,
    plain: SplitDensity,
    density: SplitDensity,
    rounds: list[Draws],
    attempts: int = _USUAL_ATTEMPTS,
) -> Record:
    """Each fit learns from the refused `rounds`, or it would just wait for draws that miss their mass."""
    seen = []
    for attempt in range(_MOST_ATTEMPTS):
        if rounds:
            seen.append(max(rounds, key=lambda each: each.log_weights.max()).as_samples(density.n_noise))
        count = min(200 + 50 * density.n_held, 1000) * (1 + (attempt > 1))
        pilots = int(np.clip(_ADAPTING_SECONDS / (count * density.cost), *_ADAPTING_ROUNDS))
        good_share = 0.85 if attempt or effort.for_wbic else 0.7
        density = density.adapted(effort.rng, count, pilots, good_share, seen)
        if record := record_by_importance(effort, rounds := [effort.draw(density)], refitted=True):
            return record
        if not density.exact and noise_lacks_mass(effort, rounds):
            exact = _tabulated(plain)
            if exact and exact.n_held <= _FEW_HELD and exact.cost < _VERY_DEAR:
                return _after_refitting(effort, plain, exact, [])
            return record_by_trajectories(effort, effort.draw(plain), density, lacking=True)
        # Even weights but for a few large ones have found new mass, which moves from `plain` would miss.
        surprised = effective_share(np.sort(rounds[0].log_weights)[: -effort.size // 100]) > 3 * USABLE
        surprised &= (poor := effective_share(rounds[0].log_weights) < 1.5 * USABLE)
        if not surprised and (
            attempt + 1 >= attempts or (poor and attempts == _USUAL_ATTEMPTS and not density.exact)
        ):
            break
    # Hamiltonian moves serve the global coordinates better than any that hold them.
    return record_by_trajectories(
        effort, rounds[0] if density.exact or surprised else effort.draw(plain), density
    )
