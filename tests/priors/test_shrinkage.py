"""Fits under bounded and shrinkage priors, against quadrature, reweighting and long runs of NUTS."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pytulpa as pt
from tests.data import read, reference
from tests.reference.shrinkage import CASES

TEETH = read("toothgrowth")


def simulated(family, rows=120, slope=0.15):
    rng = np.random.default_rng(5)
    x, z, g = rng.normal(size=rows), rng.normal(size=rows), np.arange(rows) % 8
    eta = slope * x + 0.5 * z + 0.4 * rng.normal(size=8)[g]
    ordered = np.digitize(eta + rng.logistic(size=rows), [-0.6, 0.6])
    y = {
        "gaussian": eta + rng.normal(size=rows),
        "poisson": rng.poisson(np.exp(np.minimum(eta, 5))),
        "binomial": 1 * (eta > rng.logistic(size=rows)),
        "gamma": rng.gamma(3, np.exp(eta) / 3),
        "ordinal": pd.Categorical(ordered, ordered=True),
        "multinomial": pd.Categorical(ordered),
    }[family]
    return pd.DataFrame({"y": y, "x": x, "z": z + 0.5 * x, "g": g})


def horseshoe_density(slopes, tau):
    """Of one standardised slope, as a mixture of normals on a grid of quantiles."""
    ranks = (np.arange(60) + 0.5) / 60
    logs = np.linspace(-14, 14, 281)  # of the product of two standard half-Cauchys
    shares = logs / np.sinh(logs + 1e-300) + (logs == 0)
    slab = 2.5**2 * stats.invgamma(2, scale=2).ppf(ranks)
    sds = (1 / (tau * np.exp(logs[:, None])) ** 2 + 1 / slab) ** -0.5
    cumulative = np.array([special.ndtr(edge / sds).mean(axis=1) @ shares for edge in slopes]) / shares.sum()
    return np.diff(cumulative)


def cell_masses(prior, edges, x, y):
    """The prior's mass between the `edges` of the slope."""
    if prior == pt.prior_horseshoe():
        return horseshoe_density(edges * x.std(ddof=1), 1 / np.sqrt(len(y) / 4))
    laplace = stats.laplace(0, 0.5 / x.std(ddof=1))
    stated = {"laplace": laplace, "half_cauchy": stats.halfcauchy(0, 1), "uniform": stats.uniform(-1, 1)}
    return np.diff(stated[prior.distribution].cdf(edges))


@pytest.mark.parametrize("slope", [1.0, 50.0], ids=["ordinary", "separated"])
@pytest.mark.parametrize(
    "prior",
    [pt.prior_horseshoe(), pt.prior_laplace(0, 0.5), pt.prior_half_cauchy(1), pt.prior_uniform(-1, 0)],
    ids=str,
)
def test_a_logistic_slope_agrees_with_quadrature(prior, slope):
    data = simulated("binomial", 30, slope)
    x, y = data["x"].to_numpy(), data["y"].to_numpy()
    edges, levels = 0.05 * np.sinh(np.linspace(-12, 12, 601)), np.linspace(-12, 12, 161)
    slopes = (edges[1:] + edges[:-1]) / 2
    log_lik = special.log_expit((2 * y - 1) * (levels[:, None, None] + slopes[:, None] * (x - x.mean()))).sum(
        2
    )
    mass = np.outer(stats.norm(0, 2.5).pdf(levels) * 0.15, cell_masses(prior, edges, x, y))
    posterior, tempered = (mass * np.exp(power * log_lik) for power in (1, 1 / np.log(len(y))))
    fit = pt.tulpa("y ~ x", data, "binomial", beta_prior={"x": prior}, control={"wbic": True})
    assert fit.log_evidence == pytest.approx(np.log(posterior.sum()), abs=5 * fit.log_evidence_mcse + 0.005)
    wbic = fit.inference.tempered.wbic
    assert wbic.value == pytest.approx(-np.average(log_lik, weights=tempered), abs=5 * wbic.mcse + 0.01)
    cumulative = posterior.sum(axis=0).cumsum() / posterior.sum()
    for share in (0.1, 0.5, 0.9):  # each is as precise as that of 400 independent draws
        below = (fit.draws["x"] < np.interp(share, cumulative, edges[1:])).mean()
        assert below == pytest.approx(share, abs=4.5 * np.sqrt(share * (1 - share) / 400))


