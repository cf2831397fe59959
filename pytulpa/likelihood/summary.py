"""One pass over tall data: Taylor's sums, and a sample of rows for their remainder. Summaries add.

Rows are drawn by priority sampling (Duffield, Lund and Thorup 2007), so that the samples of separate blocks
merge into one of the whole table, and a smaller sample is part of a larger.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.families.rows import Rows
from pytulpa.likelihood.predictor import LinearPredictor
from pytulpa.likelihood.taylor import Expansion, Taylor
from pytulpa.threads import SHORT_CALLS, map_blocks, slices

_BY_WEIGHT = 4  # one row in this many more is drawn by its weight alone, whatever the bounds say
_BLOCK_ROWS, _BLOCK_ENTRIES = 2**15, 2**18  # the most, for a block to stay in cache
_FEWEST_BLOCK_ROWS, _THINNING = 2**10, 64


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows whose weights are divided by their `chances` of being drawn."""

    predictor: LinearPredictor
    rows: Rows
    chances: Floats
    summed: Floats  # whether each is in the summary's sums


@dataclass(frozen=True, eq=False)
class Summary:
    """The sums over `n_rows` rows, and those of them that a sample of up to `capacity` can need."""

    capacity: int
    n_rows: int
    taylor: Taylor | None  # None for a pilot
    predictor: LinearPredictor
    rows: Rows
    bounds: Floats  # on each row's remainder; inf for one that is left out of the sums
    uniforms: Floats

    def __add__(self, other: "Summary") -> "Summary":
        if not (self.n_rows and other.n_rows):
            return self if self.n_rows else other
        ours, theirs = self.predictor, other.predictor
        predictor = LinearPredictor(
            tuple(map(_joined, ours.matrices, theirs.matrices)),
            tuple(map(_joined, ours.offsets, theirs.offsets)),
        )
        return Summary(
            self.capacity,
            self.n_rows + other.n_rows,
            self.taylor and other.taylor and self.taylor + other.taylor,
            predictor,
            self.rows.joined(other.rows),
            _joined(self.bounds, other.bounds),
            _joined(self.uniforms, other.uniforms),
        ).trimmed()

    def trimmed(self) -> "Summary":
        """Keep one more than the capacity, since the next priority gives the chances."""
        rules = zip((self.bounds, self.rows.weights), _counts(self.capacity), strict=True)
        wanted = np.zeros(len(self.bounds), bool)
        for sizes, count in rules:
            wanted[_highest(sizes / self.uniforms, count + 1)] = True
        kept = np.flatnonzero(wanted)
        return dataclasses.replace(
            self,
            predictor=self.predictor.take(kept),
            rows=self.rows.take(kept),
            bounds=self.bounds[kept],
            uniforms=self.uniforms[kept],
        )

    @property
    def n_left_out(self) -> int:
        """The rows that the sums leave out. Unless they are fewer than the capacity, some are lost."""
        return int(np.isinf(self.bounds).sum())

    def sample(self, size: int) -> Sample:
        """About `size` rows besides those left out of the sums. Those with the largest bounds are certain."""
        drawn, chances = np.zeros(len(self.bounds), bool), np.zeros(len(self.bounds))
        counts = _counts(min(size + self.n_left_out, self.capacity))
        for sizes, count in zip((self.bounds, self.rows.weights), counts, strict=True):
            priorities = sizes / self.uniforms
            threshold = -np.partition(-priorities, count)[count] if count < len(sizes) else -1.0
            drawn |= priorities > threshold
            chances = np.fmax(chances, sizes / threshold if threshold > 0 else priorities > threshold)
        rows, chances = self.rows.take(drawn), np.minimum(chances[drawn], 1)
        rows = rows.with_columns(weights=rows.weights / chances)
        return Sample(self.predictor.take(drawn), rows, chances, np.isfinite(self.bounds[drawn]))


@dataclass(frozen=True, eq=False)
class Request:
    """What one pass is to give. Without an `expansion` that is a pilot: rows drawn by weight, and no sums.

    With no `capacity` it is the gradient alone.
    """

    capacity: int
    seed: int
    expansion: Expansion | None = None

    def uniforms(self, key: int, count: int) -> Floats:
        """What one part's priorities are divided by, so never zero."""
        return 1 - np.random.default_rng([self.seed, key]).random(count)

    def __call__(self, predictor: LinearPredictor, rows: Rows, key: int = 0) -> Summary:
        """Summarise some rows. Each part of a table needs its own `key`, which seeds its draws."""
        if not rows.weights.all():
            predictor, rows = predictor.take(rows.weights > 0), rows.take(rows.weights > 0)
        count, taylor, bounds = predictor.n_rows, None, rows.weights
        if (expansion := self.expansion) is not None:

            def of_block(part: slice) -> tuple[Taylor, Floats]:
                own = predictor.take(part)
                if not self.capacity:
                    return expansion.slope(own, rows.take(part)), np.empty(0)
                return expansion.expand_and_bound(own, rows.take(part))

            length = np.clip(_BLOCK_ENTRIES // (predictor.size + 1), _FEWEST_BLOCK_ROWS, _BLOCK_ROWS)
            taylor, parts = expansion.zero(), [np.empty(0)]
            with np.errstate(all="ignore"):
                for terms, part in map_blocks(of_block, slices(count, int(length)), SHORT_CALLS):
                    taylor += terms
                    parts.append(part)
            taylor, bounds = expansion.finished(taylor) if self.capacity else taylor, np.concatenate(parts)
        own, uniforms = slice(len(bounds)), self.uniforms(key, len(bounds))
        return Summary(
            self.capacity, count, taylor, predictor.take(own), rows.take(own), bounds, uniforms
        ).trimmed()


def _counts(size: int) -> tuple[int, int]:
    """The rows to draw by their bounds, and by their weights."""
    return size, size // _BY_WEIGHT


def _highest(values: Floats, count: int) -> Ints:
    if count >= len(values):
        return np.arange(len(values))
    # A thinned copy gives a cut that about twice as many pass, which are then quick to rank.
    thinned = np.sort(values[::_THINNING])[-(2 * count // _THINNING + 8) :]
    if len(passed := np.flatnonzero(values >= thinned[0])) < count:
        passed = np.arange(len(values))
    return passed[np.argpartition(values[passed], -count)[-count:]]


def _joined(first: Any, second: Any) -> Any:
    return None if first is None else np.concatenate([first, second])
