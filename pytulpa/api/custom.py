"""The SMC on a likelihood written in Python."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pytulpa.criteria import wbic_temperature
from pytulpa.errors import InputError, check_between
from pytulpa.fit import Fit
from pytulpa.inference.smc import infer_by_smc
from pytulpa.model.custom import CustomModel, UserFunction
from pytulpa.samplers.smc import SmcControl


def tulpa_smc_fit(
    log_lik: UserFunction,
    prior: Mapping[str, Any],
    bridge_end: float = 1.0,
    control: Any = None,
    *,
    gradient: UserFunction | None = None,
) -> Fit:
    """Fit any likelihood by the SMC, starting from the prior. R's ``tulpa_smc_fit`` is a C entry point.

    Parameters
    ----------
    log_lik : callable
        Takes a dict of arrays with particles on the first axis, and returns the pointwise log-likelihood,
        (particles, n_obs). It is called from one thread, with varying numbers of particles.
    prior : dict
        From each name to a ``prior_*()`` object or a frozen continuous scipy.stats distribution. A list of
        them makes a vector, and nested lists an array. Bounded supports are transformed for you.
    bridge_end : float
        The temperature at which to stop. At ``1 / log(n_obs)``, the draws are WBIC's. Below 1, generics
        that need the posterior refuse the fit.
    control : dict or SmcControl, optional
    gradient : callable, optional
        Takes the same dict, and returns a dict of the same shapes: the derivatives of the log-likelihood
        summed over observations. Beyond about ten parameters it makes the fit much faster.

    Returns
    -------
    Fit
        A vector's columns in the draws are ``mu[0]``, ``mu[1]`` and so on.

    Examples
    --------
    >>> import numpy as np
    >>> from pytulpa import prior_normal, tulpa_smc_fit
    >>> y = np.array([-1.0, 0, 1, 2, 3])
    >>> def log_lik(p):
    ...     return -((y - p["mu"][:, None]) ** 2 + np.log(2 * np.pi)) / 2
    >>> fit = tulpa_smc_fit(log_lik, dict(mu=prior_normal(0, 10)), control=dict(seed=1))
    >>> round(fit.log_evidence, 1)
    -12.7
    """
    settings = SmcControl.read(control, "smc")
    end = check_between("bridge_end", bridge_end, 0)
    if end > 1:
        raise InputError(f"`bridge_end` is a temperature, above 0 and at most 1; got {bridge_end!r}.")
    model = CustomModel.build(log_lik, prior, gradient)
    if settings.wbic or (end < 1 and model.n_obs >= 3):
        beta = wbic_temperature(model.n_obs)
        if math.isclose(end, beta):
            end, settings = beta, dataclasses.replace(settings, wbic=True)
        elif settings.wbic and end < beta:
            raise InputError(
                f"`wbic=True` needs temperature 1 / log({model.n_obs}) = {beta:.4f}, but `bridge_end` stops "
                f"the run at {end:.4f}. Raise `bridge_end`."
            )
    inference = infer_by_smc(model, settings, model.target(), end)
    with np.errstate(all="ignore"):
        model.target().check_surroundings(inference.sample)
    return Fit(model, inference, "smc", "smc", "A custom likelihood runs under the SMC")
