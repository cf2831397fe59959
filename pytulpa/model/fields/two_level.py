"""Coordinates in which a long second-order walk keeps its digits.

At its nodes, the precision's condition number is the fourth power of their count, which passes 1e12 at a
few thousand. Two adjacent nodes cut the walk in two. So it is the curve through the levels and slopes at
some such pairs, plus an independent detail between each pair and the next, and both are far shorter chains.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pytulpa.approximation.latent_prior import Structure
from pytulpa.arrays import Floats, Ints
from pytulpa.formula.variables import Variables
from pytulpa.imports import scipy
from pytulpa.model.fields.base import Field, Placement, structure_of
from pytulpa.model.fields.combined import Derived


@dataclass(frozen=True, eq=False)
class TwoLevel(Derived):
    """A pair's two nodes hold its level and its rise. Every other node holds its own detail."""

    pairs: Ints  # the first node of each
    curves: "scipy.sparse.csr_array"  # (size, size): what each level and rise adds to the other nodes
    basis: "scipy.sparse.csr_array"  # from these coordinates to the nodes' values. Its determinant is one
    penalty: "scipy.sparse.csr_array"
    normals: Floats
    log_change: float  # in the log determinant

    @classmethod
    def of(cls, walk: Field, bends: "scipy.sparse.csr_array", cyclic: bool) -> Self:
        """The walk's penalty is the sum of squares of `bends`."""
        size, count = walk.size, 2 * round(math.sqrt(walk.size) / 2)
        pairs = np.linspace(0, size if cyclic else size - 2, count, endpoint=not cyclic).astype(np.intp)
        coarse, details = np.append(pairs, pairs + 1), np.delete(np.arange(size), np.append(pairs, pairs + 1))
        fine = bends[:, details]
        # Alternate pairs share no segment, so four solves give every curve.
        ends, parity = np.zeros((size, 4)), np.arange(count) % 2
        ends[pairs, parity] = ends[pairs + 1, parity] = ends[pairs + 1, 2 + parity] = 1
        solved = -scipy.sparse.linalg.splu((fine.T @ fine).tocsc()).solve(fine.T @ (bends @ ends))
        before = np.searchsorted(pairs, details) - 1
        near = np.column_stack([before, (before + 1) % count])
        values = np.take_along_axis(solved, np.hstack([near % 2, 2 + near % 2]), axis=1)
        places = details.repeat(4), np.hstack([pairs[near], pairs[near] + 1]).ravel()
        curves = scipy.sparse.csr_array((values.ravel(), places), (size, size))
        rises = scipy.sparse.csr_array((np.ones(count), (pairs + 1, pairs)), (size, size))
        basis = scipy.sparse.csr_array(scipy.sparse.eye_array(size) + rises + curves)
        kept = np.isin(np.arange(size), coarse)
        parts = (bends @ basis @ scipy.sparse.diags_array(1.0 * own) for own in (kept, ~kept))
        penalty, normals = sum(part.T @ part for part in parts), walk.constraints() @ basis
        return cls(walk, pairs, curves, basis, penalty, normals, -np.linalg.slogdet(normals @ normals.T)[1])

    def to_nodes(self, effects: Floats, inverse: bool = False) -> Floats:
        """Each row holds one or more whole copies."""
        copies = effects.reshape(-1, self.size).T
        if not inverse:
            return (self.basis @ copies).T.reshape(effects.shape)
        copies = copies.copy()
        copies[self.pairs + 1] -= copies[self.pairs]
        return (copies - self.curves @ copies).T.reshape(effects.shape)

    def structure(self) -> Structure:
        return structure_of(self.penalty)

    def precision(self, values: Floats) -> tuple[Floats, Floats]:
        coefficients, log_det = self.inner.precision(values)
        return coefficients, log_det + self.log_change

    def constraints(self) -> Floats:
        return self.normals

    def place(self, variables: Variables) -> Placement:
        """For the fitted rows only. A row with fewer than five entries repeats its last, with no weight."""
        entries, starts = [], self.basis.indptr
        for index, weight in self.inner.place(variables).entries:
            for at in starts[index] + np.arange(5)[:, None]:
                within = np.minimum(at, starts[index + 1] - 1)
                values = self.basis.data[within] * (at == within) * (1.0 if weight is None else weight)
                entries.append((self.basis.indices[within].astype(np.intp), values))
        return Placement(tuple(entries))

    def sample(self, rng: np.random.Generator, values: Floats) -> Floats:
        return self.to_nodes(self.inner.sample(rng, values), inverse=True)
