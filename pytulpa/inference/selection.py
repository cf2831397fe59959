"""From `mode` and `control` to the backend that runs, and the reason for it."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.errors import InputError, check_choice
from pytulpa.inference.base import BACKENDS, Backend, Inference
from pytulpa.inference.laplace import LaplaceControl
from pytulpa.model.base import Model
from pytulpa.model.mixed.target import MixedTarget
from pytulpa.samplers.control import Control
from pytulpa.samplers.smc import SmcControl
from pytulpa.samplers.target import Target
from pytulpa.threads import thread_pool

_LONGEST_SECONDS = 600
_MOST_DIMENSIONS, _BYTES_A_COORDINATE = 12_000, 220
_SMC_KEYS = [key for key in vars(SmcControl()) if key not in vars(Control())]
_FIRST_CHOICE = {"auto": "smc", "exact": "smc", "structured": "laplace"}
# R's modes that pytulpa lacks, and the nearest that it has.
_NEAREST = {
    **dict.fromkeys(("gibbs", "re_cov_gibbs", "sghmc", "sgld", "mclmc", "nuts"), "hmc"),
    **dict.fromkeys(("vi", "optimized", "pathfinder", "ep", "eb", "agq", "spde"), "laplace"),
    **dict.fromkeys(("re_cov_nested", "nested_laplace", "nested_laplace_joint"), "smc"),
}


@dataclass(frozen=True)
class Selection:
    backend: Backend
    control: Control
    reason: str


def read_mode(mode: Any, control: Any) -> Control:
    """Check `mode` and its settings, which needs no data."""
    if isinstance(mode, str) and mode in _NEAREST:
        raise InputError(f"pytulpa does not have R's mode {mode!r}. The nearest is mode={_NEAREST[mode]!r}.")
    check_choice("mode", mode, [*_FIRST_CHOICE, *BACKENDS])
    return BACKENDS[_FIRST_CHOICE.get(mode, mode)].control.read(control, mode)


def select(model: Model, mode: str, control: Control, target: Target) -> Selection:
    if mode == "structured":
        return Selection(_given("laplace", target), control, "Laplace is the structured approximation")
    if mode in BACKENDS:
        backend = _given(mode, target) if mode in _FIRST_CHOICE.values() else BACKENDS[mode]
        return Selection(backend, control, f"User-specified backend: {mode}")
    changed = [key for key in _SMC_KEYS if getattr(control, key) != getattr(SmcControl(), key)]
    if mode == "exact" or changed:
        because = f"`{changed[0]}` asks for the SMC, which" if changed else "SMC"
        return Selection(_given("smc", target), control, f"{because} is exact and gives the evidence")
    with thread_pool(control.n_threads), np.errstate(all="ignore"):
        obstacle = _obstacle(target, model.n_rows)
    if obstacle is None:
        return Selection(_given("smc", target), control, "SMC is exact and gives the evidence")
    return Selection(
        _given("laplace", target),
        LaplaceControl(verbose=control.verbose, n_threads=control.n_threads),
        f'the SMC might take {obstacle}, so this is an approximation; mode="smc" is exact',
    )


def _obstacle(target: Target, n_rows: int) -> str | None:
    """What the default SMC would need too much of, if anything."""
    if target.dim > _MOST_DIMENSIONS:
        return f"{1e-9 * _BYTES_A_COORDINATE * SmcControl().n_particles * target.dim:.0f} GB of memory"
    seconds = smc_seconds(target, n_rows)
    return f"{seconds / 60:.0f} minutes" if seconds > _LONGEST_SECONDS else None


def smc_seconds(target: Target, n_rows: int) -> float:
    """Roughly how long the default SMC takes on one core. No clock is read, so the choice repeats."""
    if isinstance(target, MixedTarget):
        return target.smc_seconds(SmcControl().n_particles)
    # A posterior is close to normal, and a few passes serve, where the rows far outnumber dim squared.
    passes = 8 + 200 * min(target.dim**2 / (5 * n_rows), 1)
    return SmcControl().n_particles * passes * (target.cost + 1e-7 * target.dim)


def _given(name: str, target: Target) -> Backend:
    """The backend, with the target that has been built already."""
    run: Callable[..., Inference] = BACKENDS[name].run
    return dataclasses.replace(BACKENDS[name], run=functools.partial(run, target=target))
