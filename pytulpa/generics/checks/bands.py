"""A simultaneous band for the order statistics of uniform values, with equal local levels.

Aldor-Noiman, Brown, Buja, Rolke and Stine (2013). Its coverage is computed exactly.
"""

import functools

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.imports import scipy


def _limits(n: int, local: float) -> Floats:
    """Each order statistic's central interval, which misses with chance `local`, (2, n)."""
    ranks = np.arange(1, n + 1)
    lower = scipy.special.betaincinv(ranks, n + 1 - ranks, local / 2)
    return np.array([lower, 1 - lower[::-1]])


def _coverage(limits: Floats) -> float:
    """Uniform values are a Poisson process given its count, so carry the count from limit to limit."""
    n = limits.shape[1]
    times, counts = np.sort(np.append(limits, 1.0)), np.arange(n + 1)
    most, least = np.searchsorted(limits[0], times), np.searchsorted(limits[1], times, "right")
    log_factorials, chances, first = scipy.special.gammaln(counts + 1), np.ones(1), 0
    for rate, low, high in zip(n * np.diff(times, prepend=0), least, most, strict=True):
        if low > high:
            return 0.0
        if rate > 0:
            width = high - first + 1
            arrivals = np.exp(counts[:width] * np.log(rate) - rate - log_factorials[:width])
            chances, first = np.convolve(chances, arrivals)[low - first : width], low
    return float(chances[-1] / np.exp(n * np.log(n) - n - log_factorials[n]))


@functools.lru_cache(maxsize=16)
def uniform_band(n: int, level: float) -> Floats:
    """The limits, (2, n), that hold all of n sorted uniform values with probability `level`."""

    def excess(log_local: float) -> float:
        return _coverage(_limits(n, np.exp(log_local))) - level

    # The local level lies between Bonferroni's and the whole.
    ends = np.log((1 - level) / (2 * n)), np.log(1 - level / 2)
    return _limits(n, np.exp(scipy.optimize.brentq(excess, *ends, xtol=1e-6)))


def band_p_value(values: Floats) -> float:
    """The chance that uniform values leave the narrowest band that holds these."""
    n = len(values)
    ranks, ordered = np.arange(1, n + 1), np.sort(values)
    tails = scipy.special.betainc(ranks, n + 1 - ranks, [ordered, 1 - ordered[::-1]])
    local = 2 * float(tails.min())
    # Far out, the coverage rounds to one, and Bonferroni's bound is the better value.
    return n * local if local < 1e-11 else float(np.clip(1 - _coverage(_limits(n, local)), local, 1))
