"""Funnels, small modes, thin tails and many latent values: the stated errors must cover exact answers."""

import collections
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import pytulpa as tp
from pytulpa.model.custom import CustomModel
from pytulpa.samplers.density import Density
from pytulpa.samplers.frame import AffineFrame
from pytulpa.samplers.kernels.slide import slide_step
from pytulpa.samplers.shape import Shape
from pytulpa.samplers.smc.funnels import NoncentredFrame
from tests import data
from tests.exact import on_grid, stretched

NORMAL = tp.prior_normal
EFFECTS, ERRORS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def normal(x, mean, sd):
    return -(((x - mean) / sd) ** 2 + np.log(2 * np.pi)) / 2 - np.log(sd)


def assert_covers(fit, exact, largest_error, slack=0.0):
    assert abs(fit.log_evidence - exact) < 4 * fit.log_evidence_mcse + slack
    assert fit.log_evidence_mcse < largest_error and fit.check_diagnostics(quiet=True)


def centred_schools(effects, gradient=None, **control):
    """The effects' wide priors cancel, and `effects` is their standardised log density given mu and tau."""

    def log_lik(p):
        mu, tau = p["mu"][:, None], p["tau"][:, None]
        hierarchy = effects((p["theta"] - mu) / tau) - np.log(tau) - normal(p["theta"], 0, 20)
        return normal(EFFECTS, p["theta"], ERRORS) + hierarchy

    prior = dict(mu=NORMAL(0, 5), tau=tp.prior_half_cauchy(5), theta=[NORMAL(0, 20)] * 8)
    return tp.tulpa_smc_fit(log_lik, prior, control={"seed": 0, **control}, gradient=gradient)


def schools_gradient(p):
    theta, tau = p["theta"], p["tau"][:, None]
    z = (theta - p["mu"][:, None]) / tau
    pull = (EFFECTS - theta) / ERRORS**2 - z / tau + theta / 400
    return dict(theta=pull, mu=(z / tau).sum(axis=1), tau=((z**2 - 1) / tau).sum(axis=1))


def schools_by_quadrature(effects):
    """The log evidence, and the chance that tau is under a half."""
    log_tau, mu, z = np.log(0.5) + 0.2 * np.arange(-44.5, 36), np.arange(-24.0, 30), stretched(1, 60, 200)
    weights = special.softmax(effects(z) + np.log(np.gradient(z)))
    joint = normal(mu, 0, 5)[:, None] + stats.halfcauchy(0, 5).logpdf(np.exp(log_tau)) + log_tau + np.log(0.2)
    for y, error in zip(EFFECTS, ERRORS, strict=True):
        joint += np.log(np.exp(normal(y, mu[:, None, None] + np.outer(np.exp(log_tau), z), error)) @ weights)
    return special.logsumexp(joint), special.softmax(joint)[:, :45].sum()


def standard_normal(z):
    return normal(z, 0, 1)


def student(z):
    return np.log(3 / 8) - 2.5 * np.log1p(z**2 / 4)


@pytest.mark.parametrize(
    ("effects", "gradient"), [(standard_normal, None), (standard_normal, schools_gradient), (student, None)]
)
def test_the_neck_of_a_funnel_has_its_share(effects, gradient):
    fit, (exact, share) = centred_schools(effects, gradient), schools_by_quadrature(effects)
    assert_covers(fit, exact, 0.05)
    assert (fit.draws.tau < 0.5).mean() == pytest.approx(share, abs=4 * np.sqrt(share / 1000))


def test_a_neck_that_cannot_be_entered_raises(monkeypatch):
    monkeypatch.setattr("pytulpa.samplers.smc.population.noncentred", lambda rng, density, _: density.frame)
    with pytest.raises(tp.SamplerError, match=r"trapped|drifting"):
        centred_schools(standard_normal, schools_gradient, smc_max_moves=50)


