"""The Monte Carlo error of a mean over draws that may come from Markov chains."""

import math

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.criteria.chains import effective_size

_BATCHES = 128  # enough to estimate their autocorrelation from
_FEWEST = 16
_SIGNIFICANT = 2.5  # standard errors; independent draws pass it under 1% of the time


def error_of_mean(values: Floats) -> float:
    """Give the standard error of the mean. It is that of independent draws, unless they are seen not to be.

    Chains may follow one another or take turns. In turns, neighbouring draws are independent, but the
    means of batches vary more than they should.
    """
    if values.size < 2:
        return math.nan
    variance = independent = float(values.var(ddof=1)) / values.size
    for length in {1, max(values.size // _BATCHES, 1)}:
        count = values.size // length
        if count < _FEWEST:
            continue
        means = values[: count * length].reshape(count, length).mean(axis=1)
        centred = means - means.mean()
        squares, chance = float(centred @ centred), _SIGNIFICANT / math.sqrt(count)
        correlated = centred[1:] @ centred[:-1] > chance * squares
        spread = squares / (count - 1) / count > independent * (1 + math.sqrt(2) * chance)
        if correlated or spread:
            variance = max(variance, squares / (count - 1) / min(effective_size(means[None, None])[0], count))
    return float(np.sqrt(variance))
