"""Where the entries of a symmetric matrix lie: a sparse body, a dense border, and the coupling between them.

A dense matrix is all border, and a block diagonal one has a round for each column of its blocks. A batch of
matrices is one array, (entries, batch), that holds the lower triangle: the body's diagonal, the body's
other entries, the coupling, and then the border's square.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.imports import scipy
from pytulpa.linalg.fronts import Assembly
from pytulpa.linalg.ordering import eliminate

_DENSE_SHARE, _ALWAYS_DENSE = 0.1, 2**16  # of the coupling's entries, beyond which dense products are faster


def summing(targets: Ints, size: int, values: Floats | None = None) -> "scipy.sparse.csc_array":
    """The matrix that adds row i of its operand, times ``values[i]``, to row ``targets[i]``."""
    values = np.ones(len(targets)) if values is None else values
    return scipy.sparse.csc_array((values, targets, np.arange(len(targets) + 1)), (size, len(targets)))


def add_rows(matrix: "scipy.sparse.csc_array", values: Floats) -> Floats:
    """Apply a sparse matrix along the first axis."""
    return (matrix @ values.reshape(len(values), math.prod(values.shape[1:]))).reshape(
        matrix.shape[0], *values.shape[1:]
    )


@dataclass(frozen=True, eq=False)
class Level:
    """One round of the elimination. Indices are in the solver's order."""

    entries: slice  # those below the pivots, column by column
    columns: Ints
    rows: Ints
    to_rows: "scipy.sparse.csc_array"  # sums over each later unknown's entries
    to_columns: "scipy.sparse.csc_array"
    pairs: tuple[Ints, Ints]  # of entries in one column, whose product is taken from one of `targets`
    targets: Ints
    to_targets: "scipy.sparse.csc_array"


