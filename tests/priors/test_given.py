"""Priors by term, by sign and by SD, and the warning when one overrules the data."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pytulpa as pt
from tests.data import read

TEETH, CARS, SLEEP = read("toothgrowth"), read("mtcars"), read("sleepstudy")
TWO_WAY = "len ~ supp * factor(dose)"


def priors(formula, data, *family, **arguments):
    return pt.prior_predict(formula, data, *family, n_draws=1, **arguments).priors["prior"]


def test_a_coefficient_outranks_its_term_which_outranks_the_dot():
    given = {
        ".": pt.prior_cauchy(0, 7),
        "factor(dose) : supp": pt.prior_normal([1, 2], 3),
        "factor(dose)": pt.prior_normal(0, 5),
        "factor(dose)2": pt.prior_half_normal(9),
    }
    table = priors(TWO_WAY, TEETH, beta_prior=given)
    expected = ["cauchy(0, 7)", "normal(0, 5)", "Half-Normal(9.00)", "normal(1, 3)", "normal(2, 3)"]
    assert table.iloc[1:6].tolist() == expected
    assert table["(Intercept)"].startswith("normal(")


def test_the_dot_leaves_the_intercept_its_default_at_the_means():
    drawn = pt.prior_predict("mpg ~ wt + hp", CARS, beta_prior={".": pt.prior_normal(3, 1)}, n_draws=4000)
    level, sd = drawn.linpred.mean(axis=1), 2.5 * CARS["mpg"].std()
    assert stats.kstest(level, stats.norm(CARS["mpg"].mean(), sd).cdf).pvalue > 1e-5
    assert stats.kstest(drawn.theta["hp"], stats.norm(3, 1).cdf).pvalue > 1e-5


def test_a_term_covers_every_level_of_a_multinomial_and_its_own_part():
    table = priors(
        "factor(gear) ~ wt + hp", CARS, "multinomial", baseline="3", beta_prior={"wt": pt.prior_normal(0, 2)}
    )
    assert table[table == "normal(0, 2)"].index.tolist() == ["4:wt", "5:wt"]
    table = priors("carb ~ wt", CARS, "poisson", ziformula="~ wt", zi_prior={"wt": pt.prior_normal(0, 2)})
    assert table[table == "normal(0, 2)"].index.tolist() == ["zi_wt"]


@pytest.mark.parametrize(
    ("formula", "arguments", "words"),
    [
        (TWO_WAY, {"beta_prior": {"sup": pt.prior_normal()}}, "not a coefficient or a term. Did you mean"),
        (TWO_WAY, {"beta_prior": {"factor(dose)": pt.prior_normal([1, 2, 3])}}, "has 3 values"),
        (TWO_WAY, {"beta_prior": {"(Intercept)": pt.prior_horseshoe()}}, "not for the intercept"),
        (TWO_WAY, {"beta_prior": pt.prior_horseshoe(p0=5)}, "below the number of slopes"),
        (TWO_WAY, {"beta_prior": pt.prior_laplace(), "mode": "laplace"}, 'needs mode="smc"'),
        (TWO_WAY, {"beta_prior": pt.prior_jzs(), "family": "gamma"}, "normal response"),
        (TWO_WAY, {"beta_prior": {"supp": pt.prior_jzs()}}, "every other column"),
        ("len ~ supp / factor(dose)", {"beta_prior": pt.prior_jzs()}, "marginal"),
        (TWO_WAY, {"phi_prior": pt.prior_horseshoe()}, "below zero"),
        ("len ~ (dose | supp)", {"re_prior": {"supp.dos": pt.prior_pc(1, 0.1)}}, "Did you mean 'supp.dose'"),
        ("len ~ (1 | supp)", {"re_prior": {"supp": pt.prior_normal()}}, "no mass below zero"),
        ("len ~ (1 | supp)", {"re_prior": {"supp": 2}}, "must be a prior"),
    ],
)
def test_refusals(formula, arguments, words):
    with pytest.raises((pt.InputError, pt.InputTypeError), match=words):
        pt.tulpa(formula, TEETH, **arguments)


def test_each_sd_has_its_own_prior_on_the_raw_columns():
    given = {"Subject.Days": pt.prior_exponential(0.1), "eta": 4}
    drawn = pt.prior_predict("Reaction ~ (Days | Subject)", SLEEP, re_prior=given, n_draws=3000).theta
    expected = {
        "sigma_re[Subject]": stats.halfcauchy(0, 2.5 * SLEEP["Reaction"].std()),
        "sigma_re[Subject.Days]": stats.expon(0, 10),
        "cor_re[Subject,Subject.Days]": stats.beta(4, 4, -1, 2),
    }
    for name, distribution in expected.items():
        assert stats.kstest(drawn[name], distribution.cdf).pvalue > 1e-5


@pytest.mark.parametrize("formula", ["Reaction ~ Days", "Reaction ~ Days + (1 | Subject)"])
def test_a_prior_that_crushes_the_intercept_is_named(formula):
    with pytest.warns(pt.TulpaWarning, match=r'overrules the data for .\(Intercept\).*beta_prior=\{"\.": '):
        pt.tulpa(formula, SLEEP, beta_prior=pt.prior_normal(0, 1), control={"n_particles": 100})


def test_a_sign_that_the_data_contradict_is_named():
    with pytest.warns(pt.TulpaWarning, match="overrules the data for 'wt'"):
        assert (pt.tulpa("mpg ~ wt", CARS, beta_prior={"wt": pt.prior_half_normal(5)}).draws["wt"] > 0).all()


@pytest.mark.parametrize(
    "given",
    [
        pt.prior_normal(0, 50),
        pt.prior_cauchy(0, 1),
        {".": pt.prior_normal(0, 5)},
        {"wt": pt.prior_normal(-5, 0.001)},
        {"wt": pt.prior_uniform(-5, 0)},
    ],
)
def test_priors_that_the_data_allow_give_no_warning(given):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pt.tulpa("mpg ~ wt", CARS, beta_prior=given)


def test_defaults_still_yield_beside_a_sign_restriction():
    doses = {"dose": [0, 0.5, 1, 2, 4, 10, 100, 1000] * 2, "dead": [2, 3, 6, 11, 18, 20, 20, 20] * 2}
    data = pd.DataFrame(doses).assign(batch=np.repeat([0, 1], 8))
    plain, signed = (
        pt.tulpa("dead ~ dose + batch", data, "binomial", n_trials=20, beta_prior=given).draws["dose"]
        for given in (None, {"batch": pt.prior_half_normal(1)})
    )
    assert signed.mean() == pytest.approx(plain.mean(), abs=0.3 * plain.std())


def evidence_when_narrowed(formula, data, width, phi):
    """In closed form: the default's covariance is a multiple of the hat matrix."""
    x, y = np.asarray(pt.tulpa(formula, data, mode="laplace").model_matrix()), data["len"].to_numpy()
    n, centred = len(y), x[:, 1:] - x[:, 1:].mean(axis=0)
    hat = centred @ np.linalg.pinv(centred)
    covariance = (2.5 * y.std(ddof=1)) ** 2 * (1 + width**2 * (n - 1) * hat) + phi * np.eye(n)
    return stats.multivariate_normal(np.full(n, y.mean()), covariance).logpdf(y)


