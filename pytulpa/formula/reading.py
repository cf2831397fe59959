"""Read one column of a DataFrame as a value, whatever its dtype."""

import datetime
import numbers
import unicodedata
import uuid
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError, InputTypeError, listing
from pytulpa.formula.values import Value, as_factor, in_days, number_label, relabel
from pytulpa.threads import BLOCK_SIZE, slices

_NUMBERS = (numbers.Real, Decimal)
_LOGICALS = (bool, np.bool_)
_SOURCES: dict[str, Any] = {
    "logical": _LOGICALS,
    "duration": (datetime.timedelta, np.timedelta64),
    "float32": np.float32,
    "number": (*_NUMBERS, *_LOGICALS),
    "date": (datetime.date, np.datetime64, pd.Period),
    "time": datetime.time,
    "interval": pd.Interval,
    "text": (str, uuid.UUID),
}
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\x00\x1a\xad\u200b\u200e\u200f\u2060\ufeff")


def read_column(column: pd.Series, as_levels: bool = False) -> Value:
    """Read a column. With `as_levels`, whole numbers become levels without passing through floats."""
    column = plain_column(column)
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        factor = Value("factor", column.array.codes.astype(np.intp), True, ordered=bool(dtype.ordered))
        factor = replace(
            factor, source=source_of(dtype.categories), zone=getattr(dtype.categories, "tz", None)
        )
        return relabel(factor, category_labels(dtype.categories))
    if isinstance(dtype, pd.PeriodDtype):
        return read_column(column.dt.to_timestamp())
    if dtype.kind in "iu" and as_levels:
        return _sorted_levels(column, "number")
    if dtype.kind in "biu":
        kind = "logical" if dtype.kind == "b" else "number"
        return Value(kind, column.to_numpy(dtype=float, na_value=np.nan), True, source=kind)
    if dtype.kind == "f":
        return _read_floats(column, as_levels)
    if dtype.kind == "m":
        days = (column / pd.Timedelta(days=1)).to_numpy(dtype=float, na_value=np.nan)
        return Value("number", days, True, source="duration")
    if dtype.kind == "M":
        return _read_dates(column)
    return _read_objects(column, as_levels)


def plain_column(column: pd.Series) -> pd.Series:
    """Give Arrow's dictionaries, and moments that are objects in one zone, pandas' own types."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind == "O" and hasattr(dtype.pyarrow_dtype, "ordered"):
        return column.array.__arrow_array__().to_pandas().rename(column.name).set_axis(column.index)
    if dtype == np.dtype(object) and pd.api.types.infer_dtype(column) == "datetime":
        return column.infer_objects()
    return column


def source_of(distinct: Any) -> str:
    """Say what kind of thing a column's distinct values are. If they differ in kind it is "mixed"."""
    if distinct.dtype == np.float32:
        return "float32"
    types = set(map(type, distinct.tolist())) or {float}
    return next(
        (name for name, kinds in _SOURCES.items() if all(issubclass(t, kinds) for t in types)), "mixed"
    )


def _sorted_levels(column: pd.Series, source: str) -> Value:
    codes, distinct = pd.factorize(column, sort=True)
    label: Any = (lambda item: str(int(item))) if source == "number" else str
    return Value("factor", codes, True, tuple(map(label, distinct.tolist())), source=source)


def _float_type(dtype: Any) -> np.dtype[Any]:
    return np.dtype(getattr(dtype, "numpy_dtype", None) or getattr(dtype, "subtype", dtype))


