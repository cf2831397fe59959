"""Accelerated failure times: log y = eta + W / phi, as in survreg, whose scale is 1 / phi."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.amounts import Amounts
from pytulpa.families.base import Phi
from pytulpa.families.location_scale import LocationScale
from pytulpa.families.rows import Rows
from pytulpa.families.standard import Logistic, OfLogTime, SmallestExtreme
from pytulpa.families.sums import log_y, log_y_sum, total_weight


class Lifetime(Amounts, LocationScale):
    """z is the log of the scale, and phi the shape."""

    links = concave_links = concave_if_censored = ("log",)
    phi: ClassVar[Phi | None] = Phi(power=-1)
    on_logs = True

    @property
    @abstractmethod
    def standard(self) -> OfLogTime: ...

    def _overwritten(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        """w, in place of z."""
        np.subtract(log_y(rows), z, out=z)
        return z if self.phi is None else np.multiply(z, phi, out=z)

    def _w(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return (log_y(rows) - z) * self._rate(phi)

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return self.standard.log_density(self._w(z, rows, phi)) + np.log(self._rate(phi)) - log_y(rows)

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return self.standard.log_density_sum(self._overwritten(z, rows, phi), rows.weights, rows.weights)

    def right_censored_kernel(self, eta: Floats, rows: Rows, aux: Floats, observed: Floats) -> Floats:
        """In one pass, where the rows without an `observed` weight outlived their y. Overwrites `eta`."""
        return self.standard.log_density_sum(self._overwritten(eta[0], rows, aux), rows.weights, observed)

    def _constant(self, rows: Rows, phi: Floats) -> Floats:
        return total_weight(rows) * np.log(self._rate(phi)[:, 0]) - log_y_sum(rows)

    def kernel_is_linear(self, rows: Rows) -> bool:
        return False

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        score = self.standard.log_density(self._overwritten(z, rows, phi), 1)
        score *= -self._rate(phi)
        return score

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return -self.standard.log_density(self._w(z, rows, phi), 2) * np.square(self._rate(phi))

    def _log_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        w = self._w(z, rows, phi)
        w *= self.standard.log_density(w, 1)
        w += 1
        return w

    def _log_phi_information(self, z: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        w = self._w(z, rows, phi)
        turn = self.standard.log_density(w, 1) + w * self.standard.log_density(w, 2)
        return phi * turn, -w * turn

    def _mean(self, z: Floats, phi: Floats) -> Floats:
        return np.exp(z) * self.standard.moment(1 / self._rate(phi))

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        first, second = (self.standard.moment(power / self._rate(phi)) for power in (1, 2))
        return np.exp(2 * z) * np.where(np.isinf(second), np.inf, second - first * first)

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        share = rng.random(z.shape)
        draws = self.quantile(z[None], phi, np.log(share), np.log1p(-share))
        return np.maximum(draws, np.finfo(float).tiny)  # a small shape gives draws that round to zero


class Weibull(Lifetime):
    base_name = "weibull"
    concave_if_late = ("log",)

    @property
    def standard(self) -> OfLogTime:
        return SmallestExtreme()


class Exponential(Weibull):
    base_name = "exponential"
    phi = None


class LogLogistic(Lifetime):
    base_name = "loglogistic"

    @property
    def standard(self) -> OfLogTime:
        return Logistic()
