"""Tables, indexes and columns as parts of a document, with their types and levels."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.formula.needs import needed_index
from pytulpa.formula.reading import category_labels, has_lost_digits, source_of
from pytulpa.storage.archive import require
from pytulpa.storage.cells import pack_cell, pack_zone, read_cell, read_zone
from pytulpa.storage.plain import read_array, read_text

_PLAIN = "biufcmM"


def pack_table(table: pd.DataFrame) -> dict[str, Any]:
    columns = [{"name": name, **_pack_column(column)} for name, column in table.items()]
    return {"index": pack_index(table.index), "columns": columns}


def read_table(stored: dict[str, Any]) -> pd.DataFrame:
    index = read_index(stored["index"])
    columns = {read_text(part["name"]): _read_column(part) for part in stored["columns"]}
    lengths = {len(column) for column in columns.values()}
    require(lengths == {len(index)}, "a table's columns and index differ in length")
    return pd.DataFrame(columns, copy=False).set_axis(index)


def table_from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Rewrite the columns that a formula now reads otherwise, so that they give the numbers they gave."""
    table = read_table(stored)
    return pack_table(
        pd.DataFrame(
            {name: _from_format_1(column.reset_index(drop=True)) for name, column in table.items()}
        ).set_axis(table.index)
    )


def _from_format_1(column: pd.Series) -> pd.Series:
    """Format 1 read every clock as UTC, every float as a double, and any Categorical as levels."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        mixed = source_of(dtype.categories) == "mixed"
        labels = category_labels(dtype.categories) if mixed else _from_format_1(dtype.categories.to_series())
        if mixed or dtype.categories.dtype.kind in "fM":
            places, levels = pd.factorize(pd.Index(labels))
            codes = np.append(places, -1)[column.array.codes]
            return pd.Series(pd.Categorical.from_codes(codes, levels, dtype.ordered), column.index)
    elif dtype.kind == "f":
        column = column.astype(float)
        if has_lost_digits(column).any():
            cells = [int(x) if x.is_integer() else x for x in column.tolist()]
            return pd.Series(cells, column.index, dtype=object)
    elif any(getattr(cell, "tzinfo", None) for cell in column.dropna().iloc[:1]):
        return pd.to_datetime(column, utc=True)
    return column


def pack_index(index: pd.Index) -> dict[str, Any]:
    names = {"names": [pack_cell(name) for name in index.names]}
    if isinstance(index, pd.RangeIndex):
        return {**names, "range": [index.start, index.stop, index.step]}
    index = needed_index(index)
    if isinstance(index, pd.MultiIndex):
        levels = [_pack_column(level.to_series()) for level in index.levels]
        return {**names, "levels": levels, "codes": [np.asarray(codes) for codes in index.codes]}
    # Frequencies with a calendar of their own have no name that would restore them.
    named = index.dtype.kind in "mM" and getattr(index, "freq", None) is not None and _is_named(index.freq)
    values = _pack_column(pd.Series(index.array, dtype=index.dtype))
    return {**names, "values": values, "frequency": index.freqstr if named else None}


def _is_named(frequency: Any) -> bool:
    try:
        return pd.tseries.frequencies.to_offset(frequency.freqstr) == frequency
    except ValueError:
        return False


def read_index(stored: dict[str, Any]) -> pd.Index:
    names = [read_cell(name) for name in stored["names"]]
    if "range" in stored:
        return pd.RangeIndex(*stored["range"]).set_names(names)
    if "levels" in stored:
        codes = [read_array(codes, None, kinds="i") for codes in stored["codes"]]
        return pd.MultiIndex([_as_index(level) for level in stored["levels"]], codes, names=names)
    index = _as_index(stored["values"]).set_names(names)
    return index if stored["frequency"] is None else type(index)(index, freq=read_text(stored["frequency"]))


def _as_index(stored: dict[str, Any]) -> pd.Index:
    column = _read_column(stored)
    return pd.Index(column, dtype=column.dtype, tupleize_cols=False)


def _pack_column(column: pd.Series) -> dict[str, Any]:
    dtype, array = column.dtype, column.array
    if isinstance(dtype, np.dtype) and dtype.kind in _PLAIN:
        return {"type": "array", "values": column.to_numpy()}
    if isinstance(dtype, pd.SparseDtype):
        return _pack_column(column.sparse.to_dense())
    if isinstance(dtype, pd.CategoricalDtype):
        levels = _pack_column(dtype.categories.to_series())
        return {"type": "factor", "codes": array.codes, "levels": levels, "ordered": bool(dtype.ordered)}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"type": "zoned", "utc": array.tz_convert(None).to_numpy(), "zone": pack_zone(dtype.tz)}
    if isinstance(dtype, pd.PeriodDtype):
        return {"type": "period", "ordinals": array.asi8, "frequency": array.freqstr}
    if isinstance(dtype, pd.IntervalDtype):
        left, right = (_pack_column(side.to_series()) for side in (array.left, array.right))
        return {"type": "interval", "left": left, "right": right, "closed": array.closed}
    if dtype.kind in "biuf":
        values = column.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return {"type": "nullable", "values": values, "missing": column.isna().to_numpy()}
    if isinstance(dtype, pd.ArrowDtype):
        # Arrow's types become pandas' own, so that loading needs no pyarrow.
        return _pack_column(array.__arrow_array__().to_pandas())
    kind = "objects"
    if isinstance(dtype, pd.StringDtype):
        kind = "nullable text" if dtype.na_value is pd.NA else "text"
    distinct: dict[str, int] = {}
    codes = [distinct.setdefault(pack_cell(cell), len(distinct)) for cell in column.tolist()]
    return {
        "type": kind,
        "codes": np.array(codes, np.min_scalar_type(len(distinct))),
        "utf8": np.frombuffer("".join(distinct).encode(errors="surrogatepass"), np.uint8),
        "ends": np.cumsum([len(cell) for cell in distinct], dtype=np.int64),
    }


def _read_column(stored: dict[str, Any]) -> pd.Series:
    def vector(key: str, kinds: str) -> Any:
        return read_array(stored[key], None, kinds=kinds)

    kind = stored["type"]
    if kind == "array":
        return pd.Series(vector("values", _PLAIN))
    if kind == "factor":
        dtype = pd.CategoricalDtype(_as_index(stored["levels"]), stored["ordered"])
        return pd.Series(pd.Categorical.from_codes(vector("codes", "i"), dtype=dtype))
    if kind == "zoned":
        return pd.Series(vector("utc", "M")).dt.tz_localize("UTC").dt.tz_convert(read_zone(stored["zone"]))
    if kind == "period":
        return pd.Series(pd.arrays.PeriodArray(vector("ordinals", "i"), pd.PeriodDtype(stored["frequency"])))
    if kind == "interval":
        sides = _as_index(stored["left"]), _as_index(stored["right"])
        return pd.Series(pd.arrays.IntervalArray.from_arrays(*sides, stored["closed"]))
    if kind == "nullable":
        values = vector("values", "biuf")
        makers = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
        return pd.Series(
            makers.get(values.dtype.kind, pd.arrays.IntegerArray)(values, vector("missing", "b"))
        )
    text, ends = (
        vector("utf8", "u").tobytes().decode(errors="surrogatepass"),
        [0, *vector("ends", "i").tolist()],
    )
    require(ends == sorted(ends), "a column's texts overlap")
    distinct = np.fromiter((read_cell(text[a:b]) for a, b in itertools.pairwise(ends)), object)
    column = pd.Series(distinct[vector("codes", "u")], dtype=object)
    if kind == "text":
        return column.infer_objects()
    return column.astype({"objects": object, "nullable text": "string"}[kind])
