"""The formats of R's posterior package, as plain arrays and tables."""

from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, distinct_names
from pytulpa.dispatch import generic
from pytulpa.generics.export.selection import draws_by_chain, variables_of

_PLACE = (".chain", ".iteration", ".draw")


@generic
def as_draws_df(fit: Any, n_draws: int | None = None, seed: Any = None) -> pd.DataFrame:
    """The draws with their place in the run, as R's ``as_draws_df``.

    Parameters
    ----------
    n_draws : int, optional
        A Laplace fit needs it, and gives that many new draws from its approximation. Other fits give that
        many of their own: particles at random, and chains evenly thinned.
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    pandas.DataFrame (n_draws, n_params + 3)
        The parameters, then `.chain`, `.iteration` and `.draw`, counted from 1. Particles are one chain.

    Examples
    --------
    >>> from pytulpa import as_draws_df, load_data, tulpa
    >>> list(as_draws_df(tulpa("y ~ x", load_data("poisson80"), "poisson")))
    ['(Intercept)', 'x', '.chain', '.iteration', '.draw']
    """
    return _with_places(draws_by_chain(fit, "as_draws_df", n_draws, seed), fit.param_names)


@generic
def as_draws(fit: Any, n_draws: int | None = None, seed: Any = None) -> pd.DataFrame:
    """R's ``as_draws``. It gives the table of `as_draws_df`, the one format with both names and chains.

    Examples
    --------
    >>> from pytulpa import as_draws, load_data, tulpa
    >>> fit = tulpa("y ~ x", load_data("poisson80"), "poisson", mode="laplace")
    >>> as_draws(fit, n_draws=200, seed=1).shape
    (200, 5)
    """
    return _with_places(draws_by_chain(fit, "as_draws", n_draws, seed), fit.param_names)


@generic
def as_draws_array(fit: Any, n_draws: int | None = None, seed: Any = None) -> Floats:
    """The draws as (iterations, chains, n_params), as R's ``as_draws_array``.

    The last axis follows ``fit.param_names``. The arguments are those of `as_draws_df`.

    Examples
    --------
    >>> from pytulpa import as_draws_array, load_data, tulpa
    >>> as_draws_array(tulpa("y ~ x", load_data("poisson80"), "poisson")).shape
    (1000, 1, 2)
    """
    return draws_by_chain(fit, "as_draws_array", n_draws, seed).swapaxes(0, 1)


@generic
def as_draws_matrix(fit: Any, n_draws: int | None = None, seed: Any = None) -> pd.DataFrame:
    """The draws as (n_draws, n_params), chain after chain, as R's ``as_draws_matrix``.

    The arguments are those of `as_draws_df`.

    Examples
    --------
    >>> from pytulpa import as_draws_matrix, load_data, tulpa
    >>> as_draws_matrix(tulpa("y ~ x", load_data("poisson80"), "poisson"), n_draws=100).shape
    (100, 2)
    """
    return _stacked(draws_by_chain(fit, "as_draws_matrix", n_draws, seed), fit.param_names)


@generic
def posterior_sample(fit: Any, n_draws: int | None = None, seed: Any = None) -> pd.DataFrame:
    """R's ``posterior_sample``: the table of `as_draws_matrix`, (n_draws, n_params).

    Examples
    --------
    >>> from pytulpa import load_data, posterior_sample, tulpa
    >>> list(posterior_sample(tulpa("mpg ~ wt", load_data("mtcars"))))
    ['(Intercept)', 'wt', 'phi']
    """
    return _stacked(draws_by_chain(fit, "posterior_sample", n_draws, seed), fit.param_names)


@generic
def as_draws_rvars(fit: Any, n_draws: int | None = None, seed: Any = None) -> dict[str, Floats]:
    """An array for each variable, with the draws on its first axis, in place of R's ``as_draws_rvars``.

    Random effects are (n_draws, levels), and a custom model's parameters have their own shapes. The
    arguments are those of `as_draws_df`.

    Examples
    --------
    >>> from pytulpa import as_draws_rvars, load_data, tulpa
    >>> as_draws_rvars(tulpa("mpg ~ wt", load_data("mtcars")))["wt"].shape
    (1000,)
    """
    draws = np.concatenate(draws_by_chain(fit, "as_draws_rvars", n_draws, seed))
    return {variable.name: draws[:, variable.columns] for variable in variables_of(fit.model)}


def _stacked(draws: Floats, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(draws.reshape(-1, len(names)), columns=names, copy=False)


def _with_places(draws: Floats, names: list[str]) -> pd.DataFrame:
    table = _stacked(draws, list(distinct_names([*_PLACE, *names])[len(_PLACE) :]))
    chain, iteration = np.divmod(np.arange(len(table)), draws.shape[1])
    return table.assign(**dict(zip(_PLACE, (chain + 1, iteration + 1, table.index + 1), strict=True)))