def test_one_clear_look_does_not_vouch_for_a_neck(monkeypatch):
    looks = collections.defaultdict(lambda: itertools.cycle([0.005, 0.005, 0.0]))  # by each attempt's size
    monkeypatch.setattr("pytulpa.samplers.smc.engine.record_by_importance", lambda *_: None)
    monkeypatch.setattr(
        "pytulpa.samplers.smc.trajectories._trapped_share", lambda _, states: next(looks[len(states[0])])
    )
    with pytest.raises(tp.SamplerError, match="trapped"):
        tp.tulpa_smc_fit(lambda p: normal(1, p["mu"][:, None], 1), {"mu": NORMAL(0, 1)}, control={"seed": 0})


def test_noncentring_is_a_bijection_with_its_jacobian_and_force():
    rng, frame = np.random.default_rng(0), AffineFrame(Shape.standard(5))
    for scale, group in ((0, [2, 3, 4]), (1, [3, 4])):
        size = len(group)
        shape = Shape(rng.normal(size=size), np.eye(size) + 0.3 * rng.normal(size=(size, size)))
        parts = rng.random(size), rng.normal(size=(2, size))
        frame = NoncentredFrame(frame, scale, np.array(group), 0.3, 1.5 - 3 * scale, shape, *parts)
    z, steps = rng.normal(size=(1, 5)), 1e-5 * np.eye(5)
    theta, log_det = frame.forward(z)
    (above, log_det_above), (below, log_det_below) = frame.forward(z + steps), frame.forward(z - steps)
    np.testing.assert_allclose(frame.inverse(theta), z)
    assert np.linalg.slogdet((above - below) / 2e-5)[1] == pytest.approx(log_det[0], abs=1e-6)
    slope = (np.sin(above).sum(axis=1) + log_det_above - np.sin(below).sum(axis=1) - log_det_below) / 2e-5
    np.testing.assert_allclose(frame.force(z, np.cos)[0], slope, atol=1e-5)


def test_a_labelling_with_a_hundredth_of_the_mass():
    y = np.random.default_rng(3).normal(np.repeat([-2, 2], 50))

    def log_lik(p):
        return np.logaddexp(normal(y, p["a"][:, None], 1), normal(y, p["b"][:, None], 1)) - np.log(2)

    a, b = (grid.ravel() for grid in np.meshgrid(*[np.arange(-4, 4, 0.08)] * 2))
    joint = log_lik(dict(a=a, b=b)).sum(axis=1) + normal(a, -1, 1.3) + normal(b, 1, 1.3) + 2 * np.log(0.08)
    swapped, prior = special.softmax(joint)[a > b].sum(), dict(a=NORMAL(-1, 1.3), b=NORMAL(1, 1.3))
    fits = [tp.tulpa_smc_fit(log_lik, prior, control=dict(seed=seed)) for seed in range(8)]
    for fit in fits:
        assert_covers(fit, special.logsumexp(joint), 0.02)
    found = np.mean([fit.draws.a > fit.draws.b for fit in fits])
    assert found == pytest.approx(swapped, abs=4 * np.sqrt(swapped / 8000))


def test_a_thin_tail_that_carries_much_of_wbic():
    """Gamma responses over ten decades, which a tiny shape near the prior's centre also explains."""
    rng = np.random.default_rng(6)
    x = rng.normal(size=20)
    y = rng.gamma(4, np.exp(10 + 7 * x) / 4)
    centre = np.log(y.mean())

    def log_lik(a, b, log_shape):
        shape, scaled = np.exp(log_shape), sum(yi * np.exp(-b * xi) for xi, yi in zip(x, y, strict=True))
        inner = np.log(y).sum() - 20 * a - b * x.sum() - scaled * np.exp(-a)
        return shape * inner + 20 * (shape * log_shape - special.gammaln(shape)) - np.log(y).sum()

    def log_prior(a, b, log_shape):
        return normal(a, centre, 2.5) + normal(b, 0, 2.5) + normal(log_shape, 0, 2.5)

    axes = stretched(0.3, 30, 150, 10), stretched(0.3, 20, 150, 7), np.linspace(-7, 5, 50)
    exact = on_grid(axes, log_prior, log_lik, 20)
    call = dict(beta_prior=dict(mean=[centre, 0], sd=2.5), phi_prior=stats.lognorm(2.5))
    for seed in range(3):
        control = dict(wbic=True, seed=seed)
        wbic = tp.tulpa("y ~ x", pd.DataFrame(dict(x=x, y=y)), "gamma", control=control, **call).wbic()
        assert abs(wbic.wbic - exact.wbic) < 4 * wbic.mcse + 0.02 and wbic.mcse < 0.1


