"""Cumulative models: P(y <= j) = F(c_j - eta). `aux` holds the cutpoints.

A row's level is the interval from `low` to `high`, its two cutpoints less eta, for a latent variable with
distribution function F.
"""

from abc import abstractmethod
from itertools import pairwise
from typing import Self

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.errors import InputError, listing
from pytulpa.families.base import Auxiliary, Predictor
from pytulpa.families.categorical import Categorical, codes_of
from pytulpa.families.cutpoints import Cutpoints
from pytulpa.families.dispersion import refuse_phi
from pytulpa.families.links import PROBABILITY_LINKS
from pytulpa.families.normal import mills_ratio, normal_hazard
from pytulpa.families.reading import response_of
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.special import expit, log_any, softplus
from pytulpa.families.sums import log_sum
from pytulpa.formula.design import Design
from pytulpa.imports import scipy
from pytulpa.priors.base import Prior

_END = 1e15  # stands for the infinite outer cutpoints, and can still be squared in float32


def _padded(cutpoints: Floats) -> Floats:
    ends = np.full((len(cutpoints), 1), _END, cutpoints.dtype)
    return np.hstack([-ends, cutpoints, ends])


def _of_rows(by_level: Floats, rows: Rows) -> Floats:
    return by_level.take(codes_of(rows), axis=1)


@per_rows
def _level_runs(rows: Rows) -> tuple[Ints, Ints, Ints]:
    """The rows' order by level, the levels that occur, and where each begins in that order."""
    order = np.argsort(codes_of(rows), kind="stable")
    return order, *np.unique(codes_of(rows)[order], return_index=True)


def _by_level(values: Floats, rows: Rows, count: int) -> Floats:
    """The weighted sum over the rows of each of `count` levels, (particles, count)."""
    (order, levels, starts), sums = _level_runs(rows), np.zeros((len(values), count), values.dtype)
    sums[:, levels] = np.add.reduceat((values * rows.weights).take(order, axis=1), starts, axis=1)
    return sums


