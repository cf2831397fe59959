"""Derivatives and quantiles for the distributions whose tails have them in no closed form."""

import itertools
from collections.abc import Callable

import numpy as np

from pytulpa.arrays import Bools, Floats

# By order, in coordinates whose natural scale is one. scipy's tails are good to about 1e-14, so these leave
# nine digits of a first derivative and five of a second.
_STEPS = {1: 1e-5, 2: 1e-4}
_LOG_RANGE = (-745.0, 700.0)  # of the positive doubles
_TOLERANCE, _MOST_ITERATIONS = 1e-11, 200
LARGEST_COUNT = 2.0**53


def central_differences(function: Callable[[Floats], Floats], count: int, order: int) -> Floats:
    """The gradient or Hessian at zero of a function of `count` shifts."""
    step = _STEPS[order]
    shifts = step * np.eye(count)
    up, down = (np.array([function(sign * shift) for shift in shifts]) for sign in (1, -1))
    if order == 1:
        return (up - down) / (2 * step)
    twice = 2 * function(np.zeros(count))
    bends, out = up + down - twice, np.empty((count, *up.shape))
    for j, k in itertools.combinations_with_replacement(range(count), 2):
        if j == k:
            out[j, j] = bends[j]
        else:
            both = function(shifts[j] + shifts[k]) + function(-shifts[j] - shifts[k]) - twice
            out[j, k] = out[k, j] = (both - bends[j] - bends[k]) / 2
    return out / step**2


def least_count(excess: Callable[[Floats], Floats], guess: Floats) -> Floats:
    """For each of several increasing functions, the first whole number from zero where it is not negative."""
    low, high = np.full(len(guess), -1.0), np.minimum(np.floor(guess), LARGEST_COUNT)
    while (short := (excess(high) < 0) & (high < LARGEST_COUNT)).any():
        low, high = (
            np.where(short, high, low),
            np.where(short, np.minimum(2 * high + 3, LARGEST_COUNT), high),
        )
    while (high - low > 1).any():
        middle = low + np.ceil((high - low) / 2)
        short = (excess(middle) < 0) & (middle < high)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return high


def least_amount(excess: Callable[[Floats], Floats], guess: Floats) -> Floats:
    """The same among all numbers from zero, by the Illinois method on their logs."""
    positive = excess(np.zeros(len(guess))) < 0
    new = old = np.clip(np.log(guess), *_LOG_RANGE)
    at_new = at_old = excess(np.exp(new))
    for step in 2.0 ** np.arange(-1, 11):
        if not (short := positive & (at_new * at_old > 0)).any():
            break
        old, at_old = np.where(short, new, old), np.where(short, at_new, at_old)
        new = np.clip(new - short * np.sign(at_new) * step, *_LOG_RANGE)
        at_new = excess(np.exp(new))
    for count in range(_MOST_ITERATIONS):
        open_ = (
            positive & (at_new * at_old < 0) & (np.minimum(np.abs(at_new), np.abs(new - old)) > _TOLERANCE)
        )
        if not open_.any():
            break
        # Halving now and then bounds the time that a sharp bend can take.
        share = np.where(np.isfinite(at_new - at_old) & (count % 4 < 3), at_new / (at_new - at_old), 0.5)
        point = np.where(open_, new + share * (old - new), new)
        crossed = (value := excess(np.exp(point))) * at_new < 0
        old, at_old = np.where(crossed, new, old), np.where(crossed, at_new, at_old / 2)
        new, at_new = point, value
    return np.exp(new) * positive


def as_one_particle(
    eta: Floats, aux: Floats, size: Floats | None, chosen: Bools
) -> tuple[Floats, Floats, Floats | None]:
    """The `chosen` of the (particles, rows), as the rows of one particle, each with its own phi."""
    own = np.broadcast_to(aux, chosen.shape)[chosen][None] if aux.shape[1] else aux[:1]
    eta = np.broadcast_to(eta, (len(eta), *chosen.shape))[:, chosen][:, None]
    return eta, own, None if size is None else np.broadcast_to(size, chosen.shape)[chosen]
