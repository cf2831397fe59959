"""The widely applicable Bayesian information criterion (Watanabe 2013)."""

import math
from dataclasses import dataclass
from typing import Any

from pytulpa.criteria.loglik import tulpa_loglik
from pytulpa.criteria.mean_error import error_of_mean
from pytulpa.errors import InputError
from pytulpa.results import Layout, Result


@dataclass(frozen=True, repr=False, eq=False)
class Wbic(Result):
    """WBIC, on the scale of -log p(y): lower is better.

    Attributes
    ----------
    wbic : float
        Minus the mean, over the tempered draws, of the summed log-likelihood.
    beta : float
        The draws' inverse temperature, 1 / log(n_obs).
    n_obs, n_draws : int
        `n_obs` counts repeats, so fractional weights make it fractional.
    mcse : float
        The Monte Carlo standard error of `wbic`.
    """

    wbic: float
    beta: float
    n_obs: float
    n_draws: int
    mcse: float

    default_digits = 2
    headline = "wbic"

    def layout(self, digits: int) -> Layout:
        return [
            f"WBIC  {self.wbic:.{digits}f}  "
            f"(beta = 1 / log({self.n_obs:.12g}) = {self.beta:.4f}, {self.n_draws} draws)"
        ]


def wbic_temperature(n: float) -> float:
    """Give 1 / log n, the power of the likelihood at which WBIC's draws are taken."""
    if not n >= 3:
        raise InputError(
            f"WBIC needs at least 3 observations, so that 1 / log(n) is below 1; got n = {n:g}. "
            "Use the log evidence instead."
        )
    return 1 / math.log(n)


def wbic_from_loglik(x: Any) -> Wbic:
    """Give WBIC from a matrix or `LogLik` at tempered draws, in the sampler's order."""
    source = tulpa_loglik(x)
    beta = wbic_temperature(source.n_total)
    totals = source.totals()
    return Wbic(-float(totals.mean()), beta, source.n_total, source.n_draws, error_of_mean(totals))
