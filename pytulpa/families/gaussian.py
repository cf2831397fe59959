"""y ~ N(mu, phi): phi is the variance."""

from typing import ClassVar

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.base import Phi, Predictor
from pytulpa.families.location_scale import LocationScale
from pytulpa.families.rows import Rows
from pytulpa.families.scales import identity_predictor, positive_predictor, spread
from pytulpa.families.special import LOG_2PI
from pytulpa.families.standard import Normal, Standard
from pytulpa.families.sums import total_weight


class Gaussian(LocationScale):
    """z = mu."""

    base_name = "gaussian"
    links: ClassVar[tuple[str, ...]] = ("identity", "log", "inverse")
    concave_links = concave_if_censored = concave_if_truncated = ("identity",)
    phi = Phi(power=2, prior_on_sd=True, has_units=True)

    @property
    def standard(self) -> Standard:
        return Normal()

    @property
    def boundary(self) -> int:
        return 1 if self.link == "inverse" else 0

    def _normal(self, rows: Rows) -> Floats:
        """The response on the scale where it is normal."""
        return rows.y

    def _natural(self, eta: Floats) -> Floats:
        if self.link == "identity":
            return eta
        return np.exp(eta) if self.link == "log" else np.where(eta > 0, 1 / eta, np.nan)

    def _chain(self, eta: Floats) -> tuple[Floats, Floats] | None:
        if self.link == "identity":
            return None
        return (np.exp(eta), np.ones(1)) if self.link == "log" else (-1 / (eta * eta), -2 / eta)

    def _phi_unit(self, rows: Rows) -> float:
        return spread(self._normal(rows), rows.weights)

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        if self.link == "identity":
            return (identity_predictor(self._normal(rows), rows.weights, offset),)
        return (positive_predictor(self.link, self._normal(rows), rows.weights, offset),)

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        shape = (1, len(rows.y))
        return np.full(shape, self.link == "inverse"), np.full(shape, self.link == "log")

    def residual_sd(self, aux: Floats) -> Floats | None:
        return np.sqrt(aux[:, 0])

    def least_squares(self, rows: Rows) -> tuple[Floats, Floats] | None:
        return (self._normal(rows), rows.weights) if self.link == "identity" else None

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        out = np.square(z - self._normal(rows))
        out *= -0.5 / phi
        out -= (LOG_2PI + np.log(phi)) / 2
        return out

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        z -= self._normal(rows)
        return np.square(z, out=z) @ rows.weights / (-2 * phi[:, 0])

    def _constant(self, rows: Rows, phi: Floats) -> Floats:
        return -total_weight(rows) / 2 * (LOG_2PI + np.log(phi[:, 0]))

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        z -= self._normal(rows)
        z *= -1 / phi
        return z

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return np.ones_like(z) / phi

    def _log_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        score = np.square(z - self._normal(rows))
        score *= 0.5 / phi
        score -= 0.5
        return score

    def _log_phi_information(self, z: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        return self._score(z.copy(), rows, phi), self._log_phi_score(z, rows, phi) + 0.5

    def _phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return -(self._kernel(z.copy(), rows, phi) + total_weight(rows) / 2) / phi[:, 0]

    def _mean(self, z: Floats, phi: Floats) -> Floats:
        return z.copy()

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return np.ones_like(z) * phi

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return z + np.sqrt(phi) * rng.standard_normal(z.shape)
