"""Random effects in every predictor and in categorical families, against R's fits and against quadrature."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.data import read, reference
from tests.stress import densities, posteriors
from tests.stress.densities import Prior
from tests.stress.intercepts import Intercepts
from tests.stress.posteriors import CUTPOINTS, solve
from tests.stress.verdicts import assert_right, fit

R_FITS = reference("mixed_fits")
PRIOR, RE_PRIOR = Prior("normal", (0, 2.5)), Prior("half_cauchy", (1,))
AXIS = np.linspace(-3, 3, 7)


@pytest.mark.parametrize("name", R_FITS)
def test_default_fits_agree_with_maximum_likelihood_in_r(name):
    case = R_FITS[name]
    fitted = fit(dict(case["call"], data=read(case["data"])), seed=0)
    assert fitted.log_evidence_mcse < 0.1
    draws, errors = fitted.draws[case["names"]], np.array(case["std_error"])
    gaps = (draws.median() - case["estimate"]) / errors
    assert gaps.abs().max() < 1 and np.sqrt((gaps**2).mean()) < 0.5
    # R's errors take the SDs as known, so they are the smaller, unless they are as wide as the prior.
    assert (draws.std() / errors)[errors < 2.5].between(0.75, 1.5).all()
    log_sds = np.log(fitted.draws[case["sd_names"]]).median()
    assert (np.abs(log_sds - case["log_sd"]) < case["log_sd_error"]).all()


def by_group(rows, groups):
    """Sum (nodes, rows) over each group's rows, which are adjacent."""
    return rows.reshape(len(rows), groups, -1).sum(axis=2)


@pytest.mark.parametrize(("family", "link"), [("ordinal", "logit"), ("ordinal_probit", "probit")])
def test_an_ordinal_mixed_model(family, link):
    rng, groups, x = np.random.default_rng(0), 25, np.array([0.0, 0, 1, 1])
    y = np.searchsorted([-0.5, 1.5], x + rng.normal(0, 1.2, (groups, 1)) + rng.logistic(size=(groups, 4)))
    tallies = (y[..., None] == np.arange(3)).reshape(groups, 2, 2, 3).sum(axis=2).reshape(groups, 6)
    kinds, counts = np.unique(tallies, axis=0, return_counts=True)

    # The axes are the slope, the log gap between the cutpoints, minus the first cutpoint, and the log SD.
    def log_lik(others, t):
        cutpoints, eta = np.array([0, np.exp(others[1])]), t[:, None] + others[0] * np.arange(2).repeat(3)
        return np.fmax(densities.cumulative(link, np.tile(np.arange(3), 2), cutpoints, eta), -1e200) @ kinds.T

    def report(points):
        return np.column_stack(
            [points[:, 0], -points[:, 2], np.exp(points[:, 1]) - points[:, 2], points[:, 3:]]
        )

    def log_prior(points):
        return PRIOR(points[:, 0]) + np.log(2) + CUTPOINTS(report(points)[:, 1:3]).sum(axis=1) + points[:, 1]

    names, re_prior = ["x", "0|1", "1|2", "log sigma_re[g]"], Prior("lognormal", (0, 0.7))
    guesses = [AXIS, AXIS / 2, AXIS]
    truth = solve(Intercepts(y.ravel(), log_lik, counts, log_prior, re_prior, names, guesses, report=report))
    table = dict(y=y.ravel(), x=np.tile(x, groups), g=np.arange(groups).repeat(4))
    call = dict(formula="y ~ x + (1 | g)", data=table, family=family, beta_prior=PRIOR, re_prior=re_prior)
    assert_right(fit(call, seed=0), truth)


def test_a_random_intercept_for_extra_zeros():
    rng, groups = np.random.default_rng(0), 15
    g = np.arange(groups).repeat(8)
    y = rng.poisson(3, len(g)) * (rng.logistic(size=len(g)) > rng.normal(-0.5, 1.5, groups)[g])

    def log_lik(others, t):
        counts = densities.log_density("poisson", "log", y, others[0])
        return by_group(densities.inflated("poisson", y, counts, t[:, None]), groups)

    names = ["(Intercept)", "zi_(Intercept)", "log sigma_re[zi_g]"]
    posterior = Intercepts(
        y, log_lik, np.ones(groups), lambda p: PRIOR(p).sum(axis=1), RE_PRIOR, names, [AXIS] * 2
    )
    call = dict(formula="y ~ 1", data=dict(y=y, g=g), family="poisson", ziformula="~ 1 + (1 | g)")
    fitted = fit(call | dict(beta_prior=PRIOR, zi_prior=PRIOR, re_prior=RE_PRIOR), seed=0, wbic=True)
    assert_right(fitted, solve(posterior, wbic=True))


def test_a_random_intercept_for_the_dispersion():
    rng, groups = np.random.default_rng(0), 12
    g = np.arange(groups).repeat(6)
    y = rng.normal(1, np.exp(rng.normal(0, 0.7, groups))[g])

    def log_lik(others, t):
        return by_group(densities.normal(y, others[0], np.exp(2 * np.clip(t, -200, 200))[:, None]), groups)

    names, phi_prior = (
        ["(Intercept)", "disp_(Intercept)", "log sigma_re[disp_g]"],
        Prior("lognormal", (0, 2.5)),
    )
    posterior = Intercepts(
        y,
        log_lik,
        np.ones(groups),
        lambda p: PRIOR(p).sum(axis=1),
        RE_PRIOR,
        names,
        [AXIS] * 2,
        step=0.12,
        core=6,
    )
    call = dict(formula="y ~ 1", data=dict(y=y, g=g), dispformula="~ 1 + (1 | g)", phi_prior=phi_prior)
    fitted = fit(call | dict(beta_prior=PRIOR, re_prior=RE_PRIOR), seed=0, wbic=True)
    assert_right(fitted, solve(posterior, wbic=True))


def test_a_multinomials_effects_have_one_sd_for_every_contrast():
    rng, groups = np.random.default_rng(0), 40
    y = (rng.normal([0.5, 0, 0], 1, (groups, 1, 3)) + rng.gumbel(size=(groups, 4, 3))).argmax(axis=2)
    kinds, counts = np.unique((y[..., None] == np.arange(3)).sum(axis=1), axis=0, return_counts=True)
    contrasts, re_prior = (
        posteriors.PLANE @ np.linalg.cholesky([[1, 0.5], [0.5, 1]]).T,
        Prior("half_normal", (1,)),
    )

    def height(points, beta):
        eta = points[:, None, :2] + np.exp(points[:, 2, None, None]) * contrasts
        each = np.exp(eta @ kinds[:, :2].T - 4 * np.log1p(np.exp(eta).sum(axis=2, keepdims=True)))
        prior = PRIOR(points[:, :2]).sum(axis=1) + re_prior.of_log(points[:, 2])
        return prior + np.log(posteriors.PLANE_WEIGHTS @ each) @ counts

    posterior = SimpleNamespace(
        height=height,
        starts=lambda _: np.zeros((1, 3)),
        units=np.full(3, 0.2),
        names=["a:(Intercept)", "b:(Intercept)", "log sigma_re[g]"],
        values=lambda points: (points, np.zeros_like(points)),
    )
    table = dict(y=pd.Categorical.from_codes(y.ravel(), list("abc")), g=np.arange(groups).repeat(4))
    call = dict(
        formula="y ~ 1 + (1 | g)", data=table, family="multinomial", beta_prior=PRIOR, re_prior=re_prior
    )
    assert_right(fit(call, seed=0), posteriors.solve_by_sampling(posterior, power=12))
