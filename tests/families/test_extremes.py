"""Densities far out in eta, phi and y, against exact limits and exact arithmetic."""

import math
from dataclasses import replace
from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from pytulpa.families import resolve_family
from pytulpa.families.rows import Rows
from tests.families.cases import NAMES, Case, CompoundPoisson, draw, named

HUGE = [1e12, 1e17, 1e20]


def one(family, y, eta, phi=None, trials=None):
    family = named(family) if isinstance(family, str) else family
    rows = Rows(
        np.array([y], float), np.ones(1), trials=None if trials is None else np.array([trials], float)
    )
    aux = np.empty((1, 0)) if phi is None else np.array([phi], float).reshape(1, -1)
    return Case(family, np.array(eta, float).reshape(-1, 1, 1), rows, aux)


def check(case, expected, tolerance=1e-9):
    assert_allclose([case.log_density()[0, 0], case.fast_sum()[0]], expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("phi", HUGE)
def test_counts_reach_their_limits_at_large_precision(phi):
    poisson, z = stats.poisson.logpmf(3, 2), math.log(2)
    for case, limit in [
        (one("nb2", 3, z, phi), poisson),
        (one("nb1", 3, z, 1 / phi), poisson),
        (one("tnbinom2", 3, z, phi), poisson - math.log(-math.expm1(-2))),
        (one("beta_binomial", 3, special.logit(0.3), phi, 10), stats.binom.logpmf(3, 10, 0.3)),
    ]:
        check(case, limit)
        arguments = case.rows, case.aux
        assert 0 < case.family.information(case.eta, *arguments).item() < 2.11
        assert abs(case.family.score(case.eta.copy(), *arguments).item()) < 1.001
    assert_allclose(
        one("nb2", 3, z, phi).family.cdf(*_arguments(one("nb2", 3, z, phi)))[1], stats.poisson.cdf(3, 2)
    )


def _arguments(case):
    return case.eta, case.rows, case.aux


@pytest.mark.parametrize("phi", HUGE[:2])
def test_amounts_become_normal_at_large_precision(phi):
    tweedie = resolve_family("tweedie", phi2=1.5)
    for family, mean, eta, given, variance in [
        ("gamma", 2, math.log(2), phi, 4 / phi),
        ("beta", 0.3, special.logit(0.3), phi, 0.21 / phi),
        ("inverse_gaussian", 2, math.log(2), 1 / phi, 8 / phi),
        (tweedie, 2, math.log(2), 1 / phi, 2**1.5 / phi),
    ]:
        y = mean + math.sqrt(variance)
        check(one(family, y, eta, given), stats.norm.logpdf(y, mean, math.sqrt(variance)), 1e-6)


def test_t_becomes_normal():
    check(one(resolve_family("t", phi2=1e15), 3, 1, 2), stats.norm.logpdf(3, 1, 2))


@pytest.mark.parametrize("y", [1e7, 1e9, 1e12, 1e15])
def test_large_poisson_counts_keep_their_digits(y):
    eta = math.log(y) + 1.5 / math.sqrt(y)
    with localcontext(prec=60):
        k, z = Decimal(y), Decimal(eta)
        exact = float(k * z - z.exp() - k * k.ln() + k - 1 / (12 * k)) - math.log(2 * math.pi * y) / 2
    case = one("poisson", y, eta)
    check(case, exact, 1e-14 * math.sqrt(y))
    assert not case.family.kernel_is_linear(case.rows)


@pytest.mark.parametrize(("name", "phi"), [("binomial", None), ("beta_binomial", 1e12)])
def test_large_numbers_of_trials_keep_their_digits(name, phi):
    variance = 1e12 / 4 * (1 if phi is None else 2)
    check(one(name, 5e11 + 1e6, 0, phi, 1e12), stats.norm.logpdf(1e6, 0, math.sqrt(variance)))


@pytest.mark.parametrize("name", ["poisson", "nb2", "nb1", "zi poisson", "tnbinom2", "beta_binomial"])
def test_tiles_may_mix_large_and_ordinary_counts_and_precisions(name):
    case = draw(name, particles=6)
    case.rows.y[[3, 25]] = 4e6, 3e9
    if case.rows.trials is None:
        case.eta[0][:, [3, 25]] = np.log([4e6, 3e9])
    else:
        case.rows.trials[[3, 25]], case.eta[0][:, [3, 25]] = (8e6, 6e9), 0
    case.aux[:2] *= 1e-9 if name == "nb1" else 1e9
    assert_allclose(case.fast_sum(tile=10), case.log_density() @ case.rows.weights, rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "y", "eta", "phi", "trials", "exact"),
    [
        ("binomial", 0, 800, None, 1, -800),
        ("binomial", 1, 800, None, 1, 0),
        ("binomial", 2, -800, None, 3, math.log(3) - 1600),
        ("binomial_probit", 1, -50, None, 1, stats.norm.logcdf(-50)),
        ("binomial_probit", 1, 50, None, 2, math.log(2) + stats.norm.logcdf(-50)),
        ("binomial_cloglog", 1, -800, None, 1, -800),
        ("binomial_cloglog", 1, 800, None, 1, 0),
        ("binomial_cloglog", 0, 40, None, 1, -math.exp(40)),
        ("binomial_cauchit", 0, 1e20, None, 1, -math.log(1e20 * math.pi)),
        ("binomial_log", 0, -1e-20, None, 1, math.log(1e-20)),
        ("poisson", 2, -800, None, None, -1600 - math.log(2)),
        ("nb2", 0, 800, 0.01, None, -0.01 * (800 - math.log(0.01))),
        ("nb2", 1, -800, 2, None, -800),
        ("nb1", 1, -800, 1, None, -800 - math.log(2)),
        ("tpoisson", 1, -800, None, None, 0),
        ("tpoisson", 2, -40, None, None, -40 - math.log(2)),
        ("tnbinom2", 2, -800, 1, None, -800),
        ("tnbinom2", 2, math.log(1e-14), 1e-14, None, math.log(0.125 / math.log(2))),  # logarithmic series
        ("beta", 0.5, -800, 1, None, -800 + math.log(2)),
        ("beta_probit", 0.5, 50, 1, None, stats.norm.logcdf(-50) + math.log(2)),
        ("beta_binomial", 1, -800, 3, 1, -800),
        ("beta_binomial", 0, 800, 3, 1, -800),
        ("tweedie", 0, -5000, 1, None, 0),
        ("zi poisson", 0, [800, 0], None, None, -math.log(2)),
        ("zi poisson", 0, [math.log(2000), -800], None, None, -800),
        ("zi poisson", 1, [0, 800], None, None, -801),
        ("multinomial", 1, [800, 0, -800], None, None, -800),
        ("multinomial", 3, [900, 900, 900], None, None, -math.log(3)),
        ("ordinal", 1, 800, [0, 1, 2], None, -800 + math.log(math.e - 1)),
        ("ordinal", 3, -800, [0, 1, 2], None, -802),
        ("ordinal_probit", 1, 60, [0, 1, 2], None, stats.norm.logcdf(-59)),
        ("ordinal_probit", 2, -60, [0, 1, 2], None, stats.norm.logcdf(-61)),
    ],
)
def test_densities_at_extreme_eta(name, y, eta, phi, trials, exact):
    case = one(name, y, eta, phi, trials)
    check(case, exact)
    assert np.isfinite(case.family.score(case.eta.copy(), case.rows, case.aux)).all()
    assert np.isfinite(case.family.information(*_arguments(case))).all()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("stretch", [8, 40])
