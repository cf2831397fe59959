"""Whole fits against quadrature, closed forms, long NUTS runs and lme4."""

import numpy as np
import pytest
from scipy import special, stats

from pytulpa import prior_half_cauchy, tulpa
from tests.data import read, reference
from tests.model.mixed import oracles
from tests.model.mixed.simulated import grouped
from tests.stress.verdicts import EFFECTIVE

WITH_WBIC = {"seed": 1, "wbic": True}


def assert_agrees(fit, exact, columns):
    """Within the fit's own errors, which must be small. What is added to them is the grid's error."""
    assert abs(fit.log_evidence - exact["log_evidence"]) < 4 * fit.log_evidence_mcse + 0.003
    assert fit.log_evidence_mcse < 0.05
    if fit.tempered_beta:
        assert abs(fit.wbic().wbic - exact["wbic"]) < 4 * fit.wbic().mcse + 0.06
        assert fit.wbic().mcse < 0.3
    spreads = fit.draws.iloc[:, columns].std().to_numpy()
    errors = fit.diagnostics()["mcse_mean"].to_numpy()[columns] / spreads
    np.testing.assert_array_less(
        np.abs(fit.means.to_numpy()[columns] - exact["mean"]) / spreads, 4 * errors + 0.01
    )
    np.testing.assert_array_less(errors, 0.05)


def assert_log_sd_agrees(fit, exact):
    gap = np.log(fit.draws["sigma_re[g]"]).mean() - exact["log_sd"]
    assert abs(gap) < 4 * exact["log_sd_sd"] / np.sqrt(EFFECTIVE)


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
    ones, grid = np.ones((20, 1)), np.arange(-8.5, 5.5, 0.35)
    terms = [(data[name].to_numpy(), ones) for name in "gh"]
    points = oracles.product_grid(np.arange(-1.2, 1.6, 0.15), grid, grid)
    exact = oracles.normal_model(data["y"].to_numpy(), ones, terms, 2.5, 1, *points)
    assert_agrees(fit_normal("y ~ (1 | g) + (1 | h)", data, {"seed": 1}), exact, slice(4))


def test_correlated_slopes():
    data = grouped(5, 8, 1)
    x = np.column_stack([np.ones(40), data["x"]])
    axes = (
        np.arange(-0.8, 0.8, 0.16),
        np.arange(-7, 2.5, 0.4),
        np.arange(-9.5, 2, 0.5),
        np.arange(-3, 3.1, 0.6),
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
    points = oracles.product_grid(axis, np.arange(-8, 3.3 if family == "binomial" else 1.7, 0.2))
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
    assert_log_sd_agrees(fit, exact)


def test_the_evidence_is_unbiased_with_as_many_dimensions_as_particles():
    data = grouped(1000, 3, 2, "binomial")
    points = oracles.product_grid(np.arange(-0.3, 0.9, 0.04), np.arange(0.2, 1.1, 0.03))
    exact = oracles.binary_intercepts(data["y"].to_numpy().reshape(1000, 3), 2.5, 2.5, *points)
    fit = tulpa("y ~ (1 | g)", data, "binomial", beta_prior={"sd": 2.5}, control={"seed": 1})
    assert_agrees(fit, exact, slice(1))


def test_groups_against_the_edge_of_an_identity_link():
    data, edges = grouped(12, 3, 1, "poisson"), np.linspace(0, 5, 801) ** 2
    means = (edges[1:] + edges[:-1]) / 2
    log_lik = stats.poisson.logpmf(data["y"].to_numpy().reshape(12, 3), means[:, None, None]).sum(axis=2)
    points = oracles.product_grid(np.arange(-6, 7, 0.1), np.arange(-9, 3.5, 0.15))
    exact = oracles.by_cells(edges, log_lik, np.ones(12), 36, 2.5, 1, *points)
    priors = {"beta_prior": {"sd": 2.5}, "re_prior": {"sigma_re_scale": 1}}
    fit = tulpa("y ~ (1 | g)", data, "poisson_identity", **priors, control={"seed": 1})
    assert_agrees(fit, exact, slice(1))
    assert_log_sd_agrees(fit, exact)


def test_a_large_crossed_model():
    """Level i of g meets levels i + offsets of h, so the Fourier transform parts the effects into pairs."""
    rng, levels = np.random.default_rng(0), 250
    offsets, g = rng.choice(levels, 16, replace=False), np.arange(levels).repeat(16)
    h = (g + np.tile(offsets, levels)) % levels
    y = rng.normal(size=levels)[g] + rng.normal(size=levels)[h] + rng.normal(size=len(g))
    first, second = (np.fft.fft(np.bincount(codes, y), norm="ortho") for codes in (g, h))
    shared = np.fft.fft(np.bincount(offsets, minlength=levels)).conj()
    wide = np.arange(-0.35, 0.35, 0.035)
    points, cell = oracles.product_grid(np.arange(-0.09, 0.09, 0.01), wide, wide)
    noise, of_g, of_h = np.exp(2 * points.T[..., None])
    of_g = of_g + levels * 2.5**2 * (np.arange(levels) == 0)  # the intercept is g's constant
    a, d = 16 + noise / of_g, 16 + noise / of_h
    det = a * d - abs(shared) ** 2
    explained = (d * abs(first) ** 2 + a * abs(second) ** 2 - 2 * (first.conj() * shared * second).real) / det
    deviance = np.log(det * of_g * of_h / noise**2) + (y @ y / levels - explained) / noise
    heights = -(deviance + 16 * np.log(2 * np.pi * noise)).sum(axis=1) / 2
    heights += (stats.halfcauchy.logpdf(np.exp(points)) + points).sum(axis=1)
    fit = fit_normal("y ~ (1 | g) + (1 | h)", {"y": y, "g": g, "h": h}, {"seed": 1})
    assert abs(fit.log_evidence - special.logsumexp(heights + cell)) < 4 * fit.log_evidence_mcse + 0.003 < 0.2


@pytest.mark.parametrize("mode", ["smc", "laplace"])
def test_no_fixed_effects(mode):
    data = grouped(6, 5, 1)
    fit, g = (
        tulpa("y ~ 0 + (1 | g)", data, mode=mode, phi=0.5, sigma_re=2, control={"seed": 1}),
        data["g"].to_numpy(),
    )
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
