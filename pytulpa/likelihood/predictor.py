"""The one linear predictor, for fitting, scoring, predicting and simulating."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.imports import scipy

_FEWEST_ACROSS = 16  # particles, for them to be worth laying along the fastest axis


def spans_of(lengths: Iterable[int]) -> tuple[slice, ...]:
    """The slices of parts that lie end to end."""
    return tuple(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(lengths, initial=0))))


@dataclass(frozen=True, eq=False)
class Effect:
    """One entry a row of a sparse design: each row takes one of the effects, times its value."""

    index: Ints  # (rows,), among all the effects
    values: Floats | None  # None for ones
    predictor: int = 0

    @property
    def loading(self) -> Floats:
        return np.ones(len(self.index)) if self.values is None else self.values


@dataclass(frozen=True, eq=False)
class Dense:
    """A dense design, (rows, columns), for the effects from `start` on."""

    start: int
    matrix: Floats
    predictor: int = 0


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """A matrix and an offset for each of a family's predictors. Their coefficients lie end to end.

    The latent terms' effects follow them.
    """

    matrices: tuple[Floats, ...]  # each (rows, columns)
    offsets: tuple[Floats | None, ...]
    effects: tuple[Effect, ...] = ()
    n_effects: int = 0
    dense: tuple[Dense, ...] = ()

    def with_effects(self, designs: Iterable[Effect | Dense], count: int) -> "LinearPredictor":
        designs = list(designs)
        sparse = tuple(each for each in designs if isinstance(each, Effect))
        dense = tuple(each for each in designs if isinstance(each, Dense))
        return LinearPredictor(self.matrices, self.offsets, sparse, count, dense)

    @functools.cached_property
    def blocks(self) -> list[tuple[int, slice, Floats]]:
        """Every dense matrix, with its predictor and its place among the coefficients."""
        starts = [self.n_fixed + each.start for each in self.dense]
        own = zip(self.dense, starts, strict=True)
        later = [
            (each.predictor, slice(start, start + each.matrix.shape[1]), each.matrix) for each, start in own
        ]
        return [*zip(range(len(self.matrices)), self.spans, self.matrices, strict=True), *later]

    @functools.cached_property
    def spans(self) -> tuple[slice, ...]:
        return spans_of(matrix.shape[1] for matrix in self.matrices)

    @property
    def n_fixed(self) -> int:
        return self.spans[-1].stop

    @property
    def size(self) -> int:
        return self.n_fixed + self.n_effects

    @property
    def n_rows(self) -> int:
        return len(self.matrices[0])

    @functools.cached_property
    def designs(self) -> "dict[int, scipy.sparse.csr_array]":
        """The effects' design, (rows, effects), for each predictor that has any."""
        designs = {}
        for k in sorted({each.predictor for each in self.effects}):
            own = [each for each in self.effects if each.predictor == k]
            values = np.column_stack([each.loading for each in own]).astype(self.matrices[0].dtype)
            index, starts = np.column_stack([each.index for each in own]), np.arange(self.n_rows + 1)
            parts = values.ravel(), index.ravel(), starts * len(own)
            designs[k] = scipy.sparse.csr_array(parts, (self.n_rows, self.n_effects))
        return designs

    @functools.cached_property
    def transposed_designs(self) -> "dict[int, scipy.sparse.csc_array]":
        return {k: design.T for k, design in self.designs.items()}

    def take(self, rows: Any) -> "LinearPredictor":
        return self._mapped(lambda values: values[rows], rows)

    def astype(self, dtype: Any) -> "LinearPredictor":
        return self._mapped(lambda values: values.astype(dtype), slice(None))

    def _mapped(self, change: Callable[[Floats], Floats], rows: Any) -> "LinearPredictor":
        return dataclasses.replace(
            self,
            matrices=tuple(map(change, self.matrices)),
            offsets=tuple(None if offset is None else change(offset) for offset in self.offsets),
            effects=tuple(
                Effect(each.index[rows], None if each.values is None else change(each.values), each.predictor)
                for each in self.effects
            ),
            dense=tuple(Dense(each.start, change(each.matrix), each.predictor) for each in self.dense),
        )

    def evaluate(self, coefficients: Floats, scratch: Floats | None = None, offsets: bool = True) -> Floats:
        """Give eta, (predictors, particles, rows), in the flat array `scratch` if there is one.

        Where each coefficient's particles are adjacent in memory, so are each row's, which suits a sparse
        design.
        """
        depth, count, across = len(self.matrices), len(coefficients), self._across(coefficients)
        size = depth * count * self.n_rows
        eta = np.empty(size, coefficients.dtype) if scratch is None else scratch[:size]
        eta = eta.reshape(depth, -1, count).mT if across else eta.reshape(depth, count, self.n_rows)
        for out, matrix, offset, span in zip(eta, self.matrices, self.offsets, self.spans, strict=True):
            # dot clears its output first, and matmul leaves BLAS when there is only one column.
            product = np.matmul if matrix.shape[1] > 1 else np.dot
            if across:
                product(matrix, coefficients[:, span].T, out=out.T)
            else:
                product(coefficients[:, span], matrix.T, out=out)
            if offsets and offset is not None:
                out += offset
        for k, span, matrix in self.blocks[depth:]:
            eta[k] += (matrix @ coefficients[:, span].T).T if across else coefficients[:, span] @ matrix.T
        if across:
            for k, design in self.designs.items():
                eta[k] += (design @ coefficients[:, self.n_fixed :].T).T
            return eta
        for each in self.effects:
            # The indices are in range, and "clip" is the mode that does not check them.
            part = coefficients.take(each.index + self.n_fixed, axis=1, mode="clip")
            eta[each.predictor] += part if each.values is None else np.multiply(part, each.values, out=part)
        return eta

    def _across(self, coefficients: Floats) -> bool:
        adjacent = coefficients.strides[0] == coefficients.itemsize
        return bool(self.n_effects) and adjacent and len(coefficients) >= _FEWEST_ACROSS

    def pull_back(self, score: Floats) -> Floats:
        """Turn a gradient in eta into one in the coefficients, (particles, size)."""
        parts = [s @ matrix for s, matrix in zip(score, self.matrices, strict=True)]
        if not self.n_effects:
            return np.concatenate(parts, axis=1)
        first, *others = [design @ score[k].T for k, design in self.transposed_designs.items()] or [
            np.zeros((self.n_effects, score.shape[1]))
        ]
        gradient = np.concatenate([*(part.T for part in parts), sum(others, first)])
        for k, span, matrix in self.blocks[len(parts) :]:
            gradient[span] += matrix.T @ score[k].T
        return gradient.T

    def pull_back_curvature(self, information: Floats) -> Floats:
        """Turn (predictors, predictors, particles, rows) into the curvature among all the `blocks`."""
        spans = spans_of(matrix.shape[1] for _, _, matrix in self.blocks)
        curvature = np.empty((information.shape[2], spans[-1].stop, spans[-1].stop))
        pairs = itertools.combinations_with_replacement(zip(spans, self.blocks, strict=True), 2)
        for (rows, (j, _, left)), (columns, (k, _, right)) in pairs:
            block = (left.T * information[j, k][:, None]) @ right
            curvature[:, rows, columns], curvature[:, columns, rows] = block, block.mT
        return curvature