class Pattern:
    """The matrices whose entries off the diagonal are at (`first`, `second`), or in a `dense` row."""

    def __init__(self, size: int, dense: Ints, first: Ints, second: Ints, priority: Ints) -> None:
        """`priority` has a value for each unknown. The `dense` ones come last, in the order given."""
        sparse = np.delete(np.arange(size), dense)
        among = np.full(size, -1)
        among[sparse] = np.arange(len(sparse))
        both = np.minimum(among[first], among[second]) >= 0
        rounds, self.fronts = eliminate(among[first[both]], among[second[both]], priority[sparse])
        body = np.concatenate([np.empty(0, np.intp), *(each.pivots for each in rounds)])
        self.order = np.concatenate([sparse[body], np.delete(sparse, body), dense])
        self.place = np.argsort(self.order)
        self.size, self.n_body, self.n_border = size, len(body), size - len(body)
        self._n_dense, n, place = len(dense), len(body), self.place[sparse]
        keys = [place[each.columns] * n + place[each.rows] for each in rounds]
        keys = [
            key[(place[e.columns] < place[e.rows]) & (place[e.rows] < n)]
            for key, e in zip(keys, rounds, strict=True)
        ]
        self._body_keys = np.sort(np.concatenate([np.empty(0, np.intp), *keys]))
        self.coupling_keys = self._coupling_keys(self.place[first], self.place[second])
        start = n + len(self._body_keys)
        count = n * self.n_border if self.coupling_keys is None else len(self.coupling_keys)
        self.coupling = slice(start, start + count)
        self.corner = slice(start + count, start + count + self.n_border**2)
        self.n_entries = self.corner.stop
        ends = np.cumsum([0, *(len(each.pivots) for each in rounds)])
        self.rounds = [slice(start, stop) for start, stop in itertools.pairwise(ends.tolist())]
        self.in_fronts = self.rounds.pop() if self.fronts else slice(n, n)
        if self.fronts:
            offset = self.in_fronts.start
            self.front_entries = slice(n + self._body_keys.searchsorted(offset * n), start)
            columns, rows = np.divmod(self._body_keys[self.front_entries.start - n :], n)
            self.assembly = Assembly(self.fronts, columns - offset, rows - offset)
        self.levels = [self._level(pivots) for pivots in self.rounds]

    def _coupling_keys(self, first: Ints, second: Ints) -> Ints | None:
        """The flat places of the coupling's entries, or None if it is to be held dense."""
        n, b = self.n_body, self.n_border
        if n * b <= _ALWAYS_DENSE or self.fronts:
            return None
        low, high = np.minimum(first, second), np.maximum(first, second)
        with_dense = np.arange(n)[:, None] * b + np.arange(b - self._n_dense, b)
        keys = np.union1d((low * b + high - n)[(low < n) & (high >= n)], with_dense)
        return keys if len(keys) < _DENSE_SHARE * n * b else None

    def _level(self, pivots: slice) -> Level | None:
        """None for a round with no entries below its pivots."""
        n = self.n_body
        start, stop = np.searchsorted(self._body_keys, [pivots.start * n, pivots.stop * n])
        if start == stop:
            return None
        columns, rows = np.divmod(self._body_keys[start:stop], n)
        rank = np.arange(len(columns)) - np.searchsorted(columns, columns)
        later = np.arange(len(columns)).repeat(rank + 1)
        earlier = later - (np.arange(len(later)) - np.searchsorted(later, later))
        targets, which = np.unique(self._position(rows[earlier], rows[later]), return_inverse=True)
        return Level(
            slice(n + start, n + stop),
            columns,
            rows,
            summing(rows - pivots.stop, n - pivots.stop),
            summing(columns - pivots.start, pivots.stop - pivots.start),
            (earlier, later),
            targets,
            summing(which, len(targets)),
        )

    def position(self, first: Ints, second: Ints) -> Ints:
        """Where the entries at these rows and columns are held."""
        first, second = self.place[first], self.place[second]
        return self._position(np.minimum(first, second), np.maximum(first, second))

    def _position(self, low: Ints, high: Ints) -> Ints:
        n, b = self.n_body, self.n_border
        in_body = np.where(low == high, low, n + np.searchsorted(self._body_keys, low * n + high))
        across = low * b + high - n
        across = across if self.coupling_keys is None else np.searchsorted(self.coupling_keys, across)
        in_corner = self.corner.start + (high - n) * b + low - n
        return np.where(high < n, in_body, np.where(low < n, self.coupling.start + across, in_corner))

    @functools.cached_property
    def diagonal(self) -> Ints:
        """Where each unknown's own entry is held."""
        return self._position(self.place, self.place)

    def quadratic_form(self, entries: Floats, x: Floats) -> tuple[Floats, Floats]:
        """Give A x and x' A x, for `x` (size, batch)."""
        n, b = self.n_body, self.n_border
        columns, rows = np.divmod(self._body_keys, max(n, 1))
        flat = np.arange(n * b) if self.coupling_keys is None else self.coupling_keys
        low = np.concatenate([np.arange(n), columns, flat // max(b, 1), n + np.arange(b * b) % max(b, 1)])
        high = np.concatenate([np.arange(n), rows, n + flat % max(b, 1), n + np.arange(b * b) // max(b, 1)])
        first, second = self.order[low], self.order[high]
        product = add_rows(summing(first, self.size, 1.0 * (low <= high)), entries * x[second])
        product += add_rows(summing(second, self.size, 1.0 * (low < high)), entries * x[first])
        return product, (product * x).sum(axis=0)

    @property
    def cost(self) -> float:
        """Rough seconds to factorise one matrix of a batch."""
        n, b, levels = self.n_body, self.n_border, filter(None, self.levels)
        sparse = sum(len(level.pairs[0]) + len(level.rows) * b for level in levels)
        dense = n * b * (4 + b / 15) if self.coupling_keys is None else 300 * len(self.coupling_keys)
        fronts = self.fronts.cost if self.fronts else 0.0
        return fronts + 1e-9 * (10 * n + 4 * sparse + dense + b * b * (8 + b / 100))
