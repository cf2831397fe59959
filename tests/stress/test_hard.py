"""Posteriors with a second mode, a thin tail or no normal shape, against independent answers."""

import functools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from tests.data import read
from tests.stress import grid, hard, models, posteriors
from tests.stress.densities import LOG_2PI, Prior, log_chances
from tests.stress.normal_mixed import NormalMixed, sweep
from tests.stress.posteriors import Truth, solve, solve_by_sampling
from tests.stress.regressions import Regression
from tests.stress.verdicts import EFFECTIVE, SLACK, assert_right, fit, gaps

R_PRIOR = Prior("normal", (0, 2.5))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", hard.STORED)
def test_stored_cases(name, seed):
    fitted = fit(hard.stored_call(name), seed=seed, wbic="wbic" in hard.STORED[name]["exact"])
    for gap in hard.stored_gaps(fitted, name):
        assert gap.within(4, SLACK) and gap.mcse < 0.1, str(gap)


@pytest.mark.parametrize("mode", ["hmc", "laplace"])
@pytest.mark.parametrize("name", [name for name, case in hard.STORED.items() if "means" in case["exact"]])
def test_chains_and_laplace_start_from_the_right_mode(name, mode):
    summary = fit(hard.stored_call(name), mode, **({"seed": 0} if mode == "hmc" else {})).summary()
    for key, mean in hard.STORED[name]["exact"]["means"].items():
        if key in summary.coefficients.index:
            found, sd = summary.coefficients.loc[key].iloc[:2]
        else:
            found, sd = summary.hyperparameters.set_index("parameter").loc[key, ["mean", "sd"]]
        # The other mode is many SDs away, and no true SD is over a quarter of max(1, mean).
        assert abs(found - mean) < 0.3 * sd < 0.075 * max(1, abs(mean))


@pytest.mark.parametrize("number", range(20))
def test_three_planes_under_the_t_family(number):
    rng, n = np.random.default_rng(number), 60
    columns = {"(Intercept)": np.ones(n), "x": rng.normal(size=n), "z": rng.normal(size=n)}
    planes = rng.normal(0, 5, (3, 3))[rng.integers(3, size=n)]
    y = (np.column_stack(list(columns.values())) * planes).sum(axis=1) + rng.normal(0, 0.1, n)
    prior, table = Prior("normal", (0, 10)), dict(y=y, x=columns["x"], z=columns["z"])
    call = dict(formula="y ~ x + z", data=table, family="t", phi=0.1, beta_prior=prior)
    assert_right(fit(call, seed=number), solve(Regression("t", "identity", y, columns, prior, 0.1)))


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_zero_inflated_binary_response_has_mirror_modes(link):
    rng = np.random.default_rng(0)
    cells = np.column_stack([np.ones(49), grid.product(*[np.linspace(-2, 2, 7)] * 2).reshape(-1, 2)])
    ones = rng.binomial(30, special.expit(0.5 + 2 * cells[:, 1]) * special.expit(1 - 2 * cells[:, 2]))

    def height(points, beta):
        success = (
            log_chances(link, points[:, :3] @ cells.T)[0] + log_chances("logit", points[:, 3:] @ cells.T)[1]
        )
        return R_PRIOR(points).sum(axis=1) + success @ ones + np.log(-np.expm1(success)) @ (30 - ones)

    truth = solve_by_sampling(
        SimpleNamespace(
            height=height,
            starts=lambda _: rng.normal(0, 1.5, (30, 6)),
            units=np.full(6, 0.1),
            names=[part + name for part in ("", "zi_") for name in ("(Intercept)", "x", "z")],
            values=lambda points: (points, np.zeros_like(points)),
        )
    )
    assert truth.modes >= 2
    table = dict(
        y=(np.arange(30) < ones[:, None]).ravel() * 1, x=cells[:, 1].repeat(30), z=cells[:, 2].repeat(30)
    )
    call = dict(formula="y ~ x + z", data=table, ziformula="~ x + z", beta_prior=R_PRIOR, zi_prior=R_PRIOR)
    assert_right(fit(call | dict(family="binomial" + "_probit" * (link == "probit")), seed=0), truth)


FAR_MASS = {
    "a plateau where the mean vanishes": 4207,
    "a cone at a link's boundary": 4767,
    "a minor mode on a thin ridge, which moves WBIC": 42,
}