def test_a_second_region_along_the_edge_of_a_link():
    """An outlier among gamma responses with the identity link. Few prior draws give positive means."""
    frame, rng = data.read("identity_outlier"), np.random.default_rng(0)
    x, y = np.column_stack([np.ones(26), frame[["x0", "x1", "x2"]]]), frame.y.to_numpy()
    means = np.concatenate(
        [m[m.min(axis=1) > 0] for m in (rng.normal(0, 0.75, (40_000, 4)) @ x.T for _ in range(50))]
    )
    log_shape = np.arange(-5, 2, 0.2)[:, None]
    shape, inner = np.exp(log_shape), (np.log(y / means) - y / means).sum(axis=1)
    log_lik = shape * inner + 26 * (shape * log_shape - special.gammaln(shape)) - np.log(y).sum()
    weights = special.softmax(log_lik / np.log(26) + normal(log_shape, 0, 2))
    exact = -(weights * log_lik).sum()
    error = np.linalg.norm((weights * (log_lik + exact)).sum(axis=0))
    call = dict(beta_prior=dict(mean=0, sd=0.75), phi_prior=stats.lognorm(2), control=dict(wbic=True, seed=0))
    wbic = tp.tulpa("y ~ x0 + x1 + x2", frame, "gamma_identity", **call).wbic()
    assert abs(wbic.wbic - exact) < 4 * np.hypot(wbic.mcse, error) < 0.6


def factor_evidence(y):
    """Integrate out the scores, turn the loadings to make one zero, and sample the rest by importance."""

    def log_joint(v):
        loadings, sd = np.insert(v[:, :9], 5, 0, axis=1).reshape(-1, 2, 5), np.exp(v[:, 9])
        covariance = loadings.swapaxes(1, 2) @ loadings + sd[:, None, None] ** 2 * np.eye(5)
        squares = (np.linalg.inv(covariance) * (y.T @ y)).sum(axis=(1, 2))
        log_lik = -(squares + len(y) * np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
        prior = normal(loadings, 0, 1).sum(axis=(1, 2)) + stats.halfnorm.logpdf(sd) + v[:, 9]
        return log_lik + prior + np.log(np.pi * np.abs(v[:, 0]))

    mode = optimize.minimize(lambda v: -log_joint(v[None])[0], np.cos(np.arange(10)))
    mean, covariance = mode.x, mode.hess_inv
    for seed in range(3):
        proposal = stats.multivariate_t(mean, covariance, 6, seed=seed)
        v = proposal.rvs(20_000)
        same_signs = (v[:, 0] * mode.x[0] > 0) & (v[:, 5:9] @ mode.x[5:9] > 0)  # one of four mirror images
        log_weights = np.where(same_signs, log_joint(v) - proposal.logpdf(v), -np.inf)
        weights = special.softmax(log_weights)
        mean, covariance = weights @ v, np.cov(v.T, aweights=weights)
    return special.logsumexp(log_weights, b=4 / len(v))


def test_a_factor_model_of_71_parameters():
    rng = np.random.default_rng(2)
    y = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 5)) + 0.5 * rng.normal(size=(30, 5))

    def log_lik(p):
        return normal(y, p["scores"] @ p["loadings"], p["sd"][:, None, None]).sum(axis=2)

    def gradient(p):
        sd = p["sd"][:, None, None]
        pull = (y - p["scores"] @ p["loadings"]) / sd**2
        scores, loadings = pull @ p["loadings"].swapaxes(1, 2), p["scores"].swapaxes(1, 2) @ pull
        return dict(scores=scores, loadings=loadings, sd=(pull**2 * sd - 1 / sd).sum(axis=(1, 2)))

    entry = NORMAL(0, 1)
    prior = dict(scores=[[entry] * 2] * 30, loadings=[[entry] * 5] * 2, sd=tp.prior_half_normal(1))
    fit = tp.tulpa_smc_fit(log_lik, prior, control=dict(seed=0, n_particles=300), gradient=gradient)
    assert abs(fit.log_evidence - factor_evidence(y)) < 4 * fit.log_evidence_mcse


