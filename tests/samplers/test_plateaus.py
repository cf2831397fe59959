"""Posteriors that reach far beyond their frames, along a plateau of the likelihood."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pytulpa as tp
from pytulpa.samplers.shape import Shape
from pytulpa.samplers.smc.split_draws import draw
from pytulpa.samplers.smc.split_population import SplitDensity

ROWS, SUCCESSES = 24, 14


@pytest.fixture(scope="module")
def call():
    """A probit with an all but independent latent value in each row, whose SD the data hardly bound."""
    y = np.random.default_rng(0).permutation(ROWS) < SUCCESSES
    series = tp.temporal_ar1(
        "t", prior_sigma=tp.prior_half_cauchy(3), rho_prior=tp.prior_uniform(-1e-3, 1e-3)
    )
    data = pd.DataFrame(dict(y=1 * y, t=np.arange(ROWS)))
    return dict(
        formula="y ~ 1",
        data=data,
        family="binomial_probit",
        temporal=series,
        beta_prior=tp.prior_normal(0, 2),
    )


def test_a_plateau_has_its_share_of_the_mass(call):
    """With the latent values integrated out, each row is a success with chance Phi(b / sqrt(1 + sd^2))."""
    chances = (np.arange(2000) + 0.5) / 2000
    b, sd = stats.norm(0, 2).ppf(chances)[:, None], stats.halfcauchy(scale=3).ppf(chances)
    eta = b / np.hypot(1, sd)
    masses = np.exp(SUCCESSES * special.log_ndtr(eta) + (ROWS - SUCCESSES) * special.log_ndtr(-eta)).mean(
        axis=0
    )
    fit = tp.tulpa(**call, control=dict(seed=1))
    assert abs(fit.log_evidence - np.log(masses.mean())) < 4 * fit.log_evidence_mcse < 0.25
    for far in (10, 50):
        exact, found = masses[sd > far].sum() / masses.sum(), (fit.draws["sigma_field[ar1(t)]"] > far).mean()
        assert abs(found - exact) < 4 * np.sqrt(exact * (1 - exact) / 400)


@pytest.fixture(scope="module")
def target():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        dict(y=rng.poisson(3, 30), t=np.arange(30) % 6, g=np.arange(30) % 5, x=rng.normal(size=30))
    )
    return tp.tulpa(
        "y ~ x + (x | g)", data, "poisson", temporal=tp.temporal_rw1("t"), mode="laplace"
    ).model.target()


def test_rescaling_has_its_jacobian_and_is_undone_by_the_opposite_steps(target):
    theta, steps = target.sample_prior(np.random.default_rng(0), 1), np.array([[0.3, -0.7, 0.2]])
    moved, log_det = target.joint.rescaled(theta, steps)
    # It is affine, so unit steps give its matrix.
    matrix = target.joint.rescaled(theta + np.eye(target.dim), steps.repeat(target.dim, axis=0))[0] - moved
    assert log_det[0] == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(target.joint.rescaled(moved, -steps)[0], theta, atol=1e-9)


@pytest.mark.parametrize("more_held", [0, 2])
def test_a_stretched_density_locates_its_own_points(target, more_held):
    frame = target.frame(1.0)
    density = SplitDensity.of(target, frame, 1.0).with_noise(frame.n_noise - more_held)
    points = draw(np.random.default_rng(0), density, 20).points
    density = density.stretched(Shape(np.array([0.2, -0.1]), np.array([[1.5, 0.3], [0.0, 0.8]])), points)
    own = points.take(points.mode == 0)
    found = density.locate(0, own.theta)
    np.testing.assert_allclose(found.noise, own.noise, atol=1e-6)
    np.testing.assert_allclose(found.log_remainder, own.log_remainder, atol=1e-6)
