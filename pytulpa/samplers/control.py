"""What every mode's settings share, and how a user's `control` becomes them."""

import dataclasses
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pytulpa.errors import InputError, InputTypeError, check_choice, check_count, listing, suggestion


@dataclass(frozen=True, kw_only=True)
class Control:
    """Settings of every mode.

    Attributes
    ----------
    seed : int, optional
        Fixes the result, on any number of threads. If omitted, one is drawn and kept in the fit.
    verbose : bool
        Report each stage on standard error.
    n_threads : int, optional
        The most threads to use. By default the cores, and one inside a worker process or thread. No step
        takes more than four, since more would wait for Python's lock.
    device : {"auto", "cpu"}
        Both mean the CPU.
    """

    seed: int | None = None
    verbose: bool = False
    n_threads: int | None = None
    device: str = "auto"

    advice: ClassVar[Mapping[str, str]] = {}  # for keys of R's, or of other modes, that this one refuses

    def __post_init__(self) -> None:
        self._check_flag("verbose")
        self._check_count("seed", 0, optional=True)
        self._check_count("n_threads", 1, 1024, optional=True)
        if isinstance(self.device, str) and self.device == "cuda":
            raise InputError('pytulpa has no GPU code, so `device` cannot be "cuda". Use "auto" or "cpu".')
        check_choice("device", self.device, ("auto", "cpu"))

    def _check_count(self, key: str, least: int, most: int | None = None, optional: bool = False) -> None:
        value = getattr(self, key)
        if value is not None or not optional:
            object.__setattr__(self, key, check_count(key, value, least, most))

    def _check_flag(self, key: str) -> None:
        value = getattr(self, key)
        if not isinstance(value, bool | np.bool_):
            raise InputTypeError(f"`{key}` must be True or False; got {value!r}.")
        object.__setattr__(self, key, bool(value))

    @classmethod
    def read(cls, control: Any, mode: str) -> Self:
        """Check a dict or dataclass of settings for `mode`, and draw a seed if it has none."""
        if not isinstance(control, cls):
            if control is not None and not isinstance(control, Mapping):
                raise InputTypeError(
                    f"`control` for mode {mode!r} must be a dict or a {cls.__name__}; "
                    f"got {type(control).__name__}."
                )
            allowed = sorted(field.name for field in dataclasses.fields(cls))
            for key in control or {}:
                if key not in allowed:
                    fix = f" {cls.advice[key]}" if key in cls.advice else suggestion(key, allowed)
                    raise InputError(
                        f"Mode {mode!r} has no control key {key!r}.{fix} Its keys are {listing(allowed, 30)}."
                    )
            control = cls(**(control or {}))
        if control.seed is None:
            return dataclasses.replace(control, seed=secrets.randbits(31))
        return control
