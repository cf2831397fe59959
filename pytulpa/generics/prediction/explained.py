"""The share of the response's variance that a fit explains."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, listed, variance_divisor
from pytulpa.dispatch import generic_for
from pytulpa.errors import InputError, check_between, check_choice, check_flag
from pytulpa.fit_data import FitData, posterior_of, regression_of, thinned
from pytulpa.generics.prediction.cases import Cases
from pytulpa.seeds import as_generator
from pytulpa.threads import map_blocks, slices, thread_pool

_SHARES = 16  # of the rows; each is summed on its own, so the threads do not change the result


@generic_for(FitData)
def bayes_R2(
    fit: FitData,
    ndraws: int | None = None,
    summary: bool = True,
    probs: Sequence[float] = (0.025, 0.975),
    seed: Any = None,
    *,
    variance: str = "model",
) -> Any:
    """Bayesian R-squared, as R's ``bayes_R2``.

    At each draw it is var(mu) / (var(mu) + the mean of the model's variance), over the fitted rows with
    their weights and random effects. A categorical family adds each of the two over its levels.

    Parameters
    ----------
    ndraws : int, optional
        Use this many draws: evenly spaced, or chosen at random if there is a `seed`.
    summary : bool
        Summarise the draws, or return them.
    probs : sequence of float
        The quantiles in the summary.
    seed : int or numpy.random.Generator, optional
    variance : {"model", "residual"}
        "residual" puts the variance of y - mu in place of the model's, as brms does. It is the lower
        R-squared where the data are more dispersed than the family allows.

    Returns
    -------
    pandas.DataFrame or ndarray (n_draws,)
        The row `R2`, with `estimate` (the median), `std.error` and the quantiles.

    Examples
    --------
    >>> from pytulpa import bayes_R2, load_data, tulpa
    >>> bayes_R2(tulpa("mpg ~ wt", load_data("mtcars")))["estimate"].round(1).to_dict()
    {'R2': 0.7}
    """
    model, sample = regression_of(fit, "bayes_R2"), posterior_of(fit, "bayes_R2").sample
    cases = Cases(model, model.design, True, model.rows.size)
    probabilities = [check_between("probs", p, 0, 1) for p in listed(probs)]
    rng, summary = as_generator(seed), check_flag("summary", summary)
    draws = thinned(sample if seed is None or ndraws is None else rng.permutation(sample), ndraws)
    of_residuals = check_choice("variance", variance, ("model", "residual")) == "residual"
    if of_residuals and model.rows.censored.any():
        raise InputError('A censored row has no residual, so use variance="model".')
    explained, residual = _variances(cases, draws, of_residuals)
    if np.isinf(residual).all():
        raise InputError(f"This {cases.model.family.name} model has no finite variance, so no R-squared.")
    values = pd.Series(explained / (explained + residual))
    if not summary:
        return values.to_numpy(copy=True)
    quantiles = {f"{100 * p:.6g}%": values.quantile(p) for p in probabilities}
    return pd.DataFrame({"estimate": values.median(), "std.error": values.std(), **quantiles}, ["R2"])


def _variances(cases: Cases, draws: Floats, of_residuals: bool) -> tuple[Floats, Floats]:
    """The variance of the rows' means, and their mean variance or that of their residuals, each (draws,)."""
    family, weights, precision = cases.model.family, cases.model.rows.weights, cases.model.rows.precision
    if precision is not None:  # as in lm, precise rows count for more
        weights = weights * precision / np.average(precision, weights=weights)
    predictor, coefficients, aux = cases.predictor, cases.coefficients(draws), cases.model.aux(draws)
    used, total = np.flatnonzero(weights), weights.sum()

    observed = family.observed(cases.model.rows).reshape(len(weights), -1) if of_residuals else None

    def moments(rows: Any) -> tuple[Floats, ...]:
        """The means, and the noise's second moment, then its first unless that is zero."""
        arguments = predictor.take(rows).evaluate(coefficients), aux, cases.size_at(rows)
        mean = np.atleast_3d(family.mean(*arguments))
        if observed is None:
            return mean, np.atleast_3d(family.variance(*arguments))
        residuals = observed[rows] - mean
        return mean, residuals * residuals, residuals

    def sums(share: slice) -> Floats:
        result, own = np.zeros((3 + of_residuals, len(draws), cases.width("response"))), used[share]
        for block in slices(len(own), cases.block_rows(len(draws))):
            mean, *noise = moments(own[block])
            mean = mean - origin
            result += [weights[own[block]] @ part for part in (mean, mean * mean, *noise)]
        return result

    with thread_pool(), np.errstate(all="ignore"):
        origin = moments(used[:1])[0]  # squares about one row's mean do not cancel
        shares = slices(len(used), max(len(used) // _SHARES, cases.block_rows(len(draws))))
        first, second, residual, *bias = np.sum(list(map_blocks(sums, shares)), axis=0) / total
    unbiased = total / variance_divisor(total)
    if of_residuals:
        residual = np.maximum(residual - bias[0] ** 2, 0) * unbiased
    return np.maximum(second - first**2, 0).sum(axis=1) * unbiased, residual.sum(axis=1)
