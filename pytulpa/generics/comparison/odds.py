"""The ratio of two models' evidence."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.dispatch import generic
from pytulpa.errors import InputError, InputTypeError, listing
from pytulpa.fit_data import FitData, posterior_of
from pytulpa.generics.comparison.rivals import for_each, require_same_data
from pytulpa.generics.evidence import is_approximate
from pytulpa.results import Layout, Result


def evidence_of(fit: Any) -> tuple[float, float]:
    """Give the log evidence and its Monte Carlo error, or say why there is none."""
    if not isinstance(fit, FitData):
        raise InputTypeError(f"The evidence comes from a fit; got {type(fit).__name__}.")
    inference = posterior_of(fit, "logLik")
    if reason := fit.model.why_no_evidence:
        raise InputError(reason)
    if math.isnan(inference.log_evidence):
        raise InputError(f'Mode {fit.backend!r} gives no evidence. Fit again with mode="smc".')
    return inference.log_evidence, inference.log_evidence_mcse


def _with_default_priors(fits: Mapping[str, FitData]) -> list[str]:
    return [name for name, fit in fits.items() if fit.model.prior_table()["from_data"].any()]


def evidence_notes(fits: Mapping[str, FitData]) -> list[str]:
    notes = []
    if defaults := _with_default_priors(fits):
        notes.append(
            f"Default priors, which are scaled to the data, are used by {listing(defaults)}. The evidence "
            "depends on a prior's width however many rows there are: state the priors to test a hypothesis."
        )
    return notes + approximation_notes(fits)


def approximated(fits: Mapping[str, FitData]) -> list[str]:
    return [name for name, fit in fits.items() if is_approximate(fit)]


def approximation_notes(fits: Mapping[str, FitData]) -> list[str]:
    rough = approximated(fits)
    return (
        [f"The evidence of {listing(rough)} is Laplace's approximation, whose error is unknown."]
        if rough
        else []
    )


@dataclass(frozen=True, repr=False, eq=False)
class BayesFactor(Result):
    """How much more probable the data are under the first model than under the second.

    Attributes
    ----------
    log_bayes_factor, mcse : float
        The natural logarithm, positive where the first model is favoured, and its Monte Carlo error.
    bayes_factor : float
    log_evidence : tuple of float
        Of each model.
    default_priors : bool
        Whether either model has a prior that was taken from the data.
    approximate : bool
        Whether either evidence is Laplace's approximation.
    calls, notes : tuple of str
    """

    log_bayes_factor: float
    mcse: float
    bayes_factor: float
    log_evidence: tuple[float, float]
    default_priors: bool
    approximate: bool
    calls: tuple[str, str]
    notes: tuple[str, ...]

    headline = "log_bayes_factor"
    default_digits = 3

    def layout(self, digits: int) -> Layout:
        error = "" if math.isnan(self.mcse) else f"  (MCSE {self.mcse:.2g})"
        return [
            f"log Bayes factor  {self.log_bayes_factor:.{digits}f}{error}",
            f"  Above 0 favours a, below 0 favours b. p(y | a) / p(y | b) = {self.bayes_factor:.3g}",
            *(f"  {name}: {call}" for name, call in zip("ab", self.calls, strict=True)),
            *(f"Note: {note}" for note in self.notes),
        ]


@generic
def bayes_factor(a: Any, b: Any) -> BayesFactor:
    """The log of the evidence for `a` over that for `b`. R's tulpa has no counterpart.

    Parameters
    ----------
    a, b : Fit
        Fits of the same rows and response, with proper priors, in a mode that gives the evidence.

    Returns
    -------
    BayesFactor
        ``float()`` of it is the log Bayes factor.

    Examples
    --------
    >>> from pytulpa import bayes_factor, load_data, tulpa
    >>> d, prior = load_data("poisson80"), dict(mean=0, sd=2.5)
    >>> slope, flat = (tulpa(f, d, "poisson", beta_prior=prior) for f in ("y ~ x", "y ~ 1"))
    >>> bayes_factor(slope, flat).log_bayes_factor > 5
    True
    """
    fits = {"a": a, "b": b}
    (first, first_error), (second, second_error) = for_each(fits, evidence_of)
    require_same_data(fits)
    with np.errstate(over="ignore"):
        ratio = float(np.exp(first - second))
    return BayesFactor(
        first - second,
        math.hypot(first_error, second_error),
        ratio,
        (first, second),
        bool(_with_default_priors(fits)),
        bool(approximated(fits)),
        (a.call, b.call),
        tuple(evidence_notes(fits)),
    )
