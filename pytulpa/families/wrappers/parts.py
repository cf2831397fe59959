"""Wrappers whose rows are of several kinds, each with its own term of the likelihood."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.families.base import PHI, Family
from pytulpa.families.rows import Rows
from pytulpa.families.wrappers.base import Inner, Wrapper

Axes = tuple[int, ...]  # what a derivative is in: all the predictors, `PHI`, or both


@dataclass(frozen=True, eq=False)
class Part:
    """Some of the rows."""

    at: Ints
    rows: Rows

    @classmethod
    def where(cls, rows: Rows, chosen: Bools) -> "Part":
        return cls(np.flatnonzero(chosen), rows.take(chosen))

    def __len__(self) -> int:
        return len(self.at)

    def of(self, array: Floats) -> Floats:
        """A copy of its rows' share."""
        return array.copy() if len(self.at) == array.shape[-1] else array.take(self.at, axis=-1)

    def phi(self, aux: Floats) -> Floats:
        """Its rows' share of `aux`, if each row has its own."""
        return self.of(aux) if aux.shape[1] > 1 else aux


def zeros_for(eta: Floats, aux: Floats, order: int, axes: Axes) -> Floats:
    """The shape of a derivative: (particles, rows), after one axis for each order."""
    return np.zeros((*[len(axes)] * order, max(eta.shape[1], len(aux)), eta.shape[2]), eta.dtype)


def density_derivative(
    family: Family, eta: Floats, rows: Rows, aux: Floats, order: int, axes: Axes
) -> Floats:
    """The log density, or its first or second derivatives. Leaves `eta` alone."""
    if order == 0:
        return family.log_density(eta, rows, aux)
    if order == 1:
        in_eta = [] if axes == (PHI,) else [family.score(eta.copy(), rows, aux)]
        parts = in_eta + ([family.log_phi_score(eta, rows, aux)[None]] if PHI in axes else [])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    if PHI not in axes:
        return -family.information(eta, rows, aux)
    out, (cross, own) = zeros_for(eta, aux, 2, axes), family.log_phi_information(eta, rows, aux)
    out[:-1, :-1], out[:-1, -1], out[-1, :-1], out[-1, -1] = (
        family.information(eta, rows, aux),
        cross,
        cross,
        own,
    )
    return -out


class Assembled(Wrapper[Inner]):
    """One method gives the density and all its derivatives."""

    @abstractmethod
    def _derivative(self, eta: Floats, rows: Rows, aux: Floats, order: int, axes: Axes) -> Floats:
        """As `density_derivative`."""

    def log_density(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        return self._derivative(eta, rows, aux, 0, ())

    def score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        return self._derivative(eta, rows, aux, 1, tuple(range(len(eta))))

    def information(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        return -self._derivative(eta, rows, aux, 2, tuple(range(len(eta))))

    def log_phi_score(self, eta: Floats, rows: Rows, phi: Floats) -> Floats:
        return self._derivative(eta, rows, phi, 1, (PHI,))[0]

    def log_phi_information(self, eta: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        last = -self._derivative(eta, rows, phi, 2, (*range(len(eta)), PHI))[-1]
        return last[:-1], last[-1]
