"""Default priors yield to informative data, and to nothing else."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats

import pytulpa as tp
from pytulpa.model import yielding
from pytulpa.model.build import build_model
from pytulpa.model.spec import ModelSpec
from pytulpa.model.widening import widened_to_fit
from pytulpa.priors.coefficients import NORMAL, CoefficientPrior
from pytulpa.samplers.shape import Shape
from tests.model import awkward

seeded = settings(derandomize=True, deadline=None, max_examples=15, database=None)


def built(formula, data, family="binomial", **arguments):
    return build_model(ModelSpec(formula, family, **arguments), data)


def resolved(*call, **arguments):
    return yielding.yield_to_data(built(*call, **arguments))[0]


def marked(fit):
    priors = tp.prior_summary(fit).table["prior"]
    return priors.index[priors.str.endswith("widened")].tolist()


def skewed(seed=0, n=1000):
    rng = np.random.default_rng(seed)
    x, z, g = rng.lognormal(0, 2.5, n), rng.normal(size=n), np.arange(n) % 20
    return pd.DataFrame(dict(x=x, z=z, g=g, y=1 * (x - 2 + z / 2 + rng.logistic(size=n) > 0)))


def far_row(value=999.0, seed=0, slope=1.5):
    rng = np.random.default_rng(seed)
    x = np.append(value, rng.normal(size=299))
    return pd.DataFrame(dict(x=x, y=1 * (slope * x + rng.logistic(size=300) > 0)))


def logit(data, columns):
    with np.errstate(all="ignore"):
        return sm.Logit(data.y, sm.add_constant(data[columns])).fit(disp=0, maxiter=100)


def assert_agrees(fit, estimate, error, which=slice(None)):
    """Within one standard error, and with a like spread."""
    assert_allclose((fit.coef().to_numpy()[which] - estimate) / error, 0, atol=1)
    assert_allclose(np.sqrt(np.diag(fit.vcov()))[which], error, rtol=0.25)


def maximised(log_lik, start):
    """Estimates and standard errors, by a general optimiser and differences."""
    found = optimize.minimize(lambda b: -log_lik(b), start, method="Nelder-Mead", options=dict(maxiter=5000))
    return found.x, np.sqrt(np.diag(np.linalg.inv(-sm.tools.numdiff.approx_hess(found.x, log_lik))))


@pytest.mark.parametrize("family", awkward.FAMILIES)
def test_awkward_data_give_maximum_likelihood(family):
    seeds = awkward.FAMILIES.index(family) + len(awkward.FAMILIES) * np.arange(len(awkward.COLUMNS))
    gaps = [found[0] for seed in seeds if (found := awkward.gap(awkward.simulate(seed)))]
    assert len(gaps) >= 3
    assert max(gaps) < 1


@pytest.mark.parametrize("data", [skewed(), far_row(), far_row(1e6)], ids=["skewed", "999", "million"])
def test_far_rows_do_not_shrink_a_slope(data):
    fit, reference = tp.tulpa("y ~ x", data, "binomial"), logit(data, ["x"])
    assert_agrees(fit, reference.params, reference.bse)
    assert "x" in marked(fit)


def test_doses_over_three_decades():
    dose, dead = np.array([0, 0.5, 1, 2, 4, 10, 100, 1000]), np.array([2, 3, 6, 11, 18, 20, 20, 20])
    fit = tp.tulpa("dead ~ dose", dict(dose=dose, dead=dead), "binomial", n_trials=20)
    each = pd.DataFrame(dict(dose=dose.repeat(20), y=1 * (np.arange(20) < dead[:, None]).ravel()))
    reference = logit(each, ["dose"])
    assert_agrees(fit, reference.params, reference.bse)


def test_a_decay_followed_by_many_zeros():
    x = np.arange(200.0)
    y = np.random.default_rng(0).poisson(np.exp(5 - 0.66 * x))
    reference = sm.Poisson(y, sm.add_constant(x)).fit([5, -0.66], disp=0)
    assert_agrees(tp.tulpa("y ~ x", dict(x=x, y=y), "poisson"), reference.params, reference.bse)


@pytest.mark.parametrize(
    ("family", "x", "mean", "truth"),
    [
        ("gamma", np.linspace(-2, 2, 8), np.exp, [0, 9.75]),
        ("gamma_inverse", np.geomspace(0.05, 20, 60), np.reciprocal, [0.01, 1]),
    ],
)
def test_the_dispersion_does_not_absorb_a_steep_effect(family, x, mean, truth):
    y = np.random.default_rng(0).gamma(4, mean(truth[0] + truth[1] * x) / 4)

    def log_lik(b):
        return stats.gamma.logpdf(y, b[2], scale=mean(b[0] + b[1] * x) / b[2]).sum()

    estimate, error = maximised(log_lik, [*truth, 4])
    assert abs(tp.tulpa("y ~ x", dict(x=x, y=y), family).coef()["x"] - estimate[1]) < error[1]


def test_a_mode_that_gives_up_on_a_far_row_is_not_erased():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y, x[0] = x + 0.7 * rng.standard_t(4, 300), 999
    estimate, error = maximised(lambda b: stats.t.logpdf(y, 4, b[0] + b[1] * x, b[2]).sum(), [0, 1, 0.7])
    assert_agrees(tp.tulpa("y ~ x", dict(x=x, y=y), "t", phi2=4), estimate[:2], error[:2])


def test_the_dispersions_own_predictor_yields():
    rng = np.random.default_rng(0)
    x = np.linspace(-2, 2, 12)
    y = np.exp(12 * x) * rng.normal(size=12)
    estimate, error = maximised(lambda b: stats.norm.logpdf(y, 0, np.exp(b[0] + b[1] * x)).sum(), [0, 12])
    fit = tp.tulpa("y ~ 0", dict(x=x, y=y), dispformula="~ x")
    assert abs(fit.coef()["disp_x"] - estimate[1]) < error[1]
    assert "disp_x" in marked(fit)


@pytest.mark.parametrize("named", [{"z": tp.prior_cauchy(0, 1)}, {"x": tp.prior_normal(0, 5)}])
def test_named_priors_stay_and_the_others_yield(named):
    data, (name,) = skewed(), named
    fit, reference = tp.tulpa("y ~ x + z", data, "binomial", beta_prior=named), logit(data, ["x", "z"])
    assert_agrees(fit, reference.params, reference.bse)
    assert tp.prior_summary(fit).table.loc[name, "prior"] in ("cauchy(0, 1)", "normal(0, 5)")


def test_cutpoints_yield_unless_the_prior_is_given():
    rng = np.random.default_rng(0)
    x, cuts = rng.normal(size=1500), np.array([-30.0, 30.0])
    y = np.digitize(25 * x + rng.logistic(size=1500), cuts)

    def log_lik(b):
        edges = np.array([-np.inf, *b[1:], np.inf])
        return np.log(special.expit(edges[y + 1] - b[0] * x) - special.expit(edges[y] - b[0] * x)).sum()

    estimate, error = maximised(log_lik, [25, *cuts])
    fit = tp.tulpa("y ~ x", dict(x=x, y=y), "ordinal", "laplace")
    assert_allclose((fit.mode - estimate) / error, 0, atol=1)
    assert marked(fit) == ["x", "0|1", "1|2"]
    assert resolved("y ~ x", dict(x=x, y=y), "ordinal", beta_prior=dict(sd=50)).auxiliary.sd == 10


def test_a_mixed_model_yields():
    data, rng = skewed(), np.random.default_rng(1)
    data["y"] = 1 * (data.x - 2 + rng.normal(size=20)[data.g] + rng.logistic(size=1000) > 0)
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    sign, x = 2 * data.y.to_numpy() - 1, data.x.to_numpy()

    def log_lik(b):
        rows = special.log_expit(sign * (b[0] + b[1] * x + b[2] * nodes[:, None]))
        return special.logsumexp(rows.reshape(60, -1, 20).sum(axis=1), axis=0, b=weights[:, None]).sum()

    estimate, error = maximised(log_lik, [-2, 1, 1])
    assert_agrees(tp.tulpa("y ~ x + (1 | g)", data, "binomial"), estimate[:2], error[:2])


def ordinary_calls():
    cars, rng = tp.load_data("mtcars"), np.random.default_rng(0)
    x = rng.normal(size=60)
    yield "y ~ x", tp.load_data("poisson80"), "poisson"
    yield "mpg ~ wt * hp", cars, "gaussian"
    yield "mpg ~ wt + hp", cars, "t"
    yield "am ~ wt + hp", cars, "binomial"
    yield "gear ~ wt + hp", cars, "ordinal"
    yield "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", tp.load_data("cbpp"), "binomial"
    yield (
        "y ~ x",
        dict(x=np.tile(x, 5), y=np.argsort(np.tile(x, 5) + rng.logistic(size=300) / 4).argsort() // 5),
        "ordinal",
    )
    # Complete and quasi-complete separation.
    yield "y ~ x", dict(x=x, y=1 * (x > 0)), "binomial"
    yield "y ~ x", dict(x=x, y=1 * (x > 0)), "binomial_probit"
    yield "y ~ x", dict(x=x.round(), y=1 * (x > 0)), "binomial"
    yield "y ~ x", dict(x=1 * (x > 0), y=rng.poisson(5 * (x > 0))), "poisson"
    yield "y ~ x", dict(x=1 * (x > 0), y=rng.binomial(1, 0.5 * (x > 0))), "binomial_log"
    yield "y ~ x", dict(x=x, y=np.digitize(x, [-1, -0.5, 0, 0.5, 1])), "ordinal"
    many = rng.normal(size=3000)
    yield "y ~ x", dict(x=many, y=np.digitize(many, [-1, 0, 1])), "ordinal_probit"
    yield "y ~ x", dict(x=1 * (many > 0), y=rng.binomial(1, 0.4 * (many > 0))), "binomial_cauchit"
    yield "y ~ x", dict(x=x, y=np.digitize(x, [-0.5, 0.5])), "multinomial"
    yield "y ~ x + (1 | g)", dict(x=x, y=1 * (x > 0), g=np.arange(60) % 6), "binomial"


@pytest.mark.parametrize("call", list(ordinary_calls()), ids=lambda call: f"{call[2]}: {call[0]}")
def test_ordinary_and_separated_data_keep_the_default(call):
    model = built(*call)
    assert yielding.yield_to_data(model)[0] is model


@pytest.mark.parametrize("formula", ["y ~ x + cured", "y ~ x + cured + (1 | g)"])
@pytest.mark.parametrize("furthest", [1, 1e3, 1e5])
def test_a_separated_direction_stays_finite_beside_a_steep_one(formula, furthest):
    data = skewed().assign(cured=lambda d: 1 * (d.g < 4), y=lambda d: d.y | d.cured)
    data.loc[0, "x"] = furthest  # among the separated rows
    fit, reference = tp.tulpa(formula, data, "binomial", "laplace"), logit(data[data.cured == 0], ["x"])
    assert abs(fit.coef()["x"] - reference.params["x"]) < reference.bse["x"]
    assert np.sqrt(fit.vcov().loc["x", "x"]) == pytest.approx(reference.bse["x"], rel=0.25)
    assert 0 < fit.coef()["cured"] < 30


def test_the_screen_hides_no_widening(monkeypatch):
    cases = [awkward.simulate(seed).call for seed in range(100, 163, 2)]
    screened = [resolved(**call).prior.root for call in cases]
    monkeypatch.setattr(yielding, "looks_ordinary", lambda *_: False)
    for call, root in zip(cases, screened, strict=True):
        assert_array_equal(resolved(**call).prior.root, root)


def test_ordinary_fits_are_searched_once(monkeypatch):
    monkeypatch.setattr(yielding, "widened_to_fit", lambda *_, **__: pytest.fail("searched again"))
    resolved("y ~ x", tp.load_data("poisson80"), "poisson")
    resolved("Reaction ~ Days + (Days | Subject)", tp.load_data("sleepstudy"), "gaussian")
    resolved("mpg ~ wt + hp", tp.load_data("mtcars"), "t")


def test_the_widening_is_continuous_in_the_data():
    def log_sds(count):
        models = (resolved("y ~ x", far_row(value)) for value in np.geomspace(20, 200, count))
        return np.log([model.prior.marginals()[1][1] for model in models])

    coarse, fine = log_sds(16), log_sds(61)
    assert coarse[0] > coarse.min() < coarse[-1]  # the SD falls as the row moves out, until it is widened
    assert np.abs(np.diff(fine)).max() < np.abs(np.diff(coarse)).max() / 2


def covariance_for(estimate, root):
    ones = np.ones(len(estimate))
    prior = CoefficientPrior(np.diag(ones), 0 * ones, NORMAL * ones, 0.0, ones > 0)
    wider = widened_to_fit(prior, [slice(0, len(ones))], lambda _: Shape(estimate, root), lambda: False)
    assert wider.log_det == pytest.approx(np.linalg.slogdet(wider.root)[1], abs=1e-8)
    return np.linalg.inv(wider.root.T @ wider.root)


@settings(seeded, max_examples=200)
@given(st.floats(-3, 4), st.floats(4, 1000))
def test_a_normal_likelihood_is_pulled_by_under_one_error(log_error, errors_out):
    error = 10**log_error
    variance = covariance_for(np.array([errors_out * error]), np.array([[error]])).item()
    assert errors_out * error**2 / (error**2 + variance) < 1


@seeded
@given(st.integers(0, 1000), st.floats(0.1, 10))
def test_equal_errors_have_no_favoured_axes(seed, error):
    estimate, turn = np.array([20 * error, 0, 0]), stats.ortho_group.rvs(3, random_state=seed)
    assert_allclose(
        covariance_for(estimate, np.diag(error + 1e-9 * np.arange(3)) @ turn),
        covariance_for(estimate, error * np.eye(3)),
        rtol=1e-5,
        atol=1e-3,
    )


def on_predictor(model):
    factor = model.blocks[0].matrix(model.design)[:50] @ np.linalg.inv(model.prior.root)
    return factor @ factor.T


@seeded
@given(st.integers(0, 100), st.floats(-8, 8), st.floats(-1e6, 1e6))
def test_the_widening_ignores_origins_units_and_coding(seed, power, origin):
    data = skewed(seed, 400).assign(f=lambda d: np.where(d.g % 2, "a", "b"))
    moved = data.assign(x=(data.x + origin) * 10**power, z=data.z + data.x)
    first, second = resolved("y ~ x * f + z", data), resolved("y ~ 0 + f + f:x + z", moved)
    assert first.prior.yielded
    assert_allclose(on_predictor(second), on_predictor(first), atol=1e-3 * on_predictor(first).max())


@pytest.mark.parametrize("data", [far_row(), far_row(1.0)], ids=["widened", "ordinary"])
def test_the_fit_and_evidence_are_the_same_in_days_years_and_dates(data):
    days = (100 * data.x).round()
    codings = (
        days,
        2010 + days / 365.25,
        1.7e9 + 86400 * days,
        pd.Timestamp("1900") + pd.to_timedelta(days, "D"),
    )
    first, *others = (tp.tulpa("y ~ x", data.assign(x=x), "binomial") for x in codings)
    errors = first.predict(se_fit=True)["se.fit"]
    for fit in others:
        noise = np.hypot(fit.log_evidence_mcse, first.log_evidence_mcse)
        assert abs(fit.log_evidence - first.log_evidence) < 6 * noise < 0.1
        assert_allclose((fit.predict() - first.predict()) / errors, 0, atol=0.2)


def test_the_evidence_is_that_of_the_widened_prior():
    data = far_row()
    fit, reference = tp.tulpa("y ~ x", data, "binomial"), logit(data, ["x"])
    axes = [b + se * np.linspace(-7, 7, 61) for b, se in zip(reference.params, reference.bse, strict=True)]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    inverse = np.linalg.inv(fit.model.prior.root)
    prior = stats.multivariate_normal([0, 0], inverse @ inverse.T).logpdf(grid)
    log_lik = special.log_expit((grid @ [np.ones(300), data.x]) * (2 * data.y.to_numpy() - 1)).sum(axis=-1)
    exact = np.log(integrate.trapezoid(integrate.trapezoid(np.exp(prior + log_lik), axes[1]), axes[0]))
    assert abs(fit.log_evidence - exact) < 5 * fit.log_evidence_mcse + 1e-3
    flat = np.log(integrate.trapezoid(integrate.trapezoid(np.exp(log_lik), axes[1]), axes[0]))
    posterior = np.exp(prior + log_lik - exact)
    divergence = integrate.trapezoid(
        integrate.trapezoid(posterior * (prior - exact + flat), axes[1]), axes[0]
    )
    assert tp.prior_info(fit).prior_information == pytest.approx(divergence, abs=0.005)


@pytest.mark.parametrize("family", ["binomial", "ordinal"])
def test_every_route_has_the_fits_prior(family, tmp_path):
    data = skewed(n=400)
    if family == "ordinal":
        data["y"] = np.digitize(data.x + np.random.default_rng(0).logistic(size=400), [1, 3])
    fit = tp.tulpa("y ~ x", data, family)
    fit.save(tmp_path / "fit.tulpa")
    loaded, summary = tp.load_fit(tmp_path / "fit.tulpa"), tp.prior_summary(fit)
    assert "were widened" in str(summary)
    simulated = tp.prior_predict("y ~ x", data, family, n_draws=2000, seed=0)
    (many,) = tp.tulpa_many(["y ~ x"], data, family).values()
    for table in (simulated.priors, tp.prior_summary(loaded).table, tp.prior_summary(many).table):
        pd.testing.assert_frame_equal(table, summary.table)
    assert_allclose(tp.log_prior(loaded), tp.log_prior(fit))
    assert simulated.theta["x"].std() == pytest.approx(fit.model.prior.marginals()[1][-1], rel=0.1)
    assert tp.tulpa_kfold(fit, K=4).elpd_kfold == pytest.approx(tp.waic(fit).elpd_waic, abs=6)


def levels(count, slope, n=600):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    return dict(
        x=x, y=(np.outer(x, np.linspace(0, slope, count)) + rng.gumbel(size=(n, count))).argmax(axis=1)
    )


@pytest.mark.parametrize("slope", [2, 24])
def test_a_multinomial_has_no_favoured_baseline(slope):
    first, *others = (
        tp.tulpa("y ~ x", levels(8, slope), "multinomial", "laplace", baseline=level) for level in (0, 3, 7)
    )
    for fit in others:
        assert fit.log_evidence == pytest.approx(first.log_evidence, abs=1e-3)
        assert fit.coef().get("7:x", 0) - fit.coef()["0:x"] == pytest.approx(first.coef()["7:x"], rel=1e-4)
    data = levels(8, slope)
    truth = np.column_stack([np.zeros(7), np.linspace(0, slope, 8)[1:]]).ravel()
    reference = sm.MNLogit(data["y"], sm.add_constant(data["x"])).fit(truth, disp=0)
    assert_agrees(first, reference.params.ravel("F"), reference.bse.ravel("F"))


@pytest.mark.parametrize("slope", [2, 24])
def test_two_levels_have_the_binomials_prior(slope):
    data = levels(2, slope)
    two, binomial = resolved("y ~ x", data, "multinomial"), resolved("y ~ x", data)
    assert_allclose(two.prior.root.T @ two.prior.root, binomial.prior.root.T @ binomial.prior.root, atol=1e-6)


def test_any_two_levels_differ_by_the_binomials_prior():
    data = levels(4, 2)
    binomial = np.linalg.inv(built("y ~ x", dict(data, y=data["y"] % 2)).prior.root)
    factors = np.linalg.inv(built("y ~ x", data, "multinomial").prior.root).reshape(3, 2, -1)
    for contrast in (factors[0], factors[2], factors[0] - factors[1]):
        assert_allclose(contrast @ contrast.T, binomial @ binomial.T, atol=1e-10)


@pytest.mark.parametrize(
    "call",
    [
        dict(formula="y ~ x + (1 | g)", family="binomial"),
        dict(formula="grade ~ x", family="ordinal"),
        dict(formula="grade ~ x", family="multinomial"),
        dict(formula="count ~ 1", family="poisson", ziformula="~ x"),
        dict(formula="z ~ 1", dispformula="~ x"),
        dict(formula="y ~ x + z", family="binomial", beta_prior={"z": tp.prior_normal(0, 1)}),
    ],
    ids=["mixed", "ordinal", "multinomial", "zi", "disp", "named"],
)
def test_no_predictor_depends_on_a_columns_origin_or_units(call):
    data, rng = skewed(n=400), np.random.default_rng(1)
    data["grade"] = np.digitize(data.x + rng.logistic(size=400), [1, 3])
    data["count"] = rng.poisson(4 * (1 - data.y))
    first, second = (tp.tulpa(data=data.assign(x=x), **call) for x in (data.x, 1.7e9 + 86400 * data.x))
    noise = np.hypot(first.log_evidence_mcse, second.log_evidence_mcse)
    assert abs(first.log_evidence - second.log_evidence) < 6 * noise < 0.3
    slopes = [fit.draws.filter(regex="x$") * unit for fit, unit in ((first, 1), (second, 86400))]
    assert_allclose((slopes[0].mean() - slopes[1].mean()) / slopes[0].std(), 0, atol=0.25)
