"""From `mode` and `control` to the backend that runs, and the reason for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.errors import InputError, SamplerError, check_choice
from pytulpa.inference.base import BACKENDS, Backend
from pytulpa.inference.laplace import LaplaceControl
from pytulpa.model.base import ModelTarget
from pytulpa.samplers.control import Control
from pytulpa.samplers.smc import SmcControl
from pytulpa.samplers.weights import effective_share
from pytulpa.threads import thread_pool

# Estimates of the default SMC's needs on one core. No clock is read, so the choice repeats.
_LONGEST_SECONDS, _PASSES = 600, 8
_MOST_GIGABYTES, _BYTES_A_COORDINATE = 4, 48
_CHECKED_DRAWS, _MOST_WEIGHT_VARIANCE = 200, 0.015  # which keeps that mass between 92% and 98%
_SMC_KEYS = [key for key in vars(SmcControl()) if key not in vars(Control())]
_FIRST_CHOICE = {"auto": "smc", "exact": "smc", "structured": "laplace", "nested_laplace": "laplace"}
# R's modes that pytulpa lacks, and the nearest that it has.
_NEAREST = {
    **dict.fromkeys(("gibbs", "re_cov_gibbs", "sghmc", "sgld", "mclmc", "nuts"), "hmc"),
    **dict.fromkeys(("vi", "optimized", "pathfinder", "ep", "eb", "agq", "spde"), "laplace"),
    **dict.fromkeys(("re_cov_nested", "nested_laplace_joint"), "smc"),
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


def _changed(control: Control) -> list[str]:
    return [key for key in _SMC_KEYS if getattr(control, key) != getattr(SmcControl(), key)]


def select_smc(mode: str, control: Control) -> Selection:
    if mode == "smc":
        return Selection(BACKENDS[mode], control, f"User-specified backend: {mode}")
    because = f"`{changed[0]}` asks for the SMC, which" if (changed := _changed(control)) else "SMC"
    return Selection(BACKENDS["smc"], control, f"{because} is exact and gives the evidence")


def select(mode: str, control: Control, target: ModelTarget) -> Selection:
    if mode in ("structured", "nested_laplace"):
        return Selection(BACKENDS["laplace"], control, "Laplace is the structured approximation")
    if mode in BACKENDS:
        return Selection(BACKENDS[mode], control, f"User-specified backend: {mode}")
    changed, exact = _changed(control), select_smc(mode, control)
    n_particles = SmcControl().n_particles
    gigabytes = 1e-9 * _BYTES_A_COORDINATE * n_particles * target.dim
    seconds = n_particles * _PASSES * (target.cost + 1e-7 * target.dim)
    if mode == "exact" or changed or (gigabytes <= _MOST_GIGABYTES and seconds <= _LONGEST_SECONDS):
        return exact
    need = f"{gigabytes:.0f} GB of memory" if gigabytes > _MOST_GIGABYTES else f"{seconds / 60:.0f} minutes"
    quick = LaplaceControl(seed=control.seed, verbose=control.verbose, n_threads=control.n_threads)
    with thread_pool(control.n_threads), np.errstate(all="ignore"):
        passes = _is_close(target, quick)
    if passes:
        reason = (
            f"the SMC might take {need}, so this is an approximation, which passed a check; "
            'mode="smc" is exact'
        )
        return Selection(BACKENDS["laplace"], quick, reason)
    if gigabytes > _MOST_GIGABYTES:
        raise SamplerError(
            f"The SMC might take {need}, and Laplace's approximation could not be shown to be close. Pass "
            'mode="smc" to spend that, perhaps with fewer `n_particles`, or mode="laplace" to take it '
            "unchecked."
        )
    return exact


def _is_close(target: ModelTarget, control: LaplaceControl) -> bool:
    """By Cauchy-Schwarz, weights of variance v move any 95% interval's mass by at most sqrt(0.0475 v)."""
    found = target.approximation(control.tol, control.max_iter)
    theta, log_density = found.draw(np.random.default_rng(control.seed), _CHECKED_DRAWS)
    log_weights = np.fmax(target.log_prior(theta) + target.log_lik(theta) - log_density, -np.inf)
    close = effective_share(log_weights) > 1 / (1 + _MOST_WEIGHT_VARIANCE)
    return close and found.converged and found.mass_elsewhere < 0.01
