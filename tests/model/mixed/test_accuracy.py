"""Whole fits against quadrature, closed forms, long NUTS runs and lme4."""

import itertools

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from pytulpa.model.mixed.anchor import find_anchors
from pytulpa.model.mixed.frames import laplace_map
from pytulpa.model.mixed.tangent import Tangent
from scipy import special, stats

from pytulpa import prior_half_cauchy, tulpa
from tests.data import read, reference
from tests.model.mixed import oracles
from tests.model.mixed.simulated import grouped, model_of

WITH_WBIC = {"seed": 1, "wbic": True}


def assert_agrees(fit, exact, columns):
    error = abs(fit.log_evidence - exact["log_evidence"])
    assert error < min(0.05, 4 * fit.log_evidence_mcse + 0.003)
    if fit.tempered_beta:
        assert abs(fit.wbic().wbic - exact["wbic"]) < min(0.3, 4 * fit.wbic().mcse + 0.06)
    spreads = fit.draws.iloc[:, columns].std().to_numpy()
    assert (np.abs(fit.means.to_numpy()[columns] - exact["mean"]) < 0.05 * spreads).all()


@pytest.mark.parametrize("name", ["cbpp", "epil", "dyestuff2"])
def test_reference_cases(name):
    case = reference("exact")[name]
    fit, exact = tulpa(data=read(name), **case["call"], control=WITH_WBIC), case["exact"]
    assert_agrees(fit, exact, slice(fit.n_fixed))
    assert fit.VarCorr()["sd"][0] == pytest.approx(exact["sigma_re_mean"], rel=0.03)
    np.testing.assert_allclose(fit.draws.std()[: fit.n_fixed], exact["sd"], rtol=0.08)


def test_laplace_is_close_and_draws_jointly():
    case = reference("exact")["cbpp"]
    fit, exact = tulpa(data=read("cbpp"), **case["call"], mode="laplace"), case["exact"]
    assert fit.log_evidence == pytest.approx(exact["log_evidence"], abs=0.1)
    assert (np.abs(fit.coef() - exact["mean"]) < 0.2 * np.array(exact["sd"])).all()
    np.testing.assert_allclose(np.sqrt(np.diag(fit.vcov())), exact["sd"], rtol=0.05)
    sampled = tulpa(data=read("cbpp"), **case["call"], control={"seed": 1})
    assert fit.waic().p_waic == pytest.approx(sampled.waic().p_waic, rel=0.15)
    spreads = [each.summary().hyperparameters["sd"][0] for each in (fit, sampled)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.15)


def test_chains_agree():
    case = reference("exact")["cbpp"]
    fit, exact = tulpa(data=read("cbpp"), **case["call"], mode="hmc", control={"seed": 1}), case["exact"]
    assert (np.abs(fit.coef() - exact["mean"]) < 0.1 * np.array(exact["sd"])).all()
    assert fit.means["sigma_re[herd]"] == pytest.approx(exact["sigma_re_mean"], rel=0.03)


def fit_normal(formula, data, control):
    priors = {"beta_prior": {"sd": 2.5}, "re_prior": {"sigma_re_scale": 1}, "phi_prior": prior_half_cauchy(1)}
    return tulpa(formula, data, **priors, control=control)


@pytest.mark.parametrize(
    ("n_groups", "size", "sd"),
    [(20, 1, 1), (3, 8, 1), (10, 5, 0), (8, 4, 100)],
    ids=["one", "three", "zero", "large"],
)
def test_hard_normal_cases(n_groups, size, sd):
    data = grouped(n_groups, size, sd)
    x, grid = np.column_stack([np.ones(len(data)), data["x"]]), np.arange(-8, 8, 0.15)
    terms, points = [(data["g"].to_numpy(), x[:, :1])], oracles.product_grid(grid, grid)
    exact = oracles.normal_model(data["y"].to_numpy(), x, terms, 2.5, 1, *points)
    assert_agrees(fit_normal("y ~ x + (1 | g)", data, WITH_WBIC), exact, slice(4))


