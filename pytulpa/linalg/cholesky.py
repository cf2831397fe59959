"""The Cholesky factors of a batch of matrices that share a `Pattern`: the one solver.

Vectors are (size, batch) or (size, m, batch). A batch of one factor serves any number of vectors.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.imports import scipy
from pytulpa.linalg import stacks
from pytulpa.linalg.fronts import FrontFactor
from pytulpa.linalg.pattern import Pattern, add_rows

C = TypeVar("C", bound="Cholesky")


def any_width(method: Callable[[C, Floats], Floats]) -> Callable[[C, Floats], Floats]:
    """Let a method for (size, m, batch) take (size, batch) too."""

    @functools.wraps(method)
    def wrapped(self: C, values: Floats) -> Floats:
        if values.ndim == 3:
            return method(self, values)
        return method(self, values[:, :, None] if self.batch == 1 else values[:, None]).reshape(values.shape)

    return wrapped


class Cholesky:
    """P = L L'. Noise z is in the solver's order, and x in the caller's. `entries` is overwritten.

    A matrix that is not `positive` definite gets the factor of one that is, so `colour` stays a bijection.
    That is dear, so a test of definiteness goes without the `repair`.
    """

    def __init__(self, pattern: Pattern, entries: Floats, repair: bool = True) -> None:
        self.pattern, self.batch, n, b = pattern, entries.shape[1], pattern.n_body, pattern.n_border
        self.positive = np.ones(self.batch, bool)
        for pivots, level in zip(pattern.rounds, pattern.levels, strict=True):
            own = entries[pivots]
            if not own.min() > 0:
                self.positive &= own.min(axis=0) > 0
                np.maximum(np.abs(own), 1e-300, out=own)
            np.sqrt(own, out=own)
            if level:
                below = entries[level.entries]
                below /= entries[level.columns]
                entries[level.targets] -= level.to_targets @ (below[level.pairs[0]] * below[level.pairs[1]])
        self._fronts = None
        if pattern.fronts:
            self._fronts = FrontFactor(
                pattern.assembly, entries[pattern.in_fronts], entries[pattern.front_entries]
            )
            self.positive &= self._fronts.positive
        self._body = entries[: pattern.coupling.start, None].copy()
        corner = entries[pattern.corner].reshape(b, b, self.batch)
        if n and b:
            self._coupling = self._whitened_coupling(entries[pattern.coupling])
            for number, gram in self._grams():
                corner[..., number] -= gram
        self._border: Floats
        self._border, positive = stacks.cholesky(corner, repair) if b else (corner, True)
        self.positive &= positive

    def _whitened_coupling(self, values: Floats) -> "Floats | list[scipy.sparse.csr_array]":
        """The body's solve with the coupling: (batch, body, border), or a sparse matrix for each."""
        pattern, n, b = self.pattern, self.pattern.n_body, self.pattern.n_border
        if pattern.coupling_keys is None:
            return np.ascontiguousarray(self._forward(values.reshape(n, b, -1)).transpose(2, 0, 1))
        rows, columns = np.divmod(pattern.coupling_keys, b)
        starts, matrices = np.searchsorted(rows, np.arange(n + 1)), []
        for own, body in zip(values.T, self._body[:, 0].T, strict=True):
            matrix = scipy.sparse.csr_array((own.copy(), columns, starts), (n, b))
            for level in filter(None, pattern.levels):
                multipliers = body[level.entries] / body[level.columns]
                matrix -= scipy.sparse.csr_array((multipliers, (level.rows, level.columns)), (n, n)) @ matrix
            matrix.data /= body[:n].repeat(np.diff(matrix.indptr))
            matrices.append(matrix)
        return matrices

    def _grams(self) -> list[tuple[int | slice, Floats]]:
        if isinstance(self._coupling, list):
            return [(k, (each.T.tocsr() @ each).toarray()) for k, each in enumerate(self._coupling)]
        return [(slice(None), (self._coupling.mT @ self._coupling).T)]

    def _across(self, values: Floats, to_border: bool) -> Floats | float:
        if not (self.pattern.n_body and self.pattern.n_border):
            return 0.0
        if isinstance(self._coupling, list):
            matrices = (each.T if to_border else each for each in self._coupling)
            return np.stack([matrix @ values[..., k] for k, matrix in enumerate(matrices)], axis=2)
        values = np.ascontiguousarray(values.transpose(2, 0, 1))
        return ((self._coupling.mT if to_border else self._coupling) @ values).transpose(1, 2, 0)

    def _forward(self, y: Floats) -> Floats:
        """Solve with the body's L, in place."""
        for pivots, level in zip(self.pattern.rounds, self.pattern.levels, strict=True):
            y[pivots] /= self._body[pivots]
            if level:
                y[pivots.stop :] -= add_rows(level.to_rows, self._body[level.entries] * y[level.columns])
        if self._fronts:
            self._fronts.forward(y[self.pattern.in_fronts])
        return y

    @property
    def pivots(self) -> Floats:
        """L's diagonal, (size, batch)."""
        return np.concatenate([self._body[: self.pattern.n_body, 0], stacks.diagonal(self._border)])

    @property
    def log_det(self) -> Floats:
        """Of `colour`."""
        return -np.log(self.pivots).sum(axis=0)

    @any_width
    def pull_back(self, gradient: Floats) -> Floats:
        """Solve with L, which turns a gradient in x into one in z."""
        y, n = gradient[self.pattern.order], self.pattern.n_body
        self._forward(y[:n])
        if self.pattern.n_border:
            y[n:] = stacks.solve(self._border, y[n:] - self._across(y[:n], to_border=True))
        return y

    @any_width
    def colour(self, z: Floats) -> Floats:
        """Solve with L', which gives standard normal z the precision P."""
        x, n = np.empty((*z.shape[:2], self.batch)), self.pattern.n_body
        if self.pattern.n_border:
            x[n:] = stacks.solve(self._border, z[n:], transposed=True)
        np.subtract(z[:n], self._across(x[n:], to_border=False), out=x[:n])
        if self._fronts:
            self._fronts.backward(x[self.pattern.in_fronts])
        for pivots, level in zip(self.pattern.rounds[::-1], self.pattern.levels[::-1], strict=True):
            if level:
                x[pivots] -= add_rows(level.to_columns, self._body[level.entries] * x[level.rows])
            x[pivots] /= self._body[pivots]
        return x[self.pattern.place]

    @any_width
    def whiten(self, x: Floats) -> Floats:
        """The inverse of `colour`."""
        x, n = x[self.pattern.order], self.pattern.n_body
        z = self._body[:n] * x[:n]
        if self._fronts:
            z[self.pattern.in_fronts] = x[self.pattern.in_fronts]
            self._fronts.times(z[self.pattern.in_fronts])
        z += self._across(x[n:], to_border=False)
        for pivots, level in zip(self.pattern.rounds, self.pattern.levels, strict=True):
            if level:
                z[pivots] += add_rows(level.to_columns, self._body[level.entries] * x[level.rows])
        return np.concatenate([z, stacks.times(self._border, x[n:], transposed=True)] if len(x) > n else [z])

    def solve(self, gradient: Floats) -> Floats:
        return self.colour(self.pull_back(gradient))

    def probe(self, noise: Floats) -> tuple[Floats, Floats]:
        """Vectors whose outer products, less those of the second ones, sum to this noise's covariance."""
        moves = self.colour(noise)
        return moves, moves[:, :0]

    def marginal_factor(self, count: int) -> Floats:
        """The lower factor of the last `count` dense unknowns' marginal precision, (count, count, batch)."""
        start = self.pattern.n_border - count
        return self._border[start:, start:]
