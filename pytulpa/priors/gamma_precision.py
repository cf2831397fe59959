"""A Gamma-distributed precision, and the standard deviation that it implies.

With x = shape - 1, write (Gamma(x + 1) / Gamma(x + 1/2))^2 = x + theta(x). The SD then has

    mean^2 = rate / (x + theta),    variance / mean^2 = theta / x,

where theta falls from 1/pi to 1/4. Nothing cancels in these forms, and as theta hardly varies,
solving the second for x takes a few Newton steps.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, check_count, listing
from pytulpa.imports import scipy
from pytulpa.priors.arguments import as_floats, check_floats, common_shape
from pytulpa.priors.log_gamma import log_gamma_density, log_gamma_quantile
from pytulpa.seeds import as_generator
from pytulpa.threads import BLOCK_SIZE, slices

# Past this sd / mean, shape is so near 1 that a float64 keeps under 8 digits of shape - 1.
_LARGEST_RATIO = 5000
# Stirling's series for x log(1 + theta / x), in powers of 1 / x^2, highest first.
_SERIES = (-691 / 90112, 31 / 9216, -17 / 7168, 1 / 320, -1 / 96, 1 / 4)
_SERIES_FROM = 12.0
_NEWTON_STEPS = 6  # each gains two digits or more


def _theta(x: Floats) -> Floats:
    theta = np.empty(x.shape)
    small = x < _SERIES_FROM
    low, high = x[small], x[~small]
    theta[small] = (scipy.special.gamma(low + 1) / scipy.special.gamma(low + 0.5)) ** 2 - low
    inverse = 1 / high
    theta[~small] = high * np.expm1(inverse * np.polyval(_SERIES, inverse * inverse))
    return theta


def _shape_less_one(squared_ratio: Floats) -> Floats:
    x = 0.28 / squared_ratio
    for _ in range(_NEWTON_STEPS):
        theta = _theta(x)
        descent = 28 * (theta - 0.25) ** 2  # about -theta'(x)
        x -= (squared_ratio * x - theta) / (squared_ratio + descent)
    return x


def _plain(values: Floats) -> Any:
    return values.item() if values.ndim == 0 else values


def _check_gamma(shape: ArrayLike, rate: ArrayLike, **others: Floats) -> tuple[Floats, Floats]:
    shapes, rates = check_floats("shape", shape, 0), check_floats("rate", rate, 0)
    common_shape(**others, shape=shapes, rate=rates)
    return shapes, rates


def gamma_to_sd(shape: ArrayLike, rate: ArrayLike) -> tuple[Any, Any]:
    """The mean and SD of a standard deviation whose precision is Gamma. R's tulpa has no counterpart.

    Parameters
    ----------
    shape, rate : float or array_like
        Of the precision; they broadcast. `shape` must be above 1, or the SD's variance is infinite.

    Returns
    -------
    mean, sd : float or ndarray

    Examples
    --------
    >>> from pytulpa import gamma_to_sd
    >>> print("%.10f %.10f" % gamma_to_sd(2, 2))
    1.2533141373 0.6551363776
    """
    shapes, rates = _check_gamma(shape, rate)
    if (shapes <= 1).any():
        raise InputError(
            "`shape` must be above 1, or the SD has no finite variance; "
            f"got {listing(shapes[shapes <= 1], 3)}. sd_quantile() describes the SD at any shape."
        )
    x = shapes - 1
    theta = _theta(x)
    mean = np.sqrt(rates) / np.sqrt(x + theta)
    return _plain(mean), _plain(mean * np.sqrt(theta / x))


def sd_to_gamma(mean: ArrayLike, sd: ArrayLike) -> tuple[Any, Any]:
    """The Gamma precision under which a standard deviation has this mean and SD; inverts `gamma_to_sd`.

    Parameters
    ----------
    mean, sd : float or array_like
        Both above 0; they broadcast. ``sd / mean`` may be at most 5,000.

    Returns
    -------
    shape, rate : float or ndarray

    Examples
    --------
    >>> from pytulpa import sd_to_gamma
    >>> print("%.6f %.6f" % sd_to_gamma(1.2533141373, 0.6551363776))
    2.000000 2.000000
    """
    means, sds = check_floats("mean", mean, 0), check_floats("sd", sd, 0)
    size = common_shape(mean=means, sd=sds)
    with np.errstate(all="ignore"):
        ratio = np.ravel(sds / means)
        if (ratio > _LARGEST_RATIO).any():
            raise InputError(
                f"`sd` may be at most {_LARGEST_RATIO:,} times `mean`, or the shape cannot be told from 1; "
                f"got {ratio.max():.3g} times. State so vague a prior by prior_precision(shape, rate)."
            )
        shape, unit_rate = np.empty((2, ratio.size))
        for block in slices(ratio.size, BLOCK_SIZE // 4):
            squared_ratio = ratio[block] ** 2
            x = _shape_less_one(squared_ratio)
            shape[block], unit_rate[block] = 1 + x, x * (1 + squared_ratio)
        rate = unit_rate.reshape(size) * means * means
    if not ((rate >= np.finfo(float).tiny) & np.isfinite(rate)).all():
        raise InputError(
            "`mean` and `sd` imply a shape or rate beyond float64. Use other units, or a larger `sd`."
        )
    return _plain(shape.reshape(size)), _plain(rate)


def log_sd_density(log_sd: Floats, shape: float | Floats, rate: float | Floats) -> Floats:
    """The log density of the SD's logarithm; arguments are not checked."""
    return np.log(2) + log_gamma_density(np.log(rate) - 2 * log_sd, shape)


