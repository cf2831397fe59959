"""Estimates with known standard errors, as in a meta-analysis. A row's precision is 1 / se^2."""

import math

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError
from pytulpa.families.base import Auxiliary, Predictor
from pytulpa.families.dispersion import Held
from pytulpa.families.reading import response_of
from pytulpa.families.rows import Rows
from pytulpa.families.scales import average, identity_predictor, spread
from pytulpa.families.special import LOG_2PI
from pytulpa.families.sums import log_sum
from pytulpa.families.wrappers.precision_weighted import PrecisionWeighted
from pytulpa.formula.design import Design
from pytulpa.priors.base import Prior


def _typical_error(rows: Rows) -> float:
    """Estimates that agree by chance must not make a prior narrower than their errors."""
    assert rows.precision is not None
    return math.sqrt(average(1 / rows.precision, rows.weights))


class KnownErrors(PrecisionWeighted):
    """The errors are all the noise, so phi is one. A row without a size has no error."""

    @property
    def response_note(self) -> str:
        return "known standard errors"

    def read(self, design: Design) -> Rows:
        errors = response_of(design).se
        assert errors is not None
        return self.inner.read(design).with_columns(precision=errors**-2.0)

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        if self.link != "identity":
            return self.inner.predictors(rows, offset)
        return (identity_predictor(rows.y, rows.weights, offset, least_scale=_typical_error(rows)),)

    def auxiliary(self, rows: Rows, phi: float | None, phi_prior: Prior | None) -> Auxiliary:
        if phi not in (None, 1) or phi_prior is not None:
            raise InputError(
                "se() gives all of each row's noise, so there is no `phi`. For noise beyond the standard "
                "errors, write se(s, sigma = TRUE)."
            )
        return Held(1.0)

    def residual_sd(self, aux: Floats) -> Floats | None:
        return None

    def _phi(self, aux: Floats, precision: Floats | None) -> Floats:
        return 0 * aux if precision is None else super()._phi(aux, precision)


class KnownErrorsAndNoise(KnownErrors):
    """A row's squared scale is se^2 plus that which phi gives."""

    @property
    def response_note(self) -> str:
        return "known standard errors, and further noise"

    def phi_unit(self, rows: Rows) -> float:
        return max(spread(rows.y, rows.weights), _typical_error(rows))

    def auxiliary(self, rows: Rows, phi: float | None, phi_prior: Prior | None) -> Auxiliary:
        """The family's own, for two values whose SD is the unit. The estimates themselves may be equal."""
        pair = Rows(np.array([0, math.sqrt(2) * self.phi_unit(rows)]), np.ones(2))
        return self.inner.auxiliary(pair, phi, phi_prior)

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        return self.inner.survives_phi(rows)[0], np.ones(len(rows.y), bool)

    def residual_sd(self, aux: Floats) -> Floats | None:
        return self.inner.residual_sd(aux)

    def least_squares(self, rows: Rows) -> None:
        return None

    @property
    def _to_square(self) -> float:
        assert self.dispersion is not None
        return 2 / self.dispersion.power

    def _phi(self, aux: Floats, precision: Floats | None) -> Floats:
        if precision is None:
            return aux
        return aux + 1 / precision if self._to_square == 1 else np.sqrt(aux * aux + 1 / precision)

    def _share(self, phi: Floats, rows: Rows) -> Floats:
        """Of a row's squared scale, which is the derivative of the log of its phi in log phi."""
        assert rows.precision is not None
        return 1 / (1 + 1 / (rows.precision * phi**self._to_square))

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        if (normal := self.inner.least_squares(rows)) is None:
            return super().kernel_sum(eta, rows, aux)
        assert rows.precision is not None
        squares, variance = np.subtract(eta[0], normal[0], out=eta[0]), aux + 1 / rows.precision
        np.square(squares, out=squares)
        squares /= variance
        return -(squares @ rows.weights + log_sum(variance, rows.weights) + LOG_2PI * rows.weights.sum()) / 2

    def log_phi_score(self, eta: Floats, rows: Rows, phi: Floats) -> Floats:
        return super().log_phi_score(eta, rows, phi) * self._share(phi, rows)

    def log_phi_information(self, eta: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        (cross, own), share = super().log_phi_information(eta, rows, phi), self._share(phi, rows)
        bend = self.log_phi_score(eta, rows, phi) * (1 - share) * self._to_square
        return cross * share, own * share**2 - bend
