"""How far a posterior moves when its prior or likelihood is raised to a power (Kallioinen et al. 2023)."""

import math
from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.criteria.inputs import as_draws_matrix, as_vector
from pytulpa.criteria.pareto import HIGH_K
from pytulpa.criteria.psis import tulpa_psis
from pytulpa.errors import InputError, check_between, warn
from pytulpa.imports import scipy
from pytulpa.threads import BLOCK_SIZE, slices


def cjs_distance(draws: Any, weights: Any) -> Floats:
    """Give the cumulative Jensen-Shannon distance, 0 to 1, between draws and the same draws weighted.

    `draws` is (n_draws, n_parameters), and the result has one value a parameter: the larger of the
    distances between the two distribution functions and between the two survival functions.
    """
    values = as_draws_matrix("draws", draws).T
    n_draws = values.shape[1]
    shares = as_vector("weights", weights, n_draws)
    if shares.min() < 0 or not shares.any():
        raise InputError(f"`weights` must be at least 0, and not all 0; got {shares.min():g}.")
    shares, even = shares / shares.sum(), np.arange(1, n_draws) / n_draws
    squared = np.zeros(len(values))
    for part in slices(len(values), BLOCK_SIZE // n_draws):
        order = np.argsort(values[part], axis=1)
        widths = np.diff(np.take_along_axis(values[part], order, axis=1), axis=1)
        for direction in (1, -1):
            weighted = shares[order[:, ::direction][:, :-1]].cumsum(axis=1)
            middle, steps = (even + weighted) / 2, widths[:, ::direction]
            divergence = np.vecdot(
                scipy.special.rel_entr(even, middle) + scipy.special.rel_entr(weighted, middle), steps
            )
            bound = 2 * math.log(2) * np.vecdot(middle, steps)
            squared[part] = np.maximum(squared[part], divergence / np.where(bound > 0, bound, 1))
    return np.sqrt(squared)


def powerscale_gradient(
    draws: Any, log_component: Any, lower_alpha: float = 0.99, upper_alpha: float = 1.01
) -> Floats:
    """Give each parameter's `cjs_distance` per doubling of the power of one factor of the posterior.

    `log_component` is the log prior, or the summed log-likelihood, at each of the posterior `draws`.
    """
    values = as_draws_matrix("draws", draws)
    component = as_vector("log_component", log_component, len(values))
    powers = check_between("lower_alpha", lower_alpha, 0, 1), check_between("upper_alpha", upper_alpha, 1)
    distance = np.zeros(values.shape[1])
    for power in powers:
        smoothed = tulpa_psis((power - 1) * component)
        if smoothed.pareto_k >= HIGH_K and smoothed.is_ess < len(values) / 2:
            warn(
                f"The draws cannot stand for the posterior at power {power:g} (Pareto k = "
                f"{smoothed.pareto_k:.2f}). Take `lower_alpha` and `upper_alpha` nearer to 1."
            )
        distance += cjs_distance(values, np.exp(smoothed.log_weights))
    return distance / math.log2(powers[1] / powers[0])
