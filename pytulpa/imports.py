"""Libraries that are imported at first use, by one thread at a time.

When two threads enter a library's circular imports at different places, Python breaks the deadlock by giving
one of them a half-made module. So an import inside a function goes under ``with importing:``, and scipy,
which imports each of its parts when it is first named, comes from here.
"""

import os
import threading
from types import ModuleType
from typing import TYPE_CHECKING, Any

import scipy

__all__ = ["importing", "scipy"]

importing = threading.RLock()

if hasattr(os, "register_at_fork"):
    # A child would inherit the lock without the thread that could release it.
    os.register_at_fork(
        before=importing.acquire, after_in_parent=importing.release, after_in_child=importing.release
    )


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
