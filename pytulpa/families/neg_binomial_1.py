"""The negative binomial of size mu / phi, with variance mu (1 + phi)."""

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.base import Phi
from pytulpa.families.counts import Counts, draw_poisson, log_factorial, log_factorial_sum
from pytulpa.families.gamma_sums import RisingSum, quick_log_rising
from pytulpa.families.neg_binomial_2 import negative_binomial_log_density, negative_binomial_log_tail
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.special import SMALL, digamma_difference, scaled_trigamma_difference
from pytulpa.families.sums import weighted_y

_LOWEST = -600.0  # of the log size. Below it the probability of a count is proportional to the size.


@per_rows
def _plan(rows: Rows) -> RisingSum:
    return RisingSum.plan(rows.y, rows.weights)


def _size(z: Floats, phi: Floats) -> Floats:
    size = z - np.log(phi)
    return np.exp(
        np.clip(size, *((-50, 80) if z.dtype == np.float32 else (_LOWEST, 700)), out=size), out=size
    )


class NegBinomial1(Counts):
    base_name = "neg_binomial_1"
    aliases = ("nb1", "nbinom1")
    links = ("log",)
    phi = Phi(power=2)

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        below = np.minimum(z - np.log(phi) - _LOWEST, 0) * (rows.y > 0)
        y, size = rows.y, _size(z, phi)
        if not (y.max(initial=0) <= SMALL and size.max(initial=0) <= SMALL):
            return negative_binomial_log_density(y, size, np.log(phi)) + below
        odds = size * np.log1p(phi) + y * np.log1p(1 / phi)
        return quick_log_rising(size, y) - odds - log_factorial(y) + below

    def _log_zero(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return np.exp(z) * (-np.log1p(phi) / phi)

    def _log_zero_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return _size(z, phi) * (np.log1p(phi) / phi - 1 / (1 + phi))

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        z -= np.log(phi)
        total = 0.0
        if not z.min(initial=0) > _LOWEST:
            total = np.minimum(z - _LOWEST, 0) @ (rows.weights * (rows.y > 0))
            np.maximum(z, _LOWEST, out=z)
        size = np.exp(z, out=z)
        return total + _plan(rows)(size) - size @ rows.weights * np.log1p(phi[:, 0])

    def _constant(self, rows: Rows, phi: Floats) -> Floats:
        return -weighted_y(rows).sum() * np.log1p(1 / phi[:, 0]) - log_factorial_sum(rows)

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        size = _size(z, phi)
        score = digamma_difference(size, rows.y)
        score -= np.log1p(phi)
        score *= size
        return score

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return scaled_trigamma_difference(_size(z, phi), rows.y) - self._score(z, rows, phi)

    def _log_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return (rows.y - np.exp(z)) / (1 + phi) - self._score(z, rows, phi)

    def _log_phi_information(self, z: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(z)
        cross = mean / (1 + phi) - self._information(z, rows, phi)
        return cross, (rows.y - mean) / (1 + phi) * (phi / (1 + phi)) - cross

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        return rows.y == 0, np.ones(len(rows.y), bool)

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return np.exp(z) * (1 + phi)

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return draw_poisson(rng, rng.standard_gamma(_size(z, phi)) * phi)

    def _log_tail(self, z: Floats, phi: Floats, y: Floats, upper: bool, trials: Floats | float) -> Floats:
        return negative_binomial_log_tail(y, _size(z, phi), np.log(phi), upper)
