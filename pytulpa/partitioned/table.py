"""Passes over a Dask table. Dask schedules them, and runs again whatever a lost worker held."""

import functools
import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from pytulpa.errors import TulpaError
from pytulpa.formula.frames import view_as_frame
from pytulpa.imports import importing
from pytulpa.threads import slices, thread_pool

BLOCK_ROWS = 2**18  # so that a task's temporaries stay small, however large its partition
_KEY_BITS = 20  # for a block's number within its partition
_FAN_IN = 8  # as in Dask's own reductions


class Adds(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


T = TypeVar("T", bound=Adds)


def empty_frame(table: Any) -> pd.DataFrame:
    """A Dask table's columns and types, which takes no pass."""
    return table._meta


def with_columns(table: Any, names: Collection[str]) -> Any:
    """Keep the columns that a formula knows by these names."""
    labels = zip(table.columns, view_as_frame(empty_frame(table)).columns, strict=True)
    return table[list(dict.fromkeys(label for label, name in labels if name in names))]


def stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join rows of several partitions as computing the table would, which unites their categories."""
    with importing:
        from dask.dataframe.dispatch import concat

    return concat(frames, uniform=True)


@dataclass(frozen=True, eq=False)
class Partitions:
    """Some columns of a Dask table. The others are never read, where its source can skip them."""

    source: Any  # with all its columns
    needed: Any

    @classmethod
    def of(cls, table: Any, names: Collection[str]) -> "Partitions":
        return cls(table, with_columns(table, names))

    def total(self, work: Callable[[pd.DataFrame, int], T], block_rows: int = BLOCK_ROWS) -> T | None:
        """Add up ``work(rows, key)`` over blocks of rows, in order. It is None if there are no rows.

        A block's `key` is its own, rises through the table, and is the same if a task is run again.
        """
        with importing:
            import dask

        # Dask fuses this with the read of each partition, so it cannot move one to another worker in between.
        shared = dask.delayed(_Work(work, block_rows))
        results = self.needed.map_partitions(_run, shared, meta=(None, object), enforce_metadata=False)
        level, add = results.to_delayed(), dask.delayed(added)
        count = len(level)
        while len(level) > 1:
            level = [add(*level[span]) for span in slices(len(level), _FAN_IN)]
        result = level[0].compute()
        if isinstance(result, _Refusal):
            # Dask may read several small partitions as one, so the count says which are meant.
            raise result.kind(f"In partition {result.partition} of 0 to {count - 1}: {result.message}")
        return result


class _Work:
    """Not a dataclass or a container, which Dask would take apart in search of its own collections."""

    def __init__(self, of_block: Callable[[pd.DataFrame, int], Any], block_rows: int) -> None:
        self.of_block, self.block_rows = of_block, block_rows


@dataclass(frozen=True)
class _Refusal:
    """Returned by a task and not raised, so that the user gets the first in the table, and gets it once."""

    kind: type[TulpaError]
    message: str
    partition: int


def _run(partition: pd.DataFrame, work: _Work, partition_info: dict[str, Any]) -> Any:
    total, number = None, partition_info["number"]
    try:
        with thread_pool(1), np.errstate(all="ignore"):
            frame = view_as_frame(partition)
            for place, rows in enumerate(slices(len(frame), work.block_rows)):
                total = added(total, work.of_block(frame.iloc[rows], (number << _KEY_BITS) + place))
    except TulpaError as error:
        return _Refusal(type(error), str(error).replace("`newdata`", "`data`"), number)
    return total


def added(*results: Any) -> Any:
    present = [result for result in results if result is not None]
    if refusals := [result for result in present if isinstance(result, _Refusal)]:
        return refusals[0]
    return functools.reduce(operator.add, present) if present else None
