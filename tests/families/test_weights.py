"""The three meanings of `weights`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import pytulpa as pt
from tests.exact import linear_model, on_grid
from tests.model_zoo import table

SEED = dict(seed=1)


def bcg():
    """Log risk ratios of tuberculosis in 13 vaccine trials (Colditz et al. 1994)."""
    ill = np.array([4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27])
    size = np.array([123, 306, 231, 13598, 5069, 1541, 2545, 88391, 7499, 1716, 50634, 2498, 16913])
    control_ill = np.array([11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29])
    control_size = np.array([139, 303, 220, 12867, 5808, 1451, 629, 88391, 7277, 1665, 27338, 2341, 17854])
    variance = 1 / ill - 1 / size + 1 / control_ill - 1 / control_size
    latitude = [44, 55, 42, 52, 13, 44, 19, 13, 27, 42, 18, 33, 33]
    return pd.DataFrame(dict(y=np.log(ill / size * control_size / control_ill), x=latitude, w=1 / variance))


def weighted(kind, formula="y ~ x", data=None, **arguments):
    arguments = dict(weights="w", control=SEED) | arguments
    return pt.tulpa(formula, bcg() if data is None else data, weights_type=kind, **arguments)


def test_precision_weights_give_lms_standard_errors():
    data, fit = bcg(), weighted("precision")
    lm = sm.WLS(data["y"], sm.add_constant(data["x"]), data["w"]).fit()
    assert round(lm.bse["x"], 4) == 0.0044
    assert abs(fit.coef()["x"] - lm.params["x"]) < 0.1 * lm.bse["x"]
    # The posterior is near lm's t on 11 degrees of freedom, whose SD is 1.1 standard errors.
    assert_allclose(fit.draws["x"].std(), lm.bse["x"] * stats.t(11).std(), rtol=0.15)
    assert fit.model.n_obs == 13


def test_precision_weights_match_the_closed_form():
    data, sds = bcg(), np.geomspace(0.01, 1e3, 3000)
    priors = dict(beta_prior=dict(sd=2), phi_prior=pt.prior_half_normal(3))
    fit, root = weighted("precision", control=SEED | dict(wbic=True), **priors), np.sqrt(data["w"].to_numpy())
    log_weights = stats.halfnorm.logpdf(sds, scale=3) + np.log(np.gradient(sds))
    x = sm.add_constant(data["x"].to_numpy()) * root[:, None]
    exact = linear_model(x, data["y"].to_numpy() * root, np.zeros(2), 4 * np.eye(2), sds**2, log_weights)
    jacobian = np.log(root).sum()
    assert abs(fit.log_evidence - exact.log_evidence - jacobian) < 5 * fit.log_evidence_mcse + 1e-4
    assert abs(fit.wbic().wbic - exact.wbic + jacobian) < 5 * fit.wbic().mcse


def test_precision_weights_in_a_mixed_model_match_the_closed_form():
    data = table()
    fit = weighted("precision", "real ~ x + (1 | g)", data, phi=2, sigma_re=1, beta_prior=dict(sd=2))
    x, z = sm.add_constant(data["x"].to_numpy()), pd.get_dummies(data["g"]).to_numpy(float)
    exact = stats.multivariate_normal(cov=4 * x @ x.T + z @ z.T + np.diag(2 / data["w"])).logpdf(data["real"])
    assert abs(fit.log_evidence - exact) < 5 * fit.log_evidence_mcse + 1e-6


@pytest.mark.parametrize(
    ("family", "peer", "phi2"),
    [
        ("gaussian_log", sm.families.Gaussian(sm.families.links.Log()), None),
        ("gamma", sm.families.Gamma(sm.families.links.Log()), None),
        ("inverse_gaussian", sm.families.InverseGaussian(sm.families.links.Log()), None),
        ("tweedie", sm.families.Tweedie(var_power=1.5), 1.5),
    ],
)
def test_precision_weights_give_glms_fit(family, peer, phi2):
    data = table().assign(w=lambda d: 40 * d["exposure"] ** 4)
    glm = sm.GLM(data["amount"], sm.add_constant(data["x"]), peer, var_weights=data["w"]).fit()
    phi = 1 / glm.scale if family == "gamma" else glm.scale
    call = dict(family=family, phi=phi, phi2=phi2, beta_prior=dict(sd=1e3), mode="laplace", control=None)
    fit = weighted("precision", "amount ~ x", data, **call)
    assert_allclose(fit.coef(), glm.params, rtol=1e-4)
    assert_allclose(fit.H_beta, -glm.model.hessian(glm.params, glm.scale, observed=True), rtol=1e-3)
    assert_allclose(fit.residuals(), glm.resid_pearson / np.sqrt(glm.scale), atol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "lognormal", "t", "gamma", "inverse_gaussian"])
def test_the_units_of_precision_weights_do_not_matter(family):
    data = table()
    one, other = (
        weighted("precision", "amount ~ x", data, family=family, weights=data["w"] * k) for k in (1, 1e6)
    )
    error = np.hypot(one.log_evidence_mcse, other.log_evidence_mcse)
    assert abs(one.log_evidence - other.log_evidence) < 5 * error + 1e-6


def test_replicates_have_each_rows_variance():
    fit, w = weighted("precision", phi=1), bcg()["w"].to_numpy()
    scores = (fit.posterior_predict(seed=1) - fit.posterior_linpred()) * np.sqrt(w)
    assert stats.kstest(np.ravel(scores), "norm").pvalue > 1e-4


def test_sampling_weights_sum_to_the_effective_size():
    data = table().assign(w=lambda d: 1000 * d["exposure"] ** 3)
    y, w = data["count"].to_numpy(), data["w"].to_numpy()
    powers = w * w.sum() / (w @ w)
    fit = weighted("sampling", "count ~ 1", data, family="poisson", beta_prior=dict(sd=2))

    def log_lik(b):
        return stats.poisson.logpmf(y, np.exp(b)[:, None]) * powers

    exact = on_grid([np.linspace(0, 2, 2000)], stats.norm(0, 2).logpdf, lambda b: log_lik(b).sum(axis=1), 60)
    assert abs(fit.coef().iloc[0] - exact.mean[0]) < 5 * exact.sd[0] / np.sqrt(1000)
    assert_allclose(fit.draws.std(), exact.sd, rtol=5 / np.sqrt(2000))
    assert_allclose(fit.pointwise_loglik(), log_lik(fit.draws.iloc[:, 0].to_numpy()))
    assert_allclose(fit.pointwise_loglik(newdata=data[:5]), fit.pointwise_loglik()[:, :5])


@pytest.mark.parametrize("mode", ["smc", "laplace"])
def test_sampling_weights_have_no_evidence(mode):
    fit = weighted("sampling", mode=mode, control=None)
    assert np.isnan(fit.log_evidence)
    assert mode == "smc" or np.isnan(fit.log_marginal)
    assert "undefined for a pseudo-posterior" in str(fit.summary())
    refused = [fit.logLik, fit.wbic, lambda: pt.bayes_factor(fit, fit)]
    refused += [lambda: weighted("sampling", control=dict(wbic=True))]
    for call in refused + [fit.bridge_sampling] * (mode == "smc"):
        with pytest.raises(pt.InputError, match="pseudo-posterior"):
            call()


@pytest.mark.parametrize(("weights", "repeats"), [([2, 0, 3], [2, 0, 3]), ([2, 0, 3.5], [1, 0, 1])])
def test_criteria_leave_out_whole_rows_unless_weights_are_repeats(weights, repeats):
    y = np.array([0.3, 1.0, -0.5])
    fit = weighted("frequency", "y ~ 1", dict(y=y, w=weights), phi=1)
    loglik = fit.model.loglik(np.zeros((2, 1)))
    assert_allclose(loglik.repeats, repeats)
    assert_allclose(loglik.totals(), stats.norm.logpdf(y) @ weights)


@pytest.mark.parametrize(
    ("weights", "arguments", "allowed"),
    [
        ([0.5, 1.65], {}, True),
        ([0.5, 1.75], {}, False),
        ([0, 1], {}, True),
        ([0, 2], {}, True),
        ([2, 3], {}, False),
        ([2, 3], dict(phi=1), True),
        ([2, 3], dict(family="poisson"), True),
        ([2, 3.5], dict(family="poisson"), False),
        ([2, 3.5], dict(phi=1), False),
    ],
)
def test_the_type_may_be_omitted_only_where_it_matters_little(weights, arguments, allowed):
    def priors(kind):
        call = dict(weights=np.resize(weights, 60), weights_type=kind, **arguments)
        return pt.prior_predict("count ~ x", table(), n_draws=1, **call).priors

    if allowed:
        assert priors(None).equals(priors("frequency"))
    else:
        with pytest.raises(pt.InputError, match="Pass `weights_type`"):
            priors(None)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("analytic", {}, "`weights_type` must be"),
        ("precision", dict(weights=None), "there are none"),
        ("precision", dict(formula="count ~ x", family="nb2"), "is discrete"),
        ("sampling", dict(formula="I(wins / trials) ~ x", family="binomial", weights="trials"), "its trials"),
    ],
)
def test_a_type_that_cannot_apply_is_refused(kind, arguments, message):
    with pytest.raises(pt.InputError, match=message):
        weighted(kind, **dict(formula="real ~ x", data=table()) | arguments)


@pytest.mark.parametrize("decimals", [2, 3, 4])
def test_rounded_proportions_give_glms_fit(decimals):
    rng = np.random.default_rng(1)
    x, n = rng.normal(size=30), rng.integers(3, 6000, 30)
    y = np.round(rng.binomial(n, stats.logistic.cdf(x)) / n, decimals)
    fit = pt.tulpa("y ~ x", dict(x=x, y=y), "binomial", "laplace", n_trials=n)
    glm = sm.GLM(y, sm.add_constant(x), sm.families.Binomial(), var_weights=n).fit()
    assert (np.abs(fit.coef() - glm.params) < 0.1 * glm.bse).all()