@pytest.mark.parametrize("number", FAR_MASS.values(), ids=FAR_MASS)
def test_a_little_mass_far_from_the_mode(number):
    problem, wbic = models.random_problem(number), number == 42
    assert_right(fit(problem.call, seed=0, wbic=wbic), solve(problem.posterior, wbic))


def test_a_thin_ray_that_the_map_for_heavy_tails_bends():
    """The truth is `solve`'s, which takes a minute. The ray holds 6% of the mass."""
    moments = {
        "(Intercept)": [0.952, 3.3017, 37.0194],
        "x": [-0.4794, 1.2361, 40.6216],
        "z": [1.804, 1.5127, 130.5953],
    }
    for seed in range(2):
        assert_right(fit(models.random_problem(4707).call, seed=seed), Truth(-29.4994, 0.0074, moments))


def test_the_errors_of_a_skewed_posterior_have_the_stated_size():
    """They would be too small if a handful of outlying draws made most of them."""
    rng, prior = np.random.default_rng(0), Prior("normal", (0, 5))
    columns = {"(Intercept)": np.ones(40), "x": rng.normal(size=40)}
    y = 1 * (rng.logistic(size=40) < 1 + columns["x"])
    truth = solve(Regression("binomial", "logit", y, columns, prior), wbic=True)
    call = dict(formula="y ~ x", data=dict(y=y, x=columns["x"]), family="binomial", beta_prior=prior)
    scores = [
        gap.gap / np.hypot(gap.mcse, gap.doubt)
        for seed in range(100)
        for gap in gaps(fit(call, seed=seed, wbic=True), truth)
        if gap.measure in ("log evidence", "WBIC")
    ]
    assert 0.5 * len(scores) < np.sum(np.square(scores)) < stats.chi2.isf(1e-4, len(scores))


def test_a_coefficient_without_a_mean_has_no_error_for_one():
    """Under separation the slope keeps its prior's Cauchy tail."""
    table = dict(x=[-2.0, -1, 1, 2], y=[0, 0, 1, 1])
    call = dict(formula="y ~ 0 + x", data=table, family="binomial", beta_prior=Prior("cauchy", (0, 2.5)))
    for seed in range(3):
        fitted = fit(call, seed=seed)
        assert fitted.diagnostics()["mcse_mean"].isna().all() and fitted.check_diagnostics(quiet=True)


def test_as_many_events_as_coefficients_have_a_posterior():
    """The line through both events makes the joint density unbounded, but its integral is finite."""
    x, y, event = np.array([1.0, 2, -1, -0.5, 0]), np.array([0.5, 0.1, 0.6, 0.6, 0.6]), np.arange(5) < 2
    sd_prior, logs = Prior("half_cauchy", (1,)), np.log(y)
    # On these axes, the events' standardised residuals and the log SD, the funnel is a cylinder.
    points = grid.product(*[np.arange(-7, 7, 0.2)] * 2, np.arange(-14, 6, 0.2)).reshape(-1, 3)
    sd = np.exp(points[:, 2:])
    beta = (logs[:2] - sd * points[:, :2]) @ np.linalg.inv([[1, 1], [1, 2]]).T
    survival = special.log_ndtr((beta[:, :1] + beta[:, 1:] * x[2:] - logs[2:]) / sd).sum(axis=1)
    events = (stats.norm.logpdf(points[:, :2]) - logs[:2]).sum(axis=1)
    exact = special.logsumexp(R_PRIOR(beta).sum(axis=1) + sd_prior.of_log(points[:, 2]) + survival + events)
    call = dict(formula="Surv(y, event) ~ x", data=dict(x=x, y=y, event=event), family="lognormal")
    fitted = fit(call | dict(beta_prior=R_PRIOR, phi_prior=sd_prior), seed=0)
    assert abs(fitted.log_evidence - exact - 3 * np.log(0.2)) < 4.5 * fitted.log_evidence_mcse + 0.005 < 0.2


def test_a_barrier_does_not_outweigh_heavy_tails():
    """The mode is on the identity link's boundary, and the likelihood levels off as phi shrinks."""
    first, second = (fit(models.random_problem(11483).call, seed=seed) for seed in range(2))
    error = np.hypot(first.log_evidence_mcse, second.log_evidence_mcse)
    assert abs(first.log_evidence - second.log_evidence) < 4.5 * error < 0.3


