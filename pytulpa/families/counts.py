"""What the families of unbounded counts share."""

import functools
from abc import abstractmethod

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.inversion import LARGEST_MEAN, draw_small_counts
from pytulpa.families.reading import is_count
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.single import PositiveMean, SinglePredictor
from pytulpa.families.special import SMALL
from pytulpa.families.sums import distinct_y
from pytulpa.imports import scipy


class Inflatable(SinglePredictor):
    """A family of counts, to which a predictor of zeros can be added."""

    counts = True
    ends = (0.0, np.inf)

    @abstractmethod
    def _log_zero(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        """log P(Y = 0), as a new array of z's type."""

    def _log_zero_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        """The derivative of `_log_zero` in phi, for the families that have a phi."""
        raise NotImplementedError

    def log_zero(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        return self._log_zero(self._natural(eta[0]), rows, aux)

    def log_zero_phi_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        return self._log_zero_phi_score(self._natural(eta[0]), rows, aux)


class Counts(Inflatable, PositiveMean):
    support = "a whole number from 0 to 2^53"

    def _in_support(self, y: Floats) -> Bools:
        return is_count(y)

    def _support_fix(self, y: Floats) -> str:
        if (y % 1 == 0).all():
            return ""
        return (
            "For rates, model the counts with offset(log(exposure)); for amounts, use 'gamma' or 'tweedie'."
        )


@functools.cache
def _log_factorials() -> Floats:
    return scipy.special.gammaln(np.arange(SMALL + 1) + 1)


def log_factorial(y: Floats) -> Floats:
    """For y from 0 to `SMALL`. Counts are looked up, which is far quicker. Pooled rows have fractions."""
    whole = y.astype(np.intp)
    return _log_factorials().take(whole) if (whole == y).all() else scipy.special.gammaln(y + 1)


@per_rows
def log_factorial_sum(rows: Rows) -> float:
    values, weights = distinct_y(rows)
    return float(scipy.special.gammaln(values + 1) @ weights)


def draw_poisson(rng: np.random.Generator, mean: Floats) -> Floats:
    """As floats, so that a mean too large for numpy's integers, or NaN, is no error."""
    small = mean < LARGEST_MEAN
    if small.all():
        return draw_small_counts(rng, mean, mean)
    draws = np.zeros(mean.shape)
    if small.any():
        draws = draw_poisson(rng, np.where(small, mean, 0))
    large = mean[~small]
    ordinary = large < 1e12
    huge, large[ordinary] = large[~ordinary], rng.poisson(large[ordinary])
    large[~ordinary] = np.rint(huge * (1 + rng.standard_normal(len(huge)) / np.sqrt(huge)))
    draws[~small] = large
    return draws
