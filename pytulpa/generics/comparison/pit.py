"""The probability integral transform of a fit, or of a matrix of distribution functions."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, Ints
from pytulpa.criteria import LogLik, pit_from_cdf, tulpa_loglik
from pytulpa.dispatch import generic
from pytulpa.errors import InputError
from pytulpa.fit_data import FitData, regression_of
from pytulpa.generics.comparison.scoring import efficiency_of, left_out_rows, streamed_loglik


@generic
def tulpa_pit(
    cdf: Any,
    cdf_lower: Any = None,
    jitter: bool = True,
    log_lik: Any = None,
    tail_points: int | None = None,
    n_threads: int | None = None,
    *,
    seed: int | np.random.Generator | None = None,
) -> pd.Series:
    """P(Y <= y) for each observation, as R's ``tulpa_pit``: uniform, if the predictions are calibrated.

    Parameters
    ----------
    cdf : Fit, array-like (n_draws, n_obs) or (n_obs,), or LogLik
        P(Y <= y) at each draw. A fit supplies it, `cdf_lower` and `log_lik`, so that each of its rows is
        judged by the predictions of all the others.
    cdf_lower : like `cdf`, optional
        P(Y < y), for discrete data. The value is drawn uniformly between the two.
    jitter : bool
        Without `cdf_lower`, add up to 1e-6 to break ties.
    log_lik : array-like (n_draws, n_obs), or LogLik, optional
        Gives the draws each observation's leave-one-out weights.
    tail_points : int, optional
        The length of the tail that Pareto smoothing fits.
    n_threads : int, optional
    seed : int, optional
        For a fit, by default its own.

    Returns
    -------
    pandas.Series (n_obs,)

    Examples
    --------
    >>> from pytulpa import tulpa_pit
    >>> tulpa_pit([[0.2, 0.9], [0.4, 0.7]], jitter=False).round(2).tolist()
    [0.3, 0.8]
    """
    return pit_from_cdf(cdf, cdf_lower, jitter, log_lik, tail_points, n_threads, seed=seed)


@tulpa_pit.register
def _(
    cdf: FitData,
    cdf_lower: Any = None,
    jitter: bool = True,
    log_lik: Any = None,
    tail_points: int | None = None,
    n_threads: int | None = None,
    *,
    seed: int | np.random.Generator | None = None,
) -> pd.Series:
    if cdf_lower is not None or log_lik is not None:
        raise InputError("A fit supplies its own `cdf_lower` and `log_lik`; leave them out.")
    fit = cdf
    regression_of(fit, "tulpa_pit")
    conditional, rows = streamed_loglik(fit, "tulpa_pit"), left_out_rows(fit)
    density = rows.loglik(conditional)

    @functools.lru_cache(maxsize=16)  # both limits of a block are asked for in turn
    def limits(start: int, stop: int) -> Floats:
        return rows.cdf(np.arange(start, stop))

    def streamed(side: int) -> LogLik:
        def get(columns: Ints) -> Floats:
            return limits(columns[0], columns[-1] + 1)[side]

        return tulpa_loglik(get, density.n_obs, density.n_draws, repeats=density.repeats, thread_safe=True)

    seed = fit.seed if seed is None else seed
    r_eff = efficiency_of(fit, density)
    return pit_from_cdf(
        streamed(1), streamed(0), jitter, density, tail_points, n_threads, r_eff=r_eff, seed=seed
    )
