"""Summaries of a column. On new data, each keeps the value that it had on the training data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.formula.functions.table import function
from pytulpa.formula.values import (
    Unusable,
    Value,
    aligned_numbers,
    constant,
    constants,
    flag,
    numbers,
    scalar,
    whole,
)

_QUANTILE_METHODS = (
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "linear",
    "median_unbiased",
    "normal_unbiased",
)


def _present(na_rm: Value | None, *values: Value, fewest: int = 1) -> Floats:
    data = np.concatenate([numbers(value).ravel() for value in values])
    missing = np.isnan(data)
    if missing.any() and not flag(na_rm, "na.rm"):
        raise Unusable("some values are missing or undefined. To leave them out, add na.rm = TRUE")
    data = data[~missing]
    if len(data) < fewest:
        raise Unusable(f"it needs at least {fewest} values, and has {len(data)}")
    return data


def _located(result: Any, x: Value) -> Value:
    return replace(constant(result, "date"), zone=x.zone) if x.kind == "date" else constant(result)


@function("mean")
def mean(x: Value, trim: Value | None = None, na_rm: Value | None = None) -> Value:
    data, share = _present(na_rm, x), scalar(trim or constant(0), "trim")
    if share >= 0.5:
        return _located(np.median(data), x)
    cut = int(len(data) * max(share, 0))
    return _located((np.sort(data)[cut:-cut] if cut else data).mean(), x)


@function("median")
def median(x: Value, na_rm: Value | None = None) -> Value:
    return _located(np.median(_present(na_rm, x)), x)


@function("weighted.mean")
def weighted_mean(x: Value, w: Value, *, na_rm: Value | None = None) -> Value:
    data, weights = np.broadcast_arrays(*aligned_numbers(x, w))
    weights = np.where(np.isnan(data), np.nan, weights)
    return constant(_present(na_rm, constant(data * weights)).sum() / np.nansum(weights))


@function("quantile")
def quantile(
    x: Value,
    probs: Value | None = None,
    na_rm: Value | None = None,
    names: Value | None = None,
    type: Value | None = None,
) -> Value:
    shares = constants(probs or constant(np.linspace(0, 1, 5)), "probs")
    if not (np.abs(shares - 0.5) <= 0.5 + 1e-14).all():
        raise Unusable("`probs` must be between 0 and 1")
    method: Any = _QUANTILE_METHODS[whole(type or constant(7), "type", 1, 9) - 1]
    return _located(np.quantile(_present(na_rm, x), shares.clip(0, 1), method=method), x)


@function("length", "len", "NROW", as_levels=("x",))
def length(x: Value) -> Value:
    return constant(len(x.data))


def _of_all(name: str, summary: Callable[[Floats], Any]) -> None:
    @function(name)
    def summarise(*values: Value, na_rm: Value | None = None) -> Value:
        return _located(summary(_present(na_rm, *values)), values[0])


def _spread(name: str, summary: Callable[[Floats], Any]) -> None:
    @function(name)
    def summarise(x: Value, na_rm: Value | None = None) -> Value:
        return constant(summary(_present(na_rm, x, fewest=2)))


_of_all("min", np.min)
_of_all("max", np.max)
_of_all("sum", np.sum)
_of_all("range", lambda data: [data.min(), data.max()])
_spread("sd", lambda data: data.std(ddof=1))
_spread("var", lambda data: data.var(ddof=1))
_spread("np.std", np.std)
_spread("np.var", np.var)
_spread("IQR", lambda data: np.diff(np.quantile(data, [0.25, 0.75])))
_spread("mad", lambda data: 1.4826 * np.median(np.abs(data - np.median(data))))
