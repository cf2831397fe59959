"""Give a column of new data the meaning that it had in the fit, whatever type it now arrives in."""

import datetime
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd

from pytulpa.errors import InputError, listing, warn
from pytulpa.formula.clocks import on_clock
from pytulpa.formula.reading import read_column
from pytulpa.formula.values import Value, as_factor, relabel, used_levels

_TRUTHS = {"true": "1", "false": "0"}
_TEXT = {"text", "mixed"}
_SHORT_FLOATS = ("float16", "float32")
_INTERVAL = re.compile(r"([(\[])(.+),(.+)([)\]])")
_MOMENT = re.compile(r"\d{4}(?:[-/]\d|Q[1-4]$|$)")
_WORDS = {
    **dict.fromkeys(("number", *_SHORT_FLOATS), "numbers"),
    **dict.fromkeys(_TEXT, "text"),
    "logical": "logicals",
    "date": "dates",
    "duration": "durations",
    "time": "times of day",
    "interval": "intervals",
}


def like_training(name: str, column: pd.Series, trained: Value) -> Value:
    """Read a column of new data as the kind that it had in the fit, or refuse it."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.categories.dtype.kind in "mM":
        column = column.astype(column.dtype.categories.dtype)
    value = read_column(column, trained.has_levels)
    if value.missing().all():
        return replace(trained, data=np.full(len(value.data), -1 if trained.has_levels else np.nan))
    words = _WORDS[trained.source], _WORDS[value.source]
    comparable = words[0] == words[1] or set(words) == {"numbers", "logicals"}
    if trained.has_levels and (comparable or "text" in words):
        factor = _matched(name, _as_levels(value, trained), trained)
        return replace(trained, data=factor.data, levels=factor.levels)
    if value.kind == "factor" and words[0] == "numbers":
        labels = pd.to_numeric(pd.Series([*value.levels, "0"], dtype=object), errors="coerce").to_numpy(float)
        if not np.isnan(labels).any():
            return replace(trained, data=np.where(value.data < 0, np.nan, labels[value.data]))
    suits = trained.kind != "logical" or np.isin(value.data[~value.missing()], (0, 1)).all()
    if comparable and suits and not value.has_levels:
        return replace(trained, data=on_clock(value, trained.zone).data)
    examples = f" ({listing(value.levels, 5)})" if value.has_levels else ""
    raise InputError(
        f"Column {name!r} held {words[0]} in the fit, and holds "
        f"{'a Categorical' if comparable and value.has_levels else words[1]}{examples} in `newdata`. "
        "Convert it first."
    )


def _as_levels(value: Value, trained: Value) -> Value:
    """Name moments by the fit's clock, unless both sides are days, which are the same days in any zone."""
    factor = as_factor(value)
    if value.zone is None or trained.zone is None:
        return factor
    are_days = not any(" " in label for label in (*factor.levels, *trained.levels))
    return factor if are_days else as_factor(on_clock(value, trained.zone))


def _matched(name: str, factor: Value, trained: Value) -> Value:
    """Give each new label the training level that has its value, where only one does."""
    sources = {factor.source, trained.source}
    # A number has no spelling of its own: 7 could have been "7" or "007".
    literal = len(sources) == 1 or factor.source == "text"
    known = set(trained.levels)
    unsure = [label for label in used_levels(factor) if not (literal and label in known)]
    if not unsure:
        return factor
    value_of, by_value, renamed = _reader(sources), defaultdict(list), {}
    for level in trained.levels:
        by_value[value_of(level)].append(level)
    for label in unsure:
        found = by_value.get(value_of(label), [])
        if len(found) > 1 and sources != {"text"}:
            raise InputError(
                f"Column {name!r} holds {label} in `newdata`, which could be any of the fit's levels "
                f"{listing(found)}. Give it as it was in the fitted data."
            )
        if found:
            renamed[label] = found[0]
    if sources != {"text"}:
        return relabel(factor, [renamed.get(label, label) for label in factor.levels])
    if renamed:
        warn(
            f"Column {name!r} holds {listing(renamed)} in `newdata`, where the fit had "
            f"{listing(renamed.values())}. Text is matched as it is spelt, so these are other levels."
        )
    return factor


def _reader(sources: set[str]) -> Callable[[str], Hashable]:
    """Choose how labels are read as values. One that cannot be read stands for itself."""
    readers = {"date": _moment, "duration": _duration, "time": _time, "interval": _interval}
    read = next((readers[source] for source in sources if source in readers), _number)
    short = next((np.dtype(source).type for source in _SHORT_FLOATS if source in sources), None)

    def value_of(label: str) -> Hashable:
        try:
            return short(str(read(label))) if short else read(label)
        except (ValueError, ArithmeticError):
            return label

    return value_of


def _number(label: str) -> Hashable:
    number = Decimal(_TRUTHS.get(label.lower(), label))
    return label if number.is_nan() or "_" in label else number


def _moment(label: str) -> Hashable:
    return pd.Timestamp(label).tz_localize(None) if _MOMENT.match(label) else label


def _duration(label: str) -> Hashable:
    days = _number(label) if re.fullmatch(r"[-+.\de]+", label) else None
    return (pd.Timedelta(days=float(days)) if isinstance(days, Decimal) else pd.Timedelta(label)).round("ms")


def _time(label: str) -> Hashable:
    return datetime.time.fromisoformat(label.zfill(len(label) + (label.find(":") == 1)))


def _interval(label: str) -> Hashable:
    parts = _INTERVAL.fullmatch(label)
    return (parts[1], Decimal(parts[2]), Decimal(parts[3]), parts[4]) if parts else label
