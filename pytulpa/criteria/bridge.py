"""The optimal bridge between two densities (Meng and Wong 1996)."""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.criteria.mean_error import error_of_mean
from pytulpa.errors import InputError
from pytulpa.imports import scipy


@dataclass(frozen=True, eq=False)
class BridgeEstimate:
    """The log of the target's normalising constant, over the proposal's."""

    log_constant: float
    relative_error: float  # of the constant, and so the standard error of its log
    n_iter: int
    converged: bool
    history: tuple[float, ...]
    # The error's two parts, for estimates that use the target draws a second time.
    target_influence: Floats | float = 0.0
    proposal_error: float = 0.0


def bridge_estimate(
    log_ratio_at_target_draws: Floats,
    log_ratio_at_proposal_draws: Floats,
    *,
    target_ess: float | None = None,
    proposal_ess: float | None = None,
    max_iter: int = 1000,
    tol: float = 1e-10,
) -> BridgeEstimate:
    """Estimate a normalising constant from log(target / proposal) at draws from each of the two.

    A ratio may be -inf at a proposal draw and +inf at a target draw, where the supports differ. Where
    an effective sample size is not given, the error takes it from the draws' order. The error is that of
    Fruehwirth-Schnatter (2004), and is large where the two sets barely overlap.
    """
    target = np.asarray(log_ratio_at_target_draws, dtype=float).ravel()
    proposal = np.asarray(log_ratio_at_proposal_draws, dtype=float).ravel()
    if min(target.size, proposal.size) < 2 or not ((target > -np.inf).all() and (proposal < np.inf).all()):
        raise InputError(
            "Bridge sampling needs two or more draws from each density, and log ratios that are not NaN. "
            "A density cannot be zero at its own draws."
        )
    if np.isinf(target).all() or np.isinf(proposal).all():
        return BridgeEstimate(math.nan, math.inf, 0, False, ())
    n_target, n_proposal = target_ess or target.size, proposal_ess or proposal.size
    log_odds = math.log(n_target / n_proposal)
    # Centred, the iteration can reach `tol` however large the constant is.
    centre = float(np.median(target[np.isfinite(target)]))
    target, proposal = target - centre + log_odds, proposal - centre + log_odds
    estimate, converged, history = 0.0, False, list[float]()
    while not converged and len(history) < max_iter:
        log_forward, forward = _log_mean_expit(proposal - estimate)
        log_backward, backward = _log_mean_expit(estimate - target)
        step = log_forward - log_backward - log_odds
        # Without overlap the full step flips between two values for ever.
        estimate += step if len(history) < 20 else step / 2
        converged = abs(step) < tol
        history.append(centre + estimate)
    proposal_error, target_error = (
        error_of_mean(terms) if ess is None else math.sqrt(terms.var(ddof=1) / ess)
        for terms, ess in ((forward, proposal_ess), (backward, target_ess))
    )
    error = math.hypot(proposal_error, target_error)
    # Sample variances cannot see an overlap that no draw reached; the expected count of draws in it can.
    overlap = n_proposal * float(scipy.special.expit(proposal - estimate).mean())
    if overlap < 1:
        error = max(error, 1 / math.sqrt(overlap)) if overlap else math.inf
    return BridgeEstimate(
        centre + estimate, error, len(history), converged, tuple(history), 1 - backward, proposal_error
    )


def _log_mean_expit(x: Floats) -> tuple[float, Floats]:
    """Give the log of the mean of scipy.special.expit(x), and each term over that mean."""
    top = min(float(x.max()), 0.0)
    terms = np.exp(np.minimum(x, 0) - top) / (1 + np.exp(-np.abs(x)))
    mean = float(terms.mean())
    return top + math.log(mean), terms / mean