@pytest.mark.parametrize(
    ("first", "rows", "phi"),
    [
        (TWO_WAY, slice(None), 13),
        ("len ~ 0 + supp:factor(dose)", slice(None), 13),
        (TWO_WAY, slice(0, 60, 5), 90),
    ],
)
def test_the_range_of_a_bayes_factor(first, rows, phi):
    data, second = TEETH[rows], "len ~ supp"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pt.TulpaWarning)
        table = pt.bayes_factor(*(pt.tulpa(each, data, phi=phi) for each in (first, second))).by_width
    assert table.index[[0, -1]].tolist() == pytest.approx([1, 0.1])
    for width, row in table.iterrows():
        exact = np.subtract(*(evidence_when_narrowed(each, data, width, phi) for each in (TWO_WAY, second)))
        assert row["log_bayes_factor"] == pytest.approx(exact, abs=5 * row["mcse"] + 1e-3)


def test_a_range_that_spans_one_is_inconclusive():
    additive = "len ~ supp + factor(dose)"
    fits = [pt.tulpa(formula, TEETH) for formula in (TWO_WAY, additive, "len ~ 1")]
    close, clear = pt.bayes_factor(*fits[:2]), pt.bayes_factor(*fits[1:])
    assert close.range[0] < 0.04 < 1 < close.range[1]
    assert close.inconclusive and "inconclusive" in str(close)
    assert not clear.inconclusive and "inconclusive" not in str(clear)
    stated = pt.tulpa(additive, TEETH, beta_prior={".": pt.prior_normal(0, 10)})
    assert pt.bayes_factor(stated, fits[2]).range is None
