"""Functions that work on numbers, element by element."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.formula.functions.table import function
from pytulpa.formula.values import (
    Unusable,
    Value,
    aligned,
    aligned_numbers,
    common_levels,
    constant,
    derived,
    flag,
    logical,
    numbers,
    vector,
    whole,
)
from pytulpa.imports import scipy

_ZERO, _ONE = constant(0), constant(1)
# The lambdas put off loading scipy.special until it is used.
_OF_ONE: dict[str, Callable[..., Any]] = {
    "abs np.absolute np.fabs": np.abs,
    "sign": np.sign,
    "sqrt": np.sqrt,
    "np.cbrt": np.cbrt,
    "np.square": np.square,
    "exp": np.exp,
    "expm1": np.expm1,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "floor": np.floor,
    "ceiling ceil": np.ceil,
    "trunc": np.trunc,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "sinpi": lambda x: scipy.special.sindg(180 * x),
    "cospi": lambda x: scipy.special.cosdg(180 * x),
    "asin arcsin": np.arcsin,
    "acos arccos": np.arccos,
    "atan arctan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh arcsinh": np.arcsinh,
    "acosh arccosh": np.arccosh,
    "atanh arctanh": np.arctanh,
    "gamma": lambda x: scipy.special.gamma(x),
    "lgamma": lambda x: scipy.special.gammaln(x),
    "digamma": lambda x: scipy.special.digamma(x),
    "factorial": lambda x: scipy.special.gamma(x + 1),
    "lfactorial": lambda x: scipy.special.gammaln(x + 1),
    "plogis": lambda x: scipy.special.expit(x),
    "qlogis": lambda x: scipy.special.logit(x),
}
_OF_TWO: dict[str, Callable[..., Any]] = {
    "np.power pow": np.power,
    "choose": lambda n, k: scipy.special.binom(n, k),
}


def _elementwise(names: str, operation: Callable[..., Any], binary: bool) -> None:
    def of_one(x: Value) -> Value:
        return derived(operation(numbers(x)), x)

    def of_two(n: Value, k: Value) -> Value:
        return derived(operation(*aligned_numbers(n, k)), n, k)

    implementation: Callable[..., Value] = of_two if binary else of_one
    function(*names.split(), can_be_undefined=True)(implementation)


for _table in (_OF_ONE, _OF_TWO):
    for _names, _operation in _table.items():
        _elementwise(_names, _operation, _table is _OF_TWO)


@function("I")
def identity(x: Value) -> Value:
    return x


@function("offset")
def offset(object: Value) -> Value:
    return Value("number", vector(object), object.per_row)


@function("log", can_be_undefined=True)
def log(x: Value, base: Value | None = None) -> Value:
    if base is None:
        return derived(np.log(numbers(x)), x)
    data, bases = aligned_numbers(x, base)
    # The dedicated functions are exact at powers of their base, which floor() and == depend on.
    if not base.per_row and bases.size == 1 and bases.item() in (2, 10):
        return derived(np.log2(data) if bases.item() == 2 else np.log10(data), x)
    return derived(np.log(data) / np.log(bases), x, base)


@function("atan2", "arctan2")
def atan2(y: Value, x: Value) -> Value:
    return derived(np.arctan2(*aligned_numbers(y, x)), y, x)


@function("pnorm", can_be_undefined=True)
def pnorm(q: Value, mean: Value | None = None, sd: Value | None = None) -> Value:
    values = (q, mean or _ZERO, sd or _ONE)
    data, centre, spread = aligned_numbers(*values)
    return derived(scipy.special.ndtr((data - centre) / spread), *values)


@function("qnorm", can_be_undefined=True)
def qnorm(p: Value, mean: Value | None = None, sd: Value | None = None) -> Value:
    values = (p, mean or _ZERO, sd or _ONE)
    data, centre, spread = aligned_numbers(*values)
    return derived(centre + spread * scipy.special.ndtri(data), *values)


def _round(data: Floats, digits: int) -> Floats:
    """Round to the nearer of the two candidates as doubles, and to the even one on a tie, as R does."""
    scale = 10.0**digits if digits >= 0 else 1 / 10.0**-digits
    floor, ceiling = np.floor(data * scale), np.ceil(data * scale)
    below, above = data - floor / scale, ceiling / scale - data
    nearer = np.where((below < above) | ((below == above) & (floor % 2 == 0)), floor, ceiling)
    return np.where(np.abs(floor) < 2.0**52, nearer / scale if digits >= 0 else nearer * 10.0**-digits, data)


@function("round")
def round_(x: Value, digits: Value | None = None) -> Value:
    return derived(_round(numbers(x), whole(digits or _ZERO, "digits", -300, 300)), x)


@function("signif")
def signif(x: Value, digits: Value | None = None) -> Value:
    data = numbers(x)
    magnitude = np.floor(np.log10(np.abs(np.where(data == 0, 1, data))))
    decimals = whole(digits or constant(6), "digits", 1, 22) - 1 - magnitude
    scale = 10.0 ** np.abs(decimals)
    rounded = np.where(decimals < 0, np.rint(data / scale) * scale, np.rint(data * scale) / scale)
    return derived(np.where(np.isfinite(rounded), rounded, data), x)


@function("pmax", "np.maximum")
def pmax(*values: Value, na_rm: Value | None = None) -> Value:
    larger = np.fmax if flag(na_rm, "na.rm") else np.maximum
    return derived(functools.reduce(larger, aligned_numbers(*values)), *values)


@function("pmin", "np.minimum")
def pmin(*values: Value, na_rm: Value | None = None) -> Value:
    smaller = np.fmin if flag(na_rm, "na.rm") else np.minimum
    return derived(functools.reduce(smaller, aligned_numbers(*values)), *values)


@function("np.clip")
def clip(a: Value, a_min: Value | None = None, a_max: Value | None = None) -> Value:
    return pmin(pmax(a, a_min or a), a_max or constant(np.inf))


@function("is.na", "np.isnan")
def is_na(x: Value) -> Value:
    return Value("logical", x.missing().astype(float), x.per_row)


@function("is.finite", "np.isfinite")
def is_finite(x: Value) -> Value:
    return derived(np.isfinite(numbers(x)), x, kind="logical")


@function("xor")
def xor(x: Value, y: Value) -> Value:
    first, second = aligned_numbers(x, y)
    return logical((first != 0) != (second != 0), np.isnan(first) | np.isnan(second), x, y)


@function("ifelse", "if_else", "np.where")
def ifelse(test: Value, yes: Value, no: Value) -> Value:
    chosen = _choose(test, yes, no)
    if all(value.undefined is None for value in (test, yes, no)):
        return chosen
    # A fault in the branch not taken is no fault: ifelse(x > 0, log(x), NA).
    in_test, in_yes, in_no = (False if each.undefined is None else each.undefined for each in (test, yes, no))
    return replace(
        chosen, undefined=in_test | np.where(test.missing(), False, np.where(vector(test), in_yes, in_no))
    )


def _choose(test: Value, yes: Value, no: Value) -> Value:
    if not test.per_row and (yes.per_row or no.per_row):
        raise Unusable("the test must depend on a column")
    vector(test)
    if not (yes.has_levels or no.has_levels):
        condition, first, second = aligned_numbers(test, yes, no)
        chosen = np.where(np.isnan(condition), np.nan, np.where(condition != 0, first, second))
        return derived(chosen, test, yes, no, kind=yes.kind if yes.kind == no.kind else "number")
    if "factor" in (yes.kind, no.kind):
        raise Unusable(
            "R would use the factor's codes here. Say which you mean: as.character() or as.numeric()"
        )
    yes, no = common_levels(yes, no)
    condition, first, second = aligned(Value("logical", vector(test), test.per_row), yes, no)
    codes = np.where(np.isnan(condition), -1, np.where(condition != 0, first, second))
    return replace(yes, data=codes, per_row=test.per_row)
