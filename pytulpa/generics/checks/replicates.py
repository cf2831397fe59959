"""Observed responses beside simulated ones, from a fit or from a matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints
from pytulpa.criteria.inputs import as_vector, numeric_array
from pytulpa.errors import InputError, InputTypeError, check_count
from pytulpa.fit_data import FitData, posterior_of, regression_of
from pytulpa.generics.comparison.scoring import labels_of
from pytulpa.generics.export.selection import cases_at
from pytulpa.generics.prediction.completed import completed_response
from pytulpa.generics.prediction.posterior import replicates
from pytulpa.generics.unseen import scored_weights
from pytulpa.model.regression import RegressionModel
from pytulpa.seeds import as_generator
from pytulpa.threads import slices

_MOST_REPEATS = 1_000_000  # past this many observations in all, weighted rows are sampled
CELLS = 2**23  # of draws by rows, held at one time


def rows_in_proportion(weights: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Each row as often as its weight says. Past `most`, or for fractions, a sample in proportion."""
    total = weights.sum()
    if (weights % 1 == 0).all() and total <= most:
        return np.repeat(np.arange(len(weights)), weights.astype(int))
    if (weights % 1 == 0).all() and total < 1e9:
        return np.sort(
            np.searchsorted(np.cumsum(weights), rng.choice(int(total), most, replace=False), "right")
        )
    count, order = min(max(round(total), np.count_nonzero(weights)), most), rng.permutation(len(weights))
    ends = np.cumsum(weights[order])
    return np.sort(order[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])])


def observations(model: RegressionModel, rng: np.random.Generator) -> Ints:
    """The row of each independent observation: a repeat if weights count those, and else the whole row."""
    counts = model.rows.weights / scored_weights(model)
    return rows_in_proportion(counts, max(_MOST_REPEATS, len(counts)), rng)


def other_response(fit: FitData, observed: Any, caller: str) -> Floats | None:
    """Read `observed` for the fitted rows. None means the fit's own response."""
    y = regression_of(fit, caller).rows.y
    if observed is None:
        return None
    values = as_vector("observed", labels_of(fit, "observed", observed), len(y), "row")
    return None if np.array_equal(values, y) else values


@dataclass(frozen=True, eq=False)
class Replicates:
    """`blocks` gives (some data sets, observations) until there have been `nsim`."""

    y: Floats
    index: pd.Index
    nsim: int
    blocks: Callable[[], Iterator[Floats]]

    @classmethod
    def of(cls, source: Any, observed: Any, nsim: int, seed: Any, caller: str) -> Self:
        if not isinstance(source, FitData):
            return cls._given(source, observed, caller)
        model, sample = regression_of(source, caller), posterior_of(source, caller).sample
        count, rng = check_count("nsim", nsim, 2, 1_000_000), as_generator(seed)
        other = other_response(source, observed, caller)
        rows = observations(model, rng) if other is None else np.arange(len(other))
        cases, chosen = cases_at(model, rows), np.arange(count) * len(sample) // count

        def blocks() -> Iterator[Floats]:
            for part in slices(count, CELLS // max(len(rows), sample.shape[1])):
                yield replicates(cases, sample[chosen[part]], rng)

        y = completed_response(model, rows, sample, rng) if other is None else other
        return cls(y, model.design.index[rows], count, blocks)

    @classmethod
    def _given(cls, source: Any, observed: Any, caller: str) -> Self:
        if np.ndim(source) != 2 or observed is None:
            raise InputTypeError(
                f"{caller}() needs a fit from tulpa(), or a matrix of simulated responses with `observed`; "
                f"got {type(source).__name__}{' without `observed`' * (np.ndim(source) == 2)}."
            )
        matrix, size = numeric_array("fit", source), np.size(observed)
        # Either way round is clear, unless it is square: simulate()'s table has a data set a column.
        if len(matrix) == size and (matrix.shape[1] != size or isinstance(source, pd.DataFrame)):
            matrix = matrix.T
        y = as_vector("observed", observed, matrix.shape[1], "simulated row")
        if len(matrix) < 2 or np.isnan(matrix).any():
            raise InputError(f"{caller}() needs two or more simulated data sets, with no missing values.")
        index = observed.index if isinstance(observed, pd.Series) else pd.RangeIndex(size)
        return cls(y, index, len(matrix), lambda: iter([matrix]))

    def statistic(self, of_each: Callable[[Floats], Any]) -> tuple[float, Floats]:
        """For the data, and for each simulated set. `of_each` reduces the last axis."""
        return float(of_each(self.y)), np.concatenate([of_each(block) for block in self.blocks()])
