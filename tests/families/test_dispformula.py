"""Fits with a dispersion formula, against glmmTMB and quadrature."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import pytulpa as pt
from tests.data import read, reference
from tests.exact import on_grid, stretched
from tests.model_zoo import CALLS, table

GLMMTMB = reference("dispersion_fits")
SEEDED = dict(seed=1, wbic=True)
FLAT = dict(sd=np.inf)


def fit_of(dispformula, formula="real ~ x", data=None, **arguments):
    arguments.setdefault("control", dict(seed=1))
    return pt.tulpa(formula, table() if data is None else data, dispformula=dispformula, **arguments)


def assert_same_evidence(first, second, shift=0.0):
    error = np.hypot(first.log_evidence_mcse, second.log_evidence_mcse)
    assert abs(first.log_evidence - second.log_evidence - shift) < 5 * error + 1e-6


def assert_exact(fit, exact, columns):
    assert abs(fit.log_evidence - exact.log_evidence) < 5 * fit.log_evidence_mcse + 1e-3
    assert abs(fit.wbic().wbic - exact.wbic) < 5 * fit.wbic().mcse + 1e-3
    assert (np.abs(columns.mean(axis=0) - exact.mean) < 5 * exact.sd / np.sqrt(len(columns))).all()


@pytest.mark.parametrize("name", GLMMTMB)
def test_the_mode_under_vague_priors_is_glmmtmbs(name):
    case, vague = GLMMTMB[name], dict(sd=1e4)
    priors = dict(beta_prior=vague, disp_prior=vague, zi_prior=vague if "ziformula" in case["call"] else None)
    fit = pt.tulpa(data=read(case["data"]), mode="laplace", **case["call"], **priors)
    errors = np.array(case["std_error"])
    assert fit.fixed_names == case["names"]
    assert (np.abs(fit.coef() - case["estimate"]) < 0.01 * errors).all()
    assert_allclose(np.sqrt(np.diag(fit.vcov())), errors, rtol=0.01)
    at_estimate = fit.model.loglik(np.array([case["estimate"]])).totals()
    assert_allclose(at_estimate, case["log_lik"], atol=1e-5)


@pytest.mark.parametrize("name", [name for name in GLMMTMB if name != "beta"])
def test_the_default_fit_is_within_a_standard_error_of_glmmtmb(name):
    case = GLMMTMB[name]
    fit = pt.tulpa(data=read(case["data"]), control=dict(seed=1), **case["call"])
    assert (np.abs(fit.coef() - case["estimate"]) < case["std_error"]).all()


def test_the_gasoline_posterior_matches_importance_sampling():
    """With 13 coefficients for 32 rows, the posterior is skewed and far from the maximum likelihood."""
    data, sds = read("gasolineyield"), np.r_[[5.0] * 10, 0.1, 5, 0.1]
    priors = dict(beta_prior=dict(sd=sds[:11]), disp_prior=dict(sd=sds[11:]))
    fit = pt.tulpa(data=data, control=dict(seed=1), **GLMMTMB["beta"]["call"], **priors)
    proposal = stats.multivariate_t(fit.coef(), fit.vcov(), df=4, seed=1)
    b, temp = proposal.rvs(60_000), data["temp"].to_numpy()
    x = np.column_stack([np.ones(32), pd.get_dummies(data["batch"], drop_first=True), temp]).astype(float)
    mu, phi = stats.logistic.cdf(b[:, :11] @ x.T), np.exp(b[:, [11]] + b[:, [12]] * temp)
    log_lik = stats.beta.logpdf(data["yield"].to_numpy(), mu * phi, (1 - mu) * phi).sum(axis=1)
    log_ratios = np.fmax(log_lik, -np.inf) + stats.norm.logpdf(b, 0, sds).sum(axis=1) - proposal.logpdf(b)
    ratios = np.exp(log_ratios - fit.log_evidence)
    error = np.hypot(ratios.std() / np.sqrt(len(b)), fit.log_evidence_mcse)
    assert error < 0.05 and abs(np.log(ratios.mean())) < 5 * error
    assert (np.abs(ratios @ b / ratios.sum() - fit.coef()) < 5 * fit.draws.std() / np.sqrt(400)).all()


def negative_binomial(log_mean, log_size):
    """scipy's loses its digits beyond a log size of 16, where it is the Poisson to 1e-5."""
    return stats.nbinom(np.exp(log_size), 1 / (1 + np.exp(log_mean - log_size)))


