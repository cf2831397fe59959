"""A pointwise log-likelihood, stored or computed on demand, and read in checked blocks."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints
from pytulpa.criteria.inputs import as_labels, as_repeats, check_order, numeric_array
from pytulpa.errors import InputError, check_count, listing
from pytulpa.results import Layout, Result
from pytulpa.threads import BLOCK_SIZE, map_blocks, slices, thread_pool

R = TypeVar("R")

_BLOCKS_IN_A_CHUNK = 32
_LARGEST_MATRIX = 2**30  # elements: 8.6 GB


@dataclass(frozen=True, eq=False)
class _StoredColumns:
    matrix: Floats

    def __call__(self, columns: Ints) -> Floats:
        return self.matrix[:, columns]


@dataclass(frozen=True, repr=False, eq=False)
class LogLik(Result):
    """An [n_draws x n_obs] log-likelihood. Make one with `tulpa_loglik`.

    Attributes
    ----------
    get : callable
        Takes an array of 0-based column indices, and gives those columns.
    n_obs, n_draws : int
        The numbers of columns and rows.
    materialized : bool
        Whether the matrix is held in memory.
    index : pandas.Index
        A label for each column.
    repeats : ndarray or None
        How many observations each column stands for.
    """

    get: Callable[[Ints], Any]
    n_obs: int
    n_draws: int
    materialized: bool
    index: pd.Index
    repeats: Floats | None = None
    _thread_safe: bool = False

    @property
    def n_total(self) -> float:
        """Count the observations, repeats included. A whole number is an int."""
        if self.repeats is None:
            return self.n_obs
        total = float(self.repeats.sum())
        return int(total) if total.is_integer() else total

    @property
    def block_width(self) -> int:
        """Count the columns that one thread works on at a time."""
        return max(BLOCK_SIZE // self.n_draws, 1)

    def chunk_width(self, chunk_size: int | None = None) -> int:
        """Count the most columns to ask `get` for at once."""
        if chunk_size is None:
            return self.block_width * _BLOCKS_IN_A_CHUNK
        return check_count("chunk_size", chunk_size)

    def layout(self, digits: int) -> Layout:
        kept = "materialized" if self.materialized else "streaming"
        return [f"<tulpa_loglik: {self.n_draws} draws x {self.n_obs} observations ({kept})>"]

    def stream(
        self,
        work: Callable[[Floats, slice], R],
        collect: Callable[[R], object] | None = None,
        *,
        chunk_size: int | None = None,
        allow_impossible: bool = False,
    ) -> None:
        """Call ``work(block, columns)`` on threads, and `collect` on its results in column order.

        A block is (draws, columns), float64, and must not be written to. It is finite, unless
        `allow_impossible` lets -inf through. A column with no repeats arrives as zeros. `get` is never
        asked for more than `chunk_size` columns.
        """
        width, chunk = self.block_width, self.chunk_width(chunk_size)
        with thread_pool():
            for part in slices(self.n_obs, chunk):
                held = None if self._thread_safe else self._fetch(part)

                def run(within: slice, first: int = part.start, held: Floats | None = held) -> R:
                    columns = slice(first + within.start, first + within.stop)
                    block = self._fetch(columns) if held is None else held[:, within]
                    return work(self._checked(block, columns, allow_impossible), columns)

                for result in map_blocks(run, slices(part.stop - part.start, width)):
                    if collect is not None:
                        collect(result)

    def totals(self) -> Floats:
        """Sum the log-likelihood over the observations, repeats included: one value a draw."""
        total = np.zeros(self.n_draws)
        repeats = self.repeats
        self.stream(
            lambda block, columns: block.sum(axis=1) if repeats is None else block @ repeats[columns],
            lambda part: np.add(total, part, out=total),
        )
        return total

    def take(self, columns: Ints) -> "LogLik":
        """Give the log-likelihood of some columns."""
        return dataclasses.replace(
            self,
            get=lambda wanted: self._fetch(columns[wanted]),
            n_obs=len(columns),
            materialized=False,
            index=self.index[columns],
            repeats=None if self.repeats is None else self.repeats[columns],
        )

    def read(self, columns: slice | Ints) -> Floats:
        """Give some columns, checked as `stream` checks them."""
        return self._checked(self._fetch(columns), columns, allow_impossible=False)

    def _fetch(self, columns: slice | Ints) -> Floats:
        if isinstance(self.get, _StoredColumns):
            return self.get.matrix[:, columns]
        wanted = np.arange(columns.start, columns.stop) if isinstance(columns, slice) else columns.copy()
        shape = (self.n_draws, len(wanted))
        block = numeric_array("get(columns)", self.get(wanted))
        if block.shape != shape and (*block.shape, 1) != shape:
            raise InputError(
                f"The log-likelihood function must return [n_draws x columns asked for], here {shape}; "
                f"got shape {block.shape}. Check `n_draws`, and that draws are on the first axis."
            )
        return block.reshape(shape)

    def _checked(self, block: Floats, columns: slice | Ints, allow_impossible: bool) -> Floats:
        block = block.astype(float, copy=False)
        if self.repeats is not None and not self.repeats[columns].all():
            block = np.where(self.repeats[columns] > 0, block, 0.0)
        usable = block < np.inf if allow_impossible else np.isfinite(block)
        if usable.all():
            return block
        column, draw = np.argwhere(~usable.T)[0]
        value = block[draw, column]
        cause = (
            "A draw under which the data are impossible cannot come from this model's posterior: "
            "compute the density on the log scale, so that it does not underflow."
            if value == -np.inf
            else "Drop missing observations, and check the density at that draw."
        )
        label = listing(self.index[columns][column : column + 1].tolist())
        raise InputError(
            f"The log-likelihood is {'NaN' if np.isnan(value) else value} for observation {label} "
            f"at draw {draw}. {cause}"
        )


def tulpa_loglik(
    x: Any,
    n_obs: int | None = None,
    n_draws: int | None = None,
    *,
    index: Any = None,
    repeats: Any = None,
    thread_safe: bool = False,
) -> LogLik:
    """Wrap a pointwise log-likelihood, so that criteria can read it a block of columns at a time.

    R counterpart: ``tulpa_loglik``.

    Parameters
    ----------
    x : array-like (n_draws, n_obs), or callable
        The matrix, which is not copied, or a function that takes an array of 0-based column indices
        and returns those columns. With a function, the whole matrix never has to exist.
    n_obs, n_draws : int, optional
        The matrix's shape. A function needs both.
    index : sequence (n_obs,), optional
        Labels for the observations. By default a DataFrame's column labels, or else positions.
    repeats : array-like (n_obs,), optional
        Frequency weights. `x` holds the density of one repeat, and the column stands for this many
        observations. Criteria and their standard errors equal those of the expanded data.
    thread_safe : bool
        Whether the function may be called from several threads at once.

    Returns
    -------
    LogLik

    Examples
    --------
    >>> import numpy as np
    >>> from pytulpa import tulpa_loglik
    >>> y, mu = np.array([0.5, 1.0, 2.0]), np.linspace(0.5, 1.5, 100)
    >>> tulpa_loglik(lambda j: -0.919 - (y[j] - mu[:, None]) ** 2 / 2, n_obs=3, n_draws=100)
    <tulpa_loglik: 100 draws x 3 observations (streaming)>
    """
    if isinstance(x, LogLik):
        source = x
    elif callable(x):
        if n_obs is None or n_draws is None:
            raise InputError("A log-likelihood function needs its shape: tulpa_loglik(f, n_obs=, n_draws=).")
        n_obs, n_draws = check_count("n_obs", n_obs), check_count("n_draws", n_draws)
        source = LogLik(x, n_obs, n_draws, False, pd.RangeIndex(n_obs), None, bool(thread_safe))
    else:
        source = _stored(x)
    for name, stated in (("n_obs", n_obs), ("n_draws", n_draws)):
        if stated is not None and check_count(name, stated) != source[name]:
            raise InputError(
                f"`{name}` is {stated}, but the log-likelihood has {source.n_draws} draws (rows) and "
                f"{source.n_obs} observations (columns)."
            )
    if index is not None:
        source = dataclasses.replace(source, index=as_labels("index", index, source.n_obs))
    if repeats is not None:
        check_order("repeats", repeats, source.index)
        source = dataclasses.replace(source, repeats=as_repeats(repeats, source.n_obs))
    return source


def _stored(x: Any) -> LogLik:
    matrix = numeric_array("log_lik", x)
    if matrix.ndim != 2 or not matrix.size:
        fix = " Stack the chains first: x.reshape(-1, x.shape[-1])." if matrix.ndim == 3 else ""
        raise InputError(
            f"The log-likelihood must be an [n_draws x n_obs] matrix; got shape {matrix.shape}.{fix}"
        )
    n_draws, n_obs = matrix.shape
    index = x.columns if isinstance(x, pd.DataFrame) else pd.RangeIndex(n_obs)
    return LogLik(_StoredColumns(matrix), n_obs, n_draws, True, index, None, True)


def loglik_matrix(x: Any) -> Floats:
    """Check a matrix or `LogLik`, and return it as (draws, observations), each column times its repeats.

    -inf passes, since held-out data can be impossible under a draw. NaN and +inf do not.
    """
    source = tulpa_loglik(x)
    if isinstance(source.get, _StoredColumns) and source.repeats is None:
        source.stream(lambda block, columns: None, allow_impossible=True)
        return source.get.matrix.astype(float, copy=False)
    size = source.n_draws * source.n_obs
    if size > _LARGEST_MATRIX:
        raise InputError(
            f"{source.n_draws:,} draws by {source.n_obs:,} observations would take {8e-9 * size:.1f} GB, "
            f"above the limit of {8e-9 * _LARGEST_MATRIX:.1f} GB. Ask for fewer draws, or call wbic, waic "
            "or loo directly: they work in blocks."
        )
    matrix = np.empty((source.n_draws, source.n_obs))
    repeats = np.ones(source.n_obs) if source.repeats is None else source.repeats
    source.stream(
        lambda block, columns: np.multiply(block, repeats[columns], out=matrix[:, columns]),
        allow_impossible=True,
    )
    return matrix
