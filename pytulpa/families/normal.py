"""The normal distribution's tail, for probit links. scipy has no fast float32 form of it."""

import functools
import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from pytulpa.arrays import Floats
from pytulpa.families.special import horner
from pytulpa.imports import scipy

ROOT_2PI = math.sqrt(2 * math.pi)


@functools.cache
def _mills_polynomial() -> tuple[float, ...]:
    """Mills' ratio over t, as a polynomial in t = 1 / (4 + x), good to float32's precision."""
    fit = Chebyshev.interpolate(lambda t: mills_ratio(1 / t - 4) / t, 9, domain=(0, 0.25))
    return tuple(map(float, fit.convert(kind=Polynomial).coef))


def mills_ratio(x: Floats) -> Floats:
    """P(Z > x) over the density at x, for x >= 0."""
    if x.dtype != np.float32:
        return scipy.special.erfcx(x * math.sqrt(0.5)) * (ROOT_2PI / 2)
    t = np.reciprocal(x + 4)
    t *= horner(t, _mills_polynomial())
    return t


def normal_tail(x: Floats) -> Floats:
    """P(Z > x), for x >= 0."""
    if x.dtype != np.float32:
        return scipy.special.ndtr(-x)
    return mills_ratio(x) * np.exp(x * x / -2) / ROOT_2PI


def normal_hazard(x: Floats) -> Floats:
    """The density at x over P(Z > x)."""
    if x.dtype != np.float32:
        return 1 / mills_ratio(x)
    ratio = mills_ratio(np.abs(x))
    # Below zero the ratio is 1 / density less that at -x. Arithmetic on the mask is faster than np.where.
    below = np.minimum(x, 0)
    inverse_density = np.exp(np.minimum(below * below / 2, 80)) * ROOT_2PI
    inverse_density -= 2 * ratio
    inverse_density *= x < 0
    ratio += inverse_density
    return np.reciprocal(ratio, out=ratio)
