"""Weights for averaging models' predictions (Yao, Vehtari, Simpson and Gelman 2018)."""

from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.criteria.inputs import as_repeats, check_finite, numeric_array
from pytulpa.errors import InputError, SamplerError, check_count
from pytulpa.imports import importing, scipy
from pytulpa.seeds import as_generator
from pytulpa.threads import BLOCK_SIZE, slices


def stacking_weights(elpd: Any, repeats: Any = None) -> Floats:
    """Give the mixture of models that predicts best. `elpd` is pointwise: (n_obs, n_models)."""
    with importing:
        from scipy.optimize import minimize

    gaps, counts = _gaps_to_best(elpd, repeats)
    densities, shares = np.exp(gaps), counts / counts.sum()
    n_models = gaps.shape[1]

    # With sum(weights) as a penalty the optimum lies on the simplex, and only bounds are left.
    def loss(weights: Floats) -> tuple[float, Floats]:
        mixture = densities @ weights + 1e-12 * shares
        return weights.sum() - shares @ np.log(mixture), 1 - (shares / mixture) @ densities

    weights = np.full(n_models, 1 / n_models)
    for _ in range(20):
        options = {"ftol": 0, "gtol": 1e-10}
        weights = minimize(
            loss, weights, jac=True, method="L-BFGS-B", bounds=[(0, 1)] * n_models, options=options
        ).x
        weights /= weights.sum()
        slopes = loss(weights)[1]
        if slopes.min() > -1e-6:  # the loss is convex, so this bounds the distance from its minimum
            return weights
        weights = 0.999 * weights * (1 - slopes) + 0.001 / n_models
    raise SamplerError("The stacking weights did not converge. Use pseudo-BMA weights instead.")


def pseudo_bma_weights(elpd: Any, repeats: Any = None) -> Floats:
    """Give weights in proportion to exp(total elpd). `elpd` is pointwise: (n_obs, n_models)."""
    gaps, counts = _gaps_to_best(elpd, repeats)
    return scipy.special.softmax(counts @ gaps)


def pseudo_bma_plus_weights(
    elpd: Any, repeats: Any = None, *, n_boot: int = 1000, seed: int | np.random.Generator | None = 0
) -> Floats:
    """Average pseudo-BMA weights over Bayesian bootstraps of the observations, for their uncertainty."""
    gaps, counts = _gaps_to_best(elpd, repeats)
    rng, n_boot = as_generator(seed), check_count("n_boot", n_boot)
    totals, mass = np.zeros((n_boot, gaps.shape[1])), np.zeros((n_boot, 1))
    for part in slices(len(gaps), BLOCK_SIZE // n_boot):
        size = (n_boot, part.stop - part.start)
        draws = rng.standard_exponential(size) if repeats is None else rng.standard_gamma(counts[part], size)
        totals += draws @ gaps[part]
        mass += draws.sum(axis=1, keepdims=True)
    return scipy.special.softmax(counts.sum() * totals / mass, axis=1).mean(axis=0)


def _gaps_to_best(elpd: Any, repeats: Any) -> tuple[Floats, Floats]:
    values = numeric_array("elpd", elpd).astype(float, copy=False)
    if values.ndim != 2 or not values.size:
        raise InputError(f"`elpd` must be an [n_obs x n_models] matrix; got shape {values.shape}.")
    counts = as_repeats(repeats, len(values))
    values = check_finite("elpd", values[counts > 0])
    return values - values.max(axis=1, keepdims=True), counts[counts > 0]
