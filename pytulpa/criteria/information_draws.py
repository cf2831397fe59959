"""Prior and likelihood information from the draws of any sampler.

Each is a posterior mean plus the log of a ratio of constants: with the evidence Z,
v = E[log L] - log Z, and u = E[log prior] - log(Z / Z_flat). The estimators differ in the second term.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.criteria.bridge import bridge_estimate
from pytulpa.criteria.coverage import columns_in_prior
from pytulpa.criteria.information import PriorInfo
from pytulpa.criteria.inputs import as_draws_matrix, as_vector, check_finite
from pytulpa.criteria.loglik import tulpa_loglik
from pytulpa.criteria.logspace import log_sum_exp
from pytulpa.criteria.mean_error import error_of_mean
from pytulpa.criteria.pareto import HIGH_K, SHORTEST_TAIL, pareto_k, tail_length
from pytulpa.criteria.reciprocal import reciprocal_log_ratios
from pytulpa.errors import InputError, check_between, check_choice, listing

_U, _V = "The prior information", "The likelihood information"
_LARGEST_BRIDGE_ERROR = 0.5
_SHORTEST_TRUSTED_TAIL = 50
_TRUNCATIONS = (0.95, 0.5)


@dataclass(frozen=True)
class _Estimate:
    value: float = math.nan
    mcse: float = math.nan
    note: str = ""


def prior_info_from_draws(
    log_lik: Any,
    log_prior: Any,
    draws: Any = None,
    log_evidence: float | None = None,
    likelihood_log_prior: Any = None,
    method: str = "auto",
    *,
    joint_prior: bool = False,
) -> PriorInfo:
    """Estimate the prior information u and the likelihood information v from posterior draws.

    Parameters
    ----------
    log_lik : array-like (n_draws, n_obs), or LogLik
        At posterior draws. Keep them in the sampler's order, so that the errors allow for autocorrelation.
    log_prior : array-like (n_draws,)
        The log prior density at the same draws. u is over the parameters that it covers; any others keep
        their priors on both sides.
    draws : array-like (n_draws, n_parameters), optional
        Every free parameter. They give the evidence, and so v, if `log_prior` is normalised and covers them
        all. Where it is not seen to vary with a column, such as a dispersion, v needs `log_evidence`.
    log_evidence : float, optional
        Taken as exact.
    likelihood_log_prior : array-like, optional
        The log prior at draws from the normalised likelihood, for u under a prior that is not weak.
    method : {"auto", "harmonic"}
        "auto" takes the most stable estimator that the inputs allow, and gives NaN rather than trust one
        with a heavy tail. "harmonic" gives the plain harmonic means, however unstable they are.
    joint_prior : bool
        States that `log_prior` covers every column of `draws`, which cannot be seen where only some
        have a uniform prior.
    """
    check_choice("method", method, ("auto", "harmonic"))
    source = tulpa_loglik(log_lik)
    if source.n_draws < 4:
        raise InputError(f"Information estimates need at least 4 draws (rows); got {source.n_draws}.")
    if log_prior is None:
        raise InputError("`log_prior` is needed with a matrix: the log prior density at each of its draws.")
    prior = as_vector("log_prior", log_prior, source.n_draws)
    points = None if draws is None else as_draws_matrix("draws", draws)
    if points is not None and len(points) != source.n_draws:
        raise InputError(f"`draws` has {len(points):,} rows, but the log-likelihood has {source.n_draws:,}.")
    evidence = None if log_evidence is None else check_between("log_evidence", log_evidence, -math.inf)
    flat = None if likelihood_log_prior is None else _flat_draws(likelihood_log_prior)
    likelihood = source.totals()
    unused = ""
    if method == "harmonic":
        u, v = _split_harmonic(_U, prior, flat), _split_harmonic(_V, likelihood)
        if points is not None or evidence is not None:
            unused = 'Harmonic means use neither `draws` nor `log_evidence`; method="auto" does.'
    else:
        u = _prior_information(prior, flat)
        if evidence is not None:
            v = _Estimate(likelihood.mean() - evidence, error_of_mean(likelihood))
        elif points is not None:
            names = draws.columns if isinstance(draws, pd.DataFrame) else pd.RangeIndex(points.shape[1])
            v = _from_parameters(likelihood, prior, points, names, joint_prior)
        else:
            v = _Estimate(
                note=f"{_V} is NaN: {_heavy('likelihood', likelihood)} Give `log_evidence` or `draws`."
            )
        if math.isnan(v.value):
            v = _harmonic(likelihood) or v
    notes = tuple(note for note in (u.note, v.note, unused) if note)
    return PriorInfo(u.value, v.value, u.mcse, v.mcse, None, method, notes)


def _flat_draws(value: Any) -> Floats:
    flat = as_vector("likelihood_log_prior", value, finite=False)
    check_finite("likelihood_log_prior", np.where(flat == -np.inf, 0, flat))  # -inf: outside the prior
    if np.isfinite(flat).sum() < 2:
        raise InputError("`likelihood_log_prior` needs at least 2 draws at which the prior is above zero.")
    return flat


def _log_mean(log_terms: Floats) -> tuple[float, Floats]:
    """Give the log of the terms' mean, and each term over that mean: its influence on the log."""
    log_mean = float(log_sum_exp(log_terms)) - math.log(log_terms.size)
    return log_mean, np.exp(log_terms - log_mean)


