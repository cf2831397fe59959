"""Carry a job's warnings from the process that ran it to the one that asked for it."""

import contextlib
import contextvars
import os
import secrets
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from pytulpa.errors import TulpaWarning, warn

R = TypeVar("R")
Heard = dict[tuple[str, type[Warning], str, int], None]  # each message once, with its category and place

_TOKEN = secrets.token_hex(8)  # process numbers repeat between machines, and this between forks
_heard: contextvars.ContextVar[Heard] = contextvars.ContextVar("heard")


def _this_process() -> tuple[str, int]:
    return _TOKEN, os.getpid()


class _Listener:
    """Warnings are handled for a whole process, in which a Dask worker runs several jobs on its threads."""

    def __init__(self) -> None:
        self._lock, self._users, self._exits = threading.Lock(), 0, contextlib.ExitStack()

    @contextlib.contextmanager
    def listening(self, heard: Heard) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._exits.enter_context(warnings.catch_warnings(action="always"))
                self._show, warnings.showwarning = warnings.showwarning, self._note
            self._users += 1
        token = _heard.set(heard)
        try:
            yield
        finally:
            _heard.reset(token)
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._exits.close()

    def _note(
        self,
        message: Any,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: Any = None,
        line: Any = None,
    ) -> None:
        if (heard := _heard.get(None)) is None:
            self._show(message, category, filename, lineno, file, line)
        else:
            pickles = next(base for base in category.__mro__ if "<locals>" not in base.__qualname__)
            heard[str(message), pickles, filename, lineno] = None


_listener = _Listener()


@dataclass(frozen=True)
class Relayed(Generic[R]):
    """A job that returns its warnings with its result, or on its error, if it runs in another process."""

    job: Callable[[], R]
    caller: tuple[str, int] = field(default_factory=_this_process)

    def __call__(self) -> tuple[R, Heard]:
        heard: Heard = {}
        if self.caller == _this_process():
            return self.job(), heard
        try:
            with _listener.listening(heard):
                return self.job(), heard
        except Exception as error:
            vars(error)["_warnings"] = heard
            raise


def delivered(outcome: Callable[[], tuple[R, Heard]]) -> R:
    """Give the warnings of a `Relayed` job under the caller's filters, then its result or its error."""
    try:
        result, heard = outcome()
    except Exception as error:
        _repeat(vars(error).pop("_warnings", {}))
        raise
    _repeat(heard)
    return result


def _repeat(heard: Heard) -> None:
    for message, category, filename, lineno in heard:
        if category is TulpaWarning:
            warn(message)
        else:
            warnings.warn_explicit(message, category, filename, lineno)
