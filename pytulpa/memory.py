"""Refusals of work that does not fit in memory."""

import contextlib
import functools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

from pytulpa.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """The bytes of the machine or its container. Beyond them a process is killed, with no exception."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # "max" is no limit
            limits.append(int(Path(path).read_text()))
    return min(limits)


def out_of_memory(error: MemoryError) -> InputError:
    """Say what to change after an allocation failed, as it does under ``ulimit -v``."""
    return InputError(
        f"There is not enough memory. {str(error).rstrip('.') or 'An allocation failed'}. Use fewer rows, "
        "columns or draws. For a factor with many levels, use a random effect: (1 | g)."
    )


def within_memory(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function raise `out_of_memory` in place of a MemoryError."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except MemoryError as error:
            raise out_of_memory(error) from None

    return guarded