@pytest.mark.parametrize("family", ["gaussian", "gamma", "neg_binomial_2"])
def test_default_priors_match_quadrature(family):
    """The grid is over the mean's coefficient, the log dispersion at the mean of z, and its slope."""
    rng = np.random.default_rng(3)
    z = rng.normal(5, 2, 25)
    centred = z - z.mean()
    density, log_level = {
        "gaussian": (lambda mu, d: stats.norm(mu, np.exp(d)), lambda c: c),
        "gamma": (lambda mu, d: stats.gamma(np.exp(d), scale=np.exp(mu - d)), lambda c: -c / 2),
        "neg_binomial_2": (lambda mu, d: negative_binomial(mu, np.minimum(d, 16)), lambda c: -c / 2),
    }[family]
    y = density(3.0, 0.3 * centred).rvs(random_state=rng)
    unit, jacobian = (y.std(ddof=1), 1) if family == "gaussian" else (1, 0.5)

    def log_prior(mu, level, slope):
        of_level = stats.halfcauchy.logpdf(np.exp(log_level(level)), scale=unit) + log_level(level)
        of_slope = stats.norm.logpdf(slope, 0, 2.5 / z.std(ddof=1))
        return stats.norm.logpdf(mu, 3, 1) + of_level + np.log(jacobian) + of_slope

    def log_lik(mu, level, slope):
        rows = density(mu[:, None], level[:, None] + slope[:, None] * centred)
        return (rows.logpmf(y) if family == "neg_binomial_2" else rows.logpdf(y)).sum(axis=1)

    axes = stretched(0.2, 4, 45, 3), stretched(0.5, 12, 45), stretched(0.2, 4, 45, 0.3)
    fit = fit_of("~ z", "y ~ 1", dict(y=y, z=z), family=family, beta_prior=dict(mean=3, sd=1), control=SEEDED)
    mu, intercept, slope = fit.draws.to_numpy().T
    # np.gradient's cells are too wide on a stretched axis, by sinh(step) / step.
    steps = [2 * np.arcsinh(reach / scale) / 44 for scale, reach in ((0.2, 4), (0.5, 12), (0.2, 4))]
    exact = on_grid(axes, log_prior, log_lik, len(y))
    exact.log_evidence -= np.log(np.sinh(steps) / steps).sum()
    assert_exact(fit, exact, np.column_stack([mu, intercept + slope * z.mean(), slope]))
    assert_allclose(fit.log_prior(), log_prior(mu, intercept + slope * z.mean(), slope))


WITH_PHI = [
    "lognormal",
    "t",
    "beta_binomial",
    "neg_binomial_2",
    "gamma",
    "inverse_gaussian",
    "beta",
    "tweedie",
]


@pytest.mark.parametrize("name", WITH_PHI)
@pytest.mark.parametrize("phi_prior", [None, pt.prior_uniform(0.01, 8)])
def test_a_constant_is_the_plain_model(name, phi_prior):
    call = CALLS[name] | dict(data=table(), phi_prior=phi_prior, control=dict(seed=1))
    plain, constant = pt.tulpa(**call), pt.tulpa(**call, dispformula="~ 1")
    assert_same_evidence(plain, constant)
    stated = np.log(plain.draws["phi"]) / (2 if name == "lognormal" else 1)
    assert abs(constant.coef()["disp_(Intercept)"] - stated.mean()) < 5 * stated.std() / np.sqrt(500)


@pytest.mark.parametrize(
    ("first", "second"),
    [("~ z", "~ I(2000 + 30 * z)"), ("~ f", "~ 0 + f"), ("~ z", "~ z + offset(0 * z + 9)"), ("~ x", "~ .")],
)
def test_coding_does_not_change_the_model(first, second):
    one, other = fit_of(first), fit_of(second)
    assert_same_evidence(one, other)
    assert_allclose(one.pointwise_loglik().mean(axis=0), other.pointwise_loglik().mean(axis=0), atol=0.1)


def test_the_prior_density_follows_the_coding():
    """Cell means are a linear function of contrasts, with a determinant of one."""
    contrasts, cells = (
        fit_of("~ f"),
        fit_of("~ 0 + I(2 * (f == 'a')) + I(1 * (f == 'b')) + I(1 * (f == 'c'))"),
    )
    draws = contrasts.draws.to_numpy().copy()
    draws[:, 3:] += draws[:, [2]]
    draws[:, 2] /= 2
    assert_allclose(cells.model.fixed_log_prior(draws), contrasts.log_prior() + np.log(2))
    assert_allclose(cells.model.from_sampled(cells.model.to_sampled(draws)), draws)


def test_an_offset_alone_gives_known_sds():
    data = table()
    fit = fit_of("~ 0 + offset(log(exposure))", beta_prior=dict(sd=3))
    x = sm.add_constant(data["x"].to_numpy())
    exact = stats.multivariate_normal(cov=9 * x @ x.T + np.diag(data["exposure"] ** 2)).logpdf(data["real"])
    assert abs(fit.log_evidence - exact) < 5 * fit.log_evidence_mcse + 1e-6
    assert fit.param_names == ["(Intercept)", "x"]


