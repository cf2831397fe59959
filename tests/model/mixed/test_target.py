"""The density, its gradient and the frame's algebra, for every shape of term."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

from pytulpa import SmcControl, prior_half_normal, prior_student_t
from pytulpa.model.mixed import schur
from pytulpa.model.mixed.anchor import find_anchors
from pytulpa.model.mixed.collapsed import CollapsedFrame
from pytulpa.model.mixed.frame import MixedFrame
from pytulpa.model.mixed.frames import laplace_map
from pytulpa.model.mixed.ladder import Ladder
from pytulpa.model.mixed.tangent import Tangent
from pytulpa.priors.coefficients import CoefficientPrior
from pytulpa.samplers.density import Density
from pytulpa.samplers.smc import run_smc
from tests.data import read
from tests.model.mixed.simulated import grouped, model_of

COUNTS, NORMAL = grouped(8, 6, 0.7, "poisson"), grouped(8, 6, 0.7)
WEIGHTS = np.where(COUNTS["g"] == 2, 0, 1 + np.arange(48) % 3)
MODELS = {
    "intercept": model_of("y ~ x + (1 | g)", COUNTS, "poisson"),
    "slopes": model_of("y ~ x + (x + w | g)", NORMAL, weights=WEIGHTS, weights_type="frequency"),
    "factor slopes": model_of("y ~ offset(w) + (0 + f | g)", NORMAL, sigma_re=[1, 2, 0.5]),
    "two terms": model_of(
        "y ~ (1 | g) + (1 | h) + (0 + x | g)", COUNTS, "negbin", weights=WEIGHTS, weights_type="frequency"
    ),
    "crossed slopes": model_of("y ~ x + (x | h) + (x || g)", NORMAL, re_prior=prior_half_normal(1)),
    "nested": model_of("y ~ 0 + (1 | h/g)", COUNTS, "poisson"),
    "inflated": model_of("y ~ x + (1 | g)", COUNTS, "poisson", ziformula="~ w"),
    "ladder": model_of("y ~ x + (1 | g)", grouped(60, 2, 2, "binomial"), "binomial"),
    "wide border": model_of("y ~ x + (1 | g) + (1 | h)", grouped(60, 4, 1, crossed=53)),
    "heavy prior": model_of("y ~ x + (1 | g)", NORMAL, beta_prior=prior_student_t(3, 0, 1)),
}
COLLAPSED = {
    "cliffs": model_of("y ~ x + (1 | g)", grouped(15, 3, 10, "binomial"), "binomial"),
    "wall below": model_of("y ~ x + (1 | g)", grouped(15, 3, 1.5, "poisson"), "poisson_identity"),
    "wall above": model_of("y ~ x + (1 | g)", grouped(15, 3, 1.5, "binomial"), "binomial_log"),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def near_start(target, count=3):
    return target.start + 0.3 * np.random.default_rng(0).standard_normal((count, target.dim))


def slopes_of(function, point, step=1e-6):
    nudges = step * np.eye(len(point))
    return (function(point + nudges) - function(point - nudges)) / (2 * step)


@each_model
def test_the_target_scores_what_the_draws_say(model):
    target = model.target()
    theta = near_start(target)
    draws, predictor = target.report(theta), model.predictor()
    eta = predictor.evaluate(model.coefficients(draws))
    direct = model.family.log_density(eta, model.rows, model.aux(draws)) @ model.rows.weights
    np.testing.assert_allclose(target.log_lik(theta), direct, rtol=1e-10)
    np.testing.assert_allclose(target.locate(draws), theta, atol=1e-9)
    slopes = slopes_of(lambda points: target.log_prior(points) + 0.4 * target.log_lik(points), theta[0])
    np.testing.assert_allclose(target.gradient(theta, 0.4)[0], slopes, atol=1e-5, rtol=1e-5)


def assert_bijection(frame, z):
    theta, log_det = frame.forward(z)
    np.testing.assert_allclose(frame.inverse(theta), z, atol=1e-7)
    jacobian = slopes_of(lambda points: frame.forward(points)[0], z[0])
    assert np.linalg.slogdet(jacobian)[1] == pytest.approx(log_det[0], abs=1e-4)


def assert_force(target, frame, z):
    """The scales' own force is smoothed on purpose."""
    density, rest = Density(target, frame), np.delete(np.arange(target.dim), target.scales)
    slopes = slopes_of(lambda points: density.log_posterior(density.evaluate(points)), z[0])
    force = density.force(z)[0]
    np.testing.assert_allclose(force[rest], slopes[rest], atol=1e-4)
    np.testing.assert_allclose(force[target.scales], slopes[target.scales], atol=0.5, rtol=0.3)


@each_model
def test_the_frame_is_a_bijection_with_the_jacobian_it_claims(model):
    target = model.target()
    frame, z = target.frame(1.0), np.random.default_rng(1).standard_normal((5, target.dim))
    assert_bijection(frame, z)
    assert_force(target, frame, z)


@each_model
def test_controls_have_mean_zero(model):
    target = model.target()
    count = 8000 if target.dim < 100 else 1000
    controls = target.frame(0.5).controls(np.random.default_rng(2).standard_normal((count, target.dim)))
    assert (np.abs(controls.mean(axis=0)) <= 4.5 * controls.std(axis=0) / count**0.5 + 1e-12).all()


