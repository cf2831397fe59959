"""y ~ Binomial(trials, p), with p ~ Beta(mu phi, (1 - mu) phi)."""

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.base import Phi
from pytulpa.families.beta import draw_beta, shapes
from pytulpa.families.gamma_sums import RisingSum, quick_log_rising
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.special import (
    SMALL,
    binomial_log_density,
    digamma_difference,
    expit,
    log_choose,
    log_rising,
    scaled_trigamma_difference,
    softplus,
)
from pytulpa.families.sums import in_blocks, tally
from pytulpa.families.trials import Trials, draw_binomial, failures_of, log_choose_sum, trials_of
from pytulpa.imports import scipy

_LONGEST_SUM = 200
_LONGEST_FAR_SUM = 20_000
_SHORTCUT_FLOOR = 1e-4  # a complement or an integral is good to about 1e-12, so smaller tails are summed


@per_rows
def _plans(rows: Rows) -> tuple[RisingSum, RisingSum]:
    return RisingSum.plan(rows.y, rows.weights), RisingSum.plan(failures_of(rows), rows.weights)


@per_rows
def _distinct_trials(rows: Rows) -> tuple[Floats, Floats]:
    return tally(trials_of(rows), rows.weights)


def _log_summed_cdf(y: Floats, n: Floats | float, a: Floats, b: Floats) -> Floats:
    """log P(Y <= y) by the ratio of successive probabilities."""
    log_term = log_rising(b, n) - log_rising(a + b, n)
    total = np.full_like(log_term, -np.inf)
    for k in range(int(y.max(initial=-1)) + 1):
        total = np.where(k <= y, np.logaddexp(total, log_term), total)
        log_term += np.log((n - k) / (k + 1) * (a + k) / (b + (n - k - 1)))
    return total


def _integrated_cdf(y: Floats, n: Floats, a: Floats, b: Floats) -> Floats:
    """P(Y <= y) = P(p < B) for B ~ Beta(y + 1, n - y), averaged over the narrower of the two.

    That one has large shapes, so its logit is nearly normal and the trapezoid rule converges at once.
    """
    swap = 1 / a + 1 / b < 1 / (y + 1) + 1 / (n - y)
    narrow_a, wide_a = np.where(swap, a, y + 1), np.where(swap, y + 1, a)
    narrow_b, wide_b = np.where(swap, b, n - y), np.where(swap, n - y, b)
    centre, width = np.log(narrow_a / narrow_b), np.sqrt(1 / narrow_a + 1 / narrow_b)
    total, mass = np.zeros_like(centre), np.zeros_like(centre)
    for step in np.arange(-8, 8.1, 0.5):
        logit = centre + step * width
        weight = np.exp(binomial_log_density(narrow_a, narrow_b, -softplus(-logit), -softplus(logit)))
        total += weight * scipy.special.betainc(wide_a, wide_b, expit(logit))
        mass += weight
    return np.where(swap, 1 - total / mass, total / mass)


