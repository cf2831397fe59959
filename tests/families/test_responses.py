"""Censored, truncated and bounded responses as whole fits: against R, PyMC and quadrature."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pytulpa as pt
from tests.data import read, reference
from tests.exact import assert_matches, on_grid, stretched

R, NUTS = reference("response_fits"), reference("response_nuts")
SEEDED = dict(seed=1)
LOG_RATIO = "log(BCGTB / BCGVacc / (NoVaccTB / NoVacc))"
ITS_ERROR = "sqrt(1 / BCGTB - 1 / BCGVacc + 1 / NoVaccTB - 1 / NoVacc)"


def default_fit(case):
    return pt.tulpa(data=read(case["data"]), control=SEEDED, **case["call"])


def assert_near(fit, case):
    gaps = (fit.coef()[: np.size(case["estimate"])] - case["estimate"]) / case["std_error"]
    assert np.abs(gaps).max() < 0.3


@pytest.mark.parametrize("name", R["survreg"])
def test_fits_agree_with_survreg(name):
    case = R["survreg"][name]
    fit, scale = default_fit(case), np.array(case["scale"])
    assert_near(fit, case)
    power = {"gaussian": 2, "lognormal": 2, "t": 1}.get(fit.family, -1)
    own = [] if name == "exponential" else np.log(scale) * power if name == "strata" else scale**power
    at_estimate = fit.model.loglik(np.append(case["estimate"], own)[None]).totals()
    assert_allclose(at_estimate, case["log_lik"], atol=1e-6)
    if "phi" in fit.draws:
        assert abs(np.log(fit.draws["phi"]).mean() / power - np.log(scale)) < 0.5 * case["log_scale_error"][0]


@pytest.mark.parametrize("name", ["weibull", "exponential", "loglogistic", "lognormal", "t"])
def test_quantiles_and_curves_are_survregs(name):
    case, new, p = R["survreg"][name], dict(age=[50, 75], sex=[1, 2]), [0.1, 0.5, 0.9]
    fit = default_fit(case)
    table, theirs = fit.predict(new, type="quantile", p=p, se_fit=True), np.array(case["quantiles"])
    assert (np.abs(table["fit"] - theirs) < 0.4 * table["se.fit"]).all(axis=None)
    assert ((table["lower"] < theirs) & (table["upper"] > theirs)).all(axis=None)
    curve = fit.predict(new, type="survival", times=table["fit"].iloc[0])
    assert_allclose(curve.iloc[0], 1 - np.array(p))


@pytest.mark.parametrize("name", R["glmmTMB"])
def test_exact_zeros_and_ones_agree_with_glmmtmb(name):
    case = R["glmmTMB"][name]
    fit = default_fit(case)
    assert_near(fit, case)
    phi = [] if "varying" in name else case["sigma"] ** (-2 if "gamma" in name else 1)
    own = np.append(phi, case["cutpoints"])
    draws = fit.draws.iloc[:, fit.model.aux_columns]
    assert (np.abs(draws.mean() - own) < 0.4 * draws.std()).all()
    if "varying" not in name:
        assert fit.phi == pytest.approx(draws["phi"].mean(), rel=0.01)
        assert_allclose(fit.predict(type="disp"), fit.phi)
    if "mixed" not in name:
        at_estimate = fit.model.loglik(np.append(case["estimate"], own)[None]).totals()
        assert_allclose(at_estimate, case["log_lik"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "formula", "family"),
    [
        ("kidney", "time | cens(1 - status) ~ age + sex + (1 | id)", "weibull"),
        ("bcg", f"{LOG_RATIO} | se({ITS_ERROR}) ~ Latitude + (1 | Study)", "gaussian"),
    ],
)
def test_frailty_and_meta_regression_agree_with_nuts(name, formula, family):
    fit, theirs = pt.tulpa(formula, read(name), family, control=SEEDED), NUTS[name]
    draws, sd = fit.draws.iloc[:, : len(theirs["mean"])], np.array(theirs["sd"])
    assert (np.abs(draws.mean() - theirs["mean"]) < 4.5 * np.hypot(theirs["error"], sd / 400**0.5)).all()
    assert_allclose(draws.std(), sd, rtol=0.2)


def small(family):
    """A dozen rows, and the distribution at an intercept and at x, whose default prior is half-Cauchy."""
    make = {
        "gaussian": lambda b, x: stats.norm(b, x),
        "t": lambda b, x: stats.t(4, b, x),
        "lognormal": lambda b, x: stats.lognorm(x, scale=np.exp(b)),
        "weibull": lambda b, x: stats.weibull_min(1 / x, scale=np.exp(b)),
        "loglogistic": lambda b, x: stats.fisk(1 / x, scale=np.exp(b)),
        "gamma": lambda b, x: stats.gamma(x**-2, scale=np.exp(b) * x**2),
        "negbin": lambda b, x: stats.nbinom(x**-2, 1 / (1 + np.exp(b) * x**2)),
    }[family]
    y = make(2.0, 0.6).ppf((np.arange(12) + 0.5) / 12)
    return np.random.default_rng(0).permutation(y), make


def default_priors(family, y):
    """The intercept's mean and SD, and the scale of x."""
    if family in ("gaussian", "t", "lognormal"):
        y = np.log(y) if family == "lognormal" else y
        return y.mean(), 2.5 * y.std(ddof=1), y.std(ddof=1)
    return np.log(y.mean()), 2.5, 1.0


