"""Distributions of a standardised value w. Methods keep float32 as float32, and leave their input alone."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.incomplete import log_incomplete_beta
from pytulpa.families.normal import normal_hazard
from pytulpa.families.special import expit, log1mexp, log_any, log_rising, over_expm1, softplus
from pytulpa.families.sums import EXP_LIMIT, log_sum, softplus_sum
from pytulpa.imports import scipy

_NORMAL_REACH = 35.0  # a little further out, its tail underflows


class Standard(ABC):
    """Symmetric about zero, unless a subclass gives its own lower tail."""

    @abstractmethod
    def _upper(self, w: Floats, order: int) -> Floats: ...

    def _lower(self, w: Floats, order: int) -> Floats:
        mirrored = self._upper(-w, order)
        return -mirrored if order == 1 else mirrored

    def log_tail(self, w: Floats, upper: bool, order: int = 0) -> Floats:
        """log P(W > w) or log P(W <= w), or its derivative of that order."""
        return self._upper(w, order) if upper else self._lower(w, order)

    def log_tail_sum(self, w: Floats, upper: bool, weights: Floats) -> Floats:
        """``log_tail @ weights``. May overwrite w."""
        return self.log_tail(w, upper) @ weights

    def log_between_sum(self, low: Floats, high: Floats, weights: Floats) -> Floats | None:
        """A quick weighted sum of the log probabilities of wide intervals, if it is safe. Overwrites both."""
        return None

    @abstractmethod
    def _lower_quantile(self, log_p: Floats) -> Floats: ...

    def quantile(self, below: Floats, above: Floats) -> Floats:
        """The point with these log probabilities on its two sides."""
        return self._lower_quantile(np.minimum(below, above)) * np.where(below < above, 1, -1)


class Normal(Standard):
    def _upper(self, w: Floats, order: int) -> Floats:
        if order == 0:
            return scipy.special.log_ndtr(-w)
        hazard = normal_hazard(w)
        # Far out, the hazard less w cancels.
        return -hazard if order == 1 else np.where(w > 1e3, 1 / (w * w) - 1, hazard * (w - hazard))

    def log_tail_sum(self, w: Floats, upper: bool, weights: Floats) -> Floats:
        if upper:
            np.negative(w, out=w)
        if not w.min(initial=0) > -_NORMAL_REACH:
            return scipy.special.log_ndtr(w) @ weights
        return log_sum(scipy.special.ndtr(w, out=w), weights)

    def log_between_sum(self, low: Floats, high: Floats, weights: Floats) -> Floats | None:
        # Mirrored to lie mostly below zero, where the distribution function keeps its digits.
        near, far = np.minimum(high, -low), np.minimum(low, -high)
        if not near.min() > -_NORMAL_REACH:
            return None
        return log_sum(scipy.special.ndtr(near, out=near) - scipy.special.ndtr(far, out=far), weights)

    def _lower_quantile(self, log_p: Floats) -> Floats:
        return scipy.special.ndtri_exp(log_p)


@dataclass(frozen=True)
class Student(Standard):
    df: float

    @property
    def log_peak(self) -> float:
        return float(log_rising(np.array([self.df / 2]), 0.5)[0]) - math.log(math.pi * self.df) / 2

    def _upper(self, w: Floats, order: int) -> Floats:
        if order == 0:
            out = np.log(scipy.special.stdtr(self.df, -w.astype(float)))
            if (far := out < -600).any():
                log_odds = 2 * np.log(w[far].astype(float)) - math.log(self.df)
                shapes = np.array(self.df / 2), np.array(0.5)
                out[far] = log_incomplete_beta(*shapes, -softplus(log_odds), -softplus(-log_odds)) - math.log(
                    2
                )
            return out.astype(w.dtype, copy=False)
        hazard = np.exp(self.log_peak - (self.df + 1) / 2 * np.log1p(w * w / self.df) - self._upper(w, 0))
        return -hazard if order == 1 else hazard * ((self.df + 1) * w / (self.df + w * w) - hazard)

    def _lower_quantile(self, log_p: Floats) -> Floats:
        share = scipy.special.betaincinv(self.df / 2, 0.5, np.minimum(2 * np.exp(log_p), 1))
        far = -np.sqrt(self.df * (1 / share - 1))  # stdtrit gives up there
        return np.where(share < 0.5, far, scipy.special.stdtrit(self.df, np.exp(log_p)))


class OfLogTime(Standard):
    """One that also supplies its family's density."""

    @abstractmethod
    def log_density(self, w: Floats, order: int = 0) -> Floats:
        """Or its derivative of that order."""

    @abstractmethod
    def log_density_sum(self, w: Floats, weights: Floats, observed: Floats) -> Floats:
        """``log_density @ observed``, plus the log upper tails of the rest of the `weights`. Overwrites w."""

    @abstractmethod
    def moment(self, power: Floats) -> Floats:
        """E[exp(power W)], for a power above zero."""


