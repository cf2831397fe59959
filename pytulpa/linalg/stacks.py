"""Dense Cholesky factors of many matrices at once. The matrix axes lead, so each entry is one long array."""

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.imports import scipy

_LARGEST_UNROLLED = 32  # beyond this size, a call to LAPACK for each matrix is faster
_ROUNDING = 1e-15


def _by_lapack(matrices: Floats) -> bool:
    """A Python loop over the matrices, or over their columns, whichever is the shorter."""
    return matrices.ndim == 3 and len(matrices) > min(_LARGEST_UNROLLED, matrices.shape[2] / 2)


def cholesky(matrices: Floats, repair: bool = True) -> tuple[Floats, Bools]:
    """Factorise (k, k, ...), whose lower triangles are read and may be overwritten.

    Also say which were positive definite. With `repair`, the others get the factor of some matrix that is.
    """
    positive = np.ones(matrices.shape[2:], bool)
    if _by_lapack(matrices):
        factors = np.empty(matrices.shape, order="F")
        for number in range(matrices.shape[2]):
            factor, failed = scipy.linalg.lapack.dpotrf(matrices[:, :, number], lower=True)
            positive[number] = not failed and np.isfinite(factor[-1, -1])
            factors[:, :, number] = (
                factor if positive[number] or not repair else _reflected(matrices[:, :, number])
            )
        return factors, positive
    original = matrices.copy()
    for j in range(len(matrices)):
        column, floor = matrices[j:, j], _ROUNDING * np.abs(matrices[j, j]) + 1e-300
        if j:
            column -= np.einsum("ik...,k...->i...", matrices[j:, :j], matrices[j, :j])
            matrices[:j, j] = 0
        positive &= column[0] > 0
        column[0] = np.sqrt(np.maximum(np.abs(column[0]), floor))
        column[1:] /= column[0]
    if (
        repair and matrices.ndim == 3
    ):  # the same repair for any batch, so that a factor depends on its matrix alone
        for number in np.flatnonzero(~positive).tolist():
            matrices[:, :, number] = _reflected(original[:, :, number])
    return matrices, positive


def _reflected(matrix: Floats) -> Floats:
    """The factor after making each eigenvalue positive, so that Newton's step still climbs."""
    matrix = np.nan_to_num(matrix, posinf=0, neginf=0)
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    values = np.maximum(np.abs(values), 1e-10 * max(np.abs(values).max(), 1))
    return scale[:, None] * np.linalg.cholesky((vectors * values) @ vectors.T)


def solve(factors: Floats, values: Floats, transposed: bool = False) -> Floats:
    """Solve with lower `factors`, (k, k, ...), or their transposes. `values` is (k, m, ...)."""
    size = len(factors)
    out = np.empty((*values.shape[:2], *np.broadcast_shapes(factors.shape[2:], values.shape[2:])))
    if _by_lapack(factors):
        for number, own in enumerate(np.broadcast_to(values, out.shape).T):
            # Solving from the right leaves a C-ordered `values` as it lies.
            out[..., number] = scipy.linalg.blas.dtrsm(
                1.0, factors[..., number], own, side=1, lower=True, trans_a=not transposed
            ).T
        return out
    for j in reversed(range(size)) if transposed else range(size):
        done = slice(j + 1, size) if transposed else slice(0, j)
        rest = values[j]
        if done.start < done.stop:
            row = factors[done, j] if transposed else factors[j, done]
            rest = rest - np.einsum("k...,km...->m...", row, out[done])
        np.divide(rest, factors[j, j], out=out[j])
    return out


def times(matrices: Floats, values: Floats, transposed: bool = False) -> Floats:
    """Multiply (k, m, ...) by (k, k, ...), or by their transposes."""
    if len(matrices) == 1:
        return matrices[0, 0] * values
    if matrices.shape[2:] == (1,):
        own = matrices[..., 0].T if transposed else matrices[..., 0]
        return (own @ values.reshape(len(values), -1)).reshape(values.shape)
    return np.einsum("ji...,jm...->im..." if transposed else "ij...,jm...->im...", matrices, values)


def diagonal(matrices: Floats) -> Floats:
    """A writable view, (k, ...)."""
    return np.einsum("ii...->i...", matrices)
