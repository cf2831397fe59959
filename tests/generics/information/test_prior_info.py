import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pytulpa as pt
from tests.data import read, reference
from tests.exact import linear_model, over_sd, stretched
from tests.model_zoo import CALLS, table, zoo_fit

EXACT = reference("exact")
SEED = dict(seed=1)


def on_grid(axes, log_prior, log_lik, log_other=lambda *_: 0):
    """u and v by quadrature. `log_other` is the prior that is kept on both sides."""
    points = np.meshgrid(*axes, indexing="ij")
    cells = sum(map(np.log, np.meshgrid(*map(np.gradient, axes), indexing="ij")))
    prior, likelihood, base = log_prior(*points), log_lik(*points), log_other(*points) + cells
    evidence, flat = special.logsumexp(prior + likelihood + base), special.logsumexp(likelihood + base)
    posterior = np.exp(prior + likelihood + base - evidence)
    return (posterior * prior).sum() - evidence + flat, (posterior * likelihood).sum() - evidence


def assert_matches(info, u, v, slack=2e-3):
    assert info.prior_information_mcse < 0.05 and info.likelihood_information_mcse < 0.1
    assert abs(info.prior_information - u) < 4.5 * info.prior_information_mcse + slack
    assert abs(info.likelihood_information - v) < 4.5 * info.likelihood_information_mcse + slack


@pytest.mark.parametrize("name", EXACT)
def test_reference_answers(name):
    case = EXACT[name]
    info = pt.prior_info(pt.tulpa(data=read(case["data"]), mode="smc", control=SEED, **case["call"]))
    u, v = case["exact"].get("prior_information"), case["exact"]["likelihood_information"]
    assert abs(info.likelihood_information - v) < 4.5 * info.likelihood_information_mcse + 0.01
    if case["plain"].get("improper"):
        assert np.isnan(info.prior_information) and "separated" in str(info)
    elif u is not None:
        assert info.prior_information == pytest.approx(u, abs=0.03 + 0.003 * u)
        assert info.prior_information == pytest.approx(u, rel=0.25)


@pytest.mark.parametrize("mode", ["smc", "laplace", "imh_laplace"])
def test_any_mode_gives_the_closed_form_and_repeats(mode):
    y = [-1, 0, 1, 2, 3]
    fit = pt.tulpa("y ~ 1", dict(y=y), mode=mode, phi=1, beta_prior=dict(mean=-1, sd=0.5))
    info, exact = fit.prior_info(), pt.prior_info_normal(y, 1, -1, 0.5)
    assert_matches(info, exact.prior_information, exact.likelihood_information)
    assert str(info) == str(pt.prior_info(fit)) and "normal(-1, 0.5)" in str(info)


@pytest.mark.parametrize("y", [[1.0, 2.5, 4.0, 2.0, 3.3], [1.0, 2.5]])
def test_an_estimated_variance_keeps_its_prior(y):
    noise = pt.prior_half_cauchy(2)
    fit = pt.tulpa("y ~ 1", dict(y=y), beta_prior=dict(sd=1), phi_prior=noise, control=SEED)
    exact = on_grid(
        [stretched(0.3, 1e4), np.geomspace(0.01, 1e4, 600)],
        lambda m, s: stats.norm.logpdf(m),
        lambda m, s: sum(stats.norm.logpdf(value, m, s) for value in y),
        lambda m, s: stats.halfcauchy.logpdf(s, scale=2),
    )
    assert_matches(pt.prior_info(fit), *exact)


def test_as_many_rows_as_coefficients():
    """The flat evidence is 1 / |det X| at every variance, so u is still defined."""
    call = dict(beta_prior=dict(sd=2), phi_prior=pt.prior_half_cauchy(1), control=SEED)
    fit = pt.tulpa("y ~ x", dict(x=[-1, 2], y=[1, 4]), **call)
    expected = pt.log_prior(fit).mean() - fit.log_evidence - np.log(3)
    assert pt.prior_info(fit).prior_information == pytest.approx(expected, abs=0.06)


def test_a_weak_prior_that_hides_a_mode():
    data = dict(y=[-10, -10.1, -9.9, 10, 10.1, 9.9])
    fit = pt.tulpa("y ~ 1", data, "t", phi=0.3, beta_prior=dict(mean=10, sd=2), control=SEED)
    assert pt.prior_info(fit).prior_information == pytest.approx(np.log(2), abs=0.03)


