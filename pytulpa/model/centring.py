"""A dispersion formula's coefficients, as phi at the columns' means and the slopes about those means.

Samplers work in that form, where phi has its usual prior and the slopes are normal. Users see the raw
columns' coefficients, on the log scale.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.families.dispersion import Estimated
from pytulpa.formula.design import Columns


@dataclass(frozen=True, eq=False)
class Centring:
    """Arrays have one entry for each coefficient. The sampled form is the slopes, then phi."""

    phi: Estimated
    power: int  # phi = exp(power * predictor)
    means: Floats
    mean_offset: float
    constant: Floats  # the coefficients that give a column of ones

    @property
    def pivot(self) -> int:
        """The coefficient that phi stands in for: the intercept, if there is one."""
        return int(np.argmax(np.abs(self.constant * self.means)))

    @property
    def slopes(self) -> Ints:
        return np.delete(np.arange(len(self.means)), self.pivot)

    def centred(self, columns: Columns, kept: Ints) -> Columns:
        """The slopes' columns and the offset, less their means."""
        which = kept[self.slopes]
        offset = None if columns.offset is None else columns.offset - self.mean_offset
        matrix = np.asfortranarray(columns.matrix[:, which] - self.means[self.slopes])
        return Columns(tuple(columns.names[j] for j in which), matrix, offset)

    def from_sampled(self, sampled: Floats) -> Floats:
        slopes, at_means = sampled[:, :-1], np.log(sampled[:, -1]) / self.power
        beta = np.outer(at_means - self.mean_offset - slopes @ self.means[self.slopes], self.constant)
        beta[:, self.slopes] += slopes
        return beta

    def to_sampled(self, beta: Floats) -> Floats:
        level = beta[:, self.pivot] / self.constant[self.pivot]
        slopes = (beta - np.outer(level, self.constant))[:, self.slopes]
        return np.column_stack([slopes, np.exp(self.power * (beta @ self.means + self.mean_offset))])

    def log_prior(self, phi: Floats) -> Floats:
        """What phi's prior adds to the slopes' in the log density of the raw coefficients."""
        x = phi ** (1 / self.phi.power)
        jacobian = math.log(abs(self.power / self.phi.power / self.constant[self.pivot]))
        return self.phi.prior.log_density(x) + np.log(x) + jacobian

    def describe(self, slopes: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        """Each coefficient's prior in words, and whether the data set it, given those of the slopes."""
        ((_, words, from_data),) = self.phi.describe()
        level = f"{words}, at the columns' means", from_data
        rows = [*slopes[: self.pivot], level, *slopes[self.pivot :]]
        return [level if share else row for share, row in zip(self.constant, rows, strict=True)]
