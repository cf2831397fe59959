"""A faster likelihood where most columns are indicators, as those of a factor with many levels are."""

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.likelihood.predictor import Effect, LinearPredictor
from pytulpa.likelihood.tiles import Likelihood

_MOSTLY_ZERO = 0.05
_COLUMNS_A_GATHER = 40  # a matrix product handles about this many columns in the time of one gather


class GatheredLikelihood(Likelihood):
    """Sums over `gathered`, whose coefficients are ``theta @ basis``. Curvature still uses the dense rows."""

    def __init__(self, dense: Likelihood, gathered: LinearPredictor, basis: Floats) -> None:
        super().__init__(dense.family, dense.predictor, dense.rows, dense.source)
        self._inner, self._basis = Likelihood(dense.family, gathered, dense.rows, dense.source), basis

    def kernel(self, coefficients: Floats, aux: Floats) -> Floats:
        return self._inner.kernel(coefficients @ self._basis, aux)

    def gradient(self, coefficients: Floats, aux: Floats, rough: bool = False) -> Floats:
        return self._inner.gradient(coefficients @ self._basis, aux, rough) @ self._basis.T

    def aux_gradient(self, coefficients: Floats, aux: Floats, rough: bool = False) -> Floats:
        return self._inner.aux_gradient(coefficients @ self._basis, aux, rough)

    @property
    def cost(self) -> float:
        return self._inner.cost + 6e-11 * self._basis.size


def gathered_if_faster(dense: Likelihood, raw: Floats, basis: Floats) -> Likelihood:
    """`raw` is the first predictor's matrix in the reported coefficients, which are ``theta @ basis``."""
    if raw.shape[1] <= 2 * _COLUMNS_A_GATHER:
        return dense
    thin = np.count_nonzero(raw, axis=0) < _MOSTLY_ZERO * len(raw)
    row, column = np.nonzero(raw[:, thin])
    place = np.arange(len(row)) - np.searchsorted(row, row)  # each entry's rank within its row
    if not len(row) or (place.max() + 2) * _COLUMNS_A_GATHER > thin.sum():
        return dense
    index, values = np.zeros((2, place.max() + 1, len(raw)))
    index[place, row], values[place, row] = column, raw[row, np.flatnonzero(thin)[column]]
    effects = tuple(map(Effect, index.astype(np.intp), values))
    predictor, width = dense.predictor, raw.shape[1]
    others = np.arange(width, predictor.size)
    gathered = LinearPredictor(
        (raw[:, ~thin], *predictor.matrices[1:]), predictor.offsets, effects, int(thin.sum())
    )
    # Later predictors stay in theta's own basis.
    columns = [basis[:, :width][:, ~thin], np.eye(predictor.size)[:, others], basis[:, :width][:, thin]]
    return GatheredLikelihood(dense, gathered, np.hstack(columns))
