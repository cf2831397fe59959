"""The columns' inner products, held as a triangular root so that no precision is squared away."""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints, qr_root
from pytulpa.threads import map_blocks, slices

_ALIASED = 1e-11  # of a column's own size: the tolerance of R's glm
_ROUNDING = 1e-14  # of the sizes of the columns that combine to give it


def triangular_root(matrix: Floats, last: Floats, weights: Floats) -> Floats:
    """R of the QR decomposition of the columns of `matrix`, then `last`, with rows weighted."""

    def of_block(rows: slice) -> Floats:
        return qr_root(np.column_stack([matrix[rows], last[rows]]) * np.sqrt(weights[rows])[:, None])

    roots = list(map_blocks(of_block, slices(len(matrix), max(8192, 16 * matrix.shape[1]))))
    return roots[0] if len(roots) == 1 else qr_root(np.concatenate(roots))


@dataclass(frozen=True, eq=False)
class Geometry:
    """The columns and the constant in an orthonormal basis, where length is the weighted root mean square."""

    columns: Floats  # (basis, p)
    constant: Floats  # (basis,), of length one

    @classmethod
    def of(cls, matrix: Floats, weights: Floats) -> "Geometry":
        root = triangular_root(matrix, np.ones(len(matrix)), weights / weights.sum())
        return cls(root[:, :-1], root[:, -1])

    @property
    def means(self) -> Floats:
        return self.constant @ self.columns

    @property
    def centred(self) -> Floats:
        return self.columns - np.outer(self.constant, self.means)

    def take(self, which: Ints | Bools) -> "Geometry":
        return Geometry(self.columns[:, which], self.constant)

    def aliased(self, after_constant: bool = False) -> Bools:
        """Flag each column that earlier ones, and the constant if asked, already span."""
        if after_constant:
            return aliased_columns(np.column_stack([self.constant, self.columns]))[1:]
        return aliased_columns(self.columns)

    def spans_constant(self) -> bool:
        return bool(aliased_columns(np.column_stack([self.columns, self.constant]))[-1])


def aliased_columns(columns: Floats) -> Bools:
    """Gram-Schmidt from left to right, as R does, so that the later of two equal columns goes."""
    height, width = columns.shape
    largest = np.abs(columns).max(axis=0, initial=0)
    columns = columns / np.where(largest > 0, largest, 1)
    columns /= np.maximum(np.linalg.norm(columns, axis=0), 1)
    aliased = np.zeros(width, bool)
    basis, recipes = np.empty((width, height)), np.zeros((width, width))  # basis = recipes @ columns.T
    rank = 0
    for j, residual in enumerate(columns.T):
        recipe = np.eye(1, width, j)[0]
        for _ in range(2):
            overlap = basis[:rank] @ residual
            residual, recipe = residual - overlap @ basis[:rank], recipe - overlap @ recipes[:rank]
        size = np.sqrt(residual @ residual)
        aliased[j] = size <= max(_ALIASED, _ROUNDING * np.abs(recipe).sum())
        if not aliased[j]:
            basis[rank], recipes[rank] = residual / size, recipe / size
            rank += 1
    return aliased