def _read_floats(column: pd.Series, as_levels: bool) -> Value:
    stored, data = _float_type(column.dtype), column.to_numpy(dtype=float, na_value=np.nan)
    if as_levels and (rounded := has_lost_digits(column)).any():
        raise InputError(
            f"Column {column.name!r} holds codes such as {data[rounded][0]:.0f}, which are too long for its "
            f"type, {stored.name}, so different codes may have become one. Read it as text or as "
            'dtype="Int64", which keeps every digit beside missing values.'
        )
    if stored.itemsize >= 8:
        return Value("number", data, True, source="number")
    shown = [_shown_decimals(data[rows], stored) for rows in slices(len(data), BLOCK_SIZE // 4)]
    return Value("number", np.concatenate([data[:0], *shown]), True, source=stored.name)


def has_lost_digits(column: pd.Series) -> Bools:
    """Flag the floats that lie beyond the last exact whole number, and use all their type's digits."""
    stored, data = _float_type(column.dtype), column.to_numpy(dtype=float, na_value=np.nan)
    limits = np.finfo(stored)
    flagged = np.abs(data) >= 2.0 ** (limits.nmant + 1)
    codes, distinct = pd.factorize(data[flagged])
    round_numbers = np.array([f"{code:.{limits.precision}g}" for code in distinct], float).astype(stored)
    flagged[flagged] = (round_numbers != distinct)[codes]
    return flagged


def _shown_decimals(data: Floats, stored: np.dtype[Any]) -> Floats:
    """Give the shortest decimals that round to these short floats: 0.1, not 0.10000000149."""
    result, left = data.copy(), np.flatnonzero(np.isfinite(data) & (data != 0))
    exponents = np.floor(np.log10(np.abs(data[left]))).astype(np.intp)
    # Powers of ten are exact from 1 up, so each value is scaled by one of those in either direction.
    powers, fewest = 10.0 ** np.arange(64), np.finfo(stored).precision
    for digits in range(fewest, fewest + 4):
        places, values = digits - 1 - exponents, data[left]
        up, down = powers.take(places, mode="clip"), powers.take(-places, mode="clip")
        rounded = np.rint(values * up / down) * down / up
        with np.errstate(over="ignore"):
            unlike = np.flatnonzero(rounded.astype(stored) != values)
        result[left] = rounded
        left, exponents = left[unlike], exponents[unlike]
    return result


def _read_dates(column: pd.Series) -> Value:
    zone = getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None)
    moments = pd.DatetimeIndex(pd.to_datetime(column, utc=True))
    zone = moments.tz_convert(zone).tz if zone is not None else None
    return Value("date", in_days(moments.tz_localize(None)), True, source="date", zone=zone)


def _read_objects(column: pd.Series, as_levels: bool) -> Value:
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise _unreadable(column, "lists or other containers") from None
    items, source = distinct.tolist(), source_of(distinct)
    if source in ("time", "interval") or (as_levels and source == "number" and all(map(_is_exact, items))):
        return _sorted_levels(column, source)
    if source in ("logical", "float32", "number"):
        try:
            data = np.array([*items, np.nan], dtype=np.float32 if source == "float32" else float)[codes]
        except OverflowError:
            raise InputError(f"Column {column.name!r} holds numbers too large to compute with.") from None
        if source == "logical":
            return Value("logical", data, True, source=source)
        return _read_floats(pd.Series(data, name=column.name), as_levels)
    if source == "date":
        return _read_dates(_as_moments(column, items))
    if source == "duration":
        return read_column(pd.to_timedelta(column))
    types = set(map(type, items))
    if not all(issubclass(found, (str, uuid.UUID, *_NUMBERS, *_LOGICALS)) for found in types):
        raise _unreadable(column, f"values of type {listing(sorted(found.__name__ for found in types))}")
    return relabel(Value("text", codes, True, source=source), [tidy(_label(item)) or None for item in items])


def _is_exact(number: Any) -> bool:
    if isinstance(number, Decimal):
        return number.is_finite() and number == number.to_integral_value()
    return isinstance(number, numbers.Integral)


def _as_moments(column: pd.Series, distinct: list[Any]) -> pd.Series:
    """Objects can each have their own offset from UTC. If all are at midnight, they are days."""
    if any(isinstance(item, pd.Period) for item in distinct):
        return column.map(lambda item: getattr(item, "start_time", item))
    if all(isinstance(item, datetime.datetime) and item.time() == datetime.time() for item in distinct):
        return column.map(lambda item: item.replace(tzinfo=None), na_action="ignore")
    return column


def tidy(text: str) -> str:
    """Remove the differences that cannot be seen: stray spaces, and the ways to encode one accent."""
    if text.isascii() and text.isprintable():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE).strip())


def _label(item: Any) -> str:
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, _LOGICALS):
        return "TRUE" if item else "FALSE"
    if isinstance(item, numbers.Integral):
        return str(item)
    if isinstance(item, np.float32):
        return number_label(float(str(item)))
    return number_label(float(item)) if isinstance(item, _NUMBERS) else str(item)


def category_labels(categories: pd.Index) -> list[str]:
    if categories.dtype.kind in "fM":
        factor = as_factor(read_column(categories.to_series()))
        return [factor.levels[code] for code in factor.data]
    return [tidy(_label(item)) for item in categories.tolist()]


def _unreadable(column: pd.Series, what: str) -> InputTypeError:
    return InputTypeError(
        f"Column {column.name!r} holds {what}. A formula can use numbers, logicals, dates, text "
        "and Categoricals."
    )
