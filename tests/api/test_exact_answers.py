"""The SMC against stored answers, closed forms and quadrature, on easy and on hard posteriors."""

import numpy as np
import pytest
from scipy import special, stats

from pytulpa import prior_cauchy, prior_half_cauchy, prior_lognormal, prior_student_t, tulpa, wbic
from tests import data
from tests.exact import Exact, assert_matches, linear_model, on_grid, over_sd, stretched

CASES = {name: case for name, case in data.reference("exact").items() if "|" not in case["call"]["formula"]}
R_PRIOR = dict(mean=0, sd=2.5)
MODEL_A = dict(formula="y ~ 1", data=dict(y=[-1, 0, 1, 2, 3]), phi=1, beta_prior=dict(mean=0, sd=10))


def smc(*args, seed=0, **kwargs):
    return tulpa(*args, mode="smc", control=dict(wbic=True, seed=seed, **kwargs.pop("control", {})), **kwargs)


def logistic(x, y):
    return lambda a, b: special.log_expit((a[:, None] + b[:, None] * x) * (2 * y - 1)).sum(axis=1)


@pytest.mark.parametrize("name", CASES)
def test_reference_cases(name):
    case = CASES[name]
    stored = case["exact"]
    exact = Exact(stored["log_evidence"], stored["wbic"], np.array(stored["mean"]), np.array(stored["sd"]))
    slack = 1e-4 + max(4 * stored["error"]["log_evidence"], 0.8 * stored["error"]["wbic"])
    assert_matches(smc(data=data.read(case["data"]), **case["call"]), exact, slack=slack)


@pytest.mark.parametrize("name", ["poisson80", "separated"])
def test_monte_carlo_errors_are_honest(name):
    case, frame = CASES[name], data.read(name)
    fits = [smc(data=frame, seed=seed, **case["call"]) for seed in range(60)]
    evidence = [(fit.log_evidence - case["exact"]["log_evidence"]) / fit.log_evidence_mcse for fit in fits]
    criterion = [(wbic(fit).wbic - case["exact"]["wbic"]) / wbic(fit).mcse for fit in fits]
    for scores in (evidence, criterion):
        assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.45


@pytest.mark.parametrize("threshold", [0.1, 0.9])
def test_evidence_does_not_depend_on_the_threshold(threshold):
    fit = smc(**MODEL_A, control=dict(ess_threshold=threshold))
    assert fit.log_evidence == pytest.approx(-12.7080, abs=1e-3)
    assert wbic(fit).wbic == pytest.approx(10.3969, abs=0.03)


@pytest.mark.parametrize(
    ("call", "exact"),
    [
        (dict(formula="cbind(s, f) ~ 1", data=dict(s=[2], f=[8]), family="binomial"), -2.5388),
        (dict(formula="s ~ 1", data=dict(s=[2]), n_trials=10, family="binomial"), -2.5388),
        (dict(formula="y ~ 1", data=dict(y=[1, 1] + [0] * 8), family="binomial"), -6.3455),
        (dict(formula="y ~ 0 + x", data=dict(x=[-2, -1, 1, 2], y=[0, 0, 1, 1]), family="binomial"), -1.1859),
        (dict(formula="y ~ 1", data=dict(y=[100]), phi=0.25, beta_prior=dict(sd=0.5)), -10000.5724),
    ],
)
def test_every_constant_is_kept(call, exact):
    fit = tulpa(**{"beta_prior": R_PRIOR, **call}, control=dict(seed=0))
    assert abs(fit.log_evidence - exact) < 4.5 * fit.log_evidence_mcse + 1e-4 < 0.04


@pytest.mark.parametrize(
    ("rows", "columns", "level", "sd"),
    [
        (32, 4, 0, 10),
        (4, 2, 0, 10),
        (6, 12, 0, 1),
        (60, 40, 0, 1),
        (20, 2, 40, 2.5),
        (10, 1, 9, 1),
        (30, 3, 1e4, 1),
    ],
)
def test_estimated_variance_with_few_rows_or_a_prior_in_conflict(rows, columns, level, sd):
    rng = np.random.default_rng(rows)
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, columns - 1))])
    y = level + x @ rng.normal(size=columns) / 2 + rng.normal(size=rows) / 2
    frame = {"y": y} | {f"x{j}": x[:, j] for j in range(1, columns)}
    formula = "y ~ ." if columns > 1 else "y ~ 1"
    fit = smc(formula, frame, beta_prior=dict(sd=sd), phi_prior=prior_half_cauchy(1))
    variances = over_sd(stats.halfcauchy(), low=-16)
    assert_matches(fit, linear_model(x, y, np.zeros(columns), sd**2 * np.eye(columns), *variances))