def test_kernels_follow_the_density_over_wide_ranges(name, stretch):
    case = draw(name, particles=16, n=300, weighted=False)
    if case.aux.shape[1] == 1:
        case.aux *= np.logspace(-8, 8, 16)[:, None]
    case.eta *= stretch
    exact = case.log_density().sum(axis=1)
    possible = exact > -1e100
    assert_allclose(case.fast_sum()[possible], exact[possible], rtol=1e-9, atol=1e-6)
    assert not (case.fast_sum()[~possible] > -1e99).any()


@pytest.mark.parametrize(
    "name", [n for n in NAMES if n.endswith(("identity", "inverse", "sqrt", "1mu2", "binomial_log"))]
)
def test_eta_outside_the_links_domain_has_no_density(name):
    case = draw(name)
    for row in range(8):
        outside = replace(case, eta=case.eta.copy())
        outside.eta[0, :, row] *= -1
        assert not (outside.fast_sum() > -np.inf).any()
        assert not (outside.log_density()[:, row] > -np.inf).any()


@pytest.mark.parametrize("power", [1.01, 1.1, 1.5, 1.9, 1.99])
@pytest.mark.parametrize("phi", [0.02, 1.0, 50.0])
def test_tweedie_matches_its_whole_series(power, phi):
    family, y = resolve_family("tweedie", phi2=power), np.r_[0, np.logspace(-2, 1, 12)]
    case = Case(family, np.full((1, 1, 13), 0.4), Rows(y, np.ones(13)), np.array([[phi]]))
    exact = CompoundPoisson(np.exp(case.eta[0]), phi, power, terms=7000)
    assert_allclose(case.log_density(), exact.logpdf(y), rtol=1e-9, atol=1e-9)
    assert_allclose(case.fast_sum(), exact.logpdf(y).sum(), rtol=1e-9, atol=1e-8)
    assert_allclose(family.cdf(*_arguments(case))[1], exact.cdf(y), atol=1e-9)


@pytest.mark.parametrize("phi", [0.5, 30, 1e5])
@pytest.mark.parametrize("y", [150, 600, 1900, 2000])
def test_beta_binomial_cdf_with_many_trials(y, phi):
    case = one("beta_binomial", y, special.logit(0.3), phi, 2000)
    exact = stats.betabinom.pmf(np.arange(y + 1), 2000, 0.3 * phi, 0.7 * phi).sum()
    assert_allclose(case.family.cdf(*_arguments(case))[1], exact, atol=1e-8)


def test_inverse_gaussian_draws_stay_positive_when_very_skewed():
    case = one("inverse_gaussian", 1, 0, 1e18)
    draws = case.family.simulate(np.random.default_rng(0), np.zeros((1, 1, 2000)), case.aux)[0]
    uniform = case.family.cdf(np.zeros((1, 1, 2000)), Rows(draws, np.ones(2000)), case.aux)[1][0]
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3


def test_counts_beyond_integers_are_simulated():
    draws = named("poisson").simulate(np.random.default_rng(0), np.array([[[60.0, 800.0]]]), np.empty((1, 0)))
    assert_allclose(draws[0], [math.exp(60), np.inf])