def log_sd_quantile(probability: Floats, shape: float | Floats, rate: float | Floats) -> Floats:
    """The logarithm of the SD's quantile; arguments are not checked."""
    return (np.log(rate) - log_gamma_quantile(probability, shape, upper=True)) / 2


def sd_density(s: ArrayLike, shape: ArrayLike, rate: ArrayLike, log: bool = False) -> Any:
    """The density of a standard deviation whose precision is Gamma(shape, rate).

    Parameters
    ----------
    s, shape, rate : float or array_like
        They broadcast.
    log : bool
        Give the logarithm, which stays finite far in the tails.

    Examples
    --------
    >>> from pytulpa import sd_density
    >>> sd_density([0, 1, 2], shape=2, rate=2).round(4).tolist()
    [0.0, 1.0827, 0.1516]
    """
    values = as_floats("s", s)
    shapes, rates = _check_gamma(shape, rate, s=values)
    with np.errstate(all="ignore"):
        log_s = np.log(values)
        log_density = np.where(values <= 0, -np.inf, log_sd_density(log_s, shapes, rates) - log_s)
    return _plain(log_density if log else np.exp(log_density))


def sd_cdf(s: ArrayLike, shape: ArrayLike, rate: ArrayLike) -> Any:
    """The probability that a standard deviation is at most `s`, if its precision is Gamma(shape, rate).

    Parameters
    ----------
    s, shape, rate : float or array_like
        They broadcast.

    Examples
    --------
    >>> from pytulpa import sd_cdf
    >>> round(sd_cdf(1, shape=2, rate=2), 4)
    0.406
    """
    values = as_floats("s", s)
    shapes, rates = _check_gamma(shape, rate, s=values)
    with np.errstate(all="ignore"):
        z = rates / values / values
        near_zero = -np.expm1(
            shapes * (np.log(rates) - 2 * np.log(values)) - scipy.special.gammaln(shapes + 1)
        )
        probability = np.where(z < 1e-100, near_zero, scipy.special.gammaincc(shapes, z))
    return _plain(np.where(values <= 0, 0.0, probability))


def sd_quantile(probability: ArrayLike, shape: ArrayLike, rate: ArrayLike) -> Any:
    """Quantiles of a standard deviation whose precision is Gamma(shape, rate).

    Parameters
    ----------
    probability, shape, rate : float or array_like
        They broadcast.

    Examples
    --------
    >>> from pytulpa import sd_quantile
    >>> sd_quantile([0.025, 0.975], shape=2, rate=2).round(3).tolist()
    [0.599, 2.874]
    """
    p = as_floats("probability", probability)
    outside = ~((p >= 0) & (p <= 1))
    if outside.any():
        raise InputError(f"`probability` must be from 0 to 1; got {listing(p[outside], 3)}.")
    with np.errstate(over="ignore"):
        return _plain(np.exp(log_sd_quantile(p, *_check_gamma(shape, rate, probability=p))))


def sd_draws(
    n: int, shape: ArrayLike, rate: ArrayLike, seed: int | np.random.Generator | None = None
) -> Floats:
    """Draws of a standard deviation whose precision is Gamma(shape, rate).

    Parameters
    ----------
    n : int
        The number of draws for each pair of `shape` and `rate`.
    shape, rate : float or array_like
        They broadcast.
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    ndarray, shape (n, ...)

    Examples
    --------
    >>> from pytulpa import sd_draws
    >>> sd_draws(1000, shape=[2, 3, 4], rate=2, seed=1).shape
    (1000, 3)
    """
    shapes, rates = _check_gamma(shape, rate)
    size = (check_count("n", n, 0), *common_shape(shape=shapes, rate=rates))
    rng = as_generator(seed)
    # Gamma(a) is Gamma(a + 1) U^(1/a), whose logarithm does not underflow at small a.
    log_z = np.log(rng.standard_gamma(shapes + 1, size)) - rng.standard_exponential(size) / shapes
    with np.errstate(over="ignore"):
        return np.exp((np.log(rates) - log_z) / 2)
