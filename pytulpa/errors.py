"""The package's exceptions and warning, and the wording that their messages share."""

import difflib
import itertools
import numbers
import os
import reprlib
import sys
import warnings
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np


class TulpaError(Exception):
    """Base of every error that pytulpa raises on purpose."""


class InputError(TulpaError, ValueError):
    """An argument or the data cannot be used as given."""


class InputTypeError(TulpaError, TypeError):
    """An argument has the wrong type."""


class UnusedPrior(InputError):
    """An `argument`, or the entry with one of its `keys`, is for something that the formulas lack."""

    def __init__(self, message: str, argument: str = "", *keys: str) -> None:
        super().__init__(message)
        self.argument, self.keys = argument, keys


class FormulaError(InputError):
    """A formula cannot be parsed or evaluated."""


class SamplerError(TulpaError, RuntimeError):
    """A sampler worked to its limit and still cannot vouch for its answer."""


class TulpaWarning(UserWarning):
    """The user may have meant something else, or an estimate is unreliable."""


def warn(message: str) -> None:
    """Give a `TulpaWarning` that points at the first caller outside the package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TulpaWarning, stacklevel=level)


def listing(items: Collection[Any], most: int = 8) -> str:
    """Show the first few items, quoted where they are text, and count the rest."""
    shown = (repr(str(item)) if isinstance(item, str) else str(item) for item in items)
    text = ", ".join(itertools.islice(shown, most))
    return text if len(items) <= most else f"{text} and {len(items) - most} more"


def suggestion(name: object, choices: Iterable[object]) -> str:
    """Give " Did you mean 'x'?" for the nearest choice, or nothing if none is near."""
    by_folded = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold()[:200], by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def check_choice(argument: str, value: Any, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`, and refuse it otherwise."""
    if isinstance(value, str) and value in choices:
        return value
    error = InputError if isinstance(value, str) else InputTypeError
    raise error(
        f"`{argument}` must be one of {listing(choices, 30)}; got {value!r}.{suggestion(value, choices)}"
    )


def check_flag(argument: str, value: Any) -> bool:
    """Return `value` as a bool if it is one, so that text such as "no" is never taken as true."""
    if not isinstance(value, bool | np.bool_):
        raise InputTypeError(f"`{argument}` must be True or False; got {reprlib.repr(value)}.")
    return bool(value)


def check_count(argument: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """Return `value` as an int if it is a whole number in range, and refuse it otherwise."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(f"`{argument}` must be a whole number; got {reprlib.repr(value)}.")
    number: Any = value
    if number % 1 != 0 or number < least or (most is not None and number > most):
        span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise InputError(f"`{argument}` must be a whole number {span}; got {value!r}.")
    return int(number)


def check_between(argument: str, value: Any, above: float, below: float = float("inf")) -> float:
    """Return `value` as a float if it is strictly inside the bounds, and refuse it otherwise."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(f"`{argument}` must be a number; got {reprlib.repr(value)}.")
    if not above < float(value) < below:
        span = f"finite and above {above:g}" if below == float("inf") else f"between {above:g} and {below:g}"
        raise InputError(f"`{argument}` must be {span}; got {value!r}.")
    return float(value)