def test_prior_draws_give_phi_its_prior_at_the_means():
    priors = dict(phi_prior=pt.prior_gamma(3, 2), disp_prior={"disp_I(z + 7)": pt.prior_normal(1, 0.1)})
    drawn = pt.prior_predict("real ~ x", table(), dispformula="~ I(z + 7)", n_draws=2000, seed=1, **priors)
    intercept, slope = drawn.theta["disp_(Intercept)"], drawn.theta["disp_I(z + 7)"]
    sd = np.exp(intercept.to_numpy()[:, None] + np.outer(slope, table()["z"] + 7))
    checks = [
        (np.exp(np.log(sd).mean(axis=1)), stats.gamma(3, scale=0.5)),
        (slope, stats.norm(1, 0.1)),
        (((drawn.y - drawn.linpred) / sd).ravel(), stats.norm()),
    ]
    assert min(stats.kstest(values, law.cdf).pvalue for values, law in checks) > 1e-4
    assert drawn.priors.loc["disp_(Intercept)", "prior"].endswith("on sqrt(phi), at the columns' means")


def test_generics_use_each_rows_dispersion():
    data, fit = table(), fit_of("~ z")
    b = fit.coef().to_numpy()
    mean, sd = b[0] + b[1] * data["x"], np.exp(b[2] + b[3] * data["z"])
    assert_allclose(fit.predict(), mean)
    assert_allclose(fit.residuals(), (data["real"] - mean) / sd)
    b = fit.draws.to_numpy()[:, :, None]
    new = table(seed=2)
    density = stats.norm(
        b[:, 0] + b[:, 1] * new["x"].to_numpy(), np.exp(b[:, 2] + b[:, 3] * new["z"].to_numpy())
    )
    assert_allclose(fit.pointwise_loglik(newdata=new), density.logpdf(new["real"]))
    assert stats.kstest(density.cdf(fit.posterior_predict(new, seed=1)).ravel(), "uniform").pvalue > 1e-4
    assert (fit.phi, fit.summary().sigma, fit.dispformula) == (None, None, "~ z")


@pytest.mark.parametrize("mode", ["hmc", "laplace"])
def test_other_modes_agree(mode):
    exact, other = fit_of("~ I(z + 4)"), fit_of("~ I(z + 4)", mode=mode, control=None)
    assert ((other.coef() - exact.coef()).abs() < 0.5 * exact.draws.std()).all()
    assert_allclose(np.diag(other.vcov()), np.diag(exact.vcov()), rtol=0.4)


def test_a_flat_prior_is_taken_where_every_level_has_residuals():
    fit = fit_of("~ f", disp_prior=FLAT)
    assert np.isnan(fit.log_evidence)
    assert ((fit.coef() - fit_of("~ f").coef()).abs() < 0.3 * fit.draws.std()).all()


def test_a_statsmodels_alpha_gives_way():
    fit = fit_of("~ z", "count ~ x", family=sm.families.NegativeBinomial(alpha=0.5))
    assert_same_evidence(fit, fit_of("~ z", "count ~ x", family="nb2"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(dispformula=None, disp_prior=dict(sd=1)), "`disp_prior` needs a `dispformula`"),
        (dict(phi=1), "`phi` holds phi fixed and `dispformula` estimates it"),
        (dict(formula="count ~ x", family="poisson"), "the poisson family has none"),
        (dict(formula="grade ~ x", family="ordinal"), "the ordinal family has none"),
        (dict(phi_prior=pt.prior_gamma(2, 1), disp_prior=dict(sd=1)), "names only slopes"),
        (dict(phi_prior=pt.prior_gamma(2, 1), disp_prior={"disp_(Intercept)": dict(sd=1)}), "only slopes"),
        (dict(dispformula="~ 0 + z", phi_prior=pt.prior_gamma(2, 1)), "has no intercept"),
        (dict(disp_prior={"zz": dict(sd=1)}), "names 'zz', which is not a coefficient"),
        (dict(formula="count ~ x", family="nb2", disp_prior=FLAT), "dispersion of zero or infinity"),
        (dict(dispformula="~ I(x == max(x))", disp_prior=FLAT), "fitted exactly"),
        (dict(dispformula="~ I(x > quantile(x, 0.97))", disp_prior=FLAT), "fitted exactly"),
        (
            dict(formula="pmax(real, 99 * (f == 'a')) ~ x", dispformula="~ f", disp_prior=FLAT),
            "fitted exactly",
        ),
        (dict(data=pd.DataFrame(dict(real=1.0, x=range(5), z=[1, 3, 2, 5, 9]))), "response is constant"),
    ],
)
def test_conflicts_are_refused(arguments, message):
    with pytest.raises(pt.InputError, match=message):
        fit_of(**dict(dispformula="~ z") | arguments)
