"""y ~ Poisson(mu)."""

from typing import ClassVar

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.counts import Counts, draw_poisson, log_factorial, log_factorial_sum
from pytulpa.families.incomplete import log_incomplete_gamma
from pytulpa.families.rows import Rows
from pytulpa.families.special import SMALL, poisson_log_density
from pytulpa.families.sums import weighted_y


class Poisson(Counts):
    base_name = "poisson"
    links: ClassVar[tuple[str, ...]] = ("log", "identity", "sqrt")
    concave_links = links
    concave_if_censored = concave_if_truncated = ("log",)

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        if rows.y.max(initial=0) > SMALL:
            return poisson_log_density(rows.y, z)
        out = np.maximum(z, -1e300)
        out *= rows.y
        out -= np.exp(z)
        out -= log_factorial(rows.y)
        return out

    def _log_zero(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return -np.exp(z)

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        """Leaves mu in z."""
        return z @ weighted_y(rows) - np.exp(z, out=z) @ rows.weights

    def _constant(self, rows: Rows, phi: Floats) -> float:
        return -log_factorial_sum(rows)

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return np.subtract(rows.y, np.exp(z, out=z), out=z)

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return np.exp(z)

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return np.exp(z)

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return draw_poisson(rng, np.exp(z))

    def _log_tail(self, z: Floats, phi: Floats, y: Floats, upper: bool, trials: Floats | float) -> Floats:
        return log_incomplete_gamma(y + 1, z, not upper)
