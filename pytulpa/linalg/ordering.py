"""The order of a sparse elimination: rounds of unknowns that share no entry, and so can go all at once.

Nested factors take one round each, innermost first, with no fill. A chain is halved in each round, as in
cyclic reduction. What is left once rounds stop paying goes in fronts if it is sparse, and is otherwise dense.
"""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Bools, Ints
from pytulpa.imports import scipy
from pytulpa.linalg.fronts import Fronts

_NEIGHBOURS_A_PIVOT = 3  # a round with fewer pivots than a third of their degree is as good as dense
_NARROW = 40  # the most neighbours that a few chains and their hubs give
_HUB = 4  # times the usual degree. Such an unknown, as a season is among times, would join all its neighbours
_WIDEST_ROUND, _FEWEST_IN_FRONTS = 6, 250  # mean degree, and unknowns, beyond which fronts are tried
_MOST_NEIGHBOURS = 150  # on average. No map or process has so many, and ordering such a graph is slow
_FAVOUR = 2  # times as long as fronts that rounds may take, since they give exact variances
_SPARSE, _DENSE_WORK = 1 / 5, 1 / 12  # of the squared and of the cubed number of unknowns


@dataclass(frozen=True, eq=False)
class Round:
    pivots: Ints
    columns: Ints  # with `rows`, the factor's entries below the pivots
    rows: Ints


def eliminate(first: Ints, second: Ints, priority: Ints) -> tuple[list[Round], Fronts | None]:
    """Order the graph with these edges. Unknowns of lower `priority` go first, then those of lower degree.

    With fronts, the last `Round` has their pivots and the edges among those, but not their fill.
    """
    count, rounds, in_fronts = len(priority), list[Round](), list[Round]()
    untried, fronts, budget = True, None, np.inf
    left = np.ones(count, bool)
    tail, head = _both_ways(first[first != second], second[first != second], count)
    shuffle = np.random.default_rng(0).permutation(count) if len(tail) else np.arange(count)
    while left.any():
        degree = np.bincount(tail, minlength=count)
        modest = left & (degree <= _HUB * (np.median(degree[left]) + 2))
        chosen = _independent_set(tail, head, modest, np.argsort(np.lexsort((shuffle, degree, priority))))
        usual = degree[chosen].mean()
        size = int(left.sum())
        # Neighbours of one priority, as on a map, fill in more with each round.
        crowded = (modest & ~chosen & (priority == priority[chosen].min())).any()
        if untried and crowded and size > _FEWEST_IN_FRONTS and usual > _WIDEST_ROUND:
            untried, rest = False, np.flatnonzero(left)
            if len(tail) < size * min(_SPARSE * size, _MOST_NEIGHBOURS) and (
                fronts := Fronts.of(_graph(tail, head, count)[rest][:, rest], _DENSE_WORK * size**3)
            ):
                in_fronts, budget = [*rounds, Round(rest[fronts.order], tail, head)], _FAVOUR * fronts.cost
        # Each unknown left to the dense part costs a pass over all the entries so far.
        end_of_chain = (
            chosen.sum() > 1 and usual < _NARROW and 4 * usual**2 < sum(len(r.rows) for r in rounds)
        )
        ended = _NEIGHBOURS_A_PIVOT * chosen.sum() < usual and not end_of_chain
        # Seconds, as `Pattern.cost` has them.
        budget -= 8e-9 * size**2 + 4e-9 * size * sum(len(r.rows) for r in rounds) if ended else 0
        if (budget := budget - 2e-9 * (degree[chosen] ** 2).sum()) < 0:
            return in_fronts, fronts
        if ended:
            break
        out, kept = chosen[tail], ~(chosen[tail] | chosen[head])
        rounds.append(Round(np.flatnonzero(chosen), tail[out], head[out]))
        left &= ~chosen
        if degree[chosen].max() < 2:
            tail, head = tail[kept], head[kept]
            continue
        star, others = (_graph(tail[which], head[which], count) for which in (out, kept))
        filled = (star.T @ star + others).tocoo()
        tail, head = (ends[filled.row != filled.col].astype(np.intp) for ends in (filled.row, filled.col))
    return rounds, None


def _graph(tail: Ints, head: Ints, count: int) -> "scipy.sparse.csr_array":
    return scipy.sparse.csr_array((np.ones(len(tail), bool), (tail, head)), (count, count))


def _both_ways(first: Ints, second: Ints, count: int) -> tuple[Ints, Ints]:
    if not len(first):
        return first, second
    edges = _graph(np.append(first, second), np.append(second, first), count).tocoo()
    return edges.row.astype(np.intp), edges.col.astype(np.intp)


def _independent_set(tail: Ints, head: Ints, left: Bools, rank: Ints) -> Bools:
    """Luby's algorithm: take each unknown that outranks its neighbours, strike those out, and repeat."""
    chosen, open_ = np.zeros(len(left), bool), left.copy()
    while open_.any():
        live = open_[tail] & open_[head]
        tail, head, winners = tail[live], head[live], open_.copy()
        winners[tail[rank[head] < rank[tail]]] = False
        chosen |= winners
        open_ &= ~winners
        open_[head[winners[tail]]] = False
    return chosen
