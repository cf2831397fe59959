"""WBIC, the evidence, and the pointwise log-likelihood behind other criteria."""

import math
from dataclasses import dataclass
from typing import Any, Self

from pytulpa.arrays import Floats
from pytulpa.criteria import Wbic, loglik_matrix, wbic_from_loglik
from pytulpa.dispatch import generic, generic_for
from pytulpa.errors import InputError, check_flag
from pytulpa.fit_data import FitData, posterior_of, tempered_of, thinned
from pytulpa.imports import importing
from pytulpa.model.regression import RegressionModel
from pytulpa.results import Layout, Result


@generic
def wbic(x: Any) -> Wbic:
    """Watanabe's widely applicable Bayesian information criterion, as R's ``wbic``.

    It is minus the mean summed log-likelihood over draws tempered at beta = 1 / log n. Lower is better,
    and it is on the scale of -log p(y).

    Parameters
    ----------
    x : Fit, array-like (n_draws, n_obs), or LogLik
        A fit made with ``control=dict(wbic=True)``, or the pointwise log-likelihood at tempered draws.

    Returns
    -------
    Wbic
        `wbic`, `beta`, `n_obs`, `n_draws` and `mcse`. A fit's `mcse` comes from its sampler; a matrix's
        allows for the autocorrelation of its rows, which must be in the sampler's order.

    Examples
    --------
    >>> from pytulpa import wbic
    >>> wbic([[-1.0, -2.0, -3.0], [-2.0, -2.0, -3.0]])
    WBIC  6.50  (beta = 1 / log(3) = 0.9102, 2 draws)
    """
    return wbic_from_loglik(x)


@wbic.register
def _(x: FitData) -> Wbic:
    tempered = tempered_of(x, "wbic()")
    return Wbic(tempered.wbic.value, tempered.beta, x.model.n_obs, len(tempered.sample), tempered.wbic.mcse)


@generic
def pointwise_loglik(
    x: Any, ndraws: int | None = None, tempered: bool = False, newdata: Any = None
) -> Floats:
    """Each row's normalised log density at each draw, times its weight, as R's ``pointwise_loglik``.

    Parameters
    ----------
    x : Fit, array-like (n_draws, n_obs), or LogLik
        A matrix is checked and returned.
    ndraws : int, optional
        Use this many evenly spaced draws.
    tempered : bool
        Use the draws at WBIC's temperature.
    newdata : table, optional
        Score these rows, which must have the response, instead of the fitted ones. A new group's effects
        are integrated out, for each of its rows in turn.

    Returns
    -------
    ndarray (n_draws, n_obs)

    Examples
    --------
    >>> from pytulpa import load_data, pointwise_loglik, tulpa
    >>> pointwise_loglik(tulpa("y ~ x", load_data("poisson80"), "poisson"), ndraws=100).shape
    (100, 80)
    """
    if tempered or newdata is not None:
        raise InputError("`tempered` and `newdata` need a fit; a matrix already has its draws and rows.")
    return thinned(loglik_matrix(x), ndraws)


@pointwise_loglik.register
def _(x: FitData, ndraws: int | None = None, tempered: bool = False, newdata: Any = None) -> Floats:
    check_flag("tempered", tempered)
    sample = tempered_of(x, "pointwise_loglik(tempered=True)").sample if tempered else x.inference.sample
    draws = thinned(sample, ndraws)
    source = x.model.loglik(draws, newdata)
    if newdata is not None and isinstance(x.model, RegressionModel) and x.model.random:
        with importing:  # `wbic`, which a first fit calls, needs none of it
            from pytulpa.generics.unseen import Unseen

        source = Unseen.of(x.model, draws, design=x.model.recipe.apply(newdata, response=True)).loglik(source)
    return loglik_matrix(source)


def is_approximate(fit: FitData) -> bool:
    """Whether the fit's evidence is Laplace's approximation."""
    return fit.inference.tier > 1


@dataclass(frozen=True, repr=False, eq=False)
class LogLikelihood(Result, float):
    """A number that says which `quantity` it is. Only equal quantities can be compared."""

    value: float
    df: int
    nobs: int
    quantity: str
    conditioned_on: tuple[str, ...]  # the parameters that were held fixed
    mc_se: float
    approximate: bool

    headline = "value"
    default_digits = 7

    def __new__(cls, value: float, *_: Any, **__: Any) -> Self:
        return float.__new__(cls, value)

    def layout(self, digits: int) -> Layout:
        error = "" if math.isnan(self.mc_se) else f", MCSE {self.mc_se:.2g}"
        label = ", by Laplace's approximation" if self.approximate else ""
        return [f"'log Lik.' {self.value:.{digits}g} (df={self.df}; {self.quantity}{label}{error})"]


@generic_for(FitData)
def logLik(fit: FitData) -> LogLikelihood:
    """The log evidence, or for chains the mean log posterior, as R's ``logLik``.

    Returns
    -------
    LogLikelihood
        A float with the fields `df`, `nobs`, `quantity`, `conditioned_on`, `mc_se`, and `approximate`, which
        marks Laplace's approximation.

    Examples
    --------
    >>> from pytulpa import load_data, logLik, tulpa
    >>> logLik(tulpa("y ~ x", load_data("poisson80"), "poisson")).quantity
    'log_evidence'
    """
    quantity, value, error = posterior_of(fit, "logLik").log_likelihood()
    if reason := fit.model.why_no_evidence if quantity == "log_evidence" else None:
        raise InputError(reason)
    return LogLikelihood(value, fit.n_params, fit.N, quantity, fit.model.held, error, is_approximate(fit))


@dataclass(frozen=True, repr=False, eq=False)
class LearningCoefficient(Result):
    """The estimate with its Monte Carlo error, beside d / 2, its limit in a regular model."""

    learning_coefficient: float
    mcse: float
    beta: float
    regular: float

    headline = "learning_coefficient"
    default_digits = 2

    def layout(self, digits: int) -> Layout:
        return [
            f"learning coefficient  {self.learning_coefficient:.{digits}f}  "
            f"(MCSE {self.mcse:.2g}; a regular model's tends to d / 2 = {self.regular:g})"
        ]


@generic_for(FitData)
def learning_coefficient(fit: FitData) -> LearningCoefficient:
    """Beta squared times the variance of the log-likelihood at WBIC's temperature. R's tulpa has none.

    It tends to d / 2 in a regular model of d parameters, and is smaller in a singular one.

    Examples
    --------
    >>> from pytulpa import learning_coefficient, load_data, tulpa
    >>> fit = tulpa("y ~ x", load_data("poisson80"), "poisson", control=dict(wbic=True, seed=1))
    >>> round(float(learning_coefficient(fit)))
    1
    """
    tempered = tempered_of(fit, "learning_coefficient()")
    variance, square = tempered.var_log_lik, tempered.beta**2
    return LearningCoefficient(
        square * variance.value, square * variance.mcse, tempered.beta, fit.n_params / 2
    )
