"""From each row's curvature in its predictors to the curvature in all the coefficients, held sparse."""

import itertools

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.imports import scipy
from pytulpa.likelihood.predictor import Effect, LinearPredictor
from pytulpa.linalg.pattern import Pattern, add_rows


def sharing_a_row(predictor: LinearPredictor) -> tuple[Ints, Ints]:
    """The pairs of effects that some row has both of."""
    pairs = [(a.index, b.index) for a, b in itertools.combinations(predictor.effects, 2)]
    first, second = np.concatenate([np.empty((2, 0), np.intp), *map(np.array, pairs)], axis=1)
    return first, second


class Curvature:
    """The leading unknowns of `pattern` are the predictor's coefficients."""

    def __init__(self, predictor: LinearPredictor, pattern: Pattern) -> None:
        self._predictor, self._pattern = predictor, pattern
        every = np.arange(predictor.size)
        dense = np.concatenate([every[span] for _, span, _ in predictor.blocks])
        self._among_dense = pattern.position(dense[:, None], dense)
        self._taken = np.unique(np.concatenate([every[:0], *(each.index for each in predictor.effects)]))
        sparse = predictor.n_fixed + self._taken[:, None]
        self._with_dense = [pattern.position(sparse, every[span]) for _, span, _ in predictor.blocks]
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
        predictor, batch = self._predictor, information.shape[2]
        parts = [summing @ information[key].T for key, summing in self._among_effects.items()]
        entries = sum(parts[1:], parts[0]) if parts else np.zeros((self._pattern.n_entries, batch))
        entries[self._among_dense] = predictor.pull_back_curvature(information).transpose(1, 2, 0)
        for j, design in predictor.transposed_designs.items():
            for places, (k, _, matrix) in zip(self._with_dense, predictor.blocks, strict=True):
                weighted = matrix[:, None] * information[j, k].T[..., None]
                entries[places] += add_rows(design, weighted)[self._taken].mT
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
