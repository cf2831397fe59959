"""Small counts, drawn by searching up their distribution function. numpy's loops are slower."""

import numpy as np

from pytulpa.arrays import Floats, Ints

LARGEST_MEAN = 16.0  # the search's cost grows with it, and reaches half of numpy's about here
_MOST_STEPS = 100  # such a count has probability under 1e-40, so only rounding gets here
_THINNED = 4  # the search goes on alone for the entries that are left, once they are under one in this many


def draw_small_counts(
    rng: np.random.Generator, rate: Floats, factor: Floats, fall: Floats | None = None
) -> Floats:
    """Where P(0) = exp(-rate), and P(k + 1) / P(k) = (factor - k fall) / (k + 1). All have one shape."""
    left = rng.random(rate.size)
    left *= np.exp(rate.ravel())
    counts = _search(left, np.ones(len(left)), factor.ravel(), None if fall is None else fall.ravel(), 0)
    return counts.astype(float).reshape(rate.shape)


def _search(left: Floats, term: Floats, factor: Floats, fall: Floats | None, start: int) -> Ints:
    """`left` is what remains of each uniform, and `term` is P(start), both times start! / P(0)."""
    counts = np.zeros(len(left), np.uint8)
    for k in range(start, _MOST_STEPS):
        left -= term
        beyond = left >= 0
        if not (number := np.count_nonzero(beyond)):
            break
        counts += beyond.view(np.uint8)
        term *= factor if fall is None else np.maximum(factor - k * fall, 0)
        left *= k + 1
        if _THINNED * number < len(left):
            at = np.flatnonzero(beyond)
            counts[at] += _search(left[at], term[at], factor[at], None if fall is None else fall[at], k + 1)
            break
    return counts
