"""The part of a table that a model needs. The rest may be private, so no copy of a fit carries it."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.formula.reading import category_labels, plain_column
from pytulpa.formula.structure import Structure
from pytulpa.formula.syntax import Node

_POSITIONS = ("as.numeric", "as.double", "float", "as.integer", "int")
_ORDERINGS = {"<", ">", "<=", ">="}
_KEEP_LEVELS = ("I", "as.factor", "relevel", "C", "interaction")


def without_unused_levels(frame: pd.DataFrame, structure: Structure) -> pd.DataFrame:
    """Drop the categories that no row has, unless the formula names them or counts their positions."""
    nodes = [part for node in structure.expressions() for part in node.walk()]
    names = {node.value for node in nodes if node.kind == "name"}
    columns = {
        name: plain_column(frame[name])
        for name, dtype in frame.dtypes.items()
        if name in names and isinstance(dtype, pd.CategoricalDtype | pd.ArrowDtype) and frame[name].ndim == 1
    }
    categorical = {name for name, column in columns.items() if isinstance(column.dtype, pd.CategoricalDtype)}
    if not categorical:
        return frame
    named = {node.value if node.kind == "string" else node.text for node in nodes if node.kind != "name"}
    scales = {name for node in nodes for arg in _counted(node) for name in _level_sources(arg)}
    frame = frame.copy(deep=False)
    for name in categorical - scales:
        factor = columns[name].array
        unused = np.bincount(factor.codes.astype(np.intp) + 1, minlength=len(factor.categories) + 1)[1:] == 0
        if unused.any():
            unused &= [label not in named for label in category_labels(factor.categories)]
            frame[name] = factor.set_categories(factor.categories[~unused])
    return frame


def _counted(node: Node) -> tuple[Node, ...]:
    """Give the arguments whose levels' positions this expression may use."""
    if node.kind == "chain":
        return node.args if _ORDERINGS.intersection(node.tags) else ()
    if node.kind != "call":
        return ()
    function = node.value.rpartition(":")[2]
    by_number = any(part.kind == "number" for arg in node.args for part in arg.walk())
    return node.args if function in _POSITIONS or (function in ("relevel", "C") and by_number) else ()


def _level_sources(node: Node) -> Iterator[str]:
    """Name the columns whose unused levels reach the value of this expression."""
    if node.kind == "name":
        yield node.value
    elif node.kind == "paren" or (node.kind == "call" and node.value.rpartition(":")[2] in _KEEP_LEVELS):
        for arg in node.args:
            yield from _level_sources(arg)


def needed_table(
    frame: pd.DataFrame, structure: Structure, read: Iterable[str], only_removed: Iterable[str]
) -> pd.DataFrame:
    """Copy the columns that are `read`, and just the gaps of those that are `only_removed`."""
    read, only_removed = set(read), set(only_removed)
    columns = {
        name: _fresh(column) if name in read else np.where(column.isna(), np.nan, 0.0)
        for name, column in frame.items()
        if name in read or name in only_removed
    }
    table = pd.DataFrame(columns, pd.RangeIndex(len(frame)), copy=False).set_axis(needed_index(frame.index))
    return without_unused_levels(table, structure)


def needed_index(index: pd.Index) -> pd.Index:
    """Copy an index without the labels of rows that were filtered out of it. An ordered scale stays whole."""
    if isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()
        return index.set_levels([needed_index(level) for level in index.levels])
    if isinstance(index.dtype, np.dtype) or index.dtype.kind in "mM":
        return index
    values = _fresh(pd.Series(index.array))
    if isinstance(values.dtype, pd.CategoricalDtype) and not values.dtype.ordered:
        values = values.cat.remove_unused_categories()
    return pd.Index(values, name=index.name, tupleize_cols=False)


def _fresh(column: pd.Series) -> pd.Series:
    """Nullable and Arrow arrays keep the value that a missing one replaced, and Arrow's a slice's parent."""
    column = plain_column(column)
    values: Any = column.array
    if getattr(column.dtype, "na_value", None) is pd.NA or isinstance(column.dtype, pd.StringDtype):
        values = pd.array(column.to_numpy(object, na_value=None), column.dtype)
    return pd.Series(values, dtype=column.dtype, copy=False)
