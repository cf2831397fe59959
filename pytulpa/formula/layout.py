"""Decide the columns of a linear predictor as R does, and have formulaic build the products."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, distinct_names
from pytulpa.errors import FormulaError, InputError, listing
from pytulpa.formula.contrasts import Coding, contrasts, dummies
from pytulpa.formula.functions.table import describe_rows
from pytulpa.formula.syntax import Node
from pytulpa.formula.terms import MAX_CELLS, MAX_COLUMNS, Terms
from pytulpa.formula.values import Contrast, Unusable, Value
from pytulpa.imports import importing
from pytulpa.memory import memory_limit, within_memory
from pytulpa.threads import slices

_BLOCK_CELLS = 1 << 21
_FEWEST_BLOCK_ROWS = 2048
_COPIES = 3  # of the model matrix: a Laplace fit peaks at 1.6, and samplers keep their own


@dataclass(frozen=True, eq=False)
class Part:
    """One variable as one term uses it."""

    variable: str
    suffixes: tuple[str, ...]
    coding: Coding | None  # None for numbers


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of one linear predictor."""

    names: tuple[str, ...]
    intercept: bool
    terms: tuple[tuple[Part, ...], ...]
    offsets: tuple[str, ...]

    @within_memory
    def matrix(self, values: Mapping[str, Value], index: pd.Index) -> Floats:
        """Build the columns from variables whose factors have their training levels."""
        rows, width = len(index), len(self.names)
        cells = rows * width
        most = MAX_CELLS if cells < _BLOCK_CELLS else int(min(MAX_CELLS, memory_limit() / (8 * _COPIES)))
        if cells > most:
            raise InputError(
                f"The model matrix would have {rows:,} rows and {width:,} columns, and the limit "
                f"{'is' if most == MAX_CELLS else 'in this much memory is'} {most:,} cells. "
                "For a factor with many levels, use a random effect: (1 | g)."
            )
        matrix = np.empty((rows, width), order="F")
        matrix[:, : self.intercept] = 1
        coded, targets, column = [], [], int(self.intercept)
        for term in self.terms:
            columns = matrix.T[column : column + _width(term)]
            column += len(columns)
            data, coding = values[term[0].variable].data, term[0].coding
            if len(term) > 1:
                coded.append(term)
                targets += list(columns)
            elif coding is None:
                # Numbers that stand alone are their own columns.
                columns[:] = data.T
            else:
                for block in slices(rows, max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // len(columns))):
                    columns[:, block] = coding.columns(data[block])
        if coded:
            _build_terms(coded, values, targets)
        if coded and not np.isfinite(matrix.sum()):
            overflow: Any = ~np.isfinite(matrix)
            if overflow.any():
                names = [name[:200] for name in itertools.compress(self.names, overflow.any(axis=0))]
                where = describe_rows(index, overflow.any(axis=1))
                raise InputError(f"The product {listing(names)} overflows in {where}. Rescale its columns.")
        return matrix

    def offset(self, values: Mapping[str, Value]) -> Floats | None:
        return np.sum([values[name].data for name in self.offsets], axis=0) if self.offsets else None


def _width(term: Iterable[Part]) -> int:
    return math.prod(len(part.suffixes) for part in term)


def _build_terms(terms: list[tuple[Part, ...]], values: Mapping[str, Value], targets: list[Floats]) -> None:
    """Fill `targets` with the terms' columns. formulaic looks finished factors up, and sees no user text."""
    with importing:
        from formulaic import ModelSpec, SimpleFormula
        from formulaic.materializers import FactorValues, PandasMaterializer
        from formulaic.parser.types import Factor, Term

    keys = {part: f"v{place}" for place, part in enumerate(dict.fromkeys(itertools.chain(*terms)))}
    lookups = [Term(Factor(keys[part], eval_method="lookup") for part in term) for term in terms]
    formula = SimpleFormula(lookups, _ordering="none")
    spec = ModelSpec(formula, ensure_full_rank=False, na_action="ignore", output="pandas")
    # Blocks keep formulaic's copies of each column small.
    rows, step = len(targets[0]), max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // len(targets))
    for start in range(0, rows, step):
        block, factors = slice(start, start + step), {}
        for part, key in keys.items():
            data = values[part.variable].data[block]
            columns = part.coding.columns(data) if part.coding else data.reshape(len(data), -1).T
            factors[key] = FactorValues(dict(enumerate(columns)), kind="numerical")
        no_columns = pd.DataFrame(index=pd.RangeIndex(min(step, rows - start)))
        built = PandasMaterializer(no_columns, context=factors).get_model_matrix(spec)
        for target, (_, column) in zip(targets, built.items(), strict=True):
            target[block] = column.to_numpy()


def plan_layout(terms: Terms, values: Mapping[str, Value]) -> Layout:
    """Choose dummies or contrasts for each factor of each term, and name the columns."""
    parts: dict[tuple[str, bool], Part] = {}
    earlier_terms_with = defaultdict[str, int](int)  # one bit for each term
    needs_constant = not terms.intercept
    planned, width = [], int(terms.intercept)
    for place, term in enumerate(terms.terms):
        row = []
        for node in term:
            full = False
            if values[node.text].has_levels:
                # R's rule: contrasts if the rest of the term is empty or lies within an earlier term.
                containing = -1
                for other in term:
                    containing &= -1 if other is node else earlier_terms_with[other.text]
                full, needs_constant = needs_constant or not containing, False
            if (node.text, full) not in parts:
                parts[node.text, full] = _part(node, values[node.text], full)
            row.append(parts[node.text, full])
        for node in term:
            earlier_terms_with[node.text] |= 1 << place
        planned.append(tuple(row))
        width += _width(row)
        if width > MAX_COLUMNS:
            raise _too_wide(term[0], ":".join(node.text for node in term))
    names = ["(Intercept)"] if terms.intercept else []
    for used in planned:
        labels = ([part.variable + suffix for suffix in part.suffixes] for part in reversed(used))
        names += (":".join(reversed(product)) for product in itertools.product(*labels))
    return Layout(
        distinct_names(names), terms.intercept, tuple(planned), tuple(node.text for node in terms.offsets)
    )


def _too_wide(node: Node, term: str) -> FormulaError:
    return node.error(
        f"With {term[:200]}, the formula has more than {MAX_COLUMNS:,} columns, which is the limit. "
        "For a factor with many levels, use a random effect: (1 | g)."
    )


def _part(node: Node, value: Value, full: bool) -> Part:
    if not value.has_levels:
        width = value.data.shape[1] if value.data.ndim == 2 else 1
        numbered = tuple(str(place + 1) for place in range(width))
        return Part(node.text, ("",) if width == 1 else value.labels or numbered, None)
    if len(value.levels) < 2:
        raise InputError(
            f"The factor {node.text} has only the level {listing(value.levels)} in the rows used, and "
            "needs two or more. Remove it from the formula."
        )
    if len(value.levels) > MAX_COLUMNS:
        raise _too_wide(node, f"the {len(value.levels):,} levels of {node.text}")
    contrast = value.contrast or Contrast("poly" if value.ordered else "treatment")
    try:
        coding = dummies(value.levels) if full else contrasts(value.levels, contrast)
    except Unusable as problem:
        raise node.error(f"Cannot code {node.text}: {problem}.") from None
    return Part(node.text, coding.suffixes, coding)