def test_a_random_walk_of_112_steps():
    counts = np.random.default_rng(1).poisson(
        np.exp(np.interp(np.arange(112), [35, 48, 111], [1.2, 0, -0.7]))
    )
    constants = special.gammaln(counts + 1)

    def sizes(p):
        return np.where(np.arange(112) > 0, p["sd"][:, None], 1)

    def log_lik(p):
        level = (sizes(p) * p["z"]).cumsum(axis=1)
        return counts * level - np.exp(level) - constants

    def gradient(p):
        pull = (counts - np.exp((sizes(p) * p["z"]).cumsum(axis=1)))[:, ::-1].cumsum(axis=1)[:, ::-1]
        return dict(z=pull * sizes(p), sd=(pull * p["z"])[:, 1:].sum(axis=1))

    level, terms = np.arange(-4, 3, 0.025), []
    for sd in np.exp(np.arange(-3.6, 0, 0.15)):
        step, forward = np.exp(normal(level[:, None], level, sd)) * 0.025, stats.norm.pdf(level) * 0.025
        for count, constant in zip(counts, constants, strict=True):
            forward = step @ (forward * np.exp(count * level - np.exp(level) - constant))
        terms.append(forward.sum() * stats.halfnorm(0, 0.5).pdf(sd) * sd * 0.15)
    prior = dict(sd=tp.prior_half_normal(0.5), z=[NORMAL(0, 1)] * 112)
    fit = tp.tulpa_smc_fit(log_lik, prior, control=dict(seed=0), gradient=gradient)
    assert_covers(fit, np.log(sum(terms)), 0.1)


def test_sliding_keeps_the_product_and_the_prior():
    """Prior draws follow the density at temperature zero. The factors differ in size, so volume changes."""
    prior = dict(a=[[NORMAL(0, 1)] * 2] * 7, b=[[NORMAL(0, 1)] * 3] * 2)
    target = CustomModel.build(lambda p: np.sin(p["a"] @ p["b"]).sum(axis=1), prior).target()
    rng, density = np.random.default_rng(0), Density(target, AffineFrame(Shape.standard(20)), 0.0)
    start = moved = density.evaluate(rng.normal(size=(4000, 20)))
    for _ in range(40):
        moved, _ = slide_step(rng, density, moved, target.products)
    np.testing.assert_allclose(moved.log_lik, start.log_lik, atol=1e-9)
    assert np.corrcoef(start.theta[:, 0], moved.theta[:, 0])[0, 1] < 0.5
    assert stats.kstest((moved.theta[:, :14] ** 2).sum(axis=1), stats.chi2(14).cdf).pvalue > 1e-4


def test_data_that_allow_a_thousandth_of_the_prior():
    def log_lik(p):
        return np.where(p["u"][:, None] < 0.001, np.zeros(3), -np.inf)

    assert_covers(
        tp.tulpa_smc_fit(log_lik, dict(u=stats.uniform()), control=dict(seed=0)), np.log(0.001), 0.02
    )


def test_a_fit_that_would_fail_its_checks_raises():
    """One move a stage is far too few for a random walk in 30 dimensions."""
    with pytest.raises(tp.SamplerError, match=r"Raise or omit `smc_max_moves`.*`gradient`"):
        tp.tulpa_smc_fit(
            lambda p: normal(p["b"] ** 3, 0.5, 0.3),
            dict(b=[NORMAL(0, 1)] * 30),
            control=dict(seed=0, smc_max_moves=1),
        )
