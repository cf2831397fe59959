"""What every registered prior must do. A new prior needs one entry in `EXAMPLES`."""

import dataclasses
import json
import math
import pickle

import numpy as np
import pytest
from scipy import integrate, stats

from pytulpa import priors
from pytulpa.errors import InputError, InputTypeError
from pytulpa.priors import Unconstrained, as_prior, prior_from_dict, prior_to_dict
from pytulpa.priors.base import PRIORS, BoundedPrior
from pytulpa.priors.frechet import Frechet
from pytulpa.priors.shrinkage import JointPrior


def sd_of_gamma_precision(shape, rate):
    return stats.gengamma(shape, -2, scale=math.sqrt(rate))


class HalfT(stats.rv_continuous):
    def _pdf(self, x, df):
        return 2 * stats.t.pdf(x, df)

    def _cdf(self, x, df):
        return stats.f.cdf(x * x, 1, df)

    def _ppf(self, q, df):
        return stats.t.isf((1 - q) / 2, df)


FROM_SCIPY = [stats.logistic(1, 2), stats.invgamma(3, loc=1), stats.weibull_max(2), stats.beta(2, 3, -1, 4)]
# Each prior beside the same distribution in scipy.
EXAMPLES = [
    (priors.prior_normal(1, 3), stats.norm(1, 3)),
    (priors.prior_cauchy(-1, 2), stats.cauchy(-1, 2)),
    (priors.prior_student_t(4.5, 1, 0.5), stats.t(4.5, 1, 0.5)),
    (priors.prior_laplace(1, 2), stats.laplace(1, 2)),
    (priors.prior_half_normal(2), stats.halfnorm(scale=2)),
    (priors.prior_half_cauchy(3), stats.halfcauchy(scale=3)),
    (priors.prior_half_student_t(3.5, 2), HalfT(a=0)(3.5, scale=2)),
    (priors.prior_exponential(4), stats.expon(scale=0.25)),
    (priors.prior_gamma(0.7, 2), stats.gamma(0.7, scale=0.5)),
    (priors.prior_gamma(150, 2), stats.gamma(150, scale=0.5)),
    (priors.prior_pc(2, 0.05), stats.expon(scale=2 / math.log(20))),
    (priors.prior_lognormal(1, 0.5), stats.lognorm(0.5, scale=math.e)),
    (Frechet(2, 1.5), stats.invweibull(1.5, scale=2 * math.log(2) ** (1 / 1.5))),
    (priors.prior_beta(0.8, 3), stats.beta(0.8, 3)),
    (priors.prior_uniform(-2, 5), stats.uniform(-2, 7)),
    (priors.prior_precision(3, 5), sd_of_gamma_precision(3, 5)),
    (priors.prior_noise_sd(1.2533141373155, 0.655136377562), sd_of_gamma_precision(2, 2)),
    *[(as_prior(frozen, "prior"), frozen) for frozen in FROM_SCIPY],
]
PROBABILITIES = np.array([[0.001, 0.1, 0.3], [0.55, 0.9, 0.999]])

each_pair = pytest.mark.parametrize(("prior", "oracle"), EXAMPLES, ids=[p.distribution for p, _ in EXAMPLES])
each_prior = pytest.mark.parametrize("prior", [p for p, _ in EXAMPLES], ids=lambda p: p.distribution)


def derivative(function, x):
    step = 1e-5 * np.abs(x) + 1e-12  # about the cube root of rounding, where the error is least
    return (function(x + step) - function(x - step)) / (2 * step)


def test_every_registered_prior_has_an_example():
    assert {prior.distribution for prior, _ in EXAMPLES} == {
        name for name, kind in PRIORS.items() if not issubclass(kind, JointPrior)
    }


@each_pair
def test_agrees_with_scipy(prior, oracle):
    x = oracle.ppf(PROBABILITIES)
    assert prior.support == oracle.support()
    np.testing.assert_allclose(prior.quantile(PROBABILITIES), x, rtol=1e-9)
    np.testing.assert_allclose(prior.log_density(x), oracle.logpdf(x), atol=1e-9)
    np.testing.assert_allclose(prior.score(x), derivative(oracle.logpdf, x), rtol=1e-5, atol=1e-8)
    assert float(prior.log_density(float(x[0, 1]))) == pytest.approx(oracle.logpdf(x[0, 1]))


@each_prior
def test_bounds(prior):
    lower, upper = prior.support
    assert (prior.log_density(np.array([lower - 1, upper + 1])) == -np.inf).all()
    assert not np.isnan(prior.log_density(np.array([lower, upper]))).any()
    assert prior.quantile(np.array([0.0, 1.0])).tolist() == [lower, upper]


@each_pair
def test_unconstrained_is_the_same_distribution(prior, oracle):
    free = Unconstrained(prior)
    u, x = free.quantile(PROBABILITIES), oracle.ppf(PROBABILITIES)
    np.testing.assert_allclose(free.constrain(u), x, rtol=1e-9)
    np.testing.assert_allclose(free.unconstrain(x), u, rtol=1e-9)
    np.testing.assert_allclose(free.slope(u), derivative(free.constrain, u), rtol=1e-5)
    np.testing.assert_allclose(free.log_density(u), oracle.logpdf(x) + np.log(free.slope(u)), atol=1e-9)
    np.testing.assert_allclose(free.score(u), derivative(free.log_density, u), rtol=1e-5, atol=1e-7)


@each_pair
def test_draws(prior, oracle):
    rng, free = np.random.default_rng(0), Unconstrained(prior)
    for draws in (prior.sample(rng, (1000, 2)), free.constrain(free.sample(rng, (1000, 2)))):
        assert draws.shape == (1000, 2)
        assert stats.kstest(draws.ravel(), oracle.cdf).pvalue > 1e-4


@each_prior
def test_far_tails_are_quiet_and_never_nan(prior):
    free, u = Unconstrained(prior), np.array([-1e300, -1e4, -800, 800, 1e4, 1e300])
    assert (free.log_density(u) < -5).all()
    assert not np.isnan([free.constrain(u), free.slope(u)]).any()
    if isinstance(prior, BoundedPrior):
        assert (free.score(u) * np.sign(u) < 0).all()


@pytest.mark.parametrize(
    "prior",
    [priors.prior_gamma(0.001, 0.001), priors.prior_precision(0.001, 0.001), priors.prior_beta(0.002, 0.001)],
    ids=repr,
)
def test_vague_priors_keep_the_mass_that_rounds_to_a_bound(prior):
    free = Unconstrained(prior)
    low, high = free.quantile(np.array([0.02, 0.97]))
    assert max(-low, high) > 1000
    knots = [knot for knot in (-30, 0, 30) if low < knot < high]
    mass, _ = integrate.quad(lambda u: np.exp(free.log_density(u)), low, high, points=knots)
    assert mass == pytest.approx(0.95, abs=1e-7)
    assert np.isfinite(free.log_density(free.sample(np.random.default_rng(0), 2000))).all()


@each_prior
def test_is_plain_frozen_data(prior):
    assert prior_from_dict(json.loads(json.dumps(prior_to_dict(prior), allow_nan=False))) == prior
    assert {pickle.loads(pickle.dumps(prior))} == {prior}
    assert dict(prior).items() >= {"distribution": prior.distribution, **prior.arguments()}.items()
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(prior, next(iter(prior.arguments())), 1.0)


@each_prior
@pytest.mark.parametrize("bad", [math.nan, "2", None, True, -math.inf])
def test_every_argument_is_checked(prior, bad):
    for name in prior.arguments():
        with pytest.raises((InputError, InputTypeError)):
            dataclasses.replace(prior, **{name: bad})