def exact_answer(centre, sd, unit, log_lik, n):
    def log_prior(b, log_x):
        return stats.norm.logpdf(b, centre, sd) + stats.halfcauchy.logpdf(np.exp(log_x), scale=unit) + log_x

    axes = [stretched(sd / 8, 6 * sd, 90, centre), stretched(0.7, 9, 80, np.log(unit) - 0.3)]
    return on_grid(axes, log_prior, lambda b, u: log_lik(b[:, None], np.exp(u)[:, None]).sum(axis=1), n)


@pytest.mark.parametrize(
    "family", ["gaussian", "t", "lognormal", "weibull", "loglogistic", "gamma", "negbin"]
)
def test_censoring_matches_quadrature_in_evidence_and_wbic(family):
    (y, make), kind = small(family), np.resize([0, 0, 1, 0, 2, 3], 12)
    lower = np.choose(kind, [y, y, np.nan, y - (1 if family == "negbin" else 0.3)])
    upper = np.choose(kind, [y, np.inf, y, y + (1 if family == "negbin" else 0.5)])
    data, included = dict(lower=lower, upper=upper), family == "negbin"
    fit = pt.tulpa("y | cens(lower, upper) ~ 1", data, family, control=dict(seed=1, wbic=True))

    def log_lik(b, x):
        own = make(b, x)
        terms = (
            own.logsf(lower - included),
            own.logcdf(upper),
            np.log(own.cdf(upper) - own.cdf(lower - included)),
        )
        return np.choose(kind, [own.logpmf(y) if included else own.logpdf(y), *terms])

    priors = default_priors(family, np.where(kind == 3, (lower + upper) / 2, y))
    assert_matches(fit, exact_answer(*priors, log_lik, 12), moments=False, slack=3e-3)


@pytest.mark.parametrize(
    ("family", "formula"), [("gaussian", "y | trunc(lb = a)"), ("weibull", "Surv(a, y, e)")]
)
def test_truncation_matches_quadrature_in_evidence_and_wbic(family, formula):
    y, make = small(family)
    data = dict(y=y, a=y * np.resize([0.3, 0.6, 0.8], 12), e=np.resize([1, 1, 1, family == "gaussian"], 12))
    fit = pt.tulpa(f"{formula} ~ 1", data, family, control=dict(seed=1, wbic=True))

    def log_lik(b, x):
        own = make(b, x)
        return np.where(data["e"], own.logpdf(y), own.logsf(y)) - own.logsf(data["a"])

    assert_matches(fit, exact_answer(*default_priors(family, y), log_lik, 12), moments=False, slack=3e-3)


@pytest.mark.parametrize("spread", [1.0, 0.01, 0.0])
def test_known_errors_match_quadrature_even_where_studies_agree_by_chance(spread):
    y, errors = small("gaussian")[0] * spread, np.linspace(0.1, 0.5, 12)
    fit = pt.tulpa("y | se(s, sigma = TRUE) ~ 1", dict(y=y, s=errors), control=dict(seed=1, wbic=True))
    unit = max(y.std(ddof=1), np.sqrt(np.mean(errors**2)))
    exact = exact_answer(
        y.mean(), 2.5 * unit, unit, lambda b, x: stats.norm.logpdf(y, b, np.hypot(x, errors)), 12
    )
    assert_matches(fit, exact, moments=False, slack=3e-3)
    fixed = pt.tulpa("y | se(s) ~ 1", dict(y=y, s=errors), control=SEEDED)
    marginal = stats.multivariate_normal(np.full(12, y.mean()), np.diag(errors**2) + (2.5 * unit) ** 2)
    assert fixed.log_evidence == pytest.approx(marginal.logpdf(y), abs=1e-6)


@pytest.mark.parametrize(("family", "phi"), [("weibull", 1 / 0.6), ("lognormal", 0.36), ("gamma", 1 / 0.36)])
def test_a_frailty_matches_quadrature_where_whole_groups_are_censored(family, phi):
    (y, make), event, g = small(family), np.array([0] * 6 + [1, 0, 1, 1, 1, 1]), np.arange(12) // 3
    fit = pt.tulpa(
        "Surv(y, event) ~ 0 + offset(o) + (1 | g)",
        dict(y=y, event=event, g=g, o=np.full(12, 2.0)),
        family,
        phi=phi,
        re_prior=pt.prior_half_normal(1),
        control=SEEDED,
    )
    edges, sds = np.linspace(-16, 16, 1602), np.arange(0.005, 4.5, 0.01)
    own = make(2 + (edges[1:, None] + edges[:-1, None]) / 2, 0.6)
    groups = np.where(event, own.pdf(y), own.sf(y)).reshape(-1, 4, 3).prod(axis=2)
    marginal = (np.diff(special.ndtr(edges / sds[:, None])) @ groups).prod(axis=1)
    exact = np.log(0.01 * stats.halfnorm.pdf(sds) @ marginal)
    assert abs(fit.log_evidence - exact) < 4.5 * fit.log_evidence_mcse + 3e-3


