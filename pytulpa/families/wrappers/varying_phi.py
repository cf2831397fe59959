"""What the families that give each row its own phi share."""

from abc import abstractmethod

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.base import Family
from pytulpa.families.rows import Rows
from pytulpa.families.wrappers.base import Wrapper


class VaryingPhi(Wrapper[Family]):
    """Each row has the distribution of `inner`, whose `aux` becomes (particles, rows)."""

    @abstractmethod
    def _inner_arguments(self, eta: Floats, aux: Floats, size: Floats | None) -> tuple[Floats, Floats]:
        """The predictors of `inner`, and each row's phi."""

    def _inner_size(self, size: Floats | None) -> Floats | None:
        return size

    def log_density(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        eta, phi = self._inner_arguments(eta, aux, rows.size)
        return self.inner.log_density(eta, rows, phi)

    def mean(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        return self.inner.mean(*self._inner_arguments(eta, aux, size), self._inner_size(size))

    def variance(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        return self.inner.variance(*self._inner_arguments(eta, aux, size), self._inner_size(size))

    def simulate(
        self, rng: np.random.Generator, eta: Floats, aux: Floats, size: Floats | None = None
    ) -> Floats:
        return self.inner.simulate(rng, *self._inner_arguments(eta, aux, size), self._inner_size(size))

    def cdf(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        eta, phi = self._inner_arguments(eta, aux, rows.size)
        return self.inner.cdf(eta, rows, phi)

    def completed(
        self, eta: Floats, rows: Rows, aux: Floats, rng: np.random.Generator | None = None
    ) -> Floats:
        eta, phi = self._inner_arguments(eta, aux, rows.size)
        return self.inner.completed(eta, rows, phi, rng)

    def log_tail(
        self, eta: Floats, aux: Floats, y: Floats, upper: bool, size: Floats | None = None
    ) -> Floats:
        return self.inner.log_tail(*self._inner_arguments(eta, aux, size), y, upper, self._inner_size(size))

    def log_hazard(self, eta: Floats, aux: Floats, y: Floats, size: Floats | None = None) -> Floats:
        return self.inner.log_hazard(*self._inner_arguments(eta, aux, size), y, self._inner_size(size))

    def quantile(
        self, eta: Floats, aux: Floats, below: Floats, above: Floats, size: Floats | None = None
    ) -> Floats:
        return self.inner.quantile(
            *self._inner_arguments(eta, aux, size), below, above, self._inner_size(size)
        )
