"""Default scales, and the priors of phi and of cutpoints."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pytulpa import priors
from pytulpa.errors import InputError, InputTypeError
from pytulpa.families import resolve_family
from pytulpa.families.rows import Rows
from tests.families.cases import draw, named

Y = np.array([0.5, 1.0, 2.0, 4.5])
SD = Y.std(ddof=1)
WITH_PHI = [
    "gaussian",
    "lognormal",
    "t",
    "beta_binomial",
    "nb2",
    "nb1",
    "gamma",
    "inverse_gaussian",
    "beta",
    "tweedie",
]


def rows_of(y):
    return Rows(np.asarray(y, float), np.ones(len(y)))


@pytest.mark.parametrize(
    ("name", "location", "scale"),
    [
        ("gaussian", 2, SD),
        ("lognormal", np.log(Y).mean(), np.log(Y).std(ddof=1)),
        ("gaussian_log", math.log(2), 1),
        ("gamma", math.log(2), 1),
        ("gamma_inverse", 1 / 2, SD / 4),
        ("inverse_gaussian_1mu2", 1 / 4, SD / 4),
        ("poisson_sqrt", math.sqrt(2), SD / math.sqrt(8)),
    ],
)
def test_location_and_scale_come_from_the_link(name, location, scale):
    (predictor,) = named(name).predictors(rows_of(Y), None)
    assert_allclose([predictor.location, predictor.scale], [location, scale])


@pytest.mark.parametrize("name", ["gaussian", "poisson", "gamma_inverse", "binomial", "beta", "multinomial"])
def test_a_constant_offset_only_shifts_the_location(name):
    case = draw(name)
    plain, shifted = (case.family.predictors(case.rows, offset)[0] for offset in (None, np.full(40, 7.0)))
    assert_allclose([shifted.location, shifted.scale], [plain.location - 7, plain.scale])


@pytest.mark.parametrize(
    "name", ["poisson", "poisson_identity", "nb2_sqrt", "binomial", "zi tpoisson", "gaussian"]
)
def test_scales_stay_finite_when_every_response_is_zero(name):
    for predictor in named(name).predictors(rows_of([0, 0, 0]), None):
        assert np.isfinite([predictor.location, predictor.start]).all()
        assert 0 < predictor.scale < np.inf


@pytest.mark.parametrize(
    ("name", "power"),
    [("gaussian", 2), ("t", 1), ("lognormal", 0), ("gamma", 0), ("inverse_gaussian", -1), ("tweedie", 0.65)],
)
def test_default_priors_follow_the_units_of_y(name, power):
    first, second = (named(name).auxiliary(rows_of(Y * unit), None, None) for unit in (1, 1e6))
    draws = [aux.values(aux.sample(np.random.default_rng(0), 5)) for aux in (first, second)]
    assert_allclose(draws[1], draws[0] * 1e6**power)


@pytest.mark.parametrize("name", WITH_PHI)
@pytest.mark.parametrize("prior", [None, priors.prior_gamma(2, 0.5), priors.prior_beta(2, 3)])
def test_the_prior_of_phi_is_normalised_with_consistent_maps(name, prior):
    case = draw(name)
    auxiliary, grid = case.family.auxiliary(case.rows, None, prior), np.linspace(-40, 40, 1601)[:, None]
    assert_allclose(np.exp(auxiliary.log_prior(grid)).sum() * 0.05, 1)
    check_maps(auxiliary, np.array([[-1.0], [0.3]]))
    assert np.isfinite(auxiliary.log_prior(auxiliary.start()[None]))


def check_maps(auxiliary, u):
    assert_allclose(auxiliary.unconstrain(auxiliary.values(u)), u)
    direction = np.arange(1.0, u.shape[1] + 1)
    for k, step in enumerate(1e-6 * np.eye(u.shape[1])):
        slope = (auxiliary.log_prior(u + step) - auxiliary.log_prior(u - step)) / 2e-6
        assert_allclose(auxiliary.log_prior_gradient(u)[:, k], slope, atol=1e-7)
        slope = (auxiliary.values(u + step) - auxiliary.values(u - step)) @ direction / 2e-6
        assert_allclose(auxiliary.pull_back(u, np.ones_like(u) * direction)[:, k], slope, rtol=1e-6)


@pytest.mark.parametrize("name", WITH_PHI)
def test_a_given_prior_is_on_the_sd_of_normal_noise_and_else_on_phi(name):
    case, on_sd = draw(name), name in ("gaussian", "lognormal")
    auxiliary = case.family.auxiliary(case.rows, None, priors.prior_exponential(0.1))
    phi = auxiliary.values(auxiliary.sample(np.random.default_rng(0), 1000))
    stated = case.family.residual_sd(phi) if on_sd else phi[:, 0]
    assert stats.kstest(stated, stats.expon(scale=10).cdf).pvalue > 1e-3
    assert auxiliary.describe()[0][1].endswith("on sqrt(phi)" if on_sd else "on phi")
    assert (case.family.residual_sd(phi) is not None) == on_sd


def test_cutpoints_are_sorted_normal_draws():
    case = draw("ordinal")
    auxiliary = case.family.auxiliary(case.rows, None, None)
    assert auxiliary.names == ("a|b", "b|c", "c|d")
    u = auxiliary.sample(np.random.default_rng(0), 500)
    cutpoints = auxiliary.values(u)
    assert stats.kstest(cutpoints.ravel(), stats.norm(0, 10).cdf).pvalue > 1e-3
    exact = (
        math.log(6) + stats.norm(0, 10).logpdf(cutpoints).sum(axis=1) + np.log(np.diff(cutpoints)).sum(axis=1)
    )
    assert_allclose(auxiliary.log_prior(u), exact)
    check_maps(auxiliary, u[:3])


@pytest.mark.parametrize(
    ("name", "phi", "prior", "error", "message"),
    [
        ("gaussian", None, priors.prior_normal(0, 1), InputError, "prior_half_normal"),
        ("gaussian", None, priors.prior_cauchy(0, 1), InputError, "prior_half_cauchy"),
        ("gaussian", None, 2.0, InputTypeError, "`phi_prior`"),
        ("gaussian", 1, priors.prior_gamma(), InputError, "only one"),
        ("gaussian", 0, None, InputError, "`phi` must be"),
        ("gaussian", "1", None, InputTypeError, "`phi` must be"),
        ("gamma", None, priors.prior_precision(2, 2), InputError, "gaussian, lognormal and t"),
        ("poisson", 1, None, InputError, "leave `phi` out"),
        ("ordinal", None, priors.prior_gamma(), InputError, "leave `phi_prior` out"),
    ],
)
def test_bad_arguments_for_phi_are_refused(name, phi, prior, error, message):
    with pytest.raises(error, match=message):
        named(name).auxiliary(rows_of([1, 2, 3]), phi, prior)


@pytest.mark.parametrize(
    "name", ["gaussian", "lognormal", "t", "gamma", "inverse_gaussian", "beta", "tweedie"]
)
def test_a_constant_response_needs_phi(name):
    rows = rows_of([0.3, 0.1 + 0.2, 0.3])
    with pytest.raises(InputError, match="constant"):
        named(name).auxiliary(rows, None, None)
    assert named(name).auxiliary(rows, 2, None).values(np.empty((5, 0))).tolist() == [[2]]


def test_a_prior_on_the_precision_makes_a_constant_response_estimable():
    auxiliary = resolve_family("gaussian").auxiliary(rows_of([1, 1]), None, priors.prior_noise_sd(2, 0.5))
    assert auxiliary.names == ("phi",)
