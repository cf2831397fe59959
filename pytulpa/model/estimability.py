"""Which rows the fitted data can say anything about, once aliased columns have been dropped.

Dropping a column holds its coefficient at zero, which is one arbitrary choice among equally good ones. A row
is estimable if every choice gives it the same predictor: it is orthogonal to the null space of the fitted
rows (Searle, Linear Models, 1971, section 5.4). An empty cell of ``a * b`` is not.
"""

import weakref
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.families.base import Family
from pytulpa.formula.design import Design
from pytulpa.linalg.geometry import Geometry
from pytulpa.model.block import Block
from pytulpa.threads import thread_pool

_TOLERANCE = 1e-9  # of the terms that should cancel; a hundred times that at which columns count as aliased


@dataclass(frozen=True, eq=False)
class NullSpace:
    """The combinations of a part's columns, and then the constant, that are zero in every fitted row."""

    basis: Floats  # (columns + 1, dropped columns)
    slack: Floats  # (dropped columns,): how far from zero rounding can leave each

    @classmethod
    def of(cls, matrix: Floats, kept: Ints, weights: Floats, with_constant: bool) -> "NullSpace":
        """`with_constant` says that the model has a constant beside the `kept` columns, as cutpoints are."""
        used, width = weights > 0, matrix.shape[1]
        geometry = Geometry.of(matrix, used.astype(float))
        root = np.column_stack([geometry.columns, geometry.constant])
        sizes = np.linalg.norm(root, axis=0)
        spanning = np.append(kept, width) if with_constant else kept
        dropped, units = np.setdiff1d(np.arange(width), kept), np.where(sizes > 0, sizes, 1)[spanning]
        basis = np.zeros((width + 1, len(dropped)))
        basis[dropped, np.arange(len(dropped))] = 1
        basis[spanning] = -np.linalg.lstsq(root[:, spanning] / units, root[:, dropped], 0)[0] / units[:, None]
        left = np.abs(matrix @ basis[:-1] + basis[-1])[used].max(axis=0)
        return cls(basis, 2 * left + _TOLERANCE * sizes[dropped])

    def estimable(self, rows: Floats, constant: float = 1.0) -> Bools:
        """Flag the estimable rows of (rows, columns). For differences between rows, `constant` is zero."""
        of_columns, of_constant = self.basis[:-1], constant * self.basis[-1]
        terms = np.abs(rows) @ np.abs(of_columns) + np.abs(of_constant)
        return np.asarray(
            (np.abs(rows @ of_columns + of_constant) <= self.slack + _TOLERANCE * terms).all(axis=1)
        )


class Fitted(Protocol):
    """What is needed of a regression model."""

    @property
    def design(self) -> Design: ...
    @property
    def blocks(self) -> tuple[Block, ...]: ...
    @property
    def family(self) -> Family: ...


_known: weakref.WeakKeyDictionary[Fitted, dict[str, NullSpace]] = weakref.WeakKeyDictionary()


def null_spaces(model: Fitted) -> dict[str, NullSpace]:
    """Give the null space of each part that lost a column. Each costs a pass over the rows, made once."""
    if model not in _known:
        found, design = {}, model.design
        # Not the rows' weights: a refit that leaves rows out keeps their columns, with their priors.
        weights = np.ones(len(design.index)) if design.weights is None else design.weights
        for part, kept in {block.predictor.part: block.kept for block in model.blocks}.items():
            columns, absorbed = design.parts[part], part == "mu" and model.family.absorbs_intercept
            if len(kept) + (absorbed and "(Intercept)" in columns.names) < len(columns.names):
                with thread_pool(1):
                    found[part] = NullSpace.of(columns.matrix, kept, weights, absorbed)
        _known[model] = found
    return _known[model]


def inestimable(model: Fitted, design: Design, parts: Collection[str] | None = None) -> Bools:
    """Flag the complete rows of `design` at which one of the `parts`, by default any, cannot be estimated."""
    flagged = np.zeros(len(design.index), bool)
    if design is model.design and (design.weights is None or design.weights.all()):
        return flagged
    for part, space in null_spaces(model).items():
        if parts is None or part in parts:
            flagged |= ~space.estimable(design.parts[part].matrix)
    return flagged if design.incomplete is None else flagged & ~design.incomplete
