"""Recording from independent draws of a `SplitDensity`'s reference."""

import math

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.criteria import pareto_k
from pytulpa.samplers.smc.pool import Pool
from pytulpa.samplers.smc.population import Stage
from pytulpa.samplers.smc.record import Estimate, Record
from pytulpa.samplers.smc.split_draws import Draws
from pytulpa.samplers.smc.split_effort import SplitEffort
from pytulpa.samplers.weights import effective_share, normalise

_CLOSE, USABLE = 0.3, 0.1  # effective shares: of a frame's own reference, and of a refitted one
_HARMLESS_WEIGHT = 0.003  # of the total, in one draw
_OUTLYING, _TELLING, _REDRAWS = 20.0, 0.005, 5  # times the usual weight; a share of the total; draws
_MOST_TIES = 0.05  # of the draws. They upset Pareto smoothing
_WEIGHTLESS = 1e-30  # such a draw may be far enough out to overflow


def _has_heavy_tail(weights: Floats, log_weights: Floats) -> bool:
    """By Pareto's k (Vehtari et al. 2024). Above a half the variance is in doubt, which is borne only
    if the weights are mostly even and their error does not rest on one.
    """
    close = 1 / (weights @ weights) > _CLOSE * len(weights)
    if weights.max() < max(_HARMLESS_WEIGHT * close, 6 / len(weights)):
        return False
    return pareto_k(log_weights) > (0.7 if close and weights.max() ** 2 < 0.2 * (weights @ weights) else 0.5)


def noise_lacks_mass(effort: SplitEffort, rounds: list[Draws]) -> bool:
    """Whether outlying weights come from tails of the noise, which no refit of the held coordinates mends.

    They are a sign of more mass further out, however even the weights of a later sample may be.
    """
    weights, log_mean = normalise(np.concatenate([each.log_weights for each in rounds]))
    outliers = np.flatnonzero(weights * len(weights) > _OUTLYING)
    if not weights[outliers].sum() > _TELLING:
        return False
    density, usual = rounds[0].density, np.empty(len(outliers))
    modes = np.concatenate([each.points.mode for each in rounds])[outliers]
    held = np.concatenate([each.points.held for each in rounds])[outliers]
    for mode in np.unique(modes).tolist():
        given = density.given(mode, held[modes == mode].repeat(_REDRAWS, axis=0))
        again = given.evaluate(effort.rng.standard_normal((density.n_noise, len(given.held)))).log_remainder
        usual[modes == mode] = np.median(again.reshape(-1, _REDRAWS), axis=1)
    of_noise = np.exp(usual - log_mean) < weights[outliers] * len(weights) / _OUTLYING
    return bool(weights[outliers] @ of_noise > _TELLING)


def record_by_importance(effort: SplitEffort, rounds: list[Draws], refitted: bool) -> Record | None:
    """Add to the one round in `rounds`. Give up if the weights are uneven, or their tail is heavy."""
    density, n_draws, most = rounds[0].density, effort.request.n_draws, min(effort.room, effort.most_moves)
    least = max(USABLE if refitted else _CLOSE, 1.5 / effort.room if most > 2 else 0)
    if effective_share(rounds[0].log_weights) < least:
        return None
    # Cheap draws come in whole rounds, and in pairs that count as one towards a spread.
    step, fewest = (0.25, n_draws) if density.dear else (1, 1.6 * n_draws)
    count, goal = 1.0, max(effort.control.smc_min_moves, 1 + step)
    while True:
        while count < min(goal, most):
            count += (more := min(math.ceil((goal - count) / step) * step, most - count, 1))
            rounds.append(effort.draw(density, more).without_noise())
        log_weights = np.concatenate([each.log_weights for each in rounds])
        (weights, log_mean), share = normalise(log_weights), effective_share(log_weights)
        heavy = _has_heavy_tail(weights, log_weights)
        # More draws thin out a few large weights, unless the tail is truly heavy.
        if share < 0.8 * least or (heavy and (share < _CLOSE or count >= min(most, 8))):
            return None
        if heavy and noise_lacks_mass(effort, rounds):
            return None
        ties = np.maximum(weights * n_draws - 1, 0).sum() / n_draws
        if count < most and (heavy or ties > _MOST_TIES or share * len(weights) < fewest):
            goal = max(1.2 * count, count * fewest / (share * len(weights)))
            continue
        weights[weights < _WEIGHTLESS] = 0
        pool = Pool(weights * len(weights), np.vstack([each.controls(log_mean) for each in rounds]), unit=2)
        points = [each.points for each in rounds]
        table = effort.tabulate([each.theta for each in points], [each.log_lik for each in points], pool)
        rounding = 1e-14 * abs(log_mean) + 1e-12
        evidence = Estimate(log_mean + math.log(table.means.mass), table.means.mass_error + rounding)
        if (goal := min(effort.wanted(count, table, evidence.mcse, density.cost), most)) <= count:
            break
        # Mass too small to matter to the evidence may still hold much of the log-likelihood's variance.
        if effort.for_wbic and not refitted and goal > count + 3 and pareto_k(log_weights) > 0.7:
            return None
    if effort.excess(table, evidence.mcse) > 1:
        return None
    effort.report(Stage(effort.temperature, share * effort.size, math.ceil(count), share, "importance"))
    return table.record(effort.rng, effort.temperature, evidence, n_draws)