def under_t_priors(y, columns, df, scale, effect):
    """With unit noise. A t is a normal with a random SD, and given those SDs all is in closed form."""
    table, width = np.column_stack([*columns.values(), y]), len(columns)
    parts, values, variances = [], [], []
    # Each log SD is drawn near its prior's scale, or else near the effect's size.
    near, far = stats.logistic(np.log(scale) + 0.2, 0.45), stats.logistic(np.log(effect) - 0.7, 0.7)
    for seed in range(8):
        u = stats.qmc.Sobol(width, seed=seed).random_base2(13)
        logs = np.where(u < 0.7, near.ppf(u / 0.7), far.ppf((u - 0.7) / 0.3))
        proposal = np.log(0.7 * near.pdf(logs) + 0.3 * far.pdf(logs))
        products = np.repeat((table.T @ table)[..., None], len(logs), axis=2)
        products[range(width), range(width)] += np.exp(-2 * logs.T)
        log_det = sweep(products, width) + 2 * logs.sum(axis=1)
        precisions = df * scale**2 * np.exp(-2 * logs)
        prior = stats.chi2.logpdf(precisions, df) + np.log(2 * precisions) - proposal
        log_weights = prior.sum(axis=1) - (len(y) * LOG_2PI + log_det + products[-1, -1]) / 2
        parts.append(grid.Nodes(logs, log_weights - np.log(8 * len(logs))))
        values.append(products[:width, -1].T)
        variances.append(-np.diagonal(products)[:, :width])
    nodes = grid.Nodes(None, np.concatenate([part.log_weights for part in parts]))
    given = SimpleNamespace(names=list(columns), values=lambda _: (np.vstack(values), np.vstack(variances)))
    return Truth(
        nodes.log_total, stats.sem([part.log_total for part in parts]), posteriors.summarise(given, nodes)
    )


@pytest.mark.parametrize(("width", "df"), [(2, 1), (3, 3), (4, 1), (5, 1), (5, 3)])
def test_any_of_several_collinear_columns_may_carry_an_effect(width, df):
    rng, n = np.random.default_rng(width), 60
    common = rng.normal(size=n)
    columns = {f"x{j}": common + 0.002 * rng.normal(size=n) for j in range(width)}
    y = 50 * common + rng.normal(size=n)
    call = dict(
        formula="y ~ 0 + .", data=dict(columns, y=y), phi=1, beta_prior=Prior("student_t", (df, 0, 0.1))
    )
    truth = under_t_priors(y, columns, df, 0.1, 50)
    # Wrong shares for the modes show only at some seeds.
    for seed in range(4 if df == 3 else 1):
        assert_right(fit(call, seed=seed), truth)


def test_the_draws_of_mrp_have_the_posteriors_spread():
    call = dict(hard.MRP, data=read("mrp"))
    errors = pd.DataFrame([hard.mrp_errors(fit(call, seed=seed)) for seed in range(3)])
    assert np.sqrt((errors**2).mean(axis=None)) < 1.5
    assert errors.abs().max(axis=None) < 4.5 * 1.5


def test_tiny_binary_groups_with_slopes_have_honest_errors():
    rng, groups, x = np.random.default_rng(0), 80, np.array([-1.0, 0, 1])
    effects = rng.normal([0.3, 0.8], [2, 1.5], (groups, 2))
    y = 1 * (rng.logistic(size=(groups, 3)) < effects[:, :1] + effects[:, 1:] * x)
    kinds, counts = np.unique(y, axis=0, return_counts=True)
    re_prior = Prior("half_normal", (1.5,))

    def height(points, beta):
        (first, second), angle, (u, v) = (
            np.exp(points[:, 2:4].T)[..., None],
            points[:, 4:],
            posteriors.PLANE.T,
        )
        slopes = points[:, 1:2] + second * (np.tanh(angle) * u + v / np.cosh(angle))
        eta = (points[:, :1] + first * u)[..., None] + slopes[..., None] * x
        each = np.exp(eta @ kinds.T - np.logaddexp(0, eta).sum(axis=2, keepdims=True))
        prior = R_PRIOR(points[:, :2]).sum(axis=1) + re_prior.of_log(points[:, 2:4]).sum(axis=1)
        return (
            prior
            + np.log(0.75 / np.cosh(angle[:, 0]) ** 4)
            + np.log(posteriors.PLANE_WEIGHTS @ each) @ counts
        )

    names = ["(Intercept)", "x", "log sigma_re[g]", "log sigma_re[g.x]", "cor_re[g,g.x]"]

    def values(points):
        return np.column_stack([points[:, :4], np.tanh(points[:, 4])]), np.zeros_like(points)

    truth = solve_by_sampling(
        SimpleNamespace(
            height=height,
            starts=lambda _: np.zeros((1, 5)),
            units=np.full(5, 0.2),
            names=names,
            values=values,
        )
    )
    table = dict(y=y.ravel(), x=np.tile(x, groups), g=np.arange(groups).repeat(3))
    call = dict(
        formula="y ~ x + (x | g)", data=table, family="binomial", beta_prior=R_PRIOR, re_prior=re_prior
    )
    fits = [fit(call, seed=seed) for seed in range(8)]
    assert_right(fits[0], truth)
    scores = [
        (each.log_evidence - truth.log_evidence) / np.hypot(each.log_evidence_mcse, truth.error)
        for each in fits
    ]
    assert np.sum(np.square(scores)) < stats.chi2.isf(1e-4, len(scores))