class Logistic(OfLogTime):
    def _upper(self, w: Floats, order: int) -> Floats:
        if order == 0:
            return -softplus(w)
        return -expit(w) if order == 1 else -expit(w) * expit(-w)

    def log_tail_sum(self, w: Floats, upper: bool, weights: Floats) -> Floats:
        return -softplus_sum(w if upper else np.negative(w, out=w), weights)

    def _lower_quantile(self, log_p: Floats) -> Floats:
        return log_p - log1mexp(log_p)

    def log_density(self, w: Floats, order: int = 0) -> Floats:
        return (w, 1, 0)[order] + 2 * self._upper(w, order)

    def log_density_sum(self, w: Floats, weights: Floats, observed: Floats) -> Floats:
        return w @ observed - softplus_sum(w, weights + observed)

    def log_between_sum(self, low: Floats, high: Floats, weights: Floats) -> Floats | None:
        width = log_sum(-np.expm1(low - high), weights)
        return width - softplus_sum(low, weights) - softplus_sum(np.negative(high, out=high), weights)

    def moment(self, power: Floats) -> Floats:
        return np.where(power >= 1, np.inf, 1 / np.sinc(power))


class SmallestExtreme(OfLogTime):
    """The log of a unit exponential."""

    def _upper(self, w: Floats, order: int) -> Floats:
        out = np.exp(w)
        return np.negative(out, out=out)

    def _lower(self, w: Floats, order: int) -> Floats:
        if order == 0:
            return log_any(w)
        rate = np.exp(np.minimum(w, 10))
        slope = over_expm1(rate)
        return slope if order == 1 else slope * (1 - slope - rate)

    def log_tail_sum(self, w: Floats, upper: bool, weights: Floats) -> Floats:
        return -(np.exp(w, out=w) @ weights) if upper else super().log_tail_sum(w, upper, weights)

    def _lower_quantile(self, log_p: Floats) -> Floats:
        return np.where(log_p < -40, log_p, np.log(-log1mexp(log_p)))

    def quantile(self, below: Floats, above: Floats) -> Floats:
        return np.where(below < above, self._lower_quantile(below), np.log(-above))

    def log_density(self, w: Floats, order: int = 0) -> Floats:
        out = self._upper(w, order)
        out += (w, 1, 0)[order]
        return out

    def log_density_sum(self, w: Floats, weights: Floats, observed: Floats) -> Floats:
        return w @ observed - np.exp(w, out=w) @ weights

    def log_between_sum(self, low: Floats, high: Floats, weights: Floats) -> Floats | None:
        if not (high.min() > -EXP_LIMIT / 2 and high.max() < EXP_LIMIT):
            return None
        np.subtract(np.exp(low, out=low), np.exp(high, out=high), out=high)
        return log_sum(np.negative(np.expm1(high, out=high), out=high), weights) - low @ weights

    def moment(self, power: Floats) -> Floats:
        return scipy.special.gamma(1 + power)
