"""Recording by independence moves, whose proposals are also an importance sample."""

import dataclasses
import math
from dataclasses import dataclass, field

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.criteria import pareto_k
from pytulpa.samplers.density import Particles, concatenate
from pytulpa.samplers.frame import MANY_DIMENSIONS, AffineFrame
from pytulpa.samplers.mixture import Mixture, fit_mixture
from pytulpa.samplers.smc.effort import Effort, Request
from pytulpa.samplers.smc.gaps import Witnesses, patch
from pytulpa.samplers.smc.pool import Pool
from pytulpa.samplers.smc.population import Population
from pytulpa.samplers.smc.record import Estimate, Record, Tabulation
from pytulpa.samplers.smc.stein import SteinControls
from pytulpa.samplers.weights import effective_share, normalise

# Effective shares of the proposals: not worth improving, not worth trying to, and too few to rely on.
_GOOD, _HOPELESS, _USABLE = 0.75, 0.02, 0.15
_ALL_BUT_NORMAL, _NEAR_NORMAL, _RIVALS_TRAJECTORIES = 0.95, 0.7, 0.4
_EXPLORING_MOVES, _MOST_REFITS = 3, 10
_MOST_PATCHES, _PATCH_SHARE = 5, 0.15
_HEAVIEST, _HIGHEST = 9, 0.2  # draws, and a share of the mass
_MOST_MISSED = 0.004
_PRECISE_WITHOUT_GRADIENTS = 0.008
_MOST_SQUARES = 32
# Shares of the draws. Ties break Pareto smoothing, which only posterior draws undergo.
_MOST_TIES, _MOST_TEMPERED_TIES = 0.005, 0.03


@dataclass
class Proposals:
    """Every draw made from one proposal."""

    mixture: Mixture
    fitted: bool = False  # to the particles themselves
    points: list[Particles] = field(default_factory=list)
    log_densities: list[Floats] = field(default_factory=list)
    log_weights: Floats = field(default_factory=lambda: np.empty(0))
    controls: list[Floats] = field(default_factory=list)  # the frame's, for the points tabulated so far

    def add(self, population: Population, points: Particles, log_density: Floats) -> None:
        self.points.append(points)
        self.log_densities.append(log_density)
        self.log_weights = np.append(self.log_weights, population.density.log_posterior(points) - log_density)

    def extend(self, population: Population, rounds: int) -> "Proposals":
        for _ in range(rounds):
            step, log_density = population.mover.jump(population.density, population.particles, self.mixture)
            self.add(population, step.proposed, log_density)
            # A poor fit to the particles can flatter them, and would draw them in towards itself.
            if self.efficiency > _USABLE / 2 or not self.fitted:
                population.particles = step.particles
        return self

    @property
    def efficiency(self) -> float:
        return effective_share(self.log_weights)