def test_crossed_factors_whose_prior_conflicts_with_the_data():
    """Either factor's SD can absorb the mean, and so can the intercept: three modes."""
    data = grouped(5, 4, 1).assign(y=lambda frame: frame["y"] + 11)
    ones, grid = np.ones((20, 1)), np.arange(-6, 5, 0.3)
    terms = [(data[name].to_numpy(), ones) for name in "gh"]
    points = oracles.product_grid(np.arange(-1.2, 1.6, 0.15), grid, grid)
    exact = oracles.normal_model(data["y"].to_numpy(), ones, terms, 2.5, 1, *points)
    assert_agrees(fit_normal("y ~ (1 | g) + (1 | h)", data, {"seed": 1}), exact, slice(4))


def test_correlated_slopes():
    data = grouped(5, 8, 1)
    x = np.column_stack([np.ones(40), data["x"]])
    axes = (
        np.arange(-0.8, 0.8, 0.16),
        np.arange(-6, 2.5, 0.4),
        np.arange(-7, 2, 0.5),
        np.arange(-2.4, 2.5, 0.6),
    )
    exact = oracles.normal_model(
        data["y"].to_numpy(), x, [(data["g"].to_numpy(), x)], 2.5, 1, *oracles.product_grid(*axes)
    )
    assert_agrees(fit_normal("y ~ x + (x | g)", data, {"seed": 1}), exact, slice(6))


@pytest.mark.parametrize(
    ("family", "n_groups", "size", "sd"),
    [("binomial", 25, 2, 1.5), ("binomial", 3, 12, 1), ("poisson", 30, 1, 1), ("poisson", 8, 5, 0)],
)
def test_hard_discrete_cases(family, n_groups, size, sd):
    data = grouped(n_groups, size, sd, family)
    y = data["y"].to_numpy()

    def log_density(eta):
        return y * eta - (
            np.logaddexp(0, eta) if family == "binomial" else np.exp(eta) + special.gammaln(y + 1)
        )

    axis = np.arange(-9, 9, 0.25) if family == "binomial" else np.arange(-2, 2, 0.08)
    points = oracles.product_grid(axis, np.arange(-8, 3.3 if family == "binomial" else 1.3, 0.2))
    exact = oracles.random_intercepts(log_density, np.ones((len(y), 1)), data["g"], 2.5, 1, *points)
    priors = {"beta_prior": {"sd": 2.5}, "re_prior": {"sigma_re_scale": 1}}
    assert_agrees(tulpa("y ~ (1 | g)", data, family, **priors, control={"seed": 1}), exact, slice(2))


@pytest.mark.parametrize(("n_groups", "size", "sd"), [(30, 1, 1), (20, 4, 20)])
def test_binary_groups_whose_likelihood_is_a_cliff(n_groups, size, sd):
    """Much of the mass lies at SDs in the hundreds, which a normal for each group does not reach."""
    data = grouped(n_groups, size, sd, "binomial")
    points = oracles.product_grid(np.arange(-10, 10, 0.5), np.arange(-7, 11, 0.4))
    exact = oracles.binary_intercepts(data["y"].to_numpy().reshape(n_groups, size), 2.5, 2.5, *points)
    fit = tulpa("y ~ (1 | g)", data, "binomial", beta_prior={"sd": 2.5}, control=WITH_WBIC)
    assert_agrees(fit, exact, slice(1))
    assert np.log(fit.draws["sigma_re[g]"]).mean() == pytest.approx(exact["log_sd"], abs=0.1)


def test_the_evidence_is_unbiased_with_as_many_dimensions_as_particles():
    data = grouped(1000, 3, 2, "binomial")
    points = oracles.product_grid(np.arange(-0.3, 0.9, 0.04), np.arange(0.2, 1.1, 0.03))
    exact = oracles.binary_intercepts(data["y"].to_numpy().reshape(1000, 3), 2.5, 2.5, *points)
    fit = tulpa("y ~ (1 | g)", data, "binomial", beta_prior={"sd": 2.5}, control={"seed": 1})
    assert_agrees(fit, exact, slice(1))


