"""log y ~ N(mu, phi)."""

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.amounts import AboveZero
from pytulpa.families.gaussian import Gaussian
from pytulpa.families.rows import Rows
from pytulpa.families.sums import log_y, log_y_sum


class Lognormal(AboveZero, Gaussian):
    base_name = "lognormal"
    links = ("identity", "log")
    on_logs = True

    def _normal(self, rows: Rows) -> Floats:
        return log_y(rows)

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return super()._log_density(z, rows, phi) - log_y(rows)

    def _constant(self, rows: Rows, phi: Floats) -> Floats:
        return super()._constant(rows, phi) - log_y_sum(rows)

    def _mean(self, z: Floats, phi: Floats) -> Floats:
        return np.exp(z + phi / 2)

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return np.expm1(phi) * np.exp(2 * z + phi)

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return np.exp(super()._simulate(rng, z, phi, trials))