def test_zero_inflation_keeps_its_prior():
    y = np.array([0, 0, 0, 0, 3, 5, 2, 4, 0, 6])
    call = dict(ziformula="~ 1", beta_prior=dict(sd=0.4), zi_prior=dict(sd=0.7), control=SEED)

    def log_lik(b, z):
        zero = special.expit(z)
        return sum(np.log(zero * (k == 0) + (1 - zero) * stats.poisson.pmf(k, np.exp(b))) for k in y)

    axes = [np.linspace(-3, 3, 300), np.linspace(-5, 5, 200)]
    exact = on_grid(
        axes, lambda b, z: stats.norm.logpdf(b, 0, 0.4), log_lik, lambda b, z: stats.norm.logpdf(z, 0, 0.7)
    )
    assert_matches(pt.prior_info(pt.tulpa("y ~ 1", dict(y=y), "poisson", **call)), *exact)


def test_a_mixed_model():
    data = read("dyestuff2")
    fit = pt.tulpa(
        "Yield ~ 1 + (1 | Batch)",
        data,
        phi=13.8,
        beta_prior=dict(sd=2),
        control=SEED,
        re_prior=dict(sigma_re_scale=2.5),
    )
    means = data.groupby("Batch")["Yield"].mean()
    u, _ = on_grid(
        [stretched(1, 300, centre=5), np.geomspace(1e-4, 1e3, 600)],
        lambda m, s: stats.norm.logpdf(m, 0, 2),
        lambda m, s: sum(stats.norm.logpdf(mean, m, np.sqrt(s**2 + 13.8 / 5)) for mean in means),
        lambda m, s: stats.halfcauchy.logpdf(s, scale=2.5),
    )
    info = pt.prior_info(fit)
    assert abs(info.prior_information - u) < 4.5 * info.prior_information_mcse + 2e-3 < 0.2


@pytest.mark.parametrize("name", CALLS)
def test_every_family(name):
    info = pt.prior_info(zoo_fit(name))
    assert info.likelihood_information > 1
    assert np.isnan(info.prior_information) if name == "inverse_gaussian" else 0 < info.prior_information < 1


def test_default_priors_make_both_free_of_units():
    first, second = (
        pt.tulpa(f"real ~ {x}", table(), control=SEED).prior_info() for x in ("x", "I(1e6 * x + 2020)")
    )
    assert first.prior_information == pytest.approx(second.prior_information, rel=0.25)
    assert first.likelihood_information == pytest.approx(second.likelihood_information, abs=0.05)


def test_an_improper_prior():
    def info(sd):
        return pt.tulpa(
            "y ~ x", read("poisson80"), "poisson", beta_prior=dict(sd=sd), control=SEED
        ).prior_info()

    flat, partly = info(np.inf), info([np.inf, 0.2])
    assert flat.prior_information == 0 and np.isnan(flat.likelihood_information) and "improper" in str(flat)
    assert partly.prior_information == pytest.approx(info([1e3, 0.2]).prior_information, abs=0.02)


def test_custom_models():
    def log_lik(p):
        return np.column_stack([stats.binom.logpmf(29, 30, p["p"]), stats.binom.logpmf(2, 29, p["q"])])

    prior = dict(p=pt.prior_beta(0.5, 0.5), q=pt.prior_beta(0.5, 0.5))
    exact = pt.prior_info_binomial([29, 2], [30, 29], 0.5, 0.5)
    assert_matches(
        pt.tulpa_smc_fit(log_lik, prior, control=SEED).prior_info(), exact.prior_information, 2.970
    )
    fit = pt.tulpa_smc_fit(
        lambda p: stats.norm.logpdf([1, 2, 3], p["m"][:, None]), dict(m=pt.prior_normal(0, 1)), control=SEED
    )
    info = pt.prior_info(fit)
    assert np.isnan(info.prior_information) and "'m'" in info.notes[0]
    assert info.likelihood_information == pytest.approx(
        pt.prior_info_normal([1, 2, 3]).likelihood_information, abs=0.05
    )


def test_draws_that_round_to_a_bound():
    def log_lik(p):
        return np.log(p["p"])[:, None] * np.ones(30)

    fit = pt.tulpa_smc_fit(log_lik, dict(p=pt.prior_beta(0.2, 0.2)), control=dict(seed=1))
    result, exact = pt.prior_info(fit), pt.prior_info_binomial(30, 30, 0.2, 0.2)
    assert exact.prior_information == pytest.approx(2.676, abs=1e-3)
    for name in ("prior_information", "likelihood_information"):
        assert abs(result[name] - exact[name]) < 5 * result[f"{name}_mcse"] < 1


