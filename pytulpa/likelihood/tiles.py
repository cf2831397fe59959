"""The summed log-likelihood and its derivatives, a cache-sized tile at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.base import Family
from pytulpa.families.rows import Rows
from pytulpa.likelihood.predictor import LinearPredictor
from pytulpa.threads import BLOCK_SIZE, LONG_CALLS, SHORT_CALLS, map_blocks, slices

_ABSURD = 1e10  # coefficients beyond this cancel to noise in a count kernel, and hold no mass
_TILE_PARTICLES, _FEWEST_IN_A_TILE = 128, 16
_MOST_TILES_IN_A_TASK = 256  # so that Ctrl-C is prompt
_LONG_SUM = 64 * BLOCK_SIZE
_LEAST_TILES_TO_SHARE = 6  # with fewer, handing work to threads costs more than it saves


@dataclass(frozen=True, eq=False)
class _Tile:
    predictor: LinearPredictor
    rows: Rows
    unit_weights: bool


@dataclass(frozen=True, eq=False)
class Source:
    """Every row that counts, for the part of the log-likelihood that its kernel leaves out."""

    family: Family
    rows: Rows
    least_squares: bool = False  # the kernel is a sum of squares over phi
    _last: dict[bytes, Floats] = field(default_factory=dict)

    def constant(self, aux: Floats) -> Floats:
        if len(aux) > 1:
            return self.family.constant_sum(self.rows, aux)
        if (known := self._last.get(key := aux.tobytes())) is None:  # a held phi asks for it again and again
            self._last.clear()
            known = self._last[key] = self.family.constant_sum(self.rows, aux)
        return known


_TileWork = Callable[[_Tile, Floats, Floats], Floats]


def _even_slices(length: int, longest: int) -> list[slice]:
    return slices(length, math.ceil(length / math.ceil(length / longest)))


class Likelihood:
    """A family's log-likelihood. Tiles depend on the sizes alone, so sums never depend on threads.

    `rows` may be fewer than those of the `source`, with the same kernel. `coefficients` is (particles,
    predictor.size), and `aux` is as a family takes it.
    """

    def __init__(
        self, family: Family, predictor: LinearPredictor, rows: Rows, source: "Source | None" = None
    ) -> None:
        self.family, self.predictor, self.rows = family, predictor, rows
        self.source = source or Source(family, rows)
        self._tilings: dict[tuple[int, Any], list[_Tile]] = {}

    @property
    def cost(self) -> float:
        """Rough seconds a particle."""
        predictor, columns = self.predictor, sum(block[2].shape[1] for block in self.predictor.blocks)
        each_row = 3 if self.source.least_squares else 8 * len(predictor.matrices)
        return 1e-9 * predictor.n_rows * (each_row + columns / 15 + len(predictor.effects))

    def value(self, coefficients: Floats, aux: Floats) -> Floats:
        return self.kernel(coefficients, aux) + self.source.constant(aux)

    def with_weights(self, weights: Floats) -> "Likelihood":
        return Likelihood(self.family, self.predictor, self.rows.with_columns(weights=weights))

    def derivatives(self, eta: Floats, aux: Floats) -> tuple[Floats, Floats]:
        """Each row's weighted score and information, shaped as the family's."""
        information = self.family.information(eta, self.rows, aux) * self.rows.weights
        return self.family.score(eta.copy(), self.rows, aux) * self.rows.weights, information

    def kernel(self, coefficients: Floats, aux: Floats) -> Floats:
        total = self._sum(
            lambda tile, eta, aux: self.family.kernel_sum(eta, tile.rows, aux), coefficients, aux
        )
        if (
            self.family.discrete
            and not max(coefficients.max(initial=0), -coefficients.min(initial=0)) < _ABSURD
        ):
            total[np.abs(coefficients).max(axis=1) > _ABSURD] = np.nan
        return total

    def gradient(self, coefficients: Floats, aux: Floats, rough: bool = False) -> Floats:
        """In the coefficients, in single precision if `rough`."""

        def work(tile: _Tile, eta: Floats, aux: Floats) -> Floats:
            score = self.family.score(eta, tile.rows, aux)
            return tile.predictor.pull_back(score if tile.unit_weights else score * tile.rows.weights)

        dtype = np.float32 if rough else np.float64
        return self._sum(work, coefficients.astype(dtype, copy=False), aux.astype(dtype, copy=False))

    def aux_gradient(self, coefficients: Floats, aux: Floats, rough: bool = False) -> Floats:
        dtype = np.float32 if rough and not self.source.least_squares else np.float64
        total = self._sum(
            lambda tile, eta, aux: self.family.aux_score(eta, tile.rows, aux),
            coefficients.astype(dtype, copy=False),
            aux.astype(dtype, copy=False),
        )
        if self.source.least_squares:  # each row that compression removed had its own -log(phi) / 2
            return total - (self.source.rows.weights.sum() - self.rows.weights.sum()) / (2 * aux)
        return total

    def information(self, coefficients: Floats, aux: Floats) -> Floats:
        """Minus the Hessian in the fixed effects, (particles, fixed, fixed)."""

        def work(tile: _Tile, eta: Floats, aux: Floats) -> Floats:
            information = self.family.information(eta, tile.rows, aux) * tile.rows.weights
            return tile.predictor.pull_back_curvature(information)

        return self._sum(work, coefficients, aux)

    def _tiles(self, length: int, dtype: Any) -> list[_Tile]:
        length = min(length, self.predictor.n_rows)
        if (length, dtype) not in self._tilings:
            predictor, rows = self.predictor, self.rows
            if dtype != np.float64:
                predictor, rows = predictor.astype(dtype), rows.astype(dtype)
            self._tilings[length, dtype] = [
                _Tile(predictor.take(part), rows.take(part), bool((rows.weights[part] == 1).all()))
                for part in _even_slices(predictor.n_rows, length)
            ]
        return self._tilings[length, dtype]

    def _sum(self, work: _TileWork, coefficients: Floats, aux: Floats) -> Floats:
        count, depth = len(coefficients), len(self.predictor.matrices)
        across, size = 8 if count <= 8 else 32 if count <= 32 else _TILE_PARTICLES, BLOCK_SIZE
        if count * depth * self.predictor.n_rows >= _LONG_SUM:
            # Threads trade the interpreter lock at every call, which costs more than leaving the near cache.
            across, size = min(2 * across, count), 4 * size
        length = max(size // (across * depth), 128)
        if self.predictor.n_effects:  # every tile's gradient is as long as all the effects, so tiles are long
            across = min(count, 2 * _FEWEST_IN_A_TILE)
            length = max(2 * size // (depth * across), 4 * self.predictor.n_effects)
            size *= 2
        tiles = self._tiles(length, coefficients.dtype)
        tile_rows = depth * tiles[0].predictor.n_rows
        across = max(size // tile_rows, across)
        groups = _even_slices(count, across)
        if len(groups) * len(tiles) == 1:
            return work(tiles[0], tiles[0].predictor.evaluate(coefficients), aux).astype(float, copy=False)

        def run(task: tuple[slice, slice]) -> Floats:
            group, span = task
            scratch = np.empty(across * tile_rows, coefficients.dtype)
            own, own_aux = coefficients[group], aux if len(aux) == 1 else aux[group]
            parts = (work(tile, tile.predictor.evaluate(own, scratch), own_aux) for tile in tiles[span])
            return sum(parts, np.zeros(1))

        # Each finished task wakes this thread, which stalls a worker, so a long sum has few of them.
        n_tiles = len(tiles) * len(groups)
        in_a_task = min(math.ceil(n_tiles / 4), max(16, n_tiles // 16), _MOST_TILES_IN_A_TASK)
        spans = _even_slices(len(tiles), in_a_task)
        tasks = [(group, span) for span in spans for group in groups]
        share = n_tiles >= _LEAST_TILES_TO_SHARE
        held = LONG_CALLS if size > BLOCK_SIZE else SHORT_CALLS
        totals: list[Any] = [0.0] * len(groups)
        for number, part in enumerate(map_blocks(run, tasks, held) if share else map(run, tasks)):
            totals[number % len(groups)] += part
        return np.concatenate(totals)
