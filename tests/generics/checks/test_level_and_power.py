"""Each check is quiet on data from the fitted model, and finds a planted fault."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import pytulpa as pt
from pytulpa.families.poisson import Poisson
from pytulpa.generics.checks.bands import band_p_value, uniform_band
from tests.model_zoo import table

RUNS = 25


def panel(rng, groups, size):
    """The rows of a group are successive in time, and close in space."""
    g = np.repeat(np.arange(groups), size)
    a, b = (rng.random((groups, 2))[g] + 0.01 * rng.normal(size=(len(g), 2))).T
    columns = dict(g=g, t=np.tile(np.arange(size), groups), a=a, b=b, x=rng.normal(size=len(g)))
    return pd.DataFrame(columns).assign(eta=lambda d: 1 + 0.3 * d["x"] + 0.6 * rng.normal(size=groups)[g])


def fitted(d, y, family, formula="y ~ x + (1 | g)"):
    return pt.tulpa(formula, d.assign(y=y), family, control=dict(seed=1))


@pytest.mark.parametrize(
    ("family", "formula", "groups", "size"),
    [
        ("poisson", "y ~ eta", 30, 4),
        ("poisson", "y ~ x + (1 | g)", 30, 5),
        ("gaussian", "y ~ x + (1 | g)", 100, 2),
        ("gaussian", "y ~ x + factor(g)", 20, 4),
    ],
)
def test_level(family, formula, groups, size):
    rng, p = np.random.default_rng(1), []
    for seed in range(RUNS):
        d = panel(rng, groups, size)
        y = rng.poisson(np.exp(d["eta"])) if family == "poisson" else rng.normal(d["eta"], 0.3)
        fit = fitted(d, y, family, formula)
        tests = pt.test_uniformity, pt.test_dispersion, pt.test_outliers, pt.test_zero_inflation
        results = [test(fit, seed=seed) for test in tests]
        results += [fit.durbin_watson(), fit.durbin_watson(time="t", group="g"), fit.moran_i(["a", "b"])]
        p.append([result.p_value for result in results])
    assert (np.less(p, 0.05).sum(axis=0) <= stats.binom.isf(1e-4, RUNS, 0.05)).all()


def test_rows_that_decide_their_own_means_are_still_uniform():
    rng = np.random.default_rng(2)
    d = panel(rng, 1500, 3)
    y = rng.normal(3 * d["eta"] + 2 * rng.normal(size=1500)[d["g"]] * d["t"])
    assert fitted(d, y, "gaussian", "y ~ x + t + (t | g)").test_uniformity().p_value > 1e-3


def test_power_in_mixed_models():
    rng = np.random.default_rng(3)
    d = panel(rng, 40, 15)
    mean = np.exp(d["eta"])
    wide = fitted(d, rng.negative_binomial(1, 1 / (1 + mean)), "poisson")
    zeros = fitted(d, rng.poisson(mean) * (rng.random(600) > 0.25), "poisson")
    spiked = fitted(d, rng.poisson(mean) + 15 * (rng.random(600) < 0.04), "poisson")
    noise = signal.lfilter([1], [1, -0.4], rng.normal(size=600))
    serial = fitted(d.sample(frac=1, random_state=0), d["eta"] + noise, "gaussian")
    d[["a", "b"]] = rng.random((600, 2))
    field = fitted(d, rng.poisson(mean * np.exp(np.sin(6 * d["a"]) / 2)), "poisson")
    found = [
        wide.test_uniformity(),
        wide.test_dispersion(),
        zeros.test_zero_inflation(),
        spiked.test_outliers(),
    ]
    found += [
        serial.durbin_watson("greater", "t", group="g"),
        field.moran_i("~ a + b", alternative="greater"),
    ]
    assert [result.method for result in found if result.p_value > 0.01] == []
    gamma = field.tulpa_variogram(["a", "b"], 4)["gamma"]
    assert gamma.iloc[-1] > 1.15 * gamma.iloc[0]
    with pytest.warns(pt.TulpaWarning, match="pass `group`"):
        serial.durbin_watson(time="t")


def test_the_band_holds_its_level():
    values = np.sort(np.random.default_rng(4).random((40_000, 30)), axis=1)
    low, high = uniform_band(30, 0.9)
    inside = ((low < values) & (values < high)).all(axis=1)
    assert inside.mean() == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 40_000))
    assert [band_p_value(row) >= 0.1 for row in values[:60]] == inside[:60].tolist()
    assert band_p_value(np.array([0.01])) == pytest.approx(0.02)


def test_sbc_passes_a_right_fit_wherever_it_runs():
    d = panel(np.random.default_rng(5), 8, 5)
    fit = fitted(d, d["eta"] + d["t"], "gaussian")
    result = fit.sbc(40, ["x", "sigma", "sigma_re[g]", "log_lik", "g[3]"])
    assert list(result.pit) == list(result.report["quantity"]) and result.pit.shape == (40, 5)
    assert result.report[["p_unif", "p_folded"]].min(axis=None) > 1e-4
    with ThreadPoolExecutor(2) as pool:
        assert fit.sbc(3, list(result.pit), executor=pool).pit.equals(result.pit[:3])


def test_sbc_is_not_misled_by_shares_that_round_to_one():
    fit = pt.tulpa("share ~ x", table(), "beta", beta_prior=dict(sd=4), phi=2)
    assert fit.sbc(30).report[["p_unif", "p_folded"]].min(axis=None) > 1e-4


def test_sbc_finds_a_likelihood_that_is_not_the_simulators(monkeypatch):
    fit = pt.tulpa("y ~ x", pt.load_data("poisson80"), "poisson", beta_prior=dict(mean=1, sd=0.3))
    monkeypatch.setattr(
        Poisson, "simulate", lambda self, rng, eta, *_: 1.0 * rng.poisson(1.2 * np.exp(eta[0]))
    )
    result = fit.sbc(30)
    assert not result.report["inside"][0] and "Miscalibrated: '(Intercept)'" in str(result)


def test_sbc_refuses_what_it_cannot_simulate():
    d = pt.load_data("poisson80")
    for words, arguments in {
        "improper": dict(beta_prior=dict(sd=np.inf)),
        "weighted": dict(weights=2),
    }.items():
        with pytest.raises(pt.InputError, match=words):
            pt.tulpa("y ~ x", d, "poisson", **arguments).sbc()