def test_estimated_negative_binomial_size():
    y = np.random.default_rng(0).poisson(4, 40)  # the size has a long plateau towards the Poisson limit
    exact = on_grid(
        [stretched(0.3, 12, 200, 1.4), np.exp(np.linspace(-7, 14, 400))],
        lambda a, size: stats.norm.logpdf(a, 0, 2.5) + stats.halfcauchy.logpdf(size, scale=5),
        lambda a, size: stats.nbinom.logpmf(y, size[:, None], special.expit(np.log(size) - a)[:, None]).sum(
            1
        ),
        len(y),
    )
    fit = smc("y ~ 1", dict(y=y), "neg_binomial_2", beta_prior=R_PRIOR, phi_prior=prior_half_cauchy(5))
    assert_matches(fit, exact, moments=False)


@pytest.mark.parametrize("df", [1, 3])
def test_heavy_tailed_prior_under_separation(df):
    frame = data.read("separated")
    x, y, axis = frame.x.to_numpy(), frame.y.to_numpy(), stretched(0.5, 1e6, 700)
    exact = on_grid(
        [axis, axis], lambda a, b: stats.t.logpdf([a, b], df, 0, 2.5).sum(0), logistic(x, y), len(y)
    )
    assert_matches(
        smc("y ~ x", frame, "binomial", beta_prior=prior_student_t(df, 0, 2.5)), exact, moments=False
    )


@pytest.mark.parametrize("distance", [2, 4, 5, 9, 300])
def test_narrow_cauchy_prior_has_a_mode_of_its_own(distance):
    y = distance + 4 * stats.norm.ppf((np.arange(16) + 0.5) / 16)
    axis, prior = stretched(0.002, 1e3, 40000), stats.cauchy(0, 0.01)
    log_lik = stats.norm.logpdf(y, axis[:, None], 4).sum(axis=1)
    fit = smc("y ~ 1", dict(y=y), phi=16, beta_prior=prior_cauchy(0, 0.01))
    assert_matches(fit, on_grid([axis], prior.logpdf, lambda _: log_lik, len(y)))
    # A faint mode leaves the SD loose, so the draws' whole distribution is tested too.
    cdf = special.softmax(prior.logpdf(axis) + log_lik + np.log(np.gradient(axis))).cumsum()
    assert stats.kstest(fit.draws["(Intercept)"], lambda a: np.interp(a, axis, cdf)).pvalue > 1e-4


def test_two_clusters_give_the_t_family_two_modes():
    y = np.array([-5.2, -5, -4.9, -4.6, 4.8, 5, 5.1, 5.2])
    exact = on_grid(
        [stretched(3, 100, 8000)],
        lambda a: stats.norm.logpdf(a, 0, 10),
        lambda a: stats.t.logpdf(y, 4, a[:, None], 0.3).sum(axis=1),
        len(y),
    )
    assert_matches(smc("y ~ 1", dict(y=y), "t", phi=0.3, beta_prior=dict(sd=10)), exact)


@pytest.mark.parametrize(
    ("family", "x", "y", "sd", "axes"),
    [
        ("poisson", [0, 1000, 2000], [0, 1, 5], 10, [stretched(2, 60, 700), stretched(1e-3, 0.1, 700)]),
        ("poisson", [-1, 0, 1, 2], [0, 0, 0, 0], 10, [stretched(4, 70), stretched(4, 70)]),
        ("poisson_identity", [0, 1, 2, 3], [0, 0, 2, 7], 5, [np.arange(0.005, 12, 0.01), stretched(2, 12)]),
    ],
)
def test_overflow_all_zeros_and_a_mode_at_the_edge(family, x, y, sd, axes):
    inverse = np.exp if family == "poisson" else np.asarray
    exact = on_grid(
        axes,
        lambda a, b: stats.norm.logpdf([a, b], 0, sd).sum(axis=0),
        lambda a, b: stats.poisson.logpmf(y, inverse(a[:, None] + b[:, None] * x)).sum(axis=1),
        len(y),
    )
    assert_matches(smc("y ~ x", dict(x=x, y=y), family, beta_prior=dict(sd=sd)), exact)