def test_loose_sds_get_a_ladder():
    assert isinstance(MODELS["ladder"].target().frame(1.0).surrogate, Ladder)


@pytest.mark.parametrize("name", ["slopes", "crossed slopes", "wide border"])
@pytest.mark.parametrize("room", [None, 2**25, 1])
def test_a_normal_response_is_integrated_exactly(name, room, monkeypatch):
    """With the groups' products tabulated, in a growing basis, and with no room for the basis."""
    if room:
        monkeypatch.setattr(schur, "_MOST_TABULATED", 0)
        monkeypatch.setattr(schur, "_MOST_KEPT", room)
    model = MODELS[name]
    target = model.target()
    theta, surrogate = near_start(target), find_anchors(target, target.start[None], 1.0, 1, 1)[0].surrogate
    scales, predictor = theta[:, target.scales], model.predictor()
    found = surrogate.log_marginal(scales) - target.scales_log_prior(scales)
    rows = np.arange(len(model.rows.y)).repeat(model.rows.weights.astype(int))
    for value, point in zip(found, theta, strict=True):
        # Each row of `units` sets one prior score to one, so their predictors span the covariance.
        units = np.tile(point, (target.dim + 1, 1))
        units[:, target.scales.stop :] = np.eye(target.dim + 1)[:, target.scales.stop : -1]
        units[:, : target.size] = target.fixed.prior.from_scores(np.eye(target.dim + 1, target.size))
        draws = target.report(units)
        eta = predictor.evaluate(model.coefficients(draws))[0][:, rows]
        covariance = (eta - eta[-1]).T @ (eta - eta[-1]) + model.aux(draws)[0, 0] * np.eye(len(rows))
        assert value == pytest.approx(
            stats.multivariate_normal.logpdf(model.rows.y[rows], eta[-1], covariance)
        )


@pytest.mark.parametrize("name", ["crossed slopes", "wide border", "two terms"])
def test_the_tangent_frame_is_a_bijection_that_agrees_at_the_anchor(name):
    target = MODELS[name].target()
    anchor = find_anchors(target, target.start[None], 1.0, 1e-6, 100)[0]
    frame = MixedFrame(Tangent.at(anchor), laplace_map(anchor))
    z = np.random.default_rng(1).standard_normal((2, target.dim))
    z[1, target.scales] = 0
    exact = MixedFrame(anchor.surrogate, frame.marginal)
    np.testing.assert_allclose(frame.forward(z)[0][1], exact.forward(z)[0][1], atol=1e-10)
    assert_bijection(frame, z)
    assert_force(target, frame, z)


@pytest.mark.parametrize("name", COLLAPSED)
def test_the_collapsed_frame_is_a_bijection_that_keeps_inside_the_walls(name):
    target = COLLAPSED[name].target()
    frame, z = target.frame(1.0), np.random.default_rng(1).standard_normal((200, target.dim))
    assert isinstance(frame, CollapsedFrame)
    assert np.isfinite(target.log_lik(frame.forward(z)[0])).all()
    assert_bijection(frame, z[:5])


def test_few_events_get_a_skewed_frame():
    model = model_of(
        "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", read("cbpp"), "binomial"
    )
    target = model.target()
    frame, z = target.frame(0.25), np.random.default_rng(1).standard_normal((2000, target.dim))
    densities = [Density(target, each, 0.25) for each in (frame.inner, frame)]
    plain, bent = (each.log_posterior(each.evaluate(z)) + (z**2).sum(axis=1) / 2 for each in densities)
    assert bent.std() < 0.7 * plain.std()
    assert_bijection(frame, z[:5])
    assert_force(target, frame, z[:5])


def test_with_the_likelihood_off_the_draws_are_the_priors():
    model = model_of("y ~ (x + w | g)", grouped(3, 4, 1), re_prior=prior_half_normal(2), phi=1)
    target = model.target()
    (record,) = run_smc(target, [1e-12], SmcControl(seed=1)).records
    assert record.log_evidence.value == pytest.approx(0, abs=4 * record.log_evidence.mcse + 1e-3)
    for theta in (record.theta, target.sample_prior(np.random.default_rng(0), 1000)):
        draws = dict(zip(model.names, target.report(theta).T, strict=True))
        # In three dimensions, LKJ(2) makes each correlation a beta(2.5, 2.5) on (-1, 1).
        laws = {"sigma": stats.halfnorm(scale=2), "cor_r": stats.beta(2.5, 2.5, -1, 2)}
        for name in model.names[model.hyper_columns]:
            assert stats.kstest(draws[name], laws[name[:5]].cdf).pvalue > 1e-4, name
        assert stats.kstest(draws["g.w[1]"] / draws["sigma_re[g.w]"], "norm").pvalue > 1e-4


def test_a_group_left_without_rows_follows_the_population_under_a_flat_prior():
    model = MODELS["intercept"].reweighted(WEIGHTS.astype(float))
    flat = CoefficientPrior.independent(np.zeros(2), np.full(2, np.inf), np.full(2, np.inf))
    target = dataclasses.replace(model, prior=flat).target()
    (record,) = run_smc(target, [1.0], SmcControl(seed=1)).records
    draws = dict(zip(model.names, target.report(record.theta).T, strict=True))
    assert stats.kstest(draws["g[2]"] / draws["sigma_re[g]"], "norm").pvalue > 1e-4
