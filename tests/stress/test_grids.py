"""The truths themselves, against stored answers that were found in other ways."""

import numpy as np
import pytest
from scipy import stats

from tests.data import read, reference
from tests.stress import grid
from tests.stress.densities import Prior
from tests.stress.hard import STORED
from tests.stress.intercepts import random_intercepts
from tests.stress.normal_mixed import NormalMixed
from tests.stress.posteriors import LEVELS, solve
from tests.stress.regressions import Regression


def default_priors(table):
    """On a centred column the default is independent. Gives the columns, their prior, and the SD of y."""
    x, spread = table["x"].to_numpy(), table["y"].std()
    prior = Prior("normal", ([table["y"].mean(), 0], 2.5 * spread / np.array([1, x.std(ddof=1)])))
    return {"(Intercept)": np.ones(len(x)), "x": x - x.mean()}, prior, spread


@pytest.mark.parametrize("name", ["within_between", "within_between_many", "leverage"])
def test_the_search_finds_the_mode_that_is_easy_to_miss(name):
    table, exact = read(name), STORED[name]["exact"]
    y, (columns, prior, spread) = table["y"].to_numpy(), default_priors(table)
    noise, effects = Prior("half_cauchy", (spread,)), Prior("half_cauchy", (2.5 * spread,))
    if name == "leverage":
        truth = solve(Regression("t", "identity", y, columns, prior, noise))
    else:
        truth = solve(NormalMixed(y, columns, prior, effects, noise, table["g"].to_numpy()))
    assert truth.log_evidence == pytest.approx(exact["log_evidence"], abs=1e-3)
    assert truth.moments["x"][0] == pytest.approx(exact["means"]["x"], abs=1e-3)


def test_correlated_slopes_on_years():
    table = read("year_slope")
    columns = {"(Intercept)": np.ones(len(table)), "year": table["year"].to_numpy(float)}
    priors = Prior("normal", (0, [7000, 3.5])), Prior("half_cauchy", (2.5,)), Prior("half_cauchy", (4,))
    truth = solve(NormalMixed(table["y"].to_numpy(), columns, *priors, table["g"].to_numpy(), "year", True))
    assert truth.log_evidence == pytest.approx(STORED["year_slope"]["exact"]["log_evidence"], abs=5e-3)


def test_wbic():
    table, case = read("poisson80"), reference("exact")["poisson80"]
    columns = {"(Intercept)": np.ones(80), "x": table["x"].to_numpy()}
    truth = solve(
        Regression("poisson", "log", table["y"].to_numpy(), columns, Prior("normal", (0, 2.5))), True
    )
    assert truth.wbic == pytest.approx(case["exact"]["wbic"], abs=2e-3)


def test_quadrature_agrees_with_the_closed_form():
    rng = np.random.default_rng(0)
    g, x = np.arange(6).repeat(3), rng.normal(3, 1, 18)
    y, priors = rng.normal(x + rng.normal(size=6)[g]), (Prior("normal", (0, 2.5)), Prior("half_cauchy", (1,)))
    closed = solve(NormalMixed(y, {"(Intercept)": np.ones(18), "x": x}, *priors, 1.0, g))
    summed = solve(random_intercepts("gaussian", "identity", y, g, *priors, x, 1.0))
    assert summed.log_evidence == pytest.approx(closed.log_evidence, abs=2e-4)
    for name, moments in closed.moments.items():
        np.testing.assert_allclose(summed.moments[name], moments, rtol=0.01, atol=1e-3)


def test_a_spike_beside_a_heavy_tail_is_integrated_whole():
    spike, wide = (
        stats.multivariate_normal([3, 3], 1e-8),
        stats.multivariate_t([0, 0], [[1, 0.9], [0.9, 1]], 2),
    )

    def height(points):
        return np.logaddexp(spike.logpdf(points), wide.logpdf(points)).reshape(-1)

    modes = grid.find_modes(height, np.array([[1.0, -1], [3.0002, 3]]), np.full(2, 1e-3))
    assert grid.integrate(height, modes, 10**5)[1].log_total == pytest.approx(np.log(2), abs=1e-3)


def test_a_heavy_tail_on_a_plateau_has_quantiles_and_no_moments():
    # One success under a steep link leaves the positive half of the prior.
    prior = Prior("cauchy", ([0.0], [1.0]))
    truth = solve(Regression("binomial", "logit", np.ones(1), {"a": np.full(1, 30.0)}, prior))
    assert not truth.moments
    assert truth.log_evidence == pytest.approx(np.log(0.5), abs=1e-3)
    assert stats.halfcauchy.cdf(truth.quantiles["a"][1:]) == pytest.approx(LEVELS[1:], abs=0.005)
