import functools
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

from pytulpa import (
    InputError,
    InputTypeError,
    TulpaWarning,
    as_draws,
    as_draws_array,
    as_draws_df,
    as_draws_matrix,
    as_draws_rvars,
    load_data,
    loo,
    pointwise_loglik,
    posterior_sample,
    prior_normal,
    to_arviz,
    tulpa,
    tulpa_smc_fit,
)
from tests.model_zoo import CALLS, zoo_fit

OLD_ARVIZ = az.__version__.startswith("0.")


@functools.cache
def counts(mode):
    control = {} if mode == "laplace" else dict(seed=1)
    return tulpa("y ~ x", load_data("poisson80"), "poisson", mode=mode, control=control)


def for_arviz(tree):
    return az.from_datatree(tree) if OLD_ARVIZ else tree


def elpd_by_arviz(tree):
    result = az.loo(for_arviz(tree))
    return result.elpd_loo if OLD_ARVIZ else result.elpd


@pytest.mark.parametrize("mode", ["smc", "hmc"])
def test_formats_hold_the_same_draws(mode):
    fit = counts(mode)
    table, array = as_draws_df(fit), as_draws_array(fit)
    for same in (
        table[fit.param_names],
        as_draws_matrix(fit),
        fit.posterior_sample(),
        pd.DataFrame(as_draws_rvars(fit)),
    ):
        pd.testing.assert_frame_equal(same, fit.draws)
    pd.testing.assert_frame_equal(as_draws(fit), table)
    np.testing.assert_array_equal(array[table[".iteration"] - 1, table[".chain"] - 1], fit.draws)
    array[:] = 0
    assert fit.inference.sample.all()


