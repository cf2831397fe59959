"""The observations that a family scores, and a cache of what depends on them alone."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Rows:
    """Observations as a family scores them. They are reused, so what depends on them alone is cached.

    Each field is a column, (rows,), or None. A new one needs only its line here.
    """

    y: Floats
    weights: Floats  # the power of each row's density in the likelihood
    _: KW_ONLY
    trials: Floats | None = None
    precision: Floats | None = None  # divides each row's variance
    # A censored response is in (lower, upper], and y only stands in for it. In other rows the two are equal.
    lower: Floats | None = None
    upper: Floats | None = None
    # The row was recorded only because its response is in (lb, ub].
    lb: Floats | None = None
    ub: Floats | None = None
    unrounded_y: Floats | None = None  # kept by `astype`, since float32 rounds y to the ends of its support

    @property
    def precise_y(self) -> Floats:
        return self.y if self.unrounded_y is None else self.unrounded_y

    @property
    def size(self) -> Floats | None:
        """What else each row's distribution depends on: its trials or precision, and any truncation."""
        own = self.precision if self.trials is None else self.trials
        return own if self.lb is None or self.ub is None else joined_size(own, self.lb, self.ub)

    @property
    def censored(self) -> Bools:
        return np.zeros(len(self.y), bool) if self.lower is None else self.lower != self.upper

    @property
    def interval(self) -> tuple[Floats, Floats]:
        """`lower` and `upper`, which are both y where that was observed."""
        if self.lower is None or self.upper is None:
            return self.y, self.y
        return np.where(self.censored, self.lower, self.y), np.where(self.censored, self.upper, self.y)

    def describe(self) -> dict[str, str]:
        """A summary's lines on the rows that are censored or truncated."""
        lines, used = {}, self.weights > 0
        if self.lower is not None:
            right, left = self.upper == np.inf, (self.lower == -np.inf) & (self.upper != np.inf)
            kinds = {"right": right, "left": left, "interval": self.censored & ~right & ~left}
            counts = [f"{np.sum(own & used):,} {kind}" for kind, own in kinds.items() if (own & used).any()]
            lines["censored rows"] = ", ".join(counts) or "none"
        if self.lb is not None:
            bounded = np.isfinite(np.array([self.lb, self.ub])).any(axis=0)
            lines["truncated rows"] = f"{np.sum(bounded & used):,}"
        return lines

    def columns(self) -> dict[str, Floats]:
        """Those that these rows have, by name."""
        return {name: part for name in _COLUMNS if (part := getattr(self, name)) is not None}

    def with_columns(self, **columns: Any) -> "Rows":
        if "y" in columns:
            columns["unrounded_y"] = None
        return replace(self, **columns)

    def take(self, which: Any) -> "Rows":
        return Rows(**{name: column[which] for name, column in self.columns().items()})

    def joined(self, other: "Rows") -> "Rows":
        theirs = other.columns()
        return Rows(**{name: np.append(column, theirs[name]) for name, column in self.columns().items()})

    def astype(self, dtype: Any) -> "Rows":
        columns = self.columns() | {"y": self.precise_y}
        cast = {name: column.astype(dtype) for name, column in columns.items()}
        return Rows(**cast | {"unrounded_y": self.precise_y})

    def merged(self, group: Ints, first: Ints, pooled: bool = False) -> "Rows":
        """One row a group, with its total weight: its `first` member, or if `pooled` its weighted mean."""
        weights = np.bincount(group, self.weights).astype(float, copy=False)
        if not pooled:
            return self.take(first).with_columns(weights=weights)
        means = {name: np.bincount(group, self.weights * x) / weights for name, x in self.columns().items()}
        return Rows(**means | {"weights": weights})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_cache"}


_COLUMNS = tuple(field.name for field in fields(Rows))


def joined_size(own: Floats | None, lb: Floats, ub: Floats) -> Floats:
    """The size of truncated rows, (rows, 3)."""
    return np.column_stack([np.ones_like(lb) if own is None else own, lb, ub])


def split_size(size: Floats | None) -> tuple[Floats | None, Floats | None]:
    """The trials or precisions, and the truncation bounds as (2, rows)."""
    return (size, None) if size is None or size.ndim == 1 else (size[:, 0], size[:, 1:].T)


def per_rows(function: Callable[..., T]) -> Callable[..., T]:
    """Keep `function(rows, *hashable)` on the rows. Callers must not write into the result."""

    @functools.wraps(function)
    def cached(rows: Rows, *arguments: Any) -> T:
        cache, key = rows.__dict__.setdefault("_cache", {}), (function, *arguments)
        if key not in cache:
            cache[key] = function(rows, *arguments)
        return cache[key]

    return cached