def test_a_hurdles_evidence_is_the_product_of_its_two_parts():
    y = small("gamma")[0]
    whole = pt.tulpa("y ~ 1", dict(y=np.append(y, np.zeros(5))), "gamma", ziformula="~ 1", control=SEEDED)
    logit = np.linspace(-15, 15, 2001)
    log_lik = 5 * special.log_expit(logit) + 12 * special.log_expit(-logit)
    zeros = np.log(np.trapezoid(np.exp(log_lik) * stats.norm.pdf(logit, 0, 2.5), logit))
    rest = exact_answer(*default_priors("gamma", y), lambda b, x: small("gamma")[1](b, x).logpdf(y), 12)
    assert abs(whole.log_evidence - zeros - rest.log_evidence) < 4.5 * whole.log_evidence_mcse + 3e-3


def test_the_ordered_beta_matches_quadrature():
    y = np.array([0, 0, 0, 0.2, 0.35, 0.5, 0.55, 0.7, 0.9, 1, 1])
    fit = pt.tulpa("y ~ 1", dict(y=y), "ordbeta", phi=4, control=dict(seed=1, wbic=True))

    def log_prior(b, low, log_gap):
        cutpoints = stats.norm.logpdf([low, low + np.exp(log_gap)], 0, 10).sum(axis=0)
        return stats.norm.logpdf(b, 0, 2.5) + cutpoints + np.log(2) + log_gap

    def log_lik(b, low, log_gap):
        zero, one, mean = special.expit([low - b, b - low - np.exp(log_gap), b])
        inside = stats.beta.logpdf(y[3:9, None], 4 * mean, 4 * (1 - mean)).sum(axis=0)
        return 3 * np.log(zero) + 2 * np.log(one) + 6 * np.log(1 - zero - one) + inside

    axes = [stretched(0.7, 6, 40), stretched(1.5, 15, 50, -1), stretched(1, 4, 40, 0.8)]
    assert_matches(fit, on_grid(axes, log_prior, log_lik, 11), moments=False, slack=3e-3)


@pytest.mark.parametrize("formula", ["y | se(s) ~ (1 | study)", "y | se(s, sigma = TRUE) ~ 1"])
def test_a_new_study_varies_by_the_heterogeneity_and_its_own_error(formula):
    data = pd.DataFrame(dict(y=small("gaussian")[0], s=0.2, study=range(12)))
    fit = pt.tulpa(formula, data, control=dict(seed=1, n_particles=4000))
    between = fit.draws["phi"] if "phi" in fit.draws else fit.draws["sigma_re[study]"] ** 2
    variance = fit.draws["(Intercept)"].var() + between.mean()
    assert fit.posterior_predict(dict(study=[99]), seed=1).var() == pytest.approx(variance, rel=0.15)
    assert fit.posterior_predict(dict(study=[99], s=[2]), seed=1).var() == pytest.approx(
        variance + 4, rel=0.15
    )
    limits = fit.predict(dict(study=[99]), interval="prediction").iloc[0]
    assert limits["upper"] - limits["lower"] == pytest.approx(4 * np.sqrt(variance), rel=0.1)


def test_censoring_combines_with_a_smooth_groups_and_a_dispersion_formula():
    rng = np.random.default_rng(0)
    x, z, g = rng.uniform(0, 6, 500), rng.normal(size=500), np.arange(500) % 25
    time = np.exp(np.sin(x) + rng.normal(0, 0.4, 25)[g]) * rng.weibull(np.exp(0.7 + 0.4 * z))
    end = rng.exponential(3, 500)
    data = dict(x=x, z=z, g=g, t=np.minimum(time, end), e=time < end)
    fit = pt.tulpa("Surv(t, e) ~ s(x, k = 10) + (1 | g)", data, "weibull", dispformula="~ z", control=SEEDED)
    draws = fit.draws[["disp_(Intercept)", "disp_z", "sigma_re[g]"]]
    assert (np.abs(draws.mean() - [0.7, 0.4, 0.4]) < 3 * draws.std()).all()
    grid = np.linspace(0.5, 5.5, 6)
    curve = fit.predict(dict(x=grid, z=0 * grid), se_fit=True, re_form="NA")
    assert (np.abs(curve["fit"] - np.sin(grid)) < 3 * curve["se.fit"]).all()
