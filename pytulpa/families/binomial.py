"""y ~ Binomial(trials, mu)."""

from collections.abc import Callable

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.families.incomplete import log_incomplete_beta
from pytulpa.families.links import PROBABILITY_LINKS
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.special import binomial_log_density
from pytulpa.families.sums import log_sum, softplus_sum, weighted_y
from pytulpa.families.trials import Trials, draw_binomial, failures_of, log_choose_sum, trials_of

_SYMMETRIC = ("logit", "probit", "cauchit")


@per_rows
def _weighted_trials(rows: Rows) -> Floats:
    return rows.weights * trials_of(rows)


@per_rows
def _signs(rows: Rows) -> Floats | None:
    """1 for a success and -1 for a failure, if every row is a single trial."""
    single = (trials_of(rows) == 1).all() and (rows.y * failures_of(rows) == 0).all()
    return 2 * rows.y - 1 if single else None


@per_rows
def _sides(rows: Rows) -> list[tuple[Ints, Floats]]:
    """The positions and weighted counts of the rows with successes, then of those with failures."""
    counts = weighted_y(rows), rows.weights * failures_of(rows)
    return [(np.flatnonzero(count > 0), count[count > 0]) for count in counts]


def _times(counts: Floats, values: Floats) -> Floats:
    """The product, with zero times infinity as zero."""
    return np.minimum(values, np.finfo(values.dtype).max) * counts


def _log_probability_sum(
    probability: Callable[[Floats], Floats], logarithm: Callable[[Floats], Floats], z: Floats, weights: Floats
) -> Floats:
    values = probability(z)
    underflows = values.min(axis=1, initial=1) < 1e-300
    total = log_sum(values, weights)
    if underflows.any():
        total[underflows] = logarithm(z[underflows]) @ weights
    return total


class Binomial(Trials):
    base_name = "binomial"
    links = ("logit", "probit", "cauchit", "log", "cloglog")
    concave_links = ("logit", "probit", "log", "cloglog")
    concave_if_censored = concave_if_truncated = ("logit",)

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        link, signs = PROBABILITY_LINKS[self.link], _signs(rows)
        if signs is not None and self.link in _SYMMETRIC:
            return link.log_p(z * signs)
        return binomial_log_density(rows.y, failures_of(rows), link.log_p(z), link.log_q(z))

    def _log_zero(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return -_times(trials_of(rows), -PROBABILITY_LINKS[self.link].log_q(z))

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        if self.link == "logit":
            return z @ weighted_y(rows) - softplus_sum(z, _weighted_trials(rows))
        link, signs = PROBABILITY_LINKS[self.link], _signs(rows)
        if signs is not None and self.link in _SYMMETRIC:
            return _log_probability_sum(link.p, link.log_p, np.multiply(z, signs, out=z), rows.weights)
        (success_at, successes), (failure_at, failures) = _sides(rows)
        up, down = z.take(success_at, axis=1), z.take(failure_at, axis=1)
        if self.link == "log":
            return link.log_p(up) @ successes + log_sum(link.q(down), failures)
        total = _log_probability_sum(link.p, link.log_p, up, successes)
        if self.link == "cloglog":
            return total - np.exp(down, out=down) @ failures
        return total + _log_probability_sum(link.q, link.log_q, down, failures)

    def _constant(self, rows: Rows, phi: Floats) -> float:
        return log_choose_sum(rows)

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        if self.link == "logit":
            np.exp(z, out=z)
            z += 1
            np.divide(trials_of(rows), z, out=z)
            z -= failures_of(rows)
            return z
        link, signs = PROBABILITY_LINKS[self.link], _signs(rows)
        if signs is not None and self.link in _SYMMETRIC:
            return link.rise(z * signs) * signs
        return rows.y * link.rise(z) - _times(failures_of(rows), link.fall(z))

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        if self.link == "logit":
            odds = np.exp(-np.abs(z))
            return trials_of(rows) * odds / np.square(1 + odds)
        link = PROBABILITY_LINKS[self.link]
        rise, fall, bend = link.rise(z), link.fall(z), link.bend(z)
        of_failure = fall if self.link == "cloglog" else fall * (fall + bend)
        return rows.y * rise * (rise - bend) + _times(failures_of(rows), of_failure)

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        link = PROBABILITY_LINKS[self.link]
        return trials * link.p(z) * link.q(z)

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return draw_binomial(rng, trials, self._mean(z, phi))

    def _log_tail(self, z: Floats, phi: Floats, y: Floats, upper: bool, trials: Floats | float) -> Floats:
        link = PROBABILITY_LINKS[self.link]
        if upper:
            return log_incomplete_beta(y + 1, trials - y, link.log_p(z), link.log_q(z))
        return log_incomplete_beta(trials - y, y + 1, link.log_q(z), link.log_p(z))
