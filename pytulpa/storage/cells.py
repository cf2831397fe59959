"""Single Python values in a table or an index, each as the text ``kind:value``."""

import datetime
import json
import numbers
import re
import uuid
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.errors import InputTypeError


def _pack_all(cells: Any) -> str:
    return json.dumps([pack_cell(cell) for cell in cells])


def _read_all(text: str) -> tuple[Any, ...]:
    return tuple(map(read_cell, json.loads(text)))


# Each kind's types, writer and reader. A subclass comes before its base.
_KINDS: dict[str, tuple[Any, Callable[[Any], str], Callable[[str], Any]]] = {
    "text": (str, str.__str__, str),
    "none": (type(None), lambda _: "", lambda _: None),
    "na": (type(pd.NA), lambda _: "", lambda _: pd.NA),
    "nat": (type(pd.NaT), lambda _: "", lambda _: pd.NaT),
    "logical": (bool | np.bool_, lambda x: str(int(x)), lambda text: bool(int(text))),
    "duration": (datetime.timedelta | np.timedelta64, lambda x: str(pd.Timedelta(x)), pd.Timedelta),
    "integer": (numbers.Integral, lambda x: str(int(x)), int),
    "real": (numbers.Real, lambda x: str(x) if isinstance(x, np.float32) else repr(float(x)), float),
    "decimal": (Decimal, str, Decimal),
    "moment": (datetime.datetime | np.datetime64, lambda x: pd.Timestamp(x).isoformat(), pd.Timestamp),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "tuple": (tuple, _pack_all, _read_all),
    "interval": (
        pd.Interval,
        lambda x: _pack_all([x.left, x.right, x.closed]),
        lambda text: pd.Interval(*_read_all(text)),
    ),
    "period": (
        pd.Period,
        lambda x: _pack_all([None, x.freqstr, x.ordinal]),
        lambda text: pd.Period(*_read_all(text)),
    ),
}


def pack_cell(cell: Any) -> str:
    for kind, (types, write, _) in _KINDS.items():
        if isinstance(cell, types):
            return f"{kind}:{write(cell)}"
    raise InputTypeError(
        f"The data's index holds values of type {type(cell).__name__}, which only pickle could store. "
        "Convert them to text, or fit on data.reset_index(drop=True)."
    )


def read_cell(stored: str) -> Any:
    kind, _, text = stored.partition(":")
    return _KINDS[kind][2](text)


def pack_zone(zone: datetime.tzinfo) -> str | float:
    """An IANA name, or a fixed offset in seconds. A zone with neither becomes UTC: the moments stay."""
    of_file = re.search(r"zoneinfo/([\w/+-]+)'", repr(zone))  # dateutil's zones show only their file
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or (of_file and of_file[1])
    return name or (zone.utcoffset(None) or datetime.timedelta()).total_seconds()


def read_zone(stored: str | float) -> str | datetime.tzinfo:
    if isinstance(stored, str):
        return zoneinfo.ZoneInfo(stored).key  # checked; by name, pandas uses its own class of zone
    return datetime.timezone(datetime.timedelta(seconds=stored))
