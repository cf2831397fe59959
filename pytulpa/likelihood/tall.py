"""A likelihood from a summary alone: Taylor's sums over all rows, and a sample's estimate of the remainder.

This is the difference estimator of Quiroz, Kohn, Villani and Tran (2019), with one sample for every point.
"""

import functools
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.imports import scipy
from pytulpa.likelihood.summary import Sample
from pytulpa.likelihood.taylor import Expansion, Taylor
from pytulpa.likelihood.tiles import Likelihood
from pytulpa.samplers.shape import Shape

_REPLICATES = 24  # random groups of the sample, whose spread gives its error to about 15%


@dataclass(frozen=True, eq=False)
class Correction:
    """What all rows add to the sample's log-likelihood, as a function of the displacement.

    Far away a quadratic could outgrow the sample, and make a mode of its own. So beyond `radius`, in SDs of
    the rows that are not certain, a second quadratic takes more away than it can add.
    """

    taylor: Taylor
    metric: Floats
    radius: float

    @classmethod
    def of(cls, expansion: Expansion, total: Taylor, sample: Sample, radius: float) -> "Correction":
        standard, certain = expansion.standardised(sample.predictor), sample.chances == 1
        exact, drawn = (
            expansion.expand(standard.take(which), sample.rows.take(which))
            for which in (certain & sample.summed, ~certain)
        )
        rest = total - exact
        sizes, axes = np.linalg.eigh(np.nan_to_num(rest.information, posinf=0, neginf=0))
        return cls(rest - drawn, (axes * np.abs(sizes)) @ axes.T, radius)

    def distance(self, delta: Floats) -> Floats:
        return np.sqrt(np.abs(np.vecdot(delta @ self.metric, delta)))

    def value(self, delta: Floats) -> Floats:
        return self.taylor.at(delta) - np.maximum(self.distance(delta) - self.radius, 0) ** 2 / 2

    def gradient(self, delta: Floats) -> Floats:
        beyond = 1 - self.radius / np.maximum(self.distance(delta), self.radius)
        return self.taylor.slope(delta) - beyond[:, None] * (delta @ self.metric)

    def information(self, delta: Floats) -> Floats:
        distance = np.maximum(self.distance(delta), self.radius)[:, None, None]
        outward, inside = (delta @ self.metric)[:, None] / distance, self.radius / distance
        return (
            self.taylor.information
            + (1 - inside) * self.metric
            + (inside < 1) * inside * outward.mT * outward
        )


class TallLikelihood(Likelihood):
    """`inner` is the likelihood of the `sample`, whose coefficients `basis` turns into the expansion's.

    `predictor`, `rows` and `derivatives` are the sample's. Only the sums stand for all rows.
    """

    def __init__(
        self, inner: Likelihood, basis: Shape, expansion: Expansion, sample: Sample, correction: Correction
    ) -> None:
        super().__init__(inner.family, inner.predictor, inner.rows, inner.source)
        self._inner, self.expansion, self.sample, self.correction = inner, expansion, sample, correction
        self.point = basis.whiten(expansion.point)
        self._map = np.linalg.solve(scipy.linalg.block_diag(*expansion.roots).T, basis.root.T).T

    @property
    def cost(self) -> float:
        return self._inner.cost + 2e-10 * self._map.size

    def displacement(self, coefficients: Floats, aux: Floats) -> Floats:
        expansion, delta = self.expansion, np.empty((len(coefficients), self.expansion.dim))
        delta[:, : expansion.size] = (coefficients - self.point) @ self._map
        if len(expansion.aux_sds):
            delta[:, expansion.size :] = (aux - expansion.aux) / expansion.aux_sds
        return delta

    def kernel(self, coefficients: Floats, aux: Floats) -> Floats:
        return self._inner.kernel(coefficients, aux) + self.correction.value(
            self.displacement(coefficients, aux)
        )

    def gradient(self, coefficients: Floats, aux: Floats, rough: bool = False) -> Floats:
        slope = self.correction.gradient(self.displacement(coefficients, aux))[:, : len(self._map)]
        return self._inner.gradient(coefficients, aux, rough) + slope @ self._map.T

    def aux_gradient(self, coefficients: Floats, aux: Floats, rough: bool = False) -> Floats:
        slope = self.correction.gradient(self.displacement(coefficients, aux))[:, len(self._map) :]
        return self._inner.aux_gradient(coefficients, aux, rough) + slope / self.expansion.aux_sds

    def information(self, coefficients: Floats, aux: Floats) -> Floats:
        size = len(self._map)
        own = self.correction.information(self.displacement(coefficients, aux))[:, :size, :size]
        return self._inner.information(coefficients, aux) + self._map @ own @ self._map.T

    @functools.cached_property
    def _replicates(self) -> list[tuple[Likelihood, Taylor]]:
        expansion, sample = self.expansion, self.sample
        standard = expansion.standardised(sample.predictor)
        # The finite population correction.
        rows = sample.rows.with_columns(weights=sample.rows.weights * np.sqrt(1 - sample.chances))
        drawn = np.random.default_rng(0).permutation(np.flatnonzero(sample.chances < 1))
        groups = [
            (standard.take(own), rows.take(own)) for own in np.array_split(drawn, _REPLICATES) if len(own)
        ]
        return [(Likelihood(expansion.family, *group), expansion.expand(*group)) for group in groups]

    def errors(self, coefficients: Floats, aux: Floats) -> Floats:
        """Give (replicates, particles). Products, summed over replicates, give the error's covariance."""
        delta = self.displacement(coefficients, aux)
        own = np.ascontiguousarray(delta[:, : len(self._map)])
        remainders = np.zeros((_REPLICATES, len(delta)))
        for row, (likelihood, taylor) in zip(remainders, self._replicates, strict=False):
            row[:] = likelihood.value(own, aux) - taylor.at(delta)
        spread = (remainders - remainders.mean(axis=0)) * np.sqrt(_REPLICATES / (_REPLICATES - 1))
        # The chances share a random threshold, which scales all the rows' remainders at once.
        shared = remainders.sum(axis=0) / np.sqrt(max(int(np.count_nonzero(self.sample.chances < 1)), 1))
        return np.vstack([spread, shared])