@pytest.mark.parametrize("level", [1e9, 1e13])
def test_huge_counts(level):
    y = np.random.default_rng(0).poisson(level, 20)
    fit = smc("y ~ 1", dict(y=y), "poisson", beta_prior=dict(sd=50))
    # With counts this large the normal limit is exact to many digits.
    sd, centre = 1 / np.sqrt(y.sum()), np.log(y.mean())
    peak = stats.norm.logpdf(y, y.mean(), np.sqrt(y.mean())).sum()
    evidence = peak + stats.norm.logpdf(centre, 0, 50) + np.log(np.sqrt(2 * np.pi) * sd)
    assert_matches(fit, Exact(evidence, np.log(20) / 2 - peak, np.array([centre]), np.array([sd])))


def test_nearly_equal_columns_and_more_coefficients_than_particles():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 30))
    x[:, 1] = x[:, 0] + 1e-9 * rng.normal(size=200)
    y = x[:, 0] + rng.normal(size=200)
    frame = {"y": y} | {f"x{j}": x[:, j] for j in range(30)}
    fit = smc("y ~ 0 + .", frame, phi=1, beta_prior=R_PRIOR, control=dict(n_particles=20))
    exact = linear_model(x, y, np.zeros(30), 6.25 * np.eye(30), [1.0], 0.0)
    assert fit.draws.shape == (20, 30)
    assert abs(fit.log_evidence - exact.log_evidence) < 4.5 * fit.log_evidence_mcse + 1e-6
    assert abs(wbic(fit).wbic - exact.wbic) < 4.5 * wbic(fit).mcse


def test_a_distant_peak_of_a_narrow_cauchy_prior_among_other_coefficients():
    # With orthogonal columns and a known variance, the posterior is a product of one-dimensional ones.
    n, peaks = 64, np.array([0.3, 5.2, -1.0, 4.4, 0.0, -30.0])
    columns = np.linalg.qr(np.random.default_rng(0).normal(size=(n, len(peaks))))[0]
    frame = {"y": columns @ peaks} | {f"x{j}": column for j, column in enumerate(columns.T)}
    parts = [
        on_grid(
            [stretched(2e-4, 1e3, 40000)],
            lambda b: stats.cauchy.logpdf(b, 0, 0.001),
            lambda b, peak=peak: -((b - peak) ** 2) / 2,
            n,
        )
        for peak in peaks
    ]
    constant = n / 2 * np.log(2 * np.pi)
    evidence, criterion = sum(p.log_evidence for p in parts) - constant, sum(p.wbic for p in parts) + constant
    fit = smc("y ~ 0 + .", frame, phi=1, beta_prior=prior_cauchy(0, 0.001))
    assert_matches(fit, Exact(evidence, criterion, None, None), moments=False)
    assert fit.coef()["x1"] == pytest.approx(parts[1].mean[0], abs=0.1 * parts[1].sd[0])


def test_proposals_far_in_a_cauchy_tail_do_not_cancel_to_noise():
    target = smc("y ~ x", data.read("separated"), "binomial", beta_prior=prior_cauchy()).model.target()
    theta = np.random.default_rng(0).normal(size=(2000, 2)) * np.geomspace(1, 1e200, 2000)[:, None]
    with np.errstate(all="ignore"):
        assert not (target.log_lik(theta) > 1e-4).any()


@pytest.mark.parametrize(("levels", "rows_each"), [(40, 1), (130, 3)])
def test_a_factor_with_many_levels_and_few_counts(levels, rows_each):
    rng = np.random.default_rng(0)
    y = rng.poisson(12 * np.exp(rng.normal(0, 0.4, (levels, 1))), (levels, rows_each))
    exposure = rng.uniform(0.9, 1.1, y.shape)
    frame = dict(y=y.ravel(), g=np.arange(levels).repeat(rows_each), exposure=exposure.ravel())
    parts = [
        on_grid(
            [stretched(1, 30, 600, 2.5)],
            lambda a: stats.norm.logpdf(a, 2, 2),
            lambda a, j=j: stats.poisson.logpmf(y[j], np.exp(a)[:, None] * exposure[j]).sum(axis=1),
            y.size,
        )
        for j in range(levels)
    ]
    exact = Exact(
        sum(part.log_evidence for part in parts),
        sum(part.wbic for part in parts),
        np.concatenate([part.mean for part in parts]),
        np.concatenate([part.sd for part in parts]),
    )
    fit = smc("y ~ 0 + factor(g) + offset(log(exposure))", frame, "poisson", beta_prior=dict(mean=2, sd=2))
    assert_matches(fit, exact)


