"""R's operators inside calls: double arithmetic, and logic in which NA means unknown."""

from dataclasses import replace

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.errors import listing, suggestion, warn
from pytulpa.formula.clocks import on_one_clock
from pytulpa.formula.collation import english_order
from pytulpa.formula.functions.table import Call
from pytulpa.formula.values import (
    MAX_CONSTANT_LENGTH,
    Unusable,
    Value,
    aligned,
    aligned_numbers,
    as_factor,
    common_levels,
    constant,
    cross,
    derived,
    logical,
    lookup,
    numbers,
    odd_first,
    scalar,
    vector,
    with_levels,
)

_ARITHMETIC = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}


def unary(symbol: str, value: Value) -> Value:
    data = numbers(value)
    if symbol == "!":
        return logical(data == 0, np.isnan(data), value)
    return derived(-data if symbol == "-" else data, value)


def binary(call: Call, symbol: str, left: Value, right: Value) -> Value:
    left, right = on_one_clock([left, right])
    if symbol in _ARITHMETIC:
        is_date = symbol in "+-" and (left.kind == "date") != (right.kind == "date")
        result = _ARITHMETIC[symbol](*aligned_numbers(left, right))
        value = derived(result, left, right)
        return replace(value, kind="date", zone=left.zone or right.zone) if is_date else value
    if symbol in _COMPARISONS:
        first, second = _comparable(call, symbol, left, right)
        return logical(_COMPARISONS[symbol](first, second), np.isnan(first) | np.isnan(second), left, right)
    if symbol == "%in%":
        return is_in(call, left, right)
    if symbol == ":":
        if left.has_levels and right.has_levels:
            return cross([as_factor(left), as_factor(right)], ":")
        start, stop = scalar(left, "from"), scalar(right, "to")
        return sequence(start, stop, 1 if stop >= start else -1)
    if symbol in ("&&", "||") and (left.per_row or right.per_row):
        raise Unusable(f"{symbol} takes single values. For columns, use {symbol[0]}")
    first, second = aligned_numbers(left, right)
    unknown = np.isnan(first) | np.isnan(second)
    if symbol[0] == "&":
        false = (first == 0) | (second == 0)
        return logical(~false, unknown & ~false, left, right)
    true = (np.abs(first) > 0) | (np.abs(second) > 0)
    return logical(true, unknown & ~true, left, right)


def sequence(start: float, stop: float, step: float) -> Value:
    steps = np.divide(stop - start, step) if stop != start else 0.0
    if not 0 <= steps < MAX_CONSTANT_LENGTH:
        raise Unusable(f"a sequence must have from 1 to {MAX_CONSTANT_LENGTH:,} values")
    return constant(start + step * np.arange(int(steps + 1e-10) + 1))


def is_in(call: Call, value: Value, table: Value) -> Value:
    if table.per_row:
        raise Unusable("the right side of %in% must be values, such as c(1, 2), not a column")
    value, table = _dates_for_text(value, table)
    if value.has_levels or table.has_levels:
        call.remember("checked", lambda: _query_absent(value, table))
        value, table = common_levels(value, table)
        return derived(np.isin(value.data, table.data), value, kind="logical")
    found = np.isin(vector(value), numbers(table)) | (value.missing() & table.missing().any())
    return Value("logical", found.astype(float), value.per_row)


def text_to_dates(value: Value) -> Value:
    try:
        moments = np.array([level.replace("/", "-") for level in value.levels], dtype="datetime64[s]")
        if not all(level[:4].isdigit() and level[4:5] in ("-", "/") for level in value.levels):
            raise ValueError
    except (ValueError, OverflowError):
        raise Unusable(f"dates must be written as 2024-01-31; got {listing(value.levels, 3)}") from None
    days = (moments - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    return Value("date", lookup(days, value.data, np.nan), value.per_row)


def _dates_for_text(left: Value, right: Value) -> tuple[Value, Value]:
    if left.kind == "date" and right.has_levels:
        return left, text_to_dates(right)
    if right.kind == "date" and left.has_levels:
        return text_to_dates(left), right
    return left, right


def _query_absent(left: Value, right: Value) -> None:
    """Warn of a comparison with a level that the column lacks, since it can never be true."""
    column, wanted = (left, right) if left.per_row else (right, left)
    if column.per_row and not wanted.per_row:
        levels, labels = as_factor(column).levels, as_factor(wanted)
        sought = [labels.levels[code] for code in labels.data if code >= 0]
        if sought and set(sought).isdisjoint(levels):
            warn(
                f"The formula compares with {listing(sought)}, which the column never holds: "
                f"it has {listing(levels)}.{suggestion(sought[0], levels[:1000])}"
            )


def _comparable(call: Call, symbol: str, left: Value, right: Value) -> list[Floats]:
    """Give numbers that compare as the values do."""
    left, right = _dates_for_text(left, right)
    if not left.has_levels and not right.has_levels:
        return aligned_numbers(left, right)
    scale = left if left.ordered else right
    if symbol in ("==", "!="):
        call.remember("checked", lambda: _query_absent(left, right))
        sides = common_levels(left, right)
    elif scale.ordered:
        call.require_known_levels(scale)
        sides = [with_levels(as_factor(side), scale.levels) for side in (left, right)]
        if any((new.missing() != old.missing()).any() for new, old in zip(sides, (left, right), strict=True)):
            raise Unusable(f"an ordered factor compares only with its levels, {listing(scale.levels)}")
    elif left.kind == right.kind == "text":
        sides = common_levels(left, right)
        sides = [with_levels(side, sorted(side.levels, key=english_order)) for side in sides]
    else:
        levels = odd_first((left if left.has_levels else right).levels)
        raise Unusable(
            f"{symbol} needs numbers or an ordered factor, and got the levels {listing(levels, 5)}"
        )
    return aligned(*(replace(side, data=np.where(side.data < 0, np.nan, side.data)) for side in sides))