@pytest.mark.parametrize(
    ("family", "more"),
    [
        *((family, "+ (1 | g)") for family in ("gaussian", "poisson", "ordinal")),
        *((family, "") for family in ("gaussian", "gamma", "multinomial")),
    ],
)
def test_each_kind_of_model_agrees_with_a_reweighted_normal_prior(family, more):
    data, formula = simulated(family), f"y ~ x + z {more}"
    base = pt.tulpa(
        formula, data, family, beta_prior={"x": pt.prior_normal(0, 0.4)}, control={"n_particles": 4000}
    )
    names = [name for name in base.fixed_names if name.endswith("x")]
    draws, unit = base.draws[names].to_numpy(), data["y"].std() if family == "gaussian" else 1
    pairs = [
        (pt.prior_half_normal(0.4), stats.halfnorm(0, 0.4)),
        (pt.prior_laplace(0, 0.1), stats.laplace(0, 0.1 * unit / data["x"].std())),
    ]
    for prior, oracle in pairs:
        fit = pt.tulpa(formula, data, family, beta_prior={"x": prior})
        weights = np.exp((oracle.logpdf(draws) - stats.norm(0, 0.4).logpdf(draws)).sum(axis=1))
        noise = np.sqrt((weights**2).sum()) / weights.sum()
        error = np.linalg.norm([fit.log_evidence_mcse, base.log_evidence_mcse, noise])
        assert fit.log_evidence == pytest.approx(base.log_evidence + np.log(weights.mean()), abs=5 * error)
        gaps = (fit.draws.mean() - weights @ base.draws / weights.sum())[base.fixed_names]
        assert (gaps.abs() < 5 * np.hypot(noise, 0.035) * fit.draws.std()[base.fixed_names]).all()


@pytest.mark.parametrize(("family", "more"), [("gaussian", ""), ("poisson", "+ (1 | g)")])
def test_wbic_agrees_with_a_reweighted_normal_prior(family, more):
    data, formula = simulated(family), f"y ~ x + z {more}"
    unit = (data["y"].std() if family == "gaussian" else 1) / data["z"].std()
    base, fit = (
        pt.tulpa(formula, data, family, beta_prior={"z": prior}, control={"wbic": True, "n_particles": size})
        for prior, size in ((pt.prior_normal(0, 0.5), 4000), (pt.prior_laplace(0, 0.15), 1000))
    )
    draws = base.tempered_draws
    weights = stats.laplace(0, 0.15 * unit).pdf(draws["z"]) / stats.norm(0, 0.5).pdf(draws["z"])
    log_lik, shares = base.model.loglik(draws.to_numpy()).totals(), weights / weights.sum()
    noise, wbic = np.linalg.norm(shares * (log_lik - shares @ log_lik)), fit.inference.tempered.wbic
    assert wbic.value == pytest.approx(-shares @ log_lik, abs=5 * np.hypot(noise, wbic.mcse))


def jzs_evidence(y, terms, groups=None):
    """By Sobol points over the scales, with the effects integrated out. `terms` are columns with their r."""
    ranks, sd = stats.qmc.Sobol(len(terms) + 2, seed=1).random(2**12), y.std(ddof=1)
    near = stats.lognorm(0.25, scale=3.8)
    noise, spread = near.ppf(ranks[:, 0]), stats.halfnorm(0, 3).ppf(ranks[:, 1])
    covariance = np.eye(len(y)) * noise[:, None, None] ** 2 + (2.5 * sd) ** 2
    for (columns, r), rank in zip(terms, ranks.T[2:], strict=True):
        covariance += (stats.invgamma(0.5, scale=r**2 / 2).ppf(rank) * noise**2)[:, None, None] * (
            columns @ columns.T
        )
    if groups is not None:
        covariance += spread[:, None, None] ** 2 * (groups[:, None] == groups)
    centred = y - y.mean()
    heights = np.linalg.slogdet(2 * np.pi * covariance)[1] + np.linalg.solve(covariance, centred) @ centred
    weights = np.exp(stats.halfcauchy(0, sd).logpdf(noise) - near.logpdf(noise) - heights / 2)
    return np.log(weights.mean()), weights.std() / weights.mean() / np.sqrt(len(weights))


def contrasts(column):
    """Orthonormal and summing to zero, as eigenvectors of the centring matrix."""
    codes, levels = pd.factorize(column)
    return np.linalg.eigh(np.eye(len(levels)) - 1 / len(levels))[1][codes, 1:]


def crossed(first, second):
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)


