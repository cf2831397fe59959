"""The inverse Gaussian, with variance phi mu^3."""

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.amounts import Amounts
from pytulpa.families.base import Phi
from pytulpa.families.normal import mills_ratio
from pytulpa.families.rows import Rows
from pytulpa.families.scales import average
from pytulpa.families.special import LOG_2PI, log1mexp
from pytulpa.families.sums import log_y, log_y_sum, total_weight
from pytulpa.imports import scipy


class InverseGaussian(Amounts):
    base_name = "inverse_gaussian"
    links = ("log", "1mu2", "inverse", "identity")
    concave_links = ("1mu2", "inverse")
    concave_if_truncated = ("1mu2",)
    phi = Phi(power=2, has_units=True)

    def _phi_unit(self, rows: Rows) -> float:
        """Where the SD equals the mean."""
        return (average(rows.y, rows.weights) or 1.0) ** -0.5

    def _survives_mean(self, rows: Rows) -> tuple[Bools, Bools]:
        return np.ones(len(rows.y), bool), np.zeros(len(rows.y), bool)

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        deviance = np.square(np.expm1(log_y(rows) - z)) / rows.y
        return -(deviance / phi + LOG_2PI + np.log(phi) + 3 * log_y(rows)) / 2

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        np.exp(np.subtract(log_y(rows), z, out=z), out=z)
        z -= 1
        return np.square(z, out=z) @ (rows.weights / rows.y) / (-2 * phi[:, 0])

    def _constant(self, rows: Rows, phi: Floats) -> Floats:
        return -(total_weight(rows) * (LOG_2PI + np.log(phi[:, 0])) + 3 * log_y_sum(rows)) / 2

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        inverse = np.exp(np.negative(z, out=z), out=z)
        score = inverse * rows.y
        score -= 1
        inverse *= 1 / phi
        score *= inverse
        return score

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        inverse = np.exp(-z)
        return (2 * rows.y * inverse - 1) * inverse / phi

    def _log_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return (np.square(np.exp(log_y(rows) - z) - 1) / (rows.y * phi) - 1) / 2

    def _log_phi_information(self, z: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        return self._score(z.copy(), rows, phi), self._log_phi_score(z, rows, phi) + 0.5

    def _phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return -(self._kernel(z.copy(), rows, phi) + total_weight(rows) / 2) / phi[:, 0]

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return phi * np.exp(3 * z)

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        # One of the two roots of the deviance at a chi-squared draw. numpy's `wald` cancels at large phi mu.
        mean = np.exp(z)
        half = mean * phi * np.square(rng.standard_normal(z.shape)) / 2
        ratio = 1 + half + np.sqrt(half) * np.sqrt(half + 2)
        return np.where(rng.random(z.shape) * (1 + ratio) < 1, mean * ratio, mean / ratio)

    def _log_tail(self, z: Floats, phi: Floats, y: Floats, upper: bool, trials: Floats | float) -> Floats:
        root = 1 / np.sqrt(phi * y)
        near = root * np.expm1(np.log(y) - z)
        log_normal, reflected = -(near * near + LOG_2PI) / 2, mills_ratio(near + 2 * root)
        below = np.minimum(np.logaddexp(scipy.special.log_ndtr(near), log_normal + np.log(reflected)), 0)
        if not upper:
            return below
        # Where two Mills ratios cancel, their difference is the gap times the slope between them.
        ratio, middle = mills_ratio(near), near + root
        slope = np.where(middle > 1e3, 1 / (middle * middle + 3), 1 - middle * mills_ratio(middle))
        difference = np.where(reflected > (1 - 1e-5) * ratio, 2 * root * slope, ratio - reflected)
        return np.where(near < -1, log1mexp(below), log_normal + np.log(difference))
