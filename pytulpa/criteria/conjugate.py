"""Prior and likelihood information in conjugate models, where both have closed forms."""

from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.criteria.information import PriorInfo
from pytulpa.criteria.inputs import check_finite, numeric_array
from pytulpa.errors import InputError
from pytulpa.imports import scipy


def prior_info_normal(y: Any, phi: Any = 1.0, prior_mean: Any = 0.0, prior_sd: Any = 1.0) -> PriorInfo:
    """Give the exact information for a normal mean, with known variance and a normal prior.

    Parameters
    ----------
    y : array-like (n_obs,) or (n_obs, n_blocks)
        The observations. Each column has a mean of its own, and the columns' information is summed.
    phi : float or array-like (n_blocks,)
        The variance of one observation.
    prior_mean, prior_sd : float or array-like (n_blocks,)

    Returns
    -------
    PriorInfo

    Examples
    --------
    >>> from pytulpa import prior_info_normal
    >>> info = prior_info_normal([-1, 0, 1, 2, 3], phi=1, prior_sd=1)
    >>> round(info.prior_information, 4), round(info.likelihood_information, 4)
    (0.0773, 0.8264)
    """
    values = _numbers("y", y)
    if values.ndim not in (1, 2):
        raise InputError(f"`y` must be a vector, or a matrix with one column a block; got {values.shape}.")
    blocks = values.shape[1:]
    data_variance = _positive("phi", phi, blocks) / len(values)
    prior_variance = _positive("prior_sd", prior_sd, blocks) ** 2
    gap = values.mean(axis=0) - _numbers("prior_mean", prior_mean, blocks)

    def divergence(own: Floats, other: Floats) -> float:
        """KL from the posterior to the factor of variance `own`."""
        share = own / (own + other)
        return float(np.sum(np.log1p(own / other) - share + share * gap**2 / (own + other)) / 2)

    return PriorInfo(divergence(data_variance, prior_variance), divergence(prior_variance, data_variance))


def prior_info_multinomial(counts: Any, alpha: Any = 1.0) -> PriorInfo:
    """Give the exact information for category probabilities with a Dirichlet prior.

    The normalised likelihood is Dirichlet(counts + 1).

    Parameters
    ----------
    counts : array-like (..., n_categories)
        Leading axes are independent blocks, whose information is summed.
    alpha : float or array-like
        The prior's concentrations, broadcast to `counts`.

    Returns
    -------
    PriorInfo

    Examples
    --------
    >>> from pytulpa import prior_info_multinomial
    >>> prior_info_multinomial([12, 5, 3], alpha=1).prior_information  # a flat prior says nothing
    0.0
    """
    seen = _counts("counts", counts)
    if not seen.ndim or seen.shape[-1] < 2:
        raise InputError(f"`counts` must have 2 or more categories on its last axis; got shape {seen.shape}.")
    prior = _positive("alpha", alpha, seen.shape)
    posterior = seen + prior
    return PriorInfo(_dirichlet_divergence(posterior, seen + 1), _dirichlet_divergence(posterior, prior))


def prior_info_binomial(successes: Any, n_trials: Any, alpha: Any = 1.0, beta: Any = 1.0) -> PriorInfo:
    """Give the exact information for a success probability with a Beta(alpha, beta) prior.

    Parameters
    ----------
    successes : int or array-like
        Each element has a probability of its own, and the elements' information is summed.
    n_trials, alpha, beta : number or array-like
        Broadcast to `successes`.

    Returns
    -------
    PriorInfo

    Examples
    --------
    >>> from pytulpa import prior_info_binomial
    >>> round(prior_info_binomial([29, 2], [30, 29], alpha=0.5, beta=0.5).likelihood_information, 3)
    2.97
    """
    wins = _counts("successes", successes)
    losses = _counts("n_trials", n_trials, wins.shape) - wins
    if (losses < 0).any():
        raise InputError(f"`successes` cannot be above `n_trials`; got {wins[losses < 0].flat[0]:g}.")
    prior = [_positive("alpha", alpha, wins.shape), _positive("beta", beta, wins.shape)]
    return prior_info_multinomial(np.stack([wins, losses], axis=-1), np.stack(prior, axis=-1))


def _dirichlet_divergence(first: Floats, second: Floats) -> float:
    def log_beta(concentrations: Floats) -> Floats:
        return scipy.special.gammaln(concentrations).sum(axis=-1) - scipy.special.gammaln(
            concentrations.sum(axis=-1)
        )

    mean_log = scipy.special.digamma(first) - scipy.special.digamma(first.sum(axis=-1, keepdims=True))
    return float(np.sum(log_beta(second) - log_beta(first) + np.vecdot(first - second, mean_log)))


def _numbers(argument: str, value: Any, shape: tuple[int, ...] | None = None) -> Floats:
    array = numeric_array(argument, value).astype(float, copy=False)
    if not array.size:
        raise InputError(f"`{argument}` is empty.")
    check_finite(argument, np.atleast_1d(array))
    try:
        return array if shape is None else np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(
            f"`{argument}` must be one number, or fit shape {shape}; got {array.shape}."
        ) from None


def _positive(argument: str, value: Any, shape: tuple[int, ...]) -> Floats:
    array = _numbers(argument, value, shape)
    if array.min() <= 0:
        raise InputError(f"`{argument}` must be above 0; got {array.min():g}.")
    return array


def _counts(argument: str, value: Any, shape: tuple[int, ...] | None = None) -> Floats:
    array = _numbers(argument, value, shape)
    if (wrong := (array < 0) | (array % 1 != 0)).any():
        raise InputError(f"`{argument}` must be whole numbers of at least 0; got {array[wrong].flat[0]:g}.")
    return array