@pytest.mark.parametrize("extra_zeros", [28, 34])
def test_zero_inflation_that_may_vanish_has_a_plateau(extra_zeros):
    counts = np.round(400 * stats.poisson.pmf(np.arange(9), 2)).astype(int)
    counts[0] += extra_zeros

    def log_lik(a, b):
        chance = stats.poisson.pmf(np.arange(9), np.exp(a)[:, None]) * special.expit(-b)[:, None]
        chance[:, 0] += special.expit(b)
        return np.log(chance) @ counts

    exact = on_grid(
        [stretched(0.1, 1.5, 300, 0.65), stretched(1, 60, 900, -2.5)],
        lambda a, b: stats.norm.logpdf(a, 0, 2.5) + stats.norm.logpdf(b, 0, 10),
        log_lik,
        counts.sum(),
    )
    y = np.arange(9).repeat(counts)
    fit = smc("y ~ 1", dict(y=y), "poisson", ziformula="~ 1", beta_prior=R_PRIOR, zi_prior=dict(sd=10))
    assert_matches(fit, exact, moments=False)
    assert fit.draws["zi_(Intercept)"].std() == pytest.approx(exact.sd[1], rel=0.2)


@pytest.mark.parametrize("n", [40, 160])
def test_an_inverse_gaussian_mean_may_run_off_to_infinity(n):
    y = np.random.default_rng(0).wald(1, 1, n)
    exact = on_grid(
        [stretched(0.2, 60, 20000)],
        lambda a: stats.norm.logpdf(a, 0, 10),
        lambda a: stats.invgauss.logpdf(y, np.exp(a)[:, None]).sum(axis=1),
        len(y),
    )
    fit = smc("y ~ 1", dict(y=y), "inverse_gaussian", phi=1, beta_prior=dict(sd=10))
    assert_matches(fit, exact, moments=False)


def test_errors_allow_for_far_draws_that_did_not_come():
    y = np.random.default_rng(0).wald(1, 1, 160)
    exact = on_grid(
        [stretched(0.2, 60, 2000)],
        lambda a: stats.norm.logpdf(a, 0, 10),
        lambda a: stats.invgauss.logpdf(y, np.exp(a)[:, None]).sum(axis=1),
        len(y),
    )
    call = dict(formula="y ~ 1", data=dict(y=y), family="inverse_gaussian", phi=1, beta_prior=dict(sd=10))
    for seed in range(100):  # about one fit in fifty has no far draw
        fit = smc(**call, seed=seed)
        assert abs(fit.log_evidence - exact.log_evidence) < 5 * fit.log_evidence_mcse < 0.02


def test_a_very_tight_prior_holds_the_coefficients():
    frame = data.read("poisson80")
    fit = smc("y ~ x", frame, "poisson", beta_prior=dict(sd=1e-12))
    assert fit.log_evidence == pytest.approx(stats.poisson.logpmf(frame.y, 1).sum(), abs=0.01)


def test_many_skewed_coefficients_need_no_bridge():
    rng = np.random.default_rng(0)
    frame = {f"x{j}": rng.normal(size=600) for j in range(40)} | {"y": rng.poisson(1.0, 600)}
    fit = tulpa("y ~ .", frame, "poisson", control=dict(seed=0))
    assert len(fit.stages) == 1 and fit.stages.ess[0] > 700


@pytest.mark.parametrize("seed", [0, 1])
def test_a_truncated_negative_binomial_has_a_ridge_towards_the_log_series(seed):
    y = np.random.default_rng(seed).negative_binomial(0.6, 0.25, 100)
    values, counts = np.unique(y[y > 0], return_counts=True)

    def log_lik(a, log_size):
        size, p = np.exp(log_size)[:, None], special.expit(log_size - a)[:, None]
        return (stats.nbinom.logpmf(values, size, p) - np.log(-np.expm1(size * np.log(p)))) @ counts

    exact = on_grid(
        [np.linspace(-14, 4, 700), np.linspace(-16, 6, 700)],
        lambda a, log_size: stats.norm.logpdf(a, 0, 2.5) + stats.norm.logpdf(log_size, 0, 3),
        log_lik,
        counts.sum(),
    )
    fit = smc("y ~ 1", dict(y=y[y > 0]), "tnbinom2", beta_prior=R_PRIOR, phi_prior=prior_lognormal(0, 3))
    assert_matches(fit, exact, moments=False)
    assert fit.draws["(Intercept)"].std() == pytest.approx(exact.sd[0], rel=0.1)