def test_fewer_draws():
    chains = counts("hmc")
    np.testing.assert_array_equal(
        as_draws_array(chains, chains.n_samples // 2)[:5], as_draws_array(chains)[:10:2]
    )
    some = posterior_sample(counts("smc"), 50, seed=1)
    assert len(some) == 50
    assert some["x"].isin(counts("smc").draws["x"]).all()
    with pytest.raises(InputError, match="multiple"):
        as_draws(chains, chains.n_chains + 1)
    with pytest.raises(InputError, match="n_draws"):
        as_draws(counts("smc"), 1001)
    with pytest.raises(InputTypeError, match=r"as_draws\(\) needs a fit"):
        as_draws(some)


def test_laplace_draws_come_from_its_normal():
    fit = counts("laplace")
    with pytest.raises(InputError, match="n_draws=1000"):
        as_draws(fit)
    draws = posterior_sample(fit, 20_001, seed=1)
    assert draws["x"].nunique() == 20_001
    np.testing.assert_allclose(draws.mean(), fit.coef(), atol=0.003)
    np.testing.assert_allclose(draws.cov(), fit.vcov(), atol=4e-4)
    assert posterior_sample(fit, 5, seed=1).equals(posterior_sample(fit, 5, seed=1))
    assert not posterior_sample(fit, 5, seed=1).equals(posterior_sample(fit, 5, seed=2))


@pytest.mark.parametrize("mode", ["smc", "hmc"])
def test_arviz_agrees(mode):
    fit = counts(mode)
    tree = to_arviz(fit)
    table = az.summary(for_arviz(tree), kind="stats", round_to="none")
    np.testing.assert_allclose(table["mean"][fit.param_names].astype(float), fit.means)
    assert elpd_by_arviz(tree) == pytest.approx(loo(fit).elpd_loo, abs=0.01)
    assert ("sample_stats" in tree) == (mode == "hmc")
    if mode == "hmc":
        np.testing.assert_array_equal(tree["sample_stats"]["lp"].values.ravel(), fit.log_prob)


def test_arviz_plots():
    plt.switch_backend("Agg")
    tree = for_arviz(to_arviz(counts("smc"), 200, seed=1))
    for draw in (az.plot_forest, az.plot_trace, az.plot_ppc if OLD_ARVIZ else az.plot_ppc_rootogram):
        draw(tree)
        assert any(ax.has_data() for ax in plt.gcf().axes)
        plt.close("all")


@pytest.mark.parametrize("name", sorted(set(CALLS) - {"gaussian"}))
def test_every_family_exports(name):
    fit = zoo_fit(name)
    tree = to_arviz(fit, seed=1)
    (density,), (y,), (simulated,) = (
        tree[group].data_vars.values()
        for group in ("log_likelihood", "observed_data", "posterior_predictive")
    )
    np.testing.assert_allclose(density[0], pointwise_loglik(fit))
    np.testing.assert_array_equal(y, fit.y)
    assert list(y["obs"].values) == list(fit.y.index)
    assert simulated.shape == density.shape


def test_weights_are_repeats():
    d = load_data("poisson80").assign(w=np.arange(80) % 3)
    fit = tulpa("y ~ x", d, "poisson", weights="w", control=dict(seed=1))
    tree = to_arviz(fit)
    np.testing.assert_array_equal(tree["observed_data"]["row"], d.index.repeat(d["w"]))
    assert elpd_by_arviz(tree) == pytest.approx(loo(fit).elpd_loo, abs=0.01)

    fit = tulpa("y ~ x", d, "poisson", weights=d["w"] / 2, weights_type="frequency")
    with pytest.warns(TulpaWarning, match="whole rows"):
        density = to_arviz(fit)["log_likelihood"]["y"][0]
    np.testing.assert_allclose(density, pointwise_loglik(fit)[:, d["w"] > 0])

    fit = tulpa("y ~ x", d, "poisson", weights=1e6, mode="laplace")
    with pytest.raises(InputError, match="pointwise=False"):
        to_arviz(fit, 1000)
    assert set(to_arviz(fit, 1000, pointwise=False).children) == {"posterior", "observed_data"}


def test_constant_column():
    d = load_data("poisson80")
    d.loc[0, "x"] = 0
    fit = tulpa("y ~ 0 + x", d, "poisson", control=dict(seed=1))
    assert np.ptp(pointwise_loglik(fit)[:, 0]) == 0
    assert elpd_by_arviz(to_arviz(fit)) == pytest.approx(loo(fit).elpd_loo, abs=0.01)


def test_awkward_names():
    d = load_data("mtcars").rename(columns={"hp": "draw", "mpg": "obs", "qsec": ".chain"})
    fit = tulpa("obs ~ draw + I(wt/disp) + .chain", d)
    tree = to_arviz(fit)
    assert list(tree["posterior"].data_vars)[1:3] == ["draw.1", "I(wt\N{DIVISION SLASH}disp)"]
    assert list(tree["observed_data"].data_vars) == ["obs.1"]
    np.testing.assert_array_equal(as_draws(fit)[".chain.1"], fit.draws[".chain"])


def test_random_effects_have_a_dimension():
    fit = tulpa("Reaction ~ Days + (Days | Subject)", load_data("sleepstudy"), mode="laplace")
    slopes = to_arviz(fit, 50, seed=1)["posterior"]["Subject.Days"]
    np.testing.assert_array_equal(
        slopes.sel(Subject_level="309")[0], as_draws(fit, 50, 1)["Subject.Days[309]"]
    )
    assert as_draws_rvars(fit, 50)["Subject"].shape == (50, 18)


def test_custom_model():
    y = np.array([-1.0, 0, 1, 2])
    fit = tulpa_smc_fit(
        lambda p: -((y - p["mu"][:, [0, 0, 1, 1]]) ** 2) / 2,
        dict(mu=[prior_normal(0, 3)] * 2),
        control=dict(seed=1),
    )
    tree = to_arviz(fit)
    assert set(tree.children) == {"posterior", "log_likelihood"}
    np.testing.assert_array_equal(tree["posterior"]["mu"][0], fit.draws)


def test_missing_xarray_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(ImportError, match="`arviz` extra: pip install xarray"):
        to_arviz(counts("smc"))