@pytest.mark.parametrize(("family", "intercept", "sd"), [("binomial", -6, 5), ("poisson", -4, 2.5)])
def test_intervals_hold_their_mass_where_laplace_fails(family, intercept, sd):
    call, posterior = hard.sparse_groups(family, 1000, intercept, sd)
    fitted = fit(call, seed=0)
    assert_right(fitted, solve(posterior))
    for name, mass in hard.interval_masses(fitted, posterior).items():
        assert abs(mass - 0.95) < 4 * np.sqrt(0.95 * 0.05 / EFFECTIVE), name


@functools.cache
def standardised_slopes(name, response, column, group):
    """The default priors of `y ~ x + (x | g)` are independent on the standardised column."""
    table = read(name)
    y, x = table[response].to_numpy(), table[column].to_numpy(float)
    columns, spread = {"(Intercept)": np.ones(len(y)), "x": (x - x.mean()) / x.std(ddof=1)}, y.std(ddof=1)
    priors = [
        Prior("normal", ([y.mean(), 0], 2.5 * spread)),
        *(Prior("half_cauchy", (k * spread,)) for k in (2.5, 1)),
    ]
    truth = solve(NormalMixed(y, columns, *priors, pd.factorize(table[group])[0], "x", True))
    (mean, sd, kurtosis), (log_sd, *rest) = truth.moments["x"], truth.moments["log sigma_re[g.x]"]
    moments = {
        "x": [mean / x.std(ddof=1), sd / x.std(ddof=1), kurtosis],
        "log sigma_re[g.x]": [log_sd - np.log(x.std(ddof=1)), *rest],
        "log phi": truth.moments["log phi"],
    }
    return pd.DataFrame(dict(y=y, x=x, g=table[group])), Truth(truth.log_evidence, truth.error, moments)


@pytest.mark.parametrize(
    ("case", "shift"),
    [(("year_slope", "y", "year", "g"), shift) for shift in (0, -2015)]
    + [(("sleepstudy", "Reaction", "Days", "Subject"), shift) for shift in (0, 2010)],
)
def test_default_random_slopes_do_not_depend_on_the_origin(case, shift):
    table, truth = standardised_slopes(*case)
    assert_right(fit(dict(formula="y ~ x + (x | g)", data=table.assign(x=table["x"] + shift)), seed=0), truth)


def test_counts_on_years_have_the_fit_of_centred_years():
    rng, (g, year) = np.random.default_rng(0), np.divmod(np.arange(200), 10)
    effects = rng.normal([1, 0.05], [0.5, 0.15], (20, 2))[g]
    table = dict(y=rng.poisson(np.exp(effects[:, 0] + effects[:, 1] * (year - 5))), year=year + 2010, g=g)
    raw, centred = (
        fit(dict(formula=f"y ~ {x} + ({x} | g)", data=table, family="poisson"), seed=seed)
        for seed, x in enumerate(["year", "I(year - 2015)"])
    )
    error = np.hypot(raw.log_evidence_mcse, centred.log_evidence_mcse)
    assert abs(raw.log_evidence - centred.log_evidence) < 4.5 * error + 1e-3 < 0.3
    for name in ("year", "sigma_re[g.year]"):
        first, second = raw.draws[name], centred.draws[name.replace("year", "I(year - 2015)")]
        assert abs(first.mean() - second.mean()) < 4.5 * second.std() * np.sqrt(2 / EFFECTIVE)
