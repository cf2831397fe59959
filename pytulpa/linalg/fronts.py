"""The multifrontal Cholesky factor (Duff and Reid 1983), for maps, on which rounds fill in too fast.

The unknowns go in minimum degree order. A front is a run of them whose columns share one dense block.
"""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.imports import scipy
from pytulpa.linalg import stacks

_SPARE_ZEROS = 3000  # that cost less than one more front's calls


@dataclass(frozen=True, eq=False)
class Front:
    pivots: slice
    below: Ints  # the later unknowns in its columns
    parent: int  # the front of the first of those, or -1

    @property
    def members(self) -> Ints:
        return np.append(np.arange(self.pivots.start, self.pivots.stop), self.below)


@dataclass(frozen=True, eq=False)
class Fronts:
    """Indices count along `order`."""

    order: Ints
    fronts: list[Front]

    @classmethod
    def of(cls, graph: "scipy.sparse.csr_array", most_work: float) -> "Fronts | None":
        """None if the squares of the columns' lengths would sum to over `most_work`."""
        size = graph.shape[0]
        # An incomplete factor that drops everything is scipy's only way to SuperLU's ordering alone.
        dominant = scipy.sparse.csc_array(graph + 4.0 * size * scipy.sparse.eye_array(size))
        options = dict(permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=dict(SymmetricMode=True))
        order = np.argsort(scipy.sparse.linalg.spilu(dominant, 1.0, 1, **options).perm_c)
        upper = scipy.sparse.triu(graph[order][:, order], 1).tocsr()
        children: list[list[int]] = [[] for _ in range(size)]
        below: dict[int, Ints] = {}  # for the last column of each front so far
        counts, last, work = [1] * size, np.arange(size), 0
        for j, own in enumerate(np.split(upper.indices, upper.indptr[1:-1])):
            rows = np.sort(np.concatenate([own, *(below[child][1:] for child in children[j])]))
            below[j] = rows = rows[np.diff(rows, prepend=-1) > 0]
            if (work := work + len(rows) ** 2) > most_work:
                return None
            for child in sorted(children[j], key=lambda child: -len(below[child])):
                if (
                    counts[child] * (counts[j] + len(rows) - len(below[child]))
                    <= _SPARE_ZEROS / counts[j] ** 0.25
                ):
                    counts[j], last[child] = counts[j] + counts[child], j
                    del below[child]
            if len(rows):
                children[rows[0]].append(j)
        while (last[last] != last).any():
            last = last[last]
        grouped, tops = np.argsort(last, kind="stable"), np.array(list(below))
        place, stops = np.argsort(grouped), np.cumsum([counts[top] for top in tops])
        fronts = [
            Front(
                slice(stop - counts[top], stop),
                np.sort(place[rows]),
                int(tops.searchsorted(last[rows[0]])) if len(rows) else -1,
            )
            for (top, rows), stop in zip(below.items(), stops.tolist(), strict=True)
        ]
        return cls(order[grouped], fronts)

    @property
    def depths(self) -> Ints:
        """Each unknown's distance from the last of its tree. Those at one depth move no unknown in common."""
        depths = np.zeros(len(self.order), np.intp)
        for front in reversed(self.fronts):
            above = depths[front.below[0]] + 1 if len(front.below) else 0
            depths[front.pivots] = above + np.arange(len(depths[front.pivots]))[::-1]
        return depths

    @property
    def cost(self) -> float:
        """Rough seconds for one factor."""
        p, c = np.array([(each.pivots.stop - each.pivots.start, len(each.below)) for each in self.fronts]).T
        return float((3e-5 + 2e-9 * (p + c) ** 2 + 3e-11 * p * (p + c) ** 2).sum())


class Assembly:
    """Where a matrix's entries below the diagonal, sorted by column, go in each front."""

    def __init__(self, fronts: Fronts, columns: Ints, rows: Ints) -> None:
        self.fronts, self.parts = fronts.fronts, []
        for front in self.fronts:
            members, span = (
                front.members,
                slice(*columns.searchsorted([front.pivots.start, front.pivots.stop])),
            )
            places = members.searchsorted(rows[span]) * len(members) + columns[span] - front.pivots.start
            self.parts.append((span, places, self.fronts[front.parent].members.searchsorted(front.below)))


class FrontFactor:
    """Vectors are (unknowns, m, batch), and are overwritten. So is `diagonal`, by the factor's."""

    def __init__(self, assembly: Assembly, diagonal: Floats, entries: Floats) -> None:
        self._fronts, batch = assembly.fronts, diagonal.shape[1]
        self.positive: Bools = np.ones(batch, bool)
        shapes = [(len(diagonal[front.pivots]), len(front.below)) for front in self._fronts]
        # For each front, the inverse of its triangle, and the block below that.
        self._blocks = [(np.empty((batch, p, p)), np.empty((batch, c, p))) for p, c in shapes]
        for number, values in enumerate(np.ascontiguousarray(entries.T)):
            updates: list[list[tuple[Ints, Floats]]] = [[] for _ in shapes]
            for k, (front, (p, c)) in enumerate(zip(self._fronts, shapes, strict=True)):
                (span, places, in_parent), flat = assembly.parts[k], np.zeros((p + c) ** 2)
                flat[places], flat[: p * (p + c + 1) : p + c + 1] = (
                    values[span],
                    diagonal[front.pivots, number],
                )
                while updates[k]:
                    where, update = updates[k].pop()
                    np.add.at(flat, (where[:, None] * (p + c) + where).ravel(), update.ravel())
                square, (inverse, lower) = flat.reshape(p + c, -1), (each[number] for each in self._blocks[k])
                triangle, positive = stacks.cholesky(square[:p, :p, None])
                self.positive[number] &= positive[0]
                diagonal[front.pivots, number] = triangle[..., 0].diagonal()
                inverse[...] = scipy.linalg.lapack.dtrtri(triangle[..., 0], lower=True)[0]
                if c:
                    np.matmul(square[p:, :p], inverse.T, out=lower)
                    updates[front.parent].append((in_parent, square[p:, p:] - lower @ lower.T))

    def forward(self, values: Floats) -> None:
        """Solve with L."""
        y = np.ascontiguousarray(values.transpose(2, 0, 1))
        for front, (inverse, lower) in zip(self._fronts, self._blocks, strict=True):
            y[:, front.pivots] = own = inverse @ y[:, front.pivots]
            y[:, front.below] -= lower @ own
        values[...] = y.transpose(1, 2, 0)

    def backward(self, values: Floats) -> None:
        """Solve with L'."""
        x = np.ascontiguousarray(values.transpose(2, 0, 1))
        for front, (inverse, lower) in zip(self._fronts[::-1], self._blocks[::-1], strict=True):
            x[:, front.pivots] = inverse.mT @ (x[:, front.pivots] - lower.mT @ x.take(front.below, axis=1))
        values[...] = x.transpose(1, 2, 0)

    def times(self, values: Floats) -> None:
        """Multiply by L'."""
        z = np.ascontiguousarray(values.transpose(2, 0, 1))
        for front, (inverse, lower) in zip(self._fronts, self._blocks, strict=True):
            own = np.linalg.solve(inverse.mT, z[:, front.pivots])
            z[:, front.pivots] = own + lower.mT @ z.take(front.below, axis=1)
        values[...] = z.transpose(1, 2, 0)
