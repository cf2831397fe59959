"""A count family with a second predictor, the logit of an extra zero. On a truncated one, a hurdle."""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.families.base import Predictor, Rows, per_rows
from pytulpa.families.counts import Inflatable
from pytulpa.families.special import expit, softplus
from pytulpa.families.sums import softplus_sum, total_weight
from pytulpa.families.wrappers.base import Wrapper
from pytulpa.formula.design import Design


@dataclass(frozen=True, eq=False)
class _Part:
    at: Ints
    rows: Rows

    def of(self, array: Floats) -> Floats:
        return array.take(self.at, axis=-1)

    def phi(self, aux: Floats) -> Floats:
        """Its rows' share of `aux`, if each row has its own."""
        return self.of(aux) if aux.shape[1] > 1 else aux


@per_rows
def _parts(rows: Rows) -> tuple[_Part, _Part]:
    """The zeros, and the rest."""
    zero, rest = np.flatnonzero(rows.y == 0), np.flatnonzero(rows.y != 0)
    return _Part(zero, rows.take(zero)), _Part(rest, rows.take(rest))


def _bounded(x: Floats) -> Floats:
    """In place, so that a zero's infinite derivative, times its share of nothing, is nothing."""
    largest = np.finfo(x.dtype).max
    return np.clip(x, -largest, largest, out=x)


class ZeroInflated(Wrapper[Inflatable]):
    @property
    def parts(self) -> tuple[str, ...]:
        return ("mu", "zi")

    @property
    def log_concave(self) -> bool:
        """A hurdle's density is a product of one factor for each predictor. A mixture's is a sum."""
        return self.inner.truncated and self.inner.log_concave

    @property
    def response_note(self) -> str:
        kind = "hurdle" if self.inner.truncated else "zero-inflated"
        return kind if self.inner.response_note is None else f"{kind}; {self.inner.response_note}"

    def read(self, design: Design) -> Rows:
        return self.inner.read_with_zeros(design)

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        zeros, rest = _parts(rows)
        odds = (total_weight(zeros.rows) + 0.5) / (total_weight(rest.rows) + 0.5)
        if self.inner.truncated:
            main = self.inner.predictors(rest.rows, None if offset is None else rest.of(offset))
        else:
            main, odds = self.inner.predictors(rows, offset), odds / 2
        return (*main, Predictor("zi_", 0.0, 1.0, float(np.log(odds)), part="zi"))

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        zero, (up, down) = rows.y == 0, self.inner.recession_signs(rows)
        if self.link == "log" and self.takes_trials:  # eta cannot pass zero
            return np.vstack([up, zero]), np.vstack([down, np.ones_like(zero)])
        unbounded_below = self.link == "log" or self.takes_trials
        zi_down = ~zero if self.inner.truncated else np.ones_like(zero)
        return np.vstack([up | zero, zero]), np.vstack([down | (zero & unbounded_below), zi_down])

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        large, small = self.inner.survives_phi(rows)
        return large | (rows.y == 0), small | (rows.y == 0)

    def _count_odds(self, eta: Floats, zeros: _Part, aux: Floats) -> Floats:
        """The log odds that each zero came from the counts."""
        odds = self.inner.log_zero(zeros.of(eta[:1]), zeros.rows, zeros.phi(aux))
        odds -= zeros.of(eta[1])
        return odds

    def _count_share(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        """The probability that each row came from the counts, given its y."""
        if self.inner.truncated:
            return (rows.y > 0).astype(eta.dtype)[None]
        share, zeros = np.ones_like(eta[1]), _parts(rows)[0]
        share[:, zeros.at] = expit(self._count_odds(eta, zeros, aux))
        return share

    def log_density(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        zeros, rest = _parts(rows)
        out = -softplus(np.where(rows.y == 0, -eta[1], eta[1]))
        if len(rest.at):
            out[:, rest.at] += self.inner.log_density(rest.of(eta[:1]), rest.rows, rest.phi(aux))
        if not self.inner.truncated:
            out[:, zeros.at] += softplus(self._count_odds(eta, zeros, aux))
        return out

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        zeros, rest = _parts(rows)
        total = eta[1] @ (rows.weights * (rows.y == 0))
        if len(rest.at):
            total += self.inner.kernel_sum(rest.of(eta[:1]), rest.rows, aux)
        if not self.inner.truncated:
            odds = self._count_odds(eta, zeros, aux)
            total += softplus_sum(np.maximum(odds, -50, out=odds), zeros.rows.weights)
        return total - softplus_sum(eta[1], rows.weights)

    def constant_sum(self, rows: Rows, aux: Floats) -> Floats:
        return self.inner.constant_sum(_parts(rows)[1].rows, aux)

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
        zeros, rest = _parts(rows)
        total = self.inner.aux_score(rest.of(eta[:1]), rest.rows, aux)
        if self.inner.phi is not None and not self.inner.truncated:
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

    def mean(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        return expit(-eta[1]) * self.inner.mean(eta[:1], aux, size)

    def variance(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        between = expit(eta[1]) * np.square(self.inner.mean(eta[:1], aux, size))
        return expit(-eta[1]) * (self.inner.variance(eta[:1], aux, size) + between)

    def simulate(
        self, rng: np.random.Generator, eta: Floats, aux: Floats, size: Floats | None = None
    ) -> Floats:
        counts, extra = self.inner.simulate(rng, eta[:1], aux, size), expit(eta[1])
        unknown = np.isnan(counts + extra)
        return np.where(unknown, np.nan, np.where(rng.random(extra.shape) < extra, 0, counts))

    def cdf(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        extra, (lower, upper) = expit(eta[1]), self.inner.cdf(eta[:1], rows, aux)
        return (extra + (1 - extra) * lower) * (rows.y > 0), extra + (1 - extra) * upper
