"""Numbers, arguments and priors as parts of a document, and checked readers for them."""

import dataclasses
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.model.fields.spec import RECORDS, Record
from pytulpa.priors import as_prior, prior_from_dict, prior_to_dict
from pytulpa.storage.archive import require


def pack_number(value: float) -> float | str:
    """Strict JSON has no NaN or infinity, so those are text."""
    return float(value) if math.isfinite(value) else str(float(value))


def read_number(stored: Any) -> float:
    require(type(stored) in (int, float) or stored in ("nan", "inf", "-inf"), "a number is malformed")
    return float(stored)


def read_count(stored: Any, least: int = 0) -> int:
    require(type(stored) is int and least <= stored < 2**63, "a count is malformed")
    return stored


def read_text(stored: Any) -> str:
    require(isinstance(stored, str), "a text is malformed")
    return stored


def read_array(stored: Any, *shape: int | None, kinds: str = "f") -> Floats:
    """Check an array's kind and shape, in which None is any length."""
    require(isinstance(stored, np.ndarray) and stored.dtype.kind in kinds, "an array has the wrong type")
    fits = stored.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, stored.shape, strict=True))
    require(fits, f"an array has shape {stored.shape} in place of {shape}")
    return stored.astype(stored.dtype.newbyteorder("="), copy=False)


def pack_argument(value: Any) -> Any:
    """Any value of an argument or a setting. What JSON lacks is an object with one key, its type."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else {"number": pack_number(float(value))}
    if isinstance(value, Record):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}  # type: ignore[arg-type]
        packed = {
            name: item if isinstance(item, np.ndarray) else pack_argument(item)
            for name, item in fields.items()
        }
        return {"record": type(value).__name__, "fields": packed}
    if isinstance(value, Mapping | pd.Series):
        return {"dict": [[pack_argument(key), pack_argument(item)] for key, item in value.items()]}
    if pd.api.types.is_list_like(value):
        return [pack_argument(item) for item in value]
    return {"prior": prior_to_dict(as_prior(value, "A saved argument"))}


def read_argument(stored: Any) -> Any:
    if isinstance(stored, list):
        return [read_argument(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if "number" in stored:
        return read_number(stored["number"])
    if "dict" in stored:
        return {read_argument(key): read_argument(item) for key, item in stored["dict"]}
    if "record" in stored:
        fields = {name: _frozen(read_argument(item)) for name, item in stored["fields"].items()}
        return RECORDS[stored["record"]](**fields)
    return prior_from_dict(stored["prior"])


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