class BetaBinomial(Trials):
    base_name = "beta_binomial"
    links = ("logit",)
    phi = Phi(power=-2)

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        y, failures, n = rows.y, failures_of(rows), trials_of(rows)
        a, b = shapes(self.link, z, phi)
        log_p, log_q = -softplus(-z), -softplus(z)
        if phi.max() > SMALL or n.max(initial=0) > SMALL:
            # Likelihood times prior over posterior, at any p; at the posterior mean nothing cancels.
            up, down = a + y, b + failures
            at = -np.log1p(down / up), -np.log1p(up / down)
            out = binomial_log_density(y, failures, *at) + binomial_log_density(a, b, *at)
            out -= binomial_log_density(up, down, *at) + np.log1p(y / a) + np.log1p(failures / b)
            out += np.log1p(n / phi)
        else:
            out = quick_log_rising(a, y) + quick_log_rising(b, failures) - quick_log_rising(phi, n)
            out += log_choose(y, failures)
        # What a shape lost by being kept off zero.
        for shape, count, log_share in ((a, y, log_p), (b, failures, log_q)):
            if shape.min(initial=1) < 1e-280:
                out += np.where((shape < 1e-280) & (count > 0), log_share + np.log(phi) - np.log(shape), 0)
        return out

    def _log_zero(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        b, n = shapes(self.link, z, phi)[1], trials_of(rows)
        if phi.shape[1] != 1:
            return (quick_log_rising(b, n) - quick_log_rising(phi, n)).astype(z.dtype)
        distinct, which = np.unique(n, return_inverse=True)
        return (quick_log_rising(b, n) - quick_log_rising(phi, distinct).take(which, axis=1)).astype(z.dtype)

    def _log_zero_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        b, n = shapes(self.link, z, phi)[1], trials_of(rows)
        return b / phi * digamma_difference(b, n) - digamma_difference(phi, n)

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        if np.abs(z).max(initial=0) > 600:
            return self._log_density(z, rows, phi) @ rows.weights - self._constant(rows, phi)
        (a, b), (of_successes, of_failures) = shapes(self.link, z, phi), _plans(rows)
        return of_successes(a) + of_failures(b)

    def _constant(self, rows: Rows, phi: Floats) -> Floats:
        rising = in_blocks(lambda n: quick_log_rising(phi, n), *_distinct_trials(rows), len(phi))
        return log_choose_sum(rows) - rising

    def _pulls(self, a: Floats, b: Floats, rows: Rows) -> tuple[Floats, Floats]:
        """The derivatives of the kernel in log a and log b."""
        return a * digamma_difference(a, rows.y), b * digamma_difference(b, failures_of(rows))

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        a, b = shapes(self.link, z, phi)
        of_a, of_b = self._pulls(a, b, rows)
        return (b * of_a - a * of_b) / phi

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        a, b = shapes(self.link, z, phi)
        p, q = a / phi, b / phi
        of_a, of_b = scaled_trigamma_difference(a, rows.y), scaled_trigamma_difference(b, failures_of(rows))
        return q * q * of_a + p * p * of_b - self._score(z, rows, phi) * (q - p)

    def _log_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        of_a, of_b = self._pulls(*shapes(self.link, z, phi), rows)
        return of_a + of_b - phi * digamma_difference(phi, trials_of(rows))

    def _log_phi_information(self, z: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        a, b = shapes(self.link, z, phi)
        of_a, of_b = scaled_trigamma_difference(a, rows.y), scaled_trigamma_difference(b, failures_of(rows))
        own = (
            of_a + of_b - scaled_trigamma_difference(phi, trials_of(rows)) - self._log_phi_score(z, rows, phi)
        )
        return (b * of_a - a * of_b) / phi - self._score(z, rows, phi), own

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        return np.ones(len(rows.y), bool), rows.y * failures_of(rows) == 0

    def _phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        of_a, of_b = self._pulls(*shapes(self.link, z, phi), rows)
        of_phi = in_blocks(lambda n: digamma_difference(phi, n), *_distinct_trials(rows), len(phi))
        return (of_a + of_b) @ rows.weights / phi[:, 0] - of_phi

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return trials * expit(z) * expit(-z) * (phi + trials) / (phi + 1)

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return draw_binomial(rng, trials, draw_beta(rng, *shapes(self.link, z, phi)))

    def _log_tail(self, z: Floats, phi: Floats, y: Floats, upper: bool, trials: Floats | float) -> Floats:
        a, b, y, n = np.broadcast_arrays(*shapes(self.link, z, phi), y, trials)
        if upper:  # the failures' lower tail
            a, b, y = b, a, n - y - 1
        summed = y < _LONGEST_SUM
        high = ~summed & (n - y <= _LONGEST_SUM)
        middle, out = ~(summed | high), np.zeros(a.shape)
        out[high] = -np.expm1(_log_summed_cdf((n - y - 1)[high], n[high], b[high], a[high]))
        out[middle] = _integrated_cdf(y[middle], n[middle], a[middle], b[middle])
        summed |= (out < _SHORTCUT_FLOOR) & (y < _LONGEST_FAR_SUM)
        out = np.log(np.maximum(out, 0))
        out[summed] = _log_summed_cdf(y[summed], n[summed], a[summed], b[summed])
        return np.minimum(out, 0)
