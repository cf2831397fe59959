"""Recording from the states that particles pass through, once they have crossed to a `SplitDensity`."""

import math
from typing import NamedTuple

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.criteria.bridge import bridge_estimate
from pytulpa.samplers.smc.pool import Pool
from pytulpa.samplers.smc.population import Unvouched
from pytulpa.samplers.smc.record import Estimate, Record
from pytulpa.samplers.smc.split_crossing import Crossing
from pytulpa.samplers.smc.split_draws import Draws, log_weights_under
from pytulpa.samplers.smc.split_effort import SplitEffort
from pytulpa.samplers.smc.split_population import SplitDensity
from pytulpa.samplers.smc.split_tails import fill_tail, first_spell, has_long_tail
from pytulpa.samplers.weights import effective_share, normalise

_OVERSAMPLING_SECONDS = 1.0
_OVERTIME = 250  # moves at the posterior, which cost less than starting again
_PATIENT_SECONDS, _PATIENT_MOVES, _MOVES_A_STRETCH = 0.6, 60, 6
_DRAWS_A_MOVE = 8
_MOST_CLUMPING = 0.06
_APART = 5.0  # variance of the log weights, beyond which no direct bridge is precise
_BRIDGE_ROUNDS, _MOST_CROSSINGS = 4, 8


class _State(NamedTuple):
    theta: Floats
    log_lik: Floats
    control: Floats  # variate of the log-likelihood
    log_weights: Floats  # as draws from the closest reference
    markers: Floats


def record_by_trajectories(
    effort: SplitEffort, start: Draws, closest: SplitDensity, lacking: bool = False
) -> Record:
    """Cross from the reference that gave `start`. The evidence may be bridged to the `closest` one.

    A reference may be known to be `lacking` mass in its tails, which particles fill only after many moves.
    """
    # Stages that lead away from a cliff and back again lose mass on the way, and cost more than draws.
    affordable = min(_OVERSAMPLING_SECONDS / (1000 * start.density.cost), effort.room, effort.most_moves)
    needed = 1 / max(effective_share(start.log_weights), 1e-9)
    rounds = math.ceil(min(needed, affordable)) if 3 < needed < 3 * affordable else 1
    crossing = Crossing(effort, effort.draw(start.density, rounds) if rounds > 1 else start)
    before = crossing.markers()
    crossing.refresh(1.0)
    lag = crossing.drift(before)
    # Particles that have found the reference too narrow may go on finding more, too slowly to show at once.
    patience = int(min(_PATIENT_SECONDS / (1000 * _DRAWS_A_MOVE * start.density.cost), _PATIENT_MOVES))
    crossing.settle(min(max(patience, 2), _MOVES_A_STRETCH))
    density, overtime = crossing.density, effort.control.smc_max_moves or max(effort.most_moves, _OVERTIME)
    closest = density if density.stretch else closest
    filling = first_spell(1000 * _DRAWS_A_MOVE * density.cost) if lacking or has_long_tail(crossing) else 0
    missing = fill_tail(effort, crossing, filling, min(3 * effort.most_moves, overtime - len(crossing.rates)))
    states, more = list[_State](), 1
    while more > 0:
        for _ in range(more):
            if states:
                crossing.move()
            states = [*states, _state(effort, crossing, closest)][-effort.room :]
        left = overtime - len(crossing.rates)
        if drift := crossing.drift(states[0].markers):
            if left <= 0:
                raise Unvouched("its particles kept drifting")
            lag, states, more = lag + drift, states[-1:], min(len(states) + 1, left)
            continue
        thetas, log_liks, controls, log_weights, markers = map(list, zip(*states, strict=True))
        families = np.tile(crossing.lineage.family, len(states))
        pool = Pool(np.ones(len(families)), np.concatenate(controls)[:, None], families=families)
        table = effort.tabulate(thetas, log_liks, pool)
        wanted = effort.wanted(len(states), table, 0.0, _DRAWS_A_MOVE * density.cost)
        wary = max(filling // 3, max(patience, 2) * bool(lag or density.stretch))
        wanted = max(wanted, min(wary, effort.room))
        # One ancestor's offspring can crowd a tail and hardly move a mean.
        clumped = (crossing.clumping(np.concatenate(markers)) / _MOST_CLUMPING) ** 2
        wanted = max(wanted, len(states) * min(clumped, 2) * (patience > 2))
        more = min(math.ceil(wanted) - len(states), left)
    evidence = crossing.evidence
    if not effort.for_wbic:
        settled = evidence.mcse < effort.evidence_wanted and not (density.stretch or lag or filling)
        direct = _bridged(effort, crossing, closest, np.concatenate(log_weights), rounds, lag, settled)
        evidence = direct or _mean_of_paths(effort, crossing, rounds, lag)
        evidence = Estimate(evidence.value, math.hypot(evidence.mcse, missing))
    if (ratio := effort.excess(table, evidence.mcse)) > 1:
        raise Unvouched(
            f"its errors stayed at {evidence.mcse:.2g} in the log evidence and "
            f"{table.worst_mean_error:.2g} posterior SDs in a mean",
            ratio,
        )
    effort.report(crossing.stage(1.0))
    return table.record(effort.rng, effort.temperature, evidence, effort.request.n_draws)


def _state(effort: SplitEffort, crossing: Crossing, closest: SplitDensity) -> _State:
    points, control = crossing.points, crossing.sharpened() if effort.for_wbic else np.zeros(effort.size)
    log_weights = log_weights_under(closest, crossing.density, points)
    return _State(points.theta.copy(), points.log_lik.copy(), control, log_weights, crossing.markers())


def _bridged(
    effort: SplitEffort,
    crossing: Crossing,
    closest: SplitDensity,
    own: Floats,
    rounds: int,
    lag: float,
    settled: bool,
) -> Estimate | None:
    """Bridge sampling, if precise. Unlike a path, it counts mass that the particles reached only late."""
    if settled and np.var(own) > _APART:
        return None
    count = _BRIDGE_ROUNDS if settled else max(rounds, _BRIDGE_ROUNDS)
    fresh = np.concatenate([effort.draw(closest).log_weights for _ in range(count)])
    direct = bridge_estimate(own, fresh, target_ess=effort.size, proposal_ess=len(fresh) / 2)
    of_particles = crossing.error_of_mean(direct.target_influence * np.ones(len(own)))
    error = max(math.hypot(direct.proposal_error, of_particles), direct.relative_error)
    return Estimate(direct.log_constant, error) if error < max(1.2 * effort.evidence_wanted, lag) else None


def _mean_of_paths(effort: SplitEffort, crossing: Crossing, rounds: int, lag: float) -> Estimate:
    """Particles that went on to drift by `lag` SDs had missed some mass, which every path may lack."""

    def again() -> Estimate:
        return Crossing(effort, effort.draw(crossing.density, rounds)).evidence

    first = again() if crossing.density.stretch else crossing.evidence
    count = int(np.clip(math.ceil((first.mcse / effort.evidence_wanted) ** 2), 1, _MOST_CROSSINGS))
    paths = [first, *(again() for _ in range(count - 1))]
    shares, log_mean = normalise(np.array([each.value for each in paths]))
    stated = np.mean([each.mcse**2 for each in paths]) / count
    return Estimate(log_mean, math.sqrt(max(count**2 * shares.var() / max(count - 1, 1), stated) + lag**2))