def record_by_importance(population: Population, proposals: Proposals, request: Request) -> Record | None:
    """Record from the proposals, or give None if they cannot be trusted to cover the density."""
    mover, defence = population.mover, proposals.mixture
    proposals.extend(population, 1)
    effort = Effort.plan(population, request, 1, at_least=6)
    # Proposals cannot show mass that they never reach, but local moves can find it.
    cheap = effort.affordable > 20
    stein, use_stein = SteinControls(population.density), False
    # In many dimensions, refits gain little on a poor proposal and trajectories do better.
    outclassed = cheap and stein.available and _many_straight_dimensions(population)
    if outclassed and proposals.efficiency < _USABLE:
        return None
    explore = proposals.efficiency < (_NEAR_NORMAL if cheap else 0.5) or population.explored
    if explore and mover.moves_left > 2 * _EXPLORING_MOVES:
        population.explore(_EXPLORING_MOVES if cheap else 1)
    proposals = _improved(
        population, proposals, defence, explore, _MOST_REFITS if cheap and not outclassed else 2
    )
    if proposals.efficiency < (_RIVALS_TRAJECTORIES if outclassed else _USABLE):
        return None
    witnesses = None
    if population.history or (explore and cheap):
        witnesses = Witnesses.gather(population, proposals.mixture)
    unpatched, proposals = proposals, _patched(population, proposals, witnesses)
    fitted_at, has_patches = len(proposals.points), proposals is not unpatched
    precise = _PRECISE_WITHOUT_GRADIENTS * (1 if cheap or proposals.efficiency < _ALL_BUT_NORMAL else 4)
    most_ties = _MOST_TIES if population.density.temperature == 1 else _MOST_TEMPERED_TIES
    proposals.extend(population, min(max(2 - len(proposals.points), 0), mover.moves_left))
    while True:
        table, evidence = _tabulate(population, proposals, request, stein if use_stein else None)
        done = len(proposals.points)
        ties = np.maximum(table.pool.weights * request.n_draws / len(table.points) - 1, 0).sum()
        wild = done < effort.affordable and _heavy_tailed(proposals)
        more = effort.more_rounds(done, table, evidence.mcse, wild or ties > most_ties * request.n_draws)
        # Without Stein's controls the error comes from a few tail points, and is itself poorly known.
        if not use_stein and stein.available and table.log_lik_error > precise:
            use_stein = True
            del table  # it holds a copy of every point
            continue
        if not more or proposals.efficiency < _USABLE / 2:
            break
        del table
        if more > 4 and 4 * fitted_at <= done < effort.affordable / 2:
            fitted_at, before = done, proposals
            # A refit would follow the mass, and so lose the patches.
            refitted = _improved(population, proposals, defence, explore, 0 if has_patches else 1)
            proposals = _patched(population, refitted, witnesses)
            has_patches = has_patches or proposals is not refitted
            if proposals is not before:
                stein = SteinControls(population.density)
        proposals.extend(population, min(more, mover.reserve))
    # Where trajectories are cheap, they are better than any importance sample of infinite variance.
    worst_tail = 0.5 if cheap and stein.available else 0.7
    if not (effort.vouched(table, evidence.mcse) and _covers(population, proposals, evidence, worst_tail)):
        return None
    record = table.record(population.rng, population.density.temperature, evidence, request.n_draws)
    if witnesses is None:
        return record
    # What no draw reached is missing from the estimates, and from their errors.
    mass, pull = witnesses.beyond(population.density, proposals.mixture, _out_of_reach(proposals))
    return dataclasses.replace(
        record,
        log_evidence=Estimate(evidence.value, math.hypot(evidence.mcse, mass)),
        mean_log_lik=Estimate(record.mean_log_lik.value, math.hypot(record.mean_log_lik.mcse, pull)),
        draws_log_lik_mcse=math.hypot(record.draws_log_lik_mcse, pull),
    )


