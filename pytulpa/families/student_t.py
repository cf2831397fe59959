"""(y - mu) / phi ~ t(phi2): phi is the scale, not its square."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import check_between
from pytulpa.families.base import Phi, Predictor
from pytulpa.families.location_scale import LocationScale
from pytulpa.families.rows import Rows
from pytulpa.families.scales import identity_predictor, spread
from pytulpa.families.single import LARGE
from pytulpa.families.standard import Student
from pytulpa.families.sums import log_sum, total_weight


class StudentT(LocationScale):
    base_name = "t"
    aliases = ("student_t",)
    links = ("identity",)
    phi = Phi(power=1, prior_on_sd=True, has_units=True)

    @property
    def df(self) -> float:
        return self.phi2 or 4.0

    @property
    def standard(self) -> Student:
        return Student(self.df)

    def with_phi2(self, phi2: Any) -> Self:
        return replace(self, phi2=self.df if phi2 is None else check_between("phi2", phi2, 0))

    def _phi_unit(self, rows: Rows) -> float:
        return spread(rows.y, rows.weights)

    def _needs_care(self, phi: Floats) -> Bools:
        return np.full(len(phi), self.df > LARGE)

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        return (identity_predictor(rows.y, rows.weights, offset),)

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        never = np.zeros((1, len(rows.y)), bool)
        return never, never

    def _log_peak(self, phi: Floats) -> Floats:
        return self.standard.log_peak - np.log(phi)

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return self._log_peak(phi) - (self.df + 1) / 2 * np.log1p(np.square((rows.y - z) / phi) / self.df)

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        z -= rows.y
        z *= 1 / (phi * math.sqrt(self.df))
        np.square(z, out=z)
        z += 1
        return -(self.df + 1) / 2 * log_sum(z, rows.weights)

    def _constant(self, rows: Rows, phi: Floats) -> Floats:
        return total_weight(rows) * self._log_peak(phi[:, 0])

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        z -= rows.y
        z *= 1 / phi
        denominator = np.square(z)
        denominator += self.df
        z /= denominator
        z *= -(self.df + 1) / phi
        return z

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        square = np.square((rows.y - z) / phi)
        return (self.df + 1) / phi**2 * (self.df - square) / np.square(self.df + square)

    def _log_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        square = np.square((rows.y - z) / phi)
        return (self.df + 1) * (square / (self.df + square)) - 1

    def _log_phi_information(self, z: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        square = np.square((rows.y - z) / phi)
        inside = self.df / (self.df + square)
        cross = 2 * inside * self._score(z.copy(), rows, phi)
        return cross, 2 * inside * (self.df + 1) * (square / (self.df + square))

    def _mean(self, z: Floats, phi: Floats) -> Floats:
        """The centre, which is the mean wherever there is one."""
        return z.copy()

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return np.full_like(z, self.df / (self.df - 2) if self.df > 2 else np.inf) * phi**2

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return z + phi * rng.standard_t(self.df, z.shape)