@pytest.mark.parametrize("kind", ["factors", "mixed", "numbers"])
def test_jzs_agrees_with_integration_whatever_the_coding(kind):
    data = TEETH.iloc[np.r_[0:7, 10:30, 35:45, 52:60]].assign(g=lambda d: np.arange(len(d)) % 5)
    supp, dose, y = contrasts(data["supp"]), contrasts(data["dose"]), data["len"].to_numpy()
    terms, groups, arguments = [(supp, 0.5), (dose, 0.5), (crossed(supp, dose), 0.5)], None, {}
    formula = "len ~ supp:ordered(dose) + ordered(dose) + supp"
    if kind == "mixed":
        formula, groups = "len ~ factor(dose) * supp + (1 | g)", data["g"].to_numpy()
        arguments = {"re_prior": pt.prior_half_normal(3)}
    if kind == "numbers":
        centred = data[["dose"]].to_numpy() - data["dose"].mean()
        numbers = np.hstack([centred, supp * centred])
        formula, terms = "len ~ supp * dose", [(supp, 0.5), (numbers / numbers.std(axis=0, ddof=1), 0.354)]
    # The intercept's prior is on the predictor's mean.
    exact, error = jzs_evidence(y, [(columns - columns.mean(axis=0), r) for columns, r in terms], groups)
    fit = pt.tulpa(formula, data, beta_prior=pt.prior_jzs(), **arguments)
    assert fit.log_evidence == pytest.approx(exact, abs=5 * np.hypot(fit.log_evidence_mcse, error))


def test_jzs_gives_the_published_bayes_factor():
    formulas = "len ~ supp * factor(dose)", "len ~ supp + factor(dose)"
    found = pt.bayes_factor(*(pt.tulpa(formula, TEETH, beta_prior=pt.prior_jzs()) for formula in formulas))
    assert found.bayes_factor == pytest.approx(2.7, abs=0.05 + 5 * 2.7 * found.mcse)
    assert found.mcse < 0.02 and found.range is None


# The other cases take half a minute each.
@pytest.mark.parametrize(
    "name", CASES if os.environ.get("PYTULPA_SLOW") else ["uscrime", "uscrime_laplace", "wide"]
)
def test_agrees_with_nuts(name):
    (data, family, settings), known = CASES[name], pd.DataFrame(reference("shrinkage")[name])
    prior = (pt.prior_horseshoe if "p0" in settings else pt.prior_laplace)(**settings)
    fit = pt.tulpa("y ~ .", data(), family, beta_prior=prior)
    draws, known = fit.draws[fit.fixed_names].to_numpy(), {key: known[key].to_numpy() for key in known}
    error = np.sqrt(fit.inference.mean_mcse.max() ** 2 + 1 / known["ess"])
    assert (np.abs(draws.mean(axis=0) - known["mean"]) < 5 * error * known["sd"]).all()
    for outside in (draws < known["lower"], draws > known["upper"]):
        assert (np.abs(outside.mean(axis=0) - 0.05) < 5 * np.sqrt(0.0475 * (error**2 + 1e-3))).all()


def test_the_horseshoe_ignores_units():
    cars = read("mtcars")
    rescaled = cars.assign(mpg=cars["mpg"] * 1e4, wt=cars["wt"] * 1e-6, hp=cars["hp"] + 1e5)
    first, second = (
        pt.tulpa("mpg ~ wt + hp + qsec", d, beta_prior=pt.prior_horseshoe()) for d in (cars, rescaled)
    )
    error = np.hypot(first.log_evidence_mcse, second.log_evidence_mcse)
    assert first.log_evidence == pytest.approx(second.log_evidence + 32 * np.log(1e4), abs=5 * error)


def test_moves_cross_between_columns_that_are_nearly_the_same():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(60, 40))).add_prefix("x")
    data = data.assign(x1=data["x0"] + 1e-4 * data["x1"], y=3 * data["x0"] + rng.normal(size=60))
    draws = pt.tulpa("y ~ .", data, beta_prior=pt.prior_horseshoe(p0=1)).draws
    assert (draws["x0"] > draws["x1"]).mean() == pytest.approx(0.5, abs=4.5 * np.sqrt(0.25 / 400))


def test_the_prior_predictive_follows_the_horseshoe():
    data = simulated("binomial", 30)
    drawn = pt.prior_predict("y ~ x", data, "binomial", beta_prior=pt.prior_horseshoe(), n_draws=4000).theta
    edges = np.array([-np.inf, -1, -0.1, 0, 0.03, 0.4, np.inf])
    expected = 4000 * horseshoe_density(edges * data["x"].std(), 1 / np.sqrt(30 / 4))
    assert stats.chisquare(np.histogram(drawn["x"], edges)[0], expected).pvalue > 1e-5


def test_what_needs_the_horseshoes_density_is_refused():
    fit = pt.tulpa("mpg ~ wt + hp", read("mtcars"), beta_prior=pt.prior_horseshoe())
    for generic in (pt.log_prior, pt.prior_info, pt.tulpa_powerscale_sensitivity):
        with pytest.raises(pt.InputError, match="no closed form"):
            generic(fit)
