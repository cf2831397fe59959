"""A family with a last predictor for its dispersion: phi = aux * exp(power * eta[-1]).

The predictor is the log of what `phi_prior` is on. `aux` may have no column, and then stands for one.
"""

import math

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.base import Predictor
from pytulpa.families.rows import Rows
from pytulpa.families.wrappers.varying_phi import VaryingPhi


class DispersionModel(VaryingPhi):
    @property
    def parts(self) -> tuple[str, ...]:
        return (*self.inner.parts, "disp")

    @property
    def power(self) -> int:
        assert self.dispersion is not None
        return self.dispersion.stated_power

    def _inner_arguments(self, eta: Floats, aux: Floats, size: Floats | None) -> tuple[Floats, Floats]:
        phi = eta[-1] * self.power
        if aux.shape[1]:
            phi += np.log(aux)
        return eta[:-1], np.exp(phi, out=phi)

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        assert self.dispersion is not None
        location = math.log(self.phi_unit(rows)) * self.dispersion.power / self.power
        return (*self.inner.predictors(rows, offset), Predictor("disp_", location, 1.0, location, "disp"))

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        (up, down), (large, small) = self.inner.recession_signs(rows), self.inner.survives_phi(rows)
        return np.vstack([up, large]), np.vstack([down, small])

    def residual_sd(self, aux: Floats) -> None:
        return None

    def log_phi_score(self, eta: Floats, rows: Rows, phi: Floats) -> Floats:
        """Every row's own is proportional to `phi`."""
        own, by_row = self._inner_arguments(eta, phi, rows.size)
        return self.inner.log_phi_score(own, rows, by_row)

    def score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        own, phi = self._inner_arguments(eta, aux, rows.size)
        np.multiply(self.inner.log_phi_score(own, rows, phi), self.power, out=eta[-1])
        eta[:-1] = self.inner.score(own, rows, phi)
        return eta

    def information(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        own, phi = self._inner_arguments(eta, aux, rows.size)
        cross, of_phi = self.inner.log_phi_information(own, rows, phi)
        information = np.empty((len(eta), *eta.shape), eta.dtype)
        information[:-1, :-1] = self.inner.information(own, rows, phi)
        information[:-1, -1] = information[-1, :-1] = cross * self.power
        information[-1, -1] = of_phi * self.power**2
        return information