def test_matrices_agree_with_the_fit():
    fit = pt.tulpa("y ~ x", read("poisson80"), "poisson", beta_prior=dict(sd=2.5), control=SEED)
    own, raw = (
        fit.prior_info(),
        pt.prior_info(pt.pointwise_loglik(fit), log_prior=pt.log_prior(fit), draws=fit.draws),
    )
    assert_matches(raw, own.prior_information, own.likelihood_information)
    with pytest.raises(pt.InputError, match="pointwise_loglik"):
        pt.prior_info(fit, method="harmonic")


@pytest.mark.parametrize(
    ("prior", "distribution"),
    [
        (pt.prior_half_normal(1.5), stats.halfnorm(scale=1.5)),
        (pt.prior_half_cauchy(0.5), stats.halfcauchy(scale=0.5)),
        (pt.prior_exponential(2), stats.expon(scale=0.5)),
        (pt.prior_pc(1, 0.01), stats.expon(scale=-1 / np.log(0.01))),
        (pt.prior_gamma(3, 2), stats.gamma(3, scale=0.5)),
        (pt.prior_beta(2, 3), stats.beta(2, 3)),
        (pt.prior_precision(2, 3), stats.gengamma(2, -2, scale=np.sqrt(3))),
        (pt.prior_noise_sd(1.2533141373, 0.6551363776), stats.gengamma(2, -2, scale=np.sqrt(2))),
    ],
    ids=lambda value: getattr(value, "distribution", ""),
)
def test_evidence_under_priors_on_the_noise(prior, distribution):
    data = table().iloc[:12]
    fit = pt.tulpa("real ~ x", data, beta_prior=dict(sd=2), phi_prior=prior, control=SEED)
    x = np.column_stack([np.ones(12), data["x"]])
    exact = linear_model(
        x, data["real"].to_numpy(), np.zeros(2), 4 * np.eye(2), *over_sd(distribution, -5, 5)
    )
    assert abs(fit.log_evidence - exact.log_evidence) < 4.5 * fit.log_evidence_mcse + 1e-3 < 0.05


def test_a_path_matches_the_closed_form():
    y, new = np.array([1.0, 2, 3, 2.5]), np.array([0.0, 2, 5])
    path = pt.prior_info_path(pt.tulpa("y ~ 1", dict(y=y), phi=1, control=SEED), [3, 0.2, 3], dict(y=new))
    assert (
        path.table["sd"].tolist() == [3, 0.2, 3] and path.loss == "squared error" and "held-out" in str(path)
    )
    for row in path.table.itertuples():
        exact, variance = pt.prior_info_normal(y, 1, 0, row.sd), 1 / (4 + row.sd**-2)
        assert_matches(row, exact.prior_information, exact.likelihood_information)
        assert row.log_evidence == pytest.approx(
            stats.multivariate_normal(cov=np.eye(4) + row.sd**2).logpdf(y)
        )
        assert row.error == pytest.approx(np.mean((new - variance * y.sum()) ** 2), rel=0.01)
        score = stats.norm.logpdf(new, variance * y.sum(), np.sqrt(1 + variance)).mean()
        assert row.log_score == pytest.approx(score, abs=0.06)


@pytest.mark.parametrize("name", ["ordinal", "multinomial", "zero_inflated", "binomial"])
def test_a_path_row_is_the_fit_with_that_prior(name):
    row = pt.prior_info_path(zoo_fit(name), 0.5).table.iloc[0]
    fit = zoo_fit(name).update(beta_prior=dict(sd=0.5))
    assert abs(row["log_evidence"] - fit.log_evidence) < 7 * max(
        fit.log_evidence_mcse, row["log_evidence_mcse"]
    )
    assert row["prior_information"] == pytest.approx(fit.prior_info().prior_information, abs=0.2)


def test_a_path_under_separation_still_scores():
    path = pt.tulpa("y ~ x", read("separated"), "binomial", control=SEED).prior_info_path([1, 3])
    assert path.loss == "0-1 loss" and (path.table["error"] == 0).all() and not path.held_out
    assert path.table["prior_information"].isna().all() and len(path.notes) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(sd=[1, 0]), "above 0"),
        (dict(sd=[]), "`sd`"),
        (dict(sd=[np.inf]), "finite"),
        (dict(sd="wide"), "`sd`"),
        (dict(sd=1, newdata=pd.DataFrame(dict(x=[1], exposure=[1]))), "count"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(pt.TulpaError, match=message):
        pt.prior_info_path(zoo_fit("poisson"), **arguments)
