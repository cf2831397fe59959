"""The evidence from draws."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.criteria import BridgeSampling, bridge_sampling_from_draws
from pytulpa.dispatch import generic
from pytulpa.errors import InputError
from pytulpa.fit_data import FitData, posterior_of
from pytulpa.inference.chains import ChainInference
from pytulpa.inference.metropolis import MetropolisResult
from pytulpa.model.regression import RegressionModel
from pytulpa.samplers.density import Density
from pytulpa.samplers.frame import AffineFrame
from pytulpa.samplers.shape import Shape
from pytulpa.seeds import as_generator
from pytulpa.threads import thread_pool


@generic
def bridge_sampling(
    draws: Any,
    log_posterior: Callable[..., Any] | None = None,
    n_proposal: int | None = None,
    max_iter: int = 1000,
    tol: float = 1e-10,
    split: bool = True,
    verbose: bool = False,
    *,
    n_chains: int = 1,
    vectorized: bool = False,
    seed: int | None = None,
) -> BridgeSampling:
    """Estimate the log evidence from posterior draws, as R's ``bridge_sampling``.

    Parameters
    ----------
    draws : Fit, MetropolisResult, or array-like (n_draws, n_parameters)
    log_posterior : function
        log(likelihood x prior) at one parameter vector, with every constant. A fit has its own, and a
        `MetropolisResult` calls this as it called its `log_target`.
    n_proposal : int, optional
        Draws from the fitted normal: by default as many as there are from the posterior.
    max_iter, tol
        Limits of the fixed-point iteration, which `verbose` prints.
    split : bool
        Fit the normal to half of the draws and cross the bridge with the rest, which avoids a bias.
    n_chains, vectorized
        For a matrix: how many chains it stacks, and whether `log_posterior` takes all its rows at once.
    seed : int, optional
        For a fit or a `MetropolisResult`, by default derived from its own.

    Returns
    -------
    BridgeSampling
        `log_marginal` and its standard error `re_sd`. For a fit, `proposal` is in the sampler's whitened
        coordinates.

    Examples
    --------
    >>> from pytulpa import bridge_sampling, load_data, tulpa
    >>> prior = dict(mean=0, sd=2.5)
    >>> fit = tulpa("y ~ x", load_data("poisson80"), "poisson", "hmc", beta_prior=prior)
    >>> round(bridge_sampling(fit).log_marginal)
    -123
    """
    options = (n_proposal, max_iter, tol, split, verbose)
    return bridge_sampling_from_draws(
        draws, _required(log_posterior), *options, n_chains=n_chains, vectorized=vectorized, seed=seed
    )


def _required(log_posterior: Any) -> Callable[..., Any]:
    if log_posterior is None:
        raise InputError("bridge_sampling() needs `log_posterior` with draws, unless it is given a fit.")
    return log_posterior


def _generator(seed: Any, own: int | None) -> np.random.Generator:
    """By default a stream apart from the one that made the draws."""
    return np.random.default_rng([own or 0, 1]) if seed is None else as_generator(seed)


@bridge_sampling.register
def _(
    draws: MetropolisResult, log_posterior: Any = None, *args: Any, seed: Any = None, **options: Any
) -> BridgeSampling:
    function, rng = _required(log_posterior), _generator(seed, draws.seed)

    def heights(theta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.fmax(draws._caller("log_posterior", function, 1, [theta])[:, 0], -np.inf)

    return bridge_sampling_from_draws(
        draws.draws, heights, *args, **options, n_chains=draws.n_chains, vectorized=True, seed=rng
    )


@bridge_sampling.register
def _(
    draws: FitData, log_posterior: Any = None, *args: Any, seed: Any = None, **options: Any
) -> BridgeSampling:
    inference, rng = posterior_of(draws, "bridge_sampling"), _generator(seed, draws.seed)
    if log_posterior is not None or {"n_chains", "vectorized"} & set(options):
        raise InputError("A fit has its own `log_posterior`, `n_chains` and `vectorized`; leave them out.")
    if inference.kind == "point":
        raise InputError(
            "bridge_sampling() needs posterior draws, which a Laplace fit lacks. Its approximate evidence is "
            '`fit.log_marginal`; mode="smc" gives the exact one.'
        )
    if reason := draws.model.why_no_evidence:
        raise InputError(reason)
    if isinstance(draws.model, RegressionModel) and draws.model.prior.special:
        raise InputError(
            "bridge_sampling() does not take a bounded, shrinkage or SciPy prior on coefficients. "
            "This fit has its evidence already, as `fit.log_evidence`."
        )
    n_chains, sample = 1, inference.sample
    if isinstance(inference, ChainInference):
        n_chains = inference.n_chains
    else:
        sample = rng.permutation(sample)  # particles come in no neutral order
    with thread_pool(draws.control.n_threads), np.errstate(all="ignore"):
        target = draws.model.target()
        # In the frame's coordinates the posterior is nearest to the normal that the bridge fits.
        density = Density(target, target.frame(1.0) or AffineFrame(Shape.standard(target.dim)))
        return bridge_sampling_from_draws(
            density.frame.inverse(target.locate(sample)),
            lambda z: density.log_posterior(density.evaluate(z)),
            *args,
            **options,
            n_chains=n_chains,
            vectorized=True,
            seed=rng,
        )
