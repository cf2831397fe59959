"""Tests that set a statistic of the data among those of simulated data sets."""

from typing import Any

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.dispatch import generic
from pytulpa.errors import InputError
from pytulpa.generics.checks.replicates import Replicates
from pytulpa.generics.checks.result import ResidualTest, p_value
from pytulpa.imports import scipy


@generic
def test_dispersion(
    fit: Any, observed: Any = None, nsim: int = 250, seed: Any = 123, alternative: str = "two.sided"
) -> ResidualTest:
    """Whether the response varies more or less than the model says, as R's ``test_dispersion``.

    Parameters
    ----------
    fit, observed, nsim, seed
        As in `pit_residuals`. Each of the `nsim` data sets is simulated at its own posterior draw.
    alternative : {"two.sided", "greater", "less"}
        "greater" is overdispersion.

    Returns
    -------
    ResidualTest
        The `statistic` is the response's variance over the median of the simulated ones.

    Examples
    --------
    >>> from pytulpa import load_data, test_dispersion, tulpa
    >>> result = test_dispersion(tulpa("Days ~ Eth + Age", load_data("quine"), "poisson"))
    >>> result.statistic > 3, result.p_value
    (True, 0.0)
    """
    return dispersion_test(
        *variances(Replicates.of(fit, observed, nsim, seed, "test_dispersion")), alternative
    )


def variances(source: Replicates) -> tuple[float, Floats]:
    if len(source.y) < 2:
        raise InputError("A test of dispersion needs two or more observations.")
    return source.statistic(lambda y: np.nanvar(y, axis=-1, ddof=1))


def dispersion_test(observed: float, simulated: Floats, alternative: str) -> ResidualTest:
    return _ratio_test("Dispersion test", "variance", observed, simulated, 0, alternative)


@generic
def test_zero_inflation(
    fit: Any, observed: Any = None, nsim: int = 250, seed: Any = 123, alternative: str = "two.sided"
) -> ResidualTest:
    """Whether the response has more or fewer zeros than the model says, as R's ``test_zero_inflation``.

    The arguments are those of `test_dispersion`.

    Returns
    -------
    ResidualTest
        The `statistic` is the number of zeros over the median simulated number, or over 1 if that is less.

    Examples
    --------
    >>> from pytulpa import load_data, test_zero_inflation, tulpa
    >>> test_zero_inflation(tulpa("Days ~ Eth + Age", load_data("quine"), "poisson")).statistic
    9.0
    """
    source = Replicates.of(fit, observed, nsim, seed, "test_zero_inflation")
    zeros = source.statistic(lambda y: np.count_nonzero(y == 0, axis=-1))
    return _ratio_test("Zero-inflation test", "zeros", *zeros, 1, alternative)


def _ratio_test(
    method: str, name: str, observed: float, simulated: Floats, least: float, alternative: str
) -> ResidualTest:
    median, count = np.median(simulated), len(simulated)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = float(observed / np.maximum(median, least))
    # Equal variances, as of binary data with one total, differ by rounding.
    ties = np.isclose(simulated, observed, rtol=1e-12, atol=0)
    p = p_value(alternative, np.mean(ties | (simulated < observed)), np.mean(ties | (simulated > observed)))
    numbers = {f"observed {name}": observed, "simulated median": float(median), "nsim": count}
    resolution = (1 + (alternative == "two.sided")) / count
    return ResidualTest(f"{method}, by simulation", ratio, p, alternative, numbers, "ratio", resolution)


@generic
def test_outliers(fit: Any, observed: Any = None, nsim: int = 250, seed: Any = 123) -> ResidualTest:
    """Whether too many rows lie outside all of their simulated values, as R's ``test_outliers``.

    The arguments are those of `test_dispersion`.

    Returns
    -------
    ResidualTest
        The `statistic` counts those rows. The test is binomial, at a chance of 2 / (nsim + 1) for each.

    Examples
    --------
    >>> from pytulpa import load_data, test_outliers, tulpa
    >>> test_outliers(tulpa("Days ~ Eth + Age", load_data("quine"), "poisson")).p_value < 0.001
    True
    """
    source = Replicates.of(fit, observed, nsim, seed, "test_outliers")
    below = above = np.ones(len(source.y), bool)
    for block in source.blocks():
        below, above = below & ~(block <= source.y).any(axis=0), above & ~(block >= source.y).any(axis=0)
    count, size, chance = int(np.count_nonzero(below | above)), len(source.y), 2 / (source.nsim + 1)
    p = float(scipy.stats.binomtest(count, size, chance, "greater").pvalue)
    numbers = {"expected": size * chance, "n": size, "nsim": source.nsim}
    return ResidualTest("Outlier test, by simulation", count, p, "greater", numbers, "outliers")
