"""The distribution of log z for z ~ Gamma(shape, 1), accurate at tiny and at huge shapes."""

import numpy as np
from numpy.typing import ArrayLike

from pytulpa.arrays import Floats
from pytulpa.imports import scipy


def log_gamma_density(log_z: Floats, shape: float | Floats) -> Floats:
    """The log density of log z, expanded about its mode so that terms of size `shape` never cancel."""
    large = np.maximum(shape, 100.0)
    stirling = 0.5 * np.log(large / (2 * np.pi)) - (1 / 12 - 1 / 360 / large / large) / large
    at_mode = np.where(
        shape < large, scipy.special.xlogy(shape, shape) - shape - scipy.special.gammaln(shape), stirling
    )
    offset = np.minimum(log_z - np.log(shape), 1e300)  # inf - inf below would be NaN
    with np.errstate(over="ignore"):
        return at_mode + shape * (offset - np.expm1(offset))


def log_gamma_quantile(probability: ArrayLike, shape: float | Floats, upper: bool = False) -> Floats:
    """The log of z's quantile, counted from the top if `upper`."""
    p = np.asarray(probability, dtype=float)
    with np.errstate(divide="ignore"):
        z = scipy.special.gammainccinv(shape, p) if upper else scipy.special.gammaincinv(shape, p)
        # Where z underflows, P(Z < z) is z^shape / shape! to full precision.
        near_zero = ((np.log1p(-p) if upper else np.log(p)) + scipy.special.gammaln(shape + 1)) / shape
        return np.where(z < 1e-100, near_zero, np.log(z))
