"""A progress bar that appears only when work is long and someone is watching."""

import sys
import time
from typing import Any, Self

from pytulpa.imports import importing
from pytulpa.threads import in_worker

_PATIENCE = 2.0  # seconds


def _watched() -> bool:
    return not in_worker() and ("ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)()))


class Progress:
    """A context manager: call `update` with the share of the work that is done."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._due = time.monotonic() + _PATIENCE
        self._bar: Any = None

    def update(self, share: float, detail: str = "") -> None:
        if self._bar is None:
            if time.monotonic() < self._due or not _watched():
                return
            with importing:
                from tqdm.std import tqdm

            class Bar(tqdm):
                monitor_interval = 0  # tqdm's monitor thread would outlive the fit

            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
            self._bar = Bar(total=1.0, desc=self._title, leave=False, bar_format=layout, miniters=0)
        self._bar.set_postfix_str(detail, refresh=False)
        self._bar.update(min(share, 1.0) - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
