"""A long tail of the posterior, where the reference's draws never land, and which only moves can fill."""

import numpy as np

from pytulpa.samplers.smc.population import Unvouched
from pytulpa.samplers.smc.split_crossing import Crossing
from pytulpa.samplers.smc.split_effort import SplitEffort
from pytulpa.samplers.smc.split_plateaus import jump_by_prior

_DEPTH = 4.0  # nats of weight above the median
_QUARTILE_RANGES = 3.0  # a normal's last percentile is 1.7 of them out
_SECONDS, _MOVES = 2.0, (2, 40)  # for the first spell of moves
_LITTLE_MISSING, _MOST_MISSING = 0.04, 0.08  # shares of the mass
_STUCK = 0.9


def has_long_tail(crossing: Crossing) -> bool:
    lower, median, upper, top = np.quantile(crossing.points.log_remainder, [0.25, 0.5, 0.75, 0.99])
    return bool(top - median > max(_DEPTH, _QUARTILE_RANGES * (upper - lower)))


def first_spell(seconds_a_move: float) -> int:
    return int(np.clip(_SECONDS / seconds_a_move, *_MOVES))


def fill_tail(effort: SplitEffort, crossing: Crossing, moves: int, most: int) -> float:
    """Move in spells that double, from `moves`. Give the share of the mass that may still be missing."""
    missing = 0.0
    while (moves := min(moves, most)) > 1:
        missing = _after_spell(effort.rng, crossing, moves)
        if missing < _LITTLE_MISSING or most < 2 * moves:
            break
        moves, most = 2 * moves, most - moves
    if missing > _MOST_MISSING:
        raise Unvouched(f"a long tail may still lack {missing:.0%} of the mass")
    return missing


def _after_spell(rng: np.random.Generator, crossing: Crossing, moves: int) -> float:
    """The tail fills as slowly as particles leave it, which the second half of the moves shows."""
    density, points, inside = crossing.density, crossing.points, []
    for _ in range(2):
        for _ in range(moves // 2):
            crossing.move()
            if density.target.may_hide_mass and not density.exact:
                jump_by_prior(rng, density, points)
        inside.append(points.log_remainder > np.median(points.log_remainder) + _DEPTH)
    (before, after), share = inside, inside[-1].mean()
    memory = max((before & after).sum() / (before.sum() + 1) - share, 0) / (1 - share)
    return float(share * memory**2 / (1 - min(memory**2, _STUCK)))
