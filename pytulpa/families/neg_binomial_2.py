"""The negative binomial of size phi, with variance mu + mu^2 / phi."""

from typing import ClassVar

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.base import Phi
from pytulpa.families.counts import Counts, draw_poisson, log_factorial, log_factorial_sum
from pytulpa.families.gamma_sums import quick_log_rising
from pytulpa.families.incomplete import log_incomplete_beta
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.special import (
    SMALL,
    binomial_log_density,
    digamma_difference,
    expit,
    scaled_trigamma_difference,
    softplus,
)
from pytulpa.families.sums import distinct_y, in_blocks, softplus_in_place, weighted_y
from pytulpa.imports import scipy


def negative_binomial_log_density(y: Floats, size: Floats, log_odds: Floats) -> Floats:
    """`log_odds` is log(mean / size)."""
    log_p, log_q = -softplus(log_odds), -softplus(-log_odds)
    return binomial_log_density(size, y, log_p, log_q) - np.where(y > 0, np.log1p(y / size), 0)


def negative_binomial_log_tail(y: Floats, size: Floats, log_odds: Floats, upper: bool) -> Floats:
    log_p, log_q = -softplus(log_odds), -softplus(-log_odds)
    if upper:
        return log_incomplete_beta(y + 1, size, log_q, log_p)
    return log_incomplete_beta(size, y + 1, log_p, log_q)


def _log_coefficient(y: Floats, size: Floats) -> Floats:
    """log choose(y + size - 1, y). Rows that share a size need it only for each distinct count."""
    gammaln = scipy.special.gammaln
    if size.shape[1] != 1:
        return quick_log_rising(size, y) - log_factorial(y)
    y, which = np.unique(y, return_inverse=True)
    return (gammaln(size + y) - gammaln(size) - log_factorial(y)).take(which, axis=1)


@per_rows
def _both_weights(rows: Rows) -> Floats:
    return np.stack([weighted_y(rows), rows.weights], axis=1)


class NegBinomial2(Counts):
    base_name = "neg_binomial_2"
    aliases: ClassVar[tuple[str, ...]] = ("negbin", "negative_binomial", "nbinom2", "nb2")
    links: ClassVar[tuple[str, ...]] = ("log", "identity", "sqrt")
    concave_links: ClassVar[tuple[str, ...]] = ("log",)
    concave_if_censored: ClassVar[tuple[str, ...]] = ("log",)
    phi = Phi(power=-2)

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        log_odds = z - np.log(phi)
        if not (rows.y.max(initial=0) <= SMALL and phi.max() <= SMALL and np.isfinite(log_odds).all()):
            return negative_binomial_log_density(rows.y, phi, log_odds)
        out = log_odds * rows.y
        out += _log_coefficient(rows.y, phi)
        out -= (phi + rows.y) * softplus_in_place(log_odds)
        return out

    def _log_zero(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return -phi * softplus(z - np.log(phi))

    def _log_zero_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        log_odds = z - np.log(phi)
        return expit(log_odds) - softplus(log_odds)

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        """Leaves log(1 + mu / phi) in z."""
        z -= np.log(phi)
        linear = z @ weighted_y(rows)
        by_count, by_row = (softplus_in_place(z) @ _both_weights(rows)).T
        return linear - by_count - phi[:, 0] * by_row

    def _constant(self, rows: Rows, phi: Floats) -> Floats:
        log_gamma = scipy.special.gammaln(phi)
        rising = in_blocks(lambda y: scipy.special.gammaln(phi + y) - log_gamma, *distinct_y(rows), len(phi))
        return rising - log_factorial_sum(rows)

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        mean = np.exp(np.minimum(z, np.log(np.finfo(z.dtype).max) / 2, out=z), out=z)
        score = rows.y - mean
        mean *= 1 / phi
        mean += 1
        score /= mean
        return score

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        log_odds = z - np.log(phi)
        return (rows.y + phi) * expit(log_odds) * expit(-log_odds)

    def _log_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        of_size = digamma_difference(phi, rows.y) - softplus(z - np.log(phi))
        return phi * of_size - NegBinomial2._score(self, z.copy(), rows, phi)

    def _log_phi_information(self, z: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        log_odds, score = z - np.log(phi), NegBinomial2._score(self, z.copy(), rows, phi)
        p, q = expit(log_odds), expit(-log_odds)
        own = scaled_trigamma_difference(phi, rows.y) - NegBinomial2._log_phi_score(self, z, rows, phi)
        return -score * p, own - score * q - phi * p

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        return np.ones(len(rows.y), bool), rows.y == 0

    def _phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        rising = in_blocks(lambda y: digamma_difference(phi, y), *distinct_y(rows), len(phi))
        score = NegBinomial2._score(self, z.copy(), rows, phi) @ rows.weights
        return rising - softplus(z - np.log(phi)) @ rows.weights - score / phi[:, 0]

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        mean = np.exp(z)
        return mean * (1 + mean / phi)

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return draw_poisson(rng, rng.standard_gamma(phi, z.shape) / phi * np.exp(z))

    def _log_tail(self, z: Floats, phi: Floats, y: Floats, upper: bool, trials: Floats | float) -> Floats:
        return negative_binomial_log_tail(y, phi, z - np.log(phi), upper)