def _patched(population: Population, proposals: Proposals, witnesses: Witnesses | None) -> Proposals:
    """Give the proposal's gaps components of their own, with shares far above their mass."""
    for _ in range(min(_MOST_PATCHES, population.mover.moves_left // 4)):
        if witnesses is None or proposals.efficiency == 0:
            break
        draws = concatenate(proposals.points)
        extra = patch(population, witnesses, proposals.mixture, draws, proposals.log_weights)
        if extra is None:
            break
        proposals = Proposals(proposals.mixture.blend(extra, _PATCH_SHARE), fitted=True).extend(population, 1)
    return proposals


def _many_straight_dimensions(population: Population) -> bool:
    density = population.density
    return density.target.dim >= MANY_DIMENSIONS and isinstance(density.frame, AffineFrame)


def _improved(
    population: Population, best: Proposals, defence: Mixture, explored: bool, tries: int
) -> Proposals:
    """Refit the proposal to the particles for as long as that pays."""
    latest, failures = best, 0
    for attempt in range(tries):
        efficiency = best.efficiency
        missing = explored and _missed_share(population, best) > _MOST_MISSED
        if (efficiency > _GOOD and not missing) or population.mover.moves_left < 4 + 3 * attempt:
            break
        latest = Proposals(_refitted(population, latest, defence, explored), fitted=True).extend(
            population, 1
        )
        if latest.efficiency > (0.7 if missing else 1.15) * efficiency:
            best = latest
        else:
            failures += 1
        # A low share may mean that the trial has just reached new ground, which the next fit will cover.
        if failures > (2 if explored and efficiency < 0.4 else 0) or _hopeless(population, best):
            break
    return best


def _hopeless(population: Population, proposals: Proposals) -> bool:
    return proposals.efficiency < _HOPELESS and population.mover.tally.acceptance[-1] < 0.2


def _refitted(population: Population, latest: Proposals, defence: Mixture, explored: bool) -> Mixture:
    """Fit to the weighted particles, the moved ones and the latest proposals, each as it is effective."""
    z, weights = population.weighted
    sets = [(z, weights / (weights @ weights))]
    if explored:
        sets.append((population.particles.z, np.ones(population.size)))
    if latest.efficiency > 0:
        extra, _ = normalise(latest.log_weights)
        # Cap the weights, so that newly found ground counts as many points rather than one.
        capped = np.minimum(extra * len(extra), 5.0) * max(latest.efficiency, 0.3 * explored)
        sets.append((np.concatenate([points.z for points in latest.points]), capped))
    z, weights = map(np.concatenate, zip(*sets, strict=True))
    fitted = fit_mixture(population.rng, z[weights > 0], weights[weights > 0], several=explored)
    return fitted.widened().blend(defence, 0.07)


def _tabulate(
    population: Population, proposals: Proposals, request: Request, stein: SteinControls | None
) -> tuple[Tabulation, Estimate]:
    density, points = population.density, concatenate(proposals.points)
    weights, log_mean = normalise(proposals.log_weights)
    weights *= len(weights)
    u, core = proposals.mixture.core(points.z, np.concatenate(proposals.log_densities))
    if len(fresh := u[sum(map(len, proposals.controls)) :]):
        proposals.controls.append(density.frame.controls(fresh))
    controls = [core - 1, _weighted(core, np.concatenate(proposals.controls))]
    if stein is not None:
        controls.append(_weighted(weights, stein.at(proposals.points)))
    pool = Pool(weights, np.column_stack(controls), unit=2, defensive=True)

    def squares(scores: Floats) -> Floats:
        """The square of the normal coordinate that each leading summary follows most closely.

        Each half of the pairs takes its directions from the other, since its own would lean towards it.
        """
        pulls, first = weights[:, None] * scores[:, :_MOST_SQUARES], (np.arange(len(u)) % 4 < 2)[:, None]
        directions = u.T @ np.hstack([pulls * ~first, pulls * first])
        directions /= np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
        return _weighted(core, np.where(first, *np.hsplit(u @ directions, 2)) ** 2 - 1)

    table = Tabulation(density.target, points, pool, request.statistic, squares)
    rounding = 1e-14 * float(np.abs(log_mean)) + 1e-12
    return table, Estimate(log_mean + math.log(table.means.mass), table.means.mass_error + rounding)


def _weighted(weights: Floats, columns: Floats) -> Floats:
    return np.where(weights[:, None] > 1e-200, weights[:, None] * columns, 0.0)


def _heavy_tailed(proposals: Proposals) -> bool:
    weights, _ = normalise(proposals.log_weights)
    return bool(weights.max() * len(weights) > 8) and pareto_k(proposals.log_weights) > 0.5


def _narrows(population: Population, proposals: Proposals) -> bool:
    """Whether a heavy tail of weights lies where the density is highest, as it does in a funnel's neck."""
    if not _heavy_tailed(proposals):
        return False
    heights = proposals.log_weights + np.concatenate(proposals.log_densities)
    heaviest = np.median(heights[np.argsort(proposals.log_weights)[-_HEAVIEST:]])
    return bool(normalise(proposals.log_weights)[0] @ (heights > heaviest) < _HIGHEST)


def _missed_share(population: Population, proposals: Proposals) -> float:
    """The share of the particles that sit where the weight is higher than at any proposal."""
    particles = population.particles
    at_particles = population.density.log_posterior(particles) - proposals.mixture.log_density(particles.z)
    return float((at_particles > _out_of_reach(proposals)).mean())


def _out_of_reach(proposals: Proposals) -> float:
    return float(proposals.log_weights.max()) + 0.2


def _covers(population: Population, proposals: Proposals, evidence: Estimate, worst_tail: float) -> bool:
    """Look for mass that the proposals miss: in their weights' tail, and by the evidence along the path."""
    efficiency = proposals.efficiency
    if efficiency < _USABLE or (efficiency < 0.5 and pareto_k(proposals.log_weights) > worst_tail):
        return False
    if _narrows(population, proposals):
        return False
    if _missed_share(population, proposals) > max(_MOST_MISSED, evidence.mcse):
        return False
    doubt = math.hypot(population.path.mcse, evidence.mcse)
    return population.log_evidence - evidence.value < 5 * doubt + 0.1
