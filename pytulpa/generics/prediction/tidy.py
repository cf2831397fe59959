"""A fit as plain tables, in broom's layout."""

import math
from typing import Any

import pandas as pd

from pytulpa.dispatch import generic, no_method
from pytulpa.fit_data import FitData, posterior_of
from pytulpa.generics.estimates import tail_probabilities


@generic
def tidy(fit: Any, conf_level: float = 0.95) -> pd.DataFrame:
    """The fixed effects, a row each, as R's ``tidy``.

    Parameters
    ----------
    conf_level : float
        The probability that each interval holds.

    Examples
    --------
    >>> from pytulpa import load_data, tidy, tulpa
    >>> list(tidy(tulpa("mpg ~ wt", load_data("mtcars"))))
    ['term', 'estimate', 'std.error', 'conf.low', 'conf.high']
    """
    no_method("tidy", fit)


@tidy.register
def _(fit: FitData, conf_level: float = 0.95) -> pd.DataFrame:
    inference, fixed = posterior_of(fit, "tidy"), slice(fit.n_fixed)
    low, high = inference.quantiles(fixed, tail_probabilities("conf_level", conf_level))
    columns = {"estimate": inference.estimates(fixed), "std.error": inference.spreads(fixed)}
    return pd.DataFrame({"term": fit.fixed_names, **columns, "conf.low": low, "conf.high": high})


@generic
def glance(fit: Any) -> pd.DataFrame:
    """A fit in one row, as R's ``glance``. What its mode does not have is NaN.

    `approximate` says whether the fit, and so its `logLik`, is an approximation such as Laplace's.

    Examples
    --------
    >>> from pytulpa import glance, load_data, tulpa
    >>> list(glance(tulpa("mpg ~ wt", load_data("mtcars"))))
    ['n_fixed', 'n_samples', 'logLik', 'n_divergent', 'mean_accept', 'converged', 'approximate']
    """
    no_method("glance", fit)


@glance.register
def _(fit: FitData) -> pd.DataFrame:
    row = {
        "n_fixed": fit.n_fixed,
        "n_samples": fit.n_samples,
        "logLik": posterior_of(fit, "glance").log_likelihood()[1],
        "n_divergent": getattr(fit, "n_divergent", math.nan),
        "mean_accept": getattr(fit, "mean_accept", math.nan),
        # A mode without a verdict raises an error unless it converged.
        "converged": bool(getattr(fit, "converged", True)),
        "approximate": fit.inference.tier > 1,
    }
    return pd.DataFrame([row])
