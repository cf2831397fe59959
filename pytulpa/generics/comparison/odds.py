"""The ratio of two models' evidence."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.dispatch import generic
from pytulpa.errors import InputError, InputTypeError, listing
from pytulpa.fit_data import FitData, posterior_of
from pytulpa.generics.comparison.narrowing import WIDTHS, narrowed_evidence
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
    range : tuple of float, or None
        The least and greatest Bayes factor as the default priors on slopes, in both models together, go from
        a tenth of their width up to it. None if no slope has a default prior.
    by_width : pandas.DataFrame, or None
        The `log_bayes_factor` and its `mcse` at each of those widths.
    inconclusive : bool
        Whether that range spans 1.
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
    range: tuple[float, float] | None
    by_width: pd.DataFrame | None
    inconclusive: bool

    headline = "log_bayes_factor"
    default_digits = 3

    def layout(self, digits: int) -> Layout:
        error = "" if math.isnan(self.mcse) else f"  (MCSE {self.mcse:.2g})"
        return [
            f"log Bayes factor  {self.log_bayes_factor:.{digits}f}{error}",
            f"  Above 0 favours a, below 0 favours b. p(y | a) / p(y | b) = {self.bayes_factor:.3g}",
            *self._sensitivity(),
            *(f"  {name}: {call}" for name, call in zip("ab", self.calls, strict=True)),
            *(f"Note: {note}" for note in self.notes),
        ]

    def _sensitivity(self) -> list[str]:
        if self.range is None:
            return []
        span = "  With the slopes' default priors up to ten times narrower, it runs from {:.3g} to {:.3g}."
        verdict = "  That spans 1, so the result is inconclusive: state the priors, as with prior_jzs()."
        return [span.format(*self.range), *[verdict] * self.inconclusive]


@generic
def bayes_factor(a: Any, b: Any) -> BayesFactor:
    """The log of the evidence for `a` over that for `b`. R's tulpa has no counterpart.

    Default priors are wide, which favours the smaller model. So where slopes have them, the result also has
    the range over narrower ones. That reweights the draws, and fits a model again where they do not suffice.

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
    table = _by_width(a, b)
    logs = np.array([first - second] if table is None else table["log_bayes_factor"])
    with np.errstate(over="ignore"):
        ratio, least, greatest = np.exp([first - second, logs.min(), logs.max()]).tolist()
    return BayesFactor(
        first - second,
        math.hypot(first_error, second_error),
        ratio,
        (first, second),
        bool(_with_default_priors(fits)),
        bool(approximated(fits)),
        (a.call, b.call),
        tuple(evidence_notes(fits)),
        None if table is None else (least, greatest),
        table,
        bool(logs.min() < 0 < logs.max()),
    )


def _by_width(a: FitData, b: FitData) -> pd.DataFrame | None:
    found = narrowed_evidence(a), narrowed_evidence(b)
    if all(each is None for each in found):
        return None
    (first, first_error), (second, second_error) = (
        np.outer(evidence_of(fit), np.ones(len(WIDTHS))) if each is None else each
        for fit, each in zip((a, b), found, strict=True)
    )
    columns = {"log_bayes_factor": first - second, "mcse": np.hypot(first_error, second_error)}
    return pd.DataFrame(columns, pd.Index(WIDTHS, name="width"))
