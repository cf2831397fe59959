"""Special functions in forms that do not cancel. They keep float32 as float32 and leave their input alone.

The saddle-point densities follow Loader (2000), "Fast and accurate computation of binomial probabilities".
"""

import math
from collections.abc import Sequence

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.imports import scipy

LOG_2PI = math.log(2 * math.pi)
SMALL = 1e4  # counts and shapes up to this lose under 1e-10 in the textbook forms of densities
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_DIGAMMA = tuple((2 * k + 1) * term for k, term in enumerate(STIRLING))
_TRIGAMMA = tuple((2 * k + 2) * term for k, term in enumerate(_DIGAMMA))


def horner(x: Floats, coefficients: Sequence[float]) -> Floats:
    """The polynomial with these coefficients, the constant first."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total


def expit(x: Floats) -> Floats:
    """1 / (1 + exp(-x)), several times faster than scipy's."""
    out = np.negative(x)
    np.exp(out, out=out)
    out += 1
    return np.reciprocal(out, out=out)


def log1p(x: Floats) -> Floats:
    """log(1 + x), for finite x. numpy's own is vectorised on few processors, and its log is on all."""
    rounded = x + 1
    lost = 1 - rounded
    lost += x
    lost /= rounded
    lost += np.log(rounded, out=rounded)
    return lost


def over_expm1(x: Floats) -> Floats:
    """x / (exp(x) - 1), for x >= 0."""
    if x.dtype != np.float32:
        x = np.clip(x, 1e-30, 1e4)
        return x / np.expm1(x)
    safe = np.clip(x, 0.02, 80)
    return safe / (np.exp(safe) - 1) + np.maximum(0.02 - x, 0) / 2


def softplus(x: Floats) -> Floats:
    """log(1 + exp(x))."""
    out = np.abs(x)
    np.negative(out, out=out)
    out = log1p(np.exp(out, out=out))
    out += np.maximum(x, 0)
    return out


def log_any(log_rate: Floats) -> Floats:
    """log(1 - exp(-rate)): the log probability of at least one event."""
    rate = np.exp(log_rate)
    small = np.where(log_rate < -40, log_rate, np.log(-np.expm1(-rate)))
    return np.where(rate > 1, np.log1p(-np.exp(-rate)), small)


def log1mexp(x: Floats) -> Floats:
    """log(1 - exp(x)), for x <= 0."""
    return np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def exp_remainder(x: Floats) -> Floats:
    """exp(x) - 1 - x."""
    out = np.expm1(x)
    out -= x
    return out


def stirling_remainder(x: Floats) -> Floats:
    """log Gamma(x) less (x - 1/2) log x - x + log(2 pi) / 2."""
    inverse = 1 / x
    out = horner(inverse * inverse, STIRLING) * inverse
    small = x < 10
    near = x[small]
    out[small] = scipy.special.gammaln(near) - (near - 0.5) * np.log(near) + near - LOG_2PI / 2
    return out


def digamma_parts(x: Floats) -> tuple[Floats, Floats]:
    """`shifted` and `rest` such that digamma(x) = log(shifted) - rest."""
    shift, terms = (2, 3) if x.dtype == np.float32 else (6, 6)
    shifted = x + shift
    inverse = np.reciprocal(shifted)
    rest = horner(np.square(inverse), _DIGAMMA[:terms])
    rest *= inverse
    rest += 0.5
    rest *= inverse
    if shift == 2:
        rest += np.reciprocal(x, out=inverse)
        rest += np.reciprocal(np.add(x, 1, out=inverse), out=inverse)
        return shifted, rest
    # 1 / x + ... + 1 / (x + 5) in pairs from the two ends, which halves the divisions.
    end = x + 5
    product = x * end
    pairs = np.reciprocal(product)
    for step in (4, 6):
        pairs += np.reciprocal(np.add(product, step, out=inverse), out=inverse)
    end += x
    pairs *= end
    rest += pairs
    return shifted, rest


def digamma_remainder(x: Floats) -> Floats:
    """digamma(x) - log x."""
    shifted, rest = digamma_parts(x)
    return np.where(x < 1e3, np.log(shifted / x) - rest, -(0.5 + 1 / (12 * x)) / x)


def digamma_difference(x: Floats, count: Floats) -> Floats:
    """digamma(x + count) - digamma(x)."""
    (shifted, rest), (_, out) = digamma_parts(x), digamma_parts(x + count)
    np.subtract(rest, out, out=out)
    out += log1p(count / shifted)
    return out


def scaled_trigamma(x: Floats) -> Floats:
    """x^2 trigamma(x), which is finite at zero."""
    inverse = 1 / (x + 8)
    out = inverse * (1 + inverse * (0.5 + inverse * horner(inverse * inverse, _TRIGAMMA)))
    for step in range(1, 8):
        out += 1 / np.square(x + step)
    return 1 + x * (x * out)


def trigamma_remainder(x: Floats) -> Floats:
    """x^2 trigamma(x) - x."""
    return np.where(x < 1e5, scaled_trigamma(x) - x, 0.5 + 1 / (6 * x))


def scaled_trigamma_difference(x: Floats, count: Floats) -> Floats:
    """x^2 (trigamma(x) - trigamma(x + count))."""
    first, last = trigamma_remainder(x), trigamma_remainder(x + count)
    share = x / (x + count)
    return share * count + first - share * share * last


def log_rising(x: Floats, count: Floats | float) -> Floats:
    """log Gamma(x + count) - log Gamma(x)."""
    end = x + count
    leading = (x - 0.5) * np.log1p(count / x) + count * (np.log(end) - 1)
    return leading + stirling_remainder(end) - stirling_remainder(x)


def poisson_log_density(count: Floats, log_mean: Floats) -> Floats:
    """The Poisson log probability, extended to counts that are not whole."""
    some = np.where(count > 0, count, 1)
    log_count = np.log(some)
    out = exp_remainder(log_mean - log_count)
    out *= -some
    out -= (LOG_2PI + log_count) / 2 + stirling_remainder(some)
    return out if count.all() else np.where(count > 0, out, -np.exp(log_mean))


def binomial_log_density(successes: Floats, failures: Floats, log_p: Floats, log_q: Floats) -> Floats:
    """The binomial log probability, extended to counts that are not whole."""
    mixed = (successes != 0) & (failures != 0)
    pure = np.where(successes > 0, log_p, np.where(failures > 0, log_q, 0))
    pure = pure * (successes + failures)
    if not mixed.any():
        return pure
    k, m = np.where(successes != 0, successes, 1), np.where(failures != 0, failures, 1)
    constant = stirling_remainder(k + m) - stirling_remainder(k) - stirling_remainder(m)
    constant += (np.log(1 / k + 1 / m) - LOG_2PI) / 2
    deviance = k * exp_remainder(log_p + np.log1p(m / k)) + m * exp_remainder(log_q + np.log1p(k / m))
    return np.where(mixed, constant - deviance, pure)


def log_choose(successes: Floats, failures: Floats) -> Floats:
    total = successes + failures
    return (
        scipy.special.gammaln(total + 1)
        - scipy.special.gammaln(successes + 1)
        - scipy.special.gammaln(failures + 1)
    )
