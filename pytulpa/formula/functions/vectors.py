"""Functions that combine values and convert between their kinds."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from pytulpa.errors import listing
from pytulpa.formula.clocks import wall_clock
from pytulpa.formula.functions.operators import sequence, text_to_dates
from pytulpa.formula.functions.table import Call, function
from pytulpa.formula.terms import MAX_CELLS, MAX_COLUMNS
from pytulpa.formula.values import (
    MAX_CONSTANT_LENGTH,
    Unusable,
    Value,
    aligned_numbers,
    as_factor,
    as_text,
    common_levels,
    constant,
    cross,
    derived,
    logical,
    lookup,
    numbers,
    relabel,
    scalar,
    string,
    used_levels,
    whole,
)

_TRUTHS = {
    **dict.fromkeys(("TRUE", "True", "true", "T"), 1.0),
    **dict.fromkeys(("FALSE", "False", "false", "F"), 0.0),
}


@function("c", names_extra=True)
def combine(*values: Value) -> Value:
    if any(value.per_row for value in values):
        raise Unusable("c() joins constants, not columns. For a factor use C(x), and for a matrix cbind()")
    if sum(value.data.size for value in values) > MAX_CONSTANT_LENGTH:
        raise Unusable(f"it has more than {MAX_CONSTANT_LENGTH:,} values")
    if any(value.has_levels for value in values):
        texts = common_levels(*values)
        return replace(texts[0], data=np.concatenate([text.data for text in texts]))
    kinds = {value.kind for value in values}
    data = np.concatenate([numbers(value).ravel("F") for value in values])
    return constant(data, kinds.pop() if len(kinds) == 1 else "number")


@function("cbind", names_extra=True)
def cbind(call: Call, *values: Value) -> Value:
    arrays = [
        data.reshape(len(data), data.shape[1] if data.ndim == 2 else 1) for data in map(numbers, values)
    ]
    aligned_numbers(*(replace(value, data=data[:, 0]) for value, data in zip(values, arrays, strict=True)))
    width = sum(data.shape[1] for data in arrays)
    if width > MAX_COLUMNS or width * max(map(len, arrays)) > MAX_CELLS:
        raise Unusable(f"it has more than {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells, the limits")
    labels: list[str] = []
    for (tag, node), value, data in zip(call.extra, values, arrays, strict=True):
        if value.data.ndim == 2:
            labels += value.labels or [""] * data.shape[1]
        else:
            labels.append(tag or (node.value if node.kind == "name" else ""))
    per_row = any(value.per_row for value in values)
    rows = len(call.index) if per_row else max(map(len, arrays))
    matrix = np.hstack([np.broadcast_to(data, (rows, data.shape[1])) for data in arrays])
    return Value("number", matrix, per_row, labels=tuple(labels) if any(labels) else ())


@function("seq")
def seq(start: Value, to: Value, by: Value | None = None, length_out: Value | None = None) -> Value:
    first, last = scalar(start, "from"), scalar(to, "to")
    if length_out is None:
        return sequence(first, last, scalar(by, "by") if by else 1 if last >= first else -1)
    if by is not None:
        raise Unusable("give `by` or `length.out`, not both")
    return constant(np.linspace(first, last, whole(length_out, "length.out", 1, MAX_CONSTANT_LENGTH)))


@function("rev")
def rev(x: Value) -> Value:
    if x.per_row:
        raise Unusable("a column cannot be reversed")
    return x.take(slice(None, None, -1))


def _convert_text(x: Value, converted: list[float], wanted: str) -> Value:
    used = set(used_levels(x))
    if odd := [
        level for level, number in zip(x.levels, converted, strict=True) if np.isnan(number) and level in used
    ]:
        raise Unusable(f"{listing(odd, 5)} cannot be read as {wanted}")
    return Value("number", lookup(converted, x.data, np.nan), x.per_row)


@function("as.numeric", "as.double", "float")
def as_numeric(call: Call, x: Value) -> Value:
    if x.kind == "factor":
        call.require_known_levels(x)
        return Value("number", np.where(x.data < 0, np.nan, x.data + 1.0), x.per_row)
    if x.kind == "text":
        return _convert_text(
            x, pd.to_numeric(pd.Series(x.levels, dtype=object), errors="coerce").tolist(), "numbers"
        )
    data = numbers(x)
    return derived(data, x) if data.shape[1:] != (1,) else Value("number", data[:, 0], x.per_row)


@function("as.integer", "int")
def as_integer(call: Call, x: Value) -> Value:
    converted = as_numeric(call, x)
    return replace(converted, data=np.trunc(converted.data))


@function("as.logical", "bool")
def as_logical(x: Value) -> Value:
    if x.has_levels:
        x = _convert_text(x, [_TRUTHS.get(level, np.nan) for level in x.levels], "TRUE or FALSE")
    return logical(numbers(x) != 0, np.isnan(x.data), x)


@function("as.character", "str", as_levels=("x",))
def as_character(x: Value) -> Value:
    return as_text(x)


@function("as.Date")
def as_date(x: Value) -> Value:
    return text_to_dates(x) if x.has_levels else derived(np.floor(numbers(wall_clock(x))), x, kind="date")


@function("paste", as_levels=("...",))
def paste(*values: Value, sep: Value | None = None) -> Value:
    return as_text(cross([as_factor(value) for value in values], string(sep or constant(" "), "sep")))


@function("paste0", as_levels=("...",))
def paste0(*values: Value) -> Value:
    return paste(*values, sep=constant(""))


def _edit(x: Value, edit: Callable[[str], str]) -> Value:
    text = as_text(x)
    return relabel(text, [edit(level) for level in text.levels])


@function("tolower", as_levels=("x",))
def tolower(x: Value) -> Value:
    return _edit(x, str.lower)


@function("toupper", as_levels=("x",))
def toupper(x: Value) -> Value:
    return _edit(x, str.upper)


@function("trimws", as_levels=("x",))
def trimws(x: Value) -> Value:
    return _edit(x, str.strip)


@function("substr", as_levels=("x",))
def substr(x: Value, start: Value, stop: Value) -> Value:
    part = slice(whole(start, "start", 1, 10**9) - 1, whole(stop, "stop", 1, 10**9))
    return _edit(x, lambda level: level[part])


@function("nchar", as_levels=("x",))
def nchar(x: Value) -> Value:
    text = as_text(x)
    return Value("number", lookup(map(len, text.levels), text.data, np.nan), x.per_row)


@function("startsWith", as_levels=("x",))
def starts_with(x: Value, prefix: Value) -> Value:
    text, start = as_text(x), string(prefix, "prefix")
    return Value(
        "logical", lookup([level.startswith(start) for level in text.levels], text.data, np.nan), x.per_row
    )
