"""y ~ Beta(mu phi, (1 - mu) phi)."""

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.base import Phi, Predictor
from pytulpa.families.gamma_sums import log_gamma, log_gamma_sum
from pytulpa.families.incomplete import log_incomplete_beta
from pytulpa.families.links import PROBABILITY_LINKS
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.scales import average, probability_predictor
from pytulpa.families.single import SinglePredictor
from pytulpa.families.special import (
    SMALL,
    binomial_log_density,
    digamma_parts,
    digamma_remainder,
    scaled_trigamma,
    trigamma_remainder,
)
from pytulpa.families.sums import log_y, log_y_sum, total_weight
from pytulpa.imports import scipy


def off_zero(x: Floats) -> Floats:
    """Raise x in place to where its reciprocal, times a count, is still finite."""
    return np.maximum(x, 1e-25 if x.dtype == np.float32 else 1e-290, out=x)


def shapes(link: str, z: Floats, phi: Floats) -> tuple[Floats, Floats]:
    """mu phi and (1 - mu) phi."""
    p, q = PROBABILITY_LINKS[link].both(z)
    p *= phi
    q *= phi
    return off_zero(p), off_zero(q)


@per_rows
def _log_complement(rows: Rows) -> Floats:
    return np.log1p(-rows.precise_y).astype(rows.y.dtype)


def _excess(shape: Floats, log_share: Floats, phi: Floats) -> Floats:
    shifted, rest = digamma_parts(shape)
    shifted *= 1 / phi
    rest -= np.log(shifted, out=shifted)
    rest += log_share
    return rest


class Beta(SinglePredictor):
    base_name = "beta"
    links = ("logit", "probit", "cauchit", "cloglog")
    phi = Phi(power=-2)
    support = "strictly between 0 and 1"
    ends = (0.0, 1.0)

    def _in_support(self, y: Floats) -> Bools:
        return (y > 0) & (y < 1)

    def _support_fix(self, y: Floats) -> str:
        if (y > 1).any():
            return "Divide percentages by 100."
        return (
            "For proportions that reach 0 or 1, use family='ordbeta'; for zeros alone, add ziformula='~ 1'. "
            "For shares of counted trials, use family='binomial' or 'beta_binomial' with `n_trials`."
        )

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        share = min(average(rows.y, rows.weights) or 0.5, 1 - 1e-15)
        return (probability_predictor(self.link, share, rows.weights, offset),)

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        never = np.zeros((1, len(rows.y)), bool)
        return never, never

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        link, logs = PROBABILITY_LINKS[self.link], (log_y(rows), _log_complement(rows))
        a, b = shapes(self.link, z, phi)
        if phi.max() <= SMALL and min(a.min(initial=1), b.min(initial=1)) > 1e-280:
            return (a - 1) * logs[0] + (b - 1) * logs[1] + log_gamma(phi.copy()) - log_gamma(a) - log_gamma(b)
        as_binomial = binomial_log_density(a, b, *logs)
        return as_binomial + link.log_p(z) + link.log_q(z) + np.log(phi) - logs[0] - logs[1]

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        a, b = shapes(self.link, z, phi)
        underflows = np.minimum(a.min(axis=1), b.min(axis=1)) < 1e-280
        total = a @ (rows.weights * log_y(rows)) + b @ (rows.weights * _log_complement(rows))
        total -= log_gamma_sum(a, rows.weights) + log_gamma_sum(b, rows.weights)
        if underflows.any():
            phi = np.broadcast_to(phi, (len(z), 1))[underflows]
            whole = self._log_density(z[underflows], rows, phi) @ rows.weights
            total[underflows] = whole - self._constant(rows, phi)
        return total

    def _constant(self, rows: Rows, phi: Floats) -> Floats:
        of_y = log_y_sum(rows) + _log_complement(rows) @ rows.weights
        return total_weight(rows) * scipy.special.gammaln(phi[:, 0]) - of_y

    def _excesses(self, a: Floats, b: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        """The derivatives of the log density in each shape, less digamma(phi) - log(phi)."""
        return _excess(a, log_y(rows), phi), _excess(b, _log_complement(rows), phi)

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        a, b = shapes(self.link, z, phi)
        of_a, of_b = self._excesses(a, b, rows, phi)
        if self.link == "logit":
            return (of_a - of_b) * a * (b / phi)
        link = PROBABILITY_LINKS[self.link]
        return of_a * a * link.rise(z) - of_b * b * link.fall(z)

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        link, (a, b) = PROBABILITY_LINKS[self.link], shapes(self.link, z, phi)
        expected = scaled_trigamma(a) * link.rise(z) ** 2 + scaled_trigamma(b) * link.fall(z) ** 2
        return expected - self._score(z, rows, phi) * link.bend(z)

    def _log_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        a, b = shapes(self.link, z, phi)
        of_a, of_b = self._excesses(a, b, rows, phi)
        return a * of_a + b * of_b + phi * digamma_remainder(phi)

    def _log_phi_information(self, z: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        link, (of_a, of_b) = PROBABILITY_LINKS[self.link], map(trigamma_remainder, shapes(self.link, z, phi))
        cross = of_a * link.rise(z) - of_b * link.fall(z) - self._score(z, rows, phi)
        return cross, of_a + of_b - trigamma_remainder(phi) - self._log_phi_score(z, rows, phi)

    def _mean(self, z: Floats, phi: Floats) -> Floats:
        return PROBABILITY_LINKS[self.link].p(z)

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        p, q = PROBABILITY_LINKS[self.link].both(z)
        return p * q / (1 + phi)

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        # Small shapes give draws that round to 0 or 1, which are outside the support.
        return np.clip(draw_beta(rng, *shapes(self.link, z, phi)), np.finfo(float).tiny, np.nextafter(1, 0))

    def _log_tail(self, z: Floats, phi: Floats, y: Floats, upper: bool, trials: Floats | float) -> Floats:
        (a, b), log_p, log_q = shapes(self.link, z, phi), np.log(y), np.log1p(-y)
        return log_incomplete_beta(b, a, log_q, log_p) if upper else log_incomplete_beta(a, b, log_p, log_q)


def draw_beta(rng: np.random.Generator, a: Floats, b: Floats) -> Floats:
    known = np.isfinite(a + b)
    return np.where(known, rng.beta(np.where(known, a, 1), np.where(known, b, 1)), np.nan)