def _is_light_tailed(log_ratios: Floats) -> bool:
    """Tell whether the mean of these ratios can be trusted.

    Their variance is finite for a tail shape k below 0.5. An estimated k is noisy, so it must be clearly
    low, unless the spread settles the matter: a direction of shape k adds k^2 / 2 to the logs' variance.
    """
    length = tail_length(log_ratios.size)
    if length < SHORTEST_TAIL:
        return False
    squares = (log_ratios - log_ratios.mean()) ** 2
    if squares.mean() + 3 * error_of_mean(squares) < 0.5**2 / 2:
        return True
    k = pareto_k(log_ratios)
    return length >= _SHORTEST_TRUSTED_TAIL and k + 3 * (1 + k) / math.sqrt(length) < HIGH_K


def _heavy(factor: str, log_density: Floats) -> str:
    k = pareto_k(-log_density)
    return f"the harmonic mean of the {factor} may have a heavy tail (Pareto k = {k:.2f})."


def _harmonic(log_density: Floats) -> _Estimate | None:
    if not _is_light_tailed(-log_density):
        return None
    log_mean, terms = _log_mean(-log_density)
    return _Estimate(log_density.mean() + log_mean, error_of_mean(log_density + terms))


def _split_harmonic(name: str, log_density: Floats, flat: Floats | None = None) -> _Estimate:
    if flat is None:
        part, rest = np.array_split(log_density, 2)
        ratios, sign = -part, 1
    else:
        ratios, rest, sign = flat, log_density, -1
    log_mean, terms = _log_mean(ratios)
    error, note = math.hypot(error_of_mean(terms), error_of_mean(rest)), ""
    if not _is_light_tailed(ratios):
        note = (
            f"{name} rests on a mean that may have a heavy tail (Pareto k = {pareto_k(ratios):.2f}), so it "
            'can be off by far more than its error. Prefer method="auto".'
        )
    return _Estimate(sign * log_mean + rest.mean(), error, note)


def _prior_information(prior: Floats, flat: Floats | None) -> _Estimate:
    if flat is None:
        return _harmonic(prior) or _Estimate(
            note=f"{_U} is NaN: {_heavy('prior', prior)} Give `likelihood_log_prior`, the log prior at draws "
            "made under a flat prior. It is undefined where the likelihood is not integrable."
        )
    bridge = bridge_estimate(prior, flat)
    if not (bridge.converged and bridge.relative_error < _LARGEST_BRIDGE_ERROR):
        return _Estimate(
            note=f"{_U} is NaN: the posterior and the normalised likelihood barely overlap. Give more draws "
            "of both, or call prior_info() on a fit."
        )
    error = math.hypot(error_of_mean(prior - bridge.target_influence), bridge.proposal_error)
    return _Estimate(prior.mean() - bridge.log_constant, error)


def _from_parameters(
    likelihood: Floats, prior: Floats, points: Floats, names: pd.Index, joint_prior: bool
) -> _Estimate:
    free = np.ptp(points, axis=0) > 0
    points, names = points[:, free], names[free]
    refusal = f"{_V} is NaN: "
    least = 50 + 10 * points.shape[1]
    if not free.any() or len(np.unique(points, axis=0)) < least:
        return _Estimate(
            note=f"{refusal}the evidence needs {least} distinct draws. Give more, or `log_evidence`."
        )
    if not joint_prior and not (seen := columns_in_prior(points, prior)).all():
        return _Estimate(
            note=f"{refusal}the evidence needs every parameter's prior, and `log_prior` is not seen to vary "
            f"with column {listing(names[~seen].tolist())} of `draws`. Give `log_evidence`, or "
            "joint_prior=True if `log_prior` does cover them all."
        )
    for mass in _TRUNCATIONS:
        ratios = reciprocal_log_ratios(points, likelihood + prior, mass)
        if ratios is None:
            return _Estimate(
                note=f"{refusal}a column of `draws` is a function of the others. Keep only the free "
                "parameters, or give `log_evidence`."
            )
        inside = np.isfinite(ratios)
        # Truncation bounds the ratios unless the posterior has a gap, so a finite variance is enough.
        if inside.mean() > mass / 2 and (_is_light_tailed(ratios[inside]) or pareto_k(ratios[inside]) < 0.5):
            log_mean, terms = _log_mean(ratios)
            # Each draw also shapes the normal that scores the others, which adds the ratios' noise again.
            error = math.hypot(error_of_mean(likelihood + terms), error_of_mean(terms[inside]))
            note = f"{_V} comes from `draws`, and needs every constant of the prior kept in `log_prior`."
            return _Estimate(likelihood.mean() + log_mean, error, note)
    return _Estimate(
        note=f"{refusal}the posterior is too far from normal for the draws to give its evidence. Give "
        "`log_evidence`, or more draws on an unbounded scale."
    )
