"""From each row's curvature in its predictors to the curvature in all the coefficients, held sparse."""

import itertools

import numpy as np
import scipy

from pytulpa.arrays import Floats, Ints
from pytulpa.likelihood.predictor import Effect, LinearPredictor
from pytulpa.linalg.pattern import Pattern


def sharing_a_row(predictor: LinearPredictor) -> tuple[Ints, Ints]:
    """The pairs of effects that some row has both of."""
    pairs = [(a.index, b.index) for a, b in itertools.combinations(predictor.effects, 2)]
    first, second = np.concatenate([np.empty((2, 0), np.intp), *map(np.array, pairs)], axis=1)
    return first, second


class Curvature:
    """The leading unknowns of `pattern` are the predictor's coefficients."""

    def __init__(self, predictor: LinearPredictor, pattern: Pattern) -> None:
        self._predictor, self._pattern = predictor, pattern
        fixed, every = np.arange(predictor.n_fixed), np.arange(predictor.size)
        self._with_fixed = pattern.position(every[:, None], fixed)
        pairs: dict[tuple[int, int], list[tuple[Effect, Effect]]] = {}
        for a, b in itertools.combinations_with_replacement(predictor.effects, 2):
            pairs.setdefault((a.predictor, b.predictor), []).append((a, b))
        self._among_effects = {key: self._summing(own) for key, own in pairs.items()}

    def _summing(self, pairs: list[tuple[Effect, Effect]]) -> "scipy.sparse.csc_array":
        shift, n_rows = self._predictor.n_fixed, self._predictor.n_rows
        places = np.column_stack([self._pattern.position(shift + a.index, shift + b.index) for a, b in pairs])
        # Two entries of a row that name one effect add to its diagonal from both sides.
        values = np.column_stack(
            [a.loading * b.loading * (1 + (a is not b) * (a.index == b.index)) for a, b in pairs]
        )
        parts = values.ravel(), places.ravel(), np.arange(n_rows + 1) * len(pairs)
        return scipy.sparse.csc_array(parts, (self._pattern.n_entries, n_rows))

    def entries(self, information: Floats) -> Floats:
        """From (predictors, predictors, batch, rows) to the pattern's (entries, batch)."""
        predictor, batch, size = self._predictor, information.shape[2], self._predictor.n_fixed
        parts = [summing @ information[key].T for key, summing in self._among_effects.items()]
        entries = sum(parts[1:], parts[0]) if parts else np.zeros((self._pattern.n_entries, batch))
        entries[self._with_fixed[:size]] = predictor.pull_back_curvature(information).transpose(1, 2, 0)
        for (j, design), k in itertools.product(
            predictor.transposed_designs.items(), range(len(information))
        ):
            weighted = predictor.matrices[k][:, None] * information[j, k].T[..., None]
            sums = (design @ weighted.reshape(len(weighted), -1)).reshape(predictor.n_effects, batch, -1)
            entries[self._with_fixed[size:, predictor.spans[k]]] += sums.mT
        return entries


def made_positive(information: Floats) -> Floats:
    """Each row's curvature with its diagonal reflected, and its correlations cut until that dominates."""
    if len(information) == 1:
        return np.abs(information)
    sizes = np.sqrt(np.abs(np.einsum("kk...->k...", information)))
    bound = sizes[:, None] * sizes / (len(information) - 1)
    positive = np.clip(information, -bound, bound)
    np.einsum("kk...->k...", positive)[...] = sizes**2
    return positive
