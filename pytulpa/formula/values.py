"""What an expression evaluates to, and R's conversions between the kinds."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.errors import listing
from pytulpa.formula.collation import english_order
from pytulpa.formula.syntax import format_number

MAX_CONSTANT_LENGTH = 10_000
MAX_CROSSED = 50  # factors whose combinations are labelled. The work grows with the square of this
_MAX_DAYS = 2_900_000  # the year 9909


class Unusable(Exception):
    """A value does not suit its use. The evaluator adds the place in the formula."""


@dataclass(frozen=True, eq=False)
class Contrast:
    """How a factor is to be coded."""

    name: str  # treatment, sum, helmert, poly, SAS, sdif, or matrix
    base: int | str = 1  # the reference level of treatment contrasts: a position from 1, or a label
    matrix: Floats | None = None
    labels: tuple[str, ...] = ()  # of the matrix's columns
    how_many: int | None = None
    numbered: bool = False  # whether columns are named by the position of their level


@dataclass(frozen=True, eq=False)
class Value:
    """A vector or matrix: one row for each row of the data, or else a constant."""

    kind: str  # number, date (in days), logical (0 or 1), text, factor or contrast
    data: Floats  # NaN if missing; for text and factors, codes into `levels` and -1 if missing
    per_row: bool = False
    levels: tuple[str, ...] = ()  # distinct, and in no particular order for text
    ordered: bool = False
    labels: tuple[str, ...] = ()  # a matrix's column names
    contrast: Contrast | None = None
    undefined: Bools | None = None  # the rows that are missing through a fault, such as log(-1)
    source: str = "text"  # of a column: what its cells were, such as "number", "float32" or "duration"
    zone: datetime.tzinfo | None = None  # of dates

    @property
    def has_levels(self) -> bool:
        return self.kind in ("text", "factor")

    def missing(self) -> Bools:
        missing: Any = self.data < 0 if self.has_levels else np.isnan(self.data)
        return missing.any(axis=1) if missing.ndim == 2 else missing

    def take(self, rows: Any) -> "Value":
        return replace(self, data=self.data[rows], undefined=None)


def constant(item: Any, kind: str = "number") -> Value:
    if isinstance(item, str):
        return Value("text", np.zeros(1, dtype=np.intp), levels=(item,))
    return Value(kind, np.array(item, dtype=float, ndmin=1))


def derived(data: Any, *sources: Value, kind: str = "number") -> Value:
    """Wrap numbers that were computed element by element from `sources`."""
    data = np.asarray(data, dtype=float)
    labels = next((source.labels for source in sources if source.data.shape[1:] == data.shape[1:]), ())
    return Value(kind, data, any(each.per_row for each in sources), labels=labels)


def logical(truth: Bools, missing: Any, *sources: Value) -> Value:
    return derived(np.where(missing, np.nan, truth), *sources, kind="logical")


def numbers(value: Value) -> Floats:
    if value.has_levels:
        what = "text" if value.kind == "text" else "a factor"
        raise Unusable(f"it needs numbers, and got {what}: {listing(odd_first(value.levels), 5)}")
    if value.kind == "contrast":
        raise Unusable("a contrast can only be given to C()")
    return value.data


def odd_first(levels: Iterable[str]) -> list[str]:
    """Put the levels that cannot be read as numbers first, since those are what a user has to fix."""
    text = pd.Series(list(levels), dtype=object)
    readable = pd.to_numeric(text, errors="coerce").notna()
    return [*text[~readable], *text[readable]]


def vector(value: Value) -> Floats:
    """Give the numbers of a vector, or of a matrix with one column."""
    data = numbers(value)
    if data.ndim == 2 and data.shape[1] != 1:
        raise Unusable(f"it needs one column, and got {data.shape[1]}")
    return data.reshape(len(data))


def aligned(*arrays_of: Value) -> list[Floats]:
    """Give the data of values in shapes that broadcast. Only single values are recycled."""
    lengths = {len(value.data) for value in arrays_of if not value.per_row} - {1}
    widths = {value.data.shape[1] for value in arrays_of if value.data.ndim == 2}
    if len(lengths) + any(value.per_row for value in arrays_of) > 1 or len(widths - {1}) > 1:
        raise Unusable("its parts differ in length. To test against several values, use %in%")
    return [value.data[:, None] if widths and value.data.ndim == 1 else value.data for value in arrays_of]


def aligned_numbers(*values: Value) -> list[Floats]:
    for value in values:
        numbers(value)
    return aligned(*values)


def constants(value: Value, argument: str) -> Floats:
    if value.per_row or value.has_levels or not value.data.size or np.isnan(numbers(value)).any():
        raise Unusable(f"`{argument}` must be given as numbers, not as a column, text or NA")
    return value.data.ravel()


def scalar(value: Value, argument: str) -> float:
    data = constants(value, argument)
    if len(data) != 1:
        raise Unusable(f"`{argument}` must be one number; got {len(data)}")
    return float(data[0])


def whole(value: Value, argument: str, least: int, most: int) -> int:
    number = scalar(value, argument)
    if not least <= number <= most or number % 1:
        raise Unusable(f"`{argument}` must be a whole number from {least} to {most:,}; got {number:g}")
    return int(number)


def flag(value: Value | None, argument: str, default: bool = False) -> bool:
    return default if value is None else bool(scalar(value, argument))


def strings(value: Value, argument: str) -> list[str]:
    text = as_factor(value)
    if value.per_row or text.missing().any():
        raise Unusable(f"`{argument}` must be given as values, not as a column or NA")
    return [text.levels[code] for code in text.data]


def string(value: Value, argument: str) -> str:
    found = strings(value, argument)
    if len(found) != 1:
        raise Unusable(f"`{argument}` must be one value; got {len(found)}")
    return found[0]


def number_label(number: Any) -> str:
    """Name a number as a level. Whole numbers are written in full, so that 4 and 4.0 are one level."""
    if isinstance(number, int) or (abs(number) < 2.0**63 and number % 1 == 0):
        return str(int(number))
    return format_number(number)


def in_days(moments: pd.DatetimeIndex) -> Floats:
    return (moments.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def as_moments(days: Floats) -> pd.DatetimeIndex:
    """Undo `in_days`, to the millisecond."""
    return pd.DatetimeIndex(np.rint(days * 86_400_000).astype("datetime64[ms]"))


def _date_labels(days: Floats, zone: datetime.tzinfo | None) -> list[str]:
    """Name dates by their own clock. An hour that it shows twice, as summer time ends, has its offset too."""
    far = np.abs(days) > _MAX_DAYS
    shown, offsets = as_moments(np.where(far, 0, days)), np.full(len(days), "", object)
    if zone is not None:
        moments = shown.tz_localize("UTC").tz_convert(zone)
        shown = moments.tz_localize(None)
        twice = shown.tz_localize(zone, ambiguous="NaT").isna()
        offsets[twice] = moments[twice].strftime("%z")
    texts = np.datetime_as_string(shown.to_numpy(), unit="auto").tolist()
    return [
        number_label(day) if too_far else text.replace("T", " ") + offset
        for day, too_far, text, offset in zip(days.tolist(), far, texts, offsets, strict=True)
    ]


def lookup(table: Any, codes: Ints, missing: Any = -1) -> Any:
    """Give ``table[codes]``, with `missing` for the code -1."""
    return np.array([*table, missing])[codes]


def relabel(value: Value, labels: Sequence[str | None]) -> Value:
    """Rename each level. Levels that get one name merge, and those that get None become missing."""
    levels = tuple(label for label in dict.fromkeys(labels) if label is not None)
    if len(levels) == len(labels):
        return replace(value, levels=levels)
    places = {label: place for place, label in enumerate(levels)}
    codes = lookup([-1 if label is None else places[label] for label in labels], value.data)
    return replace(value, data=codes, levels=levels)


def with_levels(value: Value, levels: Sequence[str]) -> Value:
    """Recode to `levels`, matching by label. Other labels become missing."""
    if value.levels == tuple(levels):
        return value
    places = {label: place for place, label in enumerate(levels)}
    codes = lookup([places.get(label, -1) for label in value.levels], value.data)
    return replace(value, data=codes, levels=tuple(levels))


def used_levels(value: Value) -> tuple[str, ...]:
    counts = np.bincount(value.data + 1, minlength=len(value.levels) + 1)[1:]
    return tuple(label for label, count in zip(value.levels, counts.tolist(), strict=True) if count)


def extend_levels(value: Value, known: Sequence[str]) -> Value:
    """Recode to the `known` levels, followed by any others that occur."""
    return with_levels(value, tuple(dict.fromkeys((*known, *used_levels(value)))))


def as_factor(value: Value) -> Value:
    """Turn any vector into a factor, its levels sorted."""
    if value.kind == "factor":
        return value
    if value.kind == "text":
        return replace(with_levels(value, sorted(value.levels, key=english_order)), kind="factor")
    data = vector(value)
    if value.kind == "logical":
        codes = np.where(np.isnan(data), -1, data).astype(np.intp)
        return Value("factor", codes, value.per_row, ("FALSE", "TRUE"), source="logical")
    codes, distinct = pd.factorize(data, sort=True)
    labels = (
        _date_labels(distinct, value.zone) if value.kind == "date" else map(number_label, distinct.tolist())
    )
    return relabel(Value("factor", codes, value.per_row, source=value.source, zone=value.zone), list(labels))


def as_text(value: Value) -> Value:
    factor = value if value.has_levels else as_factor(value)
    return Value("text", factor.data, factor.per_row, factor.levels)


def common_levels(*values: Value) -> list[Value]:
    """Turn values into text with one set of codes."""
    texts = [as_text(value) for value in values]
    levels = tuple(dict.fromkeys(label for text in texts for label in text.levels))
    return [with_levels(text, levels) for text in texts]


def cross(factors: Sequence[Value], separator: str, first_fastest: bool = False) -> Value:
    """Give the factor of the combinations that occur, never listing those that do not."""
    step = -1 if first_fastest else 1
    codes, *others = np.broadcast_arrays(*aligned(*factors[::step]))
    parts = [(label,) for label in factors[::step][0].levels]
    for factor, other in zip(factors[::step][1:], others, strict=True):
        size, present = len(factor.levels), (codes >= 0) & (other >= 0)
        found, pairs = pd.factorize(codes[present] * size + other[present], sort=True)
        codes = np.full(len(codes), -1)
        codes[present] = found
        parts = [(*parts[pair // size], factor.levels[pair % size]) for pair in pairs.tolist()]
    crossed = Value("factor", codes, any(factor.per_row for factor in factors))
    return relabel(crossed, [separator.join(part[::step]) for part in parts])
