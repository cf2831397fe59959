"""A continuous family whose weights divide each row's variance, as in R's lm and glm."""

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.rows import Rows, per_rows, split_size
from pytulpa.families.wrappers.varying_phi import VaryingPhi
from pytulpa.formula.design import Design


@per_rows
def _as_repeats(rows: Rows) -> Rows:
    assert rows.precision is not None
    return rows.with_columns(weights=rows.weights * rows.precision, precision=None)


@per_rows
def _log_precision_sum(rows: Rows) -> float:
    assert rows.precision is not None
    return float(np.log(rows.precision) @ rows.weights)


class PrecisionWeighted(VaryingPhi):
    @property
    def log_concave(self) -> bool:
        return self.inner.log_concave

    def read(self, design: Design) -> Rows:
        rows = self.inner.read(design)
        used = rows.weights > 0
        return rows.with_columns(weights=used.astype(float), precision=np.where(used, rows.weights, 1.0))

    def _phi(self, aux: Floats, precision: Floats | None) -> Floats:
        assert self.dispersion is not None
        return aux if precision is None else aux * precision ** (-self.dispersion.power / 2)

    def _inner_arguments(self, eta: Floats, aux: Floats, size: Floats | None) -> tuple[Floats, Floats]:
        return eta, self._phi(aux, split_size(size)[0])

    def _inner_size(self, size: Floats | None) -> Floats | None:
        return None if split_size(size)[1] is None else size

    def least_squares(self, rows: Rows) -> tuple[Floats, Floats] | None:
        return self.inner.least_squares(_as_repeats(rows))

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        if self.least_squares(rows) is None:
            return super().kernel_sum(eta, rows, aux)
        return self.inner.kernel_sum(eta, _as_repeats(rows), aux)

    def constant_sum(self, rows: Rows, aux: Floats) -> Floats:
        if self.least_squares(rows) is None:
            return super().constant_sum(rows, aux)
        return self.inner.constant_sum(rows, aux) + _log_precision_sum(rows) / 2

    def score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        return self.inner.score(eta, rows, self._phi(aux, rows.precision))

    def information(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        return self.inner.information(eta, rows, self._phi(aux, rows.precision))

    def log_phi_score(self, eta: Floats, rows: Rows, phi: Floats) -> Floats:
        return self.inner.log_phi_score(eta, rows, self._phi(phi, rows.precision))

    def log_phi_information(self, eta: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        return self.inner.log_phi_information(eta, rows, self._phi(phi, rows.precision))