def _interval(eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
    cuts = _padded(aux)
    return _of_rows(cuts[:, :-1], rows) - eta[0], _of_rows(cuts[:, 1:], rows) - eta[0]


def _is_rising(labels: tuple[str, ...]) -> bool:
    try:
        return all(float(a) < float(b) for a, b in pairwise(labels))
    except ValueError:
        return False


class Cumulative(Categorical):
    absorbs_intercept = True
    concave_links = ("logit", "probit")

    @property
    def response_note(self) -> str:
        return "levels are " + " < ".join(self.fitted_levels)

    @abstractmethod
    def _edges(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        """The latent density at `low` and at `high`, over the row's probability."""

    @abstractmethod
    def _noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Draws from F."""

    def bind(self, design: Design) -> Self:
        response, bound = response_of(design), super().bind(design)
        if not response.ordered and not _is_rising(bound.fitted_levels):
            raise InputError(
                f"The {self.name} family needs the order of the levels of {response.label!r} "
                f"({listing(bound.fitted_levels)}). Make it a Categorical with ordered=True, or write "
                "ordered(y, levels = c('low', 'mid', 'high')) in the formula."
            )
        return bound

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        return (Predictor("", 0.0, 1.0, 0.0),)

    def auxiliary(self, rows: Rows, phi: float | None, phi_prior: Prior | None) -> Auxiliary:
        refuse_phi(self.name, phi, phi_prior)
        counts = np.bincount(codes_of(rows), rows.weights, len(self.fitted_levels)) + 0.5
        guess = map(PROBABILITY_LINKS[self.link].apply, np.cumsum(counts)[:-1] / counts.sum())
        return Cutpoints(tuple(f"{a}|{b}" for a, b in pairwise(self.fitted_levels)), tuple(guess))

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        return (rows.y == len(self.fitted_levels) - 1)[None], (rows.y == 0)[None]

    def _probabilities(self, eta: Floats, aux: Floats) -> Floats:
        below, above = PROBABILITY_LINKS[self.link].both(_padded(aux).T[:, :, None] - eta[0])
        return np.where(below[:-1] < 0.5, below[1:] - below[:-1], above[:-1] - above[1:])

    def aux_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        at_low, at_high = (_by_level(edge, rows, aux.shape[1] + 1) for edge in self._edges(eta, rows, aux))
        return at_high[:, :-1] - at_low[:, 1:]

    def simulate(
        self, rng: np.random.Generator, eta: Floats, aux: Floats, size: Floats | None = None
    ) -> Floats:
        # Count the cutpoints below the latent variable, by bisection.
        latent, cuts = eta[0] + self._noise(rng, eta.shape[1:]), _padded(aux)
        level, count = np.zeros(latent.shape, np.intp), aux.shape[1]
        for bit in reversed(range(count.bit_length())):
            higher = np.minimum(level + (1 << bit), count)
            level = np.where(np.take_along_axis(cuts, higher, axis=1) < latent, higher, level)
        return np.where(np.isnan(latent + aux[:, -1:]), np.nan, level)

    def cdf(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        low, high = _interval(eta, rows, aux)
        return PROBABILITY_LINKS[self.link].p(low), PROBABILITY_LINKS[self.link].p(high)


class Ordinal(Cumulative):
    """The logistic interval factors: F(high) - F(low) = F(high) (1 - F(low)) (1 - exp(low - high))."""

    base_name = "ordinal"
    links = ("logit",)

    def _noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.logistic(size=shape)

    def _log_gaps(self, aux: Floats) -> Floats:
        return log_any(np.log(np.diff(_padded(aux), axis=1)))

    def log_density(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        low, high = _interval(eta, rows, aux)
        return _of_rows(self._log_gaps(aux), rows) - softplus(low) - softplus(-high)

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        if not max(eta.max(), -eta.min()) + np.abs(aux).max() < 300:
            low, high = _interval(eta, rows, aux)
            return -((softplus(low) + softplus(-high)) @ rows.weights)
        odds, cuts = np.exp(eta[0], out=eta[0]), _padded(aux)
        product = _of_rows(np.exp(cuts[:, :-1]), rows) / odds
        product += 1
        odds *= _of_rows(np.exp(-cuts[:, 1:]), rows)
        odds += 1
        product *= odds
        return -log_sum(product, rows.weights)

    def constant_sum(self, rows: Rows, aux: Floats) -> Floats:
        counts = np.bincount(codes_of(rows), rows.weights, len(self.fitted_levels))
        return self._log_gaps(aux)[:, counts > 0] @ counts[counts > 0]

    def _edges(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        low, high = _interval(eta, rows, aux)
        of_gap = _of_rows(1 / np.expm1(np.diff(_padded(aux), axis=1)), rows)
        return expit(low) + of_gap, expit(-high) + of_gap

    def score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        low, high = _interval(eta, rows, aux)
        return (expit(low) - expit(-high))[None]

    def information(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        low, high = _interval(eta, rows, aux)
        return (expit(low) * expit(-low) + expit(high) * expit(-high))[None, None]


def _reflected(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The interval, or its mirror image, whichever lies further up: there tail areas do not cancel."""
    return np.maximum(low, -high), np.maximum(high, -low)


class OrdinalProbit(Cumulative):
    base_name = "ordinal_probit"
    links = ("probit",)

    def _noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.standard_normal(shape)

    def log_density(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        near, far = (scipy.special.log_ndtr(-edge) for edge in _reflected(*_interval(eta, rows, aux)))
        return near + np.log(-np.expm1(far - near))

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        near, far = _reflected(*_interval(eta, rows, aux))
        if not near.max() < 35:
            return self.log_density(eta, rows, aux) @ rows.weights
        return log_sum(scipy.special.ndtr(-near) - scipy.special.ndtr(-far), rows.weights)

    def _edges(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        low, high = _interval(eta, rows, aux)
        near, far = _reflected(low, high)
        # The density at each edge, over that at the nearer one.
        tilt = (low + high) * (high - low) / 2
        at_low, at_high = np.exp(np.clip(tilt, -80, 0)), np.exp(np.clip(-tilt, -80, 0))
        probability = 1 / normal_hazard(near) - at_low * at_high * mills_ratio(far)
        return at_low / probability, at_high / probability

    def score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        at_low, at_high = self._edges(eta, rows, aux)
        return (at_low - at_high)[None]

    def information(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        (low, high), (at_low, at_high) = _interval(eta, rows, aux), self._edges(eta, rows, aux)
        return (np.square(at_low - at_high) - low * at_low + high * at_high)[None, None]
