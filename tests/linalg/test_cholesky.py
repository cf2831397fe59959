"""The solver against numpy's dense algebra, on each structure that it serves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytulpa.linalg.cholesky import Cholesky
from pytulpa.linalg.pattern import Pattern


def cliques(*factors):
    """The edges between the levels that each row has, and each level's factor."""
    starts = np.cumsum([0, *(codes.max() + 1 for codes in factors)])
    index = [codes + start for codes, start in zip(factors, starts, strict=False)]
    pairs = [(a, b) for i, a in enumerate(index) for b in index[:i]] or [(index[0], index[0])]
    return *map(np.concatenate, zip(*pairs, strict=True)), np.arange(len(factors)).repeat(np.diff(starts))


def grid(side):
    nodes = np.arange(side * side).reshape(side, side)
    first, second = np.append(nodes[:-1], nodes[:, :-1]), np.append(nodes[1:], nodes[:, 1:])
    return first, second, np.zeros(nodes.size, int)


ROWS, RNG = np.arange(120), np.random.default_rng(0)
STRUCTURES = {
    "dense": (ROWS[:0], ROWS[:0], ROWS[:0]),
    "diagonal": cliques(ROWS // 4),
    "blocks": cliques(ROWS // 6, ROWS // 6, ROWS // 6),
    "nested": cliques(ROWS, ROWS // 4, ROWS // 20),
    "crossed": cliques(ROWS // 6, ROWS % 6),
    "sparsely crossed": cliques(np.arange(3600) // 12, np.arange(3600) // 12, RNG.integers(280, size=3600)),
    "chain": (ROWS[:-1], ROWS[1:], 0 * ROWS),
    "grid": grid(14),
    "map": grid(27),
}


def check(first, second, priority, n_dense, batch, rng):
    size = len(priority) + n_dense
    dense = np.arange(n_dense)
    first, second = first + n_dense, second + n_dense
    pattern = Pattern(size, dense, first, second, np.append(0 * dense, priority))
    mask = np.eye(size, dtype=bool)
    mask[first, second] = mask[second, first] = mask[dense] = mask[:, dense] = True
    matrices = rng.uniform(-1, 1, (batch, size, size)) * mask
    matrices += matrices.mT
    matrices += np.eye(size) * (np.abs(matrices).sum(axis=2)[..., None] + 2)
    rows, columns = np.nonzero(np.tril(mask))
    entries = np.zeros((pattern.n_entries, batch))
    entries[pattern.position(rows, columns)] = matrices[:, rows, columns].T
    x = rng.standard_normal((size, 3, batch))
    product, form = pattern.quadratic_form(entries, x[:, 0])
    np.testing.assert_allclose(product, np.einsum("bij,jb->ib", matrices, x[:, 0]), atol=1e-9)
    factor = Cholesky(pattern, entries)
    assert factor.positive.all()
    np.testing.assert_allclose(-2 * factor.log_det, np.linalg.slogdet(matrices)[1])
    solved = np.linalg.solve(matrices, x.transpose(2, 0, 1)).transpose(1, 2, 0)
    np.testing.assert_allclose(factor.solve(x), solved, atol=1e-12)
    np.testing.assert_allclose(factor.solve(x[:, 0]), solved[:, 0], atol=1e-12)
    np.testing.assert_allclose((factor.whiten(x[:, 0]) ** 2).sum(axis=0), form)
    np.testing.assert_allclose(factor.whiten(factor.colour(x)), x, atol=1e-10)
    return pattern


@pytest.mark.parametrize(("n_dense", "batch"), [(1, 1), (3, 2), (3, 9), (0, 2)])
@pytest.mark.parametrize("name", STRUCTURES)
def test_structures_match_dense_algebra(name, n_dense, batch):
    pattern = check(*STRUCTURES[name], n_dense or 40 * (name == "dense"), batch, np.random.default_rng(1))
    assert (pattern.coupling_keys is not None) == (name == "sparsely crossed")
    assert (pattern.fronts is not None) == (name == "map")


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 40), st.integers(0, 80), st.integers(0, 3), st.integers(1, 8), st.integers(0, 999))
def test_any_graph_matches_dense_algebra(size, n_edges, n_dense, batch, seed):
    rng = np.random.default_rng(seed)
    check(*rng.integers(size, size=(2, n_edges)), rng.integers(2, size=size), n_dense, batch, rng)


@pytest.mark.parametrize(
    "structure", [lambda n: cliques(n, n // 4, n // 40), lambda n: (n[:-1], n[1:], 0 * n)]
)
def test_nested_factors_and_chains_take_linear_room(structure):
    first, second, priority = structure(np.arange(20_000))
    pattern = Pattern(len(priority), np.empty(0, int), first, second, priority)
    assert pattern.n_border < 5
    assert pattern.n_entries < 8 * len(priority)


@pytest.mark.parametrize("batch", [1, 12])
def test_an_indefinite_matrix_is_flagged_and_still_gives_a_bijection(batch):
    pattern = Pattern(3, np.arange(3), *[np.empty(0, int)] * 2, np.zeros(3, int))
    matrix = np.array([[1.0, 2, 0], [2, 1, 0], [0, 0, 3]])
    factor = Cholesky(pattern, matrix.reshape(9, 1).repeat(batch, axis=1))
    z = np.random.default_rng(0).standard_normal((3, batch))
    assert not factor.positive.any()
    np.testing.assert_allclose(factor.whiten(factor.colour(z)), z)