def test_groups_against_the_wall_of_an_identity_link():
    data = grouped(12, 3, 1, "poisson")
    y = data["y"].to_numpy()

    def log_density(eta):
        return np.where(eta > 0, special.xlogy(y, np.abs(eta)) - eta - special.gammaln(y + 1), -1e4)

    points = oracles.product_grid(np.arange(-1.5, 6, 0.15), np.arange(-5, 2.2, 0.2))
    exact = oracles.random_intercepts(log_density, np.ones((36, 1)), data["g"], 2.5, 1, *points, nodes=401)
    priors = {"beta_prior": {"sd": 2.5}, "re_prior": {"sigma_re_scale": 1}}
    assert_agrees(
        tulpa("y ~ (1 | g)", data, "poisson_identity", **priors, control={"seed": 1}), exact, slice(2)
    )


def test_a_large_crossed_model_needs_no_factorisation_for_each_draw():
    rng = np.random.default_rng(0)
    g, h = rng.integers(250, size=(2, 4000))
    data = {"y": rng.normal(size=250)[g] + rng.normal(size=250)[h] + rng.normal(size=4000), "g": g, "h": h}
    target = model_of("y ~ (1 | g) + (1 | h)", data).target()
    assert isinstance(target.frame(1.0).surrogate, Tangent)
    # The scales' marginal is in closed form, and smooth enough for three nodes along each axis.
    (anchor,), (nodes, weights) = find_anchors(target, target.start[None], 1.0, 1e-6, 50), hermegauss(3)
    grid = np.array(list(itertools.product(range(3), repeat=3)))
    scales, log_det = laplace_map(anchor).forward(nodes[grid])
    rule = (np.log(weights) + nodes**2 / 2)[grid].sum(axis=1) + log_det
    exact = special.logsumexp(anchor.surrogate.log_marginal(scales) + rule)
    fit = tulpa("y ~ (1 | g) + (1 | h)", data, control={"seed": 1})
    assert fit.log_evidence == pytest.approx(exact, abs=4 * fit.log_evidence_mcse + 0.003)


@pytest.mark.parametrize("mode", ["smc", "laplace"])
def test_no_fixed_effects(mode):
    data = grouped(6, 5, 1)
    fit, g = tulpa("y ~ 0 + (1 | g)", data, mode=mode, phi=0.5, sigma_re=2), data["g"].to_numpy()
    exact = stats.multivariate_normal.logpdf(data["y"], cov=0.5 * np.eye(30) + 4 * (g == g[:, None]))
    assert fit.log_evidence == pytest.approx(exact, abs=1e-3)


def test_held_scales_give_the_normal_density():
    data = grouped(6, 5, 1)
    fit = tulpa(
        "y ~ 1 + (x || g)", data, phi=0.5, sigma_re=[2, 0.3], beta_prior={"sd": 3}, control={"seed": 1}
    )
    g, x = data["g"].to_numpy(), data["x"].to_numpy()
    covariance = 0.5 * np.eye(30) + 9 + (g == g[:, None]) * (4 + 0.09 * np.outer(x, x))
    exact = stats.multivariate_normal.logpdf(data["y"], cov=covariance)
    assert fit.log_evidence == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("name", ["sleepstudy", "penicillin", "verbagg"])
def test_against_nuts_and_lme4(name):
    run = reference("nuts")[name]
    noise = {"phi_prior": prior_half_cauchy(run["noise_scale"])} if "noise_scale" in run else {}
    fit = tulpa(data=read(name), **run["call"], **noise, control={"seed": 1})
    draws, spreads = fit.draws[run["names"]], np.array(run["sd"])
    # The last columns are single effects, which have the noise of 1,000 plain draws.
    allowed = np.where(["_re[" in column or "[" not in column for column in draws], 0.06, 0.13)
    assert (np.abs(draws.mean() - run["mean"]) < allowed * spreads).all()
    np.testing.assert_allclose(draws.std(), spreads, rtol=0.15)
    (lme4,) = (case for case in reference("r_fits") if case["data"] == run["data"] and "lme4" in case["r"])
    assert (np.abs(fit.coef() - lme4["estimate"]) < 0.2 * np.array(lme4["std_error"])).all()
