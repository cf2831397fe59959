"""A mixture of a family of counts and an extra zero."""

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.base import Predictor
from pytulpa.families.counts import Inflatable
from pytulpa.families.rows import Rows
from pytulpa.families.special import expit, softplus
from pytulpa.families.sums import softplus_sum
from pytulpa.families.wrappers.extra_zeros import ExtraZeros, zero_predictor, zeros_and_rest
from pytulpa.families.wrappers.parts import Part


def _bounded(x: Floats) -> Floats:
    """In place, so that a zero's infinite derivative, times its share of nothing, is nothing."""
    largest = np.finfo(x.dtype).max
    return np.clip(x, -largest, largest, out=x)


class ZeroInflated(ExtraZeros[Inflatable]):
    @property
    def response_note(self) -> str:
        return "zero-inflated" + ("" if self.inner.response_note is None else f"; {self.inner.response_note}")

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        return (*self.inner.predictors(rows, offset), zero_predictor(rows, 0.5))

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        zero, (up, down) = rows.y == 0, self.inner.recession_signs(rows)
        if self.link == "log" and self.takes_trials:  # eta cannot pass zero
            return np.vstack([up, zero]), np.vstack([down, np.ones_like(zero)])
        unbounded_below = self.link == "log" or self.takes_trials
        return np.vstack([up | zero, zero]), np.vstack([down | (zero & unbounded_below), np.ones_like(zero)])

    def _count_odds(self, eta: Floats, zeros: Part, aux: Floats) -> Floats:
        """The log odds that each zero came from the counts."""
        odds = self.inner.log_zero(zeros.of(eta[:1]), zeros.rows, zeros.phi(aux))
        odds -= zeros.of(eta[1])
        return odds

    def _count_share(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        """The probability that each row came from the counts, given its y."""
        share, zeros = np.ones_like(eta[1]), zeros_and_rest(rows)[0]
        share[:, zeros.at] = expit(self._count_odds(eta, zeros, aux))
        return share

    def log_density(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        zeros, rest = zeros_and_rest(rows)
        out = -softplus(np.where(rows.y == 0, -eta[1], eta[1]))
        if len(rest.at):
            out[:, rest.at] += self.inner.log_density(rest.of(eta[:1]), rest.rows, rest.phi(aux))
        out[:, zeros.at] += softplus(self._count_odds(eta, zeros, aux))
        return out

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        zeros, rest = zeros_and_rest(rows)
        total = eta[1] @ (rows.weights * (rows.y == 0))
        if len(rest.at):
            total += self.inner.kernel_sum(rest.of(eta[:1]), rest.rows, aux)
        odds = self._count_odds(eta, zeros, aux)
        total += softplus_sum(np.maximum(odds, -50, out=odds), zeros.rows.weights)
        return total - softplus_sum(eta[1], rows.weights)

    def score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        share = self._count_share(eta, rows, aux)
        np.multiply(_bounded(self.inner.score(eta[:1], rows, aux)[0]), share, out=eta[0])
        np.subtract(expit(-eta[1]), share, out=eta[1])
        return eta

    def information(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        share = self._count_share(eta, rows, aux)
        doubt = share * (1 - share)
        score = _bounded(self.inner.score(eta[:1].copy(), rows, aux)[0])
        cross = doubt * score
        of_counts = share * _bounded(self.inner.information(eta[:1], rows, aux)[0, 0])
        of_counts = np.where(share == 0, 0, of_counts - cross * score)
        return np.array([[of_counts, cross], [cross, expit(eta[1]) * expit(-eta[1]) - doubt]])

    def aux_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        zeros, rest = zeros_and_rest(rows)
        total = self.inner.aux_score(rest.of(eta[:1]), rest.rows, aux)
        if self.inner.phi is not None:
            of_zero = self.inner.log_zero_phi_score(zeros.of(eta[:1]), zeros.rows, aux)
            total[:, 0] += expit(self._count_odds(eta, zeros, aux)) * of_zero @ zeros.rows.weights
        return total

    def log_phi_score(self, eta: Floats, rows: Rows, phi: Floats) -> Floats:
        return self._count_share(eta, rows, phi) * _bounded(self.inner.log_phi_score(eta[:1], rows, phi))

    def log_phi_information(self, eta: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        share = self._count_share(eta, rows, phi)
        score = _bounded(self.inner.score(eta[:1].copy(), rows, phi)[0])
        phi_score = _bounded(self.inner.log_phi_score(eta[:1], rows, phi))
        cross, own = self.inner.log_phi_information(eta[:1], rows, phi)
        of_zi = share * (1 - share) * phi_score
        of_counts = np.where(share == 0, 0, share * cross[0] - of_zi * score)
        return np.array([of_counts, of_zi]), np.where(share == 0, 0, share * own - of_zi * phi_score)
