"""Families in which w = (y - z) / scale, or the same of log y, has one distribution."""

from abc import abstractmethod

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.base import PHI
from pytulpa.families.rows import Rows
from pytulpa.families.single import SinglePredictor
from pytulpa.families.standard import Standard

_WIDE = 1e-5  # in scales. The plain difference over such an interval keeps ten digits


class LocationScale(SinglePredictor):
    """The scale is phi ** (1 / power). Tails, their derivatives and quantiles are in closed form."""

    @property
    @abstractmethod
    def standard(self) -> Standard: ...

    def _rate(self, phi: Floats) -> Floats:
        """One over the scale."""
        return np.ones((1, 1), phi.dtype) if self.phi is None else phi ** (-1 / self.phi.power)

    def _standardised(self, z: Floats, y: Floats, phi: Floats) -> Floats:
        w, rate = (np.log(y) if self.on_logs else y) - z, self._rate(phi)
        return np.multiply(w, rate, out=w) if len(rate) <= len(w) else w * rate

    def _log_tail(self, z: Floats, phi: Floats, y: Floats, upper: bool, trials: Floats | float) -> Floats:
        return self.standard.log_tail(self._standardised(z, y, phi), upper)

    def log_hazard(self, eta: Floats, aux: Floats, y: Floats, size: Floats | None = None) -> Floats:
        """From the tail's slope: far out, the log density and the log tail agree in all their digits."""
        slope = self.standard.log_tail(self._standardised(self._natural(eta[0]), y, aux), True, 1)
        return np.log(-slope * self._rate(aux) / (y if self.on_logs else 1))

    def log_tail_sum(self, eta: Floats, rows: Rows, aux: Floats, y: Floats, upper: bool) -> Floats:
        w = self._standardised(self._natural(eta[0]), y, aux)
        return self.standard.log_tail_sum(w, upper, rows.weights)

    def log_between_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats | None:
        lower, upper = rows.interval
        if (
            not (np.log(upper / lower) if self.on_logs else upper - lower).min() * self._rate(aux).min()
            > _WIDE
        ):
            return None
        z = self._natural(eta[0])
        return self.standard.log_between_sum(
            self._standardised(z, lower, aux), self._standardised(z, upper, aux), rows.weights
        )

    def log_tail_derivative(
        self,
        eta: Floats,
        aux: Floats,
        y: Floats,
        upper: bool,
        size: Floats | None,
        order: int,
        axes: tuple[int, ...],
        known: Floats | None = None,
    ) -> Floats:
        w, chain = self._standardised(self._natural(eta[0]), y, aux), self._chain(eta[0])
        in_eta = -self._rate(aux) if chain is None else -self._rate(aux) * chain[0]
        in_phi = 0.0 if self.phi is None else -1 / self.phi.power  # of log w
        slopes = [w * in_phi if axis == PHI else in_eta for axis in axes]
        first = self.standard.log_tail(w, upper, 1)
        if order == 1:
            return (first * slopes[0])[None] if len(axes) == 1 else np.array([first * s for s in slopes])
        second = self.standard.log_tail(w, upper, 2)

        def entry(j: int, k: int) -> Floats:
            """With j <= k, so that phi comes last."""
            bend = in_phi if axes[k] == PHI else 0.0 if chain is None else chain[1]
            return (second * slopes[k] + first * bend) * slopes[j]

        places = range(len(axes))
        return np.array([[entry(min(j, k), max(j, k)) for k in places] for j in places])

    def quantile(
        self, eta: Floats, aux: Floats, below: Floats, above: Floats, size: Floats | None = None
    ) -> Floats:
        value = self._natural(eta[0]) + self.standard.quantile(below, above) / self._rate(aux)
        return np.exp(value) if self.on_logs else value
