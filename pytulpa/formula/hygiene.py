"""Recognise tables that were read wrongly, which would otherwise fit as a different model."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools
from pytulpa.errors import InputError, listing, suggestion, warn
from pytulpa.formula.clocks import wall_clock
from pytulpa.formula.reading import source_of
from pytulpa.formula.syntax import quote_name
from pytulpa.formula.values import Value, as_moments, lookup, odd_first

_MISSING = re.compile(
    r"#?n[./]?a\.?|nan|nat|null|missing|<na>|\(null\)|\\n|n[./]d\.?|[-\u2013\u2014?.*_]+|#[a-z/0]+[!?]",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"['(]?[-+\u2212]?[$€£¥]?\s?[-\u2212]?[.,]?\d[\d.,'\u2019\s]*(?:[eE][-+]?\d+)?\s?[-%$€£¥]?\)?"
)
_CODE = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[a-z]{3,9})[-/. ]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})"
    r"(?:[ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"\s*(?:(?:grand |sub-?)?totals?|sum)\s*:?\s*", re.IGNORECASE)
_UNNAMED = re.compile(r"Unnamed: \d+|")
_SEPARATORS = {";": 'sep=";" (and perhaps decimal=",")', "\t": r'sep="\t"', "|": 'sep="|"', ",": 'sep=","'}
_FEWEST_ROWS_TO_TOTAL = 5
_MONTHS = 12
_EVEN = 1.15  # a longest gap over the median one, which calendar months keep within


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(name) is not None


def absent_column(name: str, frame: pd.DataFrame, argument: str) -> str:
    """Say that a column is absent, and what is likely to be the cause."""
    columns = frame.columns.tolist()
    start = f"`{argument}` has no column {name!r}."
    for column in columns:
        if column.strip(" \t\xa0\ufeff\"'") == name:
            return (
                f"{start} It has {column!r}, with stray spaces or marks in the header. "
                "Strip them, as with data.columns = data.columns.str.strip()."
            )
        for separator, option in _SEPARATORS.items():
            if len(columns) <= 2 and name in (part.strip(' "') for part in column.split(separator)):
                return f"{start} It has {column!r}: the file was not split. Read it with {option}."
    if name in frame.index.names:
        return f"{start} That is the name of its index: use data.reset_index()."
    if name == "Intercept":
        return f"{start} For brms's 0 + Intercept, write 1: a prior given to '(Intercept)' is never centred."
    top = frame.iloc[:10, :200]
    for cell in (*top.index.tolist(), *top.to_numpy(dtype=object).ravel()):
        if isinstance(cell, str | tuple) and name in re.split(r"[;,\t\s'\"()]+", str(cell)[:10_000]):
            return (
                f"{start} The name occurs in its first rows, so the file may have title rows above the "
                "header. Read it with skiprows=."
            )
    hint = suggestion(name, columns) or " Names in a formula are looked up in the data only."
    return f"{start}{hint} Its columns are {listing(columns, 12) or 'none'}."


def missing_marks(value: Value) -> list[str]:
    marks = [level for level in value.levels if _MISSING.fullmatch(level)]
    if any(level.startswith("+") for level in value.levels):
        return [mark for mark in marks if mark.strip("-")]
    return marks


def odd_codes(value: Value) -> list[str]:
    """Give the levels that are not numbers among codes that mostly are, and likewise for dates."""
    if value.source not in ("text", "mixed"):
        return [level for level in ("Inf", "-Inf") if level in value.levels]
    usual = next((pattern for pattern in (_DATE, _CODE) if _mostly(pattern, value)), None)
    return [level for level in value.levels if usual and not usual.fullmatch(level[:60])]


def check_spellings(name: str, value: Value, levels_meant: bool) -> None:
    """Refuse text in which a mark for a missing value, or a second spelling, would become a level."""
    if marks := missing_marks(value):
        message = (
            f"Column {name!r} holds {listing(marks)}, which usually marks a missing value. "
            f"If so, read the file with na_values={marks[:8]!r}. "
            "If it is a level, make the column a Categorical"
        )
        if not levels_meant:
            raise InputError(f"{message} or write factor({quote_name(name)}).")
        warn(f"{message}. It is used as a level.")
    elif levels_meant:
        query_codes(name, value)
    if not levels_meant and (twins := two_spellings(value)):
        check_text_is_levels(name, value)
        raise InputError(
            f"Column {name!r} has both {twins}. If they are one level, respell one; "
            f"tolower({quote_name(name)}) mends case. If they differ, make the column a Categorical."
        )


def query_codes(name: str, value: Value) -> None:
    if odd := odd_codes(value):
        warn(
            f"Column {name!r} holds {listing(odd, 5)}, unlike its other codes. If that marks a missing "
            "value, or is a slip, mend it. If it is a level, make the column a Categorical. "
            "It is used as a level."
        )


def check_predictor(name: str, column: pd.Series) -> None:
    """Refuse a column that stands alone as a term, and would be a factor though it is a measurement."""
    fix = f"If the values are levels, write factor({quote_name(name)})."
    if isinstance(column.dtype, pd.CategoricalDtype):
        # What pandas makes of a Stata or SPSS variable in which only some numbers have labels.
        categories = column.dtype.categories
        if categories.dtype == np.dtype(object) and source_of(categories) == "mixed":
            is_text = np.array([isinstance(category, str) for category in categories])
            in_rows = is_text[column.array.codes[column.notna().to_numpy()]]
            if is_text.any() and (is_text.mean() < 0.5 or 2 * in_rows.sum() < len(in_rows)):
                raise InputError(
                    f"Column {name!r} holds numbers stored as text: some have the labels "
                    f"{listing(categories[is_text], 5)}. Read the file with convert_categoricals=False, "
                    f"and make the codes for no answer missing. {fix}"
                )
    elif column.dtype.kind == "O" and source_of(column.iloc[[column.notna().argmax()]]) == "time":
        raise InputError(f"Column {name!r} holds times of day. Convert them to hours. {fix}")


def check_date_order(name: str, value: Value, as_times: bool) -> None:
    """Query dates that would be far more evenly spaced with day and month exchanged.

    Readers guess the order of 01/02/2024, and notice a wrong guess only if some day is above 12. Only
    the times of smooths and fields are refused, and only if the exchange spaces them evenly.
    """
    if value.kind != "date":
        return
    for days in (value.data[:100], value.data):  # the first rows settle it for most columns
        read = as_moments(wall_clock(replace(value, data=np.sort(pd.unique(days)))).data).dropna().unique()
        if (read.day > _MONTHS).any():
            return
    if len(read) <= 4:
        return
    moments = read.to_numpy()
    months = moments.astype("datetime64[Y]") + (read.day.to_numpy() - 1).astype("timedelta64[M]")
    swapped = months + (read.month.to_numpy() - 1).astype("timedelta64[D]") + (read - read.normalize()).values
    gaps = np.diff(np.sort([moments, swapped])).astype(float)
    as_read, exchanged = gaps.max(axis=1) / np.median(gaps, axis=1)
    if as_read > 10 * exchanged:
        shown = ", ".join(np.datetime_as_string(np.unique(moments.astype("datetime64[D]"))[:3]))
        message = (
            f"Column {name!r} may have been read with day and month exchanged: its dates ({shown}, ...) have "
            "no day above 12, and are far more evenly spaced the other way round. Convert the file's text "
            f'with its own format, as in pandas.to_datetime(text, format="%d/%m/%Y"). If they are right, '
            f'write I({quote_name(name)}), or as a field\'s time "~ I({quote_name(name)})".'
        )
        if as_times and exchanged < _EVEN:
            raise InputError(message)
        warn(message)


def _mostly(pattern: re.Pattern[str], value: Value) -> bool:
    matches = [len(level) < 60 and bool(pattern.fullmatch(level)) for level in value.levels]
    present = np.count_nonzero(value.data >= 0)
    return any(matches) and bool(2 * np.count_nonzero(lookup(matches, value.data, False)) > present)


def query_levels(term: str, value: Value) -> None:
    """Warn of two spellings among text that the formula has declared to be levels."""
    if twins := two_spellings(value):
        warn(
            f"{term} has both {twins}, which are used as different levels. "
            "Respell one, or make the column a Categorical to say that they differ."
        )


def two_spellings(value: Value) -> str:
    """Show two levels that look like spellings of one, if there are any."""
    spellings: dict[str, str] = {}
    for level in value.levels:
        folded = " ".join(unicodedata.normalize("NFKC", level).casefold().split())
        other = spellings.setdefault(folded.rstrip(".,;") or folded, level)
        # Short codes, such as the genotypes AA, Aa and aa, differ by case on purpose.
        is_code = len(level) <= 2 and level.lower() == other.lower() != "no"
        if other != level and not is_code:
            return f"{other!r} and {level!r}"
    return ""


def check_text_is_levels(name: str, value: Value) -> None:
    """Refuse a text column that is mostly numbers or dates."""
    levels_fix = f"If the values are levels, write factor({quote_name(name)})."
    if _mostly(_DATE, value):
        raise InputError(
            f"Column {name!r} holds dates stored as text: {listing(value.levels, 3)}. "
            f"Convert it with pandas.to_datetime. {levels_fix}"
        )
    if _mostly(_NUMBER, value):
        odd = sorted(odd_first(value.levels), key=lambda level: bool(_NUMBER.fullmatch(level[:60])))
        raise InputError(
            f"Column {name!r} holds numbers stored as text: {listing(odd, 5)}. Convert it with "
            f"pandas.to_numeric, or read the file with na_values=, decimal= or thousands=. {levels_fix}"
        )


def empty_rows(frame: pd.DataFrame, used: Collection[Value]) -> Bools | None:
    """Find the rows that hold nothing at all, as spreadsheets leave between and below their data."""
    empty = np.ones(len(frame), dtype=bool)
    for value in used:
        empty &= value.missing()
        if not empty.any():
            return None
    if not used:
        return None
    rows = frame[empty]
    blank = rows.isna().to_numpy(copy=True)
    for place, dtype in enumerate(rows.dtypes):
        if dtype.kind in "OU":
            blank[:, place] |= [isinstance(cell, str) and not cell.strip() for cell in rows.iloc[:, place]]
    empty[empty] = blank.all(axis=1)
    return empty if empty.any() else None


def check_rows(frame: pd.DataFrame, used: Mapping[str, Value]) -> None:
    """Refuse rows that are not observations, and columns that sit under the wrong names."""
    for name, value in used.items():
        if value.has_levels and name in value.levels:
            row = int(np.argmax(value.data == value.levels.index(name)))
            cells = [str(cell).strip() for cell in frame.iloc[row]]
            if len(cells) > 1 and all(map(_repeats, cells, frame.columns)):
                raise InputError(
                    f"Row {listing([frame.index[row]])} of `data` repeats the header. Remove it."
                )
    _check_totals(frame, used)
    _check_shift(frame)


def _check_shift(frame: pd.DataFrame) -> None:
    """pandas makes the first column the index, and shifts the rest, if only the rows end in a separator."""
    index, last = frame.index, frame.columns[-1] if frame.shape[1] > 1 else ""
    counts_from_zero = index.dtype.kind == "i" and index[0] == 0 and index.is_monotonic_increasing
    if counts_from_zero or any(index.names) or is_unnamed(last) or frame.iloc[:, -1].notna().any():
        return
    message = (
        f"The last column of `data`, {last!r}, is empty and the index holds values, so the columns may "
        "be shifted: pandas does that when each row of a file ends in a separator. "
        "Read the file with index_col=False, or else drop that column."
    )
    if index.nlevels > 1 or index.dtype.kind == "f" or not (index.is_unique or index[0] == 0):
        raise InputError(message)
    warn(message)


def _repeats(cell: str, column: str) -> bool:
    return cell == column.strip() or is_unnamed(column)


def _check_totals(frame: pd.DataFrame, used: Mapping[str, Value]) -> None:
    if len(frame) < _FEWEST_ROWS_TO_TOTAL:
        return
    totals = {name: value.data for name, value in used.items() if _ends_in_total(value)}
    if not totals:
        return
    # Small counts and doubling series can end in their own sum, so those need a label as well.
    convincing = any(
        np.count_nonzero(data > 0) > (10 if len(totals) == 1 else 6)
        and np.nanmin(data) >= 0
        and data[-1] > 3 * np.nanmax(data[:-1])
        for data in totals.values()
    )
    cells = (frame.index[-1], *frame.iloc[-1])
    if convincing or any(isinstance(cell, str) and _TOTAL.fullmatch(cell) for cell in cells):
        raise InputError(
            f"The last row of `data` ({listing([frame.index[-1]])}) is a totals row: it holds the sum of "
            f"the other rows in {listing(totals)}. Remove it, as with data.iloc[:-1]."
        )


def _ends_in_total(value: Value) -> bool:
    if value.kind != "number":
        return False
    last, total = float(value.data[-1]), float(value.data[:-1].sum())
    if np.isnan(total):
        total = float(np.nansum(value.data[:-1]))
    return last != 0 and abs(last - total) < 1e-4 * abs(last)
