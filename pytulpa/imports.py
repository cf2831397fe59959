"""Libraries, and parts of this package, that are imported at first use, by one thread at a time.

When two threads enter a library's circular imports at different places, Python breaks the deadlock by giving
one of them a half-made module. So an import inside a function goes under ``with importing:``, and scipy,
which imports each of its parts when it is first named, comes from here.
"""

import contextlib
import dis
import functools
import gc
import importlib
import os
import sys
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

import scipy

__all__ = ["Deferred", "homes", "imported", "importing", "scipy", "uncollected"]

importing = threading.RLock()
_IMMORTAL = 1000  # Python 3.12 counts some hundreds of its own as frozen. A program's are thousands

if hasattr(os, "register_at_fork"):
    # A child would inherit the lock without the thread that could release it.
    os.register_at_fork(
        before=importing.acquire, after_in_parent=importing.release, after_in_child=importing.release
    )


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """Keep the garbage collector off a large import. Its objects all last, and scanning them is slow."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            if gc.get_freeze_count() < _IMMORTAL:  # or the program has frozen objects of its own
                gc.freeze()
                gc.unfreeze()  # into the oldest generation, unscanned
            gc.enable()


def imported(module: str, name: str) -> Any:
    with importing:
        return getattr(importlib.import_module(module), name)


@functools.cache
def homes(module: str) -> dict[str, str]:
    """Where each name comes from that a module imports, if only for type checkers. It needs no source."""
    found, home = {}, ""
    for step in dis.get_instructions(cast(Any, sys.modules[module].__spec__).loader.get_code(module)):
        if step.opname == "IMPORT_NAME":
            home = step.argval
        elif step.opname == "IMPORT_FROM":
            found[step.argval] = home
    return found


class Deferred:
    """Stands for a module in a class body: ``name = module.name`` imports it when `name` is first used."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _DeferredMethod(self._module, name)


class _DeferredMethod:
    def __init__(self, module: str, name: str) -> None:
        self._place = module, name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return imported(*self._place).__get__(instance, owner)


class _Guarded:
    """A module whose attributes are each first looked up under the lock."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        with importing:
            found = getattr(self._module, name)
        setattr(self, name, _Guarded(found) if isinstance(found, ModuleType) else found)
        return getattr(self, name)


if not TYPE_CHECKING:
    scipy = _Guarded(scipy)
